"""A person's record is masked whole, and what only stands near it is left alone."""

import json

import pandas as pd
import pytest

from kernel_gateway.config.pii import Pii
from kernel_gateway.privacy.vault import Vault
from tests.privacy.people import taught

NAMES = [
    "Matthias Wendlandt",
    "Julien Okonkwo",
    "Simon McAlder",
    "Clint Adams",
    "gregor vollrath",
    "Laszlo Bodnar (LB)",
]
CUSTOMERS = [
    {"customer_name": "Zadie Wilson", "city": "San Francisco", "postal_code": "94109"},
    {"customer_name": "Manual Jones", "city": "Philadelphia", "postal_code": "19140"},
    {"customer_name": "Philip Okonkwo", "city": "Wilson", "postal_code": "27893"},
]


@pytest.mark.parametrize("field", ["maintainer", "uploader", "reviewed_by", "who"])
@pytest.mark.parametrize(
    "show", [repr, lambda rows: pd.DataFrame(rows).to_string(), lambda r: pd.DataFrame(r).to_csv()]
)
def test_each_name_in_a_column_of_people_is_one_token(field, show):
    vault, text = Vault(Pii()), show([{field: name, "n": 7} for name in NAMES])
    assert vault.restore(vault.mask(text)) == text
    assert [vault.restore(f"[NAME_{number + 1}]") for number in range(len(NAMES))] == NAMES


@pytest.mark.parametrize("show", [repr, lambda rows: pd.DataFrame(rows, columns=["who", "seat"]).to_string()])
def test_the_column_beside_one_of_people_is_left_alone(show):
    masked = Vault(Pii()).mask(show([(name, "Upper Deck") for name in NAMES]))
    assert masked.count("[NAME_") == masked.count("Upper Deck") == len(NAMES)


def test_a_name_from_such_a_column_is_masked_when_printed_alone():
    assert taught([{"who": name} for name in NAMES]).mask("top: gregor vollrath") == "top: [NAME_1]"


@pytest.mark.parametrize(
    "values",
    [["New York", "Los Angeles", "San Francisco", "Santa Clara"], ["Second Class", "First Class", "Same Day"]],
)
def test_a_column_of_other_things_is_left_alone(values):
    rows = [{"what": value} for value in values]
    assert taught(rows).mask(repr(rows)) == repr(rows)


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("Fixed with Philip Withnall today.", "Fixed with [NAME_1] today."),
        ("Fixed with Philip Clarke.", "Fixed with [NAME_1]."),
        ("Fixed with Philip van Bevern.", "Fixed with [NAME_1]."),
        ("Fixed with Jean-Philip Mengual.", "Fixed with [NAME_1]."),
        ("Fixed with Ifeoma Okonkwo.", "Fixed with [NAME_1]."),
        ("Fixed with Drew Okonkwo.", "Fixed with [NAME_1]."),
        ("Yesterday Okonkwo Paid", "Yesterday [NAME_1] Paid"),
        ('- option "Callahan, Philip"', '- option "[NAME_1], [NAME_2]"'),
        ("3\tPark, Philip\tSales", "3\t[NAME_1], [NAME_2]\tSales"),
        ("'Thanks, Philip'", "'Thanks, [NAME_1]'"),
        ("'Sales, Philip'", "'Sales, [NAME_1]'"),
        ("Dear Okonkwo,", "Dear [NAME_1],"),
        ("* Fix the build, thanks to Tomasz Rybak.", "* Fix the build, thanks to [NAME_1]."),
        ("* Thanks to Rene van Bevern for the patch.", "* Thanks to [NAME_1] for the patch."),
        ("It is faster, thanks to Kubernetes.", "It is faster, thanks to Kubernetes."),
    ],
)
def test_no_name_is_half_masked(text, masked):
    assert taught(CUSTOMERS).mask(text) == masked


@pytest.mark.parametrize("field", ["customer_name", "name", "customer"])
@pytest.mark.parametrize("name", ["Laura Whitfield", "Pete Kriz"])
def test_a_postcode_and_a_town_beside_a_masked_name_are_masked(field, name):
    record = {field: name, "city": "Madison", "zip": "53711"}
    masked = taught({"full_name": name}).mask(repr(record))
    assert masked == repr({field: "[NAME_1]", "city": "[ADDRESS_1]", "zip": "[ADDRESS_2]"})


def test_a_token_that_a_cell_wrote_is_not_given_away_by_its_echo():
    vault = taught(CUSTOMERS)
    assert "'[ADDRESS_1]', 'postal_code': '[ADDRESS_2]'" in vault.mask_output(repr(CUSTOMERS[1]))
    echo = "fill('{}')\nfill('{}')\nSaved {}.\nIt has 19140 rows."
    vault.begin_cell("fill('[ADDRESS_1]'), fill('[ADDRESS_2]')")
    masked = vault.mask_output(echo.format("Philadelphia", "19140", "Philadelphia"))
    assert masked == echo.format("[ADDRESS_1]", "[ADDRESS_2]", "[ADDRESS_1]")
    vault.begin_cell("1")
    assert vault.mask_output("Philadelphia") == "Philadelphia"


def test_two_values_in_a_row_are_not_said_to_be_one():
    vault = taught(CUSTOMERS)
    assert vault.end_cell(vault.mask_output(repr("Zadie Wilson\tPhilip Okonkwo\nZadie Wilson"))) == []


@pytest.mark.parametrize("postcode", ["N1 5LH", "EH4 1HH", "SW1V 3EN"])
def test_a_line_of_indented_json_is_no_heading_for_a_value_of_its_width(postcode):
    rows = [["Lastname", "Address", "Postalcode", "Support rep"], ["Murray", "110 Raeburn Pl", postcode, "-"]]
    assert postcode not in Vault(Pii()).mask(json.dumps(rows, indent=2))


def test_a_fields_name_is_no_value():
    vault = taught([{"Customer Name": "Customer Name", "City": "City"}, *CUSTOMERS])
    masked = vault.mask(repr({"Customer Name": "Zadie Wilson", "City": "San Francisco"}))
    assert masked == repr({"Customer Name": "[NAME_1]", "City": "[ADDRESS_1]"})


@pytest.mark.parametrize(
    "counts",
    [
        "City\nSan Francisco    510\nPhiladelphia     537\ndtype: int64",
        repr([{"city": "San Francisco", "n": 510}, {"city": "Philadelphia", "n": 537}]),
    ],
)
def test_a_count_by_town_stays_readable_beside_a_record(counts):
    record = {"customer_name": "[NAME_1]", "city": "[ADDRESS_1]", "postal_code": "[ADDRESS_2]"}
    assert taught(CUSTOMERS).mask(f"{counts}\n{CUSTOMERS[0]}") == f"{counts}\n{record}"


@pytest.mark.parametrize("product", ['Wilson Jones Hanging View Binder, White, 1"', "Comb Machine with Manual Bind"])
def test_a_products_name_stays_readable_beside_a_customers(product):
    masked = taught(CUSTOMERS).mask(repr({"Customer Name": "Zadie Wilson", "Product Name": product}))
    assert masked == repr({"Customer Name": "[NAME_1]", "Product Name": product})
    table = pd.DataFrame({"Customer Name": ["Zadie Wilson"], "Product Name": [product], "Sales": [2.5]}).to_string()
    assert taught(CUSTOMERS).mask(table) == table.replace("Zadie Wilson", "[NAME_1]")


@pytest.mark.parametrize("line", ["{} x", "['{}', 3]", "1,{},2"])
def test_an_address_cut_short_within_a_line_is_masked(line):
    assert taught({"email": "kachase@hotmail.com"}).mask(line.format("kachase@hotm")) == line.format("[EMAIL_PART_1]")


@pytest.mark.parametrize("line", ["['{}', 'accounting']", "{}    3\ndtype: int64"])
@pytest.mark.parametrize("mailbox", ["bjorn.hansen", "leonekohler"])
def test_a_distinctive_mailbox_is_masked_without_its_domain(line, mailbox):
    vault = taught([{"email": f"{it}@example.com"} for it in (mailbox, "accounting")])
    assert vault.mask(line.format(mailbox)) == line.format("[EMAIL_PART_1]")
