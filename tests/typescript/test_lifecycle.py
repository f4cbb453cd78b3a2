"""TypeScript variables in a listing, and in another kernel."""

from dataclasses import replace

import pytest

pytestmark = pytest.mark.anyio

_VARIABLES = """
    import { join } from "node:path";
    import * as os from "node:os";
    const rows = Array.from({ length: 100_000 }, (_, id) => ({ id, name: "name " + id })), same = rows[0];
    const mixed = new Map([["a", { when: new Date(5), id: 2n ** 70n, bytes: Uint8Array.of(1), set: new Set([1]) }]]);
    class A { static of() { return new this() } get v() { return rows.length } }
    class C extends A {}
    async function total(n: number) { for (const row of rows) n += await row.id; return n }
    const twice = (n: number) => n * URL;
    const URL = 2;
    const echo = tools.fx.echo;
    const address = () => "[EMAIL_1]";
    const instance = new C(), counter = ((n) => () => n++)(0), nested = { promise: Promise.resolve() };
"""


async def test_status_lists_the_variables(ts):
    await ts.ok("const rows = [1, 2], seen = new Set([1]); function f() {}; import * as os from 'node:os'")
    status = (await ts.manage("status")).text
    for row in ("rows: Array, length 2", "seen: Set, size 1", "f: function", "os: module"):
        assert row in status
    assert "tools" not in status.partition("TypeScript variables")[2]


async def test_a_fork_has_them_and_names_those_that_it_lacks(ts):
    await ts.ok("'ann@example.com'")
    await ts.ok(_VARIABLES)
    forked = await ts.manage("fork")
    fork = replace(ts, session=forked.meta["session"])
    answer = await fork.run("""[
        join("a", "b"), typeof os.EOL, same === rows[0], mixed.get("a"), C.of().v, await total(0), twice(2),
        await echo({ text: "e" }), address().length, typeof instance, typeof counter, typeof nested,
    ].map((value) => Deno.inspect(value, { breakLength: 200 })).join(" ")""")
    assert answer.text.replace('"', "") == (
        "'a/b string true { when: 1970-01-01T00:00:00.005Z, id: 1180591620717411303424n, bytes: Uint8Array(1) [ 1 ], "
        "set: Set(1) { 1 } } 100000 4999950000 4 e 15 undefined undefined undefined'"
    )
    assert all(name in forked.text + forked.notices + answer.notices for name in ("instance", "counter", "nested"))
    again = replace(ts, session=(await fork.manage("fork")).meta["session"])
    assert await again.ok("twice(C.of().v)") == "200000"
    for session in (fork, again):
        await session.manage("close")
