"""Whose a session is, and what an absent `session` means in each era."""

import json
from dataclasses import replace

import anyio
import pytest
from mcp_types import ElicitResult

from kernel_gateway.server.http.caller_server import MAX_PROTOCOL_SESSIONS
from tests.support.agent import served, until
from tests.support.service import ERAS, INITIALIZE, modern_call, token_of

pytestmark = pytest.mark.anyio

EVERY_USE = [
    ("execute_code", {"code": "print(secret)"}),
    ("read_output", {"cell": 1}),
    ("search_tools", {"query": "echo"}),
    ("describe_tools", {"names": ["fx.echo"]}),
    *(("manage_session", {"action": action}) for action in ("status", "reset", "fork", "close")),
]


async def legacy_session(http):
    headers = {"Mcp-Session-Id": (await http.post("/mcp", json=INITIALIZE)).headers["Mcp-Session-Id"]}
    await http.post("/mcp", json={"jsonrpc": "2.0", "method": "notifications/initialized"}, headers=headers)
    return headers


async def legacy_run(http, headers, code):
    params = {"name": "execute_code", "arguments": {"code": code}}
    body = {"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": params}
    return await http.post("/mcp", json=body, headers=headers)


def text_of(response):
    return json.loads(response.text.split("data:", 1)[-1])["result"]["content"][0]["text"]


async def test_a_protocol_session_has_its_own_default_session(service):
    async with service.agent("alice", "legacy") as one, service.agent("alice", "legacy") as two:
        assert "Pass `session`" in (await one.call("read_output", cell=1)).text
        first = await one.run("x = 1")
        assert await one.ok("x") == "1"
        assert "NameError" in await two.fails("x")
        await two.manage("close")
        assert await two.ok("2") == "2"
    async with service.agent("alice") as later:
        assert await later.ok("x", session=first.meta["session"]) == "1"


async def test_a_stateless_call_without_a_handle_starts_a_session(service):
    async with service.agent("alice") as agent:
        first, second = await agent.run("x = 1"), await agent.run("x")
        assert "NameError" in second.text and first.meta["session"] != second.meta["session"]
        assert await agent.ok("x", session=first.meta["session"]) == "1"
        assert "Pass `session`" in (await agent.manage("close")).text


@pytest.mark.parametrize("mode", ERAS)
async def test_every_reply_names_its_session_once(service, mode):
    async with service.agent("alice", mode) as agent:
        first = await agent.run("print(tools.fx.echo(text='ann@example.com'))")
        agent = replace(agent, session=first.meta["session"])
        assert first.text.startswith("[EMAIL_") and "Tools called: fx.echo" in first.notices
        later = [await agent.run("1"), await agent.run("1/0"), await agent.run("1", context={"not a name": 1})]
        for answer in (first, *later, await agent.call("read_output", cell=1), await agent.manage("status")):
            assert answer.notices.count(agent.session) == 1 and len(answer.result.content) == 2, answer
        schema = (await agent.client.list_tools()).tools[0].input_schema
        assert ("default session" in schema["properties"]["session"]["description"]) == (mode == "legacy")


@pytest.mark.parametrize("mode", ERAS)
async def test_each_tool_takes_another_callers_handle_for_an_unknown_one(service, mode):
    async with service.agent("alice", mode) as alice, service.agent("bob", mode) as bob:
        handle = (await alice.run("secret = 7; print('private')")).meta["session"]
        asleep = (await alice.call("manage_session", action="fork", session=handle)).meta["session"]
        assert {tool for tool, _ in EVERY_USE} == {tool.name for tool in (await bob.client.list_tools()).tools}
        for tool, arguments in EVERY_USE:
            unknown = await bob.call(tool, **arguments, session="s_" + "0" * 32)
            assert unknown.is_error and "Unknown session" in unknown.text
            for foreign in (handle, asleep):
                assert (await bob.call(tool, **arguments, session=foreign)).result == unknown.result
        assert await alice.ok("secret", session=handle) == await alice.ok("secret", session=asleep) == "7"


async def test_the_local_user_and_remote_callers_cannot_use_each_others_sessions(service, tmp_path):
    async with served(tmp_path, {"state_dir": str(service.folder / "state")}) as local, service.agent("bob") as bob:
        mine, theirs = (await local.run("1")).meta["session"], (await bob.manage("new")).meta["session"]
        assert "Unknown session" in (await bob.run("1", session=mine)).text
        assert "Unknown session" in (await local.run("1", session=theirs)).text


async def test_a_forged_session_header_gets_nowhere(service):
    async with service.http("alice") as alice, service.http("bob") as bob:
        headers = await legacy_session(alice)
        await legacy_run(alice, headers, "secret = 7")
        assert (await legacy_run(bob, headers, "secret")).status_code == 404
        assert (await bob.delete("/mcp", headers=headers)).status_code == 404
        for http in (bob, alice):
            for code in ("secret += 1", "made = secret = 0", "made"):
                answer = await modern_call(http, "execute_code", {"code": code}, headers)
                assert ("NameError" in text_of(answer)) == (code != "made = secret = 0")
            assert "Pass `session`" in text_of(await modern_call(http, "read_output", {"cell": 1}, headers))
        assert text_of(await legacy_run(alice, headers, "secret")) == "7"


async def test_a_client_that_never_ends_its_protocol_sessions_loses_only_the_oldest(service):
    async with service.http("careless") as http:
        kept, oldest = await legacy_session(http), await legacy_session(http)
        for count in range(MAX_PROTOCOL_SESSIONS - 1):
            assert (await http.post("/mcp", json=INITIALIZE)).status_code == 200
            if count == 10:
                await legacy_run(http, kept, "x = 3")
        assert text_of(await legacy_run(http, kept, "x")) == "3"
        assert (await legacy_run(http, oldest, "1")).status_code == 404


async def test_skills_and_tokens_are_their_callers(service):
    async with service.agent("alice") as alice, service.agent("bob") as bob:
        await alice.ok("def triple(n):\n    return 3 * n\nskills.save(triple); print('carol@example.com')")
        assert await alice.ok("skills.triple(2)") == "6"
        assert "skills.triple" in (await alice.call("search_tools", query="triple")).text
        assert "triple" not in (await bob.call("search_tools", query="triple")).text
        assert (await bob.call("describe_tools", names=["skills.triple"])).is_error
        assert "no skill" in await bob.fails("skills.triple(2)")
        assert "carol" not in (await bob.run("print(*'[EMAIL_1]'.partition('@'))")).text


async def test_a_callers_token_is_masked_like_any_credential(service):
    async with service.agent("bob") as bob:
        assert token_of("alice") not in await bob.ok("print(tools.fx.echo(text=t))", context={"t": token_of("alice")})


@pytest.mark.parametrize("mode", ERAS)
async def test_approvals_work_in_both_eras(service, mode):
    async def approve(_, params):
        return ElicitResult(action="accept", content={"approve": '"from": 1' in params.message})

    async with service.agent("alice", mode, elicitation_callback=approve) as agent:
        assert await agent.ok("tools.fx.keywords(**{'from': 1})") == "{'from': 1}"
        assert "declined" in await agent.fails("tools.fx.keywords(**{'from': 2})")


async def test_only_its_caller_can_answer_a_question(service):
    arguments = {"code": "tools.fx.keywords(self='sent')"}
    async with service.http("alice") as alice, service.http("bob") as bob:
        asked = (await modern_call(alice, "execute_code", arguments)).json()["result"]
        yes = {key: {"action": "accept", "content": {"approve": True}} for key in asked["inputRequests"]}
        answer = {"requestState": asked["requestState"], "inputResponses": yes}
        assert "No cell is waiting" in text_of(await modern_call(bob, "execute_code", arguments, **answer))
        assert text_of(await modern_call(alice, "execute_code", arguments, **answer)) == "{'self': 'sent'}"


@pytest.mark.parametrize("mode", ERAS)
async def test_a_cancelled_cell_stops(service, mode):
    async with service.agent("alice", mode) as agent, agent.new_session() as agent:
        workspace, before = await agent.workspace(), await service.metric("cells_total", status="cancelled")
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(lambda: agent.run("x = 1; open('started', 'w')\nwhile True: pass", timeout=600))
            await until((workspace / "started").exists)
            tasks.cancel_scope.cancel()
        answer = await agent.run("x")
        assert answer.text == "1" and "Cell 1 was cancelled" in answer.notices
        assert await service.metric("cells_total", status="cancelled") == before + 1
