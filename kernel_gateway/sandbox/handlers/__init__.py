"""The warden's handlers, which check or perform the system calls that Landlock does not cover.

The namespace tier needs only a few of them.
"""

import socket

from kernel_gateway.sandbox import namespaces
from kernel_gateway.sandbox.folders import Folders
from kernel_gateway.sandbox.handlers import metadata, opens, paths, shm, signals
from kernel_gateway.sandbox.handlers.sockets import Sockets
from kernel_gateway.sandbox.paused_syscall import Handler
from kernel_gateway.wire.launch import Tier


def handlers(tier: Tier, kernel: int, folders: Folders, proxy: socket.socket | None) -> dict[str, Handler]:
    """Returns a tier's handlers, by the name of their system call. `proxy` leads to the network proxy."""
    if tier == "namespaces":
        own = folders.workspace, namespaces.TEMP, namespaces.SHM
        sockets = Sockets(paths.mounted_at(kernel, own), proxy, has_own_network=True)
        return sockets.handlers() | metadata.handlers(paths.mounted_at(kernel, (*own, *folders.shared(writable=True))))
    sockets = Sockets(paths.below(folders.all), proxy, has_own_network=False)
    of_files = metadata.handlers(paths.below((*folders.all, *folders.shared(writable=True))))
    return sockets.handlers() | of_files | opens.handlers(folders) | shm.handlers(folders) | signals.handlers()
