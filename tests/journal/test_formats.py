"""Each format-N/ was made by `specimen.py` on Python 3.11, and is never made again: later versions must open it."""

import json
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from tests.support.agent import served
from tests.support.restoring import forked
from tests.support.upstream import FIXTURE

pytestmark = pytest.mark.anyio

_SETTINGS = {"servers": {"fx": FIXTURE}, "limits": {"retention_days": 1_000_000}}


@pytest.fixture(params=["format-1", "format-2"])
def specimen(request):
    return request.param


@pytest.fixture
async def sessions(tmp_path, specimen):
    """The hibernated one, and the closed one."""
    shutil.copytree(Path(__file__).with_name(specimen), tmp_path / "state")
    async with served(tmp_path, _SETTINGS) as gateway:
        listed = json.loads((await gateway.command("sessions", "--json")).stdout)
        agents = {row["state"]: replace(gateway, session=row["session"]) for row in listed}
        yield agents["hibernated"], agents["closed"]


async def test_it_resumes(sessions, specimen):
    agent, closed = sessions
    assert "Unknown session" in (await closed.run("1")).text
    answer = await agent.run("alias is rows, counts['a'], note.read_text(), shuffle([]), given, skills.shout('a')")
    assert (answer.text, answer.outcome) == ("(True, 2, 'kept', None, 1, 'A')", ("ok", "restored")), answer
    if sys.version_info[:2] == (3, 11):
        assert "could not be kept" not in answer.notices
        assert await agent.ok("rate = 10; scaled(point.x), cached(1), dispatched(2)") == "(30, 10, 20)"
    else:
        assert "could not be kept: scaled, Point, point, cached, dispatched" in answer.notices
    if specimen != "format-1" and sys.version_info[:2] == (3, 11):
        assert (
            await agent.ok("first is many[0], many[-1]['kind'], len(raw), text[-1], list(worn)")
            == "(True, <Kind.A: 1>, 20000, 'é', [96, 97, 98, 99])"
        )
    masked = await agent.ok("echo(text='[EMAIL_1]') == 'zq@' + 'example.com', 'Zedekiah' + ' Quux', 'new@example.com'")
    # From format 2 on, the closed session has taken a number too, and a restart of the machine skips some.
    assert masked in [f"(True, '[NAME_1]', '[EMAIL_{n}]')" for n in ([2] if specimen == "format-1" else [3, 1001])]
    assert await agent.read_all(3) == "'to [EMAIL_1]'"
    pytest.importorskip("deno")
    assert await agent.ok("twice(seen.get('a'))", language="typescript") == "2"
    async with forked(agent) as fork:  # saved again, in today's format
        assert await fork.ok("alias is rows, counts['a']") == "(True, 2)"
        assert await fork.ok("twice(seen.get('a'))", language="typescript") == "2"


async def test_it_is_exported_audited_and_replayed(sessions, specimen):
    agent, closed = sessions
    count = 7 if specimen == "format-1" else 8  # the last reads a file that a person put there, and delivers it
    notebook = await agent.notebook()
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert len(cells) == count and "image/png" in cells[3].outputs[-1].data and "\n%%typescript\n" in cells[6].source
    assert "[BADGE_1]" in cells[1].source and "[EMAIL_" in (await closed.notebook()).cells[0].source
    audit = (await agent.command("audit", "--json", "--tool", "fx.*")).stdout
    calls = [(row["tool"], row["outcome"]) for row in map(json.loads, audit.splitlines())]
    assert calls[:2] == [("fx.mirror", "ok"), ("fx.fail", "error")] and len(calls) == 6
    assert not any(value in audit + json.dumps(notebook) for value in ("Zedekiah Quux", "zq@example", "bob@", "B-123"))
    assert "All 1 cells" in (await closed.command("replay", closed.session)).stdout
    pytest.importorskip("deno")
    assert f"All {count} cells" in (await agent.command("replay", agent.session)).stdout
