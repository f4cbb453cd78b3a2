"""A kernel as a process: what the link needs of it besides its sockets."""

import signal
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Protocol

import anyio

from kernel_gateway.hosts.interface import Died, Event
from kernel_gateway.wire.launch import Exited, Gauge

POLL_SECONDS = 0.05

Emit = Callable[[Event], Awaitable[None]]


class KernelProcess(Protocol):
    """The process behind a link, which can be watched, interrupted and killed."""

    async def watch(self, emit: Emit) -> Died:
        """Emits each limit that is hit, each connection and the memory in use, and returns when the kernel ends."""

    async def interrupt(self, started: float | None) -> None:
        """Interrupts the cell that began at `started`, by `time.monotonic`. It is None for a chore."""

    async def allow_headroom(self, is_allowed: bool) -> None:
        """Lets the kernel use more memory than its limit for a while, or stops letting it."""

    def assign(self, caller: str) -> None:
        """Says whose share of the CPU it uses. A spare starts before that is known."""

    async def kill(self) -> None: ...

    async def settle(self, started: float, *, is_brief: bool, is_ok: bool, interrupted: bool) -> None:
        """Tidies up after a cell: ends what an interrupted one started, and reports the limits that it hit.

        One that was brief and succeeded is unlikely to have hit one. An interrupted one is never `is_ok`.
        """

    def unsent_output(self, *, only_if_stuck: bool) -> str:
        """Returns what the kernel printed and has not put on iopub."""


async def watch_unconfined(pid: int, poll: Callable[[], Awaitable[int | None]], emit: Emit) -> Died:
    """Emits an unconfined kernel's memory use until it ends.

    With no warden, only the kernel's own process is measured. `poll` gives its exit code, once it has one.
    """
    import psutil

    gauge = Gauge()
    while (code := await poll()) is None:
        with suppress(psutil.Error):
            if usage := gauge.read(lambda: psutil.Process(pid).memory_info().rss):
                await emit(usage)
        await anyio.sleep(POLL_SECONDS)
    return death(Exited(code))


def death(exited: Exited) -> Died:
    if exited.limit:
        return Died("was killed", exited.limit)
    if exited.code >= 0:
        return Died(f"exited with code {exited.code}")
    if sys.platform != "win32" and exited.code == -signal.SIGKILL:
        return Died("was killed by SIGKILL (as happens when its machine or container runs out of memory)")
    names = {member.value: member.name for member in signal.Signals}
    return Died(f"was killed by {names.get(-exited.code, f'signal {-exited.code}')} ({signal.strsignal(-exited.code)})")
