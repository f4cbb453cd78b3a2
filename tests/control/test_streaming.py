"""However a cell's output is cut into writes, the stream is the masked whole, and no piece shows part of a value."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernel_gateway.config.pii import Pii
from kernel_gateway.hosts.interface import Stream
from kernel_gateway.privacy.vault import Vault
from kernel_gateway.sessions.output.stream import MaskedStream, Redactor

RECORD = {"name": "Zora Quillfeather", "email": "zora@quill.example", "address": "4417 Wintergreen Hollow\nQuarryville"}
KEY = "\n".join(["-----BEGIN " + "PRIVATE KEY-----", "Zq9" * 21, "Zq8" * 21, "-----END " + "PRIVATE KEY-----"])
VALUES = [*RECORD.values(), KEY, "4111 1111 1111 1111", "+1 415 555 2671", "zora@qu\x1b[1mill.example"]
PARTS = ["ora", "uill", "4417", "Winter", "Quarry", "Zq", "4111", "415", "2671"]


def taught(mode="outputs"):
    vault = Vault(Pii(mode=mode))
    return vault, json.loads(vault.admit(json.dumps(RECORD).encode()))


def streamed(lens, writes):
    passage, pieces = MaskedStream(lens), []
    for write in writes:
        passage.write(write if isinstance(write, Stream) else Stream("stdout", write))
        pieces += passage.advance()
    return pieces + passage.finish()


def text_of(pieces):
    return "".join(piece.text for piece in pieces)


@given(
    st.lists(st.tuples(st.sampled_from(VALUES), st.sampled_from(["\n", " | ", " and then\n", "\n\n"])), max_size=5),
    st.integers(1, 30),
)
def test_no_piece_shows_part_of_a_value(items, size):
    vault, _ = taught()
    text = "".join(value + after for value, after in items)
    writes = [Stream(("stdout", "stderr")[at % 2], text[at : at + size]) for at in range(0, len(text), size)]
    shown = text_of(streamed(Redactor(vault, reveals=False), writes))
    assert not [part for part in PARTS if part in shown]
    assert shown == vault.mask(text.replace("\x1b[1m", ""))


def test_lines_and_progress_bars_come_out_at_once_on_their_own_stream():
    passage = MaskedStream(Redactor(taught()[0], reveals=False))
    for name, written, sent in [
        ("stdout", "one\ntw", "one\n"),
        ("stdout", "o\n", "two\n"),
        ("stderr", "\r 10%|#  | 1/9 [00:01]", " 10%|#  | 1/9 [00:01]"),
        ("stderr", "\r 90%|###| 8/9 [0:2]", "\r 90%|###| 8/9 [0:2]  "),
    ]:
        passage.write(Stream(name, written))
        assert passage.advance() == [Stream(name, sent)]


def test_a_tables_heading_covers_rows_that_come_much_later():
    rows = ["id,full_name,email\n", *(f"{n},Person{'abc'[n % 3]} Oddsurname,p{n}@example.com\n" for n in range(200))]
    vault = Vault(Pii())
    assert text_of(streamed(Redactor(vault, reveals=False), rows)) == vault.mask("".join(rows))


def test_revealing_a_sealed_session_restores_tokens_that_come_in_pieces():
    vault, sealed = taught("sealed")
    assert text_of(streamed(Redactor(vault, reveals=True), f"to {sealed['email']}!")) == f"to {RECORD['email']}!"


def test_a_flood_is_cut_with_its_end_shown():
    shown = text_of(
        streamed(Redactor(taught()[0], reveals=False), [f"{RECORD['email']} {'x ' * 500}\n" * 400] * 4 + ["end"])
    )
    assert len(shown) < 1_100_000 and "too much output" in shown and shown.endswith("\nend") and "ora" not in shown


@pytest.mark.parametrize(
    ("code", "writes", "lines"),
    [
        ("", ["1 of 50\r", "2 of 50\r"], ["1 of 50", "2 of 50"]),
        ("", ["\rRow 9", "\rRow 10", "\rRow 11"], ["", "Row 10", "Row 11"]),
        ("", ["\rfile one", "\rfile two", "\rzora@qu"], ["", "file one", "file two"]),
        ("", ["0 ", "1 ", "2", " 4111 1111 "], ["0 ", "0 1 ", "0 1 ", "0 1 2 "]),
        ("range(20, 90, 5)", ["20 25 ", "30 "], ["20 25 ", "20 25 30 "]),
        ("print('Loading rows...')", ["Loading rows...", " Zora Qu"], ["Loading rows...", "Loading rows... "]),
    ],
)
def test_a_line_of_progress_is_shown_before_it_ends(code, writes, lines):
    passage, screen = MaskedStream(Redactor(taught()[0], reveals=False), code), ""
    for written, line in zip(writes, lines, strict=True):
        passage.write(Stream("stdout", written))
        screen += text_of(passage.advance())
        assert screen.rpartition("\r")[2] == line
