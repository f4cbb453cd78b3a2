"""Divides a cell into the magics that the attach kernel obeys itself, and the code between them."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from IPython.core.inputtransformer2 import TransformerManager

from kernel_gateway.journal.notebook import NOTEBOOK_MAGIC, NOTEBOOK_MAGICS, RECORDED
from kernel_gateway.wire.launch import Language

NAMES = (*(f"%{name}" for name in NOTEBOOK_MAGICS), RECORDED, "%%typescript", "%%javascript")

_RECORDED = re.compile(rf"\s*{RECORDED}\b([^\n]*)\n?")
_TYPESCRIPT = re.compile(r"\s*%%(?:typescript|javascript|ts|js)[ \t]*(?:\r?\n|\Z)")
_CELL_MAGIC = re.compile(r"\s*%%")
_NO_CODE = re.compile(r"(?:\s|#[^\n]*)*+")


class Magic(NamedTuple):
    """One of the attach kernel's magics. Only `%%recorded` has a `body`."""

    name: str
    argument: str
    body: str = ""


def parts_of(cell: str) -> Iterator[Magic | str]:
    """Yields a cell's magics and code, in order. A line inside a string, brackets or a cell magic is no magic."""
    done = 0
    for magic in NOTEBOOK_MAGIC.finditer(cell):
        before = cell[done : magic.start()]
        has_code = not _NO_CODE.fullmatch(before)
        if _CELL_MAGIC.match(before):
            break
        if has_code and TransformerManager().check_complete(f"{before}\n\n")[0] == "incomplete":
            continue
        yield from [before] * has_code
        yield Magic(magic[1], (magic[2] or "").strip())
        done = magic.end()
    if recorded := _RECORDED.match(rest := cell[done:]):
        yield Magic("recorded", recorded[1].strip(), rest[recorded.end() :])
    elif rest.strip() and not (done and _NO_CODE.fullmatch(rest)):
        yield rest


def language_of(code: str) -> tuple[Language, str]:
    return ("typescript", code[magic.end() :]) if (magic := _TYPESCRIPT.match(code)) else ("python", code)
