"""Landlock rules: which files a confined process can open."""

import os
from collections.abc import Iterable
from contextlib import suppress

from landlockpy import AccessFS, AccessNet, Ruleset, fs_for_abi, net_for_abi, scope_for_abi

from kernel_gateway.sandbox.runtime import DEVICES, PROC_FACTS

MOVES_ABI = 2  # the first that can let a file move between folders
TRUNCATION_ABI = 3  # the first that can stop a file from being truncated

_READ_FILE = AccessFS.READ_FILE | AccessFS.EXECUTE
_READ_FOLDER = _READ_FILE | AccessFS.READ_DIR
_DEVICE = AccessFS.READ_FILE | AccessFS.WRITE_FILE | AccessFS.TRUNCATE
_NEVER = AccessFS.MAKE_CHAR | AccessFS.MAKE_BLOCK | AccessFS.MAKE_SOCK | AccessFS.IOCTL_DEV

_MACHINE_FACTS = (
    *(f"/proc/{name}" for name in PROC_FACTS),
    "/sys/devices/system/cpu",
    # joblib and others fail if these exist and cannot be read.
    *(f"/sys/fs/cgroup/{name}" for name in ("cpu.max", "cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us")),
    *(f"/sys/fs/cgroup/{name}" for name in ("memory.max", "memory/memory.limit_in_bytes")),
)


def restrict(abi: int, readable: Iterable[str], writable: Iterable[str], sockets: Iterable[str]) -> None:
    """Confines this process to the given paths, enforcing exactly the rights that `abi` defines, or raises.

    Only in the folders `sockets` can a socket file be made, moved or linked.
    """
    handled = fs_for_abi(abi)
    with Ruleset(
        handled_fs=handled, handled_net=net_for_abi(abi), scoped=scope_for_abi(abi), best_effort=False
    ) as rules:
        for path in (*readable, *_MACHINE_FACTS):
            with suppress(FileNotFoundError):
                rules.allow_path(path, _READ_FOLDER if os.path.isdir(path) else _READ_FILE)
        for path in DEVICES:
            rules.allow_path(path, handled & _DEVICE)
        for path in writable:
            rules.allow_path(path, handled & (~_NEVER if os.path.isdir(path) else _READ_FILE | _DEVICE))
        for path in sockets:
            rules.allow_path(path, AccessFS.MAKE_SOCK)
        rules.restrict()


def restrict_socket_files(folders: Iterable[str], mounts: Iterable[str]) -> None:
    """Lets this process and its children make socket files only in `folders`, and move none there from `mounts`.

    It needs `MOVES_ABI`. Before that, only the warden moves files.
    """
    # Every ruleset forbids moving files between folders unless it grants that, and children inherit this one.
    rights = AccessFS.MAKE_SOCK | AccessFS.REFER
    with Ruleset(handled_fs=rights, handled_net=AccessNet.NONE, best_effort=False) as rules:
        for folder in folders:
            rules.allow_path(folder, rights)
        # A folder cannot move to where it would gain a right, so none can bring the host's sockets out of a mount.
        for folder in filter(os.path.isdir, mounts):
            rules.allow_path(folder, AccessFS.REFER)
        rules.restrict()
