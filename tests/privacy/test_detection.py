import textwrap

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernel_gateway.config.pii import Pii
from kernel_gateway.privacy.vault import TOKEN, Vault

VALUES = {
    "EMAIL": ["ann@example.com", "josé@example.com", "neil+tag@mail.example.co.uk", "A_B@EXAMPLE.ORG"],
    "PHONE": [
        "(415)5550132",
        "+44 20 7946 0958",
        "415-555-0132",
        "+14155550132",
        "1-415-555-0132 x12",
        "415.555.0132",
        "020 7946 0958",
    ],
    "SSN": ["536-90-4399"],
    "CREDIT_CARD": ["378282246310005", "4111 1111 1111 1111", "5555-5555-5555-4444", "4111111111111111"],
    "IBAN": ["DE89 3704 0044 0532 0130 00", "GB82WEST12345698765432"],
    "SECRET": [
        "ghp_" + "a1B2" * 9,
        "AKIA" + "Q7" * 8,
        "sk-ant-" + "x9Y-" * 8 + "z",
        "eyJhbGciOiJub25lIn0.eyJhIjoxfQ.c2ln",
    ],
    "IP_ADDRESS": ["203.0.113.7", "10.1.2.3", "2001:db8::1", "2001:0db8:85a3:0000:0000:8a2e:0370:7334"],
}
_PEM = "-----BEGIN EC PRIVATE KEY-----\n" + "QUJD" * 16 + "\nQQ==\n-----END EC PRIVATE KEY-----"
ALL_VALUES = [value for values in VALUES.values() for value in values]


def without_tokens(masked):
    """What the model can still read, without the marks that say how a token was escaped."""
    return TOKEN.sub("", masked).replace("\\u001a", "")


@pytest.mark.parametrize(
    "around", ["{}", "to {}.", "['{}', 1]", '{{"{}": 2}}', "0  {}  12", "x\\n{}\\n", "a,{},b", "请{}。"]
)
@pytest.mark.parametrize(("kind", "value"), [(kind, value) for kind in VALUES for value in VALUES[kind]])
def test_a_value_becomes_one_token_wherever_it_stands(kind, value, around):
    vault, token = Vault(Pii()), f"[{kind}_1]"
    assert vault.mask(around.format(value)) == around.format(token)
    assert vault.values_in(token) == {token: value}


@pytest.mark.parametrize(
    ("text", "masked", "value"),
    [
        ("b'ann@example.com'", "b'[EMAIL_1]'", "ann@example.com"),
        ("b'ann@example.com wrote'", "b'[EMAIL_1] wrote'", "ann@example.com"),
        ("ask ann@example.com...", "ask [EMAIL_1]...", "ann@example.com"),
        ("ann@example.com.json", "[EMAIL_1].json", "ann@example.com"),
        ("CORP\\\\tom@example.com", "CORP\\\\[EMAIL_1]", "tom@example.com"),
        ("a 张伟@example.com", "a [EMAIL_1]", "张伟@example.com"),
        ("server: 203.0.113.7", "server: [IP_ADDRESS_1]", "203.0.113.7"),
        ("GET /ip/203.0.113.7", "GET /ip/[IP_ADDRESS_1]", "203.0.113.7"),
        ("ip==203.0.113.7", "ip==[IP_ADDRESS_1]", "203.0.113.7"),
        ("paid: 4111111111111111", "paid: [CREDIT_CARD_1]", "4111111111111111"),
        ("SSN-536-90-4399", "SSN-[SSN_1]", "536-90-4399"),
        (f"phone{' ' * 30}4155550132", f"phone{' ' * 30}[PHONE_1]", "4155550132"),
        ('{"phone": "020 7946 0958"}', '{"phone": "[PHONE_1]"}', "020 7946 0958"),
        ("+44 20 7946 0958 12", "[PHONE_1] 12", "+44 20 7946 0958"),
        ("ann@example.de(work)", "[EMAIL_1](work)", "ann@example.de"),
        ("try me at 415 555 0132", "try me at [PHONE_1]", "415 555 0132"),
        ("7 020 7946 0958 1990-11-03", "7 [PHONE_1] 1990-11-03", "020 7946 0958"),
        ("IL 62704 (020 7946 0958)", "IL 62704 ([PHONE_1])", "020 7946 0958"),
        ("AZ 60766 (415.555.0132)", "AZ 60766 ([PHONE_1])", "415.555.0132"),
        ("my date of birth is 22 May 1987", "my date of birth is [DATE_OF_BIRTH_1]", "22 May 1987"),
        ("postgres://app:s3%40cret@db.example.com/x", "postgres://app:[SECRET_1]@db.example.com/x", "s3%40cret"),
        ("{'password': 'hunter22'}", "{'password': '[SECRET_1]'}", "hunter22"),
        ("Authorization: Bearer a1b2c3d4e5f6a7b8c9", "Authorization: Bearer [SECRET_1]", "a1b2c3d4e5f6a7b8c9"),
        ("SSN: 735 387 482", "SSN: [SSN_1]", "735 387 482"),
        ("IP-203.0.113.7", "IP-[IP_ADDRESS_1]", "203.0.113.7"),
        ("Phone (home): 8260910323", "Phone (home): [PHONE_1]", "8260910323"),
        ("Phone numbers to block: 6153 9336", "Phone numbers to block: [PHONE_1]", "6153 9336"),
        ("Kreditkartennummer: 639071795483", "Kreditkartennummer: [CREDIT_CARD_1]", "639071795483"),
        ("[4111 1111 1111 1111]", "[[CREDIT_CARD_1]]", "4111 1111 1111 1111"),
        ("phone: 4155550132\n12 more rows", "phone: [PHONE_1]\n12 more rows", "4155550132"),
        ("All our contacts\nann@example.com\nend", "All our contacts\n[EMAIL_1]\nend", "ann@example.com"),
        ("SSN: 536904399", "SSN: [SSN_1]", "536904399"),
        ("1001 4111 1111 1111 1111 2029", "1001 [CREDIT_CARD_1] 2029", "4111 1111 1111 1111"),
        ("4111111111111111.0", "[CREDIT_CARD_1].0", "4111111111111111"),
        ("http://203.0.113.7:80/", "http://[IP_ADDRESS_1]:80/", "203.0.113.7"),
    ],
)
def test_a_value_is_told_from_what_is_around_it(text, masked, value):
    vault = Vault(Pii())
    assert vault.mask(text) == masked and list(vault.values_in(masked).values()) == [value]


@pytest.mark.parametrize(
    ("text", "rest"),
    [
        ("to o'neil+tag@mail.example.co.uk.", "to '."),
        ("?to=ann%40example.com&x=1", "?to=&x=1"),
        ("q=mail%20ann%40example.com", "q=mail%20"),
        ('"jos\\u00e9@example.com"', '""'),
        ("&lt;o&#x27;neil&#64;example.com&gt;", "&lt;&gt;"),
        ("?tel=%2B44%2020%207946%200958", "?tel="),
        ("('ring +44 20 '\n '7946 0958')", "('ring  '\n '')"),
        ("(b'to ann@exa'\n b'mple.com')", "(b'to '\n b'')"),
        ("to ann@example-\ncorp.com now", "to \n now"),
        (repr(_PEM), "'\\n\\n\\n'"),
    ],
)
def test_an_escaped_or_divided_value_is_hidden_and_restored(text, rest):
    vault = Vault(Pii())
    masked = vault.mask(text)
    assert without_tokens(masked) == rest and vault.restore(masked) == text


@pytest.mark.parametrize(
    "text",
    [
        *('{"created": 1700000000}', "1700000000009", "3.1415926535", "0.4111111111111111", "order 123456789"),
        *("12345678-1234-1234-1234-123456789012", "pkg==4.8.0.76", "version 1.2.3.4", "logo@2x.png", "react@18.2.0"),
        *("git@example.com:a/b.git", "127.0.0.1", "0.0.0.0", "255.255.255.0", "::1", "a[1000::2]", "std::add"),
        *("2024-01-02T03:04:05+01:00", "+12.3456789", "+1234567", "12:34:56", "aa:bb:cc:dd:ee:ff", "100 200 3000"),
        *(
            "ORD-415-555-0132",
            "call 2024-01-02",
            "@decorator.name",
            "X@w.T",
            "X@w.reshape(4)",
            "X@self.weights",
            "pkg@1.0.0-beta.rc",
            "{'mobile': 1250000}",
            "discard 1700000000000",
            "Chrome/120.0.1.2",
            "api_key: AlphaGenome API key",
            "password = os.environ['PASSWORD']",
            "next_page_token: a1b2c3d4e5f6",
            "reached 123456789 bytes",
            "256 512 1024",
            "de12ab34cd56ef7890ab12",
            "[7313273387551649, 4111111111111111, 1828786839148425]",
            str(np.array([[9397, 7037, 8194, 7201], [4111, 1111, 1111, 1111]])),
            str(np.array([*range(1000, 1027), 4111, 1111, 1111, 1111, 5, 6, 7])),
            "took 415\n555 rows",
            "[7349 4111 1111 1111 1111 4396]",
        ),
    ],
)
def test_ordinary_output_is_untouched(text):
    assert Vault(Pii()).mask(text) == text


@given(st.lists(st.sampled_from([*ALL_VALUES, "word", "é😀", "3.14", "[1, 2]"])), st.sampled_from([", ", "\n", " | "]))
def test_masking_hides_every_value_and_restoring_undoes_it(words, separator):
    vault, text = Vault(Pii()), separator.join(words)
    masked = vault.mask(text)
    assert not any(value in masked for value in ALL_VALUES)
    assert vault.mask(text) == vault.mask(masked) == masked
    assert vault.restore(masked) == text


@given(st.lists(st.sampled_from([*"ab1049@.%'\\un-+:() é", "%40", "\\ud800", ".com", "..."]), max_size=30))
def test_no_text_around_a_value_hides_it_or_breaks_masking(noise):
    noise = "".join(noise)
    assert "zzz" not in Vault(Pii()).mask(f"{noise} zzz@example.com {noise}")


@pytest.mark.parametrize(
    "value",
    ["(415) 555-0132", "4111 1111 1111 1111", "DE89 3704 0044 0532 0130 00", "020 7946 0958", "+1 415 555 0132"],
)
def test_a_number_that_is_wrapped_is_hidden_whole(value):
    for padding in range(30):
        vault, text = Vault(Pii()), textwrap.fill(f"{'x' * padding} it was {value} all along", 40)
        masked = vault.mask(text)
        assert without_tokens(masked).lstrip("x").split() == ["it", "was", "all", "along"], masked
        assert vault.restore(masked) == text


def test_so_is_a_key_that_fills_several_lines():
    vault, key = Vault(Pii()), f"eyJ{'a1B2' * 9}.eyJ{'c3D4' * 30}.{'e5F6' * 10}"
    masked = vault.mask(text := textwrap.fill(f"use {key} today"))
    assert without_tokens(masked).split() == ["use", "today"] and vault.restore(masked) == text


def test_settings_choose_what_is_masked():
    text = "ann@example.com help@example.com 203.0.113.7"
    chosen = Pii(kinds={"EMAIL"}, keep={"help@example.com"})
    assert Vault(chosen).mask(text) == "[EMAIL_1] help@example.com 203.0.113.7"
    assert Vault(Pii(mode="off")).mask(text) == text


def test_a_clipped_address_is_hidden_as_a_part():
    assert Vault(Pii()).mask("0  alexandra.richardson@exa...  ann@example.c...") == "0  [EMAIL_PART_1]  [EMAIL_PART_2]"


@pytest.mark.parametrize("text", ["+44 20 7946 09...", "4111 1111 1111 1...", "415-555-01...", "DE89 3704 0044 05..."])
def test_so_is_a_clipped_number(text):
    assert Vault(Pii()).mask(f"0  {text}") in [f"0  [{kind}_PART_1]" for kind in ("PHONE", "CREDIT_CARD", "IBAN")]


@pytest.mark.parametrize("show", [repr, pd.DataFrame.to_csv, pd.DataFrame.to_html, lambda df: f"{df.ssn}\n{df.id}"])
@pytest.mark.parametrize("gap", [[], [None]])
def test_a_heading_gives_bare_digits_away(show, gap):
    columns = {"id": [7000000001, 7000000002], "Phone Number": [4155550132, 6175550199], "ssn": [536555399, 536555398]}
    masked = Vault(Pii()).mask(
        show(
            pd.DataFrame({name: values + (gap if name != "id" else [7] * len(gap)) for name, values in columns.items()})
        )
    )
    assert "555" not in masked and "7000000001" in masked, masked
