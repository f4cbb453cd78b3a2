import re
import subprocess
import sys
import time
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters, stdio_client

from kernel_gateway.errors import HostError
from kernel_gateway.hosts.local.forkserver import ForkServer
from kernel_gateway.wire.launch import LauncherSpec
from tests.support import machine
from tests.support.agent import COMMAND, Agent, with_temp, write_config
from tests.support.upstream import FIXTURE

ROOT = Path(__file__).parents[2]


@pytest.fixture
def command(tmp_path):
    def run(*arguments, prefix=(), settings=None, stdin=""):
        config = () if settings is None else ("--config", write_config(tmp_path, settings))
        environment = with_temp({"HOME": str(tmp_path), "PATH": f"{Path(COMMAND).parent}:/usr/bin:/bin"})
        done = subprocess.run(
            [*prefix, COMMAND, *arguments, *config], input=stdin, capture_output=True, text=True, env=environment
        )
        assert "Traceback" not in done.stderr
        return done

    return run


@pytest.mark.parametrize("flags", [(), ("--no-sandbox",)])
def test_the_demo_shows_the_whole_idea(command, flags):
    done = command("demo", *flags)
    seen, compared = done.stdout.split("The CRM got the real address")
    assert done.returncode == 0 and "(10000, " in seen and "Sent to [EMAIL_1]" in seen and "@" not in seen
    direct, through = (int(n.replace(",", "")) for n in re.findall(r"  ([\d,]{4,})", compared))
    assert "@example.com" in compared and through * 100 < direct


def test_run_prints_masked_output_and_exits_by_the_cell(command, tmp_path):
    done = command("run", "-c", "tools.fx.echo(text='ann@example.com')", settings={"servers": {"fx": FIXTURE}})
    assert (done.returncode, done.stdout) == (0, "'[EMAIL_1]'\n")
    handle = re.fullmatch(r"Session (s_\w+)\nTools called: fx.echo.\n", done.stderr)[1]
    assert command("run", "-c", "len('[EMAIL_1]')", "--session", handle, settings={}).stdout == "15\n"
    assert command("notebook", handle, settings={}).stdout.count("run by a person") == 2
    assert command("run", "-c", "1/0").returncode == 1
    assert command("run", "-c", "while True: pass", "--timeout", "0.1").returncode == 1
    assert command("run", "-c", "print('\\xe9')", prefix=["env", "PYTHONIOENCODING=ascii"]).stdout == "é\n"
    assert command("run", "-", stdin="6 * 7").stdout == "42\n"
    (script := tmp_path / "script.py").write_bytes("\ufeffif 1:\r\n    open('é', 'w').close()".encode())
    assert (Path(command("run", script).stderr.partition("Files are in ")[2].strip()) / "é").exists()


@pytest.mark.parametrize(
    ("arguments", "settings", "message"),
    [
        (["run", "nothing.py"], None, "Cannot read nothing.py"),
        (["serve", "--config", "nothing.toml"], None, "Cannot read"),
        (["--config", "~nobody-at-all/c.toml", "run", "-c", "1"], None, "Cannot read"),
        (["serve"], {"limit": {}}, "nearest valid key is 'limits'"),
        (["serve"], {"state_dir": "/dev/null/state"}, "Cannot use the state folder"),
        (["serve"], {"sandbox": {"preload": ["no_such_module"]}}, "cannot import no_such_module"),
        (["run", "-c", "1"], {"sandbox": {"tier": "landlock", "max_landlock_abi": 0}}, "Take out sandbox."),
    ],
)
def test_a_mistake_gets_one_clear_message(command, arguments, settings, message):
    done = command(*arguments, settings=settings)
    assert (done.returncode, done.stdout) == (2, "") and message in done.stderr


def test_a_state_folder_that_cells_could_read_is_refused(command):
    inside = Path(pytest.__file__).parent / "state"
    done = command("run", "-c", "1", settings={"state_dir": str(inside)})
    assert done.returncode == 2 and "every cell can read" in done.stderr and not inside.exists()


@pytest.mark.anyio
async def test_no_arguments_means_serve(tmp_path):
    with open(tmp_path / "log", "w") as log:
        transport = stdio_client(StdioServerParameters(command=COMMAND, env=with_temp({"HOME": str(tmp_path)})), log)
        async with Client(transport) as client:
            assert await Agent(client, tmp_path).ok("6 * 7") == "42"


def test_doctor_checks_each_server(command):
    done = command("doctor", settings={"servers": {"good": FIXTURE, "bad": {"command": "no-such-program"}}})
    assert done.returncode == 1 and "cannot read a host file" in done.stdout
    assert "ok    Server 'good': 16 tools" in done.stdout and "FAIL  Server 'bad'" in done.stdout


@pytest.mark.parametrize("kind", ["docker", "ubuntu"])
def test_without_namespaces_the_second_tier_is_used(command, kind):
    done = command("doctor", prefix=machine.prefix("same", kind))
    assert done.returncode == 0 and "Sandbox: landlock tier" in done.stdout and "Not used, namespaces" in done.stdout


def test_without_any_tier_nothing_runs_unless_asked(command):
    prefix = machine.prefix("same", "bare")
    for arguments in (["serve"], ["run", "-c", "print('ran')"], ["demo"]):
        done = command(*arguments, prefix=prefix)
        assert (done.returncode, done.stdout) == (2, "")
        assert "Landlock is not available" in done.stderr and "--no-sandbox" in done.stderr
    assert command("doctor", prefix=prefix).returncode == 1
    done = command("run", "-c", "print('ran')", "--no-sandbox", prefix=prefix)
    assert done.stdout == "ran\n" and "NO SANDBOX" in done.stderr


@pytest.mark.parametrize("platform", ["darwin", "win32"])
def test_other_systems_are_refused_with_the_way_forward(monkeypatch, platform):
    monkeypatch.setattr(sys, "platform", platform)
    with pytest.raises(HostError, match=f"(?s)this is {platform}.*--no-sandbox"):
        ForkServer(LauncherSpec((), (), None, ()))


@pytest.mark.parametrize(
    ("command", "unneeded"),
    [
        ("--help", r"anyio|pydantic|kernel_gateway\.config"),
        ("sessions", r"mcp|re2|kernel_gateway\.(?:privacy|tools|sessions)"),
    ],
)
def test_a_quick_command_imports_only_what_it_needs(tmp_path, command, unneeded):
    line = [sys.executable, "-X", "importtime", COMMAND, command, "--config", write_config(tmp_path, {})]
    imported = subprocess.run(line, capture_output=True, text=True, check=True).stderr
    assert "kernel_gateway.cli" in imported and not re.findall(rf"\| +(?:{unneeded})\b.*", imported)


def test_run_saves_its_session_on_a_signal(command, tmp_path):
    code = "import time; x = 41; open('begun', 'w').close(); time.sleep(60)"
    line = [COMMAND, "run", "-c", code, "--config", write_config(tmp_path, {})]
    with subprocess.Popen(line, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not list(tmp_path.glob("state/sessions/*/workspace/begun")):
            time.sleep(0.02)
        process.terminate()
        assert "Stopped by a signal" in process.stderr.read() and process.wait() == 1
    handle = re.search(r"s_\w+", command("sessions", settings={}).stdout)[0]
    assert command("run", "--session", handle, "-c", "x + 1", settings={}).stdout == "42\n"
