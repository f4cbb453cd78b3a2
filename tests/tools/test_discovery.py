"""`search_tools` and `describe_tools`: as MCP tools, in cells and on the command line."""

import subprocess

import pytest

from tests.support.agent import COMMAND, served, write_config
from tests.support.upstream import FIXTURE

pytestmark = pytest.mark.anyio

SERVERS = {"fx": FIXTURE, "a.b c": FIXTURE, "gone": {"command": "no-such-program"}}


@pytest.fixture(scope="module")
async def gateway(anyio_backend, tmp_path_factory):
    settings = {"servers": SERVERS, "limits": {"output_chars": 1500}}
    async with served(tmp_path_factory.mktemp("discovery"), settings) as agent:
        yield agent


async def test_a_search_gives_signatures_and_says_what_it_missed(agent):
    answer = await agent.call("search_tools", query="echo", limit=2)
    assert sorted(answer.meta["tools"]) == [["a.b c", "echo"], ["fx", "echo"]]
    assert (
        "tools.a_b_c.echo(text: str)  # The echo tool.\n" in answer.text and "Not searched: gone (down)" in answer.text
    )
    assert await agent.ok("search_tools('echo', limit=2)") == answer.text
    assert await agent.ok("(await search_tools('echo', server='fx'))[0]") == str(
        {"server": "fx", "tool": "echo", "call": "tools.fx.echo"}
    )
    assert "What to say." in await agent.ok("describe_tools(search_tools('echo', limit=1))")


async def test_the_levels_of_detail(agent):
    names, full = [
        await agent.call("search_tools", query="echo", server="fx", detail=each) for each in ("names", "full")
    ]
    assert names.text.splitlines()[0] == "tools.fx.echo" and "What to say." in full.text


async def test_no_query_gives_the_servers_or_one_servers_tools(agent):
    lines = (await agent.call("search_tools")).text.splitlines()
    assert lines[1].startswith("tools.a_b_c (a.b c): ready, ") and "no-such-program" in lines[2]
    listed = (await agent.call("search_tools", server="a_b_c", detail="names")).meta["tools"]
    assert ["a.b c", "get-row"] in listed and f"ready, {len(listed)} tools" in lines[1]


async def test_results_are_whole_and_within_the_output_limit(agent):
    answer = await agent.call("search_tools", query="tool", limit=1000, server="")
    assert len(answer.text) < 1700 and "more did not fit" in answer.text
    assert answer.text.count("tools.") == len(answer.meta["tools"])


@pytest.mark.parametrize("name", ["a.b c.get.row", "tools.a_b_c.get.row", " a_b_c.get.row", "get.row"])
async def test_a_tool_is_described_under_any_of_its_names(agent, name):
    answer = await agent.call("describe_tools", names=[name])
    assert "tools.a_b_c.get_row_" in answer.text and "The get.row tool." in answer.text
    assert await agent.ok("describe_tools(name)", context={"name": name}) == answer.text


async def test_one_wrong_name_does_not_cost_the_others(agent):
    answer = await agent.call("describe_tools", names=["fx.ehco", "fx.keywords"])
    assert not answer.is_error and "Did you mean echo?" in answer.text and "max_age: int" in answer.text


@pytest.mark.parametrize(
    ("tool", "arguments", "message"),
    [
        ("describe_tools", {"names": ["fy.echo"]}, "no server 'fy'. Did you mean fx?"),
        ("describe_tools", {"names": ["ehco"]}, "Did you mean echo?"),
        ("describe_tools", {"names": ["gone.echo"]}, "no-such-program"),
        ("describe_tools", {"names": ["fx"]}, "'fx' is a server"),
        ("describe_tools", {"names": []}, "at least 1"),
        ("search_tools", {"query": "x", "server": "fy"}, "Did you mean fx?"),
        ("search_tools", {"limit": 0}, "'limit'"),
        ("search_tools", {"detail": "all"}, "'names', 'summary' or 'full'"),
    ],
)
async def test_mistakes_are_errors_that_name_the_cause(agent, tool, arguments, message):
    answer = await agent.call(tool, **arguments)
    assert answer.is_error and message in answer.text
    assert message in await agent.fails(f"{tool}(**arguments)", context={"arguments": arguments})


async def test_the_shape_of_results_is_shown_to_their_session_without_values(gateway, agent):
    await agent.ok("tools.fx.mirror(rows=[{'colour': 'purple', 'count': 1}]); 0")
    for text in ((await agent.call("describe_tools", names=["fx.mirror"])).text, await agent.ok("tools.fx.mirror")):
        assert "colour" in text and "purple" not in text
    assert "colour" not in (await gateway.call("describe_tools", names=["fx.mirror"])).text


def test_the_command_leaves_out_what_servers_log(tmp_path):
    (path,) = FIXTURE["args"]
    script = f"import runpy, sys; print('chatter', file=sys.stderr); runpy.run_path({path!r}, None, '__main__')"
    config = write_config(tmp_path, {"servers": {"fx": {**FIXTURE, "args": ["-c", script]}}})
    done = subprocess.run([COMMAND, "tools", "--config", config], capture_output=True, text=True)
    assert "tools.fx: ready" in done.stdout and done.stderr == ""


def test_the_command_shows_health_or_search_results(tmp_path):
    servers = {**SERVERS, "off": {**FIXTURE, "disabled": True}}
    config = write_config(
        tmp_path, {"servers": servers, "policy": {"deny": ["a.b c.*"]}, "search": {"ranking": "lexical"}}
    )

    def tools(*words):
        return subprocess.run([COMMAND, "tools", "--config", config, *words], capture_output=True, text=True)

    health = tools().stdout
    assert all(
        line in health for line in ("tools.fx: ready", "tools.gone: down", "a.b c: not started", "off: disabled")
    )
    assert tools("the", "echo", "--limit", "1").stdout.startswith("tools.fx.echo(text: str)")
    wrong = tools("--server", "fy")
    assert wrong.returncode == 2 and "Did you mean fx?" in wrong.stderr and "Traceback" not in wrong.stderr
