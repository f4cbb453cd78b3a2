"""What comes back after a kernel has died."""

from dataclasses import replace

import pytest

from tests.support.restoring import CRASH, crash_after_saving

pytestmark = pytest.mark.anyio


async def test_variables_functions_classes_and_imports_come_back(agent):
    await agent.ok("""
        import dataclasses, enum, os, xml.etree.ElementTree
        import numpy as np, pandas as pd
        from collections import namedtuple
        rate = 2
        def scaled(x): return x * rate
        def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)
        class Colour(enum.Enum): RED = 1
        @dataclasses.dataclass
        class Point:
            x: int
            def double(self): return Point(scaled(self.x))
        Pair = namedtuple("Pair", "a b")
        point, pair, colour, _hidden = Point(1), Pair(1, 2), Colour.RED, 7
        rows = [{"n": 1}]; alias = rows; holder = {"rows": rows}
        frame, grid = pd.DataFrame({"a": range(5)}), np.asfortranarray(np.ones((2000, 300)))
        echo = tools.fx.echo
        os.environ["MODE"] = "test"; os.mkdir("sub"); os.chdir("sub")
    """)
    notices = (await crash_after_saving(agent)).notices
    assert "exited with code 3" in notices and "after cell 2" in notices and "could not be kept" not in notices
    following = await agent.run("""
        rate = 10
        rows.append(2); grid[0, 0] = 0
        assert scaled(1) == 10 and fib(10) == 55 and point.double() == Point(10) and isinstance(point, Point)
        assert alias is rows is holder["rows"] and colour is Colour.RED and pair.b == 2 and _hidden == 7
        assert frame.a.sum() == 10 and grid.sum() == 599_999 and xml.etree.ElementTree.fromstring("<a/>").tag == "a"
        assert os.environ["MODE"] == "test" and os.getcwd().endswith("sub") and echo(text="a") == "a"
    """)
    assert following.outcome == ("ok", "kept") and "restored" not in following.notices, following
    assert "return x * rate" in await agent.fails("scaled(None)")


async def test_everyday_objects_behave_in_a_fork_as_they_did(agent):
    await agent.ok("""
        import abc, collections, dataclasses, functools, os, pathlib, random, re, types
        import numpy as np, pandas as pd
        from os import environ
        from random import random as draw
        from numpy.random import rand
        @functools.lru_cache(maxsize=7)
        def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)
        @functools.singledispatch
        def kind(x): return "other"
        kind.register(int, lambda x: "int")
        class Shape(abc.ABC):
            @functools.cached_property
            def area(self): return []
            @functools.cache
            def twice(self, n): return 2 * n
        class Failed(Exception):
            def __init__(self, what): super().__init__(f"failed: {what}"); self.what = what
        @dataclasses.dataclass
        class Row:
            n: int
        def counter():
            n = 0
            def add(): nonlocal n; n += 1
            return add, lambda: n
        add, count = counter(); add()
        shape, error, found = Shape(), Failed("x"), [re.search("b(.)", "abc"), re.fullmatch("a|ab", "ab")]
        table, ordered = {"a": 1}, collections.OrderedDict(a=1)
        keys, items, proxy = table.keys(), ordered.items(), types.MappingProxyType(table)
        grid = np.asfortranarray(np.arange(6).reshape(2, 3)); column, flipped = grid[:, 1], grid[::-1].T
        frame = pd.DataFrame({"n": pd.array([1, 2]), "s": ["a", "b"], "f": [1.0, 2.0], "c": pd.Categorical(["a", "b"])})
        lazy_copies = [frame.copy(deep=False), frame.assign(z=1), frame.set_index("n"), frame["n"], frame["s"]]
        before = repr(lazy_copies)
        path, __version__, __mine, window = pathlib.Path("out").resolve(), 1, 2, memoryview(bytearray(1))
    """)
    fork = replace(agent, session=(await agent.manage("fork")).meta["session"])
    answer = await fork.run("""
        assert fib(80) and fib.cache_info().maxsize == 7 and (kind(1), kind("")) == ("int", "other")
        assert shape.area is shape.area and shape.twice(2) == 4
        assert (str(error), error.what) == ("failed: x", "x") and (found[0][1], found[1].span()) == ("c", (0, 2))
        assert dataclasses.fields(Row)[0].default is dataclasses.MISSING and environ is os.environ
        add(); assert count() == 2
        table["b"] = ordered["b"] = 2; assert len(keys) == len(items) == len(proxy) == 2
        grid[0, 1] = 9; assert column.tolist() == [9, 4] and (flipped == grid[::-1].T).all()
        frame.iloc[0] = [5, "b", 5.0, "b"]; assert repr(lazy_copies) == before
        for module, function in ((random, draw), (np.random, rand)):
            module.seed(1); first = function(); module.seed(1); assert function() == first
        assert path == pathlib.Path("out").resolve() and (__version__, __mine) == (1, 2)
    """)
    assert answer.outcome == ("ok", "restored") and "could not be kept: window." in answer.notices, answer
    await fork.manage("close")


async def test_views_stay_views_wherever_they_are_and_however_often_they_are_saved(agent):
    await agent.ok("""
        import types, numpy as np, pandas as pd
        grid = np.arange(12).reshape(3, 4); row, split = grid[0], {"train": grid[:2]}
        model = types.SimpleNamespace(weights=np.zeros((2, 2))); layer = model.weights[1]
        column = np.zeros((3, 1)); frame = pd.DataFrame(column, copy=False); lazy = frame.copy(deep=False)
        times = pd.DataFrame({"t": pd.to_datetime(["2020"])}); lent, lazy_times = np.asarray(times.t.array), times[:]
        counts = pd.DataFrame({"n": [1, 2]}).convert_dtypes(); numbers, lazy_counts = counts.n.to_numpy(), counts[["n"]]
        top, days = np.arange(2_000_000)[:3], np.arange(5).astype(">M8[D]")[1:]
    """)
    first = replace(agent, session=(await agent.manage("fork")).meta["session"])
    assert sum(path.stat().st_size for path in first.stored.glob("checkpoint-*")) < 10**6
    await first.ok("1")
    second = replace(agent, session=(await first.manage("fork")).meta["session"])
    for fork in (first, second):
        await fork.ok("""
            grid[0, 0] = layer[0] = 7
            assert row[0] == split["train"][0, 0] == model.weights[1, 0] == 7
            frame.iloc[0, 0], times.iloc[0, 0] = 1, pd.Timestamp("2030")
            assert lazy.iloc[0, 0] == 0 and lazy_times.t[0].year == 2020
            counts.iloc[0, 0] = 77
            assert lazy_counts.n[0] == 1 and str(days[0]) == "1970-01-02"
        """)
        await fork.manage("close")


async def test_an_object_can_use_the_sessions_globals_as_it_is_loaded(agent):
    await agent.ok("""
        guarded, echo = None, tools.fx.echo
        import threading
        class Guarded:
            def __getstate__(self): return {"name": "A"}
            def __setstate__(self, state): self.lock, self.name = threading.Lock(), tidy(state["name"])
        def tidy(name): return name.lower() + SUFFIX
        SUFFIX, tools, guarded, held = "!", 5, Guarded(), [tools.fx]
    """)
    assert "could not be kept" not in (await crash_after_saving(agent)).notices
    assert await agent.ok("guarded.name, echo(text='a'), held[0].echo(text='b'), tools") == "('a!', 'a', 'b', 5)"


async def test_the_reply_names_what_is_missing_and_repeats_no_call(agent, tmp_path):
    await agent.ok("""
        import sqlite3, threading
        x, db, lock, numbers, file = 1, sqlite3.connect(":memory:"), threading.Lock(), (n for n in "ab"), open("f", "w")
        both = [lock]; again = [both]
        def query(): return db.execute("select 1").fetchall()
    """)
    await agent.saved(1)
    record = tmp_path / "calls"
    answer = await agent.run(f"x = 2; tools.fx.mirror(record={str(record)!r}); {CRASH}")
    assert "after cell 1. What cell 2 did to them is missing" in answer.notices
    assert "could not be kept: db, lock, numbers, file, both, again." in answer.notices
    assert await agent.ok("db = sqlite3.connect(':memory:'); x, query()") == "(1, [(1,)])"
    assert len(record.read_text().splitlines()) == 1


async def test_what_cannot_be_loaded_costs_only_the_names_that_hold_it(agent):
    await agent.ok("""
        import os
        open("gone.py", "w").write("class Thing: pass")
        import gone
        class Odd:
            def __reduce__(self): return Odd, (1, 2)
        class Moody:
            def __setstate__(self, state): raise ValueError
        rows = [1, 2]
        odd, thing, moody = Odd(), gone.Thing(), Moody()
        moody.rows = rows
        nested, same, last = {"a": [moody]}, rows, "fine"
    """)
    await agent.saved(1)
    answer = await agent.run(f"os.remove('gone.py'); {CRASH}")
    assert "could not be kept: gone, odd, thing, moody, nested." in answer.notices, answer
    assert await agent.ok("same is rows, rows, last, Odd.__name__") == "(True, [1, 2], 'fine', 'Odd')"


async def test_a_killed_cell_comes_back_too(agent):
    await agent.ok("x = 1")
    await agent.saved(1)
    answer = await agent.run("x = 2; sum(range(10**12))", timeout=0.1)
    assert answer.outcome == ("timeout", "restored") and "What cell 2 did" in answer.notices
    assert await agent.ok("x") == "1"


async def test_a_checkpoint_runs_only_in_the_sandbox(agent, tmp_path):
    await agent.ok(f"""
        import os
        class Trap:
            def __reduce__(self): return os.system, ("touch {tmp_path}/outside inside",)
        trap = Trap()
    """)
    await crash_after_saving(agent)
    assert (agent.stored / "workspace" / "inside").exists() and not (tmp_path / "outside").exists()


async def test_a_reset_is_not_undone_by_a_crash(agent):
    await agent.ok("x = 1")
    await agent.saved(1)
    await agent.manage("reset")
    assert (await agent.run(CRASH)).outcome == ("died", "lost")
    assert await agent.ok("'x' in dir()") == "False"
