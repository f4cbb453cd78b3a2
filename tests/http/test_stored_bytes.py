"""A caller's stored bytes have a cap. Past it new work is refused, nothing is lost, and room can be freed."""

import os
import re
from dataclasses import replace
from functools import partial

import pytest

from kernel_gateway.journal.folder_size import parts_of
from kernel_gateway.journal.session_folder import SessionFolder
from tests.support.person import eventually, operator
from tests.support.service import serving, tokens
from tests.support.upstream import FIXTURE

pytestmark = pytest.mark.anyio

MB = 2**20
CALLERS = ["files", "cheat", "variables", "links", "records", "uploads", "forgetful", "deleting", "fetching", "bob"]
SETTINGS = {
    "servers": {"fx": FIXTURE},
    "pii": {"mode": "off"},
    "http": {"tokens": tokens(*CALLERS), "limits": {"stored_mb": 4}},
}


def write(mb, name="big"):
    return f"import os; open({name!r}, 'wb').write(os.urandom({mb} * 2**20))"


async def refusal(agent):
    """Waits for one, since a save comes a little after its cell."""

    async def ask():
        return answer.text if (answer := await agent.run("1")).is_error else None

    text = await eventually(ask)
    assert "(stored_mb = 4)" in text
    return text


async def runs(agent):
    return not (await agent.run("1")).is_error


@pytest.fixture(scope="module")
async def service(anyio_backend, tmp_path_factory):
    async with serving(tmp_path_factory.mktemp("stored"), SETTINGS) as it:
        yield it


async def test_past_the_cap_only_a_cell_that_frees_room_runs(service):
    async with service.agent("files") as unnamed, service.agent("bob") as bob:
        await (agent := await unnamed.started()).ok(f"x = 7; {write(5)}")
        answers = [await agent.run("x"), await unnamed.run("1"), await agent.manage("new"), await agent.manage("fork")]
        for answer in answers:
            assert answer.is_error and re.search(r"files 5.*stored_mb.*# free room.*purge", answer.text), answer
            assert agent.session not in answer.text  # one caller may serve many people
        assert agent.stored.name in service.log and agent.session not in service.log
        await agent.saved(1)
        await bob.ok("1")
        await agent.ok("# free room\nos.remove('big')")
        assert await agent.ok("x") == "7"


async def test_cells_that_say_they_free_room_cannot_go_on_taking_it(service):
    async with service.agent("cheat") as unnamed:
        await (agent := await unnamed.started()).ok(write(5))
        await agent.ok(f"# free room\n{write(2, 'more')}")
        assert "took more" in (await agent.run(f"# free room\n{write(2, 'most')}")).text
        await agent.manage("close")
        await unnamed.ok("1")


async def test_variables_are_saved_past_the_cap_and_reset_frees_them(service):
    async with service.agent("variables") as unnamed:
        await (agent := await unnamed.started()).ok("import os; x = os.urandom(5 * 2**20)")
        await agent.saved(1)
        assert "(saved variables 5" in await refusal(agent)
        await agent.manage("reset")
        await agent.ok("1")


async def test_a_deleted_variable_gives_its_room_to_the_very_next_cell(service):
    async with service.agent("deleting") as unnamed:
        await (agent := await unnamed.started()).ok("import os; x = os.urandom(5 * 2**20); y = 7")
        await agent.saved(1)
        assert "ask the gateway's operator" in await refusal(agent)
        await agent.ok("# free room\ndel x")
        assert await agent.ok("y") == "7"


async def test_a_closed_sessions_links_count_until_it_is_purged(service):
    async with service.agent("links") as unnamed, service.agent("bob") as bob, service.http("links") as http:
        link = (await (agent := await unnamed.started()).ok(f"{write(5)}; print(deliver('big'))")).strip()
        await agent.manage("close")
        assert "(links 5" in await refusal(unnamed)
        assert "Unknown session" in (await replace(bob, session=agent.session).manage("purge")).text
        assert (await http.head(link)).status_code == 200
        assert len((await http.get(link, headers={"Range": "bytes=1-"})).content) == 5 * MB - 1
        await refusal(unnamed)
        assert not (await agent.manage("purge")).is_error
        await unnamed.ok("1")
        assert (await http.get(link)).status_code == 404


async def test_links_that_have_expired_or_were_downloaded_make_way(service):
    code = "print(deliver(bytes({} * 2**20), 'a.bin'))"
    async with service.agent("fetching") as unnamed, service.http("fetching") as http:
        fetched, waiting = (await (agent := await unnamed.started()).ok(f"{code.format(1)}\n" * 2)).split()
        await http.get(fetched)
        await agent.ok("1")
        assert len((await http.get(fetched)).content) == MB  # it stays while there is room
        await agent.ok(code.format(2))
        large = (await agent.ok(code.format(5))).strip()
        assert [(await http.head(link)).status_code for link in (fetched, waiting)] == [404, 200]
        await refusal(agent)
        os.utime(agent.stored / "links" / large[-32:], (0, 0))
        await eventually(partial(runs, agent))


async def test_purging_frees_the_record_and_keeps_the_code_and_audit_log(service):
    code = "for size in [5_000_000] + [50_000] * 100: tools.fx.echo(text='x' * size)\nprint('shown')"
    async with service.agent("records") as unnamed:
        await (agent := await unnamed.started()).ok(code, context={"given": "x" * 4 * MB})
        assert "(records" in await refusal(agent)
        assert not (await agent.manage("purge")).is_error
        await unnamed.ok("1")
        with SessionFolder(agent.stored).read() as journal:
            assert [entry.tool for entry in journal.entries()] == ["fx.echo"] * 101
        (cell,) = [cell for cell in (await agent.notebook()).cells if code in cell.source]
        assert "purged" in str(cell.outputs) and "shown" not in str(cell.outputs)


async def test_an_upload_that_does_not_fit_is_refused(service):
    async def in_pieces():
        for _ in range(5):
            yield bytes(MB)

    async with service.agent("uploads") as unnamed, service.http("uploads") as http:
        agent = await unnamed.started()
        http.headers["Kernel-Gateway-Session"] = agent.session
        for body in (bytes(5 * MB), in_pieces()):
            answer = await http.put("/files/a", content=body)
            assert answer.status_code == 413 and "stored_mb" in answer.text
        assert (await http.put("/files/a", content=bytes(MB))).status_code == 201
        assert (await http.put("/files/b", content=bytes(3 * MB))).status_code == 413


async def test_what_an_earlier_process_stored_counts_until_the_operator_erases_it(tmp_path):
    settings = {"sessions": {"listable": True}, "http": SETTINGS["http"]}
    (skills := tmp_path / "state/skills/forgetful").mkdir(parents=True)
    (skills / "long.py").write_bytes(b"#" * 2 * MB)
    async with serving(tmp_path, settings) as service, service.agent("forgetful") as agent:
        handle = (await agent.run(write(3))).meta["session"]
    async with serving(tmp_path, settings) as service, service.agent("forgetful") as agent:
        text = await refusal(agent)
        assert "files 3" in text and "skills 2" in text and f"The largest sessions: {handle}" in text
        async with operator(tmp_path) as control:
            await control.erase(handle)

        async def runs():
            return not (await agent.run("1")).is_error

        await eventually(runs)


def test_measuring_follows_no_link_and_counts_a_file_once(tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "large").write_bytes(bytes(8 * MB))
    (folder := SessionFolder(tmp_path / "session")).workspace.mkdir(parents=True)
    (folder.workspace / "link").symlink_to(outside)
    (folder.workspace / "one").write_bytes(bytes(MB))
    (folder.workspace / "two").hardlink_to(folder.workspace / "one")
    assert parts_of(folder, 100 * MB)["files"] // MB == 1
    folder.workspace.joinpath(*"d" * 300).mkdir(parents=True)
    assert parts_of(folder, 100 * MB)["files"] == 100 * MB
