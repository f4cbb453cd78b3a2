"""Pairs of cells: one that makes values, and one that uses them and prints all that a restore could change."""

CORPUS = {
    "enums": (
        """
        import datetime, enum
        class Planet(enum.Enum):
            EARTH = (5.97, 6.37); TERRA = (5.97, 6.37); MARS = (0.64, 3.39)
            def __init__(self, mass, radius): self.mass, self.radius = mass, radius
            @property
            def density(self): return round(self.mass / self.radius**3, 4)
        class Code(int, enum.Enum):
            def __new__(cls, value, label):
                member = int.__new__(cls, value); member._value_, member.label = value, label
                return member
            OK = 200, "fine"; GONE = 410, "gone"
        class Mode(enum.Flag): R = 1; W = 2; RW = 3; X = 4
        class Tag(enum.StrEnum): A = enum.auto()
        Made = enum.IntEnum("Made", "one two")
        Planet.MARS.visits = ["Viking"]
        held, mode = {Planet.EARTH: Code.GONE}, Mode.R | Mode.X
        """,
        """
        print(list(Planet), Planet.__members__, Planet.TERRA is Planet.EARTH, Planet.MARS.visits, Planet.MARS.density)
        print(held[Planet((5.97, 6.37))].label, Code(200).label, Code.OK + 1, Code["GONE"], Tag("a") + "b", Made(2))
        print(mode, mode is Mode(5), ~mode, Mode.RW, list(Mode), Mode(6), Planet.EARTH.name)
        """,
    ),
    "unevaluated expressions": (
        """
        import sympy as sp
        x, f = sp.Symbol("x", positive=True), sp.Function("f")
        forms = [
            sp.factor(2 * x + 2), sp.together(x / 2 + sp.S.Half), sp.factorint(360, visual=True), sp.Poly(x**2 + 1),
            sp.Eq(x, x, evaluate=False), sp.Add(x, x, evaluate=False), sp.Integral(sp.sin(x), (x, 0, sp.pi)),
            sp.Matrix([[x, 2 * x]]), sp.ImmutableMatrix([[x + 1]]), sp.Piecewise((x, x > 1), (0, True)),
            sp.Interval(0, x) | sp.FiniteSet(-1), sp.series(sp.exp(x), x, 0, 3), sp.Lambda(x, x / 3), (x > 1) & (x < 3),
            sp.Poly(x**2 + 2, modulus=3), sp.Poly(x + 1, domain="QQ"), sp.Poly(x * sp.Symbol("y"), x),
            sp.Poly(x + 0.5), sp.PurePoly(x + sp.I), sp.Poly(x + sp.sin(1)),
        ]
        """,
        "print(forms, list(map(sp.srepr, forms)), forms[0].expand(), forms[6].doit(), forms[5] - x)",
    ),
    "class hooks": (
        """
        import abc, dataclasses, pydantic, typing
        made = []
        class Plugin:
            registry = {}
            def __init_subclass__(cls, *, key): Plugin.registry[key] = cls; cls.key = key; made.append(key)
        class Csv(Plugin, key="csv"): pass
        class Meta(type):
            def __new__(meta, name, bases, names):
                made.append(names["table"]); return super().__new__(meta, name, bases, names)
        class Model(metaclass=Meta): table = "models"
        @dataclasses.dataclass(slots=True, frozen=True)
        class Point: x: int
        class Slotted:
            __slots__ = ("a", "__b")
            class Inner: pass
        T = typing.TypeVar("T")
        class Box(typing.Generic[T], abc.ABC): pass
        class Row(typing.NamedTuple): n: int = 1
        class Shape(typing.TypedDict): n: int
        class Plain: x: int; y: list[Point] = []
        class Sized(typing.Protocol):
            def size(self): ...
        class User(pydantic.BaseModel): name: str = "a"
        user = User()
        point, slotted, row = Point(1), Slotted(), Row(); slotted.a = 1
        """,
        """
        class Json(Plugin, key="json"): pass
        class Child(Model): table = "children"
        print(made, Plugin.registry, Plugin.registry["csv"] is Csv, Csv.key, type(Model), Slotted.Inner, Box[int])
        print(user, User(name="b").model_dump(), isinstance(user, User))
        print(point, hasattr(point, "__dict__"), hasattr(slotted, "__dict__"), slotted.a, row, Shape.__annotations__)
        print(Plain.__annotations__, typing.get_type_hints(Row), Point.__annotations__, User.__annotations__)
        """,
    ),
    "attributes that pickling leaves out": (
        """
        import collections, datetime, decimal, threading, numpy as np, pandas as pd, polars as pl
        class Tree(collections.defaultdict): pass
        class Recent(collections.OrderedDict):
            def __init__(self, most): self.most = most
            def __setitem__(self, key, item): super().__setitem__(key, item % self.most)
        class Window(collections.deque):
            __slots__ = ("unit",)
            def __init__(self, unit): super().__init__([1, 2], 2); self.unit = unit
        class Tags(set):
            def __init__(self, owner, *tags): super().__init__(tags); self.owner = owner
        class Money(decimal.Decimal): __slots__ = ("currency",)
        class Day(datetime.date): pass
        class Meter:
            def __init__(self, name): self.name, self._count, self.lock = name, 0, threading.Lock()
            def __reduce__(self): return Meter, (self.name,)
        tree = Tree(list, a=[1]); tree.name, tree.root = "x", tree
        recent, window, tags = Recent(5), Window("s"), Tags(tree, "t"); recent["b"] = 7; recent["a"] = 8
        recent.move_to_end("b")
        counts = collections.Counter(["title", "b"]); counts.title, counts.again = "x", [counts]
        money, day, meter = Money(2), Day(2020, 1, 1), Meter("m"); money.currency, day._why = "EUR", "new year"
        meter._count = 3
        df, frame = pd.DataFrame({"a": [1]}), pl.DataFrame({"a": range(50_000)})
        df.note, df.name, df._source, frame.note = "hi", "sales", "made", "large"
        error = ValueError("v"); error.__context__ = OSError(2, "o"); error.__cause__ = KeyError("k")
        """,
        """
        recent["c"] = 9; window.append(3)
        print(tree, tree["new"], tree.name, tree.root is tree, recent, window, window.unit, tags, tags.owner is tree)
        print(counts, counts.title, counts.again[0] is counts, money.currency, day._why, meter._count)
        print(meter.lock.locked(), df.note, df.name, df._source, frame.note)
        print(repr(error.__cause__), error.__context__, error.__suppress_context__)
        """,
    ),
    "private attributes of libraries' classes": (
        """
        import io, requests, PIL.Image, PIL.PngImagePlugin
        notes, file = PIL.PngImagePlugin.PngInfo(), io.BytesIO(); notes.add_text("by", "me")
        edited = PIL.Image.new("RGB", (2, 2)); edited.save(file, "PNG", pnginfo=notes); edited.getexif()[271] = "maker"
        opened = PIL.Image.open(file); opened.load()
        moved = requests.Response(); moved._content, moved._next = b"", requests.Request("GET", "http://a").prepare()
        """,
        "print(dict(edited.getexif()), opened.text, opened.tell(), moved.next.url)",
    ),
    "a workbook": (
        """
        import openpyxl
        book = openpyxl.Workbook(); sheet = book.active; sheet.append([1, 2]); sheet.column_dimensions["B"].width = 9
        sheet["A1"].font = openpyxl.styles.Font(bold=True)
        """,
        """
        sheet.column_dimensions["A"].width = 20; sheet.row_dimensions[3].height = 5; book.save("book.xlsx")
        read = openpyxl.load_workbook("book.xlsx").active
        print([read.column_dimensions[it].width for it in "AB"], read.row_dimensions[3].height, read["A1"].font.b)
        print(list(read.values), sheet.column_dimensions.worksheet is sheet)
        """,
    ),
    "aliases of __dict__": (
        """
        import types
        class Record(dict):
            def __init__(self, **items): super().__init__(**items); self.__dict__ = self
        class Thing: pass
        record, empty, thing, twin, space = Record(a=1), Record(), Thing(), Thing(), types.SimpleNamespace(a=1)
        thing.z = thing; names, options = vars(thing), vars(space); twin.__dict__ = names
        many = [Thing() for _ in range(1000)]; seventh = vars(many[7])
        """,
        """
        record["a"] = empty["a"] = names["q"] = options["b"] = seventh["n"] = 2
        print(record.a, empty.a, thing.q, twin.q, twin.z is thing, space, many[7].n, vars(many[8]))
        """,
    ),
    "generic models": (
        """
        import pydantic, typing
        T = typing.TypeVar("T")
        class Box(pydantic.BaseModel, typing.Generic[T]): v: T
        class Item(pydantic.BaseModel): n: int
        box, nested = Box[int](v=1), Box[list[Item]](v=[{"n": 1}])
        """,
        """
        print(isinstance(box, Box[int]), box == Box[int](v="1"), type(nested) is Box[list[Item]], nested)
        """,
    ),
    "functions in polars queries": (
        """
        import polars as pl
        factor, seen = 2, []
        def shifted(n): return n + factor
        scaled = pl.col("a").map_elements(lambda n: seen.append(n) or n * factor, return_dtype=pl.Int64)
        query = pl.LazyFrame({"a": [1]}).select(scaled, b=pl.col("a").map_elements(shifted, return_dtype=pl.Int64))
        """,
        """
        factor = 5
        print(query.collect().rows(), pl.DataFrame({"a": [2]}).select(scaled).item(), seen)
        """,
    ),
    "missing values": (
        """
        import math, numpy as np, pandas as pd
        x, y, z = np.nan, math.nan, float("nan")
        few, many, lookup = [np.nan, pd.NA, pd.NaT], [[1.5, np.nan] for _ in range(9000)], {np.nan: "missing"}
        column = pd.Series(["a", np.nan] * 500, dtype=object)
        """,
        """
        print(x is np.nan, y is math.nan, z is np.nan, np.nan in few, few[1] is pd.NA, few[2] is pd.NaT)
        print(all(row[1] is np.nan for row in many), lookup[np.nan], column[999] is np.nan)
        """,
    ),
    "module attributes": (
        """
        import pathlib
        pathlib.Path("cfg.py").write_text('''
        import types
        CONF, OPTIONS, CACHE, UNSET = {"a": 1}, types.SimpleNamespace(level=1), None, object()
        def report(given=UNSET): return CONF, OPTIONS, CACHE, given is UNSET
        '''.replace("        ", ""))
        import cfg
        from cfg import CONF, OPTIONS as options, UNSET
        from mimetypes import suffix_map
        from sys import path
        from decimal import DefaultContext
        CONF["b"], options.level, suffix_map[".x"] = 2, 5, ".y"
        cfg.CACHE = cache = [1]
        holder = {"conf": CONF}
        """,
        """
        import decimal, mimetypes, sys
        CONF["c"] = 3; options.more = 1; cache.append(2)
        print(cfg.report(UNSET), cfg.report()[3], holder["conf"] is cfg.CONF, path is sys.path)
        print(suffix_map is mimetypes.suffix_map, suffix_map[".x"], DefaultContext is decimal.DefaultContext)
        """,
    ),
    "large containers": (
        """
        import collections, dataclasses, datetime, decimal, uuid
        @dataclasses.dataclass
        class Order: n: int; lines: list; owner: object = None
        Pair = collections.namedtuple("Pair", "a b")
        rows = [{"n": n, "naïve": f"é{n}", "tags": [n], "on": datetime.date(2020, 1, 1), "d": decimal.Decimal(n)}
                for n in range(20_000)]
        some, by_n, tags = rows[::1000], {row["n"]: row for row in rows[:9000]}, rows[15_000]["tags"]
        orders = [Order(n, [Pair(n, uuid.UUID(int=n))]) for n in range(10_000)]
        orders[7].owner = orders; rows.append(rows)
        groups, seen, halves = collections.defaultdict(list), set(range(1000)), [0.5] * 10_000
        for n in range(20_000): groups[n % 300].append(str(n))
        pages = [[{"n": n} for n in range(200)] for _ in range(500)]
        text, blob = "ü\\ud800" * 300_000, bytes(range(256)) * 9000; texts = [text, text]
        chain = None
        for n in range(1000): chain = [n, chain]
        """,
        """
        import zlib
        some[1]["tags"].append("x"); tags.append("y"); groups["new"].append(1)
        print(by_n[1000], rows[15_000], rows[-1] is rows, orders[7].owner is orders, orders[9999], len(groups))
        print([zlib.crc32(ascii(it).encode()) for it in (rows, groups, sorted(seen), pages, text, blob, orders[8:])])
        print(texts[0] is text, halves[0] is halves[1], rows[0]["d"].as_tuple(), chain[0])
        """,
    ),
    "arrays": (
        """
        import numpy as np
        grid = np.arange(600_000.0).reshape(600, 1000)
        views = [grid[::-1], grid[:, 3], grid.T[5:9], grid.view("i8"), np.broadcast_to(grid[0], (3, 1000))]
        owner = np.zeros(4); part = owner[1:]; growing = np.ones(3)
        raw = bytearray(16); over = np.frombuffer(raw, "u1")
        frozen = np.arange(3); frozen.flags.writeable = False
        things = np.array([[str(n), [n]] for n in range(9000)], dtype=object); corner = things[::2, 1]
        masked = np.ma.masked_greater(owner, 5, copy=False)
        table = np.zeros(3, [("a", "i4"), ("b", "U3")]); field = table["a"]; records = table.view(np.recarray)
        row, record = table[0], records[0]
        class Tagged(np.ndarray): pass
        tagged = np.ones(2).view(Tagged); tagged.unit = "m"
        odd = [np.array(1.5), np.empty((0, 3)), np.array(["a"], "T"), np.arange(3).astype(">M8[D]")]
        odd.append(np.ones((2, 3), order="F"))
        """,
        """
        grid[0, 3] = -1; owner[1] = 2; raw[0] = 9; things[2, 1] = "set"; field[0] = 4
        growing.resize(5, refcheck=False)
        print([(view.sum(), view.strides, view.flags.writeable) for view in views], part, part.base is owner, over[0])
        print(frozen.flags.writeable, corner[:3], things[-1], masked, records.a, tagged.unit, growing)
        print(odd, odd[-1].strides, row, record.a)
        """,
    ),
    "pandas": (
        """
        import numpy as np, pandas as pd
        n = 50_000
        df = pd.DataFrame({
            "f": np.arange(n) / 2, "i": np.arange(n) * 7 % n, "s": [f"s{k}" for k in range(n)],
            "o": pd.Series([[k] for k in range(n)]), "t": pd.date_range("2020", periods=n, freq="min", tz="UTC"),
            "c": pd.Categorical(["a", "b"] * (n // 2)), "m": pd.array([1, None] * (n // 2)),
        })
        df.attrs["source"] = "made"
        copies = [df.rename(columns=str), df.reset_index(drop=True), df.iloc[:9], df["f"], df.set_index("i")]
        copies += [df.set_index("t"), df.set_index(["c", "i"]), pd.concat([df, df]), df.set_index("s")]
        by_day = pd.Series(range(3), pd.date_range("2020", periods=3))
        grouped = df.groupby("c", observed=True)["f"]
        """,
        """
        print([np.shares_memory(df["f"].to_numpy(), np.asarray(it if it.ndim == 1 else it["f"])) for it in copies])
        df.iloc[0, :3] = [-1.0, -1, "new"]; df.loc[0, ["t", "c", "m"]] = [df.t[5], "b", 9]; copies[0].loc[1, "f"] = -2
        print(df.head(2), *[it.head(2) for it in copies], sep="\\n")
        print(df.dtypes, df.attrs, by_day.index.freq, grouped.sum())
        """,
    ),
    "arrow and polars": (
        """
        import datetime, numpy as np, polars as pl, pyarrow as pa
        numbers = np.arange(200_000)
        table = pa.table({"n": numbers, "s": [f"a rather long text {k}" for k in numbers]})
        tail = table.slice(100_000)
        frame = pl.DataFrame({"n": numbers, "s": table["s"]}).with_columns(
            gap=pl.when(pl.col("n") % 2 == 0).then("n"), day=pl.col("n").cast(pl.Date), flag=pl.col("n") > 5,
            kind=(pl.col("n") % 2).cast(pl.String).cast(pl.Enum(["1", "0"])), cat=pl.col("s").cast(pl.Categorical),
            pair=pl.struct("n", "s"), many=pl.concat_list("n", "n"), money=pl.col("n").cast(pl.Decimal(12, 2)),
            at=pl.col("n").cast(pl.Datetime("ms", "Europe/Paris")), wide=pl.col("n").cast(pl.Int128), none=None,
        )
        half, twice = frame[100_000:], pl.concat([frame, frame], rechunk=False)
        ordered = frame["n"].sort(descending=True)
        small, lazy = frame.head(2), frame.head(9).lazy().select("n")
        seam, chunked = twice[199_999:200_001], twice.select("n", "s").with_row_index().lazy()
        objects = pl.Series([object, [1]], dtype=pl.Object)
        """,
        """
        print([it["n"].chunk(0).buffers()[1].address == numbers.ctypes.data for it in (table, tail)])
        print(np.shares_memory(frame["n"].to_numpy(), half["n"].to_numpy()), tail.slice(0, 1).to_pylist())
        print(frame.schema, frame.row(-1), half.row(1), twice.row(200_001), ordered.flags, small.rows())
        print(lazy.collect().shape, seam.rows(), chunked.collect().row(-1))
        frame[0, "n"] = 5; print(twice[0, "n"], numbers[0], frame["cat"].n_unique(), objects.to_list())
        """,
    ),
}
