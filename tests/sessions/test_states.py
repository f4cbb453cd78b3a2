"""A session's states and turns, with faults injected through a host that is in memory."""

from contextlib import asynccontextmanager

import anyio
import pytest

from kernel_gateway.config.settings import Settings
from kernel_gateway.errors import HostError
from kernel_gateway.gateway import open_gateway
from kernel_gateway.journal.records import CellRequest
from kernel_gateway.sessions.notices.notice import Notice
from kernel_gateway.sessions.session import LifeState
from tests.support.agent import until
from tests.support.hosts import MemoryHost

pytestmark = pytest.mark.anyio


@asynccontextmanager
async def sessions_on(host, folder, **limits):
    async with open_gateway(Settings(state_dir=folder, limits=limits), keep_spare=False, host=host) as gateway:
        yield gateway.sessions


async def reply_to(session, code):
    return (await session.execute(CellRequest(code))).reply


class Gate:
    """Holds up whatever reaches it, until it is opened."""

    def __init__(self):
        self.reached, self.opened = anyio.Event(), anyio.Event()

    async def __call__(self):
        self.reached.set()
        await self.opened.wait()


async def test_a_session_goes_through_its_states(tmp_path):
    async with sessions_on(host := MemoryHost(), tmp_path) as sessions, anyio.create_task_group() as tasks:
        session = sessions.new()
        assert session.state is LifeState.ASLEEP
        run = session.cells.submit(CellRequest("x = 1"))
        while session.state is LifeState.ASLEEP:
            await anyio.lowlevel.checkpoint()
        assert session.state is LifeState.WAKING
        await run.wait()
        assert session.state is LifeState.AWAKE
        host.before["close"] = gate = Gate()
        tasks.start_soon(session.hibernate)
        await gate.reached.wait()
        assert session.state is LifeState.HIBERNATING
        gate.opened.set()
        await until(lambda: session.state is LifeState.ASLEEP)
        assert host.kernels == 0
        reply = await reply_to(session, "x")
        assert (reply.text, reply.state) == ("1", "restored")
        await session.close()
        assert (session.state, host.kernels) == (LifeState.CLOSED, 0)


async def test_a_session_is_hibernating_until_the_last_of_two_tries_ends(tmp_path):
    async with sessions_on(host := MemoryHost(), tmp_path) as sessions, anyio.create_task_group() as tasks:
        host.before["save"] = gate = Gate()
        await reply_to(session := sessions.new(), "x = 1")
        tasks.start_soon(session.hibernate)
        await gate.reached.wait()
        await until(lambda: session.state is LifeState.HIBERNATING)
        assert not await session.hibernate(seconds=0)
        assert (session.state, session.is_busy) == (LifeState.HIBERNATING, True)
        gate.opened.set()


async def test_a_cell_outlives_the_request_that_waited_for_it(tmp_path):
    async with sessions_on(host := MemoryHost(), tmp_path) as sessions:
        host.before["cell"] = gate = Gate()
        run = (session := sessions.new()).cells.submit(CellRequest("x = 1"))
        async with anyio.create_task_group() as request:
            request.start_soon(run.wait)
            await gate.reached.wait()
            request.cancel_scope.cancel()
        assert session.is_running
        gate.opened.set()
        assert (await run.wait()).reply.status == "ok"


async def test_a_cell_that_is_cancelled_in_the_queue_never_runs(tmp_path):
    async with sessions_on(MemoryHost(), tmp_path) as sessions:
        await reply_to(session := sessions.new(), "x = 1")
        first, second = session.cells.submit(CellRequest("hang")), session.cells.submit(CellRequest("x = 2"))
        await until(lambda: session.is_running)
        await second.cancel()
        assert session.interrupt(Notice("Stopped."))
        assert (await first.wait()).reply.notices == "Stopped."
        assert (await reply_to(session, "x")).text == "1"


async def test_a_kernel_that_cannot_start_is_an_error_and_the_next_cell_tries_again(tmp_path):
    async def refuse():
        raise HostError("No room.")

    async with sessions_on(host := MemoryHost(), tmp_path) as sessions:
        await reply_to(session := sessions.new(), "x = 1")
        assert await session.hibernate()
        host.before["open"] = refuse
        with pytest.raises(HostError, match="No room"):
            await reply_to(session, "x")
        del host.before["open"]
        assert (await reply_to(session, "x")).text == "1"


async def test_a_session_whose_save_fails_stays_awake_and_says_so(tmp_path):
    async def fail():
        raise OSError

    async with sessions_on(host := MemoryHost(), tmp_path) as sessions:
        host.before["save"] = fail
        await reply_to(session := sessions.new(), "x = 1")
        assert not await session.hibernate()
        reply = await reply_to(session, "x")
        assert (reply.text, reply.state) == ("1", "kept")
        assert "could not be saved against a crash, because of OSError" in reply.notices


async def test_reading_a_sleeping_sessions_tokens_takes_no_slot(tmp_path):
    async with sessions_on(MemoryHost(), tmp_path, live_sessions=1) as sessions:
        await reply_to(asleep := sessions.new(), "x = 1")
        (busy := sessions.new()).cells.submit(CellRequest("hang"))
        await until(lambda: busy.is_running)
        assert asleep.shapes().seen("fx.echo") is None
        assert await asleep.mask("ann@example.com") == await asleep.mask("ann@example.com") == "[EMAIL_1]"
        assert (asleep.state, busy.is_running) == (LifeState.ASLEEP, True)
