"""Looks into a session's kernels for an operator. These are not cells, and what they find is masked as output is."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from msgspec.structs import replace

from kernel_gateway.errors import ProtocolError, SessionError
from kernel_gateway.hosts.links.jupyter_messages import decode
from kernel_gateway.sessions.kernels.chores import ChoreError
from kernel_gateway.sessions.kernels.group import KernelGroup
from kernel_gateway.sessions.kernels.language import LanguageKernel
from kernel_gateway.sessions.output.display import DisplayMask
from kernel_gateway.sessions.output.masked import excerpt, opening
from kernel_gateway.sessions.output.stream import Redactor
from kernel_gateway.sessions.output.transcript import plain
from kernel_gateway.wire.chores import MAX_PREVIEW_CHARS, Chore, Completions, File, Inspection, Rows, Variable

_Show = Callable[[str], str]

_ID = re.compile("[0-9a-f]{32}")
_SECONDS = 5
_MAX_BYTES = 2**22
_MAX_ROWS = 2000
_MAX_NAME_CHARS = 1000
_PREVIEW_CHARS = 200
_INSPECTION_CHARS = 50_000


class VariableRows(NamedTuple):
    """Some variables, how many `more` there are, and the names of those that were `lost` with an earlier kernel."""

    items: list[Variable]
    more: int
    lost: list[str]


class Inspector:
    """Asks a session's kernels what they hold. Each method needs the session's turn, and raises SessionError."""

    def __init__(self, kernels: KernelGroup, display: DisplayMask) -> None:
        self._kernels = kernels
        self._display = display

    async def variables(self) -> VariableRows:
        kernels = self._kernels.in_use()
        found = [await self._ask(kernel, Chore("variables"), Rows[Variable]) for kernel in kernels]
        present = {it.name for rows in found for it in rows.items}
        lost = [name for kernel in kernels for name in kernel.lost[:_MAX_ROWS] if name not in present]

        def masked(redactor: Redactor) -> VariableRows:
            show = redactor.mask
            items = [
                Variable(_name(it.name, show), _name(it.type, show), _name(it.shape, show), it.size, _preview(it, show))
                for rows in found
                for it in rows.items[:_MAX_ROWS]
            ]
            return VariableRows(items, sum(rows.more for rows in found), [_name(name, show) for name in lost])

        return await self._display.render(masked)

    async def files(self) -> Rows[File]:
        rows = await self._ask(self._python, Chore("files"), Rows[File])
        listed = [it for it in rows.items[:_MAX_ROWS] if _ID.fullmatch(it.id)]

        def masked(redactor: Redactor) -> list[File]:
            return [replace(it, path=_name(it.path, redactor.mask)) for it in listed]

        return Rows(await self._display.render(masked), rows.more)

    async def complete(self, code: str, cursor: int, *, reveals: bool) -> Completions:
        found = await self._ask(self._python, Chore("complete", subject=code, cursor=cursor), Completions)
        pairs = list(zip(found.matches[:_MAX_ROWS], found.types, strict=False))
        types = [kind if kind.replace(" ", "").isalpha() else "" for _, kind in pairs]

        def masked(redactor: Redactor) -> list[str]:
            return [_name(match, redactor.show) for match, _ in pairs]

        return Completions(await self._display.render(masked, reveals=reveals), types, found.start, found.end)

    async def inspect(self, code: str, cursor: int, detail: int, *, reveals: bool) -> str:
        """Returns the documentation and value of the name at the cursor."""
        found = await self._ask(self._python, Chore("inspect", subject=code, cursor=cursor, detail=detail), Inspection)

        def masked(redactor: Redactor) -> str:
            value = f"Value: {_preview(found, redactor.show)}\n" if found.preview else ""
            return value + excerpt(plain(found.text), _INSPECTION_CHARS, redactor.show)

        return await self._display.render(masked, reveals=reveals)

    @property
    def _python(self) -> LanguageKernel:
        return self._kernels.kernel("python")

    async def _ask(self, kernel: LanguageKernel, chore: Chore, kind: Any) -> Any:
        try:
            return decode(await kernel.ask(chore, _SECONDS, _MAX_BYTES), kind)
        except ChoreError as error:
            raise SessionError(await self._display.text(f"The kernel gave no answer, because {error}.")) from None
        except ProtocolError as error:
            raise SessionError(f"The kernel answered with {error}.") from None


def _name(text: str, show: _Show) -> str:
    return excerpt(text, _MAX_NAME_CHARS, show)


def _preview(of: Variable | Inspection, show: _Show) -> str:
    return opening(of.preview[:MAX_PREVIEW_CHARS], _PREVIEW_CHARS, show, is_cut=len(of.preview) >= MAX_PREVIEW_CHARS)
