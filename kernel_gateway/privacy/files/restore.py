"""Copies a file with its tokens as their values, escaped for its format, in a bounded amount of memory."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import PurePath
from typing import BinaryIO

from kernel_gateway.privacy.files import texts
from kernel_gateway.privacy.files.encoding import Encoding, chunks_of, encoding_of, read_start
from kernel_gateway.privacy.files.markup import Markup
from kernel_gateway.privacy.files.tables import Table, delimiter_of
from kernel_gateway.privacy.files.values import IN_MARKDOWN, WITH_NUMBERS, Format, Values, never
from kernel_gateway.privacy.vault import Vault

_SUFFIXES = {
    "text": "txt text log rst",
    "markdown": "md markdown",
    "csv": "csv psv",
    "tsv": "tsv tab",
    "json": "json jsonl ndjson geojson",
    "notebook": "ipynb",
    "html": "html htm",
    "xml": "xml svg xhtml kml gpx rss atom",
    # A value could become code in these, or change its type. Their tokens are only counted.
    "code": "py sql sh bash zsh ps1 bat cmd js mjs ts css r yaml yml toml ini cfg conf env tex",
}
_KINDS = {f".{suffix}": kind for kind, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
_AHEAD_CHARS, _BEHIND_CHARS = 512, 16  # more than any token or sign has, and than any pattern looks back
_PIXELS, _SVG = b"image/png", b"<svg"
_IN_A_NAME = re.compile(r"\[?(?<![A-Za-z0-9])([A-Za-z]+_[0-9]+)\]?")
_ADVICE = "For real values, deliver CSV, JSON, HTML, XML, Markdown or plain text."


@dataclass(frozen=True)
class Restored:
    """How many tokens were restored in a file, and how many were seen to stay.

    `notice` says what the reader needs to know of it, if anything. It holds no value.
    """

    count: int = 0
    left: int = 0
    notice: str = ""


def restore_file(name: str, source: BinaryIO, target: BinaryIO, vault: Vault) -> Restored:
    """Writes the whole of `source` to `target`, with tokens restored if its name shows a format that allows it.

    Every byte outside a restored value or CSV field stays as it was. It blocks.
    """
    kind, start = _KINDS.get(PurePath(name).suffix.lower()), read_start(source)
    encoding = encoding_of(start, source) if kind and vault.has_tokens else None
    chunks = chain([start], chunks_of(source))
    if not (kind and encoding):
        for chunk in chunks:
            target.write(chunk)
        return Restored(notice=f"Any tokens in it stay tokens, because of its format. {_ADVICE}" * vault.has_tokens)
    values = Values(vault, encoding)
    form = _format(kind, values, encoding, encoding.decoder().decode(start))
    pictures = set[bytes]()
    for piece in _restored(chunks, encoding, form):
        target.write(piece)
        pictures.update(sign for sign in (_PIXELS, _SVG) if sign in piece)
    notices = list(_notices(kind, values, encoding, form))
    if _PIXELS in pictures or (_SVG in pictures and values.left):
        notices.append('A chart in it keeps any tokens, unless it is SVG saved with rcParams["svg.fonttype"] = "none".')
    return Restored(values.restored, values.left, " ".join(notices))


def restore_name(name: str, vault: Vault) -> str:
    """Returns a file's name with its tokens as their values, also those that code has put in lower case or stripped."""
    return _IN_A_NAME.sub(lambda token: vault.value_of(f"[{token[1].upper()}]") or token[0], vault.reveal(name))


def _format(kind: str, values: Values, encoding: Encoding, head: str) -> Format:
    in_json = texts.in_json if encoding.is_unicode else texts.in_ascii_json
    match kind:
        case "text":
            return texts.Uniform(values, str, WITH_NUMBERS)
        case "markdown":
            return texts.Uniform(values, texts.in_markdown, IN_MARKDOWN)
        case "json":
            return texts.Uniform(values, in_json, WITH_NUMBERS)
        case "notebook":
            return texts.Notebook(values, in_json)
        case "csv" | "tsv":
            return Table(values, "\t" if kind == "tsv" else delimiter_of(head))
        case "html" | "xml":
            return Markup(values, head, is_html=kind == "html", is_unicode=encoding.is_unicode)
    return texts.Uniform(values, never)


def _restored(chunks: Iterator[bytes], encoding: Encoding, form: Format) -> Iterator[bytes]:
    decoder = encoding.decoder()
    text, start = decoder.decode(next(chunks)), 0
    if text.startswith("\ufeff"):
        yield encoding.encode(text[: (start := 1)])
    for chunk in chunks:
        if (stop := len(text) - _AHEAD_CHARS) > start:
            restored, end = form.restore(text, start, stop)
            yield encoding.encode(restored)
            start = min(end, _BEHIND_CHARS)
            text = text[end - start :]
        text += decoder.decode(chunk)
    yield encoding.encode(form.restore(text, start, len(text))[0]) + decoder.getstate()[0]


def _notices(kind: str, values: Values, encoding: Encoding, form: Format) -> Iterator[str]:
    if values.left and kind == "code":
        yield f"Its tokens stay tokens, because in this format a value could become code. {_ADVICE}"
    elif values.left:
        yield (
            "Some tokens stay: changed by code, as by .lower(); a credential; in a comment or a chart; or where the "
            f"value cannot be written safely{'' if encoding.is_unicode else ' in this encoding'}."
        )
    if values.not_ascii and not encoding.is_unicode:
        yield "The file is not UTF-8, so values were written in Windows-1252."
    if isinstance(form, Table) and form.guarded:
        yield "A field that would run as a formula was given a leading apostrophe."
