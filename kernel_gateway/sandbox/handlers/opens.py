"""Handlers that open what no Landlock rule can grant: the private /dev/shm, and /proc for processes yet to start."""

import errno
import os
import re
from functools import partial

from kernel_gateway.sandbox import processes
from kernel_gateway.sandbox.folders import Folders
from kernel_gateway.sandbox.handlers import shm
from kernel_gateway.sandbox.paused_syscall import Handler, PausedSyscall

# Named one by one, because /proc/PID also describes the host's sockets and mounts.
_PROCESS_FACT = re.compile(r"/proc/(self|[0-9]+)/(cmdline|comm|maps|smaps|smaps_rollup|stat|statm|status)")


def handlers(folders: Folders) -> dict[str, Handler]:
    return {"open": partial(_open, folders, 0), "openat": partial(_open, folders, 1)}


def _open(folders: Folders, index: int, request: PausedSyscall) -> int | None:
    flags = request.args[index + 1]
    if flags & (os.O_ACCMODE | os.O_TRUNC) == os.O_RDONLY | os.O_TRUNC:  # before ABI 3, Landlock sees only a read
        raise OSError(errno.EACCES, "truncating needs write access")
    try:
        path = request.path(index)
    except OSError:
        return None
    if private := shm.private_path(folders, path):
        return request.give_file(private, flags)
    if path == "/proc/self/cgroup":  # DuckDB aborts if it cannot read this, and would go on to the files it names
        return request.give_file(os.devnull, flags & os.O_CLOEXEC)
    if path == "/proc/meminfo":
        return request.give_file(folders.meminfo, flags & os.O_CLOEXEC)
    if fact := _PROCESS_FACT.fullmatch(path):
        wanted = request.thread if fact[1] == "self" else int(fact[1])
        for pid, threads in processes.descendants().items():
            if wanted in threads:
                return request.give_file(f"/proc/{pid}/{fact[2]}", flags & os.O_CLOEXEC)
    return None
