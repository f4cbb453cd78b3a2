"""A kernel as a process: what the link needs of it besides its sockets."""

import signal
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Protocol

import anyio

from kernel_gateway.hosts.interface import Died, Event
from kernel_gateway.wire.launch import Exited, Gauge

POLL_SECONDS = 0.05

Emit = Callable[[Event], Awaitable[None]]


class KernelProcess(Protocol):
    async def watch(self, emit: Emit) -> Died:
        """Emit each limit that is hit, each connection and the memory in use, and return when the kernel has ended."""

    async def interrupt(self, age: float | None) -> None:
        """`age` is how long the cell has run. It is None for a chore, which starts no processes."""

    async def allow_headroom(self, is_allowed: bool) -> None:
        """Let it use more memory than its limit for a while, or stop letting it."""

    async def kill(self) -> None: ...

    async def settle(self, age: float, *, failed: bool, interrupted: bool) -> None:
        """After a cell: end what an interrupted one started, and report the limits that it hit."""

    def unsent_output(self, *, only_if_stuck: bool) -> str:
        """What the kernel printed and has not put on iopub."""


async def watch_unconfined(pid: int, poll: Callable[[], Awaitable[int | None]], emit: Emit) -> Died:
    """With no warden, only the kernel's own process is measured. `poll` gives its exit code, once it has one."""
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
    names = {member.value: member.name for member in signal.Signals}
    return Died(f"was killed by {names.get(-exited.code, f'signal {-exited.code}')} ({signal.strsignal(-exited.code)})")
