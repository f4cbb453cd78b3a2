"""A session's title: one short, masked line by which a person or a model can find it again."""

import re
import textwrap

from kernel_gateway.journal.journal import Journal

MAX_TITLE_CHARS = 80

_NOTE, _FIRST, _FORKS = "title", "first title", "forks"
_READ_CHARS = 4000  # so much more than a title that a value which this cuts in two is never shown
_COMMENT = re.compile(r"^[ \t]*(?:#(?!!| ?-\*-)[# %=-]*|//+)(.*\w.*)", re.MULTILINE)
_CODE = re.compile(r"^(?!import |from \S+ import |%|#)(?=\S)(.*\w.*)", re.MULTILINE)


def of(journal: Journal) -> str:
    return journal.note(_NOTE, str) or ""


def unmasked(journal: Journal, given: str | None = None) -> str:
    """Returns the text to mask and store: the `given` title, or else the present one.

    In place of an empty one, it is a fork's first title, or the first comment or line of code that says anything.
    """
    lines = (_line_of(cell.request.code) for cell in journal.cells())
    chosen = of(journal) if given is None else given.strip()[:_READ_CHARS]
    return chosen or journal.note(_FIRST, str) or next(filter(None, lines), "")


def store(journal: Journal, masked: str) -> str:
    """Commits a masked text as the title, and returns it as it is stored."""
    if (title := _shortened(masked)) != of(journal):
        journal.set_note(_NOTE, title)
        journal.commit()
    return title


def name_fork(source: Journal, fork: Journal) -> None:
    """Gives a new copy of a journal a title that tells it from its source and from that one's other forks."""
    if original := of(source):
        number = (source.note(_FORKS, int) or 0) + 1
        source.set_note(_FORKS, number)
        source.commit()
        first = store(fork, f"Fork of {original}" if number == 1 else f"Fork {number} of {original}")
        fork.set_note(_FIRST, first)
        fork.set_note(_FORKS, 0)
        fork.commit()


def _line_of(code: str) -> str:
    found = _COMMENT.search(code, 0, _READ_CHARS) or _CODE.search(code, 0, _READ_CHARS)
    start = found.start(1) if found else len(code)
    return code[start : start + _READ_CHARS].partition("\n")[0].strip(" \r#=-")


def _shortened(masked: str) -> str:
    """Returns one line in which every character can be seen. It ends between words, where there are several."""
    line = " ".join("".join(char if char.isprintable() else " " for char in masked).split())
    short = textwrap.shorten(line, MAX_TITLE_CHARS, placeholder="...")
    return short if len(short) > MAX_TITLE_CHARS // 2 or short == line else f"{line[: MAX_TITLE_CHARS - 3]}..."
