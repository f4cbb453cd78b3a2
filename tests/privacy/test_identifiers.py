import pytest

from kernel_gateway.config.pii import Pii
from kernel_gateway.privacy.vault import Vault


@pytest.mark.parametrize(
    ("around", "kind", "value"),
    [
        ("Passport no. {}, issued in May", "PASSPORT", "533380006"),
        ("my passport number is {}.", "PASSPORT", "AB 1234567"),
        ("Reisepassnummer: {}", "PASSPORT", "C01X00T47"),
        ("numéro de passeport : {}", "PASSPORT", "19AB45678"),
        ('{{"passportNumber": "{}"}}', "PASSPORT", "X7715017"),
        ("<passport>{}</passport>", "PASSPORT", "X7715017"),
        ("passport {} 2031-04-02", "PASSPORT", "X7715017"),
        ("National Insurance number: {}", "NATIONAL_ID", "QQ 12 34 56 C"),
        ("Steuer-ID {} liegt vor", "NATIONAL_ID", "65 929 970 489"),
        ("mi DNI es {}", "NATIONAL_ID", "12345678Z"),
        ("driver's license: {}", "NATIONAL_ID", "D123-4567-8901"),
        ("customer_tax_id={}", "NATIONAL_ID", "12-3456780"),
        ("**Account Number:** {}", "BANK_ACCOUNT", "31926819"),
        ("sort code {} and so on", "BANK_ACCOUNT", "60-16-13"),
        ("Kontonummer {}", "BANK_ACCOUNT", "0532013000"),
        ("n° de compte : {}", "BANK_ACCOUNT", "00012345678"),
        ("cvv {}.", "CARD_CODE", "737"),
        ("the security code is {}", "CARD_CODE", "0421"),
        ("Your PIN: {}", "CARD_CODE", "480213"),
        ("seen {} today", "NATIONAL_ID", "RSSMRA85T10A562S"),
        ("seen {} today", "NATIONAL_ID", "390.533.447-05"),
        ("seen {} today", "NATIONAL_ID", "756.9217.0769.85"),
        ("seen {} today", "NATIONAL_ID", "131052-308T"),
        ("seen {} today", "NATIONAL_ID", "X2482300W"),
        ("seen {} today", "NATIONAL_ID", "85.07.30-033.28"),
        ("seen {} today", "NATIONAL_ID", "2 95 10 99 126 111 93"),
        ("seen {} today", "NATIONAL_ID", "360426199101010071"),
        ("seen {} today", "NATIONAL_ID", "BOXW310820HNERXN09"),
    ],
)
def test_a_number_is_found_by_its_label_or_checksum(around, kind, value):
    vault, token = Vault(Pii()), f"[{kind}_1]"
    assert vault.mask(around.format(value)) == around.format(token)
    assert vault.values_in(token) == {token: value}


@pytest.mark.parametrize(
    "text",
    [
        *("passport 0.7.0", "passport@0.6.0", "passport-oauth2 1.8.0", "passport: 2031-04-02", "passports: 120000"),
        *("pin 13", "GPIO pin 101", "spin 12345", "account 123456789012", "account number: 12", "bank account 1200.50"),
        *("cvv: int = 100", "identity_id: 12345678", "RSSMRA85T10A562T", "390.533.447-06", "tax 1234567"),
    ],
)
def test_other_numbers_are_left(text):
    assert Vault(Pii()).mask(text) == text


def test_a_labelled_number_is_known_from_then_on_but_a_card_code_is_not():
    vault = Vault(Pii())
    vault.mask("passport X7715017, cvv 737")
    assert vault.mask("X7715017 flew on a 737") == "[PASSPORT_1] flew on a 737"
