"""A seeded mix of yields, polls, interrupts, approvals and restarts loses and repeats no output and no call."""

import random
import re
from collections import defaultdict
from dataclasses import replace

import anyio
import pytest
from mcp_types import ElicitResult

from tests.support.agent import served
from tests.support.gated import is_running, recorded
from tests.support.upstream import FIXTURE

pytestmark = pytest.mark.anyio

_SETTINGS = {"servers": {"fx": FIXTURE}, "policy": {"ask": ["fx.keywords"]}}
_CELL = """
import time
for n in range(first, first + steps):
    (tools.fx.keywords if n % 7 == 0 else tools.fx.mirror)(n=n, record=record)
    print(f"<{n}>", flush=True)
    time.sleep(0.01)
"""
_ACTIONS = {"send": 3, "poll": 8, "search": 1, "interrupt": 1}


@pytest.mark.parametrize(("seed", "mode"), [(1, "legacy"), (2, "auto")])
async def test_nothing_is_lost_or_repeated(tmp_path, seed, mode):
    dice, record, came, handle, sent = random.Random(seed), tmp_path / "calls", defaultdict(list), None, 0
    delays = random.Random(seed)

    async def person(*_):
        await anyio.sleep(delays.choice([0, 0, 0.1]))
        return ElicitResult(action="accept", content={"approve": True})

    def keep(answer):
        came[answer.meta.get("cell")] += map(int, re.findall(r"^<(\d+)>$", answer.text, re.MULTILINE))
        return answer

    for ending in ("stop", "kill", "stop", None):
        async with served(tmp_path, _SETTINGS, mode=mode, elicitation_callback=person) as gateway:
            agent = replace(gateway, session=handle) if handle else await gateway.started()
            handle = agent.session
            first = await agent.run(ready := "tools.fx.echo(text='ready');")
            if first.is_error:  # the kill came in the middle of a cell's calls
                assert "not run, in case it would repeat a write" in first.text
                await agent.ok(ready)
            for action in ["send", *dice.choices(list(_ACTIONS), _ACTIONS.values(), k=16), "send", "poll"]:
                wait = dice.choice([0, 0.02, 0.1, 0.2])
                if action == "send":
                    context = {"first": (sent := sent + 1) * 100, "steps": dice.randint(1, 25), "record": str(record)}
                    keep(await agent.run(_CELL, context=context, wait=wait))
                elif action == "poll":
                    keep(await agent.call("read_output", wait=wait))
                elif action == "search":
                    await agent.call("search_tools", query="echo")
                else:
                    await agent.manage("interrupt")
            if ending == "kill":
                gateway.process.kill()
            elif ending is None:
                last = keep(await agent.run("1", wait=0))
                while is_running(last):
                    last = keep(await agent.call("read_output", cell=last.meta["cell"], wait=1))
                endings = {
                    n: keep(await agent.call("read_output", cell=n, wait=0)) for n in range(1, last.meta["cell"])
                }
                whole = {cell: await agent.read_all(cell) for cell in endings}

    calls = recorded(record)
    audit = (await agent.command("audit", "--session", handle)).stdout
    assert len(calls) == len(set(calls)) > 10 and all(f'"n":{n},' in audit for n in calls)
    for cell, ending in endings.items():
        lines = list(map(int, re.findall(r"^<(\d+)>$", whole[cell], re.MULTILINE)))
        assert came[cell] == lines and set(lines) <= set(calls), cell
        if lines:
            made = [n for n in calls if n // 100 == lines[0] // 100]
            assert made[: len(lines)] == lines and (ending.is_error or made == lines)
    assert {ending.meta["status"] for ending in endings.values()} > {"ok"}
