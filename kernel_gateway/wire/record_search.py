"""The gateway's search, among a kernel's variables and files, for the records that a cell's output came from.

It looks for terms. A term is a few words or numbers in a row, as `term_of` writes them: `12 long acre`.
"""

import re
import unicodedata

from msgspec import Raw, Struct

MAX_ANSWER_BYTES = 2**22
SEARCH_SECONDS = 10
FILE_ENDINGS = ("csv", "tsv", "txt", "jsonl", "ndjson", "json", "db", "sqlite", "sqlite3", "xlsx", "parquet")
MAX_TERM_WORDS = 6
CUT = "*"  # ends a term whose last word may go on

# All that is outside ASCII counts as a letter, except the blocks of punctuation and symbols.
LETTERS = r"[^\0-@\[-`{-\xbf\u2000-\u2fff]+"
_WORD = re.compile(rf"{LETTERS}|[1-9][0-9]*|0(?![0-9])")


class RecordQuery(Struct, frozen=True):
    """Asks for the records that have one of `words` in one of `word_fields`, and likewise for `numbers`.

    `paths` are the files that cells have named, and may have wildcards.
    """

    paths: list[str]
    words: list[str] = []
    word_fields: list[str] = []
    numbers: list[str] = []
    number_fields: list[str] = []


class FieldNames(Struct, frozen=True):
    """The columns of all the tables, and what may be the names of fields in all other data."""

    columns: list[str]
    others: list[str]


class FoundRecords(Struct, frozen=True):
    """The records that were found, as JSON. `is_complete` says that all the data was searched for every term."""

    records: Raw
    is_complete: bool = False


class FigureTexts(Struct, frozen=True):
    """The texts that a running cell is about to draw, with its answers so far to the gateway's queries about them.

    `records` has those that stand under a heading, such as the labels along an axis that has a name.
    """

    texts: list[str]
    names: FieldNames | None = None
    found: FoundRecords | None = None
    records: list[list[dict[str, str]]] = []


class Traced(Struct, frozen=True):
    """The gateway's next query about a figure's texts, or else the masked form of those that stayed unchecked."""

    query: RecordQuery | None = None
    unchecked: dict[str, str] = {}


def term_of(text: str) -> str:
    """Returns a text's words in lower case and its numbers without leading zeros, with spaces between them."""
    return " ".join(_WORD.findall(unicodedata.normalize("NFC", text.replace("İ", "i").lower())))
