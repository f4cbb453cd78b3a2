"""The one way to mask text that is shown outside a cell's reply."""

from collections.abc import Callable
from typing import TypeVar

import anyio

from kernel_gateway.privacy.vault import Vault
from kernel_gateway.sessions.open_work import OpenWork
from kernel_gateway.sessions.output.stream import Redactor

_Shown = TypeVar("_Shown")


class DisplayMask:
    """Masks in a thread, and then commits the new tokens, so that none is shown before it is on record."""

    def __init__(self, vault: Vault, commit: Callable[[], None]) -> None:
        self._vault = vault
        self._commit = commit
        self._work = OpenWork()

    async def render(self, work: Callable[[Redactor], _Shown], *, reveals: bool = False) -> _Shown:
        """Returns what `work` makes with a redactor. With `reveals`, that shows a kernel's output as it really is."""
        with self._work.counted():
            shown = await anyio.to_thread.run_sync(work, Redactor(self._vault, reveals=reveals), abandon_on_cancel=True)
            self._commit()
        return shown

    async def text(self, text: str) -> str:
        """Masks a text that is data, such as a tool's documentation or a file's name."""
        return await self.render(lambda redactor: redactor.show(text))

    async def wait_until_unused(self) -> None:
        """Waits for the work that is under way, which needs the journal open."""
        await self._work.wait_until_done()
