"""A caller that asks too much is refused at once and told when to retry. Nobody else notices."""

import asyncio
import errno
import socket
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

import anyio
import pytest
import uvicorn
from mcp.shared.exceptions import MCPError
from starlette.requests import Request
from starlette.responses import Response

from kernel_gateway.config.http import CallerLimits
from kernel_gateway.server.http import address, rate_limits, slow_clients
from kernel_gateway.server.http.refusal import HttpRefusalError
from kernel_gateway.sessions.cell_arguments import MAX_CODE_CHARS
from tests.support.agent import until
from tests.support.service import ERAS, INITIALIZE, modern_call, serving, token_of, tokens

pytestmark = pytest.mark.anyio

UNTIL_GO = "import os, time\nopen('started', 'w').close()\nwhile not os.path.exists('go'): time.sleep(0.01)"


@asynccontextmanager
async def a_running_cell(agent):
    async with agent.new_session() as agent, anyio.create_task_group() as tasks:
        workspace = await agent.workspace()
        tasks.start_soon(partial(agent.ok, UNTIL_GO, timeout=120))
        await until((workspace / "started").exists)
        yield
        (workspace / "go").touch()


async def is_served(service, caller="bob"):
    async with service.agent(caller) as agent:
        return await agent.ok("6 * 7") == "42"


async def begun(service, caller, length, sent=b"{"):
    stream = await anyio.connect_tcp("127.0.0.1", int(service.url.rpartition(":")[2]))
    head = f"POST /mcp HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {token_of(caller)}\r\n"
    await stream.send(f"{head}Content-Length: {length}\r\n\r\n".encode() + sent)
    return stream


async def eventually(status, request):
    with anyio.fail_after(20):
        while (response := await request()).status_code != status:
            await anyio.sleep(0.02)
    return response


@pytest.mark.parametrize("mode", ERAS)
async def test_running_cells(service, mode):
    async with service.agent("cells", mode) as agent:
        async with a_running_cell(agent):
            refused = await agent.run("1")
            assert refused.is_error and refused.meta == {"retry_after": 1}
            assert "http.limits.running_cells" in refused.text and "Try again in 1 s" in refused.text
            assert await is_served(service)
        assert await agent.ok("1") == "1"


async def test_request_rate(service):
    async with service.agent("rate") as agent, service.http("rate") as http:
        with pytest.raises(MCPError, match=r"requests_per_second\)\. Try again in [1-5] s"):
            for _ in range(10):
                await agent.call("search_tools")
        response = await eventually(429, partial(http.post, "/mcp", json=INITIALIZE))
        assert 1 <= int(response.headers["Retry-After"]) <= 5
    assert await is_served(service) and await service.metric("http_refusals_total", reason="rate") >= 2


async def test_a_large_request_counts_as_many(service):
    async with service.http("heavy") as http:
        assert (await modern_call(http, "execute_code", {"code": "1", "context": {"x": "x" * 2**21}})).is_success
        assert int((await http.post("/mcp", json=INITIALIZE)).headers["Retry-After"]) > 60


async def test_new_sessions(service):
    async with service.agent("sessions") as agent:
        handle = (await agent.run("x = 1")).meta["session"]
        await agent.manage("new")
        fork = await agent.call("manage_session", action="fork", session=handle)
        for refused in (fork, await agent.run("1"), await agent.manage("new")):
            assert "new_sessions_per_minute" in refused.text and 0 < refused.meta["retry_after"] <= 30
        assert await agent.ok("x", session=handle) == "1"


async def test_stored_sessions_are_counted_across_restarts(tmp_path):
    settings = {"http": {"tokens": tokens("alice", "bob"), "limits": {"stored_sessions": 2}}}
    async with serving(tmp_path, settings) as service, service.agent("alice") as alice:
        for _ in range(3):
            async with alice.new_session():
                pass
        first = await alice.started()
        second = (await first.manage("fork")).meta["session"]
        for refused in (await first.manage("fork"), await alice.run("1"), await alice.manage("new")):
            assert "2 sessions (http.limits.stored_sessions)" in refused.text and refused.meta["retry_after"]
        assert await first.ok("1") == "1" and await is_served(service)
    async with serving(tmp_path, settings) as service, service.agent("alice") as alice:
        await service.until_metric("sessions", 3, state="hibernated")
        assert "stored_sessions" in (await alice.run("1")).text
        await alice.call("manage_session", action="close", session=second)
        assert await alice.ok("1") == "1" and (await alice.run("1")).is_error


async def test_a_fork_that_fails_is_not_counted_as_a_stored_session(tmp_path):
    settings = {"http": {"tokens": tokens("alice"), "limits": {"stored_sessions": 2}}}
    async with serving(tmp_path, settings) as service, service.agent("alice") as alice:
        await (first := await alice.started()).ok("import tarfile; tarfile.open = None")
        assert "could not be copied" in (await first.manage("fork")).text
        assert not (await alice.manage("new")).is_error


async def test_slow_bodies_hold_up_only_their_caller(service):
    async with service.http("slow") as http:
        initialize = partial(http.post, "/mcp", json=INITIALIZE)
        async with await begun(service, "slow", 100), await begun(service, "slow", 100):
            assert "open_requests" in (await eventually(429, initialize)).text
            assert await is_served(service)
        await eventually(200, initialize)


async def test_sizes(service):
    async def endless():
        for _ in range(40):
            yield b" " * 2**16

    async with service.http("large") as http, AsyncExitStack() as streams:
        async with await begun(service, "large", 10**12) as stream:
            assert b" 413 " in await stream.receive()
        assert "1 MB (http.limits.request_mb)" in (await http.post("/mcp", content=endless())).text
        for _ in range(5):
            await streams.enter_async_context(await begun(service, "large", 2**20, b" " * (2**20 - 1)))
        await service.until_metric("http_refusals_total", 1, reason="open_bytes")
        assert (await http.post("/mcp", json=INITIALIZE)).is_success
    async with service.agent("bob") as bob:
        assert await bob.ok("len(x)", context={"x": "x" * 10**7}) == str(10**7)
        assert "1000000 characters" in (await bob.run("#" * (MAX_CODE_CHARS + 1))).text


@pytest.mark.parametrize("version", ["2025-11-25", "2026-07-28", "nonsense"])
@pytest.mark.parametrize("body", [b"", b"{", b"[]", b"\xff", b"[" * 10**5], ids=len)
async def test_a_body_that_is_no_request_gets_an_error(service, version, body):
    async with service.http("bob") as http:
        headers = {"Content-Type": "application/json", "MCP-Protocol-Version": version}
        response = await http.post("/mcp", content=body, headers=headers)
        assert response.status_code == 400 and response.json()["error"]["message"]


async def test_live_places_are_shared_out(tmp_path):
    settings = {"limits": {"live_sessions": 4}, "http": {"tokens": tokens("alice", "bob", "carol")}}
    async with (
        serving(tmp_path, settings) as service,
        service.agent("alice") as alice,
        service.agent("bob") as bob,
        service.agent("carol") as carol,
    ):
        bobs = (await bob.run("x = 'b'")).meta["session"]
        carols = (await carol.run("x = 'c'")).meta["session"]
        abandoned = [(await alice.run(f"x = {number}")).meta["session"] for number in range(8)]
        assert await service.metric("sessions", state="hibernated") == 6
        await carol.ok("1")  # there is no room, and alice has most, although bob's is older
        for agent, handle in ((bob, bobs), (carol, carols)):
            assert (await agent.run("x", session=handle)).outcome == ("ok", "kept")
        assert await alice.ok("x", session=abandoned[0]) == "0"
        async with a_running_cell(alice), a_running_cell(alice):
            refused = await alice.run("1")
            assert "your 2 live sessions" in refused.text and refused.meta["retry_after"]
            assert await bob.ok("x", session=bobs) == "'b'"


async def test_connections_that_ask_nothing_are_dropped(monkeypatch):
    async def app(scope, receive, send):
        await answering.wait()
        await Response()(scope, receive, send)

    async def opened(sent):
        stream = await streams.enter_async_context(await anyio.connect_tcp(*server.sockets[0].getsockname()))
        await stream.send(sent)
        return stream

    monkeypatch.setattr(slow_clients, "MAX_WAITING", 2)
    monkeypatch.setattr(slow_clients, "HEADER_SECONDS", 600)
    answering, config = anyio.Event(), uvicorn.Config(app, log_config=None, ws="none")
    state = uvicorn.Server(config).server_state
    factory = partial(slow_clients.BoundedConnection, {}, config=config, server_state=state, app_state={})
    async with (
        await asyncio.get_running_loop().create_server(factory, "127.0.0.1") as server,
        AsyncExitStack() as streams,
    ):
        asking = await opened(b"GET / HTTP/1.1\r\nHost: a\r\n\r\n")
        await until(lambda: state.tasks)
        oldest, _ = await opened(b"GET"), await opened(b"GET")
        await until(lambda: len(state.connections) == 3)
        monkeypatch.setattr(slow_clients, "HEADER_SECONDS", 0.1)
        for dropped in (oldest, await opened(b"GET")):
            with pytest.raises((anyio.EndOfStream, anyio.BrokenResourceError)):
                await dropped.receive()
        answering.set()
        assert b"200 OK" in await asking.receive()
        await streams.aclose()
        await until(lambda: not state.connections)


def test_a_client_that_never_reads_is_dropped(monkeypatch):
    monkeypatch.setattr(address, "UNREAD_SECONDS", 0.1)
    with (
        address.ListenAddress.of("0").listen() as listener,
        socket.create_connection(listener.getsockname()),
        listener.accept()[0] as accepted,
    ):
        accepted.settimeout(30)
        with pytest.raises(TimeoutError) as raised:
            accepted.sendall(bytes(2**26))
    assert raised.value.errno == errno.ETIMEDOUT


async def test_a_client_that_stops_reading_is_dropped_where_the_system_cannot_do_it(monkeypatch):
    async def app(scope, receive, send):
        await send({"type": "http.response.start", "status": 200})
        for _ in range(4):
            await send({"type": "http.response.body", "body": bytes(2**24), "more_body": True})
        await receive(), await receive()  # the request's end, and then the connection's

    monkeypatch.setattr(slow_clients, "DROPS_UNREAD", False)
    monkeypatch.setattr(slow_clients, "UNREAD_SECONDS", 0.5)
    state = uvicorn.Server(config := uvicorn.Config(app, log_config=None, ws="none")).server_state
    factory = partial(slow_clients.BoundedConnection, {}, config=config, server_state=state, app_state={})
    async with (
        await asyncio.get_running_loop().create_server(factory, "127.0.0.1") as server,
        await anyio.connect_tcp(*server.sockets[0].getsockname()) as client,
    ):
        await client.send(b"GET / HTTP/1.1\r\nHost: a\r\n\r\n")
        received = 0
        while received < 2**25:
            received += len(await client.receive(2**20))
        assert state.connections
        await until(lambda: not state.connections and not state.tasks)


async def test_a_request_does_not_wait_behind_another_callers_flood():
    async def receive():
        return {"type": "http.request"}

    async def ask(whose, name):
        async with whose.request(Request({"type": "http", "headers": []}, receive)):
            order.append(name)

    order, flooding = [], rate_limits.CallerBudget(CallerLimits())
    async with anyio.create_task_group() as tasks:
        for _ in range(100):
            tasks.start_soon(ask, flooding, "flood")
        tasks.start_soon(ask, rate_limits.CallerBudget(CallerLimits()), "other")
    assert len(order) == 101 and order.index("other") <= 2


async def test_a_body_that_never_arrives_gives_its_place_back(monkeypatch):
    monkeypatch.setattr(rate_limits, "_BODY_SECONDS", 0.01)
    own = rate_limits.CallerBudget(CallerLimits(open_requests=1))
    for _ in range(2):
        with pytest.raises(HttpRefusalError, match="did not arrive"):
            async with own.request(Request({"type": "http", "headers": []}, anyio.sleep_forever)):
                pass
