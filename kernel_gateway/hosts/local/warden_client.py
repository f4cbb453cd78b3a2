"""A confined kernel's process, as seen through its warden."""

import time
from collections.abc import Callable, Coroutine
from contextlib import suppress

import anyio
import msgspec
from anyio.abc import ByteStream, TaskGroup

from kernel_gateway.hosts.interface import Died
from kernel_gateway.hosts.links.process import Emit, death
from kernel_gateway.hosts.links.streams import CLOSED, BoundedReader, OutputReader
from kernel_gateway.hosts.local.cpu_shares import CpuShares
from kernel_gateway.wire import frames
from kernel_gateway.wire.launch import (
    Busy,
    Exited,
    Failed,
    Headroom,
    Interrupt,
    KernelSpec,
    LimitHit,
    Order,
    Report,
    Settle,
    Settled,
    Share,
    Usage,
)

_REPORTS: msgspec.json.Decoder[Report] = msgspec.json.Decoder(Report)
_WARDEN_SECONDS = 5

ServeNetwork = Callable[[Emit], Coroutine[None, None, None]]


class WardenClient:
    """The `KernelProcess` of a confined kernel: sends orders to its warden, and reads the warden's reports."""

    def __init__(
        self, control: ByteStream, output: OutputReader, serve_network: ServeNetwork | None, cpu: CpuShares
    ) -> None:
        self._cpu = cpu
        self._is_assigned = False
        self._watching: TaskGroup | None = None
        self._serve_network = serve_network
        self._control = BoundedReader(control)
        self._output = output
        self._sending = anyio.Lock(fast_acquire=True)
        self._settled = anyio.Event()
        self._has_hit_limit = False

    async def start(self, spec: KernelSpec) -> None:
        await self._send(spec)

    async def watch(self, emit: Emit) -> Died:
        async with anyio.create_task_group() as tasks:
            if self._serve_network is not None:
                tasks.start_soon(self._serve_network, emit)
            self._watching = tasks
            try:
                died = await self._read_reports(emit)
            finally:
                self._watching = None
                self._cpu.remove(self)
            tasks.cancel_scope.cancel()
        return died

    def assign(self, caller: str) -> None:
        if self._watching is not None and not self._is_assigned:
            self._is_assigned = True
            self._cpu.add(self, caller)

    def share(self, among: int) -> None:
        assert self._watching is not None
        self._watching.start_soon(self._send, Share(among))

    async def interrupt(self, started: float | None) -> None:
        await self._send(Interrupt(started))

    async def allow_headroom(self, is_allowed: bool) -> None:
        await self._send(Headroom(time.monotonic() if is_allowed else None))

    async def settle(self, started: float, *, is_brief: bool, is_ok: bool, interrupted: bool) -> None:
        """Has the warden check the limits after a cell, and end what an interrupted one started.

        The warden's own rounds enforce the quota. This one makes the cell that broke it the one that hears so.
        """
        is_in_doubt = not is_ok or self._has_hit_limit
        if is_brief and not is_in_doubt:
            return
        self._settled = anyio.Event()
        await self._send(Settle(started if interrupted else None, is_in_doubt))
        await self._settled.wait()  # or, if the kernel has ended, until the link closes

    def unsent_output(self, *, only_if_stuck: bool) -> str:
        return self._output.take(only_if_stuck=only_if_stuck)

    async def kill(self) -> None:
        """Has the warden kill the kernel.

        The warden takes the end of its orders as the order to kill, and closes its side once all is gone.
        """
        with suppress(OSError, *CLOSED):
            await self._control.stream.send_eof()

    async def end(self) -> None:
        """Kills the kernel, and waits a few seconds at most for its processes to be gone."""
        with anyio.move_on_after(_WARDEN_SECONDS, shield=True), suppress(*CLOSED):
            await self.kill()
            while True:
                await self._control.stream.receive()

    async def _read_reports(self, emit: Emit) -> Died:
        with suppress(*CLOSED):
            while True:
                match report := _REPORTS.decode(await self._control.frame()):
                    case Settled():
                        self._settled.set()
                    case LimitHit():
                        self._has_hit_limit = True
                        await emit(report)
                    case Usage():
                        await emit(report)
                    case Busy(threads):
                        self._cpu.note_busy(self, threads)
                    case Exited():
                        return death(report)
                    case Failed(reason):
                        return Died(f"could not be confined ({reason})")
        return Died("lost its warden and was killed")

    async def _send(self, message: KernelSpec | Order) -> None:
        with suppress(*CLOSED):
            async with self._sending:
                await self._control.stream.send(frames.pack(message))
