"""The warden's handlers, which check or perform the system calls that Landlock does not cover.

The namespace tier needs only a few of them.
"""

import socket
from functools import partial

from kernel_gateway.sandbox import landlock, namespaces
from kernel_gateway.sandbox.folders import Folders
from kernel_gateway.sandbox.handlers import metadata, moves, opens, paths, shm, signals, writes
from kernel_gateway.sandbox.handlers.sockets import Sockets
from kernel_gateway.sandbox.paused_syscall import Handler, PausedSyscall
from kernel_gateway.wire.launch import Tier


def handlers(
    tier: Tier, landlock_abi: int, kernel: int, folders: Folders, proxy: socket.socket | None
) -> dict[str, Handler]:
    """Returns a tier's handlers, by the name of their system call. `proxy` leads to the network proxy."""
    shared = folders.shared(writable=True)
    if tier == "namespaces":
        own = folders.workspace, namespaces.TEMP, namespaces.SHM
        sockets = Sockets(paths.mounted_at(kernel, own), proxy, has_own_network=True, can_bind_itself=not shared)
        return sockets.handlers() | metadata.handlers(paths.mounted_at(kernel, (*own, *shared))) | writes.handlers()
    sockets = Sockets(paths.below(folders.all), proxy, has_own_network=False, can_bind_itself=False)
    found = sockets.handlers() | metadata.handlers(paths.below((*folders.all, *shared)))
    found |= opens.handlers(folders) | shm.handlers(folders) | signals.handlers()
    if landlock_abi < landlock.MOVES_ABI:
        # Not the private /dev/shm, which must hold no links. Each mount is apart, so no socket can be moved out of one.
        areas = paths.below((folders.workspace, folders.temp)), *(paths.below([mount]) for mount in shared)
        for name, handler in moves.handlers(areas).items():
            found[name] = partial(_first_to_answer, found[name], handler) if name in found else handler
    return found


def _first_to_answer(first: Handler, second: Handler, request: PausedSyscall) -> int | None:
    result = first(request)
    return second(request) if result is None else result
