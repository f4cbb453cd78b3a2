"""Made-up people, and a vault that has seen them."""

import json

from kernel_gateway.config.pii import Pii
from kernel_gateway.privacy.vault import Vault

FIELDS = ("first_name", "last_name", "email", "mobile", "dob", "billingAddress")
PEOPLE = [
    dict(zip(FIELDS, row, strict=True))
    for row in [
        (
            "Alexandra",
            "Richardson",
            "alexandra.richardson@example.com",
            "(415) 555-0132",
            "1987-05-22",
            "1600 Pennsylvania Avenue Northwest, Apartment 12, Springfield, IL 62704",
        ),
        ("José", "O'Brien-Núñez", "jo@example.org", "020 7946 0958", "1990-11-03", "Königstraße 14\n70173 Stuttgart"),
        ("Will", "Brown", "wb@example.net", "+1 212 555 0147", "2001-03-04", "12 Main Street"),
        ("May", "Price", "mp@example.net", "6175550199", "1975-01-30", "9 Elm Road"),
        ("Mark", "Иванов", "mi@example.net", "+44 7700 900123", "1969-07-20", "北京市朝阳区建国路88号"),
    ]
]
PIECES = [
    *("alexandra", "richardson", "jos", "brien", "núñez", "pennsyl", "springf", "nigstra", "stuttg", "will", "brown"),
    *(
        "may",
        "price",
        "mark",
        "иванов",
        "main",
        "elm",
        "朝阳",
        "0132",
        "7946",
        "0147",
        "0199",
        "900123",
        "1987",
        "1975",
    ),
]
FILLER = [{"id": n, "sku": f"K-{n}", "note": "nothing to see"} for n in range(4000)]


def taught(result, **settings):
    vault = Vault(Pii(**settings))
    vault.admit(json.dumps(result, ensure_ascii=False).encode())
    return vault


def readable(text):
    return [piece for piece in PIECES if piece in text.lower()]
