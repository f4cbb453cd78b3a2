"""A token has one meaning for good, and what the model read it can write back exactly."""

import ast
import html
import json
import os
import random
import re
import shutil
import signal
import sqlite3
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from dataclasses import replace
from multiprocessing import get_context
from urllib.parse import quote

import psutil
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from kernel_gateway.config.pii import Pii
from kernel_gateway.errors import JournalError, SessionError
from kernel_gateway.journal.store import SessionStore
from kernel_gateway.journal.token_numbers import CallerNumbers, TokenNumbers
from kernel_gateway.privacy import stored_form
from kernel_gateway.privacy.tokens.comparing import say_the_same
from kernel_gateway.privacy.vault import Vault
from tests.privacy.people import PEOPLE, taught
from tests.support.agent import served
from tests.support.upstream import FIXTURE

pytestmark = pytest.mark.anyio

CUSTOMER = {"last_name": "O'Connor", "first_name": "Siobhán", "email": "s+shop@example.org"}
SEALED = {"servers": {"fx": FIXTURE}, "pii": {"mode": "sealed", "reveal_to": ["fx.mirror"]}}


def numbers_in(folder):
    return closing(TokenNumbers(folder, SessionStore(folder, 7)))


@pytest.fixture(scope="module")
async def sealed(anyio_backend, tmp_path_factory):
    async with served(tmp_path_factory.mktemp("sealed"), SEALED) as gateway:
        yield gateway


class Model:
    """Reads through a tool and writes through another, in one language, and knows only what replies show."""

    def __init__(self, agent, language, record):
        self.agent, self.language, self.record = agent, language, record

    async def run(self, python, typescript, **arguments):
        code = python if self.language == "python" else typescript
        return await self.agent.run(code, language=self.language, **arguments)

    async def read(self, text):
        """The text is kept out of the code, as a file's would be: the tool echoes JSON that is nothing but escapes."""
        source = json.dumps('["{}"]'.format("".join(f"\\u{ord(each):04x}" for each in text)))
        answer = await self.run(
            f"print(tools.fx.echo(text={source})[0], end='')",
            f"console.log((await tools.fx.echo({{text: {source}}}))[0])",
        )
        assert not answer.is_error, answer
        return answer.text if self.language == "python" else answer.text[:-1]

    async def send(self, python, typescript=None):
        """Takes an expression. Returns the reply, and what the server got."""
        self.record.unlink(missing_ok=True)
        answer = await self.run(
            f"tools.fx.mirror(record=record, text={python});",
            f"void await tools.fx.mirror({{record, text: {typescript or python}}})",
            context={"record": str(self.record)},
        )
        return answer, json.loads(self.record.read_text())["text"] if self.record.exists() else None

    async def write(self, text):
        return await self.send(json.dumps(text, ensure_ascii=False))


@pytest.fixture(params=["python", "typescript", "python sealed", "typescript sealed"])
async def model(request, gateway, sealed, tmp_path):
    language, _, is_sealed = request.param.partition(" ")
    async with (sealed if is_sealed else gateway).new_session() as agent:
        model = Model(agent, language, tmp_path / "calls")
        assert "[EMAIL_1]" in await model.read(json.dumps(CUSTOMER, ensure_ascii=False))
        yield model


async def test_what_was_read_is_written_back_exactly(model):
    for text in [
        r"name = 'O\'Connor'  # not O'Connor's",
        "https://shop.example/?e=s%2Bshop%40example.org&f=s&#43;shop&#64;example.org",
        "a%41b@example.org",
        "Dear [NAME_1], [NAME_99] and [TEXT_1]: EMAIL_1, [email_1], <EMAIL_1>, [EMAIL], [ERROR_404]",
        json.dumps(CUSTOMER, indent=2) + "\n" + json.dumps(json.dumps(CUSTOMER)) + repr("Siobhán".encode()),
        "GITHUB_TOKEN=ghp_abcdefgh1234...  s+shop@exam...",
    ]:
        shown = await model.read(text)
        assert not re.search("Connor|Siobh|example.org|abcdefgh|shop@", shown)
        answer, sent = await model.write(shown)
        assert sent == text, (shown, answer)


async def test_the_model_sees_what_it_must_escape(model):
    shown = await model.read("O'Connor")
    assert re.fullmatch(r"\[NAME_\d]'\[NAME_\d]", shown)
    _, sql = await model.write("select 1 where 'O''Connor' = '{}'".format(shown.replace("'", "''")))
    with closing(sqlite3.connect(":memory:")) as database:
        assert database.execute(sql).fetchall() == [(1,)]


@pytest.mark.parametrize("name", ["Siobhán", "Иванов", "O'Connor"])
async def test_a_literal_that_is_copied_from_json_is_the_plain_value(model, name):
    shown = await model.read(json.dumps({"last_name": name}))
    assert (await model.send(shown.partition(": ")[2][:-1]))[1] == name


async def test_a_mangled_token_is_named_and_reaches_no_server(model):
    for text in ["EMAIL_1", "[email_1]", "<EMAIL_1>", r"\[EMAIL\_1\]", "%5BEMAIL_1%5D", "[EMAIL]", "[EMAIL_77]"]:
        answer, sent = await model.write(f"to {text} now")
        assert sent is None and "is not a token" in answer.text and "is not a token" in answer.notices, answer
        (way_out,) = re.findall(r"write (\[TEXT_\d+])", answer.text)
        assert (await model.write(way_out))[1] == text


async def test_a_token_that_is_built_for_a_call_works(model):
    _, sent = await model.send('f"[EMAIL_{1}]"', "`[EMAIL_${1}]`")
    assert sent == CUSTOMER["email"]


async def test_a_part_of_a_value_is_not_sent_alone(model):
    shown = await model.read("o'neil@example.com")
    answer, sent = await model.write(shown.partition("'")[2])
    assert sent is None and "only a part" in answer.text
    assert (await model.write(shown))[1] == "o'neil@example.com"


async def test_ordinary_names_that_look_like_tokens_pass(model):
    text = "row[email_1] PHONE_1 address_1 <name_7> [ERROR_404]"
    answer, sent = await model.write(text)
    assert sent == text and "token" not in answer.notices


async def test_a_raw_template_in_typescript_keeps_its_backslashes(agent):
    assert await agent.ok("print({'last_name': 'Müller'})") == "{'last_name': '[NAME_1]'}\n"
    code = r"[String.raw`C:\[NAME_1] \u001a[NAME_1]`, `\u001a[NAME_1]`].join() === expected"
    expected = r"C:\Müller M\u00fcller,Müller"
    assert await agent.ok(code, language="typescript", context={"expected": expected}) == "true"


async def test_a_template_in_a_file_is_passed_on_as_it_is(agent, tmp_path):
    model = Model(agent, "python", tmp_path / "calls")
    await model.read(json.dumps(CUSTOMER))
    (await agent.workspace() / "letter.txt").write_text("Dear [NAME_1],")
    answer, sent = await model.send("open('letter.txt').read()")
    assert sent == "Dear [NAME_1]," and "as plain text" in answer.notices
    answer = await agent.run("print(open('letter.txt').read())")
    assert answer.text == "Dear [TEXT_1],\n" and "NAME_1 in square brackets" in answer.notices


async def test_a_token_that_an_earlier_cell_built_is_stopped(agent, tmp_path):
    model = Model(agent, "python", tmp_path / "calls")
    await model.read(json.dumps(CUSTOMER))
    assert "builds tokens" in (await agent.run('body = f"To [EMAIL_{1}]"')).notices
    answer, sent = await model.send("body")
    assert sent is None and "[EMAIL_1] reached the call as text" in answer.text


@pytest.mark.parametrize(
    ("code", "notice"),
    [
        ('df[df.email == f"[EMAIL_{1}]"]', "builds tokens"),
        ('df[df.email == "[EMAIL_%d]" % 1]', "builds tokens"),
        ('df[df.email == "[EMAIL_9]"]', "[EMAIL_9] is not a token"),
        ('df[df.email == "EMAIL_1"]', "EMAIL_1 is not a token"),
        ("%%writefile a.txt\nDear [NAME_9]", "[NAME_9] is not a token"),
        ('df.email.str.contains("[EMAIL_1]")', "special in a regular expression"),
        ('df.email.str.contains("[EMAIL_1]", regex=False)', None),
        ("print('s%2Bshop%40example.org')", "Decoded, it is [EMAIL_1]"),
    ],
)
async def test_a_use_that_would_fail_silently_is_named(agent, code, notice):
    await agent.ok("import pandas as pd; df = pd.DataFrame([row]); df.email", context={"row": CUSTOMER})
    answer = await agent.run(code)
    assert not answer.is_error
    assert notice in answer.notices if notice else not answer.notices


async def test_a_traceback_quotes_the_code_with_its_tokens(agent):
    await agent.ok("print('ann@example.com')")
    assert "TEXT" not in await agent.fails('const a = "[EMAIL_1]" "x"', language="typescript")
    assert "{}[\"[EMAIL_1]\"]\nKeyError: '[EMAIL_1]'" in await agent.fails('{}["[EMAIL_1]"]')


async def test_no_token_is_issued_twice_across_restarts_forks_crashes_and_gateways(tmp_path):
    meanings, settings = {}, {"servers": {"fx": FIXTURE}, "state_dir": str(tmp_path / "state")}

    async def show(agent):
        address = f"p{len(meanings)}@example.com"
        token = (await agent.ok(f"print('{address}')")).strip()
        assert meanings.setdefault(token, address) == address
        return token

    async def is_refused(agent, token):
        answer = await agent.run(f"tools.fx.echo(text='Dear {token}')")
        return answer.is_error and f"{token} came from another session" in answer.text

    for name in "ab":
        (tmp_path / name).mkdir()
    async with served(tmp_path / "a", settings) as one, served(tmp_path / "b", settings) as other:
        first = await one.started()
        assert await show(first) == "[EMAIL_1]"
        assert await is_refused(first, await show(other))
        fork = replace(one, session=(await first.manage("fork")).meta["session"])
        assert await is_refused(fork, await show(first))
        assert await is_refused(first, await show(fork))
        assert await fork.ok("'[EMAIL_1]'[:2]") == "'p0'"
        os.kill(one.process.pid, signal.SIGKILL)
    async with served(tmp_path / "a", settings) as later:
        await show(later)
        assert await is_refused(later, "[EMAIL_1]")
        assert (await later.run("1", context={"to": "[EMAIL_1]"})).is_error
        woken = replace(later, session=first.session)
        await show(woken)
        assert await woken.ok("'[EMAIL_1]'[:2]") == "'p0'"
    shutil.rmtree(tmp_path / "state/tokens")
    async with served(tmp_path / "a", settings) as last:
        assert await show(last) == "[EMAIL_7]"


def _take(folder, number):
    chance = random.Random(number)
    with numbers_in(folder) as numbers:
        return [taken for _ in range(200) for taken in numbers.take("ann", "EMAIL", chance.randint(1, 30), 0)]


def test_processes_side_by_side_share_out_the_numbers(tmp_path):
    with ProcessPoolExecutor(3, get_context("fork")) as pool:
        taken = sorted(number for part in pool.map(_take, [tmp_path] * 3, range(3)) for number in part)
    assert taken == list(range(1, len(taken) + 1))
    with numbers_in(tmp_path) as numbers:
        assert numbers.take("bob", "EMAIL", 1, 0)[0] == numbers.take("ann", "NAME", 1, 0)[0] == 1


def test_numbers_that_a_power_cut_may_have_lost_are_passed_over(tmp_path, monkeypatch):
    with numbers_in(tmp_path) as numbers:
        assert numbers.take("ann", "EMAIL", 2, 0) == range(1, 3)
    monkeypatch.setattr(psutil, "boot_time", lambda: 1.0)
    with numbers_in(tmp_path) as numbers:
        assert numbers.take("ann", "EMAIL", 1, 0) == range(1001, 1002)


def test_a_damaged_file_of_numbers_issues_none(tmp_path):
    (tmp_path / "tokens").mkdir()
    (tmp_path / "tokens/numbers.db").write_bytes(b"not a database" * 100)
    with numbers_in(tmp_path) as numbers, pytest.raises(JournalError, match="delete its folder"):
        numbers.take("ann", "EMAIL", 1, 0)


_STEPS = st.tuples(
    st.sampled_from(["show", "show", "guess", "fork", "wake", "new"]), st.integers(0, 9), st.integers(1, 9)
)


@seed(1)
@settings(max_examples=40, deadline=None)
@given(st.lists(_STEPS, max_size=40))
def test_a_token_never_has_two_meanings(tmp_path_factory, steps):
    folder, meanings = tmp_path_factory.mktemp("state"), {}
    with numbers_in(folder) as one, numbers_in(folder) as other:

        def session(stored):
            vault = Vault(Pii(), numbers=CallerNumbers((one, other)[len(stored) % 2], lambda: "ann"))
            vault.load(stored)
            return vault, list(stored)

        sessions = [session([])]
        for step, index, number in steps:
            vault, stored = sessions[index % len(sessions)]
            if step == "show":
                address = f"p{number}@example.com"
                assert meanings.setdefault(vault.mask_output(address), address) == address
            elif step == "guess":
                try:
                    assert vault.begin_cell(f"'[EMAIL_{number}]'")[0].items() <= meanings.items()
                except SessionError:
                    assert vault.restore(f"[EMAIL_{number}]") == f"[EMAIL_{number}]"
            elif step == "wake":
                sessions[index % len(sessions)] = session(stored)
            else:
                sessions.append(session(stored if step == "fork" else []))
            stored += filter(None, [vault.unsaved(learned=False)])


def test_an_output_in_format_1_is_compared_by_what_it_says():
    tokens = {
        "[NAME_1]": "O'Connor",
        "[NAME_2]": "José",
        "[EMAIL_1]": "s+shop@example.org",
        "[PHONE_1]": "+44 20 7946 0958",
    }
    vault = taught({"surnames": ["O'Connor", "José"]})
    vault.load([stored_form.encode(stored_form.VaultChunk(tokens=tokens, counts={"NAME": 2, "EMAIL": 1, "PHONE": 1}))])
    recorded = "[NAME_1] [NAME_2], e=[EMAIL_1], [EMAIL], Dear [NAME_1], call me on [PHONE_1] today"
    text = "O'Connor Jos\\u00e9, e=s%2Bshop%40example.org, o'neil@exa..., Dear [NAME_1], call me on "
    text += "+44 20\n7946 0958 today"
    assert say_the_same(recorded, vault.mask_output(text), vault.restore)
    assert not say_the_same(recorded, vault.mask_output(text.replace("0958", "0959")), vault.restore)


_VALUES = [*(value for person in PEOPLE for value in person.values()), "o'neil+x@example.com", "password='a\\b\"c9x7Q'"]
_NOISE = [*" \n,'\"\\[]%&;_1é\x1a", "\\u001a", "\\x1a", "...", "[NAME_1]", "[TEXT_2]", "EMAIL_1", "%40", "&amp;", "\\n"]
_SPELLINGS = [
    *(str, repr, ascii, json.dumps, quote, html.escape, str.upper, lambda text: repr(text.encode())),
    lambda text: re.sub(r"(?<=\\u)....", lambda code: code[0].upper(), json.dumps(text)),
]


@st.composite
def _texts(draw):
    def spelled(text):
        for spell in draw(st.lists(st.sampled_from(_SPELLINGS), max_size=2)):
            text = spell(text)
        return text

    return spelled("".join(map(spelled, draw(st.lists(st.sampled_from(_VALUES + _NOISE + [" "] * 20), max_size=10)))))


@seed(2)
@settings(max_examples=1000, deadline=None)
@given(_texts())
def test_restoring_a_masked_text_gives_the_original(text):
    vault = taught(PEOPLE)
    vault.mask("Richardson ann@example.com")
    shown = vault.mask_output(text)
    values, context = vault.begin_cell(repr(shown), {"text": shown})
    assert context == {"text": text} == vault.restore_arguments(context, "fx.echo")
    assert _as_the_kernel_does(shown, values) == text


@seed(3)
@settings(max_examples=500, deadline=None)
@given(_texts())
def test_a_sealed_text_goes_back_to_a_tool_as_it_came(text):
    vault = taught(PEOPLE, mode="sealed", reveal_to=("*",))
    for result in (text, json.dumps({"last_name": text, "phone": 4155550132}, indent=1)):
        shown = vault.mask_output(vault.admit_text(result))
        vault.begin_cell(repr(shown))
        assert vault.restore_arguments({"text": shown}, "fx.echo") == {"text": result}


@seed(4)
@settings(max_examples=300, deadline=None)
@given(
    st.lists(st.sampled_from([*_VALUES, "Ann\xa0Lee"]), min_size=1, max_size=4).map(" and ".join),
    st.sampled_from([repr, json.dumps, lambda text: repr(text.encode())]),
)
def test_a_copied_literal_means_what_the_original_did(text, show):
    vault = taught([*PEOPLE, {"full_name": "Ann Lee"}])
    shown = vault.mask_output(show(text))
    literal = ast.literal_eval(shown)
    assert (
        _as_the_kernel_does(literal if isinstance(literal, str) else literal.decode(), vault.values_in(shown)) == text
    )


def _as_the_kernel_does(text, values):
    from kernel_gateway.kernel.rewrite import RestoreTokens

    return RestoreTokens(values).visit(ast.Constant(text)).value if values else text
