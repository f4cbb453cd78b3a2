"""What a tool sends beside its structured result, such as a warning, a document's text or an image."""

import json
import re
from collections import Counter
from collections.abc import Sequence

from mcp_types import AudioContent, ContentBlock, EmbeddedResource, ImageContent, ResourceLink, TextResourceContents

from kernel_gateway.errors import CallError
from kernel_gateway.tools.raw_json import sample
from kernel_gateway.tools.upstreams.stdio.direct import TextBlock

MAX_KEPT_CHARS = 2**23

Block = ContentBlock | TextBlock

_END_CHARS = 400
_MAX_COMPARED = 20
_MAX_QUOTED_CHARS = 300
_ESCAPE = re.compile(r"\\(?:u....|.)")
_WORDS = re.compile(r"[^\W\d_]{2,}").findall
_OWN_WORDS = frozenset({"result", "True", "False", "None", "null", "nan", "NaN", "Infinity"})  # of one notation only


class ExtraContent:
    """Keeps one session's latest extra blocks from each tool, so that reading them takes no second call."""

    def __init__(self) -> None:
        self._latest: dict[str, Sequence[Block]] = {}

    def keep(self, label: str, blocks: Sequence[Block]) -> None:
        self._latest.pop(label, None)
        room = MAX_KEPT_CHARS
        for other in reversed(list(self._latest)):
            if (room := room - sum(len(_payload(block)) for block in self._latest[other])) < 0:
                del self._latest[other]
        self._latest[label] = blocks

    def of(self, label: str) -> Sequence[Block]:
        if label not in self._latest:
            raise CallError(
                f"Nothing is kept that {label} sent beside a structured result. .raw(...) makes a call and gives all."
            )
        return self._latest[label]


def beside(blocks: Sequence[Block], structured: bytes) -> list[Block]:
    """Returns the blocks that say something which the structured result, given as JSON, does not.

    Most servers repeat that result as text, or as a block for each row, so a sample of the rows stands for them all.
    """
    rows = [block for block in blocks if _is_object(block)]
    rows_repeat = all(_repeats(row, structured) for row in sample(rows))
    others = [block for block in blocks if not (rows_repeat and _is_object(block))]
    if len(others) > _MAX_COMPARED:
        return [] if all(_repeats(block, structured) for block in sample(others)) else others
    return [block for block in others if not _repeats(block, structured)]


def about(blocks: Sequence[Block], python_name: str) -> str:
    """Returns a notice that says what the extra blocks are, quoting them if they are short, and how to get them."""
    if all(block.type == "text" for block in blocks) and sum(len(_payload(it)) for it in blocks) <= _MAX_QUOTED_CHARS:
        what = f"the text {json.dumps(' '.join(map(_payload, blocks)), ensure_ascii=False)}"
    else:
        counts = Counter(block.type for block in blocks)
        what = " and ".join(f"{count} {kind} block{'s' * (count > 1)}" for kind, count in counts.items())
    return (
        f"Beside its structured result, {python_name} returned {what}. {python_name}.extra() gives that from the "
        "latest call, and .raw(...) gives all of a new one."
    )


def _is_object(block: Block) -> bool:
    return block.type == "text" and _payload(block).startswith("{")


def _repeats(block: Block, structured: bytes) -> bool:
    """Tells whether all the words at a block's two ends are in the structured result."""
    text = _payload(block)
    if len(text) <= 2 * _END_CHARS:
        return all(_has(structured, word) for word in _words(text))
    # Without those that were cut. The rest of an escape, such as udf0a, reads as two words.
    starts, ends = _words(text[:_END_CHARS])[:-1], _words(text[-_END_CHARS:])[2:]
    return all(_has(structured, word) for word in starts) and all(_has(structured, it, from_end=True) for it in ends)


def _words(text: str) -> list[str]:
    return list(dict.fromkeys(_WORDS(_ESCAPE.sub(" ", text) if "\\" in text else text)))


def _has(structured: bytes, word: str, *, from_end: bool = False) -> bool:
    return word in _OWN_WORDS or (structured.rfind if from_end else structured.find)(word.encode()) >= 0


def _payload(block: Block) -> str:
    match block:
        case ImageContent() | AudioContent():
            return block.data
        case ResourceLink():
            return block.uri
        case EmbeddedResource(resource=resource):
            return resource.text if isinstance(resource, TextResourceContents) else resource.blob
    return block.text
