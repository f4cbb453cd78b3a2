"""A model's usual mistakes get a reply that says what to do next."""

import sys
from importlib.util import find_spec

import pytest

from tests.support.agent import served

pytestmark = pytest.mark.anyio
needs_deno = pytest.mark.skipif(not find_spec("deno"), reason="needs the js extra")


@pytest.mark.parametrize(
    ("mistake", "hint"),
    [
        ("tools.My-Server.echo(text='a')", "write _ for -"),
        ("tools.fx.get-row()", "write _ for -"),
        ("echo(text='a')", "tools.fx.echo, tools.My_Server.echo."),
        ("const a = 1;", "this ran as Python"),
        ("return 3", "needs no `return`"),
        ("open('/home/ann/sales.csv')", "hides the host's files"),
        ("tools.fx.fail(message='Attachment file not found: report.xlsx')", "tools cannot see your workspace"),
        ("await asyncio.gather()", "no module is imported"),
        ("rows", "this session is new"),
    ],
)
async def test_a_python_mistake_gets_a_hint(agent, mistake, hint):
    await agent.call("search_tools", query="echo")  # waits for the servers
    answer = await agent.run(mistake)
    assert answer.is_error and hint in answer.notices and "codeop" not in answer.text, answer


async def test_other_errors_get_none(agent):
    for code in ("open('sales.csv')", "rows", "1 +", "import no_such_module", "len(tools.fx.echo(text='a'))-rows"):
        answer = await agent.run(code)
        assert answer.is_error and "Hint" not in answer.notices, answer


@needs_deno
@pytest.mark.parametrize(
    ("mistake", "hint"),
    [
        ("const row = tools.fx.mirror({ a: 1 }); row.a", "await it"),
        ("await fx.echo({ text: 'a' })", "that server is tools.fx"),
        ("print(1)", "console.log"),
        ("rows.length", "their own variables"),
        ("await Deno.readTextFile('/home/ann/sales.csv')", "hides the host's files"),
        ("await tools.fx.echo({ txt: 'a' })", "It is tools.fx.echo(args: { text: string })"),
    ],
)
async def test_a_typescript_mistake_gets_a_hint(agent, mistake, hint):
    await agent.ok("rows = []")
    assert hint in (await agent.run(mistake, language="typescript")).notices


async def test_a_result_in_pythons_notation_is_pointed_out_once(agent):
    code = "tools.fx.echo(text=str([{'id': 1}]))"
    assert "ast.literal_eval" in (await agent.run(code)).notices
    assert "Hint" not in (await agent.run(code)).notices


async def test_one_package_needs_no_list(agent):
    assert await agent.ok("1", packages="json") == "1"


async def test_a_plotly_figure_is_one_line(agent):
    bundle = {"application/vnd.plotly.v1+json": {"data": []}, "text/html": "<script>draw()</script>"}
    text = await agent.ok(f"display({bundle}, raw=True)")
    assert "matplotlib" in text and "script" not in text


async def test_the_standard_library_has_short_paths(agent):
    assert 'File "json/decoder.py"' in await agent.fails("import json; json.loads('{')")


async def test_a_timeout_says_that_a_server_was_still_starting(tmp_path):
    silent = {"command": sys.executable, "args": ["-c", "import sys; sys.stdin.read()"]}
    async with served(tmp_path, {"servers": {"slow": silent}}) as agent:
        answer = await agent.run("tools.slow.echo()", timeout=2)
        assert answer.outcome == ("timeout", "kept") and "its server was still starting" in answer.notices


@pytest.mark.parametrize(
    "arguments",
    [
        {"code": "```python\n6 * 7\n```"},
        {"code": "\n```\r\n'''\n```\n'''\n6 * 7\r\n```\n"},
        {"code": "```ts\nconst n: number = 6; n * 7\n```"},
        {"code": "n * 7", "context": '{"n": 6}', "packages": "[]"},
        {"code": "6 * 7", "session": "null", "language": "", "context": "", "packages": "None", "timeout": "undefined"},
        {"code": "const m = 6; m * 7", "language": "JS"},
    ],
    ids=["fence", "fence in a fence", "fence names the language", "JSON as text", "words for nothing", "short name"],
)
async def test_arguments_are_taken_as_they_were_meant(gateway, arguments):
    assert (await gateway.call("execute_code", **arguments)).text == "42"


async def test_names_may_come_as_json_text(agent):
    assert "tools.fx.mirror(" in (await agent.call("describe_tools", names='["fx.echo", "fx.mirror"]')).text


@pytest.mark.parametrize("call", ["echo(text={})", "mirror(text={})"])
async def test_text_that_a_server_could_not_decode_is_pointed_out(agent, call):
    code = f"result = tools.fx.{call}  # allow U+FFFD"
    assert "U+FFFD" in (await agent.run(code.format("b'caf\\xe9'.decode(errors='replace')"))).notices
    assert "U+FFFD" not in (await agent.run(code.format("'café'"))).notices


@pytest.mark.parametrize("call", ["echo(text=text)", "echo.raw(text=text)", "mirror(rows=[{'a': text}])"])
async def test_text_that_has_lost_bytes_is_not_written_back(agent, call):
    await agent.ok("text = tools.fx.echo(text='caf' + chr(0xFFFD))  # allow U+FFFD")
    refused = await agent.run(f"tools.fx.{call}")
    assert "was not called" in refused.text and "`# allow U+FFFD`" in refused.text
    assert "Tools called" not in refused.notices
    assert "caf\ufffd" in await agent.ok(f"# allow U+FFFD\ntools.fx.{call}")
