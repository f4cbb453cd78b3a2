"""Records are found whatever their shape, and whether or not they came through a tool."""

import json
import pprint
import re
import unicodedata
from dataclasses import dataclass

import pandas as pd
import pytest
import yaml
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from kernel_gateway.config.pii import Pii
from kernel_gateway.privacy.text.field_roles import Fields
from kernel_gateway.privacy.vault import Vault
from tests.privacy.people import FILLER, taught
from tests.support.agent import served

pytestmark = pytest.mark.anyio

# No list of names has these, and no street is shaped so: only a field can give them away.
GIVEN, FAMILY, STREET, PHONE, BORN = "Zqadie", "Zqonkwo", "Zqince Hollow 9", "2025550147", "1971-04-13"
FULL, MAIL = f"{GIVEN} {FAMILY}", "z@example.com"
PERSONAL = re.compile(r"(?i)zq|2025550147|1971|533380006|\b737\b|51\.5|0\.127|battery|Mill|\bOld\b")

SHAPES = {
    "FHIR": {
        "resourceType": "Patient",
        "name": [{"use": "official", "family": FAMILY, "given": [GIVEN, "Zqay"]}],
        "address": [{"use": "home", "line": [STREET], "city": "Zqton"}],
        "telecom": [{"system": "phone", "value": PHONE, "use": "work"}],
        "birthDate": BORN,
    },
    "FHIR reference": {"status": "final", "performer": [{"reference": "Practitioner/7", "display": FULL}]},
    "DynamoDB": {"Items": [{"LastName": {"S": FAMILY}, "DateOfBirth": {"S": BORN}, "Cvv": {"N": "737"}}]},
    "DynamoDB map": {"Address": {"M": {"Line1": {"S": STREET}}}, "Phones": {"L": [{"S": PHONE}]}},
    "Firestore": {"fields": {"name": {"stringValue": FULL}, "email": {"stringValue": MAIL}}},
    "Mongo": {"_id": {"$oid": "a1"}, "dob": {"$date": f"{BORN}T00:00:00Z"}, "mobile": {"$numberLong": PHONE}},
    "unknown wrapper": {"surname": {"en_GB": FAMILY}},
    "Notion": {
        "Name": {"id": "title", "type": "title", "title": [{"type": "text", "plain_text": FULL}]},
        "Email": {"id": "a", "type": "email", "email": MAIL},
    },
    "knowledge graph": [{"name": FULL, "entityType": "customer"}, {"name": "Globex Media", "entityType": "company"}],
    "Graph": {"from": {"emailAddress": {"name": FULL, "address": MAIL}}},
    "Notion date": {"Birthday": {"type": "date", "date": {"start": BORN}}},
    "People": {"names": [{"givenName": GIVEN}], "birthdays": [{"date": {"year": 1971, "month": 4, "day": 13}}]},
    "Cognito": {"Attributes": [{"Name": "name", "Value": FULL}, {"Name": "email", "Value": MAIL}]},
    "OpenTelemetry": {"attributes": [{"key": "user.full_name", "value": {"stringValue": FULL}}]},
    "Typeform": {"answers": [{"field": {"id": "x1", "ref": "last_name"}, "type": "text", "text": FAMILY}]},
    "board": {"column_values": [{"id": "t0", "title": "Surname", "text": FAMILY}]},
    "BigQuery": {
        "schema": {"fields": [{"name": "id", "type": "INT"}, {"name": "last_name", "type": "STRING"}]},
        "rows": [{"f": [{"v": "1"}, {"v": FAMILY}]}, {"f": [{"v": "2"}, {"v": GIVEN}]}],
    },
    "Data API": {
        "columnMetadata": [{"label": "id"}, {"label": "street"}],
        "records": [[{"longValue": 1}, {"stringValue": STREET}], [{"longValue": 2}, {"isNull": True}]],
    },
    "warehouse": {
        "manifest": {"schema": {"columns": [{"name": "surname", "position": 0}, {"name": "n", "position": 1}]}},
        "result": {"data_array": [[FAMILY, 3]]},
    },
    "Athena": {"Rows": [{"Data": [{"VarCharValue": it} for it in row]} for row in (["id", "surname"], ["1", FAMILY])]},
    "cells by id": {
        "columns": [{"id": 71, "title": "Task"}, {"id": 72, "title": "Last name"}],
        "rows": [{"id": 1, "cells": [{"columnId": 72, "value": FAMILY}]}],
    },
    "cursor": {"description": [["id", None, None], ["surname", None, None]], "rows": [[1, FAMILY]]},
    "two blocks": [["id", "surname"], [[1, FAMILY], [2, GIVEN]]],
    "titled sheet": {"values": [["Customers"], [], ["Id", "Surname"], [1, FAMILY]]},
    "pairs": [["id", 7], ["first_name", GIVEN], ["last_name", FAMILY]],
    "padded": [{"name": FULL.ljust(30), "email": MAIL.ljust(30)}],
    "quoted": {"address": '14 "Old" Mill Rd', "password": "correct horse battery staple"},
    "event": {"summary": "Boiler", "location": "14 Mill Road, Leeds", "latitude": 51.507351, "longitude": -0.127758},
    "place": {"address": {"street": STREET, "geo": {"lat": 51.507351, "lng": -0.127758}}},
    "documents": {"passportNumber": "533380006", "kontonummer": 2025550147, "cvv": 737},
    "German": {"Vorname": GIVEN, "Straße": STREET, "Geburtsdatum": "13.04.1971", "Telefonnummer": PHONE},
    "French": {"Nom": FAMILY, "Prénom": GIVEN, "Date de naissance": "13/04/1971", "N° de téléphone": PHONE},
    "Spanish": {"nombre_del_cliente": FULL, "dirección_de_envío": STREET, "teléfono_móvil": PHONE},
    "Polish": {"Imię": GIVEN, "Nazwisko": FAMILY, "Adres zamieszkania": STREET, "Data urodzenia": BORN},
    "Dutch": {"achternaam": FAMILY, "geboortedatum": BORN, "telefoonnummer": PHONE},
}


@dataclass
class Customer:
    name: str
    email: str


FRAME = pd.DataFrame({"id": [1, 22], "first_name": [GIVEN, "Zq"], "last_name": [FAMILY, "Zqa Zqb"], "street": STREET})
TEXTS = {
    "frame": repr(FRAME),
    "frame and more": f"Customers:\n{FRAME}\nTotal: 2 customers",
    "frame without an index": FRAME.to_string(index=False),
    "frame by name": repr(FRAME.set_index("last_name")),
    "transposed": repr(FRAME.T),
    "row": repr(FRAME.iloc[0]),
    "column": repr(FRAME.last_name),
    "counts": repr(FRAME.last_name.value_counts()),
    "sums": repr(FRAME.groupby(["first_name", "last_name"]).id.sum()),
    "two-word headings": repr(FRAME.rename(columns=lambda name: name.replace("_", " ").title())),
    "clipped": repr(pd.DataFrame({"street": [f"{STREET}, Zqupper Zqwallop, Zqshire, Zqland, Zqearth"]})),
    "CSV": FRAME.to_csv(),
    "CSV in a string": repr(FRAME.to_csv(index=False)),
    "CSV in a result": repr({"content": FRAME.to_csv(index=False, sep=";")}),
    "one column": f"Surname\n{FAMILY}\n{GIVEN}\n",
    "CSV from an old Mac": FRAME.to_csv(lineterminator="\r"),
    "CSV as typed": f"id, last_name, street, owes\n1, {FAMILY}, {STREET}, 3\n  \n2, {GIVEN}, {STREET}, 4\n",
    "odd heading": FRAME.assign(**{"1st visit": 3}).to_csv(index=False),
    "TSV": FRAME.to_csv(sep="\t"),
    "rows of a reader": "\n".join(map(str, [list(FRAME), *FRAME.values.tolist()])),
    "HTML": FRAME.to_html(),
    "JSON by column": FRAME.to_json(),
    "JSON split": FRAME.to_json(orient="split"),
    "tuples": repr(list(FRAME.itertuples())),
    "dataclass": repr([Customer(FULL, MAIL)]),
    "JavaScript": f"[\n  {{\n    id: 1,\n    lastName: '{FAMILY}',\n    mobile: {PHONE}\n  }}\n]",
    "slice": json.dumps([{"id": 1, "last_name": FAMILY, "email": "zqadie.zq@example.com"}])[:52],
    "box": "┌─────┬─────────┐\n│ id  ┆ surname │\n"
    f"│ --- ┆ ---     │\n│ i64 ┆ str     │\n╞═════╪═════════╡\n│ 1   ┆ {FAMILY} │",
    "titles": repr(pd.DataFrame({"Name": [f"{FAMILY}, Mrs. {GIVEN} Zqa (Zqb Zqc Zqd)", f"{GIVEN}, Master. Zqe"]})),
    "beside a sex": repr({"Name": f"{FAMILY}, Master. {GIVEN}", "Sex": "male"}),
    "HTML by class": f'<tr><td class="name">{FULL}</td><td class="phone">{PHONE}</td></tr>',
    "psql": f" id | last_name\n----+-----------\n  1 | {FAMILY}\n(1 row)",
    "psql expanded": f"-[ RECORD 1 ]------\nid         | 1\nfirst_name | {GIVEN}\nlast_name  | {FAMILY}\n",
    "sqlite": f"id  last_name  street\n--  ---------  ---------------\n1   {FAMILY}    {STREET}",
    "two columns": f"| Field | Value |\n|---|---|\n| First name | {GIVEN} |\n| Last name | {FAMILY} |",
    "SQL": f"INSERT INTO c (id, last_name) VALUES\n  (1, '{FAMILY}'),\n  (2, 'Zq''Zqa');",
    "bank": f'Buchungstag;Auftraggeber;Betrag\r\n02.01.24;"{FULL.upper()}";-3,50\r\n03.01.24;REWE Markt GmbH;-9,10\r\n',
    "quotes in CSV": 'id,address\n1,"14 ""Old"" Mill Rd"\n',
    "snapshot": (
        '- table [ref=e2]:\n  - row "Name Email" [ref=e3]:\n    - columnheader "Name" [ref=e4]\n'
        f'    - columnheader "Email" [ref=e5]\n  - row "{FULL} {MAIL}" [ref=e6]:\n    - cell "{FULL}" [ref=e7]\n'
        f'    - cell "{MAIL}" [ref=e8]\n- textbox "Street" [ref=e9]: {STREET}'
    ),
    "snapshot with controls": (
        '- table [ref=e2]:\n  - row [ref=e3]:\n    - columnheader "Select all rows" [ref=e4]\n'
        '    - columnheader "Last name" [ref=e5]\n    - columnheader "Note" [ref=e6]\n'
        '    - columnheader [ref=e7]:\n      - link "Street" [ref=e8]:\n        - /url: /table/cell\n'
        '  - row [ref=e9]:\n    - cell [ref=e10]:\n      - checkbox "Select row" [ref=e11]\n'
        f'    - cell [ref=e12]:\n      - img "Avatar"\n      - link "{FAMILY}" [ref=e13]\n'
        f'    - cell "grid row" [ref=e14]\n    - cell [ref=e15]:\n      - code [ref=e16]: "{STREET}"'
    ),
    "wrapped inputs": '- link "People" [ref=e1]:\n  - /url: /\n- main [ref=e2]:\n'
    + "".join(
        f'  - generic [ref=e3]:\n    - generic [ref=e4]: {name}\n    - generic [ref=e5]:\n      - checkbox "Allow"\n'
        f'      - textbox "{name}" [disabled] [ref=e7]: {value}\n'
        for name, value in (("LastName", FAMILY), ("BirthDate", BORN), ("Address", STREET), ("City", "Zqeattle"))
    ),
    "unnamed inputs": (
        f"- generic [ref=e1]:\n  - text: Last name\n  - textbox [ref=e2]: {FAMILY}\n- generic [ref=e3]:\n"
        '  - generic [ref=e4]: "Birthdate:"\n  - paragraph [ref=e5]:\n    - text: "Date:"\n'
        f"    - textbox [ref=e6]: {BORN}"
    ),
    "vCard": f"BEGIN:VCARD\r\nN:{FAMILY};{GIVEN};;;\r\n"
    f"ADR;TYPE=home:;;{STREET};Zqton;;;UK\r\nBDAY:19710413\r\nEND:VCARD",
    "calendar": f"BEGIN:VEVENT\nATTENDEE;CN={FULL};RSVP=TRUE:mailto:{MAIL}\nEND:VEVENT",
    "LDIF": f"dn: cn={FULL},ou=people\ncn: {FULL}\nsn: {FAMILY}\nmail: {MAIL}\npostalAddress: {STREET}",
    "header": f'From: "{FAMILY}, {GIVEN}" <tw@fern.example>',
    "one line": f"#7 - Name: {FULL}, Email: {MAIL} | Address: {STREET}",
    "value below": f"Shipping address:\n{STREET}\n\nThanks",
    "XML": f'<patient>\n  <name><given value="{GIVEN}"/><family>{FAMILY}</family></name>\n</patient>',
    "form": f'<form><input type="text" name="surname" value="{FAMILY}">'
    f"<dl><dt>Street</dt><dd>{STREET}</dd></dl></form>",
    "wrapped cells": (
        "┌────────┬────────────┬──────────┐\n│ last_n ┆ email      ┆ phone    │\n│ ame    ┆ ---        ┆ ---      │\n"
        "│ ---    ┆ str        ┆ str      │\n│ str    ┆            ┆          │\n╞════════╪════════════╪══════════╡\n"
        "│ Zqendl ┆ zq@fern.ex ┆ +49 1971 │\n│ zqandt ┆ zqample    ┆ 737      │\n└────────┴────────────┴──────────┘"
    ),
    "dump": f"COPY public.c (id, last_name, dob) FROM stdin;\n1\t{FAMILY}\t{BORN}\n\\.",
    "HL7": f"MSH|^~\\&|A\rPID|1||12345^^^H^MR||{FAMILY}^{GIVEN}||19710413|M|||{STREET}^^LEEDS",
    "OFX": f"<OFX><ACCTID>{PHONE}<ACCTTYPE>CHECKING</OFX>",
    "small vCard": f"BEGIN:VCARD\nn:{FAMILY};{GIVEN}\nbday;value=date:{BORN}\nEND:VCARD",
    "quoted-printable": "From: =?UTF-8?Q?Zqadie_Zq=C3=BCller?= <zq@fern.example>\n\nto zqadie.zq=\nzq@fern.example",
    "settings": "DB_PASS=Zq81kq77Lm\nmysql -uroot -pZq3cretPw9 db\ncurl -u tw:Zq9z81Lm x\n{'pass': 'zq2hunter'}",
    "TOML": f'[owner]\nfirst_name = "{GIVEN}"\nstreet = "{STREET}"',
    "log": f'level=info id=7 last_name="{FAMILY}" msg="signed up"',
}


def check(vault, text):
    masked = vault.mask_output(text)
    assert not PERSONAL.search(masked), masked
    assert vault.restore(masked) == text
    return masked


@pytest.mark.parametrize("show", [repr, lambda data: json.dumps(data, indent=2), pprint.pformat, yaml.safe_dump])
@pytest.mark.parametrize("shape", SHAPES)
def test_a_printed_shape_is_masked_though_no_tool_returned_it(shape, show):
    has_lists_in_lists = shape in ("cursor", "two blocks", "titled sheet", "pairs", "Data API", "warehouse")
    check(Vault(Pii(prose=False)), (repr if has_lists_in_lists and show is yaml.safe_dump else show)(SHAPES[shape]))


@pytest.mark.parametrize("text", TEXTS)
def test_a_printed_text_is_masked_though_no_tool_returned_it(text):
    check(Vault(Pii(prose=False)), TEXTS[text])


@pytest.mark.parametrize("name", [*SHAPES, *TEXTS])
def test_a_sealed_result_has_no_value_and_goes_back_as_it_came(name):
    vault, result = Vault(Pii(mode="sealed", reveal_to=("*",), prose=False)), (SHAPES | TEXTS)[name]
    sealed = json.loads(vault.admit(json.dumps(result).encode()))
    assert not PERSONAL.search(str(sealed)), sealed
    if isinstance(result, str):
        assert vault.restore_arguments({"text": sealed}, "fx.echo") == {"text": result}


@pytest.mark.parametrize("filler", [[], FILLER], ids=["small", "large"])
@pytest.mark.parametrize("name", [name for name, it in (SHAPES | TEXTS).items() if FAMILY in str(it)])
def test_a_name_in_a_result_is_masked_wherever_it_is_printed(name, filler):
    assert taught([(SHAPES | TEXTS)[name], {"other": filler}]).mask(f"see {FAMILY}") == "see [NAME_1]"


@pytest.mark.parametrize(
    "text",
    [
        repr({"first_name": {"type": "string", "title": "First Name", "description": "Given Name"}}),
        repr({"last_name": {"type": "text", "analyzer": "standard"}, "address": {"type": "keyword"}}),
        repr({"firstName": "Vorname", "address": "Address", "password": "Passwort"}),
        repr([("first_name", "TEXT"), ("last_name", "varchar(40)"), ("email", "TEXT")]),
        repr([{"name": "Blue Widget", "price": 3}, {"name": "Victoria Sponge", "price": 4}]),
        repr([{"name": "San Jose", "lat": 37.338207, "lon": -121.88633}, {"name": "New York"}]),
        repr({"location": "Room 4", "address": "localhost:8080", "mac_address": "aa:bb", "has_phone": True}),
        repr({"name": "Globex Media", "entityType": "company"}),
        repr({"pass": "complete", "first_pass": 1234567}) + "\nOLD_PWD=/home/app\nDB_PASS=$DB_PASS",
        "def f(\n    refresh_token: RefreshTokenT,\n): ...",
        "1040 Blue Widget\n1041 Red Widget\n10043 Copper Pipe, 10044 Oak Table",
        "return {\n  id_token: entryByScope.id_token,\n};",
        repr(FRAME.dtypes),
        repr(FRAME.isna().sum()),
        repr(FRAME.columns),
        "class User:\n    first_name: str\n    last_name: NonEmptyString\n    address: Address | None = None",
        "Args:\n    address: Host and port to bind\n    last_name: Family name\n    password: user password",
        "interface User {\n  firstName: string;\n  address?: PostalAddress;\n}",
        "def login(self, user, passwd, acct):\n    timeout, source_address, encoding)\n    passwd = passwd + 'x'",
        "| Field | Description |\n|---|---|\n| last_name | Family name of the user |\n| street | Required |",
        "A | Sales Manager | 1\nB | Sales Representative | 2\nC | Accounting Manager | 3",
        "Address\nThe address is where we send it.\nSee below.",
    ],
)
def test_what_only_describes_such_records_is_left(text):
    assert Vault(Pii()).mask_output(text) == text == taught(text).mask_output(text)


@pytest.mark.parametrize(
    "result", [{"name": "Alerts", "email": MAIL}, {"senderName": "Alerts"}, f"From: Alerts <{MAIL}>"]
)
def test_a_sender_that_is_no_person_is_left(result):
    assert taught(result).mask("Alerts are on") == "Alerts are on"


@pytest.mark.parametrize("columns", [["first_name", "last_name"], ["id", "street", "first_name"], ["last_name"]])
@pytest.mark.parametrize("options", [{}, {"index": False}, {"justify": "left"}])
def test_a_token_in_a_frame_is_one_cell(columns, options):
    vault = Vault(Pii(prose=False))
    values = vault.values_in(vault.mask(FRAME[columns].to_string(**options))).values()
    assert set(values) == {value for name in columns if name != "id" for value in FRAME[name]}


def test_no_line_of_a_wrapped_cell_passes_for_an_address():
    assert "[EMAIL_1]" not in (masked := Vault(Pii()).mask(TEXTS["wrapped cells"])) and "[EMAIL_PART_1]" in masked


def test_an_address_may_end_a_sentence_and_a_line():
    assert Vault(Pii()).mask("Write to ann@fern.org.\nThanks a lot") == "Write to [EMAIL_1].\nThanks a lot"


def test_a_phone_number_in_pairs_is_no_ip_address():
    masked = Vault(Pii()).mask_output("{'phone': '88.60.15.31', 'host': '88.60.15.32'}")
    assert masked == "{'phone': '[PHONE_1]', 'host': '[IP_ADDRESS_1]'}"


def test_each_half_of_a_name_is_known():
    assert taught({"last_name": "O'Reilly"}).mask('near "Reilly": syntax error') == 'near "[NAME_1]": syntax error'


@pytest.mark.parametrize(
    ("code", "is_masked"),
    [
        ("df.customer[:2].tolist()", True),
        ("[r['Last name'] for r in rows]", True),
        ("boto3.client('s3').list()", False),
    ],
)
def test_the_field_that_the_code_names_tells_what_is_printed(code, is_masked):
    (vault := Vault(Pii())).begin_cell(code)
    assert ("Wood" not in vault.mask_output("['Joshua Wood', 'Brandi Diaz']")) == is_masked


def test_a_column_of_names_is_known_by_its_values():
    people = pd.DataFrame({"Name": ["Marion Cole", "Tobias Wendlandt", FULL], "Owes": [1, 2, 3]})
    assert not re.search("Cole|Wend|Zq", Vault(Pii(prose=False)).mask(repr(people)))


@pytest.mark.parametrize("filler", [[], FILLER], ids=["small", "large"])
def test_a_place_and_a_sliced_address_are_known_from_a_result(filler):
    result = [SHAPES["place"], {"note": "write to zqadie.zqonkwo@example.com", "email": "zqonkwoz@example.com"}, filler]
    for text in ("at 51.507351, -0.127758", "write to zqadie.zqo", "'to zqadie.zqonkwo@exa'\nnext", "zqonkw"):
        check(taught(result), text)
    assert taught(result).mask("mean 51.507351, 0.523411") == "mean 51.507351, 0.523411"


@pytest.mark.parametrize(
    "form",
    [
        lambda text: "".join(chr(ord(each) + 0xFEE0) if "!" <= each <= "~" else each for each in text),
        lambda text: unicodedata.normalize("NFD", text),
        lambda text: text.replace("l", "l\u200b").replace("-", "\u2011"),
    ],
    ids=["wide", "decomposed", "invisible"],
)
@pytest.mark.parametrize("filler", [[], FILLER], ids=["small", "large"])
def test_unicode_forms_are_the_same_value(form, filler):
    for value in ("ann.lee@example.com", "415-555-0132"):
        vault = Vault(Pii())
        assert re.fullmatch(r"to \[\w+]", masked := vault.mask(f"to {form(value)}"))
        assert vault.restore(masked) == f"to {form(value)}"
    for seen, shown in [(form("Zqüller"), "Zqüller"), ("Zqüller", form("Zqüller")), (form("Zqiller"), "Zqiller")]:
        assert taught([{"surname": seen}, filler]).mask(f"see {shown}") == "see [NAME_1]"


@pytest.mark.parametrize(
    ("role", "names"),
    [
        ("NAME", "Kundenname, nom_du_client, Apellidos, cognome, efternamn, Фамилия, name.first, Name (first)"),
        ("ADDRESS", "Lieferanschrift, STRASSE, Adresse de livraison, endereço, address_line_2, billingAddress1"),
        ("PHONE", "Handynummer, Téléphone portable, numero_di_telefono, Phone (work), tel_no, phone__c"),
        ("PASSPORT", "Passport No., Reisepassnummer, numéro de passeport"),
        ("NATIONAL_ID", "national_id, Codice Fiscale, DNI, BSN, nhs_number"),
        ("BANK_ACCOUNT", "account_number, Kontonummer, sort_code"),
        ("other", "mac_address, place_of_birth, created_at, address_type"),
        (None, "has_email, num_phones, hotel, account_id, filename"),
    ],
)
def test_field_names(role, names):
    assert {name: Fields({}).role(name) for name in names.split(", ")} == dict.fromkeys(names.split(", "), role)


@pytest.mark.parametrize(
    "schema",
    [
        "CREATE TABLE customer(id,city,firstname,lastname,email)\nCREATE TABLE bill(id,payer,billdate,billstate,total)",
        "id,city,firstname,lastname,email\nid,city,lastname,hiredate,email",
        "id,city,firstname,lastname,email",
    ],
)
def test_a_printed_schema_is_not_taken_for_peoples_records(schema):
    row = {"id": 1, "hiredate": 2, "firstname": GIVEN, "lastname": FAMILY, "billstate": "SP"}
    shown = Vault(Pii()).mask_output(f"{schema}\n{[row]}")
    assert shown == f"{schema}\n{[row | {'firstname': '[NAME_1]', 'lastname': '[NAME_2]'}]}"


@pytest.mark.parametrize("show", [json.dumps, str, lambda rows: pd.DataFrame(rows).to_csv()])
def test_a_column_of_people_is_masked_whole_whatever_it_is_called(show):
    names, firms = ["Zqadie Peacock", "Jane Park", "Steve Zqohnson"], ["Island Trading", "Blauer See", "Old World"]
    rows = [{"handled": name, "via": firm, "email": MAIL} for name, firm in zip(names, firms, strict=True)]
    shown = Vault(Pii()).mask_output(show(rows))
    assert not re.search("Jane|Peacock|Park|Steve|Zq", shown)
    assert all(firm in shown for firm in firms)


@pytest.mark.parametrize("field", ["rep", "salesrep", "sales_rep", "SupportRep"])
def test_a_short_field_name_is_found_at_the_end_of_a_longer_one(field):
    assert Vault(Pii()).mask_output(str({field: FULL})) == str({field: "[NAME_1]"})


_PIECES = [
    *"|,;\n'\"{}[]()=:-<>/ \r\t\0é",
    "  ",
    "--",
    "email",
    "surname",
    "name",
    "address",
    "Zq",
    "tr>",
    "td>",
    "\\",
    "7",
]


@seed(5)
@settings(max_examples=1500, deadline=None)
@given(st.lists(st.sampled_from(_PIECES), max_size=40).map("".join))
def test_no_text_breaks_a_reader(text):
    vault = taught(text)
    assert vault.restore(vault.mask_output(text)) == text


async def test_a_mounted_file_is_masked_and_can_be_filtered(tmp_path):
    (data := tmp_path / "data").mkdir()
    FRAME.to_csv(data / "people.csv", index=False)
    async with served(tmp_path, {"sandbox": {"mounts": [{"source": str(data)}]}}) as agent:
        shown = await agent.ok(f"import pandas as pd; df = pd.read_csv('{data}/people.csv'); df")
        shown += await agent.ok("print(df.to_dict('records'), df.last_name[0])")
        assert not PERSONAL.search(shown), shown
        assert await agent.ok(f"df[df.last_name == '{shown.split()[-1]}'].id.tolist()") == "[1]"
