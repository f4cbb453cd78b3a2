"""The installed gateway on a Ray cluster of a head and two nodes, which cannot see its state folder.

The tests share the cluster, so they must run one at a time.
"""

import os
import subprocess
import sys
import tarfile
import threading
from dataclasses import replace
from pathlib import Path

import anyio
import pytest
from mcp_types import ElicitResult
from pydantic import ValidationError

import kernel_gateway
from kernel_gateway.config.tables import ClusterSettings
from kernel_gateway.journal.store import SessionStore
from tests.support import cluster as ray_cluster
from tests.support import gated, machine
from tests.support.agent import COMMAND, is_running, served, until, write_config
from tests.support.index import NO_USER_SETTINGS, Index
from tests.support.person import eventually, operator
from tests.support.restoring import packs
from tests.support.upstream import FIXTURE

pytestmark = [pytest.mark.anyio, pytest.mark.timeout(400)]

DISK_MB = 16


@pytest.fixture(scope="module")
def hidden(tmp_path_factory):
    return tmp_path_factory.mktemp("hidden")


@pytest.fixture(scope="module")
def cluster(hidden):
    if obstacle := ray_cluster.obstacle():
        pytest.skip(obstacle)
    with ray_cluster.cluster([hidden]) as cluster:
        cluster.nodes = [node.started() for node in (cluster.add_node(), cluster.add_node())]
        yield cluster


@pytest.fixture(scope="module")
def index(cluster):
    with Index() as index:
        cluster.adopt(index)
        threading.Thread(target=index.serve_forever, args=(0.01,), daemon=True).start()
        yield index
        index.shutdown()


@pytest.fixture(scope="module")
async def gateway(anyio_backend, cluster, hidden, index, tmp_path_factory):
    (shared := tmp_path_factory.mktemp("shared")).joinpath("data.txt").write_text("mounted")
    settings = {
        "cluster": cluster.settings,
        "servers": {"fx": FIXTURE},
        "packages": index.settings,
        "limits": {"disk_mb": DISK_MB},
        "sandbox": {
            "mounts": [{"source": str(shared), "target": "/data"}],
            "network": [f"127.0.0.1:{index.server_port}", "127.0.0.1", ray_cluster.ADDRESS],
        },
    }
    (folder := hidden / "gateway").mkdir()
    async with served(folder, settings, prefix=cluster.prefix, env=NO_USER_SETTINGS) as agent:
        yield agent


@pytest.fixture
def folder(hidden, request):
    (folder := hidden / request.node.originalname).mkdir(exist_ok=True)
    return folder


def command(cluster, folder, *arguments, settings=None, env=()):
    config = write_config(folder, {"cluster": cluster.settings, **(settings or {})})
    line = [*cluster.prefix, "env", *env, COMMAND, *arguments, "--config", config]
    result = subprocess.run(line, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert "Traceback" not in result.stderr, result.stderr
    return result


def parcel_of(agent):
    return SessionStore(agent.folder / "state", 1).folder(agent.session).archive


async def saved(agent, name):
    def has_file():
        with tarfile.open(parcel_of(agent)) as archive:
            return name in archive.getnames()

    await until(has_file, 60)


async def place_of(cluster, agent):
    """Its node, and its workspace as the test can reach it."""
    workspace = await agent.workspace()
    (node,) = (node for node in cluster.nodes if node.path(workspace).exists())
    return node, node.path(workspace)


def test_the_host_contract(cluster, tmp_path):
    contract = Path(__file__).with_name("test_contract.py")
    inside = ["env", f"{ray_cluster.INSIDE_VARIABLE}={cluster.node_dir}", sys.executable, "-m", "pytest", contract]
    options = ["-v", "-p", "no:cacheprovider", f"--basetemp={tmp_path}/inner"]
    result = subprocess.run([*cluster.prefix, *inside, *options], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert result.stdout.count("[ray] PASSED") == contract.read_text().count("async def test_")


async def test_sessions_spread_over_nodes_that_cannot_see_the_state_folder(cluster, gateway):
    async with gateway.new_session() as one, gateway.new_session() as two, gateway.new_session() as three:
        places = [await place_of(cluster, agent) for agent in (one, two, three)]
        assert {node for node, _ in places} == set(cluster.nodes)
        assert await one.ok("tools.fx.echo(text='through the gateway')") == "'through the gateway'"
    assert not any(workspace.exists() for _, workspace in places)
    assert not any(node.path(gateway.folder).exists() for node in cluster.nodes)


async def test_calls_go_through_ray_only_where_no_connection_can_be_made(cluster, gateway, folder):
    blocked = "from kernel_gateway.hosts.cluster import direct; direct.CONNECT_SECONDS = 0"
    (script := folder / "blocked").write_text(f"#!{sys.executable}\n{blocked}\n{Path(COMMAND).read_text()}")
    script.chmod(0o755)
    settings = {"cluster": cluster.settings, "servers": {"fx": FIXTURE}}
    async with served(folder, settings, prefix=cluster.prefix, command=str(script)) as agent:
        assert await agent.ok("len(tools.fx.echo(text='x' * 3_000_000))") == "3000000"
        assert "calls go through Ray" in agent.log and "calls go through Ray" not in gateway.log


async def test_a_cell_cannot_reach_ray(cluster, agent):
    node, _ = await place_of(cluster, agent)
    token = cluster.token_file.read_text()
    assert node.path(cluster.token_file).read_text() == token
    await agent.fails(f"open({str(cluster.token_file)!r}).read()")
    assert "RAY_" not in await agent.ok("import os, socket, urllib.request; print(dict(os.environ))")
    await agent.fails("socket.create_connection(('127.0.0.1', 6379))")
    sockets = list(cluster.folder.glob("ray/*-raylet"))
    assert sockets
    for path in sockets:
        await agent.fails(f"socket.socket(socket.AF_UNIX).connect({str(path)!r})")
    for port, reason in ((6379, "the cluster's own ports"), (10_002, "a machine of the cluster")):
        answer = await agent.run(f"urllib.request.urlopen('http://127.0.0.1:{port}')")
        assert "403" in answer.text and reason in answer.notices, answer


async def test_mounts_and_listed_hosts_work(agent, index):
    index.pages["/page"] = b"fetched"
    assert await agent.ok("open('/data/data.txt').read()") == "'mounted'"
    assert await agent.ok(f"import urllib.request as r; r.urlopen('{index.url}/page').read()") == "b'fetched'"


async def test_packages_follow_installs_upgrades_and_forks(agent, index):
    large = "x" * 5_000_000
    index.wheel("tiny", "1.0", {"tiny/__init__.py": "V = 1", "tiny/old/a.py": "", "tiny/large.txt": large})
    index.wheel("tiny", "2.0", {"tiny/__init__.py": "V = 2"})
    index.wheel("other")
    index.npm("leaf")
    listing = "import os, tiny; home = tiny.__path__[0]; tiny.V, {'old', 'large.txt'} <= set(os.listdir(home))"
    assert await agent.ok(listing, packages=["tiny==1.0"]) == "(1, True)"
    assert await agent.ok("len(open(home + '/large.txt').read())") == str(len(large))
    assert (await agent.ok("%pip install other\nimport other; other.VERSION")).endswith("'1.0'")
    assert await agent.ok("'old' in os.listdir(home)", packages=["tiny==2.0"]) == "False"
    typescript = {"code": "console.log((await import('npm:leaf')).version)", "language": "typescript"}
    assert await agent.ok(**typescript, packages=["npm:leaf"]) == "1.0.0\n"
    copy = replace(agent, session=(await agent.manage("fork")).meta["session"])
    assert await copy.ok("tiny.V, other.VERSION") == "(2, '1.0')"
    assert await copy.ok(**typescript) == "1.0.0\n"
    await copy.manage("close")


async def test_a_fork_has_the_files_and_then_goes_its_own_way(agent):
    await agent.ok("await Deno.writeTextFile('a', 'first')", language="typescript")
    copy = replace(agent, session=(await agent.manage("fork")).meta["session"])
    await agent.ok("open('a', 'w').write('second'); open('b', 'w').close()")
    await saved(agent, "b")
    answer = await copy.run("import os; os.listdir(), open('a').read()")
    assert answer.text == "(['a'], 'first')" and "Workspace files" not in answer.notices
    await copy.manage("close")


async def test_a_workspace_that_has_not_changed_stays_where_it_is(agent):
    await agent.ok("open('a', 'w').write('text')")
    await saved(agent, "a")
    await agent.ok("x = 1")
    before = parcel_of(agent).stat()
    copy = replace(agent, session=(await agent.manage("fork")).meta["session"])
    assert os.path.samestat(parcel_of(agent).stat(), before)
    assert await copy.ok("x, open('a').read()") == "(1, 'text')"
    await copy.manage("close")


async def test_a_save_has_what_was_written_between_cells(cluster, agent):
    await agent.ok("open('a', 'w').write('text')")
    _, workspace = await place_of(cluster, agent)
    await saved(agent, "a")
    before = (workspace / "a").stat()
    (workspace / "a").write_text("late")
    os.utime(workspace / "a", ns=(before.st_atime_ns, before.st_mtime_ns))  # as a write through a mapping can leave it
    copy = replace(agent, session=(await agent.manage("fork")).meta["session"])
    assert await copy.ok("open('a').read()") == "'late'"
    await copy.manage("close")


async def test_a_workspace_over_its_limit_comes_back_whole(cluster, agent):
    _, workspace = await place_of(cluster, agent)
    for name in "abc":
        (workspace / name).write_bytes(bytes(DISK_MB * 2**19))
    copy = replace(agent, session=(await agent.manage("fork")).meta["session"])
    assert await copy.ok("import os; sum(map(os.path.getsize, 'abc'))") == str(3 * DISK_MB * 2**19)
    await copy.manage("close")


async def test_a_kernel_that_dies_leaves_the_files_on_its_node(agent):
    answer = await agent.run("import os; open('a', 'w').close(); os._exit(1)")
    assert "workspace files and tokens are kept" in answer.notices, answer
    assert await agent.ok("import os; os.listdir()") == "['a']"


async def test_an_operator_sees_variables_and_files_on_a_node(gateway, agent):
    async def current(listing, handle):
        async def ask():
            return (found := await listing(handle, wake=True)).state == "current" and found

        return (await eventually(ask)).items

    await agent.ok("rows = [1, 2]; open('a.bin', 'wb').write(bytes(range(256)) * 20_000)")
    await agent.ok("let kept = 5", language="typescript")
    async with operator(gateway.folder) as control:
        asleep = await control.fork(agent.session)
        for handle in (agent.session, asleep):
            (file,) = await current(control.files, handle)
            assert {"rows", "kept"} <= {variable.name for variable in await current(control.variables, handle)}
            async with control.download(handle, file.id) as pieces:
                assert b"".join([piece async for piece in pieces]) == bytes(range(256)) * 20_000
            assert "rows" in (await control.complete(handle, "ro", 2)).matches
        await control.erase(asleep)


async def test_files_go_to_and_from_a_node(cluster, folder, tmp_path):
    async def approve(*_):
        return ElicitResult(action="accept", content={"approve": True})

    data, settings = bytes(range(256)) * 20_000, {"cluster": cluster.settings, "limits": {"disk_mb": DISK_MB}}
    (theirs := folder / "theirs.bin").write_bytes(data)
    async with served(folder, settings, prefix=cluster.prefix, elicitation_callback=approve) as first:
        agent = await first.started()
        await agent.ok(f"deliver(request_file('{theirs}'), name='back.bin')")
        await agent.command("put", agent.session, theirs)
        await agent.command("put", agent.session, theirs)
        assert "limits.disk_mb" in (await agent.command("put", agent.session, theirs, status=2)).stderr
    async with served(folder, settings, prefix=cluster.prefix) as second:
        agent = replace(second, session=agent.session)
        await agent.command("get", agent.session, "theirs (3).bin", "-o", tmp_path / "got")
        await agent.ok("open('draft.txt', 'w').close()")
        assert (await agent.manage("close")).text.endswith("go with it: draft.txt.")
    assert (folder / "outbox/back.bin").read_bytes() == (tmp_path / "got").read_bytes() == data


async def test_a_hibernated_session_has_its_open_files_and_shared_memory(cluster, folder):
    settings = {"cluster": cluster.settings}
    async with served(folder, settings, prefix=cluster.prefix) as first:
        agent = await first.started()
        await agent.ok("""
            import gzip, numpy as np
            packed = gzip.open("rows.gz", "wt"); packed.write("row" * 3000)
            grid = np.random.rand(3_000_000); half = grid[::2]
        """)
        await agent.saved(1)
        stored = packs(agent)
        await agent.ok("total = 42")
        await agent.saved(2)
        assert packs(agent) == stored
    check = "len(gzip.open('rows.gz').read()), half.base is grid, total"
    assert command(cluster, folder, "run", "--session", agent.session, "-c", check).stdout == "(9000, True, 42)\n"


async def test_a_session_outlives_its_node_and_a_later_node_is_used(cluster, gateway, agent, index):
    index.wheel("carried")
    await agent.ok("let kept = 5", language="typescript")
    setup = """
        import carried, os, pathlib
        pathlib.Path('shapes.py').write_text('class Square: side = 3')
        import shapes
        square, x, path = shapes.Square(), 1, pathlib.Path('saved').absolute()
        path.write_text('then')
    """
    await agent.ok(setup, packages=["carried"])
    await saved(agent, "saved")
    node, workspace = await place_of(cluster, agent)

    async def kill_node():
        await until((workspace / "unsaved").exists)
        await anyio.to_thread.run_sync(node.kill)

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(kill_node)
        answer = await agent.run(
            "x = 2; path.write_text('now'); open('unsaved', 'w').close()\nwhile 1: pass", timeout=99
        )
    cluster.nodes.remove(node)
    cluster.nodes.append(later := cluster.add_node())
    assert answer.outcome == ("died", "restored"), answer
    assert "lost with its node" in answer.notices
    assert "Variables were restored as they were after cell 2." in answer.notices
    assert "Workspace files were restored as they were after cell 2. What cell 3 did" in answer.notices
    assert "file writes were not undone" not in answer.notices
    check = "x, square.side, carried.VERSION, path.read_text(), os.path.exists('unsaved')"
    assert await agent.ok(check) == "(1, 3, '1.0', 'then', False)"
    assert await agent.ok("console.log(kept, await Deno.readTextFile('saved'))", language="typescript") == "5 then\n"

    await anyio.to_thread.run_sync(later.started)
    with anyio.fail_after(90):
        while True:
            async with gateway.new_session() as new:
                if (await place_of(cluster, new))[0] is later:
                    break
            await anyio.sleep(0.5)


async def test_kernels_end_with_their_gateway_and_the_session_goes_on_anywhere(cluster, folder):
    settings = {"cluster": cluster.settings}
    async with served(folder, settings, prefix=cluster.prefix) as first:
        code = "import subprocess; x = 1; open('a', 'w').write('1'); subprocess.Popen(['sleep', '177']);"
        agent = replace(first, session=(await first.run(code)).meta["session"])
        await saved(agent, "a")
        node, workspace = await place_of(cluster, agent)
        (child,) = (each for each in node.processes if is_running(each) and each.cmdline() == ["sleep", "177"])
        processes = child, child.parent(), child.parent().parent()
        agent.process.kill()  # the front, below nsenter
        await until(lambda: not any(map(is_running, processes)) and not workspace.exists(), 60)

    def run(code, **settings):
        result = command(cluster, folder, "run", "--session", agent.session, "-c", code, settings=settings)
        assert result.returncode == 0 and "Workspace files" not in result.stderr, result.stderr
        return result.stdout

    step = "x += 1; open('a', 'a').write(str(x)); open('a').read()"
    assert [run(step), run(step, cluster={}), run(step)] == ["'12'\n", "'123'\n", "'1234'\n"]


async def test_unfit_nodes_take_no_kernels_and_the_log_and_doctor_say_why(cluster, gateway, folder, tmp_path):
    (version := tmp_path / "version.py").write_text("__version__ = '0.0.0.other'")
    other = ["sh", "-c", 'mount --bind "$0" "$1" && shift && exec "$@"', version, kernel_gateway.__file__]
    unfit = [cluster.add_node(other), cluster.add_node(machine.prefix("same", "bare"))]
    reasons = "It has kernel-gateway 0.0.0.other", "the sandbox cannot be proved"
    try:
        for node in unfit:
            node.started()
        report = command(cluster, folder, "doctor").stdout
        assert all(reason in report for reason in reasons), report
        assert (report.count("and takes kernels"), report.count("FAIL  Node")) == (2, 2), report
        assert "Kernel: ran a cell" in report
        await until(lambda: all(reason in gateway.log for reason in reasons), 60)
        async with gateway.new_session() as one, gateway.new_session() as two:
            assert await place_of(cluster, one) and await place_of(cluster, two)
    finally:
        for node in unfit:
            node.kill()


def test_a_mount_that_holds_the_token_is_refused_at_start(cluster, folder):
    mounts = [{"source": str(cluster.token_file)}]
    result = command(cluster, folder, "run", "-c", "1", settings={"sandbox": {"mounts": mounts}})
    assert result.returncode and f"it would expose {cluster.token_file.parent}" in result.stderr, result.stderr


@pytest.mark.parametrize(
    ("address", "env", "flags", "reason"),
    [
        ("auto", ["RAY_ADDRESS=local"], [], "the gateway starts no cluster"),
        ("127.0.0.1:6378", [], [], "Connection refused"),
        (ray_cluster.ADDRESS, ["RAY_AUTH_TOKEN=wrong"], [], "token"),
        (ray_cluster.ADDRESS, [], ["--no-sandbox"], "--no-sandbox cannot be used"),
    ],
)
def test_a_gateway_that_cannot_use_the_cluster_says_why(cluster, folder, address, env, flags, reason):
    result = command(cluster, folder, "serve", *flags, settings={"cluster": {"ray_address": address}}, env=env)
    assert (bool(result.returncode), result.stdout) == (True, "") and reason in result.stderr, result.stderr


async def test_a_cell_outlasts_its_request(agent, tmp_path):
    code = "import time\nfor n in range(200): tools.fx.mirror(n=n, record=record); print(n); time.sleep(0.002)"
    answers = [await agent.run(code, context={"record": str(tmp_path / "calls")}, wait=0)]
    while gated.is_running(answers[-1]):
        answers.append(await agent.call("read_output", wait=0.1))
    assert len(answers) > 1 and answers[-1].outcome == ("ok", "kept")
    came = "".join(map(gated.printed, answers)).split()
    assert list(map(int, came)) == gated.recorded(tmp_path / "calls") == list(range(200))


async def test_a_gateway_stops_when_its_own_node_is_lost(cluster, gateway):
    """The last to use the cluster."""
    process = gateway.process
    cluster.head_raylet.kill()
    await until(lambda: not is_running(process), 120)
    assert "The Ray node on this machine has left the cluster." in gateway.log


@pytest.mark.parametrize("address", ["local", "", "head", "ray://head:10001", " auto", "head:0"])
def test_only_a_running_cluster_can_be_named(address):
    with pytest.raises(ValidationError, match="starts no cluster"):
        ClusterSettings(ray_address=address)
