"""Reads XML and HTML, and the tables in a browser's accessibility snapshot."""

import html
import re
from typing import Any

_MAX_DEPTH = 40
_TAG = re.compile(r"<(/?)(?:[\w-]++:)?([\w.-]++)([^<>]*+)>([^<]*+)")
_ATTRIBUTE = re.compile(r"""([\w.-]++)=(?:"([^"]*)"|'([^']*)')""")
_LABEL = re.compile(r"""\b(?:class|itemprop|data-label)=["']([\w -]{1,60})["']""").search
_CDATA = re.compile(r"<!\[CDATA\[(.{0,2000}?)]]>", re.DOTALL)
_PROPERTY = re.compile(r"<key>([\w -]{1,60})</key>\s*<(string|integer|date)>")  # of a property list
_EMPTY = frozenset("br hr img input meta link col".split())
_STYLES = frozenset("a b i u em strong span p div font small code".split())
# A line of a snapshot: its indent with any line number or id, its role, its name and its content.
_NODE = re.compile(
    r"""^((?:[^A-Za-z/\n]|uid=\S+)*+)([A-Za-z]++)(?: "((?:[^"\\\n]|\\.)*+)")?(?:[^\n:]*: (.+))?""", re.MULTILINE
)
_CELLS = frozenset("cell gridcell columnheader rowheader".split())
_CONTROLS = frozenset("button checkbox img image radio switch".split())


class _Element:
    def __init__(self, name: str, attributes: str) -> None:
        self.name = name
        self.texts: list[str] = []
        self.fields: dict[str, list[Any]] = {}
        for key, double, single in _ATTRIBUTE.findall(attributes):
            self.fields[key] = [html.unescape(double or single)]

    def value(self) -> Any:
        record = {name: values[0] if len(values) == 1 else values for name, values in self.fields.items()}
        if text := html.unescape("".join(self.texts)).strip():
            return record | {"text": text} if record else text
        return record or ""


def read_elements(text: str) -> list[Any]:
    """Returns the document as a record, the texts that attributes label, and then each table as a list of rows."""
    stack, tables, terms = [_Element("", "")], list[list[list[str]]](), list[list[str]]()
    cells: list[str] | None = None
    labelled: list[dict[str, str]] = [{}]
    text = _PROPERTY.sub(r'<\2 class="\1">', text)
    for is_end, name, attributes, after in _TAG.findall(_CDATA.sub(lambda data: html.escape(data[1]), text)):
        lower = name.lower()
        if (label := _LABEL(attributes)) and (value := html.unescape(after).strip()):
            labelled += [{}] if label[1] in labelled[-1] else []  # a record ends where a name comes again
            labelled[-1][label[1]] = value
        if lower in ("td", "th", "dt", "dd", "tr", "table"):
            cells = None if is_end else _start_cell(lower, tables, terms)
        elif is_end:
            if lower not in _STYLES and any(element.name == name for element in stack):
                while stack[-1].name != name:
                    _close(stack, has_end=False)
                _close(stack)
        elif lower not in _STYLES and len(stack) < _MAX_DEPTH:
            stack.append(_Element(name, attributes))
            if attributes.endswith("/") or (lower in _EMPTY and "=" in attributes) or lower in ("br", "hr"):
                _close(stack)
        if cells is None:
            stack[-1].texts.append(after)
        else:
            cells[-1] += after
    while len(stack) > 1:
        _close(stack, has_end=False)
    rows = ([[html.unescape(cell).strip() for cell in row] for row in table] for table in (*tables, terms))
    return [stack[0].value(), labelled, *rows]


def read_snapshot(text: str) -> list[Any]:
    """Returns each table as a list of rows, from lines such as `- cell "Ann Lee" [ref=e7]`.

    A cell with no text of its own has that of the first thing in it, such as a link.
    """
    tables: list[list[list[str]]] = [[]]
    cell_indent = None  # of a cell that still has no text
    for indent, role, name, content in _NODE.findall(text):
        shown = name.replace('\\"', '"') or content.strip('"')
        if cell_indent is not None and len(indent) > cell_indent and role not in (*_CELLS, "table", "grid", "row"):
            if shown and role not in _CONTROLS:
                tables[-1][-1][-1], cell_indent = shown, None
            continue
        cell_indent = None
        if role in ("table", "grid"):
            tables.append([])
        elif role == "row":
            tables[-1].append([])
        elif role in _CELLS and tables[-1]:
            tables[-1][-1].append(shown)
            cell_indent = None if shown else len(indent)
    return list(tables)


def _start_cell(tag: str, tables: list[list[list[str]]], terms: list[list[str]]) -> list[str] | None:
    """Returns the row whose last cell the text after this tag belongs to, if it does to one."""
    if tag == "table" or not tables:
        tables.append([])
    rows = terms if tag in ("dt", "dd") else tables[-1]
    if tag in ("tr", "dt") or (not rows and tag != "table"):
        rows.append([])
    if tag in ("tr", "table"):
        return None
    rows[-1].append("")
    return rows[-1]


def _close(stack: list[_Element], *, has_end: bool = True) -> None:
    """Closes the innermost element, and adds its value to its parent.

    Without an end tag, what follows is not the element's text: `<PASSWORD>` may only be a placeholder.
    """
    element = stack.pop()
    if not has_end and not (element.name.isupper() and "".join(element.texts[:1])[:1].isalnum()):  # as in OFX
        element.texts.clear()
    stack[-1].fields.setdefault(element.name, []).append(element.value())
