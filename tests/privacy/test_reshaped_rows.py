"""Known people stay masked when code makes labels of their names, or prints their rows wrapped or with no headings."""

import pprint
import re

import pandas as pd
import pytest

from kernel_gateway.config.pii import Pii
from kernel_gateway.privacy.vault import TOKEN, Vault
from tests.privacy.people import taught
from tests.support.agent import served

FIELDS = ("id", "firstname", "lastname", "email", "phone", "address", "postalcode", "city", "country")
ROWS = [
    dict(zip(FIELDS, (number, first, last, f"customer.number{number}@example.com", *rest), strict=True))
    for number, (first, last, *rest) in enumerate(
        [
            ("Ifeoma", "Stone", "+43 1 555 01 320", "Lindwurmgasse 14", "1070", "Zwettl", "Austria"),
            ("Diego", "Wendlandt", "+1 (415) 555-0133", "77 Quarry Hollow Street", "2139", "Tarrytown", "USA"),
            ("Jack", "Turner", "+358 9 555 0134", "Kalliokatu 9", "00531", "Kotka", "Finland"),
            ("Martha", "Park", "+31 20 555 0135", "Zeilgracht 120", "1017", "Zwolle", "Netherlands"),
        ]
    )
]
TOWNS = [row["city"] for row in ROWS]
WIDE = ["id", "firstname", "lastname", "email", "phone", "country", "city"]


def words_left(masked):
    return set(re.findall(r"[^\W_]+", TOKEN.sub(" ", masked).lower()))


def wrapped(frame):
    text = frame.to_string(line_width=70)
    assert "\\\n" in text
    return text


@pytest.mark.parametrize("around", ["{}", "['{} (Acme)']", "{{'label': '{}'}}", "{{'title': '{}'}}", "{{'{}': 3}}"])
@pytest.mark.parametrize("joint", [", ", " ", "_", " / "])
def test_a_label_made_of_a_known_name_is_masked_in_any_case_and_order(around, joint):
    vault, cases = taught(repr(ROWS)), (str.upper, str.title, str.lower)
    for row in ROWS:
        for first in (case(row["firstname"]) for case in cases):
            for last in (case(row["lastname"]) for case in cases):
                for text in around.format(last + joint + first), around.format(first + joint + last):
                    masked = vault.mask(text)
                    assert words_left(masked) <= {"acme", "label", "title", "3"}, text
                    assert vault.restore(masked) == text


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("Wendlandt will park there", "[NAME_1] will park there"),
        ("ask Wendlandt, park the car", "ask [NAME_1], park the car"),
        ("Wendlandt, MAY 2024", "[NAME_1], MAY 2024"),
        *((text, text) for text in ("Stone Park", "stone, park", "['Lake', 'Park']", "df['Park']", "f(1, 'Park')")),
        *((text, text) for text in ("[[1 'Lake']\n [2 'Park']]", "[(1, 'May'), (2, 'Park'), (3, 'Stone')]")),
    ],
)
def test_common_words_that_are_also_known_names_are_left_alone(text, masked):
    assert taught([*ROWS, {"firstname": "Will", "lastname": "May"}]).mask(text) == masked


@pytest.mark.parametrize("show", [wrapped, pd.DataFrame.to_html])
@pytest.mark.parametrize("columns", [WIDE, WIDE[::-1], ["id", "email", "phone", "country", "postalcode", "city"]])
def test_a_town_is_masked_on_any_line_of_a_persons_row(show, columns):
    text = show(pd.DataFrame(ROWS)[columns])
    masked = (vault := taught(repr(ROWS))).mask(text)
    assert not any(town in masked for town in TOWNS) and "Finland" in masked, masked
    assert vault.restore(masked) == text


@pytest.mark.parametrize("index", [None, "id", ["country", "id"]])
@pytest.mark.parametrize("columns", [WIDE, WIDE[::-1]])
def test_a_wrapped_table_is_read_as_one_though_its_values_are_new(columns, index):
    frame = pd.DataFrame(ROWS)[columns]
    masked = Vault(Pii()).mask(wrapped(frame.set_index(index) if index else frame))
    assert not any(town in masked for town in TOWNS) and "Finland" in masked, masked


def test_a_count_by_town_stays_readable_when_it_is_wrapped_or_follows_a_wrapped_table():
    counts = pd.DataFrame({f"sales_in_quarter_{n}": 7 for n in range(4)} | {"city": TOWNS})
    masked = taught(repr(ROWS)).mask(f"{wrapped(pd.DataFrame(ROWS)[WIDE[:-1]])}\n\n{wrapped(counts)}")
    assert masked.endswith(wrapped(counts))


def test_a_town_with_a_space_after_it_is_masked_at_the_end_of_a_row():
    frame = pd.DataFrame(ROWS)[["email", "city"]]
    masked = taught(ROWS).mask(frame.assign(city=frame.city + " ").to_string())
    assert not any(town in masked for town in TOWNS), masked


@pytest.mark.parametrize("show", [str, repr, lambda values: pprint.pformat(values.tolist(), width=40)])
@pytest.mark.parametrize(
    "columns", [list(FIELDS), list(FIELDS[::-1]), ["id", "lastname"], ["email", "postalcode"], ["lastname"]]
)
@pytest.mark.parametrize("rows", [slice(None), 0, 3])
def test_values_with_no_headings_are_masked(show, columns, rows):
    masked = taught(repr(ROWS)).mask(show(pd.DataFrame(ROWS)[columns].values[rows]))
    personal = {str(row[field]).lower() for row in ROWS for field in ("firstname", "lastname", "postalcode", "city")}
    assert not words_left(masked) & personal, masked


@pytest.mark.anyio
async def test_a_files_rows_are_masked_in_a_session(tmp_path):
    (data := tmp_path / "data").mkdir()
    pd.DataFrame(ROWS).to_csv(data / "people.csv", index=False)
    async with served(tmp_path, {"sandbox": {"mounts": [{"source": str(data)}]}}) as agent:
        await agent.ok(f"import pandas as pd; df = pd.read_csv('{data}/people.csv')")
        shown = await agent.ok("print(df.rename(columns={'lastname': 'x'})[['id', 'x']].values[3])")
        assert re.fullmatch(r"\[3 '\[NAME_\d+\]'\]\n", shown)
        shown = await agent.ok("print(*(df.lastname.str.upper() + ', ' + df.firstname), sep='\\n')")
        assert not words_left(shown), shown
        shown = await agent.ok(f"display(df[{WIDE}])")
        assert "\\\n" in shown and "Finland" in shown and not any(town in shown for town in TOWNS), shown
