"""Pieces of seen values, and values with no label, are masked where the cell's code shows what they are."""

import contextlib
import io
import json

import pytest

from kernel_gateway.config.pii import Pii
from kernel_gateway.privacy.vault import TOKEN, Vault
from tests.privacy.people import FILLER
from tests.support.agent import served

_FIELDS = ("name", "last_name", "email", "phone", "dob", "address", "zip", "product")
_ROWS = [
    dict(zip(_FIELDS, row, strict=True))
    for row in [
        ("Jacqueline Park", "Park", "jpark@example.com", "+1 415 555 0132", "1987-05-22", "Klanova 9", "2010", "Lamp"),
        ("Marisa Okonkwo", "Okonkwo", "ok24@example.org", "0711 2842222", "1990-11-03", "9 Elm Road", "70174", "Chair"),
    ]
]


def shown(code, rows=_ROWS, filler=()):
    vault = Vault(Pii())
    vault.admit(json.dumps({"people": rows, "other": filler}).encode())
    vault.begin_cell(code)
    with contextlib.redirect_stdout(printed := io.StringIO()):
        exec(code, {"rows": rows})
    masked = vault.mask_output(printed.getvalue())
    assert vault.restore(masked) == printed.getvalue()
    return TOKEN.sub("#", masked).strip().replace("\n", " / ")


@pytest.mark.parametrize("filler", [[], FILLER], ids=["small", "large"])
@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ("row['name'][:8], row['product'][:8]", "# Lamp / # Chair"),
        ("f\"{row['name']:.8}|\"", "#| / #|"),
        ("row['last_name'][:5]", "# / #"),
        ("row['email'].split('@')[0], 'owes', 5", "# owes 5 / # owes 5"),
        ("'****' + row['phone'][-4:], 4711", "****# 4711 / ****# 4711"),
        ("row['phone'][-7:]", "# / #"),
        ("'after', row['dob'], 'not', '2024-05-22'", "after # not 2024-05-22 / after # not 2024-05-22"),
        ("row['zip'], 2011", "# 2011 / # 2011"),
    ],
)
def test_what_the_code_cut_or_took_is_masked(values, expected, filler):
    assert shown(f"for row in rows: print({values})", filler=filler) == expected


def test_a_surname_that_is_a_word_is_masked_alone_only_if_the_code_took_names():
    assert shown("print(rows[0]['last_name'])") == "#"
    assert shown("print('Park')") == "Park"


@pytest.mark.parametrize(
    "code",
    [
        "print('Jacqueli jpark 0132 2010 after 1987-05-22')",
        "print('Jacqueli jpark 0132 2010 after 1987-05-22'); rows[:5], rows[-4:]",
    ],
)
def test_the_same_characters_are_left_alone_in_other_output(code):
    assert shown(code) == "Jacqueli jpark 0132 2010 after 1987-05-22"


def test_four_digits_are_left_alone_once_any_number_could_end_a_phone():
    rows = [{"phone": f"415 555 {n:04}"} for n in range(1000, 3000)]
    assert shown("print(rows[7]['phone'][-4:], rows[7]['phone'][-8:], sep='|')", rows) == "1007|#"


@pytest.mark.anyio
async def test_a_name_that_is_cut_from_a_file_is_masked(tmp_path):
    async with served(tmp_path) as gateway:
        agent = await gateway.started()
        ((await agent.workspace()) / "debts.csv").write_text("last_name,product\nQuuxleyson,Widgetronic\n")
        text = await agent.ok("print([cell[:7] for cell in open('debts.csv').read().split()[1].split(',')])")
        assert text.strip() == "['[NAME_PART_1]', 'Widgetr']"


def test_a_short_password_is_masked_as_a_word_of_its_own_and_is_not_stored():
    vault = Vault(Pii())
    vault.hide_password("4821"), vault.hide_password("y")
    text = "pin=4821, '4821' y 48210 0.4821 at 4821 Elm Street"
    assert vault.mask('{"pin":4821}') == '{"pin":[SECRET_1]}'
    masked = vault.mask_output(text)
    assert masked == "pin=[SECRET_1], '[SECRET_1]' y 48210 0.4821 at [ADDRESS_1]"
    assert (vault.value_of("[SECRET_1]"), vault.value_of("[ADDRESS_1]")) == (None, "4821 Elm Street")
    later, other = Vault(Pii()), Vault(Pii())
    later.load([vault.unsaved(learned=False)])
    assert ("4821" in later.mask_output("4821"), other.mask_output("4821")) == (False, "4821")
