"""A name from two columns, as code spells it to name a file."""

import json
import re

import pytest

from kernel_gateway.config.pii import Pii
from kernel_gateway.privacy.vault import Vault

PEOPLE = [("Frank", "Harris"), ("Tim", "Goyer"), ("Mark", "Brown"), ("Hugh", "O'Reilly"), ("Diego", "Gutiérrez")]
SPELLINGS = [
    lambda name: name.lower().replace(" ", "_") + ".csv",
    lambda name: f"16-{name.lower().replace(' ', '-')}-2024.txt",
    lambda name: f"out/{name.lower().replace(' ', '_')}/a",
    lambda name: name.upper().replace(" ", "_") + ".PDF",
    lambda name: name.lower() + ".csv",
    lambda name: name.replace(" ", "") + ".pdf",
    lambda name: re.sub("[^A-Za-z0-9]+", "_", name) + ".pdf",
]


def having_seen(people):
    rows = [{"first_name": first, "last_name": last, "note": "x" * 100} for first, last in people * 100]
    (vault := Vault(Pii())).admit(json.dumps(rows, ensure_ascii=False).encode())
    return vault


@pytest.mark.parametrize("spell", SPELLINGS)
def test_no_part_of_it_is_left(spell):
    for person in PEOPLE:
        masked = (vault := having_seen(PEOPLE)).mask(text := spell(" ".join(person)))
        assert not re.search("[a-z]{3}", re.sub(r"\[\w+\]|^out/|\.\w+$", "", masked).lower()), masked
        assert vault.restore(masked) == text


def test_it_needs_no_capitals_or_no_ending():
    assert having_seen(PEOPLE).mask("frankharris.pdf") == "[NAME_1].pdf"
    assert having_seen(PEOPLE).mask("for tim_goyer") == "for [NAME_1]_[NAME_2]"


def test_code_and_ordinary_file_names_stay():
    text = "max_price = will_call(mark_price)  # see summary.csv, price_list.csv and marketing.pdf"
    assert having_seen([("Max", "Price"), ("Will", "Call"), ("Mark", "Lee")]).mask(text) == text
