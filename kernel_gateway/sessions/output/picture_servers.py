"""Finds out whether a server that returns pictures has handled personal data, which its pictures may then show."""

import re
from contextlib import closing
from functools import partial

import anyio

from kernel_gateway.journal.journal import Journal
from kernel_gateway.privacy.vault import Vault
from kernel_gateway.wire.calls import KernelRequest

_PICTURE = re.compile(rb'"((?:iVBORw0KGgo|/9j/)[A-Za-z0-9+/=]*+)"')
_MIN_BYTES, _END_BYTES = 64, 2**16
_TAKES_SCREENSHOT = re.compile(r"(?i)screen.?(?:shot|cap)|capture.?screen").search
_READS_PAGE = re.compile(r"(?i)snapshot|read.?page|(?:get|read|extract).*(?:text|content|html|markdown)").search
# Any other argument, such as a depth, an element or a file to write, could leave some of the page out of the result.
_ASKS_FOR_ALL = re.compile(rb'(?i)\{(?:"(?:(?:tab|page).?id|verbose)":[^,{\[]*,?)*\}').fullmatch


class ReadPages:
    """Follows which servers' pages have just been read as text, which is the only sign of what a screenshot shows."""

    def __init__(self) -> None:
        self._servers: set[str] = set()

    def note(self, server: str, call: KernelRequest, *, is_ok: bool) -> bool:
        """Notes a call. Returns whether it takes a screenshot of a page that was not just read as a whole."""
        if _TAKES_SCREENSHOT(tool := call.tool or ""):
            return server not in self._servers
        if is_ok and _READS_PAGE(tool) and _ASKS_FOR_ALL(call.arguments):
            self._servers.add(server)
        elif "resize" not in tool:
            self._servers.discard(server)
        return False


def pictures_in(result: bytes | memoryview) -> list[bytes]:
    """Returns the PNG and JPEG pictures in some JSON, as Base64."""
    return _PICTURE.findall(result)


def may_have_picture(result: memoryview) -> bool:
    """Tells quickly whether a tool's result has a picture, or the type of one, near either of its ends."""
    if len(result) < _MIN_BYTES:
        return False
    ends = bytes(result) if len(result) <= 2 * _END_BYTES else b"".join((result[:_END_BYTES], result[-_END_BYTES:]))
    return b"image/" in ends or b"iVBORw0KGgo" in ends or b"/9j/" in ends


async def has_personal_data(vault: Vault, *documents: bytes) -> bool:
    """Tells whether any of these JSON documents has personal data outside its pictures."""
    texts = (_PICTURE.sub(b'""', document) for document in documents)
    return await anyio.to_thread.run_sync(partial(any, map(vault.is_personal, texts)))


async def has_handled_personal_data(server: str, journal: Journal, vault: Vault) -> bool:
    """Tells whether a server's recorded calls have personal data. A call that is no longer on record may have had."""
    last = 0
    while True:
        with closing(journal.exchanges(after=last)) as exchanges:  # no query is left open while this waits
            found = next(exchanges, None)
        if found is None:
            return False
        last, _, exchange = found
        if exchange is None:
            return True
        if exchange.server != server:
            await anyio.lowlevel.checkpoint()
        elif await has_personal_data(vault, exchange.arguments, exchange.value or b""):
            return True
