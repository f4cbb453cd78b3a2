"""Real values for a person: the command, and the look-up that it shares with sessions."""

import json
import os
import pty
import shutil
import subprocess
import time
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernel_gateway.config.settings import Settings
from kernel_gateway.gateway import open_gateway
from kernel_gateway.journal.real_values import reveal
from kernel_gateway.journal.records import CellRequest, SessionHeader
from kernel_gateway.journal.store import SessionStore
from kernel_gateway.privacy.credentials import Credentials
from kernel_gateway.privacy.stored_form import VaultChunk, encode
from tests.support.agent import COMMAND, served, write_config
from tests.support.restoring import forked

pytestmark = pytest.mark.anyio

_VALUES = {
    "[NAME_1]": "Ann",
    "[NAME_11]": "José",
    "[IP_ADDRESS_1]": "10.1.2.3",
    "[ADDRESS_1]": "1 Elm Road",
    "[TEXT_1]": "[NAME_1]",
    "[SECRET_1]": None,
}


def stored(folder, tokens, caller="local", created=None, **fields):
    handle, session = SessionStore(folder / "state", None).create()
    with session.read() as journal:
        journal.set_header(SessionHeader(handle, caller, created or time.time()))
        journal.add_vault_chunk(encode(VaultChunk(tokens=tokens, **{"unique": True, **fields})))
    return handle


def command(folder, *arguments, stdin=b"", stdout=subprocess.PIPE, status=0):
    line = [COMMAND, "reveal", *arguments, "--config", write_config(folder, {})]
    done = subprocess.run(line, input=stdin, stdout=stdout, stderr=subprocess.PIPE)
    assert done.returncode == status and b"Traceback" not in done.stderr, done
    return done.stdout, done.stderr.decode()


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    stored(folder := tmp_path_factory.mktemp("stored"), _VALUES, foreign=["ADDRESS_1"])
    return SessionStore(folder / "state", None)


@pytest.mark.parametrize(
    ("pasted", "plain"),
    [
        ("[NAME_11] [NAME_1] owes 4,844.11", "José Ann owes 4,844.11"),
        (r"\[NAME\_11\], [NAME\_1], \[NAME_1\], \[IP\_ADDRESS\_1]", "José, Ann, Ann, 10.1.2.3"),
        (r'"\\[NAME\\_11\\]"', '"José"'),
        (r"C:\Users\[NAME_1]\x \\[NAME_1]", r"C:\Users\Ann\x \\Ann"),
        (r"NAME_11, **NAME\_1**, _NAME_1_, IP_ADDRESS_1.", "José, **Ann**, _Ann_, 10.1.2.3."),
        ("`[NAME_1]` [[NAME_1]](x) [NAME_1 NAME_11] [NAME_1, NAME_11]", "`Ann` [Ann](x) [Ann José] [Ann, José]"),
        ("[name_1] [ NAME 1 ] <NAME_1> &#91;NAME_1&#93; %5BNAME_1%5D \u3010NAME_1\u3011", "Ann Ann Ann Ann Ann Ann"),
        ("[NAME_\u200b11]", "José"),
        (r"\u001a[NAME_11] \u005bNAME_11]", "José José"),
        ("[TEXT_1] [ADDRESS_1]", "[NAME_1] 1 Elm Road"),
        ("我是NAME_1。", "我是Ann。"),
    ],
)
def test_tokens_are_found_however_a_client_drew_them(store, pasted, plain):
    revealed = reveal(store, "local", pasted)
    assert (revealed.text, revealed.notices) == (plain, ())


def test_other_text_is_left_alone(store):
    text = "[ERROR_404] FIRST_NAME_1 NAME_1_OLD NAME_1x name_1 row[name_1] [Name 1] [NAME] [1] UTF_8"
    revealed = reveal(store, "local", text)
    assert (revealed.text, revealed.count, revealed.notices) == (text, 0, ())


@given(st.lists(st.sampled_from(["[NAME_1]", "[NAME_11]"]) | st.text(st.characters(exclude_characters="\x1aN"))))
def test_only_tokens_change(store, parts):
    assert reveal(store, "local", "".join(parts)).text == "".join(_VALUES.get(part, part) for part in parts)


def test_what_stays_is_explained(store):
    (credentials := Credentials()).add("10.1.2.3")
    text = "[NAME_2] [SECRET_1] [IP_ADDRESS_1] ADDRESS_1"
    revealed = reveal(store, "local", text, credentials)
    unknown, withheld, data = revealed.notices
    assert revealed.text == text and "Unknown: [NAME_2]." in unknown
    assert "[SECRET_1], [IP_ADDRESS_1]" in withheld and "ADDRESS_1" in data


async def test_it_follows_a_session_through_its_life(tmp_path):
    async def plain(*options):
        done = await agent.command("reveal", "[EMAIL_1] and [EMAIL_2]", *options)
        return done.stdout, done.stderr

    async with served(tmp_path) as gateway:
        agent = await gateway.started()
        assert await agent.ok("print('ann' + '@example.com')") == "[EMAIL_1]\n"
        async with forked(agent) as fork:
            assert await fork.ok("print('bob' + '@example.com')") == "[EMAIL_2]\n"
            assert await plain() == ("ann@example.com and bob@example.com\n", "")
        text, said = await plain("--session", agent.session)
        assert text == "ann@example.com and [EMAIL_2]\n" and "Unknown in this session: [EMAIL_2]" in said
        in_a_cell = f"""
            import kernel_gateway, os, subprocess, sys
            os.symlink(kernel_gateway.__path__[0], "kernel_gateway")  # a cell cannot list an editable install's folder
            open("own.toml", "w").write('state_dir = "{tmp_path}/state"')
            line = [sys.executable, "-m", "kernel_gateway", "reveal", "[EMAIL" + "_2]", "--config", "own.toml"]
            done = subprocess.run(line, capture_output=True)
            done.returncode, done.stdout, b"Cannot use the state folder" in done.stderr or done.stderr
        """
        assert await agent.ok(in_a_cell) == "(2, b'', True)"
    assert await plain() == ("ann@example.com and bob@example.com\n", "")  # hibernated, and closed
    await agent.command("sessions", "rm", fork.session)
    text, said = await plain()
    assert text == "ann@example.com and [EMAIL_2]\n" and "Unknown: [EMAIL_2]" in said


async def test_a_session_reveals_its_own_tokens_without_waking(tmp_path):
    async with open_gateway(Settings(state_dir=tmp_path), sandbox=True, config_file=None, keep_spare=False) as gateway:
        session = gateway.sessions.new()
        await session.execute(CellRequest("print('ann' + '@example.com')"))
        assert (await session.reveal(r"\[EMAIL\_1\], [EMAIL_2]")).text == "ann@example.com, [EMAIL_2]"
        await session.hibernate()
        assert (await session.reveal("[EMAIL_1]")).text == "ann@example.com" and not session.is_awake


def test_a_token_that_an_earlier_release_reused_is_never_guessed(tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "journal/format-1", tmp_path / "state")
    store = SessionStore(tmp_path / "state", 1_000_000)
    closed = next(it for it in store.summaries() if it.header.closed)
    revealed = reveal(store, "local", "[EMAIL_1]")
    assert revealed.text == "[EMAIL_1]" and closed.header.handle in revealed.notices[0]
    closed.folder.erase()
    revealed = reveal(store, "local", "[EMAIL_1]")
    assert revealed.text == "zq@example.com" and "Check [EMAIL_1]" in revealed.notices[0]


def test_each_caller_has_its_own_values(tmp_path):
    handle = stored(tmp_path, {"[NAME_1]": "Ann"}, "alice")
    assert command(tmp_path, "[NAME_1]") == (b"Ann\n", "kernel-gateway: These are the values of the caller alice.\n")
    stored(tmp_path, {"[NAME_1]": "Ben"}, "bob")
    assert "alice, bob" in command(tmp_path, "[NAME_1]", status=2)[1]
    assert command(tmp_path, "[NAME_1]", "--caller", "bob") == (b"Ben\n", "")
    assert "belongs to the caller alice" in command(tmp_path, "x", "--caller", "bob", "--session", handle, status=2)[1]
    stored(tmp_path, {"[NAME_1]": "Cy"})
    text, said = command(tmp_path, "[NAME_1]")
    assert text == b"Cy\n" and "alice, bob" in said
    assert reveal(SessionStore(tmp_path / "state", None), "carol", "[NAME_1]").text == "[NAME_1]"


def test_expired_and_damaged_sessions_give_nothing(tmp_path):
    store = SessionStore(tmp_path / "state", None)
    stored(tmp_path, {"[NAME_1]": "Ann"}, created=1)
    (store.folder(stored(tmp_path, {"[NAME_2]": "Ben"})).path / "journal.db").write_bytes(b"x" * 5000)
    stored(tmp_path, {"[NAME_3]": "Cy"})
    revealed = reveal(store, "local", "[NAME_1] [NAME_2] [NAME_3]")
    assert revealed.text == "[NAME_1] [NAME_2] Cy" and "1 of the stored sessions" in revealed.notices[0]


def test_standard_input_keeps_its_other_bytes(tmp_path):
    stored(tmp_path, _VALUES)
    assert command(tmp_path, stdin=b"\xef\xbb\xbf[NAME_1]\r\n\xe9 \x1b[1m")[0] == b"\xef\xbb\xbfAnn\r\n\xe9 \x1b[1m"
    for codec in ("utf-16", "utf-16-le", "cp1252"):
        assert command(tmp_path, "-", stdin="Köln [NAME_11]\r\n".encode(codec))[0] == "Köln José\r\n".encode()
    assert json.loads(command(tmp_path, stdin=rb'["\u001a[NAME_11]"]')[0]) == ["José"]


def test_nothing_acts_on_a_terminal(tmp_path):
    stored(tmp_path, {"[NAME_1]": "A\x1b]0;x\x07\u202e\rB\u200cC"})
    assert command(tmp_path, "[NAME_1]")[0].decode() == "A\\x1b]0;x\\x07\\u202e\\rB\u200cC\n"
    screen, terminal = pty.openpty()
    with open(screen, "rb", 0) as shown, open(terminal, "wb") as output:
        command(tmp_path, stdin=b"\x1b[2J\xc2\x9b\x81hi", stdout=output)
        assert os.read(shown.fileno(), 100) == b"\\x1b[2J\\x9b\\udc81hi\r\n"
