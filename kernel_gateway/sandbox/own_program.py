"""Starts the fork server again from a read-only mount of its own program.

Kernels are forks, so their /proc/self/exe leads to the Python that the fork server was started from, outside their
private root. On the host's own mount, a cell could change that file's mode and times.
"""

import os
import signal
import sys
from contextlib import ExitStack, suppress

from kernel_gateway.sandbox import libc

PROGRAM = "/proc/self/exe"
_RESTARTED = "KERNEL_GATEWAY_RESTARTED"


def restart_read_only() -> None:
    """Replaces this process with the same command. Returns if that is done already, needless or impossible.

    It is impossible without namespaces, and is then not needed. The probe checks the result.
    """
    with suppress(OSError), ExitStack() as stack:
        if os.environ.pop(_RESTARTED, None) or not _can_be_changed():
            return
        root, namespace = _open_read_only_root()
        stack.callback(os.close, root)
        stack.callback(os.close, namespace)
        os.set_inheritable(namespace, True)  # while it is open, the program keeps its path
        os.execve(f"/proc/self/fd/{root}{os.readlink(PROGRAM)}", sys.orig_argv, {**os.environ, _RESTARTED: "1"})


def _can_be_changed() -> bool:
    is_own = os.stat(PROGRAM).st_uid == os.geteuid() or os.access(PROGRAM, os.W_OK)
    return is_own and not os.statvfs(PROGRAM).f_flag & os.ST_RDONLY


def _open_read_only_root() -> tuple[int, int]:
    """Returns descriptors of a read-only copy of all mounts, and of the mount namespace that holds the copy."""
    if not (child := os.fork()):
        try:
            libc.syscall("unshare", libc.NEWUSER | libc.NEWNS)
            libc.set_mount_attributes("/", libc.AT_RECURSIVE, add=libc.MOUNT_ATTR_RDONLY)
            libc.prctl(libc.PR_SET_PDEATHSIG, signal.SIGKILL)
            os.kill(os.getpid(), signal.SIGSTOP)
        finally:
            os._exit(1)
    if not os.WIFSTOPPED(os.waitpid(child, os.WUNTRACED)[1]):
        raise OSError("no namespaces")
    try:
        return os.open(f"/proc/{child}/root", os.O_PATH), os.open(f"/proc/{child}/ns/mnt", os.O_RDONLY)
    finally:
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
