"""The commands, local servers and the notebook kernel, none of which depends on where the kernels are."""

import json
import os
import shlex
import subprocess
import sys

import psutil
import pytest
from mcp import Client, StdioServerParameters, stdio_client

from kernel_gateway.system.names import HERE
from kernel_gateway.tools.upstreams.stdio import process
from tests.support.agent import COMMAND, PATIENT, Agent, is_running, served, until, write_config
from tests.support.direct import act, running
from tests.support.home import save
from tests.support.person import notebook
from tests.support.service import serving
from tests.support.sloppy import SLOPPY
from tests.support.upstream import FIXTURE

pytestmark = pytest.mark.anyio

# Sending Ctrl-Break to another process takes a console, which a test under Wine does not have.
_STOPPED_BY_FILE = """
import os, signal, sys, threading, time
from kernel_gateway.cli import main

def stop():
    while not os.path.exists({!r}):
        time.sleep(0.1)
    signal.raise_signal(getattr(signal, "SIGBREAK", signal.SIGTERM))

threading.Thread(target=stop, daemon=True).start()
sys.exit(main())
"""


def run(*arguments, **options):
    done = subprocess.run([COMMAND, *map(str, arguments)], capture_output=True, input=b"", **options)
    assert done.returncode == 0 and b"Traceback" not in done.stderr, done
    return done.stdout


def test_an_unconfined_kernel_starts_however_long_the_temp_folders_path_is(tmp_path):
    (temp := tmp_path / ("t" * 100)).mkdir()
    flags = "--no-sandbox", "--config", write_config(tmp_path, {})
    assert run("run", "-c", "6 * 7", *flags, env=os.environ | {"TMPDIR": str(temp)}).strip() == b"42"


def test_run_prints_what_the_cell_did_byte_for_byte(tmp_path):
    assert (
        run("run", "-c", "print('✓\\nb')", "--no-sandbox", "--config", write_config(tmp_path, {})) == "✓\nb\n".encode()
    )


async def test_a_client_is_set_up_checked_and_given_back(tmp_path):
    (home := tmp_path / "zoë").mkdir()
    names = "HOME USERPROFILE APPDATA LOCALAPPDATA WIN_PD_OVERRIDE_LOCAL_APPDATA XDG_CONFIG_HOME XDG_STATE_HOME"
    env = os.environ | dict.fromkeys(names.split(), str(home))
    before = json.dumps({"mcpServers": {"fx": FIXTURE}, "note": "✓"}, indent=2, ensure_ascii=False)
    (file := save(home / ".cursor/mcp.json", "")).write_bytes(before := before.replace("\n", "\r\n").encode())

    flags = "--no-sandbox", "--config", write_config(tmp_path, {})
    assert b"ok    Server 'fx'" in run("setup", "cursor", "--yes", *flags, env=env, cwd=home)  # from `doctor`
    (entry,) = json.loads(file.read_bytes())["mcpServers"].values()
    parameters = StdioServerParameters(command=entry["command"], args=entry["args"], env=env, cwd=home)
    with open(tmp_path / "log", "w") as log:
        async with Client(stdio_client(parameters, errlog=log)) as client:
            assert await Agent(client, tmp_path).ok("tools.fx.echo(text='✓')") == "'✓'"
    run("setup", "cursor", "--yes", "--undo", env=env, cwd=home)
    assert file.read_bytes() == before


async def test_the_service_serves_a_file_and_stops_on_a_signal(tmp_path):
    program = [sys.executable, "-c", _STOPPED_BY_FILE.format(str(tmp_path / "stop"))]
    async with serving(tmp_path, {"limits": PATIENT}, flags=["--no-sandbox"], program=program) as service:
        token = (tmp_path / "state/http-token").read_text().strip()
        async with service.agent(token=token) as caller, service.http(token=token) as http:
            agent = await caller.started()
            link = await agent.ok("open('a.txt', 'wb').write(b'a\\r\\nb\\n'); print(deliver('a.txt'), end='')")
            assert (await http.get(link)).content == b"a\r\nb\n"
        (tmp_path / "stop").touch()
        await until(lambda: service.process.poll() is not None, 120)
    assert "Stopping" in service.log and service.process.returncode == 0


async def test_a_server_is_found_on_its_own_path_and_stopped_with_its_children(tmp_path, monkeypatch):
    """On Windows the command is a batch file, as `npx` is."""
    monkeypatch.setattr(process, "_EXIT_SECONDS", 0.2)
    (tmp_path / "stuck.py").write_text(
        "import os, runpy, subprocess, sys\n"
        "child = subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(600)'], stdin=subprocess.DEVNULL)\n"
        "with open('pids', 'w') as file: print(os.getpid(), child.pid, file=file)\n"
        f"runpy.run_path({SLOPPY['args'][0]!r}, run_name='__main__')\n"
        "child.wait()"
    )
    (folder := tmp_path / "programs").mkdir()
    (folder / "launcher.cmd").write_text(f'@"{sys.executable}" stuck.py\n')
    (folder / "launcher").write_text(f"#!/bin/sh\n{shlex.quote(sys.executable)} stuck.py\n")
    (folder / "launcher").chmod(0o755)
    path = os.pathsep.join([str(folder), os.environ["PATH"]])
    async with running({"command": "launcher", "cwd": str(tmp_path), "env": {"PATH": path}}, tmp_path) as upstream:
        assert await act(upstream, size=10**6) == "x" * 10**6
        tree = [psutil.Process(int(pid)) for pid in (tmp_path / "pids").read_text().split()]
    await until(lambda: not any(map(is_running, tree)))


async def test_what_a_cell_started_ends_with_its_session(tmp_path):
    async with served(tmp_path, {"limits": PATIENT}, flags=["--no-sandbox"]) as gateway, gateway.new_session() as agent:
        code = (
            "import subprocess, sys; child = subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(600)'])"
        )
        child = psutil.Process(int(await agent.ok(f"{code}; child.pid")))
    await until(lambda: not is_running(child))


@pytest.mark.filterwarnings("ignore:Proactor event loop")  # from the test's own Jupyter client, on Windows
async def test_a_notebook_runs_cells_in_an_agents_session(tmp_path):
    (tmp_path / "a b.txt").write_bytes(b"a\r\n")
    async with served(tmp_path, {"limits": PATIENT}, flags=["--no-sandbox"]) as gateway, gateway.new_session() as agent:
        await agent.ok("word = '✓'")
        async with notebook(tmp_path) as person:
            await person.run(f"%attach {agent.session}")
            await person.run(f'%put "{tmp_path / "a b.txt"}"')
            assert (await person.run("word, open('a b.txt', 'rb').read()")).result == "('✓', b'a\\r\\n')"


async def test_a_cell_cannot_ask_for_a_device_or_the_gateways_own_files(tmp_path):
    async with served(tmp_path, {"limits": PATIENT}, flags=["--no-sandbox"]) as agent:
        refusal = await agent.fails(f"request_file({os.devnull!r})")
        assert "not a file on one of" in refusal or "no file" in refusal
        spelling = "CONFIG.toml" if HERE.ignores_case else "config.toml"
        assert "own state or configuration" in await agent.fails(f"request_file({str(tmp_path / spelling)!r})")
