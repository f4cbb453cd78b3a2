"""The words that introduce a value, as in `'phone': '…'`, `<phone>…` or `my phone number is …`."""

import re

_REACH = 96
_WRAPPERS = ("datetime.datetime", "datetime.date", "Timestamp", "np.int64", "np.float64", "np.str_")
# Matched on reversed text, since a pattern that is anchored at its end would be tried from every start.
_LABEL = re.compile(
    rf"(?:\((?:{'|'.join(re.escape(name[::-1]) for name in _WRAPPERS)})"
    r"""|>[dh]t/?<|>"[^"<]*"=\w+ |[\s"'`*:=|>#(\[-])*+"""
    r"""([^\W\d]\w*(?:(?:[ -]|\. ?)[^\W\d]\w*){0,3}|\.[^\W\d]+(?: \w+)?|\w+)?"""
)
_LINK = re.compile(r"(?: (?:is|was|are|at|on|to|me|us|ist|est|es|é))+$|\.$")
_CELL_START = re.compile(r"""(?:^|[\n\t"'|,;>\[(]|  |[|,:=] )$""")
_CELL_END = re.compile(r"""$|[\r\n\t"'|,;<\])]|  | \|""")


def before(text: str, start: int) -> str:
    match = _LABEL.match(text[max(0, start - _REACH) : start][::-1])
    return _LINK.sub("", match[1][::-1]) if match and match[1] else ""


def is_cell(text: str, start: int, end: int) -> bool:
    """Whether this is a whole string, line or table cell, and not a part of a sentence."""
    return bool(_CELL_END.match(text, end) and _CELL_START.search(text[max(0, start - 2) : start]))
