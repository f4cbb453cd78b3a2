"""People are masked as a report prints them: surname first, in narrow columns, or one record down the page."""

import unicodedata

import pandas as pd
import pytest

from kernel_gateway.config.pii import Pii
from kernel_gateway.privacy.vault import Vault
from tests.privacy.people import taught

FIELDS = ("FirstName", "LastName", "Address", "City", "Phone", "Email")
ROWS = [
    dict(zip(FIELDS, row, strict=True))
    for row in [
        ("Matthias", "Wendlandt", "Friedrich-Ebert-Straße 34", "Kassel", "+49 561 2842222", "matthiasw@example.de"),
        ("Helena", "Dvořáková", "1600 Meadowbrook Parkway", "Brno", "+420 5 4172 5555", "helena.dv@example.cz"),
        ("Julien", "van Okonkwo", "Rua dos Navegadores 43", "Porto", "+351 22 466 1110", "jokonkwo@example.pt"),
        ("Søren", "O'Connell", "Nørrebro Runddel 51", "Aarhus", "+45 3331 9991", "soc@example.dk"),
    ]
]


@pytest.mark.parametrize("label", ["{upper}, {FirstName}", "{LastName}, {FirstName}", "{upper} {FirstName}"])
@pytest.mark.parametrize(
    "show",
    [
        pd.DataFrame.to_string,
        pd.DataFrame.to_csv,
        lambda frame: str(frame.values),
        lambda frame: str(frame.label.tolist()),
        lambda frame: "\n".join(f"{rank}. {row.label}: {row.total}" for rank, row in frame.iterrows()),
    ],
)
def test_a_column_of_people_is_masked_with_the_surname_first(label, show):
    labels = [label.format(upper=row["LastName"].upper(), **row) for row in ROWS]
    vault, text = Vault(Pii()), show(pd.DataFrame({"label": labels, "total": 4.5}))
    masked = vault.mask(text)
    assert not [row for row in ROWS if row["FirstName"] in masked or row["LastName"][-6:].lower() in masked.lower()]
    assert vault.restore(masked) == text


def test_people_in_rows_of_pythons_notation_are_learned_whatever_their_field():
    rows = [{"label": f"{row['LastName']}, {row['FirstName']}", "total": 4.5} for row in ROWS]
    assert taught(repr(rows)).mask("top: Wendlandt") == "top: [NAME_1]"


@pytest.mark.parametrize(
    ("text", "count"), [("['WILSON, Helena']", 2), ("['ITALY, Florence']", 0), ("['ERROR, Max']", 0)]
)
def test_a_known_surname_in_capitals_needs_no_other_people_in_its_column(text, count):
    assert Vault(Pii()).mask(text).count("[NAME_") == count


def test_places_with_a_comma_are_no_people():
    text = str(["Austin, Texas", "Paris, France", "Atlanta, Georgia", "Sydney, Australia", "London, England"])
    assert Vault(Pii()).mask(text) == text


@pytest.mark.parametrize("index", range(len(ROWS)))
def test_the_town_in_one_row_of_a_frame_is_masked(index):
    assert ROWS[index]["City"] not in taught(ROWS).mask(str(pd.DataFrame(ROWS).iloc[index]))


@pytest.mark.parametrize("row", ROWS)
def test_an_address_that_is_sliced_to_fit_a_row_is_masked(row):
    line = f"{row['Email']} {row['Address'][:15]} EUR 3.50"
    vault = taught(ROWS)
    assert (masked := vault.mask(line)) == "[EMAIL_1] [ADDRESS_PART_1] EUR 3.50"
    assert vault.restore(masked) == line


@pytest.mark.parametrize(
    ("text", "masked"),
    [("matthias...", "[NAME_1]..."), ("helena.d...", "[EMAIL_PART_1]"), ("+420 5 4172...", "[PHONE_PART_1]")],
)
def test_a_value_that_pandas_has_clipped_is_masked(text, masked):
    assert taught(ROWS).mask(f"0  {text}  7") == f"0  {masked}  7"


def test_a_value_is_masked_once_code_has_made_it_ascii():
    keys = [unicodedata.normalize("NFKD", ROWS[i]["Address"]).encode("ascii", "ignore").decode() for i in (0, 3)]
    masked = taught(ROWS).mask(str([*map(str.lower, keys), "Norrebro Runddel 51"]))
    assert masked == "['[ADDRESS_1]', '[ADDRESS_2]', '[ADDRESS_3]']"
