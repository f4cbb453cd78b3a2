"""Tokens on their way out of a session and back in."""

import json
import re
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernel_gateway.config.pii import Pii
from kernel_gateway.config.settings import Settings
from kernel_gateway.gateway import open_gateway
from kernel_gateway.journal.records import CellRequest
from kernel_gateway.privacy.detect import emails
from kernel_gateway.privacy.vault import Vault
from kernel_gateway.sessions.output.masked import MaskedText, excerpt
from tests.support.agent import served
from tests.support.upstream import FIXTURE

pytestmark = pytest.mark.anyio

_SHOWN = ("qq.qq@qqq.com", "+1 415 555 0132", "4111 1111 1111 1111", "Qqqaq Qqqqoqq", "QQQQOQQ")
_LEARN = "import sys, time; real = 'o+neil' + chr(64) + 'example.com'; print(real)"


@pytest.mark.parametrize(
    "code",
    [
        "real",
        "display({real: 1})",
        "raise KeyError(real)",
        "tools.fx.fail(message=real)",
        "tools.fx.echo(**{real: 1})",
        "tools.fx[real]()",
        "print(real, file=sys.stderr)",
        "import subprocess; subprocess.run(['echo', real]);",
        "print(real[:9], end='', flush=True); time.sleep(0.05); print(real[9:])",
        "print(real[:3] + '\\x1b[1m' + real[3:])",
        "print((real + ' ') * 5000)",
        "print(real); import os; os._exit(1)",
    ],
)
async def test_no_way_out_shows_the_value(agent, code):
    assert await agent.ok(_LEARN) == "[EMAIL_1]\n"
    answer = await agent.run(code)
    shown = answer.text + answer.notices + await agent.read_all(2, limit=4999)
    assert "[EMAIL_1]" in shown and "neil" not in shown and "example" not in shown


async def test_every_token_and_name_of_a_huge_sealed_result_outlives_its_gateway(tmp_path):
    settings = {"servers": {"fx": FIXTURE}, "pii": {"mode": "sealed"}}
    people = "[dict(email=f'p{n}@example.com', surname='Okonkwo' + chr(97 + n // 5000)) for n in range(50_000)]"
    async with served(tmp_path, settings) as gateway:
        handle = (await gateway.run(f"import json; rows = tools.fx.echo(text=json.dumps({people}))")).meta["session"]
    async with served(tmp_path, settings) as later:
        woken = replace(later, session=handle)
        assert await woken.ok(f"tools.fx.echo(text=json.dumps({people}[::-97])) == rows[::-97]") == "True"
        assert await woken.ok("print('Okonkwoj' == rows[-1]['surname'], 'OKONKWOJ')") == "False [NAME_11]\n"


@pytest.mark.parametrize(
    "check",
    [
        "'[EMAIL_1]' == real",
        "f'to [EMAIL_1] {1}' == f'to {real} 1'",
        "b'[EMAIL_1]' == real.encode()",
        "given == {real: [real]}",
        "def f(): return '[EMAIL_1]'\nf() == real",
        "%%capture\nsame = '[EMAIL_1]' == real\nassert same",
        "import pandas as pd; df = pd.DataFrame({'email': [real, 'x']}); len(df[df.email == '[EMAIL_1]']) == 1",
    ],
)
async def test_a_token_in_code_or_context_is_the_real_value(agent, check):
    await agent.ok(_LEARN)
    await agent.ok(check, context={"given": {"[EMAIL_1]": ["[EMAIL_1]"]}})
    assert await agent.ok("same" if check.startswith("%") else "_") == "True"


async def test_a_value_is_never_spliced_into_a_command_line(agent):
    await agent.ok("print({'password': 'Kq7&x9 zzLmn2p'}, 'ann@example.com', 'bob@example.com')")
    assert "The value of [SECRET_1] is not safe in a command line" in await agent.fails("!echo '[SECRET_1]'")
    assert await agent.ok("!echo [EMAIL_2] | wc -c") == "16\n"


async def test_tools_get_real_values_at_any_depth(agent, tmp_path):
    await agent.ok(_LEARN)
    record = tmp_path / "calls"
    await agent.ok(f"tools.fx.mirror(record={str(record)!r}, to=[{{'a': '[EMAIL_1]'}}, '[EMAIL_%d]' % 1])")
    assert json.loads(record.read_text())["to"] == [{"a": "o+neil@example.com"}, "o+neil@example.com"]


async def test_token_shaped_text_from_a_tool_stays_text(agent, tmp_path):
    await agent.ok(_LEARN)
    record = tmp_path / "calls"
    await agent.ok(
        """
        (text,) = tools.fx.reply(content=[{"type": "text", "text": '["[EMAIL\\\\u005f1]"]'}])
        tools.fx.mirror(record=record, text=text)
        """,
        context={"record": str(record)},
    )
    assert json.loads(record.read_text())["text"] == "[EMAIL_1]"


async def test_output_is_withheld_if_masking_fails(tmp_path, monkeypatch, caplog):
    def fail(subject):
        if "@" in subject.text:
            raise ValueError(subject.text)
        return ()

    monkeypatch.setattr(emails, "find", fail)
    async with open_gateway(Settings(state_dir=tmp_path)) as gateway:
        session = gateway.sessions.new()
        reply = (await session.execute(CellRequest(_LEARN))).reply
        assert "withheld" in reply.text and "neil" not in reply.text + session.read(1).text + caplog.text


async def test_names_from_a_tool_are_masked_and_restored(agent):
    rows = [{"name": "Zadie Okonkwo", "email": "z@example.com", "mobile": 4155550132, "spent": 12}]
    await agent.ok("import pandas as pd; df = pd.DataFrame(tools.fx.mirror(rows=rows)['rows'])", context={"rows": rows})
    assert (await agent.ok("print(*df.iloc[0])")).split() == ["[NAME_1]", "[EMAIL_1]", "[PHONE_1]", "12"]
    assert await agent.ok("int(df[df.name == '[NAME_1]'].spent.sum())") == "12"
    assert "Okonkwo" not in await agent.fails("{}[df.name[0].split()[1]]")


async def test_a_sealed_kernel_never_holds_a_real_value(tmp_path):
    settings = {"servers": {"fx": FIXTURE}, "pii": {"mode": "sealed", "reveal_to": ["fx.mirror"]}}
    async with served(tmp_path, settings) as agent:
        await agent.ok("(row,) = resources.read('fx', 'fx:rows')")
        shown = await agent.ok("print(*{row['email'][::-1], '[EMAIL_1]'[::-1], a[::-1]})", context={"a": "[EMAIL_1]"})
        assert shown == "]1_LIAME[\n"
        for tool, sent in [("echo", "[EMAIL_1]"), ("mirror", "ann@example.com")]:
            record = tmp_path / tool
            code = f"'[EMAIL_1]' in str(tools.fx.{tool}(text=row['email'], record={str(record)!r}))"
            assert await agent.ok(code) == "True" and json.loads(record.read_text())["text"] == sent


@given(st.lists(st.sampled_from([*_SHOWN, "word", "12"]), min_size=20, max_size=60), st.integers(120, 400), st.data())
def test_no_cut_or_page_shows_a_part_of_a_value(words, budget, data):
    vault, text = Vault(Pii()), ", ".join(words * 12)
    vault.admit(b'{"full_name": "Qqqaq Qqqqoqq"}')
    gap_start = data.draw(st.integers(0, len(text)))
    gap = data.draw(st.integers(0, len(text) - gap_start))
    head, tail = (text[:gap_start], text[gap_start + gap :]) if gap else (text, "")
    masked = MaskedText.of(head, gap, tail, vault.mask)
    pages = [masked.page(1, offset, budget).text for offset in range(0, len(masked), budget)]
    for shown in (masked.cut(budget, None), excerpt(text, budget, vault.mask), *pages):
        assert not re.search(r"(?i)q|555|0132|4111", re.sub(r"\d+ characters", "", shown))
