"""An operator's looks into a kernel. They are not cells, and what they find is masked as output is."""

import re
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO, TypeVar

import anyio
from msgspec.structs import replace

from kernel_gateway.errors import ProtocolError, SessionError
from kernel_gateway.hosts.messages import decode
from kernel_gateway.sessions.awake import AwakeSession
from kernel_gateway.sessions.kernels.chores import ChoreError
from kernel_gateway.sessions.kernels.language import LanguageKernel
from kernel_gateway.sessions.output.masked import excerpt, opening
from kernel_gateway.sessions.output.transcript import plain
from kernel_gateway.wire.chores import MAX_PREVIEW_CHARS, Chore, Chunk, Completions, File, Inspection, Rows, Variable

T = TypeVar("T")
Show = Callable[[str], str]

_ID = re.compile("[0-9a-f]{32}")
_SECONDS = 5
_MAX_BYTES = 2**22
_MAX_ROWS = 2000
_MAX_NAME_CHARS = 1000
_PREVIEW_CHARS = 200
_INSPECTION_CHARS = 50_000


async def variables(awake: AwakeSession) -> Rows[Variable]:
    show = awake.recorder.vault.mask
    found = [await _look(kernel, show, Chore("variables"), Rows[Variable]) for kernel in awake.kernels.in_use()]
    items = (
        Variable(_name(it.name, show), _name(it.type, show), _name(it.shape, show), it.size, _preview(it.preview, show))
        for rows in found
        for it in rows.items[:_MAX_ROWS]
    )
    return Rows(await _masked(items), sum(rows.more for rows in found))


async def files(awake: AwakeSession) -> Rows[File]:
    show = awake.recorder.vault.mask
    rows = await _look(awake.kernels.kernel("python"), show, Chore("files"), Rows[File])
    items = (replace(it, path=_name(it.path, show)) for it in rows.items[:_MAX_ROWS] if _ID.fullmatch(it.id))
    return Rows(await _masked(items), rows.more)


async def read(awake: AwakeSession, file_id: str, target: BinaryIO) -> None:
    kernel = await awake.kernels.ready("python")

    def keep(chunk: Chunk) -> None:
        if target.tell() + len(chunk.data) > kernel.spec.quota.disk_mb * 2**20:
            raise ChoreError("it is larger than limits.disk_mb")
        target.write(chunk.data)

    try:
        (await kernel.chore(Chore("read", subject=file_id), sink=keep)).report()
    except ChoreError as error:
        why = "it is no longer there" if FileNotFoundError.__name__ in str(error) else error
        raise SessionError(awake.recorder.mask(f"The file could not be read, because {why}.")) from None


async def complete(kernel: LanguageKernel, show: Show, code: str, cursor: int) -> Completions:
    found = await _look(kernel, show, Chore("complete", subject=code, cursor=cursor), Completions)
    pairs = list(zip(found.matches[:_MAX_ROWS], found.types, strict=False))
    types = [kind if kind.replace(" ", "").isalpha() else "" for _, kind in pairs]
    return Completions(await _masked(_name(match, show) for match, _ in pairs), types, found.start, found.end)


async def inspect(kernel: LanguageKernel, show: Show, code: str, cursor: int, detail: int) -> str:
    found = await _look(kernel, show, Chore("inspect", subject=code, cursor=cursor, detail=detail), Inspection)
    value = found.preview and f"Value: {_preview(found.preview, show)}\n"
    return value + excerpt(plain(found.text), _INSPECTION_CHARS, show)


async def _look(kernel: LanguageKernel, show: Show, chore: Chore, kind: Any) -> Any:
    try:
        return decode(await kernel.ask(chore, _SECONDS, _MAX_BYTES), kind)
    except ChoreError as error:
        raise SessionError(show(f"The kernel gave no answer, because {error}.")) from None
    except ProtocolError as error:
        raise SessionError(f"The kernel answered with {error}.") from None


async def _masked(items: Iterator[T]) -> list[T]:
    return await anyio.to_thread.run_sync(lambda: list(items), abandon_on_cancel=True)


def _name(text: str, show: Show) -> str:
    return excerpt(text, _MAX_NAME_CHARS, show)


def _preview(text: str, show: Show) -> str:
    return opening(text[:MAX_PREVIEW_CHARS], _PREVIEW_CHARS, show, is_cut=len(text) >= MAX_PREVIEW_CHARS)
