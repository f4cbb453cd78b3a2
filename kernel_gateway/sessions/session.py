"""One session: a kernel, a workspace, a vault and the output of its cells."""

import keyword
import logging
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

import anyio
from anyio.abc import TaskGroup

from kernel_gateway.config.settings import Settings
from kernel_gateway.errors import CallError, SessionError
from kernel_gateway.hosts.seam import Died, Done, KernelHost
from kernel_gateway.privacy.credentials import Credentials
from kernel_gateway.privacy.vault import Vault
from kernel_gateway.sessions import notices
from kernel_gateway.sessions.archive import Archive
from kernel_gateway.sessions.cell import Cell
from kernel_gateway.sessions.reply import Reply, State, Status
from kernel_gateway.sessions.runner import Runner
from kernel_gateway.sessions.text import MaskedText, Page
from kernel_gateway.sessions.workspaces import Workspaces
from kernel_gateway.tools.broker import Broker
from kernel_gateway.tools.origin import LOCAL_CALLER, Ask, Origin
from kernel_gateway.tools.shapes import Shapes
from kernel_gateway.wire.cells import CellInputs
from kernel_gateway.wire.launch import KernelSpec, Quota

logger = logging.getLogger(__name__)

MAX_WAITING_CELLS = 100

_NOTICE_CHARS = 2000
_INLINE_MASK_CHARS = 50_000
_STATUS_SECONDS = 5
_STATUS_CODE = '__import__("importlib").import_module("kernel_gateway.kernel.inventory").show()'


@dataclass(frozen=True)
class Services:
    settings: Settings
    host: KernelHost
    broker: Broker
    credentials: Credentials
    workspaces: Workspaces
    tasks: TaskGroup


class Session:
    def __init__(self, services: Services) -> None:
        """Starts its kernel in the background."""
        self.handle = f"s_{secrets.token_hex(16)}"
        self.workspace = services.workspaces.create()
        self._services = services
        self._limits = limits = services.settings.limits
        self._spec = KernelSpec(str(self.workspace), Quota(limits.memory_mb, limits.processes, limits.disk_mb))
        self._quota = self._spec.quota if services.host.proof else None
        self._vault = Vault(services.settings.pii, services.credentials)
        self.shapes = Shapes()
        self._ask: Ask | None = None
        self._archive = Archive(self.workspace.parent)
        self._turn = anyio.Lock(fast_acquire=True)
        self._cells = 0
        self._is_closed = False
        self._loss: str | None = None  # of the variables, not yet told with a cell
        self._untold = [f"Session {self.handle}"] + ([] if services.host.proof else [notices.UNCONFINED])
        self._runner = self._start_kernel()

    async def execute(
        self, code: str, timeout: float | None = None, context: dict[str, Any] | None = None, *, ask: Ask | None = None
    ) -> Reply:
        variables = self._variables(context or {})
        async with self._kernel() as runner:
            seconds = min(timeout or self._limits.timeout, self._limits.max_timeout)
            if timeout is not None and timeout > seconds:
                self._untold.append(f"The timeout was lowered to {seconds:g} s (limits.max_timeout).")
            self._cells += 1
            self._ask = ask
            cell = Cell(code, CellInputs(self._cells, variables, self._vault.values_in(code)), seconds)
            runner.has_run_code = True
            try:
                await runner.run(cell)
            except anyio.get_cancelled_exc_class():
                # Its reply is never sent, and a model that knew nothing of its tool calls might repeat them.
                about = " ".join(notices.about_calls(cell))
                self._untold.append(
                    f"Cell {self._cells} was cancelled; read_output has what it printed. {about}".strip()
                )
                raise
            finally:
                text = await self._record(cell)
            return self._reply(cell, text)

    def read(self, cell: int, offset: int = 0, limit: int | None = None) -> Page:
        if (text := self._archive.get(cell)) is not None:
            return text.page(cell, offset, min(limit or self._limits.output_chars, self._limits.output_chars))
        if cell > self._cells:
            raise SessionError(f"There is no cell {cell}: this session has run {self._cells}.")
        if cell == self._cells and self._turn.locked():
            raise SessionError(f"Cell {cell} is still running.")
        raise SessionError(f"The output of cell {cell} is no longer kept. Print it again.")

    def mask(self, text: str) -> str:
        return self._vault.mask(text)

    async def status(self) -> str:
        heading = f"Session {self.handle}\nCells run: {self._cells}"
        if self._turn.locked():
            return f"{heading}\nA cell is running. Variables and files can be listed when it ends; reset stops it."
        async with self._kernel() as runner:
            # As cell 0 it takes no number, and its text goes the way of all output.
            await runner.run(cell := Cell(_STATUS_CODE, CellInputs(0), _STATUS_SECONDS))
            listing = (await self._mask(cell)).cut(self._limits.output_chars, None)
            return "\n".join(filter(None, [heading, listing.rstrip(), self._tell(self._notices(cell))]))

    async def reset(self) -> None:
        """Does not wait its turn: a stuck cell is one reason to reset."""
        if not self._turn.locked():
            self._runner.has_run_code, self._loss = False, None
        self._runner.kill(Died("was reset"))
        await self._runner.gone.wait()

    async def close(self) -> None:
        self._is_closed = True
        self._runner.kill(Died("was ended, because its session was closed"))
        with anyio.CancelScope(shield=True):
            await self._runner.gone.wait()
            async with self._turn:
                self._archive.close()

    def _start_kernel(self) -> Runner:
        services = self._services
        runner = Runner(
            services.host,
            self._spec,
            lambda call, record: services.broker.answer(
                call, Origin(LOCAL_CALLER, self._vault, self.shapes, record, lambda *_: lambda *_: None, self._ask)
            ),
        )
        services.tasks.start_soon(runner.own)
        return runner

    @asynccontextmanager
    async def _kernel(self) -> AsyncIterator[Runner]:
        """Wait for this caller's turn, and replace a dead kernel."""
        if self._turn.locked() and self._turn.statistics().tasks_waiting >= MAX_WAITING_CELLS:
            raise SessionError(f"{MAX_WAITING_CELLS} cells are already waiting in this session. Let them finish.")
        async with self._turn:
            if (death := self._runner.death) is not None:
                await self._runner.gone.wait()
            if self._is_closed:
                raise SessionError("The session was closed before this could run.")
            if death is not None:
                if self._runner.has_run_code:
                    self._loss = notices.about_death(death, self._quota, f" (after cell {self._cells} began)")
                self._services.workspaces.repair(self.workspace)
                self._runner = self._start_kernel()
            await self._runner.started()
            yield self._runner

    def _variables(self, context: dict[str, Any]) -> Any:
        if invalid := [name for name in context if not name.isidentifier() or keyword.iskeyword(name)]:
            raise SessionError(f"The keys of `context` become variables, and {invalid[0]!r} is not a valid name.")
        try:
            return self._vault.restore_context(context)
        except CallError as error:
            raise SessionError(f"`context` was refused: {error}.") from None

    async def _mask(self, cell: Cell) -> MaskedText:
        head, gap, tail = cell.transcript.finish()
        try:
            if len(head) <= _INLINE_MASK_CHARS:
                return MaskedText.of(head, gap, tail, self._vault.mask)
            with anyio.CancelScope(shield=True):
                return await anyio.to_thread.run_sync(MaskedText.of, head, gap, tail, self._vault.mask)
        except Exception as error:
            logger.error("Masking failed with %s", type(error).__name__)  # its message could quote the output
        return MaskedText("(The output was withheld, because masking it failed.)")

    async def _record(self, cell: Cell) -> MaskedText:
        text = await self._mask(cell)
        try:
            self._archive.add(cell.inputs.number, text)
        except OSError as error:
            self._untold.append(f"This output could not be kept for read_output: {error}.")
        return text

    def _tell(self, lines: list[str]) -> str:
        """Notices can quote a kernel, so they are masked and cut too."""
        return MaskedText(self._vault.mask("\n".join(filter(None, [self._loss, *lines])))).cut(_NOTICE_CHARS, None)

    def _notices(self, cell: Cell) -> list[str]:
        return notices.about_cell(cell, self._quota, self._services.broker.python_names)

    def _reply(self, cell: Cell, text: MaskedText) -> Reply:
        state: State = "lost" if self._loss else "kept"
        if isinstance(cell.outcome, Died):
            state, self._runner.has_run_code = "lost", False  # told now, so not again with the next cell
        status: Status = (
            "ok" if cell.outcome == Done(ok=True) else "error" if isinstance(cell.outcome, Done) else "died"
        )
        told = self._tell(self._untold + self._notices(cell))
        self._untold, self._loss = [], None
        return Reply(
            session=self.handle,
            cell=cell.inputs.number,
            status="timeout" if cell.timed_out else status,
            state=state,
            text=text.cut(self._limits.output_chars, cell.inputs.number),
            images=cell.gallery.images,
            notices=told,
            tool_calls=cell.calls.counts.total(),
        )
