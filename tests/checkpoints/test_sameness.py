"""A restored value behaves as it did: the same cells print the same with and without a restore between them."""

import pytest

from tests.checkpoints.corpus import CORPUS
from tests.support.restoring import assert_same_after_restoring, forked

pytestmark = pytest.mark.anyio

_ONLY_HERE = "(no serialize() for use outside this session)"
_NAMED = {"functions in polars queries": f"These came back changed: scaled {_ONLY_HERE}, query {_ONLY_HERE}."}

# Builds containers that share items and hold one another, and describes them with every identity.
_GRAPHS = """
    import random
    class Node: pass
    def build(seed):
        draw, made = random.Random(seed), []
        def value(depth):
            if made and draw.random() < 0.03: return draw.choice(made)
            if not depth or draw.random() < 0.5:
                return draw.choice([None, 7, draw.random(), draw.getrandbits(70), f"é{draw.random()}", b"ab"])
            size = draw.choice({1: [0, 2], 2: [0, 1, 3, 3, 3, 300], 3: [255, 256, 9000]}[depth])
            kind = draw.choice([list, dict, Node, tuple]) if size < 9000 else draw.choice([list, dict])
            if kind is tuple: return tuple(value(depth - 1) for _ in range(size))
            holder = kind()
            if draw.random() < 0.01: made.append(holder)
            for key in range(size):
                item = value(depth - 1 if size < 9000 else 1)
                if kind is list: holder.append(item)
                else: (holder if kind is dict else vars(holder))[f"k{key}"] = item
            return holder
        return [value(3) for _ in range(4)]
    def describe(root):
        numbers, waiting, parts = {}, [root], []
        for each in waiting:
            if type(each) not in (list, dict, Node, tuple): parts.append(each); continue
            if type(each) is not tuple and id(each) in numbers: parts.append(numbers[id(each)]); continue
            numbers[id(each)] = len(parts); parts.append(type(each).__name__)
            each = vars(each) if type(each) is Node else each
            waiting += [*each, *each.values()] if type(each) is dict else each
        return len(parts), __import__("zlib").crc32(repr(parts).encode())
    for seed in range(20): globals().update({f"g{seed}_{n}": graph for n, graph in enumerate(build(seed))})
"""


@pytest.mark.parametrize("name", CORPUS)
async def test_realistic_cells(agent, name):
    await assert_same_after_restoring(agent, *CORPUS[name], named=_NAMED.get(name, ""))


async def test_polars_without_the_libraries_that_spare_it_a_copy(agent):
    setup = """
        import sys; sys.modules["pyarrow"] = sys.modules["numpy"] = None
        import polars as pl
        frame = pl.select(n=pl.int_range(600_000)).with_columns(s=pl.format("text number {}", "n"))
        same = frame.clone()
    """
    await assert_same_after_restoring(agent, setup, "same[0, 'n'] = 5; print(frame.row(0), frame.row(-1), same.row(0))")


async def test_random_graphs_keep_every_value_and_identity(agent):
    check = "[describe([globals()[f'g{seed}_{n}'] for n in range(4)]) for seed in range(20)]"
    await assert_same_after_restoring(agent, _GRAPHS, check)


async def test_random_views_stay_on_the_same_memory(agent):
    setup = """
        import numpy as np
        draw, views = np.random.default_rng(1), []
        for size in (10, 40, 400):
            base = draw.random((size, size))
            for _ in range(60):
                start, stop = sorted(draw.integers(0, size, 2))
                view = base[start : stop + 1, :: draw.choice([1, 2, -1, -3])]
                views.append(view.T[draw.integers(view.shape[1]) :] if draw.random() < 0.5 else view)
        del base, view
    """
    check = "for n, view in enumerate(views): view += n\n[float(view.sum()) for view in views]"
    await assert_same_after_restoring(agent, setup, check)


async def test_sets_keep_their_order_now_and_after_more_changes(agent):
    setup = """
        import random
        draw = random.Random(1)
        class Tags(set): pass
        def item():
            return draw.choice([draw.randrange(999), draw.random(), f"w{draw.random()}", (1, 2**70), -1, -2])
        def worn(size):
            made = {item() for _ in range(size)}
            for each in draw.sample(list(made), len(made) // draw.choice([1, 2, 9])): made.remove(each)
            if made and draw.random() < 0.5: made.pop()
            return made
        alone = [worn(size) for size in (0, 1, 4, 5, 30, 255, 900, 30_000) for _ in range(3)]
        batched = [{"tags": worn(draw.randrange(20))} for _ in range(400)]
        frozen, own = [frozenset(worn(40)) for _ in range(20)], Tags(worn(40))
        def written(): return [*{"paid", "open", "void", "late", "held", "sent", "lost"}, *(n for n in {64, 32, 8, 0})]
    """
    check = """
        import zlib
        def digest(): return zlib.crc32(repr([alone, batched, frozen, own]).encode())
        print(digest(), written())
        for each in (*alone, *(row["tags"] for row in batched), own):
            assert all(it in each for it in list(each))
            each.update(item() for _ in range(3)); each.pop()
        print(digest())
    """
    await assert_same_after_restoring(agent, setup, check)


async def test_a_set_whose_order_comes_from_addresses_is_named(agent):
    await agent.ok("""
        class Node: pass
        nodes, lone, words = {Node() for _ in range(9)}, {Node()}, {"a", "b"}
        rows = [{"near": {Node(), Node()}} for _ in range(300)]
    """)
    async with forked(agent) as fork:
        answer = await fork.run("len(nodes), all(it in nodes for it in list(nodes))")
        assert answer.text == "(9, True)"
        assert "changed: nodes (no order in a set), rows (no order in a set)." in answer.notices


async def test_objects_in_a_cycle_are_still_found_in_the_sets_and_dictionaries_that_hold_them(agent):
    setup = """
        import dataclasses, datetime, itertools
        class Plain:
            def __init__(self, name): self.near, self.name = None, name
            def __hash__(self): return hash(self.name)
            def __eq__(self, other): return self.name == other.name
        class Defaulted(Plain): name = ""
        @dataclasses.dataclass(frozen=True, slots=True)
        class Frozen:
            name: object
            near: object = dataclasses.field(default=None, compare=False)
        class Group(set): pass
        def graph(kind, holder, size):
            nodes = [kind(it) for n in range(size) for it in (f"n{n}", (n, Frozen("a")), datetime.date(n + 1, 1, 1))]
            for start in range(0, len(nodes), 3):
                for node in (near := nodes[start : start + 3]): object.__setattr__(node, "near", holder(near))
            return nodes
        kinds = itertools.product([Plain, Defaulted, Frozen], [set, frozenset, Group, dict.fromkeys], [1, 400])
        graphs = [graph(*each) for each in kinds]; del kinds
    """
    check = """
        for nodes in graphs:
            assert all(len(node.near) == 3 and node in other.near for node in nodes for other in node.near)
            print([it.name for it in nodes[-1].near], list(getattr(nodes[0], "__dict__", ())))
    """
    await assert_same_after_restoring(agent, setup, check)


async def test_typescript_cells(agent):
    setup = """
        import { Buffer } from "node:buffer";
        const memory = new ArrayBuffer(3_000_000), bytes = new Uint8Array(memory, 8), floats = new Float64Array(memory);
        const tiny = new Uint16Array(4), tail = tiny.subarray(2), text = Buffer.from("abc");
        const rows = Array.from({ length: 50_000 }, (_, id) => ({ id })), first = rows[0];
        const frozen = Object.freeze({ a: [1] }), bare = Object.create(null);
        const live = { get now() { return 1 } }, keyed = { [Symbol("k")]: 1 };
    """
    check = """
        floats[1] = 1.1; tiny[2] = 7; first.id = -1;
        console.log(bytes[0], tail[0], text.toString("hex"), rows[0], rows.at(-1), Object.isFrozen(frozen), bare);
    """
    named = "These could not be kept: live, keyed."
    await assert_same_after_restoring(agent, setup, check, named=named, language="typescript")


async def test_typescript_properties_prototypes_and_surroundings(agent):
    setup = """
        import { basename } from "node:path";
        function Old() {}
        Old.prototype.hi = function () { return 1 };
        class Point { x() { return 0 } get y() { return 5 } }
        Point.prototype.z = function () { return 2 };
        Point.prototype.x = () => 3;
        Array.prototype.last = function () { return this.at(-1) };
        function Counted() {}
        Counted.prototype.count = 0;
        const pattern = /a/g; pattern.exec("aa");
        const tagged = Object.assign(new Map(), { tag: [1] }), bytes = Object.assign(new Uint8Array(2), { unit: "B" });
        const hidden = Object.defineProperties({}, { h: { value: tagged }, fixed: { value: 1, enumerable: true } });
        const list = Object.freeze(Object.defineProperty([1], "h", { value: 4 }));
        const fs = require("fs"), { join } = require("path"), base = basename;
        const f = (x) => x;
        const g = f, Older = Old;
        Deno.mkdirSync("d"); Deno.writeTextFileSync("d/near.cjs", "exports.near = () => 6");
        process.env.FOO = "1"; Deno.chdir("d");
        const { near } = require("./near.cjs");
    """
    check = """
        console.log(new Older().hi(), new Point().z(), new Point().x(), new Point().y, [7].last(), pattern.lastIndex);
        console.log(tagged.tag, bytes.unit, hidden.h === tagged, Object.keys(hidden), Reflect.set(hidden, "fixed", 2));
        console.log(list.h, fs.existsSync("near.cjs"), join("a", "b"), g === f, Older === Old, near());
        console.log(process.env.FOO, base(Deno.cwd()));
    """
    named = "These could not be kept: Counted."
    await assert_same_after_restoring(agent, setup, check, named=named, language="typescript")


async def test_what_an_object_comes_back_without_is_named(agent):
    setup = """
        import collections, io, threading, PIL.Image
        film = io.BytesIO(); first, *rest = (PIL.Image.new("RGB", (1, 1), it) for it in ("red", "blue"))
        first.save(film, "GIF", save_all=True, append_images=rest); film = PIL.Image.open(film)
        counts = collections.Counter("aab"); counts.lock, counts.title = threading.Lock(), "x"
        try: raise ValueError("v") from KeyError("k")
        except ValueError as caught: error = caught
    """
    named = "These came back changed: film (no other frames), counts (no attribute lock), error (no traceback)."
    await assert_same_after_restoring(agent, setup, "counts, counts.title, error.__cause__", named=named)


async def test_tables_on_duckdbs_default_connection_are_named_and_its_pending_result_is_left(agent):
    await agent.ok("""
        import duckdb, pyarrow as pa
        duckdb.sql("create table t as select 1 a; create view v as from t; create temp table passing (a int)")
        duckdb.sql("attach 'disk.db'; create table disk.kept (a int)")
        duckdb.register("frame", pa.table({"a": [1]}));
    """)
    async with forked(agent) as fork:
        named = "DuckDB table passing, DuckDB table t, DuckDB view frame, DuckDB view v."
        assert f"could not be kept: DuckDB's settings, macros and attachments, {named}" in (await fork.run("")).notices
    for start, finish in [
        ("duckdb.execute('from range(500000)').fetchone()", "len(duckdb.fetchall()) + 1"),
        ("reader = duckdb.sql('from range(500000)').to_arrow_reader(1000)", "len(reader.read_all())"),
    ]:
        await agent.ok(start)
        async with forked(agent) as fork:
            notices = (await fork.run("")).notices
            assert "DuckDB view v" in notices and ("passing" in notices or "any temporary tables" in notices)
        assert await agent.ok(finish) == "500000"


async def test_saving_opens_no_duckdb_connection_for_a_session_that_uses_none(agent):
    await agent.ok("""
        import duckdb
        asked = []; vars(duckdb)["default_" + "connection"] = lambda: asked.append(1)
        duckdb.connect().close()
    """)
    await agent.saved(1)
    assert await agent.ok("asked") == "[]"


async def test_an_array_on_a_mapped_file_is_named(agent):
    await agent.ok("import numpy as np; mapped = np.memmap('f', mode='w+', shape=9); plain = np.asarray(mapped)")
    async with forked(agent) as fork:
        assert "could not be kept: mapped, plain." in (await fork.run("")).notices
