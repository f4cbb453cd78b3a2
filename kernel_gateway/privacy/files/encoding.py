"""Reads a file as text that encodes back to the very same bytes."""

import codecs
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import BinaryIO

CHUNK_BYTES = 2**16  # small, since a value can be hundreds of times as long as its token

_UTF_16 = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
_UTF_8_LETTER = re.compile(rb"[\xc2-\xdf][\x80-\xbf]|[\xe0-\xf4][\x80-\xbf]{2}")
_HIGH_BYTE = re.compile(rb"[\x80-\xff]")
_CONTROL = re.compile(rb"[\x01-\x08\x0e-\x19]")  # NUL alone is no sign of a binary file: exports pad text with it
_SAMPLE_BYTES = 4096


@dataclass(frozen=True)
class Encoding:
    """A codec, and the error handler with which it keeps bytes that it cannot decode."""

    name: str
    errors: str = "surrogateescape"

    @property
    def is_unicode(self) -> bool:
        return self.name.startswith("utf")

    def encode(self, text: str) -> bytes:
        return text.encode(self.name, self.errors)

    def can_hold(self, text: str) -> bool:
        try:
            text.encode(self.name)
        except UnicodeEncodeError:
            return False
        return True

    def decoder(self) -> codecs.IncrementalDecoder:
        return codecs.getincrementaldecoder(self.name)(self.errors)


def chunks_of(source: BinaryIO) -> Iterator[bytes]:
    return iter(partial(source.read, CHUNK_BYTES), b"")


def read_start(source: BinaryIO) -> bytes:
    """Reads enough of a file to tell its encoding and its delimiter, however little one `read` gives."""
    start = bytearray()
    while len(start) < CHUNK_BYTES and (more := source.read(CHUNK_BYTES - len(start))):
        start += more
    return bytes(start)


def encoding_of(start: bytes, rest: BinaryIO) -> Encoding | None:
    """Returns a file's encoding, or None if it is not text. One that is not Unicode is taken for Windows-1252."""
    if start[:2] in _UTF_16 and not start.startswith(codecs.BOM_UTF32_LE):
        return Encoding(_UTF_16[start[:2]], "surrogatepass")
    if (unmarked := json.detect_encoding(start)) in _UTF_16.values():
        return Encoding(unmarked, "surrogatepass")
    if unmarked.startswith("utf-32") or (b"\0" in start[:_SAMPLE_BYTES] and _CONTROL.search(start, 0, _SAMPLE_BYTES)):
        return None
    sample = _from_first_high_byte(start) or _next_high_bytes(rest)
    text = codecs.getincrementaldecoder("utf-8")("surrogateescape").decode(sample, len(start) < CHUNK_BYTES)
    strays = len(re.findall("[\udc80-\udcff]", text))
    return Encoding("cp1252" if strays > len(_UTF_8_LETTER.findall(sample)) else "utf-8")


def _from_first_high_byte(data: bytes) -> bytes:
    first = None if data.isascii() else _HIGH_BYTE.search(data)
    return data[first.start() : first.start() + _SAMPLE_BYTES] if first else b""


def _next_high_bytes(source: BinaryIO) -> bytes:
    """Looks ahead for the first bytes that are not ASCII, if the source can go back."""
    if not (hasattr(source, "seekable") and source.seekable()):
        return b""
    place = source.tell()
    sample = next(filter(None, map(_from_first_high_byte, chunks_of(source))), b"")
    source.seek(place)
    return sample
