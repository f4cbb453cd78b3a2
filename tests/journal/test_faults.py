"""Killed gateways, full disks and damaged files."""

import json
import random
import sqlite3
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

import anyio
import pytest
from mcp.shared.exceptions import MCPError

from kernel_gateway.control.history import as_notebook
from kernel_gateway.journal.journal import Journal
from tests.support.agent import served

pytestmark = pytest.mark.anyio

_KILLS = 15
# Each cell adds itself to a list, so any state that comes back says which cells it has.
_CELL = "ran = [*globals().get('ran', []), {0}]; pad = 'y' * {1}; print({0}, ran[-2:], pad)"


@pytest.mark.timeout(600)
async def test_every_answered_cell_survives_a_kill_at_any_moment(tmp_path):
    chance = random.Random(5)
    answered = {}
    # Short idling and few places, so that kills also land in saves, hibernations and wakes.
    settings = {"limits": {"idle_seconds": 0.02, "live_sessions": 3}}

    async def load(agent, resumed):
        cells = answered[agent.session]
        with suppress(MCPError, anyio.BrokenResourceError, anyio.ClosedResourceError):
            while True:
                mark = chance.getrandbits(40)
                answer = await agent.run(_CELL.format(mark, chance.choice([0, 0, 10, 100_000])))
                assert answer.outcome[0] == "ok", answer
                if cells and f"[{cells[max(cells)][0]}, {mark}]" not in answer.text:
                    assert (answer.outcome[1] != "kept" and "after cell" in answer.notices) or "lost" in answer.notices
                cells[answer.meta["cell"]] = mark, answer.text
                resumed.set()
                await anyio.sleep(chance.choice([0, 0, 0, 0.04]))

    for _ in range(_KILLS + 1):
        async with served(tmp_path, settings) as gateway, anyio.create_task_group() as tasks:
            while len(answered) < 3:
                answered[(await gateway.started()).session] = {}
            events = [anyio.Event() for _ in answered]
            for handle, resumed in zip(answered, events, strict=True):
                tasks.start_soon(load, replace(gateway, session=handle), resumed)
            for resumed in events:
                await resumed.wait()
            process = gateway.process
            await anyio.sleep(chance.uniform(0, 0.15))
            process.kill()

    for handle, cells in answered.items():
        with closing(Journal(replace(gateway, session=handle).stored)) as journal:
            made = [cell for cell in as_notebook(journal, str)["cells"] if cell["cell_type"] == "code"]
        shown = {cell["execution_count"]: "".join(part["text"] for part in cell["outputs"]) for cell in made}
        assert len(cells) > _KILLS and all(shown[number] == text for number, (_, text) in cells.items())


async def test_a_damaged_journal_harms_no_other_session(tmp_path):
    async with served(tmp_path) as gateway:
        agents = [await gateway.started() for _ in range(3)]
        for agent in agents:
            await agent.ok("x = 1")
    (agents[0].stored / "journal.db").write_bytes(b"not a database" * 1000)
    with closing(sqlite3.connect(agents[1].stored / "journal.db")) as database:
        database.execute("PRAGMA user_version = 99")
    async with served(tmp_path) as gateway:
        damaged, newer, whole = (replace(gateway, session=agent.session) for agent in agents)
        assert "is damaged" in (await damaged.run("x")).text and "format 99. Upgrade" in (await newer.run("x")).text
        assert await whole.ok("x") == "1"
        assert "is damaged" in (await gateway.command("notebook", damaged.session, status=2)).stderr
        rows = json.loads((await gateway.command("sessions", "--json")).stdout)
        assert sorted(row["state"] for row in rows) == ["damaged", "damaged", "live"]
        await gateway.command("sessions", "rm", damaged.session, newer.stored.name)
        assert not damaged.stored.exists() and not newer.stored.exists()


async def test_a_full_disk_is_a_clear_error_and_loses_nothing(tmp_path):
    (state := tmp_path / "state").mkdir()
    small_disk = ["unshare", "-rm", "sh", "-c", f'mount -t tmpfs -o size=8m none {state} && exec "$@"', "sh"]
    async with served(tmp_path, prefix=small_disk) as gateway:
        agent, other = await gateway.started(), await gateway.started()
        await other.ok("y = 2")
        filling = await agent.run("""
            import contextlib, os
            x, file = 1, os.open("filler", os.O_WRONLY | os.O_CREAT)
            with contextlib.suppress(OSError):
                for _ in range(3000): os.write(file, bytes(4096))
            os.close(file); print("filled", "y" * 10_000)
        """)
        assert filling.is_error and "Cell 1 ran" in filling.text and "is full" in filling.text
        assert "is full" in (await agent.run("x = 5")).text
        (filler,) = Path(f"/proc/{gateway.process.pid}/root{state}").glob("sessions/*/workspace/filler")
        filler.unlink()
        assert (await agent.call("read_output", cell=1)).text.startswith("filled")
        answer = await agent.run("x")
        assert (answer.text, answer.meta["cell"]) == ("1", 2) and await other.ok("y") == "2"


async def test_large_outputs_make_room_for_newer_ones(tmp_path):
    async with served(tmp_path, {"limits": {"journal_mb": 1}}) as gateway:
        agent = await gateway.started()
        for letter in "abcd":
            await agent.ok(f"print('{letter} ' * 200_000)")
        assert "no longer kept" in (await agent.call("read_output", cell=1)).text
        assert await agent.read_all(4) == "d " * 200_000 + "\n"
        assert sum(path.stat().st_size for path in (agent.stored / "large").iterdir()) <= 2**20
        assert (await agent.notebook()).cells[0].outputs[0].text.startswith("a a a")
