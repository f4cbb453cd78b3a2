"""The words that introduce a value, as in `'phone': '…'`, `<phone>…` or `my phone number is …`."""

import re
from functools import lru_cache

_REACH, _MAX_ROW_CHARS = 96, 400
_WRAPPERS = ("datetime.datetime", "datetime.date", "Timestamp", "np.int64", "np.float64", "np.str_")
# Matched on reversed text, since a pattern that is anchored at its end would be tried from every start.
_LABEL = re.compile(
    rf"(?:\((?:{'|'.join(re.escape(name[::-1]) for name in _WRAPPERS)})"
    r"""|[\s"'`*:=|#\[-]++|\(|>[dh]t/?<|>"[^"<]*"=\w+ |>|(?<=:)\)[a-z]+\( )*+"""
    r"""([^\W\d]\w*(?:(?:[ -]|\. ?)[^\W\d]\w*){0,3}|\.[^\W\d]+(?: \w+)?|\w+)?"""
)
_LINK = re.compile(r"(?: (?:is|was|are|at|on|to|me|us|ist|est|es|é))+$|\.$")
_ROW_HEAD = re.compile(r"([^\W\d][\w.]{0,60}+(?: \w{1,20}+){0,2})  ")
_MORE_WORDS = re.compile(r"(?:(?:\.? (?:& )?|-|['\u2019](?=[^\W\d]))\.?[^\W\d]++){0,5}(?:\.(?=[\"',]))?")
_CELL_START = re.compile(r"""(?:^|[\n\t"'|,;>\[(]|  |[|,:=] )$""")
_CELL_END = re.compile(r"""$|[\r\n\t"'|,;<\])]|  | \|| </| $| \n""")
_IN_FIELD = re.compile(r"""(?:(?!  |' ?[:,]|'[\]}\[{(])[^"|\t\n]|(?<=\d)"(?![,}\]]))*""").match
_FIGURES_IN_ROW = re.compile(r"(?: {2,}-?[\d.]+)+\r?(?:\n|$)").match
_FIGURES_IN_RECORD = re.compile(r"""["'](?:, ?["'](?:n|\w*(?:count|total|sum)[^"']*)["']: ?-?[\d.]+)+\}""").match
_OPENS_RECORD = re.compile(r"""\{["']\w+["']: ?["']$""").search


def before(text: str, start: int) -> str:
    """Returns the label that stands before an offset, or an empty string."""
    match = _LABEL.match(text[max(0, start - _REACH) : start][::-1])
    return _without_link(match[1]) if match and match[1] else ""


@lru_cache(1024)
def _without_link(reversed_label: str) -> str:
    return _LINK.sub("", reversed_label[::-1])


def of_row(text: str, start: int, end: int) -> str:
    """Returns the first cell of the aligned row that a value is in, which names it in a transposed DataFrame."""
    if start < 2 or not text.startswith("  ", start - 2):
        return ""
    match = _ROW_HEAD.match(text, text.rfind("\n", max(0, start - _MAX_ROW_CHARS), start) + 1, start)
    return match[1] if match and start - match.end() < _MAX_ROW_CHARS and _CELL_END.match(text, end) else ""


def cell_around(text: str, start: int, end: int) -> tuple[int, int] | None:
    """Returns the place of the cell that this is in, if that has only a few more words."""
    left, right = _MORE_WORDS.match(text[max(0, start - _REACH) : start][::-1]), _MORE_WORDS.match(text, end)
    start, end = start - (left.end() if left else 0), right.end() if right else end
    return (start, end) if is_cell(text, start, end) else None


def field_around(text: str, start: int, end: int) -> tuple[int, int]:
    """Returns the place of the string or the aligned cell that this is in, however many words it has."""
    left, right = _IN_FIELD(text[max(0, start - _REACH) : start][::-1]), _IN_FIELD(text, end, end + _REACH)
    return start - len(left[0].rstrip() if left else ""), right.end() if right else end


def is_counted(text: str, start: int, end: int) -> bool:
    """Tells whether this has only figures beside it in its row or its record, as a town has in a count by town."""
    if start == 0 or text[start - 1] == "\n":
        return bool(_FIGURES_IN_ROW(text, end))
    return bool(_FIGURES_IN_RECORD(text, end) and _OPENS_RECORD(text, max(0, start - _REACH), start))


def is_cell(text: str, start: int, end: int) -> bool:
    """Tells whether this is a whole string, line or table cell, and not a part of a sentence."""
    return bool(_CELL_END.match(text, end)) and starts_cell(text, start)


def starts_cell(text: str, start: int) -> bool:
    return bool(_CELL_START.search(text[max(0, start - 2) : start]))
