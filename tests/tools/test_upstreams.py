"""The servers behind the gateway."""

import ast
import sys

import psutil
import pytest

from tests.support import sloppy
from tests.support.agent import is_running, served, until
from tests.support.upstream import FIXTURE, LEGACY_FIXTURE

pytestmark = pytest.mark.anyio


@pytest.fixture(scope="module")
async def gateway(anyio_backend, tmp_path_factory):
    servers = {
        "fx": {**FIXTURE, "env": {"PLAIN": "a b", "TOKEN": "${SOURCE}", "PORT": 80, "OR": "${UNSET:-x}"}, "cwd": "/"},
        "old": LEGACY_FIXTURE,
        "sloppy": {"command": sys.executable, "args": [sloppy.__file__]},
        "hasty": {**FIXTURE, "timeout": 0.2},
        "silent": {"command": sys.executable, "args": ["-c", "import sys; sys.stdin.read()"]},
        "crashing": {"command": sys.executable, "args": ["-c", "pass"]},
        "missing": {"command": "no-such-program"},
        "unset": {**FIXTURE, "env": {"TOKEN": "${UNSET}"}},
        "off": {**FIXTURE, "disabled": True},
    }
    environment = {"SOURCE": "declared", "OTHER_KEY": "undeclared"}
    async with served(tmp_path_factory.mktemp("upstreams"), {"servers": servers}, env=environment) as agent:
        yield agent


async def test_a_server_gets_a_minimal_environment_and_what_it_declares(agent):
    seen = ast.literal_eval(await agent.ok("tools.fx.environment()"))
    minimal = {"HOME", "LOGNAME", "PATH", "SHELL", "TERM", "USER", "LC_CTYPE"}
    extra = {name: value for name, value in seen["env"].items() if name not in minimal}
    assert (extra, seen["cwd"]) == ({"PLAIN": "a b", "TOKEN": "declared", "PORT": "80", "OR": "x"}, "/")


async def test_a_server_of_the_older_protocol_works(agent):
    assert await agent.ok("tools.old.echo(text='hi')") == "'hi'"


@pytest.mark.parametrize(
    ("server", "reason"),
    [
        ("missing", "cannot start 'no-such-program'"),
        ("crashing", "ended while starting"),
        ("unset", "variable UNSET is not set"),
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


async def test_large_arguments_and_results(agent):
    assert await agent.ok("len(tools.fx.echo(text='é' * 7_000_000))") == "7000000"


async def test_every_tool_loads_whatever_its_schema(agent):
    assert await agent.ok("[tools.sloppy[name]() for name in tools.sloppy]") == str(["called"] * 4)
    assert "ann@example.com" not in agent.log
