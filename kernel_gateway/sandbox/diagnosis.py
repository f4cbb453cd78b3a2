"""Finds out what keeps the sandbox from working on this machine, and what its user can do about it."""

import errno
import os
import platform
import re

from kernel_gateway.sandbox import libc, seccomp

_ARCHITECTURES = ("x86_64", "aarch64")
_OLDEST_LINUX = (5, 12)  # the first with mount_setattr

_ANOTHER_LINUX = "Run the gateway on Linux 5.13 or later, for example in a VM. RHEL 8, gVisor and WSL 1 will not do."
_OWN_LISTENER = (
    "In WSL the cause is networkingMode=mirrored: take that line out of .wslconfig, and run `wsl --shutdown`. "
    "In a container, turn off the runtime's interception of system calls."
)
NO_TIER = (
    "The sandbox needs either user namespaces or Landlock. Allow unprivileged user namespaces (the sysctl "
    "user.max_user_namespaces), or boot Linux 5.13 or later with `landlock` in its `lsm=` option. "
    "A container depends on its host for both, and its seccomp profile must allow one."
)
OUTSIDE_RUNTIME = (
    "If Python or its packages need files outside their own folders, as on Nix, let cells read those: for example, "
    'set sandbox.mounts = [{ source = "/nix/store" }].'
)


class UnprovedError(Exception):
    """The sandbox could not be shown to hold on this machine. The message says why, and `fix` what to do."""

    def __init__(self, cause: str, fix: str = NO_TIER) -> None:
        super().__init__(cause)
        self.fix = fix


def check_machine() -> None:
    """Raises UnprovedError if the machine lacks something that the probe would not miss."""
    if platform.machine() not in _ARCHITECTURES:
        covered = " and ".join(_ARCHITECTURES)
        raise UnprovedError(
            f"the system-call filter covers {covered}, not {platform.machine()}", "Use a machine of those kinds."
        )
    if not os.path.exists(f"/proc/self/task/{os.getpid()}/children"):
        raise UnprovedError("/proc does not list child processes (Linux lacks CONFIG_PROC_CHILDREN)", _ANOTHER_LINUX)


def common_cause() -> UnprovedError | None:
    """Returns a fault that makes every tier fail, if the machine has one."""
    error = _listener_error()
    if error == errno.EBUSY:
        return UnprovedError(
            "another program already listens to seccomp here, and Linux allows only one", _OWN_LISTENER
        )
    if tuple(map(int, re.findall(r"\d+", platform.release())[:2])) < _OLDEST_LINUX:
        return UnprovedError(f"Linux {platform.release()} is too old", _ANOTHER_LINUX)
    if error:
        return UnprovedError(f"seccomp cannot pass system calls to a warden ({os.strerror(error)})", _ANOTHER_LINUX)
    return None


def _listener_error() -> int:
    """Returns the error number with which a child fails to get a seccomp listener, or 0 if it gets one."""
    if not (child := os.fork()):
        code = 0
        try:
            libc.prctl(libc.PR_SET_NO_NEW_PRIVS, 1)
            seccomp.load(seccomp.ALLOW_ALL)
        except OSError as error:
            code = error.errno or errno.EINVAL
        finally:
            os._exit(code)
    return os.WEXITSTATUS(os.waitpid(child, 0)[1])
