"""The gateway as an MCP server."""

import json

import pytest
from mcp.shared.exceptions import MCPError

from kernel_gateway.config.settings import Settings
from kernel_gateway.gateway import open_gateway
from kernel_gateway.server.descriptions import list_tools
from tests.support.agent import is_running, served, until
from tests.support.upstream import FIXTURE
from tests.view.apps import APPS

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize(("mode", "version"), [("legacy", "2025-11-25"), ("auto", "2026-07-28")])
async def test_both_protocol_eras(tmp_path, mode, version):
    async with served(tmp_path, {"servers": {"fx": FIXTURE}}, mode=mode) as agent:
        assert agent.client.protocol_version == version
        tools = (await agent.client.list_tools()).tools
        assert [
            tool.name for tool in tools
        ] == "execute_code search_tools describe_tools read_output manage_session".split()
        assert "preloaded: fx." in tools[0].description and "Sandbox: no network" in tools[0].description
        assert (await agent.call("search_tools", query="echo")).meta["tools"][0] == ["fx", "echo"]
        assert not (await agent.call("describe_tools", names=["fx.echo"])).is_error
        assert (await agent.call("read_output", cell=1)).text.startswith("There is no session yet")
        await agent.ok("x = tools.fx.echo(text='hi')")
        assert (await agent.run("x")).meta["cell"] == 2 and (await agent.call("read_output", cell=2)).text == "'hi'"


@pytest.mark.parametrize("options", [{}, APPS], ids=["plain", "with a view"])
async def test_the_listing_stays_small_however_many_servers_there_are(tmp_path, options):
    servers = {f"a-server-with-quite-a-long-name-{number}": {"command": "no-such-program"} for number in range(200)}
    names = [f"{'много-' * 5}{number}" for number in range(30)]
    settings = {
        "servers": servers,
        "policy": {"ask": ["*"]},
        "sessions": {"listable": True},
        "sandbox": {"network": [f"host-{number}.a-long-name.example" for number in range(100)]},
        "packages": {"allow": [f"package-{number}" for number in range(100)]},
        "pii": {"mode": "sealed", "reveal_to": [f"{name}.*" for name in names]},
    }
    async with served(tmp_path, settings, **options) as agent:
        listing = (await agent.client.list_tools()).model_dump(mode="json", by_alias=True, exclude_none=True)
    listing["tools"] = [tool for tool in listing["tools"] if tool.get("_meta") != {"ui": {"visibility": ["app"]}}]
    assert len(json.dumps(listing)) < 6000


@pytest.mark.parametrize(
    ("tool", "arguments", "message"),
    [
        ("execute_code", {}, "'code' is required"),
        ("execute_code", {"code": 5}, "'code'"),
        ("execute_code", {"code": "1", "timeuot": 5}, "nearest valid key is 'timeout'"),
        ("execute_code", {"code": "1", "timeout": 0}, "greater than 0"),
        ("execute_code", {"code": "1", "language": "ruby"}, "'python'"),
        ("execute_code", {"code": "#" * 1_000_001}, "at most 1000000"),
        ("execute_code", {"code": "1", "context": {"a": json.loads("[" * 120 + "]" * 120)}}, "nested more than 100"),
        (
            "manage_session",
            {"action": "explode"},
            "'new', 'status', 'interrupt', 'reset', 'fork', 'close', 'purge' or 'list'",
        ),
    ],
)
async def test_bad_arguments_are_tool_errors_that_name_the_cause(agent, tool, arguments, message):
    answer = await agent.call(tool, **arguments)
    assert answer.is_error and message in answer.text


async def test_an_unknown_tool_is_a_protocol_error(agent):
    with pytest.raises(MCPError, match="execute_code"):
        await agent.call("nothing")


async def test_large_code_and_context_arrive_whole(agent):
    code = f"text = '{'x' * 900_000}'\nlen(text), len(data)"
    assert await agent.ok(code, context={"data": "é" * 10_000_000}) == "(900000, 10000000)"


async def test_no_sandbox_works_and_says_so_everywhere(tmp_path):
    (tmp_path / "host-file").write_text("reached")
    async with served(tmp_path, {"servers": {"fx": FIXTURE}}, flags=["--no-sandbox"]) as agent:
        answer = await agent.run(f"tools.fx.echo(text=open({str(tmp_path / 'host-file')!r}).read() + ' a@example.com')")
        assert answer.text == "'reached [EMAIL_1]'"
        for text in (answer.notices, agent.log, (await agent.client.list_tools()).tools[0].description):
            assert "NO SANDBOX" in text
        assert (await agent.run("while True: pass", timeout=0.2)).outcome == ("timeout", "kept")
        await agent.ok("import subprocess; subprocess.Popen(['sleep', '60'])")
        processes = agent.process.children(recursive=True)
        agent.process.kill()
    await until(lambda: not any(map(is_running, processes)))


async def test_the_listing_says_what_this_gateway_allows(tmp_path, tmp_path_factory):
    shared = tmp_path_factory.mktemp("shared")
    settings = {
        "sandbox": {"network": ["api.example.com"], "mounts": [{"source": str(shared)}]},
        "packages": {"allow": []},
        "runtimes": {"languages": ["python"]},
        "pii": {"mode": "sealed", "reveal_to": ["crm.send"]},
    }
    async with open_gateway(Settings(state_dir=tmp_path, **settings), keep_spare=False) as gateway:
        tool = list_tools(gateway, gateway.broker.view("local"), True)[0]
    for fact in ("only, to api.example.com;", f"{shared} (read-only)", "cannot be installed", "these tools: crm.send"):
        assert fact in tool.description
    assert "typescript" not in str(tool) and "packages" not in tool.input_schema["properties"]
