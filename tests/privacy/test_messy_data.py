"""Data as it really comes: odd headings, awkward passwords, and text that is still being written."""

import json
import re
import textwrap

import pandas as pd
import pytest

from kernel_gateway.config.pii import Pii
from kernel_gateway.privacy.vault import Vault
from kernel_gateway.sessions.output.stream import Redactor

_HEADINGS = ["Active?", "2024", "2024-01", "Q1", "Total ($)", "Discount %", "How did you hear about us?", "P&L", ""]


def after(result):
    (vault := Vault(Pii())).admit(json.dumps(result).encode())
    return vault


@pytest.mark.parametrize("heading", _HEADINGS)
@pytest.mark.parametrize(
    "table",
    [
        "id,{},first_name,last_name\n1,5,Priya,Raman\n".format,
        "| Id | {} | Full name |\n|---|---|---|\n| 1 | 5 | Priya Raman |\n".format,
        lambda heading: [[heading or None, "first_name", "last_name"], [5, "Priya", "Raman"]],
    ],
)
def test_an_odd_heading_hides_no_column(table, heading):
    assert after(table(heading)).mask("Priya met Raman") == "[NAME_1] met [NAME_2]"


@pytest.mark.parametrize("heading", ["Q1", "2024", "total (USD)"])
@pytest.mark.parametrize("show", [pd.DataFrame.to_csv, pd.DataFrame.to_string])
def test_nor_does_it_in_a_printed_table(show, heading):
    shown = Vault(Pii()).mask(show(pd.DataFrame([{"ssn": "536904399", "dob": "1980-01-02", heading: 5}])))
    assert "[SSN_1]" in shown and "[DATE_OF_BIRTH_1]" in shown


@pytest.mark.parametrize(
    "result",
    [
        "id,status\n1,ok\n\nid,first_name,last_name\n2,Priya,Raman\n",
        "first_name,last_name,via\r\r\nAnn,Lee,phone\r\r\nPriya,Raman,phone\r\r\n",
        f"note,first_name,last_name\n{'x' * 200_000},Ann,Lee\ny,Priya,Raman\n",
        "full_name,via\nAnn Lee,web\nBob Lee,web\n\nZed Lee,phone\nPriya Raman,web\n",
        [["[id]", "full_name"], [1, "Priya Raman"]],
        {"name": "Priya Raman", "email": "p@example.com", "subject": "Refund"},
        {"Name": "Priya Raman", "Email": "p@example.com", "Industry": "Retail"},
        {"name": "Priya Raman", "ssn": "536-90-4399", "version": 3},
        {"customer": {"name": "Priya Raman", "size": "M"}},
        {"full_name": "Priya Raman (she/her)"},
        {"full_name": "Dr.med. Priya Raman"},
        {"name": "Priya Raman (Acme Inc)", "email": "p@example.com"},
    ],
    ids=range(12),
)
def test_the_name_is_learned(result):
    assert not re.search("Priya|Raman", after(result).mask("Sent to Priya Raman."))


@pytest.mark.parametrize(
    "result",
    [
        {"name": "Globex Media", "phone": "415-555-0132", "industry": "Retail"},
        {"name": "Globex Media", "email": "p@example.com", "price": 5},
        {"name": "globex-media", "email": "p@example.com", "version": "1.2"},
    ],
)
def test_a_things_name_is_not(result):
    assert after(result).mask(result["name"]) == result["name"]


@pytest.mark.parametrize("text", ["priya raman", "dear priya raman, hello", "wrote priya_raman.pdf"])
def test_a_name_in_lower_case(text):
    assert not re.search("priya|raman", after({"first_name": "Priya", "last_name": "Raman"}).mask(text))


def test_an_address_with_bars():
    assert "Oak" not in after(row := {"address": "Flat 2 | 12 Oak Street | Leeds"}).mask(repr(row))


def test_a_birth_date_with_a_short_year():
    shown = Vault(Pii()).mask("{'dob': '03/04/85', 'due': '03/04/25'}")
    assert shown == "{'dob': '[DATE_OF_BIRTH_1]', 'due': '03/04/25'}"


@pytest.mark.parametrize("word", ["sunshine", "MyDogSpot", "correct-horse-battery", "$ecr3tPass99", "%Tr0ub4dor"])
def test_a_password_in_its_field(word):
    assert word not in after(row := {"user": "bob", "password": word}).mask(repr(row))


def test_a_plain_word_is_a_password_only_under_its_label():
    assert after({"pwd": "Documents", "api_key": "sunshine"}).mask("Documents in sunshine") == "Documents in sunshine"


@pytest.mark.parametrize(
    "word", ["Password", "required", "string", "$PASSWORD", "${db_password}", "<hidden>", "********"]
)
def test_what_stands_for_a_password_is_left(word):
    assert after(row := {"password": word}).mask(repr(row)) == repr(row)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("DB_PASSWORD=Kq7;x9zzLmn2p\nA=1", "DB_PASSWORD=[SECRET_PART_1];[SECRET_PART_2]\nA=1"),
        ("export API_KEY=Ab1$xyzw&Zq9wk", "export API_KEY=[SECRET_1]"),
        ("{'password': 'Kq7 x9zz Lmn2p'}", "{'password': '[SECRET_1]'}"),
        ("password=Ab1$xyzw&user=bob", "password=[SECRET_1]&user=bob"),
        ("{'password': 'at least 8 characters'}", None),
        ("api_key=load_v2(settings)", None),
        ("opencv-python-headless 4.10.0.84\npandas-stubs: 2.2.3.1", None),
        ("opencv-worker: 10.2.3.4", "opencv-worker: [IP_ADDRESS_1]"),
        ("password: $dbPassword", None),
    ],
)
def test_where_a_value_ends(text, shown):
    assert Vault(Pii()).mask(text) == (shown or text)


@pytest.mark.parametrize("width", range(26, 50, 3))
@pytest.mark.parametrize(
    "value",
    ["+44 20 7946 0958", "(415) 555-0132", "GB82 WEST 1234 5698 7654 32", "mary-ann.lee@example.com"],
)
def test_a_stream_shows_no_line_of_a_wrapped_value(value, width):
    text = textwrap.fill(f"Please use the value {value} today, and then {value} again later on", width) + "\n"
    whole, lens = Vault(Pii()).mask(text), Redactor(Vault(Pii()), reveals=False)
    for length in range(len(text) + 1):
        assert whole.startswith(lens.show(text[: lens.settled(text[:length])]))
    assert lens.show(text) == whole


@pytest.mark.parametrize("line", ["epoch 10", "loaded 1200 rows in 2024", "100 200 300"])
def test_progress_is_not_taken_for_one(line):
    text = f"{line}\n" * 30
    assert Redactor(Vault(Pii()), reveals=False).settled(text) == len(text)


@pytest.mark.timeout(60)
def test_patterns_do_not_backtrack_for_ever():
    code = "text = (\n" + '            "some words "\n' * 14 + '            "the end"\n'
    assert Vault(Pii()).settled(code) == len(code)
    name = "Κωνσταντίνος Αλέξανδρος Παναγιώτης Χριστόδουλος Παπας"
    assert "Παπας" not in after({"full_name": name}).mask("  ".join(name.rsplit(" ", 1)))
