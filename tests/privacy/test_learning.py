"""Values that only a tool's field names give away."""

import html
import json
import pprint
import textwrap
from datetime import date
from urllib.parse import quote, quote_plus

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernel_gateway.config.pii import Pii
from kernel_gateway.errors import CallError
from kernel_gateway.privacy.learn import learner
from kernel_gateway.privacy.vault import TOKEN, Vault
from tests.privacy.people import FIELDS, FILLER, PEOPLE, readable, taught


@pytest.fixture(params=["small", "large"])
def vault(request):
    """A large result is searched before it is learned from."""
    return taught({"people": PEOPLE, "other": FILLER if request.param == "large" else []})


@pytest.mark.parametrize(
    "show",
    [
        repr,
        json.dumps,
        lambda rows: repr(json.dumps(rows)),
        lambda rows: repr(json.dumps(rows, ensure_ascii=False).encode()),
        lambda rows: json.dumps(rows, ensure_ascii=False).upper().replace("\\N", "\\n"),
        lambda rows: pprint.pformat(rows, width=40),
        lambda rows: html.escape(str(rows)),
        lambda rows: str([tuple(row.values()) for row in rows]),
        lambda rows: "\n".join(" ".join(row.values()) for row in rows),
        lambda rows: "\n".join(quote(" ".join(row.values())) for row in rows),
        lambda rows: "\n".join(quote_plus(f"{row['first_name']} {row['last_name']}") for row in rows[:3]),
        lambda rows: textwrap.fill(rows[0]["billingAddress"], 20),
        lambda rows: "\n".join(
            f"{row['first_name']} owes {n}.5 to {row['last_name']} now" for n, row in enumerate(rows)
        ),
        lambda rows: "\n".join(f"{row['last_name']} <{row['email']}>" for row in rows[2:4]),
        lambda rows: pd.DataFrame(rows).assign(email="United States").to_string(columns=["email", "dob", "last_name"]),
        lambda rows: f"{pd.Series(['x'], ['y']).rename_axis('city')}\n" + "\n".join(row["last_name"] for row in rows),
        lambda rows: pd.DataFrame(rows[2:4])[["dob"]].assign(created="2024-01-01").T.to_string(),
        lambda rows: rows[0]["first_name"] + rows[0]["last_name"],
        lambda rows: repr(pd.DataFrame(rows)),
        lambda rows: repr(pd.DataFrame(rows).T),
        lambda rows: repr(pd.DataFrame(rows).iloc[3]),
        lambda rows: repr(pd.DataFrame(rows).last_name),
        lambda rows: repr(pd.DataFrame(rows).last_name.str.lower()),
        lambda rows: repr(pd.DataFrame(rows).last_name.value_counts()),
        lambda rows: repr(pd.DataFrame(rows).last_name.tolist()),
        lambda rows: repr(pd.DataFrame(rows).billingAddress),
        lambda rows: repr(pd.DataFrame(rows).mobile.str.replace(r"\D", "", regex=True).astype(float).map(int)),
        lambda rows: repr(pd.to_datetime(pd.DataFrame(rows).dob)),
        lambda rows: pd.DataFrame(rows).to_string(),
        lambda rows: pd.DataFrame(rows).to_csv(),
        lambda rows: pd.DataFrame(rows).to_html(),
        lambda rows: pd.DataFrame(rows).to_json(),
        lambda rows: repr([date.fromisoformat(row["dob"]) for row in rows]),
    ],
)
def test_no_way_of_printing_records_shows_them(vault, show):
    masked = vault.mask(show(PEOPLE))
    assert not readable(masked), masked


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("Richardson", "[NAME_1]"),
        ("ask RICHARDSON or /home/richardson", "ask [NAME_1] or /home/[NAME_2]"),
        ("Jose", "[NAME_1]"),
        ("ask Mark about it", "ask [NAME_1] about it"),
        ("Dear May,", "Dear [NAME_1],"),
        ("{'by': 'Richardson', 'Price': 3}", "{'by': '[NAME_1]', 'Price': 3}"),
        ("Will Brown", "[NAME_1] [NAME_2]"),
        ("Price, Alexandra", "[NAME_1], [NAME_2]"),
        ("4155550132", "[PHONE_1]"),
        ("2079460958.0", "[PHONE_1].0"),
        ("2125550147", "[PHONE_1]"),
        ("617 555 0199", "[PHONE_1]"),
        ("1987-05-22", "[DATE_OF_BIRTH_1]"),
        ("born on May 22, 1987", "born on [DATE_OF_BIRTH_PART_1], [DATE_OF_BIRTH_PART_2]"),
        ("22/05/1987", "[DATE_OF_BIRTH_1]"),
        ("to 12 MAIN STREET.", "to [ADDRESS_1]."),
        ("KÖNIGSTRASSE 14", "[ADDRESS_1]"),
        ("寄到北京市朝阳区建国路88号吧", "寄到[ADDRESS_1]吧"),
        ("0  write to alexandra.richa...", "0  write to [EMAIL_PART_1]"),
        ("0  write to alexan...", "0  write to [EMAIL_PART_1]"),
        ("0  a note on Richar...", "0  a note on [NAME_PART_1]"),
        ("0  Königstraße 14\\n701...", "0  [ADDRESS_PART_1]\\n[ADDRESS_PART_2]"),
        ("x,day,street\n1987-05-22,1975-01-30", "x,day,street\n[DATE_OF_BIRTH_1],[DATE_OF_BIRTH_2]"),
        ("Processing Richardson...", "Processing [NAME_1]..."),
    ],
)
def test_a_value_is_masked_alone_and_in_other_forms(vault, text, masked):
    assert vault.mask(text) == masked


ORDINARY = [
    *("May 2024", "due in May", "May", "Will retry in 5 s", "it will mark the price", "Mark the task as done"),
    *("Reading file...", "Loading...", "10000", "rows: 10000", "range(0, 10000)", "Price: 3.5", "['Red', 'Brown']"),
    *("2001-03-04 10:20:30 INFO ready", "{'created': '2001-03-04'}", "Report for 2001-03-04", "0.6175550199"),
    *("kernel-gateway", "Blue Widget", "report.pdf", "Acme Support Team", "Test User", "localhost:8080"),
    str(pd.DataFrame({"Price": [1.5, 2], "month": ["April", "May"], "date": ["2001-03-04", "2001-03-09"]})),
    str(pd.Series(range(5), pd.date_range("2001-03-02", periods=5))),
    str(np.arange(9990, 10010)),
    *("react@18.2.0", "logo@2x.png", "git@example.com:a/b.git", "MarkdownPrice MayPrice", "the recipient of an amount"),
    "QUJD" * 12 + "/Mark+" + "RUZH" * 12,
]


@pytest.mark.parametrize("text", ORDINARY)
def test_ordinary_output_stays_untouched(text):
    things = [
        {"name": "kernel-gateway", "full_name": "acme/kernel-gateway", "owner": {"email": "dev@example.com"}},
        {"name": "Blue Widget", "sku": "W1", "email": "sales@example.com"},
        {"name": "report.pdf", "size": 3},
        {"name": "Acme Support Team", "email": "help@example.com"},
        {"name": "Test User", "email": "test@example.com"},
        {"address": "localhost:8080"},
        {"needs": ["react@18.2.0", "logo@2x.png"], "ssh_url": "git@example.com:a/b.git"},
        {
            "last_name": "Surname of the recipient",
            "schema": [["first_name", "TEXT"], ["email", "TEXT"], ["amount", "INT"]],
        },
        {"address": {"street": "1 High Street", "city": "Reading", "zip": "10000"}},
    ]
    assert taught([PEOPLE, things]).mask(text) == text


@pytest.mark.parametrize(
    "result",
    [
        {"name": "Zadie Okonkwo", "email": "z@example.com"},
        {"author": {"name": "Zadie Okonkwo"}},
        {"assignee": "Zadie Okonkwo"},
        {"name": {"first": "Zadie", "last": "Okonkwo"}},
        {"data": [{"node": {"Customer Name": "Zadie Okonkwo"}}, None, 3]},
        {"u1": {"LastName": "Okonkwo"}, "u2": {"LastName": None}},
        {"surname": {"0": "Okonkwo"}},
        {"columns": ["id", "last_name"], "rows": [[1, "Okonkwo"]]},
        {"content": [{"type": "text", "text": '[{"family_name": "Okonkwo"}]'}]},
        {"from": "Zadie Okonkwo <z@example.com>"},
        "id,last_name\n1,Okonkwo\n",
        "| id | Full name |\n|---|---|\n| 1 | Zadie Okonkwo |\n",
        {"shipping": {"name": "Zadie Okonkwo"}},
        {"card": {"last4": "4242", "name": "Zadie Okonkwo"}},
        {"fields": [{"name": "Size", "value": 3}, {"name": "Last name", "value": "Okonkwo"}]},
        {"Surname": {"rich_text": [{"plain_text": "Okonkwo"}]}},
        {"values": [["Name", "E-mail", "Note"], ["Zadie Okonkwo", "z@example.com"]]},
        '\ufeffName;E-mail;Total (EUR)\r\n"Okonkwo, Zadie";z@example.com;3\r\n',
        ",user.last_name\n0,Okonkwo\n",
        "| id | email |\n|---|---|\n| 1 | |\n\n| **Surname** | n |\n|---|---|\n| Okonkwo | 2 |",
        " id | last_name\n----+-----------\n  1 | Okonkwo\n(1 row)",
        "id  last_name  n\n--  ---------  --\n1   Okonkwo    2",
        "[{'id': 1, 'name': 'Zadie Okonkwo', 'email': 'z@example.com'}]",
        "[User(id=1, last_name='Okonkwo')]",
        '<users><user><lastName type="str">Okonkwo</lastName></user></users>',
        'Found:\n```json\n[{"author": {"name": "Zadie Okonkwo"}}]\n```',
        '{"id": 1}\n{"author": {"name": "Zadie Okonkwo"}}\n',
        "1. **Name:** Zadie Okonkwo\r\n   **E-mail:** z@example.com\r\n",
        "Found one.\nName: Zadie Okonkwo\nEmail: z@example.com",
    ],
)
def test_results_of_many_shapes_teach(result):
    assert taught(result).mask("see Okonkwo") == "see [NAME_1]"
    sealed = Vault(Pii(mode="sealed")).admit(json.dumps(result).encode())
    assert "Okonkwo" not in str(json.loads(sealed))


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("full_name", "Zadie Okonkwo Jr."),
        ("full_name", "Dipl.-Ing. Zadie Okonkwo"),
        ("address", "9 Quince St."),
        ("address", "9 Quince Walk (rear)"),
    ],
)
@pytest.mark.parametrize("show", [repr, lambda row: repr(pd.DataFrame([row]))])
def test_a_token_has_all_of_its_value(field, value, show):
    vault = taught({field: value})
    assert list(vault.values_in(vault.mask(show({field: value}))).values()) == [value]


@pytest.mark.parametrize("mode", ["outputs", "sealed"])
def test_a_country_is_not_its_namesake(mode):
    vault = taught({"surnames": ["Costa", "Marino", "Jordan"]}, mode=mode)
    text = json.dumps([{"country": name} for name in ("Costa Rica", "San Marino", "Jordan")], separators=",:")
    assert vault.mask(vault.admit(text.encode()).decode()) == text and "Jordan" not in vault.mask("Jordan")


def test_a_childs_birthday_is_masked_among_others():
    recent = f"{date.today().year - 3}-02-03"
    vault = taught({"dob": [recent, *(f"19{n}-0{month}-17" for n in range(40, 99) for month in (1, 5))]})
    assert vault.mask(recent) == recent and "-" not in vault.mask(f"1950-01-17, {recent}, 1941-05-17")


def test_an_address_is_hidden_if_clipped_at_its_own_line_break():
    vault = taught({"address": "Praça das Flores, 6\nVila Formosa\n42818 Pereira"})
    masked = "0  [ADDRESS_PART_1], [ADDRESS_PART_2]\\n[ADDRESS_PART_3]\\n[ADDRESS_PART_4]"
    assert vault.mask("0  Praça das Flores, 6\\nVila Formosa\\n...") == masked


def test_a_town_and_a_postcode_are_masked_as_parts_of_an_address():
    vault = taught({"address": {"line1": "1 High Street", "city": "Reading", "zip": "10000"}})
    assert vault.mask("1 High Street, Reading 10000") == "[ADDRESS_1], [ADDRESS_2] [ADDRESS_3]"
    assert vault.mask("{'zip': 10000, 'total': 10000}") == "{'zip': [ADDRESS_3], 'total': 10000}"


def test_a_value_found_by_its_label_is_known_from_then_on():
    vault = Vault(Pii())
    assert vault.mask("4155550132\nphone: 4155550132") == "[PHONE_1]\nphone: [PHONE_1]"
    assert vault.mask("x 4155550132") == "x [PHONE_1]"


def test_operators_add_fields_and_patterns_and_keep_values():
    vault = taught(
        [{"badge": "ZK-4471", "last_name": "Okonkwo", "first_name": "Zadie"}, {"full_name": "Ada Lovelace"}],
        fields={"Badge": "BADGE", "lastName": "none"},
        patterns={"TICKET": r"ticket (T\d{4})"},
        keep={"ada lovelace"},
    )
    text = "zk-4471 ticket T1234 Zadie, Okonkwo, Ada Lovelace"
    assert vault.mask(text) == "[BADGE_1] ticket [TICKET_1] [NAME_1], Okonkwo, Ada Lovelace"
    assert vault.restore(vault.mask(text) + "[ROW_1]") == text + "[ROW_1]"


def test_a_text_that_was_untouched_is_masked_once_it_is_known():
    vault = Vault(Pii())
    assert [vault.mask(text) for text in ("Okonkwo", '{"zip":1010}')] == ["Okonkwo", '{"zip":1010}']
    vault.admit(b'{"surname": "Okonkwo", "zip": 1010, "email": null}')
    assert [vault.mask(text) for text in ("Okonkwo", '{"zip":1010}')] == ["[NAME_1]", '{"zip":[ADDRESS_1]}']


@pytest.mark.parametrize("mode", ["outputs", "sealed"])
def test_documentation_teaches_nothing(mode):
    vault, text = Vault(Pii(mode=mode)), "address: max 100 lines"
    assert vault.mask(vault.admit_text(text, teaches=False)) == text


@pytest.mark.parametrize("width", range(20, 50))
def test_a_seen_value_that_is_wrapped_is_hidden_on_both_lines(vault, width):
    values = [PEOPLE[0]["email"], *(person["mobile"] for person in PEOPLE)]
    masked = vault.mask(text := textwrap.fill(" or else ".join(values), width))
    assert TOKEN.sub("", masked).split() == ["or", "else"] * (len(values) - 1)
    assert vault.restore(masked) == text


def test_past_the_limit_personal_results_are_refused(monkeypatch):
    monkeypatch.setattr(learner, "MAX_KEYS", 5)
    vault = taught(PEOPLE)
    assert vault.mask("Richardson") == "[NAME_1]" and vault.admit(b'{"n": 1}')
    with pytest.raises(CallError, match="too many personal values"):
        vault.admit(b'{"surname": "Okonkwo"}')


_VALUES = [value for person in PEOPLE for value in person.values()]


@given(
    st.lists(st.sampled_from([*_VALUES, *map(str.upper, _VALUES), *ORDINARY[:20], "é😀", "İ"]), max_size=12),
    st.sampled_from([", ", "\n", " | ", " ", "  "]),
)
def test_masking_then_restoring_gives_the_original(words, separator):
    vault, text = taught(PEOPLE), separator.join(words)
    assert vault.restore(vault.mask(text)) == text


_JSON = st.recursive(
    st.none() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text() | st.sampled_from(_VALUES),
    lambda inner: (
        st.lists(inner) | st.dictionaries(st.sampled_from([*FIELDS, "name", "columns", "rows"]) | st.text(), inner)
    ),
    max_leaves=12,
)


@given(_JSON, st.sampled_from(["outputs", "sealed"]))
def test_no_result_breaks_masking(result, mode):
    vault = Vault(Pii(mode=mode))
    admitted = json.loads(vault.admit(json.dumps(result).encode()))
    assert isinstance(admitted, type(result)) or mode == "sealed"
    assert "zzz" not in vault.mask(f"{result} zzz@example.com")


@pytest.mark.parametrize("text", ['{"a":' * 5000, "[" * 5000 + '"', 'x {"a":' + "[" * 5000 + "]", '{"a": 1e999}'])
@pytest.mark.parametrize("mode", ["outputs", "sealed"])
def test_nor_does_json_in_a_string_that_cannot_be_read(text, mode):
    assert taught([text, {"surname": "Okonkwo"}], mode=mode).mask("Okonkwo") == "[NAME_1]"


@given(st.lists(st.sampled_from([*"|,;\n'\"{}[]=:- \r\t", "--", "email", "surname", "Zq", "</a>", "<a>", "\\", "\0"])))
def test_nor_does_any_text(pieces):
    text = "".join(pieces)
    assert "zzz" not in taught(text).mask(f"{text} zzz@example.com")


def test_a_name_of_one_character_needs_its_other_half_or_a_label():
    vault = taught({"last_name": "高", "first_name": "明"})
    assert (
        vault.mask("高明, 高 明, 很高, 高, {'last_name': '高'}")
        == "[NAME_1], [NAME_2], 很高, 高, {'last_name': '[NAME_3]'}"
    )
