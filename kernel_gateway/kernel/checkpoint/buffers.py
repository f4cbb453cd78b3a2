"""Reducers for Python's own large values: bytes, strings, and the buffers that libraries such as Arrow give pickle."""

import codecs
import pickle
from typing import Any

from kernel_gateway.kernel.checkpoint.context import Loading, Saving
from kernel_gateway.kernel.checkpoint.pieces import Piece
from kernel_gateway.kernel.checkpoint.spans import address_of

_TEXT_STEP = 2**18


def reduce_bytes(saving: Saving, value: bytes | bytearray) -> Any:
    # The view stops a thread from resizing it meanwhile.
    span = saving.span(address_of(value), len(value), memoryview(value), (type(value), (len(value),)))
    return restore_owner, (saving, span)


def reduce_buffer(saving: Saving, buffer: pickle.PickleBuffer) -> Any:
    if not (memory := buffer.raw()):
        return bytes if memory.readonly else bytearray, ()
    return restore_buffer, (saving, saving.span(address_of(memory), len(memory), memory), memory.readonly)


def reduce_text(saving: Saving, text: str) -> Any:
    """Reduces a string to pieces of UTF-8, which it encodes a part at a time.

    Pickle would need two copies to load it, and unless it is ASCII would leave a second copy in the string for good.
    """
    saving.budget.expect(len(text))
    file = saving.writer()
    for start in range(0, len(text), _TEXT_STEP):
        file.write(text[start : start + _TEXT_STEP].encode(errors="surrogatepass"))
    return restore_text, (saving, tuple(file.finish()))


def restore_owner(loading: Loading, span: int) -> Any:
    return loading.spans.locate(span)[0]


def restore_buffer(loading: Loading, span: int, is_readonly: bool) -> memoryview:
    memory = loading.spans.memory(span)
    return memory.toreadonly() if is_readonly else memory


def restore_text(loading: Loading, pieces: tuple[Piece, ...]) -> str:
    text = ""
    for part in codecs.iterdecode(map(bytes, loading.blobs.read(pieces)), "utf-8", "surrogatepass"):
        if len(pieces) > 1:
            loading.require_room(len(part))
        text += part  # in place, where joining would need it twice
    return text
