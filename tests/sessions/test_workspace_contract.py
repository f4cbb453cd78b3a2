"""What every kind of `Workspace` does for a session, and what a remote one does when its node fails."""

import os
from contextlib import asynccontextmanager, nullcontext

import pytest

from kernel_gateway.config.settings import Settings
from kernel_gateway.errors import HostError
from kernel_gateway.gateway import open_gateway
from kernel_gateway.journal.records import CellRequest
from tests.support import nodes as real_nodes
from tests.support.hosts import FolderNodes

pytestmark = pytest.mark.anyio

_WRITE = "import os; os.makedirs('sub', exist_ok=True); open('sub/a.txt', 'w').write('one'); x = 1"
_READ = "open('sub/a.txt').read(), x"


@pytest.fixture(scope="module")
async def local_host(anyio_backend, tmp_path_factory):
    async with open_gateway(Settings(state_dir=tmp_path_factory.mktemp("host")), keep_spare=False) as gateway:
        yield gateway.host


@pytest.fixture
def hosts(local_host, tmp_path):
    return {"local": local_host, "remote": FolderNodes(local_host, tmp_path / "nodes")}


@pytest.fixture(scope="module", params=["local", "remote", *real_nodes.WAYS])
async def kind(anyio_backend, request):
    """The name of one of `hosts`, or else a host with a real node."""
    async with real_nodes.host(request.param) if request.param in real_nodes.WAYS else nullcontext(request.param) as it:
        yield it


@pytest.fixture
def host(kind, hosts):
    return hosts.get(kind, kind)


@asynccontextmanager
async def sessions_on(host, folder):
    async with open_gateway(Settings(state_dir=folder / "state"), keep_spare=False, host=host) as gateway:
        yield gateway.sessions


async def shown(session, code, language="python"):
    reply = (await session.execute(CellRequest(code, language=language))).reply
    assert reply.status == "ok", reply
    return reply.text


async def test_files_outlive_hibernation_and_a_reset(host, tmp_path):
    async with sessions_on(host, tmp_path) as sessions:
        await shown(session := sessions.new(), _WRITE)
        assert await session.hibernate()
        assert await shown(session, _READ) == "('one', 1)"
        await session.reset()
        assert await shown(session, "open('sub/a.txt').read(), 'x' in dir()") == "('one', False)"


async def test_a_file_that_was_left_open_is_whole_after_hibernation(host, tmp_path):
    async with sessions_on(host, tmp_path) as sessions:
        await shown(session := sessions.new(), "import gzip; packed = gzip.open('a.gz', 'wt'); packed.write('one')")
        assert await session.hibernate()
        assert await shown(session, "gzip.open('a.gz', 'rt').read()") == "'one'"


async def test_a_fork_has_its_own_copy_whichever_language_wakes_it(host, tmp_path):
    async with sessions_on(host, tmp_path) as sessions:
        await shown(session := sessions.new(), _WRITE)
        handle, unread = await session.fork()
        await shown(session, "open('sub/a.txt', 'w').write('two')")
        assert await shown(sessions.get(handle), "Deno.readTextFileSync('sub/a.txt')", "typescript") == "'one'"
        assert (unread, await shown(session, _READ)) == ("", "('two', 1)")


async def test_closing_leaves_no_file_anywhere(host, tmp_path):
    async with sessions_on(host, tmp_path) as sessions:
        await shown(session := sessions.new(), _WRITE)
        pid = real_nodes.outer_pid(await shown(session, real_nodes.START_MARKED))
        with real_nodes.opened(f"/proc/{pid}/cwd") as workspace:
            assert os.listdir(workspace) == ["sub"]
            await session.close()
            assert (os.listdir(workspace), os.fstat(workspace).st_nlink) == ([], 0)
        assert (list(tmp_path.rglob("a.txt")), session.files_location()) == ([], None)


@pytest.mark.parametrize(("first", "second"), [("local", "remote"), ("remote", "local")])
async def test_a_session_moves_between_the_kinds(hosts, tmp_path, first, second):
    async with sessions_on(hosts[first], tmp_path) as sessions:
        await shown(session := sessions.new(), _WRITE)
    async with sessions_on(hosts[second], tmp_path) as sessions:
        assert await shown(sessions.get(session.handle), _READ) == "('one', 1)"


async def test_a_lost_node_gives_back_files_and_variables_of_the_same_cell(hosts, tmp_path):
    async with sessions_on(nodes := hosts["remote"], tmp_path) as sessions:
        await shown(session := sessions.new(), _WRITE)
        assert await session.hibernate()
        await shown(session, "x")
        nodes.lose_files()
        reply = (await session.execute(CellRequest("x = 2; os._exit(1)"))).reply
        assert reply.state == "restored"
        assert "its node was lost" in reply.notices
        assert await shown(session, _READ) == "('one', 1)"


async def test_a_failed_call_to_a_node_during_a_save_is_a_warning(hosts, tmp_path):
    async with sessions_on(nodes := hosts["remote"], tmp_path) as sessions:
        await shown(session := sessions.new(), _WRITE)
        nodes.failure = HostError("A call to the cluster failed.")
        assert not await session.hibernate()
        nodes.failure = None
        reply = (await session.execute(CellRequest(_READ))).reply
        assert reply.text == "('one', 1)"
        assert "could not be saved against a crash, for this reason: A call to the cluster failed." in reply.notices
