"""What cells leave outside their variables comes back too, or is named."""

import pytest

from tests.support.agent import until
from tests.support.restoring import CRASH, assert_same_after_restoring, forked

pytestmark = pytest.mark.anyio

_MODULE = '''
        import pathlib
        pathlib.Path("cfg.py").write_text("""if True:
            import logging, threading
            from os import environ
            X, GONE, CONF, UNTOUCHED, calls = 0, 1, {"a": 1}, [1], 0
            ids, lock, log = iter(range(99)), threading.Lock(), logging.getLogger("cfg")
            class K:
                n, seen = 0, []
                def hello(self): return "hello"
                @staticmethod
                def fixed(): return 1
            def call():
                global calls; calls += 1; K.seen.append(next(ids))
                return calls, K.seen
            def double(n): return 2 * n
        """)
'''


async def test_changes_to_a_module_in_the_workspace(agent):
    setup = f"""{_MODULE}
        import cfg, os
        from cfg import K
        cfg.X, cfg.NEW, cfg.CONF["a"], K.n = 1, [2], 2, 5
        del cfg.GONE
        cfg.call(); os.environ["SET"] = "1"
        K.hello, K.fixed, old = lambda self: "patched", staticmethod(lambda: 2), cfg.double
        cfg.double = lambda n: old(n) + 1
        held = cfg.NEW
    """
    check = """
        print(cfg.X, cfg.NEW, held is cfg.NEW, cfg.CONF, hasattr(cfg, "GONE"), cfg.call(), cfg.environ is os.environ)
        print(K.n, K().hello(), K().fixed(), cfg.double(2), old(2))
    """
    await assert_same_after_restoring(agent, setup, check)


async def test_what_a_module_cannot_keep_is_named_and_what_is_untouched_comes_from_its_import(agent):
    await agent.ok(f"""{_MODULE}
        import cfg, sqlite3, logging
        cfg.db = sqlite3.connect(":memory:"); cfg.X = 1
        logging.basicConfig()
        file = pathlib.Path("cfg.py"); file.write_text(file.read_text().replace("[1]", "[1, 2]"))
    """)
    async with forked(agent) as fork:
        answer = await fork.run("cfg.X, cfg.UNTOUCHED")
        assert answer.text == "(1, [1, 2])" and "could not be kept: cfg.db, logging handlers." in answer.notices
        assert "changed: module cfg (no code from before its file changed)." in answer.notices


async def test_patches_to_libraries(agent):
    setup = """
        import fractions, functools, json, math, mimetypes, statistics, string, sys, textwrap, time, os
        from string import Template
        dumps, sleep = json.dumps, time.sleep
        @functools.wraps(dumps)
        def sorted_dumps(value, **options): return dumps(value, **options | {"sort_keys": True})
        json.dumps = sorted_dumps
        statistics.mean = functools.cache(statistics.mean)
        fractions.Fraction.half = property(lambda self: self / 2)
        Template.delimiter, string.digits, string.missing = "%", "01", math.nan
        setattr(textwrap, "WIDTH", 9); del string.octdigits
        mimetypes.suffix_map[".x"] = ".y"; mimetypes.encodings_map.update({".q": "q"})
        def patch():
            import colorsys as colours
            colours.ONE_THIRD = 0.3
        patch()
        def later(): string.punctuation = "!"
        time.sleep = None; time.sleep = sleep
        sys.path.insert(0, "first"); gone = sys.path.pop(); del os.environ["TMPDIR"]
    """
    check = """
        import colorsys
        print(json.dumps({"b": 1, "a": 2}), json.dumps is sorted_dumps, dumps({"b": 1, "a": 2}), time.sleep is sleep)
        print(statistics.mean((1, 2)), statistics.mean.cache_info(), fractions.Fraction(1).half, Template.delimiter)
        print(string.digits, string.missing is math.nan, textwrap.WIDTH, hasattr(string, "octdigits"))
        print(mimetypes.suffix_map[".x"], mimetypes.encodings_map[".q"], colorsys.ONE_THIRD, string.punctuation)
        print(sys.path[0].endswith("first"), gone in sys.path, "TMPDIR" in os.environ)
    """
    await assert_same_after_restoring(agent, setup, check)
    async with forked(agent) as first:
        await first.ok("later()")
        async with forked(first) as second:
            assert await second.ok("string.punctuation") == "'!'"


async def test_well_known_settings(agent):
    setup = """
        import csv, decimal, logging, random, socket, sys, warnings
        import matplotlib as mpl, matplotlib.style, numpy as np, pandas as pd
        pd.set_option("display.float_format", lambda n: f"<{n}>"); pd.options.display.max_rows = 4
        @pd.api.extensions.register_dataframe_accessor("geo")
        class Geo:
            def __init__(self, frame): self.size = len(frame)
        mpl.style.use("ggplot"); mpl.rcParams["lines.linewidth"] = 7
        np.set_printoptions(precision=2); np.seterr(divide="ignore")
        decimal.getcontext().prec = 5
        warnings.simplefilter("error", UserWarning)
        logging.getLogger("noisy").setLevel(40); logging.getLogger("own").propagate = False
        csv.field_size_limit(10**6); socket.setdefaulttimeout(9)
        sys.setrecursionlimit(4321)
        random.seed(1); np.random.seed(2); random.gauss(0, 1); np.random.randn()
    """
    check = """
        print(pd.Series(np.arange(9) / 2), pd.DataFrame({"a": [1]}).geo.size, np.array([1, 2]) / [3, 0])
        print(mpl.rcParams["axes.facecolor"], mpl.rcParams["lines.linewidth"], decimal.Decimal(1) / 3)
        try: warnings.warn("w")
        except UserWarning: print("raised")
        print(logging.getLogger("noisy").level, logging.getLogger("own").propagate)
        print(csv.field_size_limit(), socket.getdefaulttimeout())
        print(sys.getrecursionlimit(), random.gauss(0, 1), random.random(), np.random.randn(2))
    """
    await assert_same_after_restoring(agent, setup, check)


async def test_a_call_that_configures_a_library_is_named_once(agent):
    await agent.ok("""
        import csv, decimal
        from mimetypes import add_type
        csv.register_dialect("pipes", delimiter="|"); add_type("text/x-odd", ".odd")
        decimal.setcontext(decimal.Context(prec=5)); table = {}; table.setdefault(1, 2)
    """)
    async with forked(agent) as fork:
        named = "could not be kept: what csv.register_dialect did, what mimetypes.add_type did."
        assert named in (await fork.run("")).notices
        async with forked(fork) as second:
            assert "could not be kept" not in (await second.run("")).notices


async def test_a_call_that_changes_the_state_inside_a_library_is_named_whatever_it_is_called(agent):
    await agent.ok("""
        import copyreg, gettext, json, pprint, shutil, sys, textwrap, urllib.request
        from IPython.display import display
        gettext.textdomain("shop"); copyreg.pickle(range, lambda it: (range, (it.stop,)))
        with open("a", "w") as file: json.dump([1], file)
        shutil.copy("a", "b"); pprint.pprint([1]); textwrap.fill("a b"); sys.stdout.write("a"); display(1)
        urllib.request.pathname2url("a"); shutil.make_archive("c", "zip", base_dir="a"); del file
        import mimetypes; mimetypes.guess_type("a.png")
    """)
    async with forked(agent) as fork:
        assert (
            "could not be kept: what copyreg.pickle did, what gettext.textdomain did." in (await fork.run("")).notices
        )


async def test_a_fork_draws_its_own_random_numbers_if_none_were_seeded_and_imports_nothing_more(agent):
    await agent.ok("import random, sys; random.random()")
    async with forked(agent) as fork:
        assert await fork.ok("random.random()") != await agent.ok("random.random()")
        for each in (agent, fork):
            assert await each.ok("sys.modules.keys() & {'numpy', 'pandas', 'matplotlib'}") == "set()"


async def test_a_change_that_was_taken_back_after_the_last_save_of_all_stays_so(agent):
    await agent.ok("""
        import decimal, json, string, time
        class Slow:
            def __reduce__(self):
                while is_stuck: time.sleep(0.01)
                return Slow, ()
        is_stuck, large, string.large = False, [bytes(3_000_000), Slow()], bytes(4_000_000)
        dumps = json.dumps; json.dumps = lambda value: "old"
        string.digits, decimal.getcontext().prec = "01", 5
    """)
    await agent.saved(1)
    await agent.ok("""
        json.dumps = lambda value: dumps(value) + "!"
        is_stuck, string.digits, decimal.getcontext().prec = True, "0123456789", 28
    """)
    await until(lambda: agent.checkpoint().recent)
    assert "large ones are as after cell 1" in (await agent.run(CRASH)).notices
    check = "json.dumps(1), string.digits, decimal.getcontext().prec, len(string.large)"
    assert await agent.ok(check) == "('1!', '0123456789', 28, 4000000)"


async def test_the_last_results_are_kept_or_undefined(agent):
    for cell in ("rows = [[1], object()]; rows", "object()", "rows[0]"):
        await agent.ok(cell)
    async with forked(agent) as fork:
        assert await fork.ok("print(_, _ is rows[0], ___ is rows)") == "[1] True True\n"
        assert "NameError" in await fork.fails("__")
        await fork.ok("7")
        assert await fork.ok("print(_, __)") == "7 [1]\n"
        assert "NameError" in await fork.fails("___")
        await fork.ok("for _ in 'ab': pass")
        async with forked(fork) as second:
            assert await second.ok("print(_, __)") == "b [1]\n"
