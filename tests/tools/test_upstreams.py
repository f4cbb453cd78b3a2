"""The servers behind the gateway."""

import ast
import json
import subprocess
import sys

import anyio
import psutil
import pytest

from kernel_gateway.tools.upstreams.stdio.stderr import StderrLog
from tests.support.agent import COMMAND, is_running, served, until, write_config
from tests.support.direct import act, running
from tests.support.sloppy import SLOPPY
from tests.support.upstream import FIXTURE, LEGACY_FIXTURE

pytestmark = pytest.mark.anyio
_COMPLAIN = (
    "import os, sys; sys.exit(f'starting\\n  at error.js\\nError: bad key {os.environ[\"API_KEY\"]}\\nNode v20')"
)


@pytest.fixture(scope="module")
async def gateway(anyio_backend, tmp_path_factory):
    servers = {
        "fx": {**FIXTURE, "env": {"PLAIN": "a b", "STAGE": "${SOURCE}", "PORT": 80, "OR": "${UNSET:-x}"}, "cwd": "/"},
        "old": LEGACY_FIXTURE,
        "sloppy": SLOPPY,
        "brittle": {**SLOPPY, "args": [*SLOPPY["args"], "brittle"]},
        "chatty": {**SLOPPY, "args": [*SLOPPY["args"], "chatty"]},
        "slow": {**SLOPPY, "args": [*SLOPPY["args"], "wait=${workspaceFolder}/go"]},
        "noisy": {**SLOPPY, "env": {"API_KEY": "hunter2hunter2"}},
        "picky": {**SLOPPY, "enabled_tools": ["act", "empty"], "disabled_tools": ["empty"]},
        "mute": {"command": sys.executable, "args": ["-c", "import sys; sys.stdin.read()"], "startup_timeout": 0.2},
        "homeless": {**SLOPPY, "cwd": "nowhere"},
        "hasty": {**FIXTURE, "timeout": 0.2},
        "silent": {"command": sys.executable, "args": ["-c", "import sys; sys.stdin.read()"]},
        "crashing": {"command": sys.executable, "args": ["-c", "pass"]},
        "keyless": {"command": sys.executable, "args": ["-c", _COMPLAIN], "env": {"API_KEY": "hunter2hunter2"}},
        "missing": {"command": "no-such-program"},
        "unset": {**FIXTURE, "env": {"TOKEN": "${UNSET}", "TEAM": "${ALSO}"}},
        "off": {**FIXTURE, "disabled": True},
    }
    environment = {"SOURCE": "declared", "OTHER_KEY": "undeclared"}
    async with served(tmp_path_factory.mktemp("upstreams"), {"servers": servers}, env=environment) as agent:
        yield agent


async def test_a_server_gets_a_minimal_environment_and_what_it_declares(agent):
    seen = ast.literal_eval(await agent.ok("tools.fx.environment()"))
    minimal = {"HOME", "LOGNAME", "PATH", "SHELL", "TERM", "USER", "LC_CTYPE", "TMPDIR"}
    extra = {name: value for name, value in seen["env"].items() if name not in minimal}
    assert (extra, seen["cwd"]) == ({"PLAIN": "a b", "STAGE": "declared", "PORT": "80", "OR": "x"}, "/")


async def test_a_server_of_the_older_protocol_works(agent):
    assert await agent.ok("tools.old.echo(text='hi')") == "'hi'"


@pytest.mark.parametrize(
    ("server", "reason"),
    [
        ("missing", "cannot start 'no-such-program'"),
        ("crashing", "ended while starting"),
        ("keyless", "(exit status 1); it printed: Error: bad key [SECRET]."),
        ("mute", "did not answer within 0.2 s"),
        ("homeless", "nowhere is not a folder"),
        ("unset", "variable UNSET is not set; the environment variable ALSO is not set"),
        ("off", "no server 'off'"),
    ],
)
async def test_a_broken_server_says_why(agent, server, reason):
    assert reason in await agent.fails(f"tools.{server}.echo(text='hi')")


async def test_a_call_whose_server_dies_is_not_repeated_and_the_next_reconnects(agent, tmp_path):
    record = tmp_path / "calls"
    assert "outcome is unknown" in await agent.fails(f"tools.fx.die(record={str(record)!r})")
    assert await agent.ok("tools.fx.echo(text='back')") == "'back'"
    assert len(record.read_text().splitlines()) == 1


async def test_a_server_that_died_while_idle_costs_no_call(agent):
    server = psutil.Process(int(await agent.ok("tools.old.environment()['pid']")))
    server.kill()
    await until(lambda: not is_running(server) and "Server 'old' is down" in agent.log)
    assert await agent.ok("tools.old.echo(text='back')") == "'back'"


async def test_a_servers_own_timeout(agent):
    assert "no answer within 0.2 s" in await agent.fails("tools.hasty.sleep(seconds=100)")
    assert "Server 'hasty': a request failed: no answer" in agent.log


async def test_a_local_server_that_hangs_is_restarted(tmp_path, monkeypatch):
    monkeypatch.setattr("kernel_gateway.tools.upstreams.stdio.process._EXIT_SECONDS", 0.1)
    async with running(SLOPPY, tmp_path) as upstream:
        monkeypatch.setattr("kernel_gateway.tools.upstreams.tool_list._LIST_SECONDS", 0.05)
        state = upstream.current.state
        with anyio.move_on_after(0.2):
            await act(upstream, hang=60)
        await until(lambda: state.reason == "it stopped answering")
        assert await act(upstream) == "called"


async def test_an_output_schema_need_not_be_an_object(agent):
    assert "odd_parts(a: Any = ...) -> list" in await agent.ok("tools.sloppy.odd_parts")


async def test_large_arguments_and_results(agent):
    assert await agent.ok("len(tools.fx.echo(text='é' * 7_000_000))") == "7000000"


async def test_every_tool_loads_whatever_its_schema(agent):
    assert await agent.ok("[tools.sloppy[name]() for name in tools.sloppy]") == str(["called"] * 5)
    assert "ann@example.com" not in agent.log


async def test_a_server_that_exits_on_an_unknown_method_works(agent):
    assert await agent.ok("tools.brittle.act()") == "'called'"


async def test_a_server_that_always_announces_changes_holds_up_no_call(agent):
    assert await agent.ok("{tools.chatty.act() for _ in range(100)}") == "{'called'}"


async def test_a_crash_is_noticed_even_if_a_child_keeps_the_pipes_open(agent):
    assert "exit status 3" in await agent.fails("tools.sloppy.act(orphan=True, exit=3)")
    assert await agent.ok("tools.sloppy.act()") == "'called'"


async def test_a_slow_server_holds_up_no_other_and_works_when_ready(agent):
    assert await agent.ok("tools.sloppy.act()") == "'called'"
    (agent.folder / "go").touch()
    assert await agent.ok("tools.slow.act()") == "'called'"


async def test_enabled_and_disabled_tools(agent):
    assert await agent.ok("list(tools.picky)") == "['act']"
    assert "no tool 'empty'" in await agent.fails("call_tool('picky', 'empty', {})")


async def test_the_log_has_a_servers_last_lines_bounded_and_without_its_secrets(agent):
    noise = "'chatter\\n' * 50_000 + 'x' * 3995 + 'hunter2hunter2\\nbad key hunter2hunter2\\nfarewell'"
    assert "exit status 3" in await agent.fails(f"tools.noisy.act(stderr={noise}, exit=3)")
    await until(lambda: "[noisy] farewell" in agent.log)
    assert "[noisy] bad key [SECRET" in agent.log and "hunte" not in agent.log
    assert agent.log.count("chatter") < 250 and "lines left out" in agent.log


async def test_a_new_connection_object_marks_a_changed_list(tmp_path):
    async with running(SLOPPY, tmp_path) as upstream:
        before = upstream.current
        await act(upstream, add="wrong_again")
        after = await upstream.connection()
        assert after is upstream.current and after.bindings.keys() - before.bindings.keys() == {"wrong_again"}
        await act(upstream, add="wrong_again")
        assert await upstream.connection() is after


async def test_resources_are_listed_whole_even_if_a_cursor_repeats(tmp_path):
    async with running(SLOPPY, tmp_path) as upstream:
        assert [item.uri for item in await upstream.list_resources(upstream.current, None)] == ["note://a", "note://b"]
        assert (await upstream.read_resource(upstream.current, "note://a", None)).contents[0].text == "noted"


async def test_a_client_file_that_starts_this_gateway_through_a_script(tmp_path):
    client_file = tmp_path / "mcp.json"
    script = f"import os; os.execv({COMMAND!r}, ['gateway', '--config', 'config.toml', '--servers', 'mcp.json'])"
    # The count of starts keeps the test bounded even if the gateway would recurse.
    script = f"open('starts', 'a').write('x'); assert len(open('starts').read()) < 3; {script}"
    servers = {"me": {"command": sys.executable, "args": ["-c", script]}, "good": SLOPPY}
    client_file.write_text(json.dumps({"mcpServers": servers}))
    async with served(tmp_path, flags=["--servers", "mcp.json"]) as agent:
        assert await agent.ok("tools.good.act()") == "'called'"
        await until(lambda: "Server 'me' is off: it is this gateway itself" in agent.log, 60)
    assert (tmp_path / "starts").read_text() == "x"


def test_doctor_gives_each_servers_fix(tmp_path):
    servers = {
        "good": SLOPPY,
        "crashing": {"command": sys.executable, "args": ["-c", "import no_such_module"]},
        "schemeless": {"url": "example.com"},
        "unset": {**SLOPPY, "env": {"A": "${UNSET}"}},
        "off": {**SLOPPY, "disabled": True},
    }
    config = write_config(tmp_path, {"servers": servers})
    done = subprocess.run([COMMAND, "doctor", "--config", config], capture_output=True, text=True)
    assert done.returncode == 1
    for finding in ("'good': 5 tools", "No module named", "https://", "UNSET", "is disabled", "Problems: 3"):
        assert finding in done.stdout


@pytest.mark.parametrize(
    "rejection",
    [
        "WARNING:root:Failed to validate request: 31 validation errors for ClientRequest\n"
        + "PingRequest.method\n  Input should be 'ping' [input_value='server/discover']\n" * 60,
        "[09:30:00] WARNING  Failed to validate request: 31    session.py:383\n"
        + "           validation errors\n" * 60,
    ],
    ids=["plain", "rich"],
)
async def test_an_older_servers_complaint_about_the_newer_handshake_is_not_logged(caplog, rejection):
    others = ["starting", "           INFO     ready", "Failed to validate request: a later one", "  its detail"]
    log = StderrLog("old", str)
    log.feed("\n".join([others[0], rejection, *others[1:]]).encode())
    log.end()
    assert caplog.messages == [f"[old] {line}" for line in others]
