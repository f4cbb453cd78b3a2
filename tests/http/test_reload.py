"""`kernel-gateway reload` changes the tokens, the policy and callers' entries of a service that goes on running."""

import os
from contextlib import suppress
from dataclasses import dataclass

import anyio
import httpx2
import pytest
from mcp_types import ElicitResult

from kernel_gateway.cli.reload import main
from kernel_gateway.errors import GatewayError
from tests.support.agent import COMMAND, until, write_config
from tests.support.service import INITIALIZE, Service, modern_call, serving, token_of, tokens
from tests.support.upstream import FIXTURE

pytestmark = pytest.mark.anyio

SERVERS = {"fx": FIXTURE, "later": FIXTURE}
POLICY = {"deny": ["later.*"], "ask": ["fx.mirror", "fx.resources/read"]}
TOKENS = tokens("alice", "bob")
SETTINGS = {"servers": SERVERS, "policy": POLICY, "http": {"tokens": TOKENS}}


@dataclass
class Options:
    config: object


@dataclass
class Operator:
    service: Service

    def write(self, policy=POLICY, tokens=TOKENS, http=None, **more):
        settings = SETTINGS | {"policy": policy, "http": {"tokens": tokens, **(http or {})}} | more
        return write_config(self.service.folder, settings)

    async def reload(self, **changes):
        """In this process, since the installed command takes most of a second to start."""
        await main(Options(self.write(**changes)))

    async def command(self, **variables):
        line = [COMMAND, "reload", "--config", str(self.service.folder / "config.toml")]
        done = await anyio.run_process(line, check=False, env=os.environ | variables)
        return done.returncode, (done.stdout + done.stderr).decode()

    async def status(self, token):
        async with self.service.http(token=token) as http:
            return (await http.post("/mcp", json=INITIALIZE)).status_code


@pytest.fixture(scope="module")
async def service(anyio_backend, tmp_path_factory):
    async with serving(tmp_path_factory.mktemp("reload"), SETTINGS) as it:
        yield it


@pytest.fixture
async def operator(service):
    yield (it := Operator(service))
    await it.reload()


async def test_tokens_come_from_the_commands_environment(operator, service):
    """That is how a changed EnvironmentFile reaches a running service."""
    first, second = token_of("first"), token_of("second")
    operator.write(tokens=TOKENS | {"carol": "${CAROL_TOKEN}"})
    assert await operator.command(CAROL_TOKEN=first) == (0, "Reloaded. New tokens: carol.\n")
    async with service.agent(token=first) as carol:
        await (carol := await carol.started()).ok("x = 7")

    status, said = await operator.command()
    assert status == 2 and "CAROL_TOKEN" in said and await operator.status(first) == 200

    assert (await operator.command(CAROL_TOKEN=second))[0] == 0
    assert await operator.status(first) == 401
    async with service.agent(token=second) as again:
        assert await again.ok("x", session=carol.session) == "7"
        assert second not in await again.ok(f"{second[:9]!r} + {second[9:]!r}")
    assert "Revoked tokens: carol" in service.log and first not in service.log and second not in service.log


@pytest.mark.parametrize("era", ["legacy", "modern"])
async def test_a_revoked_token_loses_its_streams_and_cells_and_no_other_does(operator, service, era):
    code = "import os, time\nopen('began', 'a').write('x')\nwhile not os.path.exists('go'): time.sleep(0.01)\n'done'"
    ended = []

    async def run(agent, caller):
        arguments = {"code": code, "session": agent.session, "timeout": 150}
        async with service.http(caller) as http:
            with suppress(httpx2.TransportError):
                if era == "modern":
                    answer = await modern_call(http, "execute_code", arguments)
                else:
                    opened = await http.post("/mcp", json=INITIALIZE)
                    http.headers["mcp-session-id"] = opened.headers["mcp-session-id"]
                    await http.post("/mcp", json={"jsonrpc": "2.0", "method": "notifications/initialized"})
                    params = {"name": "execute_code", "arguments": arguments}
                    answer = await http.post("/mcp", json=INITIALIZE | {"method": "tools/call", "params": params})
                return ended.append((caller, "'done'" in answer.text))
        return ended.append((caller, "cut off"))

    async with service.agent("alice") as alice, service.agent("bob") as bob:
        alice, bob = await alice.started(), await bob.started()
        hers, his = await alice.workspace(), await bob.workspace()
    async with anyio.create_task_group() as tasks:
        for agent, caller in ((alice, "alice"), (bob, "bob"), (bob, "bob")):
            tasks.start_soon(run, agent, caller)
        await service.until_metric("running_cells", 3)
        await until(lambda: (hers / "began").exists() and (his / "began").exists() and (his / "began").read_text())
        await operator.reload(tokens=tokens("alice"))
        assert await operator.status(token_of("bob")) == 401
        await service.until_metric("running_cells", 1)
        await until(lambda: len(ended) == 2)
        (hers / "go").touch()
    assert ended == [("bob", "cut off"), ("bob", "cut off"), ("alice", True)]
    assert (his / "began").read_text() == "x"


async def test_a_new_policy_reaches_open_connections_and_live_sessions(operator, service):
    async with service.agent("alice", "legacy") as alice, service.agent("bob", "legacy") as bob:
        pid = await alice.ok("echo = tools.fx.echo; tools.fx.environment()['pid']")
        assert "denied" in await alice.fails("tools.later.echo(text='a')")
        narrow = {"bob": {"policy": {"deny": ["fx.*"]}}}
        await operator.reload(policy={"deny": ["fx.echo"], "max_calls_per_cell": 2}, http={"callers": narrow})
        assert "denied" in await alice.fails("echo(text='a')")
        assert (await alice.call("describe_tools", names=["fx.echo"])).is_error
        assert await alice.ok("tools.later.echo(text='a')") == "'a'"
        assert await alice.ok("tools.fx.environment()['pid']") == pid
        assert "budget of 2" in await alice.fails("[tools.fx.mirror() for _ in range(3)]")
        assert "denied" in await bob.fails("tools.fx.mirror()")
        assert "fx" not in (await bob.client.list_tools()).model_dump_json()
    async with service.agent("bob", "legacy") as bob, service.http("bob") as http:
        assert "later" in bob.client.instructions and "fx" not in bob.client.instructions
        assert (await http.get("/metrics")).status_code == 403


async def test_a_caller_gets_its_new_limits(operator, service):
    async with service.agent("bob") as bob:
        await bob.started()
        await operator.reload(http={"callers": {"bob": {"limits": {"stored_sessions": 1}}}})
        assert "stored_sessions" in (await bob.manage("new")).text


@pytest.mark.parametrize("call", ["tools.fx.mirror(record=%r)", "resources.read('fx', 'echo:' + %r)"])
async def test_a_new_deny_refuses_a_call_that_waits_and_other_changes_do_not(operator, service, tmp_path, call):
    changes = [{"tokens": TOKENS | tokens("carol")}, {"policy": {"deny": ["fx.mirror", "fx.resources/*"]}}]

    async def approve(*_):
        await operator.reload(**changes.pop(0))
        return ElicitResult(action="accept", content={"approve": True})

    async with service.agent("alice", "legacy", elicitation_callback=approve) as alice:
        await alice.ok(call % str(tmp_path / "first"))
        assert "denied by the gateway's policy" in await alice.fails(call % str(tmp_path / "second"))
    assert not (tmp_path / "second").exists()


async def test_a_remembered_approval_does_not_come_back_after_a_deny(operator, service):
    asked = []

    async def approve(*_):
        asked.append(True)
        return ElicitResult(action="accept", content={"approve": True, "remember": True})

    async with service.agent("alice", "legacy", elicitation_callback=approve) as alice:
        await alice.ok("tools.fx.mirror()")
        await operator.reload(tokens=TOKENS | tokens("carol"), http={"callers": {"carol": {"policy": {"allow": []}}}})
        await alice.ok("tools.fx.mirror()")
        assert len(asked) == 1
        await operator.reload(policy={"deny": ["fx.mirror"]})
        assert "denied" in await alice.fails("tools.fx.mirror()")
        await operator.reload()
        await alice.ok("tools.fx.mirror(); tools.fx.mirror()")
        assert len(asked) == 2


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        ({"alice": token_of("bob"), "carol": token_of("bob")}, "the same token"),
        ({"carol": "${NOT_SET_ANYWHERE}"}, "NOT_SET_ANYWHERE is not set"),
        ({"local": token_of("carol")}, "the gateway's own"),
    ],
)
async def test_a_bad_file_changes_nothing(operator, service, wrong, cause):
    with pytest.raises(GatewayError, match=f"Nothing was reloaded.*{cause}"):
        await operator.reload(tokens=wrong, policy={"deny": ["fx.*"]})
    assert cause in service.log
    async with service.agent("alice") as alice:
        await alice.ok("tools.fx.echo(text='a')")


async def test_the_log_names_the_cause_even_if_the_file_is_not_toml(operator, service):
    path = operator.write()
    path.write_text(path.read_text() + "\n[http")
    with pytest.raises(GatewayError, match="not valid TOML"):
        await main(Options(path))
    assert "not valid TOML" in service.log and await operator.status(token_of("bob")) == 200


async def test_settings_that_need_a_restart_are_named_until_then(operator, service, capsys):
    for _ in range(2):
        await operator.reload(limits={"timeout": 1}, http={"allowed_hosts": ["a.example"]}, servers={"fx": FIXTURE})
        said = "need a restart, and are not in force: servers, limits.timeout, http.allowed_hosts."
        assert said in capsys.readouterr().out and said in service.log


async def test_the_command_fails_if_no_service_runs_from_that_file(operator, service):
    (other := service.folder / "other.toml").write_text(operator.write().read_text())
    with pytest.raises(GatewayError, match="no `serve --http` runs from"):
        await main(Options(other))
