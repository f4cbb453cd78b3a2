"""Sealed mode, credentials, saving and the log."""

import json
import logging
import re
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from kernel_gateway.config.pii import Pii
from kernel_gateway.errors import CallError, SessionError
from kernel_gateway.privacy import json_pieces
from kernel_gateway.privacy.credentials import Credentials
from kernel_gateway.privacy.logs import masked_logs
from kernel_gateway.privacy.vault import TOKEN, Vault
from kernel_gateway.sessions.output.stream import Redactor

SEALED = Pii(mode="sealed", reveal_to=("mail.*",))
ROWS = [
    {"id": 1, "name": "Zadie Okonkwo", "email": "z@example.com", "phone": 4155550132, "city": "Leeds", "spent": 1.5},
    {"id": 2, "name": "May", "email": "m@example.com", "phone": None, "city": "Leeds", "spent": 4111111111111},
]
_STREAMED = (
    *("qq@qq.com", "+1 415 555 5555", "qq|qq]qq", "Qq Qqq\nQqqq 55555"),
    "-----BEGIN PRIVATE KEY-----\n" + "qqqqqqqqqqqqqqqqqqqq\n" * 2 + "qq==\n-----END PRIVATE KEY-----",
)
CREDENTIAL = "p%41ss/w0rd-of-the-gateway"


def admit(vault, result):
    return json.loads(vault.admit(json.dumps(result).encode()))


@pytest.fixture
def credentials():
    credentials = Credentials()
    credentials.add(f"Bearer {CREDENTIAL}")
    return credentials


def test_sealed_results_hold_tokens_that_join():
    vault = Vault(SEALED)
    assert admit(vault, ROWS) == [
        {**ROWS[0], "name": "[NAME_1]", "email": "[EMAIL_1]", "phone": "[PHONE_1]", "city": "[ADDRESS_1]"},
        {**ROWS[1], "name": "[NAME_2]", "email": "[EMAIL_2]", "city": "[ADDRESS_1]"},
    ]
    later = {"z@example.com": {"by": "Zadie Okonkwo", "note": "ring 4155550132 in May", "ref": 4155550132}}
    assert admit(vault, later) == {"[EMAIL_1]": {"by": "[NAME_1]", "note": "ring [PHONE_1] in May", "ref": "[PHONE_1]"}}
    assert vault.admit_text("no z@example.com") == "no [EMAIL_1]"


def test_sealed_tokens_are_real_only_for_the_named_tools():
    vault, to = Vault(SEALED), {"to": ["[EMAIL_1]"]}
    admit(vault, ROWS)
    assert vault.begin_cell("'[EMAIL_1]'", to) == ({}, to)
    assert vault.restore_arguments(to, "notes.save") == to == admit(vault, to)
    assert vault.restore_arguments(to, "mail.send") == {"to": ["z@example.com"]}
    with pytest.raises(CallError, match="not a token"):
        vault.restore_arguments({"to": "[EMAIL_9]"}, "notes.save")


def test_a_tool_cannot_forge_a_sealed_token():
    vault, forged = Vault(SEALED), {"email": "[EMAIL_1]", "text": "to [EMAIL_2] and [EMAIL_3]"}
    admit(vault, ROWS)
    admitted = admit(vault, forged)
    assert admit(vault, "new@example.com") == "[EMAIL_3]"
    assert vault.restore_arguments(admitted, "mail.send") == forged == vault.restore_arguments(admitted, "notes.save")


def test_a_sealed_result_that_is_too_deep_is_refused():
    with pytest.raises(CallError, match="nested"):
        Vault(SEALED).admit(b"[" * 150 + b'"z@example.com"' + b"]" * 150)


@pytest.mark.parametrize("settings", [Pii(), SEALED])
def test_a_credential_is_masked_but_never_restored_or_stored(settings, credentials):
    vault = Vault(settings, credentials)
    assert vault.mask(f"x{CREDENTIAL}x") == "x[SECRET_1]x"
    admit(vault, {"api_key": CREDENTIAL})
    assert "w0rd" not in vault.mask(f"p%2541ss%2Fw0rd-of-the-gateway {CREDENTIAL[:20]}...")
    assert vault.begin_cell("[SECRET_1]", {"a": "[SECRET_1]"}) == ({}, {"a": "[SECRET_1]"})
    chunks = [chunk for learned in (False, True) if (chunk := vault.unsaved(learned=learned))]
    assert b"w0rd" not in b"".join(chunks)
    (resumed := Vault(settings)).load(chunks)
    for each in (vault, resumed):
        with pytest.raises(CallError, match="own credentials"):
            each.restore_arguments({"key": "[SECRET_1]"}, "mail.send")


@pytest.mark.parametrize("settings", [Pii(), SEALED])
@pytest.mark.parametrize("is_saved_in_full", [False, True])
def test_a_loaded_vault_goes_on_as_the_first_would(settings, is_saved_in_full):
    vault, chunks = Vault(settings), []
    recorded = [vault.admit(json.dumps(result).encode()) for result in (ROWS, "[EMAIL_3]")]
    for text in ("m@example.com", "fax: 6175550199"):
        vault.mask(text)
        chunks.append(vault.unsaved(learned=False))
    if is_saved_in_full:
        chunks.append(vault.unsaved(learned=True))
        assert vault.unsaved(learned=True) is None
    assert vault.unsaved(learned=False) is None
    (resumed := Vault(settings)).load(filter(None, reversed(chunks)))
    assert is_saved_in_full or list(map(resumed.admit, recorded)) == recorded
    text = "Okonkwo 6175550199 z@example.com m@example.com new@example.com"
    assert resumed.mask(text) == vault.mask(text) and "Okonkwo" not in vault.mask(text)
    assert resumed.restore(vault.mask(text)) == text
    assert resumed.restore_arguments({"a": json.loads(recorded[1])}, "mail.send") == {"a": "[EMAIL_3]"}


def test_a_loaded_vault_follows_the_new_settings():
    vault = Vault(Pii())
    admit(vault, ROWS)
    assert vault.mask("Okonkwo z@example.com") == "[NAME_1] [EMAIL_1]"
    chunks = [vault.unsaved(learned=False), vault.unsaved(learned=True)]
    for settings, masked, value in [
        (Pii(kinds={"EMAIL"}), "Okonkwo [EMAIL_1]", "Okonkwo"),
        (Pii(mode="off"), "Okonkwo z@example.com", "Okonkwo"),
        (SEALED, "[NAME_1] [EMAIL_1]", None),
    ]:
        (resumed := Vault(settings)).load(chunks)
        assert (
            resumed.mask("Okonkwo z@example.com") == masked and resumed.values_in("[NAME_1]").get("[NAME_1]") == value
        )
    with pytest.raises(SessionError, match="damaged"):
        vault.load([chunks[0][:-3]])


def test_threads_share_a_vault():
    vault, chunks = Vault(Pii()), []

    def work(number):
        surname = "Zq" + "".join(chr(ord("a") + int(digit)) for digit in f"{number:04}")
        admit(vault, [{"surname": surname, "pad": "x " * 70_000 * (number % 20 == 0)}])
        masked = vault.mask(f"{surname} all@example.com")
        chunks.append(vault.unsaved(learned=number % 2 == 0))
        return masked

    with ThreadPoolExecutor(4) as pool:
        masked = list(pool.map(work, range(200)))
    assert set(masked) == {f"[NAME_{number}] [EMAIL_1]" for number in range(1, 201)}
    (resumed := Vault(Pii())).load(filter(None, [*chunks, vault.unsaved(learned=False)]))
    assert len(resumed.values_in(" ".join(masked))) == 201


@pytest.mark.parametrize(("mode", "email"), [("outputs", "[EMAIL]"), ("off", "z@example.com")])
def test_the_log_is_masked(caplog, credentials, mode, email):
    with masked_logs(Pii(mode=mode), credentials):
        logging.getLogger("any").error("for %s", "z@example.com", exc_info=ValueError(CREDENTIAL))
    assert caplog.text.endswith(f"for {email}\nValueError: [SECRET]\n")


def test_the_log_is_masked_by_what_every_waking_session_has_learned(caplog, credentials):
    vaults = Vault(SEALED), Vault(SEALED)
    admit(vaults[0], {"surname": "Thistlewood"})
    admit(vaults[1], {"street": "9 Quince Walk", "mobile": "0655 50 199"})
    with masked_logs(Pii(), credentials):
        logging.getLogger("any").error("Thistlewood of 9 Quince Walk, 65550199, [EMAIL_1]")
        del vaults
        logging.getLogger("any").error("Thistlewood")
    first, second = caplog.text.splitlines()
    assert first.endswith("[NAME] of [ADDRESS], [PHONE], [EMAIL_1]") and second.endswith("Thistlewood")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"kinds": ["EMAILS"]}, "not one of .EMAIL"),
        ({"patterns": {"A": "(?<=x)y"}}, "RE2"),
        ({"patterns": {"A": "x*"}}, "empty text"),
        ({"fields": {"badge": "lower"}}, "should match"),
    ],
)
def test_bad_settings_name_their_fault(settings, message):
    with pytest.raises(ValidationError, match=message):
        Pii(**settings)


@given(st.permutations(_STREAMED))
def test_no_chunk_of_a_stream_shows_a_part_of_a_value(values):
    (credentials := Credentials()).add("qq|qq]qq")
    vault, text = Vault(Pii(), credentials), "".join(f"see {value}\n" for value in values) + "end\n"
    admit(vault, {"address": "Qq Qqq\nQqqq 55555"})
    for length in range(len(text) + 1):
        assert not re.search("[qQ5]", vault.mask(text[: vault.settled(text[:length])]))
    assert vault.settled(text) == len(text)


@pytest.mark.parametrize("text", ["line 1\n", ".....", " 40%|####  | 4/10 [00:01<00:02]", "step 1\r"])
def test_progress_is_not_held_back(text):
    vault = Vault(Pii())
    admit(vault, {"address": "1 High Street"})
    assert vault.settled(text) == len(text)


def test_a_person_can_be_shown_a_sealed_kernels_values():
    vault = Vault(SEALED)
    assert vault.reveal(vault.admit_text("to z@example.com [ROW_1]")) == "to z@example.com [ROW_1]"


_PEOPLE = [{"name": f"Ann Lee{chr(97 + n % 26)}", "email": f"p{n}@example.com", "id": n} for n in range(6000)]
_SHEET = [["id", "email", "surname"], *([n, f"p{n}@example.com", "Okonkwo"] for n in range(9000))]


@pytest.mark.parametrize(
    "result",
    [
        [{"note": "ask Zadie Okonkwo or 4155550132"}, *_PEOPLE, *ROWS],
        {"z@example.com": {"owner": "Zadie Okonkwo", "m@example.com": _PEOPLE, "next": None}},
        {"columns": _SHEET[0], "rows": _SHEET[1:]},
        {"values": _SHEET},
        [json.dumps(person) for person in _PEOPLE],
    ],
    ids=["rows", "wrapped", "grid", "sheet", "embedded"],
)
def test_a_large_result_is_sealed_in_pieces_as_it_would_be_whole(result, monkeypatch):
    def sealed():
        vault = Vault(SEALED)
        text = vault.admit(data).decode()
        assert "example.com" not in text and "Okonkwo" not in text and "4155550132" not in text
        return TOKEN.sub(lambda token: f"<{vault.reveal(token[0])}>", text)

    data = json.dumps(result).encode()
    assert len(json_pieces.cut(data).pieces) > 1
    in_pieces = sealed()
    monkeypatch.setattr(json_pieces, "PIECE_BYTES", len(data))
    is_same = in_pieces == sealed()
    assert is_same


@pytest.mark.parametrize("mode", ["outputs", "sealed"])
@pytest.mark.parametrize("indent", [None, 2])
def test_every_piece_of_a_large_sheet_is_read_under_its_headings(mode, indent):
    rows = [["Leeds" if n < 50 else "Mobile", f"Okonkwo{'abcdefghij'[n // 2000]}"] for n in range(20_000)]
    vault = Vault(Pii(mode=mode))
    vault.admit(json.dumps([["town", "surname"], *rows], indent=indent).encode())
    assert vault.mask("Okonkwoj") != "Okonkwoj"


_CONTACTS = [
    {"name": "Zadie Okonkwo", "address": "Ave. 5 de Zqayo Porlamar", "phone": "(5) 555-4729"},
    {"name": "Zqelipe Izquierdo", "address": "Zqobere Str. 57", "phone": "030-0074321"},
]


@pytest.mark.parametrize(("number", "row"), [*product((1, 450), _CONTACTS), (0, _CONTACTS[1])])
@pytest.mark.parametrize("fields", [["phone"], ["name", "address"]])
def test_a_token_takes_in_nothing_that_was_printed_beside_its_value(number, row, fields):
    (vault := Vault(Pii())).admit(json.dumps(_CONTACTS).encode())
    count, *tokens = vault.mask_output(" ".join([str(number), *(row[name] for name in fields)])).split()
    assert (count, list(map(vault.value_of, tokens))) == (str(number), [row[name] for name in fields])


def test_a_line_with_a_whole_address_is_held_back_only_until_the_next():
    (vault := Vault(Pii())).admit(json.dumps(_CONTACTS).encode())
    lines = [f"{row['address']}\n" for row in _CONTACTS] * 20
    assert Redactor(vault, reveals=False).settled("".join(lines), in_whole_lines=True) == len("".join(lines[:-1]))


def test_the_town_and_postcode_after_a_street_are_masked_before_a_colon():
    masked = Vault(Pii()).mask_output("Delivering to 722 Moss Bay Blvd., Kirkland, WA 98033: parcel 0")
    assert masked == "Delivering to [ADDRESS_1], [ADDRESS_2], [ADDRESS_3]: parcel 0"
