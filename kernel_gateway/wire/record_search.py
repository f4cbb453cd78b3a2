"""The gateway's search, among a kernel's variables and files, for the records that a cell's output came from."""

from msgspec import Struct

MAX_ANSWER_BYTES = 2**22
SEARCH_SECONDS = 5
FILE_ENDINGS = ("csv", "tsv", "txt", "jsonl", "ndjson", "json", "db", "sqlite", "sqlite3")

_LETTERS = bytes(code if code > 127 or chr(code).isalpha() else 32 for code in range(256))
_NUMBERS = bytes(code if code in b"0123456789./-" else 32 for code in range(256))


class RecordQuery(Struct, frozen=True):
    """Asks for the records that have one of `words`, from data that has one of `fields`.

    `paths` are the files that cells have named, and may have wildcards.
    """

    paths: list[str]
    fields: list[str] = []
    words: list[str] = []


def words_in(text: bytes) -> list[bytes]:
    """Returns the runs of letters, with ASCII in lower case."""
    return text.replace(b"\\n", b" ").lower().translate(_LETTERS).split()


def numbers_in(text: bytes) -> list[bytes]:
    """Returns the runs of digits and of the signs within a date."""
    return text.translate(_NUMBERS).split()
