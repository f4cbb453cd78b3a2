"""What a TypeScript cell means."""

import base64
import json

import psutil
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.support.agent import is_running, served, until

pytestmark = pytest.mark.anyio

NOTHING = "(no output)"


@pytest.mark.parametrize(
    ("code", "text"),
    [
        ("const n: number = await Promise.resolve(2); n + 1", "3"),
        ("interface A { a: 1 }; type B<T> = T[]; enum E { X = 4 }; E.X satisfies number", "4"),
        ("class P { constructor(private x: number) {} get y() { return this.x } }\nnew P(5).y", "5"),
        ("namespace N { export const a = 6 }\nN.a", "6"),
        ("export const e = 1; export default function g() { return 7 }; export { e as h }; g()", "7"),
        ("export class Q { static a() { return 1 } }\nexport async function k() {}\nQ.a()", "1"),
        ("async function main() { return 8 }\nmain()", "8"),
        ("const a = 1, b = 2;\nreturn { a, b }", "{ a: 1, b: 2 }"),
        ("{ a: 1 }", "{ a: 1 }"),
        ("1 + 1 // the end", "2"),
        ("#!/usr/bin/env deno\r\n1 +\r\n2", "3"),
        ("[1, 2]\n  // double\n  .map((n) => n * 2) // them\n  .join()", "'2,4'"),
        ("function z() {}\n[1].length", "1"),
        ("let j = 0; do j++; while (j < 3)\nj", "3"),
        ("let t = 0; up: for (const i of [1, 2]) for (;;) { t += i; continue up }\nt", "3"),
        ("let u = 0; if (u) for (const i of [1]) u = 5; else u = 6; u", "6"),
        ("const o = { for(x) { return x }, while(x) { return x }, catch(x) { return x }, import(x) { return x } };"
         "o.for(1) + o.while(1) + o.catch(1) + o.import(1) + Symbol.for('a').description", "'4a'"),
        ("class K { for(x) { return x } while(x) { return x } await(x) { return x } }; new K().while(2)", "2"),
        ("""const r = /["'`{(]/g; let q = 4; `${q++ / 2}${`/${"}"}`}` + "'{".replace(r, "!")""", "'2/}!!'"),
        ("if (true) /[)]/.test(')'); await 1 + await 2 * -await 3", "-5"),
        ("const p = { f: async () => ({ v: 2 }) }; [(await p.f()).v, await p?.f().then(x => x.v) in [0, 0, 0]]",
         "[ 2, true ]"),
        ("let s = 0; for await (const v of (async function* () { yield 1; yield 2 })()) s += v; s", "3"),
        ("[null].map(x => x ?? 1).map(x => y => x + y)[0](1)", "2"),
        ("String((n) => { for (;;) return n }).includes('kernel')", "false"),
        ("const name = 'a', location = 'b', closed = 'c', navigator = 'd'; name + location + closed + navigator",
         "'abcd'"),
        ("""import { join as j2, type ParsedPath } from "node:path"\nimport * as os from 'node:os'\nj2("a", os.EOL)""",
         "a/\n"),
        ("""import type { X } from "nowhere"; import P2, { sep, ParsedPath } from "path"; P2.sep + sep""", "'//'"),
        ("""basename("a/b");\nimport {\n  basename, // it's hoisted\n} from "node:path";""", "'b'"),
        ("""`import a from "b"`.length /* import c from "d" */""", "17"),
        ("""[(await import("node:path")).sep, require("node:path").sep, import.meta.main]""", "[ '/', '/', true ]"),
        ("{ using held = { [Symbol.dispose]() { console.log('out') } }; console.log('in') }", "in\nout\n"),
        *((code, NOTHING) for code in ("", "// no", "1; const v = 2", "let w; w = 2", "for (const i of [1]) i")),
        ("Array(150).fill(7)", f"[ {', '.join(['7'] * 150)} ]"),
        ("console.log({ a: { b: { c: { d: { e: 'é😀' } } } } })", "{ a: { b: { c: { d: { e: 'é😀' } } } } }\n"),
    ],
)  # fmt: skip
async def test_the_language(shared, code, text):
    assert await shared.ok(code) == text


async def test_a_name_can_be_declared_again_in_any_way(ts):
    await ts.ok("function read() { return x }")
    for number, code in enumerate(
        ["const x = 0", "let x = 1", "var x = 2", "const { x } = { x: 3 }", "class x { static toString = () => '4' }"]
    ):
        await ts.ok(code)
        assert await ts.ok("+`${read()}`") == str(number)
    assert await ts.ok("function x() {}; typeof read()") == "'function'"
    assert await ts.ok("import { sep as x } from 'node:path'; read()") == "'/'"
    assert await ts.ok("let y = 1, x, z; [read(), y]") == "[ undefined, 1 ]"
    await ts.fails("const broken = JSON.parse('')")
    assert await ts.ok("const broken = 1; broken") == "1"


async def test_a_built_in_name_can_be_declared_without_harm_to_the_kernel(ts):
    await ts.ok("""
        const URL = 1, { a: JSON, b: [Promise = 3] } = { a: 2, b: [] };
        async function process(n: number) { return n + URL }
        class Error { URL = URL; static process() { return 5 } get JSON() { return JSON } }
        import { sep as Buffer } from "node:path";
    """)
    code = """
        function inner() { let a, URL = 7;
            const { JSON = 0, Promise: b } = { JSON: 8, Promise }; return [URL, JSON, b] }
        const object = { URL, JSON: true ? JSON : 0, process() { return 6 }, get Error() { return Error } };
        console.log(await process(3), new Error(), new Error().JSON, Error.process(), object.process(), inner());
        [object.URL, object.JSON, typeof object.Error, Buffer, Map, require("node:path").sep,
            await tools.fx.mirror({ URL })]
    """
    assert await ts.ok(code, context={"Map": 9}) == (
        "4 Error$ { URL: 1 } 2 5 6 [ 7, 8, 3 ]\n[ 1, 2, 'function', '/', 9, '/', { URL: 1 } ]"
    )
    assert "inside a block" in await ts.fails("using held = null")


async def test_errors_quote_the_cells_own_lines(ts):
    await ts.ok("enum E { A }\n\nfunction f(n: number) {\n  for (;;) throw new RangeError('bad');\n}")
    assert (await ts.fails("type T = 1;\nawait 1;\n[1]\n  .map((n) =>\n    f(n));")).splitlines() == [
        "RangeError: bad",
        "    at f (<cell-1>:4)",
        "        for (;;) throw new RangeError('bad');",
        "    at <cell-2>:5",
        "        f(n));",
        "    at <cell-2>:4",
        "        .map((n) =>",
    ]
    assert "SyntaxError: Expression expected\n    at <cell-3>:2" in await ts.fails("console.log(1)\nlet a = ;")
    assert await ts.fails("throw { code: 7 }") == "Uncaught { code: 7 }"
    assert await ts.fails("await Promise.reject(null)") == "Uncaught null"
    assert "no export named nothing" in await ts.fails("import { nothing } from 'node:path'; nothing()")
    await ts.fails("throw Object.defineProperty(new Error(), 'message', { get() { throw 1 } })")


async def test_an_error_that_nothing_catches_is_shown_and_ends_nothing(shared):
    text = await shared.ok("""
        setTimeout(() => { throw new Error("late") });
        await new Promise((resolve) => setTimeout(resolve, 9));
        Promise.reject(5);
        1
    """)
    assert text.startswith("Uncaught Error: late") and text.endswith("Uncaught 5\n1")


async def test_output_keeps_its_order_and_its_end(shared):
    code = """
        console.log("a"); console.error("b"); process.stdout.write("c\\n");
        new Deno.Command("echo", { args: ["d"], stdout: "inherit" }).outputSync();
        console.group(); console.log("%s", "e"); console.groupEnd();
        6
    """
    assert await shared.ok(code) == "a\nb\nc\nd\n  e\n6"
    flood = "process.stdout.write('x\\n'.repeat(300_000)); for (let n = 0; n < 30_000; n++) console.log('y'); 'end'"
    assert (await shared.ok(flood)).endswith("y\ny\n'end'")
    assert (await shared.ok("'z\\n'.repeat(600_000) + 'end'")).endswith("z\nend\n")


async def test_pictures(shared):
    picture = b"\x89PNG\r\n\x1a\n" + bytes(20)
    answer = await shared.run("display(Uint8Array.from(bytes)); display([1])", context={"bytes": list(picture)})
    assert answer.text == "[ 1 ]\n" and [base64.b64decode(image.data) for image in answer.images] == [picture]


_JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**70), 2**70) | st.text("a\"'`\\${}\n\u2028é😀"),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["a", "__proto__", "b c"]), inner),
)


@settings(max_examples=50, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(value=_JSON)
async def test_context_is_data(shared, value):
    code = "console.log([...new TextEncoder().encode(JSON.stringify(value))].map(n => 'x' + n.toString(16)).join(''))"
    text = await shared.ok(code, context={"value": value})
    assert json.loads(bytes(int(part, 16) for part in text.split("x")[1:])) == value


async def test_a_workspace_module_is_loaded_again_when_it_changes(ts):
    await ts.ok(
        """open('m.ts', 'w').write('export { default } from "./d.json" with { type: "json" }')""", language="python"
    )
    for value in ("1", "22"):
        await ts.ok(f"open('d.json', 'w').write('{value}')", language="python")
        assert await ts.ok("import data from './d.json' with { type: 'json' }; data") == value
    assert await ts.ok("import again from './m.ts'; again") == "22"


async def test_an_exit_loses_the_variables_and_says_so(ts):
    answer = await ts.run("const x = 1; console.log('bye'); Deno.exit(3)")
    assert (answer.text, answer.outcome) == ("bye\n", ("died", "lost")) and "code 3" in answer.notices
    assert await ts.ok("typeof x") == "'undefined'"


async def test_without_a_sandbox(tmp_path, typescript):
    async with served(tmp_path, flags=["--no-sandbox"]) as agent:
        ts = typescript(agent)
        assert await ts.ok("const x: number = 1; console.log(x); x + 1") == "1\n2"
        assert (await ts.run("while (x);", timeout=0.3)).outcome == ("timeout", "kept")
        assert (await ts.run("Deno.exit(3)")).outcome[0] == "died"


async def test_a_busy_unconfined_kernel_does_not_outlive_its_gateway(tmp_path, typescript):
    async with served(tmp_path, flags=["--no-sandbox"]) as agent:
        busy = "setTimeout(() => { for (const end = Date.now() + 40_000; Date.now() < end;); }, 200); Deno.pid"
        kernel = psutil.Process(int(await typescript(agent).ok(busy)))
        await until(lambda: kernel.status() == psutil.STATUS_RUNNING)
        agent.process.kill()
    await until(lambda: not is_running(kernel))


async def test_it_can_be_turned_off(tmp_path, typescript):
    async with served(tmp_path, {"runtimes": {"languages": ["python"]}}) as agent:
        answer = await typescript(agent).run("1")
        assert answer.is_error and "runtimes.languages" in answer.text


async def test_the_keys_of_context_are_checked_as_typescript_names(ts):
    assert await ts.ok("from + $lambda", context={"from": 1, "$lambda": 2}) == "3"
    assert "'var' is not a valid name" in (await ts.run("1", context={"var": 1})).text
