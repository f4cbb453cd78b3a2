"""Finding tables in printed text, and masking them."""

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernel_gateway.sessions.output.printed_tables import printed_tables
from kernel_gateway.sessions.output.tables import with_printed_tables

FRAME = pd.DataFrame(
    {
        "day": pd.to_datetime(["2024-01-01 10:00", "2024-02-01 09:30", "2024-03-01 08:00"]),
        "home town": ["New York", "San Jose", "Oslo"],
        "owes": [-20.5, 4844.25, None],
    }
)
ROWS = [
    ["2024-01-01 10:00:00", "New York", "-20.50"],
    ["2024-02-01 09:30:00", "San Jose", "4844.25"],
    ["2024-03-01 08:00:00", "Oslo", "NaN"],
]


def found_in(text):
    return [(table.columns, table.rows) for _, table in printed_tables(str(text).split("\n"))]


def test_the_ways_of_printing_a_frame():
    names = list(FRAME.columns)
    assert found_in(FRAME) == [(["", *names], [[str(number), *row] for number, row in enumerate(ROWS)])]
    assert found_in(FRAME.set_index("day")) == [(names, ROWS)]
    assert found_in(FRAME.set_index(["day", "home town"])) == [(names, ROWS)]
    assert found_in(FRAME[names[1:]].to_string(index=False)) == [(names[1:], [row[1:] for row in ROWS])]
    assert found_in("town        n\nNew York   12\nOslo        3") == [
        (["town", "n"], [["New York", "12"], ["Oslo", "3"]])
    ]
    wide = pd.DataFrame([range(12)] * 2).add_prefix("column_")
    assert [name for columns, _ in found_in(wide.to_string(line_width=80)) for name in columns[1:]] == list(wide)


@pytest.mark.parametrize(
    "text",
    [
        "step 1 done\nstep 2 done\nstep 3 done",
        "a  1\nb  2\nc  3",
        "1 2 3\n4 5 6\n7 8 9",
        "\n\n\n\n",
        "    \n    \n    \n    ",
        "  *  \n *** \n*****",
        FRAME.owes,
        FRAME.assign(day=1).set_index(["day", "home town"]),  # sorting would part a row from the label above it
    ],
    ids=lambda _: "",
)
def test_other_text_that_lines_up_is_no_table(text):
    assert found_in(text) == []


@given(st.lists(st.tuples(st.sampled_from(["Ann Lee", "Bo", "Cy de Witt", "x"]), st.integers(-999, 999)), min_size=2))
def test_a_printed_frame_has_its_own_cells_with_the_texts_tokens(rows):
    text = pd.DataFrame(rows, columns=["name", "n"]).to_string()
    tokens = {"Ann Lee": "[NAME_1]", "Bo": "[NAME_2]"}
    masked = text.replace("Ann Lee", "[NAME_1]").replace("Bo", "[NAME_2]")
    (block,) = with_printed_tables([], text, masked, {token: name for name, token in tokens.items()}.get)
    assert block.table.rows == [[str(place), tokens.get(name, name), str(n)] for place, (name, n) in enumerate(rows)]


@given(st.lists(st.text(" a1\\", min_size=7, max_size=7), min_size=3, max_size=5))
def test_a_table_has_all_the_words_of_its_rows_in_order(lines):
    for _, table in printed_tables(lines):
        assert [" ".join(row).split() for row in table.rows] == [line.split() for line in lines[-len(table.rows) :]]


@given(st.lists(st.tuples(st.integers(-99, 999), st.floats(-999, 999), st.dates()), min_size=2, max_size=12))
def test_numbers_and_dates_are_parted_from_the_index(rows):
    frame = pd.DataFrame(rows, columns=["n", "share", "day"])
    for text in (frame.to_string(), frame.iloc[:, ::-1].to_string()):
        assert found_in(text)[0][1] == [line.split() for line in text.split("\n")[1:]]
