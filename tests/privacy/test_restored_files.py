"""Tokens in the files that a sealed kernel wrote, on their way to a person."""

import csv
import io
import json
import tracemalloc
from html import escape
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernel_gateway.config.pii import Pii
from kernel_gateway.privacy.credentials import Credentials
from kernel_gateway.privacy.files import encoding, tables
from kernel_gateway.privacy.files.restore import restore_file
from kernel_gateway.privacy.stored_form import VaultChunk, encode
from kernel_gateway.privacy.vault import Vault

_SIGNS = [*"\"',;|\t\n\r\\<>&`$ ]é李😀\u2028ab1", "</script>", "]]>", "a-->", "&amp;", "[NAME_0]"]
_VALUE = st.lists(st.sampled_from(_SIGNS), min_size=1, max_size=6).map("".join)
_OWN_TEXT = st.text("\"',;\t\n<>& é]", max_size=3)
_ROWS = st.lists(st.lists(st.tuples(_OWN_TEXT, _VALUE, _OWN_TEXT), min_size=2, max_size=2), min_size=1, max_size=4)
_UNICODE = st.sampled_from(["utf-8", "utf-8-sig", "utf-16"])
_PADDING = st.integers(0, 1500)  # moves the edges of the chunks


def vault_of(values, credentials=None):
    """Holds values as they are. A vault splits one at quotes and delimiters, but not a key, nor an older vault."""
    vault = Vault(Pii(mode="sealed"), credentials)
    tokens = values if isinstance(values, dict) else {f"[NAME_{n}]": value for n, value in enumerate(values)}
    vault.load([encode(VaultChunk(tokens=tokens))])
    return vault


def restored(name, data, vault, chunk_bytes=600):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(encoding, "CHUNK_BYTES", chunk_bytes)
        source = io.BytesIO(data.encode() if isinstance(data, str) else data)
        result = restore_file(name, source, target := io.BytesIO(), vault)
    return target.getvalue().decode() if isinstance(data, str) else target.getvalue(), result


def sealed(rows):
    """Returns the rows with tokens, the real rows, and the vault."""
    values = list(dict.fromkeys(value for row in rows for _, value, _ in row))
    tokens = [[f"{before}[NAME_{values.index(value)}]{after}" for before, value, after in row] for row in rows]
    return tokens, [["".join(field) for field in row] for row in rows], vault_of(values)


@given(_ROWS, st.sampled_from(",;\t|"), st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]), _UNICODE, _PADDING)
def test_a_table_is_what_the_real_rows_would_have_made(rows, delimiter, quoting, codec, padding):
    def written(rows):
        rows = [["name", "note"], *[["a", "b"]] * 9, ["x" * padding, "y"], *rows, ["x" * 600, "y"]]
        csv.writer(file := io.StringIO(), delimiter=delimiter, quoting=quoting).writerows(rows)
        return file.getvalue().encode(codec)

    tokens, real, vault = sealed(rows)
    data, result = restored("a.csv", written(tokens), vault)
    assert (data, result.count, result.left) == (written(real), 2 * len(rows), 0)


@given(_ROWS, _PADDING)
def test_a_field_too_long_to_hold_is_restored_in_parts(rows, padding):
    tokens, real, vault = sealed(rows)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tables, "_MAX_FIELD_CHARS", 10)
        rows = [["".join(map(" ".join, it)) * 30 + '"' * padding + "\t", it[0][0]] for it in (tokens, real)]
        csv.writer(file := io.StringIO(), delimiter="\t").writerows([rows[0], ["x" * 2000]])
        text, _ = restored("a.tsv", file.getvalue(), vault)
    assert list(csv.reader(io.StringIO(text, newline=""), delimiter="\t")) == [rows[1], ["x" * 2000]]


@given(_ROWS, st.booleans(), st.sampled_from(["a.json", "a.JSONL", "a.ipynb"]), _UNICODE, _PADDING)
def test_json_has_the_real_rows(rows, ensure_ascii, name, codec, padding):
    tokens, real, vault = sealed(rows)
    documents = [{"pad": "x" * padding, "rows": it, it[0][0]: 1, "end": "x" * 600} for it in (tokens, real)]
    data, _ = restored(name, json.dumps(documents[0], ensure_ascii=ensure_ascii).encode(codec), vault)
    assert json.loads(data) == documents[1]


def parsed(html):
    class Parser(HTMLParser):
        def handle_starttag(self, tag, attributes):
            events.append((tag, attributes))

        def handle_data(self, data):
            events.append(json.loads(data) if self.cdata_elem == "script" else data)

    events = []
    Parser().feed(html)
    return events


@given(_ROWS, st.sampled_from(["", '<meta charset="utf-8">']), _PADDING)
def test_html_has_the_real_rows(rows, head, padding):
    def page(rows):
        cells = "".join(f"<td class=a title='{escape(a)}' id=\"{escape(b)}\">{escape(a)}</td>" for a, b in rows)
        script = json.dumps(rows).replace("<", "\\u003c")
        return f"{head}<p>{'x' * padding}<!-- <b a=' -->{cells}<script>{script}</script>{cells}{'x' * 600}<p>"

    tokens, real, vault = sealed(rows)
    assert parsed(restored("a.html", page(tokens), vault)[0]) == parsed(page(real))


@given(_VALUE, st.sampled_from(["utf-8", "utf-16", "iso-8859-1"]), _PADDING)
def test_xml_has_the_real_value(value, codec, padding):
    document = (
        f"<?xml version='1.0' encoding='{codec}'?><r>{' ' * padding}<script/><a b='[NAME_0]'>[NAME_0]</a>"
        f"<c><![CDATA[<[NAME_0]]]></c>{' ' * 600}</r>"
    )
    _, a, c = ElementTree.fromstring(restored("a.xml", document.encode(codec), vault_of([value]))[0])
    assert (a.get("b"), a.text, c.text) == (value, value, "<" + value)


@given(st.lists(st.binary(max_size=300) | st.sampled_from([b"\xff\xfe", b'"', b"<a b=", b"[ERROR_1]", b"x" * 700])))
def test_a_file_with_no_token_keeps_its_bytes(parts):
    for name in ("a.csv", "a.json", "a.ipynb", "a.html", "a.md", "a.txt", "a.py", "a.png"):
        assert restored(name, b"".join(parts), vault_of(["Ann"]))[0] == b"".join(parts)


@pytest.mark.parametrize(
    ("name", "text", "value", "expected"),
    [
        ("a.csv", "Debts, 2024\n\nwho;sum\n[NAME_0];1,5\nx;2,5", "Lee, A", None),
        ("a.csv", "sep=;\n[NAME_0]", "a;b", 'sep=;\n"a;b"'),
        ("a.csv", "who\n[NAME_0]", "Lee, A", 'who\n"Lee, A"'),
        ("a.csv", 'a, "[NAME_0]", 5" disk\n', "Ann", None),
        ("a.csv", "[NAME_0],1", "+1 (415) 555-0132", None),
        ("a.csv", '"=""[NAME_0]""",1', "0123", None),
        ("a.csv", "[NAME_0],1", "=1+1", "'=1+1,1"),
        ("a.csv", "[NAME_0],1", " @SUM(A1)", "' @SUM(A1),1"),
        ("a.csv", "[NAME_0]|x!A0,1\na,b", "-cmd", "'-cmd|x!A0,1\na,b"),
        ("a.csv", "=[NAME_0],1", "NOW()", "'=NOW(),1"),
        ("a.md", r"| \[NAME\_0\] | \[NAME_0\] | [NAME_0] |", "a_b|<i>", r"| a_b\|\<i> | a_b\|\<i> | a_b\|\<i> |"),
        ("a.csv", "who,sum\n[NAME_0]\0\0,1", "Ann", None),
        ("a.txt", "C:\\[NAME_0]\r\n", 'a"<', None),
        ("a.html", "<a title=[NAME_0]>", "a b", "<a title=a&#32;b>"),
        ("a.html", "<a onclick=\"f('[NAME_0]')\">", "');", "<a onclick=\"f('\\u0027\\u0029\\u003b')\">"),
        ("a.html", "<script>x = [NAME_0]</script>", "f()", "<script>x = f\\u0028\\u0029</script>"),
        ("a.html", "<title><a b='</title>[NAME_0]", "'é", "<title><a b='</title>'&#233;"),
        ("a.ipynb", '{"cell_type": "code", "source": ["f(\'[NAME_0]\')"]}', "Ann Lee", None),
        ("a.ipynb", '{"cell_type": "markdown", "source": ["[NAME_0]"]}', "f()", None),
    ],
)
def test_a_value_is_written_for_its_place(name, text, value, expected):
    data, result = restored(name, text, vault_of([value]))
    assert data == (expected or text.replace("[NAME_0]", value))
    assert ("apostrophe" in result.notice) == data.startswith("'")


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("a.html", "<a href='[NAME_0]'>", "java\tscript:f()"),
        ("a.html", "<[NAME_0]>", "script"),
        ("a.html", "<a [NAME_0]>", "hidden"),
        ("a.html", "<style>a { b: [NAME_0] }</style>", "Ann"),
        ("a.svg", "<!-- [NAME_0] -->", "Ann"),
        ("a.xml", "<a>[NAME_0]</a>", "\x01"),
        ("a.ipynb", '{"cell_type": "code", "source": ["!echo [NAME_0]"]}', "$(f)"),
        ("a.txt", "[Name_0]", "Ann"),
        ("a.txt", "[NAME_0]", "a-credential"),
        ("a.sql", "SELECT '[NAME_0]'", "Ann"),
    ],
)
def test_a_token_that_stays_is_reported(name, text, value):
    (credentials := Credentials()).add("a-credential")
    data, result = restored(name, text, vault_of([value], credentials))
    assert (data, result.count, result.left) == (text, 0, 1) and "token" in result.notice


@pytest.mark.parametrize("name", ["a.xlsx", "a.pdf", "a.png", "Makefile", "binary.txt"])
def test_other_formats_are_copied_and_say_so(name):
    data, result = restored(name, b"PK\3\4\0[NAME_0]" * 100, vault_of(["Ann"]))
    assert data == b"PK\3\4\0[NAME_0]" * 100 and "stay tokens" in result.notice
    assert restored(name, b"PK\0", vault_of([]))[1].notice == ""


def test_a_file_that_is_not_unicode_stays_in_its_encoding():
    text = "[NAME_0],[NAME_1]\n" + "a,b\n" * 1000 + "Zoë,\n"
    data, result = restored("a.csv", text.encode("latin-1"), vault_of(["José", "李"]))
    assert data.decode("latin-1") == text.replace("[NAME_0]", "José")
    assert result.left == 1 and "Windows-1252" in result.notice
    assert restored("a.json", b'["\xe9[NAME_0]"]', vault_of(["李"]))[0] == b'["\xe9\\u674e"]'


@pytest.mark.parametrize("codec", ["utf-16-le", "utf-16-be"])
def test_utf_16_needs_no_byte_order_mark(codec):
    assert restored("a.csv", "who\n[NAME_0]\n".encode(codec), vault_of(["李"]))[0].decode(codec) == "who\n李\n"


def test_what_a_vault_sealed_comes_back():
    inner = json.dumps({"full_name": "José Núñez", "phone": 14155550132})
    rows = [{"full_name": "Seán O'Connor", "address": '24, place "Kléber"', "raw": inner, "note": "Dear [NAME_1]"}]
    vault = Vault(Pii(mode="sealed"))
    seen = json.loads(vault.admit(json.dumps(rows).encode()))
    assert not any(part in str(seen) for part in ("Connor", "Kléber", "Jos", "4155"))
    assert json.loads(restored("a.json", json.dumps(seen), vault)[0]) == rows
    assert json.loads(restored("a.json", seen[0]["raw"], vault)[0]) == json.loads(inner)
    csv.writer(file := io.StringIO()).writerows([seen[0], seen[0].values()])
    assert list(csv.DictReader(io.StringIO(restored("a.csv", file.getvalue(), vault)[0]))) == rows


@pytest.mark.parametrize(("name", "start"), [("a.csv", b""), ("a.csv", b'"'), ("a.json", b'"'), ("a.html", b"<a b='")])
def test_memory_is_bounded_with_no_line_break(name, start, tmp_path):
    (path := tmp_path / name).write_bytes(start + (b"x" * 100_003 + b"[NAME_0]") * 300)
    vault = vault_of(["Ann"])
    with open(path, "rb") as source, open(tmp_path / "out", "wb") as target:
        tracemalloc.start()
        result = restore_file(name, source, target, vault)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert result.count == 300 and peak < 3e6
