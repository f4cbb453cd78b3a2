"""Tools, tokens and packages, from TypeScript."""

import json

import pytest

from tests.support.agent import served
from tests.support.index import NO_USER_SETTINGS, running_index

pytestmark = pytest.mark.anyio


async def test_each_way_to_call(shared):
    code = """[
        await tools.fx.echo({ text: "a" }),
        await tools["My Server"]["get-row"](),
        await callTool("fx", "echo", { text: "b" }),
        (await tools.fx.fail.raw()).isError,
        await tools.fx.echo.map([{ text: "c" }, { text: "d" }]),
        (await Promise.all(Array.from({ length: 100 }, (_, n) => tools.fx.mirror({ n })))).every((r, n) => r.n === n),
    ]"""
    answer = await shared.run(code)
    assert (answer.text, answer.meta["tool_calls"]) == ("[ 'a', 'get-row', 'b', true, [ 'c', 'd' ], true ]", 106)


async def test_failures(shared):
    assert await shared.ok("await tools.fx.fail().catch((error) => error instanceof ToolError)") == "true"
    assert "At item 1 of map()" in await shared.fails("await tools.fx.echo.map([{ text: 'a' }, { text: 'fail' }])")
    for values, words in {
        "{ a: NaN }": "no NaN",
        "{ a: Promise.resolve(1) }": "Await it",
        "{ a: '😀'[0] }": "half a character",
        "{ a: 'x'.repeat(2 ** 24) }": "more than 16 MB",
        "'text'": "one object",
    }.items():
        answer = await shared.run(f"await tools.fx.mirror({values})")
        assert words in answer.text and answer.outcome == ("error", "kept") and not answer.meta["tool_calls"]


async def test_values_arrive_whole(shared):
    code = "const back = await tools.fx.mirror({ id: 2n ** 63n - 1n, set: new Set([1]), map: new Map([['a', 2]]) });"
    assert await shared.ok(f"{code} [back.id + 1n === 2n ** 63n, back.set, back.map]") == "[ true, [ 1 ], { a: 2 } ]"
    assert await shared.ok("(await tools.fx.mirror({ a: 'é '.repeat(1e6) })).a.length") == "2000000"


async def test_a_call_that_is_not_awaited_is_still_made_and_one_can_be_cancelled(shared):
    assert await shared.ok("['a'].forEach(async (text) => console.log(await tools.fx.echo({ text })))") == "a\n"
    code = "await tools.fx.sleep({ seconds: 60 }, { signal: AbortSignal.timeout(50) }).catch((error) => error.name)"
    assert await shared.ok(code) == "'TimeoutError'"


async def test_finding_tools_and_resources(shared):
    signature = "tools.fx.echo(args: { text: string })"
    for code in ("tools.fx", "tools.fx.echo", "await describeTools('fx.echo')", "await searchTools('echo')"):
        assert signature in await shared.ok(code)
    assert await shared.ok("(await searchTools('echo', { server: 'fx', limit: 1 })).map(r => r.tool)") == "[ 'echo' ]"
    assert await shared.ok("(await resources.list('fx')).some(({ uri }) => uri === 'fx:rows')") == "true"
    assert await shared.ok("(await resources.read('fx', 'fx:parts'))[0]") == "'one'"


async def test_tokens_are_restored_as_data(ts, tmp_path):
    address = "neil+x@example.com"
    assert await ts.ok("console.log(address)", context={"address": address}) == "[EMAIL_1]\n"
    code = r"""
        type Only = "[EMAIL_1]";
        const object = { "[EMAIL_1]": '[EMAIL_1]', "a [EMAIL_1]"() {} };
        const found = [...Object.keys(object), object[address], `\\[EMAIL_1]${1}`, String.raw`[EMAIL_1]\n`];
        switch (address) { case "[EMAIL_1]": found.push(true ? "[EMAIL_1]" : "") }
        const source = () => "[EMAIL_1]"; // [EMAIL_1]
        console.log(JSON.stringify([...found, String(source).includes("neil")]).replaceAll(address, "?"));
    """
    assert json.loads(await ts.ok(code)) == ["?", "a ?", "?", "\\?1", "?\\n", "?", False]


async def test_packages(tmp_path, typescript):
    with running_index() as index:
        index.npm("leaf", "1.0.0")
        index.npm("leaf", "2.0.0")
        files = {
            "index.js": "Object.assign(exports, require('./data'))",
            "data.json": '{"a": 1}',
            "sub.js": "exports.b=2",
        }
        index.npm("older", files=files, type="commonjs")
        index.npm("@jsr/my__lib", "3.0.0")
        async with served(tmp_path, {"packages": index.settings}, env=NO_USER_SETTINGS) as agent:
            ts = typescript(agent)
            assert 'packages=["npm:leaf"]' in await ts.fails("import 'npm:leaf'")
            names = ["npm:leaf", "npm:older", "jsr:@my/lib"]
            assert await ts.ok("import { version } from 'npm:leaf'; version", packages=names) == "'2.0.0'"
            assert await ts.ok("import { version } from 'npm:leaf@1'; version") == "'1.0.0'"
            assert await ts.ok("import { a } from 'older'; import { b } from 'npm:older/sub'; [a, b]") == "[ 1, 2 ]"
            module = "export { version } from 'jsr:@my/lib'; export { version as leaf } from 'leaf'"
            code = "Deno.writeTextFileSync('m.ts', text); ({ ...await import('./m.ts') })"
            assert await ts.ok(code, context={"text": module}) == "{ leaf: '1.0.0', version: '3.0.0' }"
