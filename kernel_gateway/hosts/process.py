"""A kernel as a process: what the link needs of it besides its sockets."""

import signal
from collections.abc import Awaitable, Callable
from typing import Protocol

from kernel_gateway.hosts.seam import Died, Event
from kernel_gateway.wire.launch import Exited

Emit = Callable[[Event], Awaitable[None]]


class KernelProcess(Protocol):
    async def watch(self, emit: Emit) -> Died:
        """Emit each limit that is hit, and return when the kernel has ended."""

    async def interrupt(self, age: float) -> None:
        """`age` is how long the cell has run."""

    async def kill(self) -> None: ...

    async def settle(self, age: float, *, failed: bool, interrupted: bool) -> None:
        """After a cell: end what an interrupted one started, and report the limits that it hit."""

    def unsent_output(self, *, only_if_stuck: bool) -> str:
        """What the kernel printed and has not put on iopub."""


def death(exited: Exited) -> Died:
    if exited.limit:
        return Died("was killed", exited.limit)
    if exited.code >= 0:
        return Died(f"exited with code {exited.code}")
    names = {member.value: member.name for member in signal.Signals}
    return Died(f"was killed by {names.get(-exited.code, f'signal {-exited.code}')} ({signal.strsignal(-exited.code)})")
