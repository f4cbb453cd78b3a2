"""What an operator sees and does: metrics, logs and SIGTERM."""

import json
from dataclasses import replace

import anyio
import psutil
import pytest
from mcp_types import ElicitResult

from tests.support.agent import is_running, until
from tests.support.service import ERAS, serving, token_of, tokens
from tests.support.upstream import FIXTURE

pytestmark = pytest.mark.anyio


async def test_metrics_and_json_logs(tmp_path):
    servers = {"fx": FIXTURE, "broken": {"command": str(tmp_path / "missing")}}
    settings = {"servers": servers, "policy": {"deny": ["fx.die"]}, "http": {"tokens": tokens("alice")}}
    async with serving(tmp_path, settings, flags=["--log-format", "json"]) as service, service.agent("alice") as agent:
        async with agent.new_session() as closed:
            await closed.ok("tools.fx.echo(text='ann@example.com'); tools.fx.echo(text='b')")
            for code in ("tools.fx.fail()", "tools.fx.die()", "call_tool('made up', 'x', {})"):
                await closed.fails(code)
            await closed.run("while True: pass", timeout=0.05)
            await closed.run("import os; os._exit(1)")
            await closed.manage("reset")
        await agent.ok("import os, threading; threading.Timer(0.2, os._exit, [1]).start()")
        await service.until_metric("kernel_deaths_total", 2)
        handle = (await agent.manage("new")).meta["session"]
        await agent.call("manage_session", action="fork", session=handle)
        expected = [
            *(("cells_total", {"status": it}, n) for it, n in {"ok": 2, "error": 3, "timeout": 1, "died": 1}.items()),
            *(("tool_calls_total", {"server": "fx", "outcome": it}, n) for it, n in {"ok": 2, "denied": 1}.items()),
            *(("sessions", {"state": it}, n) for it, n in {"idle": 2, "busy": 0, "hibernated": 1, "closed": 1}.items()),
            *(("upstream_up", {"server": it}, n) for it, n in {"fx": 1, "broken": 0}.items()),
            ("tool_calls_total", {"server": ""}, 1),
            ("tool_call_seconds_count", {}, 3),
            ("cell_seconds_count", {}, 7),
            ("request_seconds_count", {"tool": "manage_session"}, 5),
            ("running_cells", {}, 0),
        ]
        assert [(name, labels, await service.metric(name, **labels)) for name, labels, _ in expected] == expected
        await agent.call("manage_session", action="close", session=handle)
        assert await service.metric("sessions", state="closed") == 2
    lines = [json.loads(line) for line in service.log.splitlines()]
    cells = [(line["caller"], line["cell"], line["outcome"]) for line in lines if line.get("tool") == "execute_code"]
    assert cells[:2] == [("alice", 1, "ok"), ("alice", 2, "error")]
    assert not any(secret in service.log for secret in (handle, token_of("alice"), "ann@example.com"))


@pytest.mark.parametrize("mode", ERAS)
async def test_sigterm_lets_cells_end_and_saves_every_session(tmp_path, mode):
    """One cell gets its approval after the signal. Another never ends, so the operator signals again."""
    http = {"tokens": tokens("alice"), "drain_seconds": 600}
    settings = {"servers": {"fx": FIXTURE}, "policy": {"ask": ["fx.echo"]}, "http": http}
    asked, may_answer, answers = anyio.Event(), anyio.Event(), {}

    async def approve(*_):
        asked.set()
        await may_answer.wait()
        return ElicitResult(action="accept", content={"approve": True})

    async def run(agent, code):
        answers[agent.session] = await agent.run(code, timeout=600)

    async with serving(tmp_path, settings) as service:
        async with service.agent("alice", mode, elicitation_callback=approve) as agent, service.http() as probe:
            await agent.client.list_tools()  # or the client would, after its last reply
            patient, stuck = [replace(agent, session=(await agent.manage("new")).meta["session"]) for _ in range(2)]
            workspace = await stuck.workspace()
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(run, patient, "x = tools.fx.echo(text='done'); x")
                tasks.start_soon(run, stuck, "import time; x = 2; print('so far'); open('on', 'w'); time.sleep(600)")
                await asked.wait()
                await until((workspace / "on").exists)
                children = psutil.Process(service.process.pid).children(recursive=True)
                service.process.terminate()
                await until(lambda: "Stopping" in service.log)
                assert (await probe.get("/health")).status_code == 503
                refused = await agent.run("1")
                assert "shutting down" in refused.text and refused.meta["retry_after"]
                may_answer.set()
                await until(lambda: patient.session in answers)
                service.process.terminate()
            assert answers[patient.session].text == "'done'"
            assert (
                answers[stuck.session].text.startswith("so far") and "shutting down" in answers[stuck.session].notices
            )
            assert await service.ended() == 0
        await until(lambda: not any(map(is_running, children)))
    async with serving(tmp_path, settings) as service, service.agent("alice", mode) as agent:
        assert [await agent.ok("x", session=each.session) for each in (patient, stuck)] == ["'done'", "2"]


async def test_the_drain_has_an_end_and_then_no_waiting_cell_starts(tmp_path):
    async def run():
        answers.append(await agent.run("open('began', 'a').write('x')\nwhile True: pass", timeout=600))

    settings, answers = {"http": {"tokens": tokens("alice"), "drain_seconds": 0.1}}, []
    async with serving(tmp_path, settings) as service, service.agent("alice") as agent:
        await agent.client.list_tools()
        agent = await agent.started()
        began = await agent.workspace() / "began"
        async with anyio.create_task_group() as tasks:
            for _ in range(3):
                tasks.start_soon(run)
            await service.until_metric("running_cells", 3)
            await until(lambda: began.exists() and began.read_text())
            service.process.terminate()
        assert await service.ended() == 0
    assert sum("stopped this cell" in answer.notices for answer in answers) == 1
    assert sum("Nothing was run" in answer.text and "retry_after" in answer.meta for answer in answers) == 2
    assert began.read_text() == "x"
