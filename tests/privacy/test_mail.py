"""People are masked as mail and its archives spell them, and what only looks personal there is left alone."""

import pytest

from kernel_gateway.config.pii import Pii
from kernel_gateway.privacy.vault import Vault
from tests.privacy.people import taught


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("<twendl at example.net> wrote:", "<[EMAIL_PART_1]> wrote:"),
        ("write to t.wendl [at] example [dot] net.", "write to [EMAIL_PART_1]."),
        ("twendl at example dot org", "[EMAIL_PART_1]"),
        ("It is hosted at example.net, so look at setup.py.", "It is hosted at example.net, so look at setup.py."),
    ],
)
def test_an_address_with_its_sign_spelled_out_is_masked(text, masked):
    vault = Vault(Pii())
    assert vault.mask(text) == masked
    assert vault.restore(masked) == text


@pytest.mark.parametrize("quote", ["", '"'])
@pytest.mark.parametrize(
    ("start", "name"), [("=?ISO-8859-1?Q?", "Ren=E9_Wendlandt"), ("=?utf-8?B?", "UmVuw6kgV2VuZGxhbmR0")]
)
def test_a_senders_encoded_name_is_masked_and_learned(quote, start, name):
    vault, text = Vault(Pii()), f"From: {quote}{start}{name}?={quote} <rw@example.net>\nSubject: {start}{name[:4]}?=\n"
    assert vault.mask(text) == text.replace(name, "[NAME_PART_1]").replace("rw@example.net", "[EMAIL_1]")
    assert vault.mask("ask Wendlandt") == "ask [NAME_1]"


def test_a_known_name_that_signs_a_message_is_masked():
    assert taught({"first_name": "Jan"}).mask("Due in Jan 2020.\n\n  -- Jan\n") == "Due in Jan 2020.\n\n  -- [NAME_1]\n"


def test_a_project_is_no_name_because_its_test_account_is_called_after_it():
    vault = taught({"content": "[user]\nname=Fernmail Test Suite\nprimary_email=suite@example.org\n"})
    code = '#include "fernmail.h"\nfernmail_open (FERNMAIL_READ_ONLY);'
    assert vault.mask(code) == code


@pytest.mark.parametrize(
    "text",
    [
        " }\n-- \n1.6.3.3\n",
        'FINGERPRINT = "10:73:38:44:cb:51:86:65:7f:de:da:a2:2b:5a:57:00"',
        "5.10.2 Uploads . . . 47\n5.10.2.1 Rebuilding . . . 47\n",
    ],
)
def test_versions_fingerprints_and_section_numbers_are_no_ip_addresses(text):
    assert Vault(Pii()).mask(text) == text


def test_a_host_at_the_start_of_a_line_is_still_masked():
    assert Vault(Pii()).mask("5.10.3 Hosts\n5.10.2.1 web\n") == "5.10.3 Hosts\n[IP_ADDRESS_1] web\n"
