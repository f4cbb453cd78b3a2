"""Tables as a browser gives them, and addresses under keys that do not say what they are."""

import json

import pytest

from kernel_gateway.config.pii import Pii
from kernel_gateway.privacy.vault import TOKEN, Vault

_HEADINGS = ["", "Id", "Last name", "City", "Birth date", "Email", "Plan"]
_ROWS = [
    ["", "1", "Quuxley", "Zwiesel", "1960-01-02", "a@example.de", "Gold"],
    ["", "2", "Vrzalka", "Tauberg", "1961-01-02", "c@example.de", "Free"],
]


def table(in_headings, in_rows, between_rows="\n"):
    return between_rows.join([in_headings.join(_HEADINGS), *map(in_rows.join, _ROWS)])


@pytest.mark.parametrize(
    "text",
    [
        table("\t", "\t"),
        table("\n\t\n", "\t"),
        table("\n\n\t\n\n", "\t"),
        table("\n\t\n", "\n\t\n", "\n\n"),
        table("\n", "\t"),
        table("\n", "\n"),
    ],
)
@pytest.mark.parametrize("is_encoded", [False, True])
def test_inner_text_is_read_as_a_table(text, is_encoded):
    text = f"Home\nReports\n{text}\n\nRows per page\n25"
    text = f"### Result\n{json.dumps(text)}\n### Ran code" if is_encoded else text
    masked = Vault(Pii()).mask_output(text)
    for value in (cell for row in _ROWS for cell in row[2:6]):
        text = text.replace(value, "#")
    assert TOKEN.sub("#", masked) == text


@pytest.mark.parametrize(
    "text",
    [
        "id\nfirst_name\nlast_name\nemail\nphone\ncity\nplan\ncreated\nupdated\nnotes\n10 columns\n3 indexes",
        "{'firstname': 'e77', 'lastname': 'f2e86', 'address': 'e122', 'postalcode': 'e131'}",
    ],
)
def test_names_of_fields_are_left_alone(text):
    assert Vault(Pii()).mask_output(text) == text


def test_the_last_word_of_a_cell_is_no_label_for_the_next():
    (vault := Vault(Pii())).admit(b'{"address": "Rotenturmgasse 4 Innere Stadt", "zip": "1010"}')
    assert vault.mask_output("7\tRotenturmgasse 4 Innere Stadt\t1010\t5") == "7\t[ADDRESS_1]\t[ADDRESS_2]\t5"


@pytest.mark.parametrize("printed", [lambda rows: json.dumps(rows, indent=2), lambda rows: "\n".join(map(str, rows))])
def test_rows_with_no_headings_are_read_by_their_values(printed):
    rows = [
        (1, "Edwards", "1958-12-08", "2021-05-01", "12 Elm Street", "T2P 2T3", "Canada", "a@example.com"),
        (2, "Peacock", "1973-08-29", "2022-04-01", "825 8 Ave SW", "T2P 5M5", "Canada", "b@example.com"),
        (3, "Johnson", "1947-09-19", "2023-05-03", "9 Jasper Road", "T3B 1Y7", "Canada", "c@example.com"),
    ]
    expected = [(row[0], "#", "#", row[3], "#", "#", "Canada", "#") for row in rows]
    assert TOKEN.sub("#", Vault(Pii()).mask_output(printed(rows))) == printed(expected)


@pytest.mark.parametrize(
    ("key", "value", "is_hidden"),
    [
        ("ship_to", "Klanova 9/506", True),
        ("billTo", "Erzsébet krt. 58., H-1073 Budapest", True),
        ("ship_to", "ул. Тверская, д. 7, Москва", True),
        ("deliver_to", "北京市朝阳区建国路88号", True),
        ("shipping", "Ordynacka 10, 00-358 Warszawa", True),
        ("destination", "Rilská 3174/6, 14300 Praha", True),
        ("ship_to", "Warehouse 4", False),
        ("ship_to", "US-0042", False),
        ("shipping", "Hermes 48", False),
        ("billing", "Net 30", False),
    ],
)
def test_an_address_in_any_language_is_found_under_a_destination(key, value, is_hidden):
    text = str({"id": 7, key: value})
    sealed = Vault(Pii(mode="sealed")).admit(json.dumps({key: value}).encode()).decode()
    assert ("[ADDRESS_" in sealed) == is_hidden
    if key not in ("shipping", "destination"):
        vault = Vault(Pii())
    else:  # these keys are too common to have printed text read for them
        (vault := Vault(Pii())).admit(json.dumps({key: value}).encode())
    rest = TOKEN.sub("", vault.mask_output(text)).partition(key)[2]
    assert any(map(str.isalnum, rest)) != is_hidden
