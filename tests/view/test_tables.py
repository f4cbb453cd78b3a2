"""Printed frames as tables, whose cells come from the kernel and are never guessed from the text."""

import random

import pandas as pd
import pytest

from tests.view.apps import tables_of

pytestmark = pytest.mark.anyio

NAMES = ["Product Name", "Due Date", "q", "net  amt", "Q1 2024", "7", "都市", "a rather long heading"]
VALUES = [
    lambda rng: f"Product {rng.randrange(9999):04}",
    lambda rng: f"{rng.choice(['Jan', 'Feb'])} 2024",
    lambda rng: rng.choice(["", "x", "big  box", "1 2", "大阪 市"]),
    lambda rng: rng.randint(-999, 999),
    lambda rng: pd.Timestamp(2024, 1, rng.randint(1, 28), rng.randint(1, 23)),
]


def plain(cells):
    return [" ".join(str(cell).split()) for cell in cells]


@pytest.mark.parametrize("seed", range(3))
async def test_every_value_of_a_random_frame_is_under_its_own_heading(view, seed):
    rng, code, expected = random.Random(seed), ["import pandas as pd; from pandas import Timestamp"], []
    for _ in range(15):
        names, rows = rng.sample(NAMES, rng.randint(2, 5)), rng.randint(1, 4)
        data = {name: [make(rng) for _ in range(rows)] for name in names for make in [rng.choice(VALUES)]}
        how, columns = rng.choice(
            [
                ("to_string()", {"": range(rows)} | data),
                ("to_string(line_width=30)", {"": range(rows)} | data),
                ("to_string(index=False)", data),
                (f"set_index({names[0]!r}).to_string()", data),
            ]
        )
        code.append(f"print(pd.DataFrame({data!r}).{how})")
        expected.append((plain(columns), [plain(row) for row in zip(*columns.values(), strict=True)]))
    assert [(table["columns"], table["rows"]) for table in await tables_of(view, "\n".join(code))] == expected


async def test_text_whose_cells_are_not_known_stays_text(view):
    code = """
import pandas as pd
frame = pd.DataFrame({'a': ['x', 'x'], 'b': ['y', 'z'], 'n': [1, 2]})
for name, value in [('File', 'a.csv'), ('Rows', 1200), ('Cols', 14)]: print(f'{name:<8}{value:>6}')
print(frame.to_string(header=False), frame.n, frame[:0], frame.set_index(['a', 'b']), sep='\\n')
print(frame.groupby('a').agg({'n': ['sum', 'max']}))
print('Before:', frame)
print(pd.DataFrame({'a b': ['1 2']}).to_string(index=False))
print(pd.DataFrame({'a': ['1'], 'b': ['2']}).to_string(index=False))
print(pd.DataFrame({'a': ['\\ud800']}, dtype=object).to_string().encode(errors='replace'))"""
    assert await tables_of(view, code) == []


async def test_each_printing_is_one_whole_table(view):
    code = """
import pandas as pd
from IPython.display import clear_output
frame = pd.DataFrame({'n': [5, 6, 7]})
print(frame[:2], frame, frame, pd.DataFrame({'n': range(1000)}), sep='\\n')
clear_output(wait=True)"""
    tables = await tables_of(view, code)
    assert [len(table["rows"]) for table in tables] == [2, 3, 3, 11]
    assert tables[3]["rest"] == "[1000 rows x 1 columns]"


@pytest.mark.parametrize("show", ["print({})", "{}", "{}.style"])
async def test_a_pivot_has_the_name_of_its_rows_over_its_index(view, show):
    sales = "pd.DataFrame({'region': ['N', 'N', 'S', 'S'], 'size': ['big', 'small'] * 2, 'n': [1, 2, 3, 4]})"
    await view.agent.ok(f"import pandas as pd; pivot = {sales}.groupby(['region', 'size']).n.sum().unstack()")
    rows = [["N", "1", "2"], ["S", "3", "4"]]
    assert await tables_of(view, show.format("pivot")) == [
        {"columns": ["region", "big", "small"], "rows": rows, "types": ["", "size", "size"]}
    ]
    (flat,) = await tables_of(view, show.format("pivot.reset_index()"))
    assert (flat["columns"], flat["rows"][1]) == (["", "region", "big", "small"], ["1", *rows[1]])


@pytest.mark.parametrize(
    "sent", ["7", "'[' * 100_000", """'[{"text": "a", "table": {"columns": ["a"], "rows": [["b"]]}}]'"""]
)
async def test_frames_that_are_malformed_or_say_more_than_their_text_are_left_out(view, sent):
    code = f"print('a'); display({{'application/vnd.kernel-gateway.printed+json': {sent}}}, raw=True)"
    assert await tables_of(view, code) == []
