"""`request_file`, with which a cell asks the person for a file on their disk."""

import os

import anyio
import pytest

from tests.files.conftest import audited
from tests.support.agent import served
from tests.support.person import eventually, operator

pytestmark = pytest.mark.anyio

DATA = b"\xef\xbb\xbfcustomer_name;owed\r\nOdile Verhoeven;1,5\r\n"


async def test_the_person_sees_the_real_path_and_size_each_time(agent, person, home):
    (home / "real.csv").write_bytes(DATA)
    (home / "q4.csv").symlink_to("real.csv")
    assert await agent.ok("request_file('~/q4.csv'), request_file('q4.csv')") == "('q4.csv', 'q4 (2).csv')"
    assert (await agent.workspace() / "q4.csv").read_bytes() == DATA
    assert len(person.questions) == 2
    for question in person.questions:
        assert f'"{home}/real.csv"' in question.message and f"{len(DATA)} bytes" in question.message
        assert list(question.requested_schema["properties"]) == ["approve"]
    assert await audited(agent) == [("request_file", "approved"), ("request_file", "ok")] * 2


async def test_what_came_in_is_masked_however_it_is_printed(agent, person, home):
    (home / "q4.csv").write_bytes(DATA)
    await agent.ok("path = request_file('~/q4.csv')")
    assert "Verhoeven" not in await agent.ok("open(path).read().split(';')[1][4:]")


async def test_a_declined_file_is_not_copied(agent, person, home):
    (home / "q4.csv").write_bytes(DATA)
    person.approves = False
    assert "the user declined it" in await agent.fails("request_file('~/q4.csv')")
    assert os.listdir(await agent.workspace()) == []
    assert await audited(agent) == [("request_file", "declined")]


async def test_a_file_that_is_swapped_while_the_person_reads_is_not_copied(agent, person, home):
    (home / "q4.csv").write_bytes(DATA), (home / "other").write_bytes(DATA.upper())
    person.before_answering = lambda: (home / "other").replace(home / "q4.csv")
    assert "changed after the user was asked" in await agent.fails("request_file('~/q4.csv')")


@pytest.mark.parametrize(
    ("path", "reason"),
    [
        ("~/nothing.csv", "no such file on the user's disk"),
        ("~/a\\0b", "no such file on the user's disk"),
        ("~", "it is a folder"),
        ("~/pipe", "it is no file"),
        ("/proc/self/environ", "it is no file"),
        ("~/large", "limits.disk_mb = 64"),
        ("~/../config.toml", "gateway's own"),
        ("~/link", "gateway's own"),
        ("~/hard", "gateway's own"),
        ("~/../state/tokens/numbers.db", "gateway's own"),
        ("~/.config/kernel-gateway/config.toml", "gateway's own"),
    ],
)
async def test_nobody_is_asked_for_what_cannot_be_had(agent, person, home, path, reason):
    os.mkfifo(home / "pipe")
    (home / "link").symlink_to(agent.folder / "config.toml")
    (home / "hard").hardlink_to(agent.folder / "config.toml")
    (home / ".config/kernel-gateway").mkdir(parents=True)
    (home / ".config/kernel-gateway/config.toml").touch()
    with open(home / "large", "w") as file:
        file.truncate(65 * 2**20)
    assert "ToolError" in (text := await agent.fails(f"request_file('{path}')")) and reason in text
    assert not person.questions


async def test_typescript_asks_too(agent, person, home):
    (home / "a.txt").write_text("é")
    assert "é" in await agent.ok("await Deno.readTextFile(await requestFile('~/a.txt'))", language="typescript")


async def test_a_replay_has_the_file_as_it_was_and_asks_nobody(agent, person, home):
    (home / "a.txt").write_text("first")
    assert await agent.ok("open(request_file('~/a.txt')).read()") == "'first'"
    (home / "a.txt").write_text("second")
    await agent.command("put", agent.session, home / "a.txt")
    assert await agent.ok("open('a (2).txt').read()") == "'second'"
    (home / "a.txt").unlink()
    await agent.command("replay", (await agent.manage("fork")).meta["session"])
    assert len(person.questions) == 1


async def test_no_policy_grants_it_and_an_operator_can(tmp_path, tmp_path_factory):
    (file := tmp_path_factory.mktemp("disk") / "a.txt").write_text("a")
    async with served(tmp_path, {"policy": {"allow": ["*"], "destructive": "allow"}}) as gateway:
        agent = await gateway.started()
        assert "approv" in await agent.fails(f"request_file('{file}')")
        assert os.listdir(await agent.workspace()) == []
        async with operator(tmp_path) as control, anyio.create_task_group() as tasks:
            await control.approvals()  # which shows that someone is watching
            tasks.start_soon(agent.ok, f"request_file('{file}')")
            (approval,) = await eventually(control.approvals)
            assert str(file) in approval.arguments
            await control.decide(approval.id, approve=True)
