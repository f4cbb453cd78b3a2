"""Finds the cgroup that was delegated to the gateway, and makes it ready to hold a cgroup for each kernel."""

import os
import re
import subprocess
from contextlib import suppress
from pathlib import Path

from kernel_gateway.sandbox import processes
from kernel_gateway.sandbox.cgroup import erase_abandoned

_MOUNT = Path("/sys/fs/cgroup")
_OWN_PATH = re.compile(rb"^0::/(.*)$", re.MULTILINE)
_CONTROLLERS = {"memory", "pids"}
_LEAF = "kernel-gateway"  # for the gateway's own processes
_SYSTEMD_SECONDS = 5


class NotDelegatedError(Exception):
    """Kernels cannot have cgroups here. The message says why."""


def claim() -> Path:
    """Returns the folder in which to make kernels' cgroups, or raises NotDelegatedError. Call it in the fork server.

    Linux limits the children of a cgroup only if it holds no process itself, so the gateway's are moved one level down.
    """
    try:
        folder = _own_cgroup()
        _check_delegated(folder)
        for pid in _gateway_processes(folder):
            (folder / _LEAF).mkdir(exist_ok=True)
            with suppress(ProcessLookupError):
                (folder / _LEAF / "cgroup.procs").write_text(str(pid))
        (folder / "cgroup.subtree_control").write_text(" ".join(f"+{name}" for name in _CONTROLLERS))
        with suppress(OSError):  # if it was not delegated, callers share the CPU by other means
            (folder / "cgroup.subtree_control").write_text("+cpu")
        erase_abandoned(folder)
    except OSError as error:
        raise NotDelegatedError(f"the gateway cannot change its cgroup ({error.strerror})") from None
    return folder


def _own_cgroup() -> Path:
    found = _OWN_PATH.search(processes.read(os.getpid(), "cgroup"))
    if not found or not (_MOUNT / "cgroup.controllers").exists():
        raise NotDelegatedError(f"{_MOUNT} is not cgroup v2")
    folder = _MOUNT / os.fsdecode(found[1])
    return folder.parent if folder.name == _LEAF else folder


def _check_delegated(folder: Path) -> None:
    """Raises unless systemd has delegated the cgroup, or someone handed it to the gateway's user.

    To be able to write is not enough: root can write to every cgroup, and a user to those that systemd keeps for them.
    """
    is_marked = any(_attribute(folder, f"{space}.delegate") == b"1" for space in ("user", "trusted"))
    user = os.geteuid()
    is_handed_over = user != 0 and folder.parent.stat().st_uid != user
    if folder.stat().st_uid != user or not (is_marked or is_handed_over or _is_delegated_user_unit(folder)):
        raise NotDelegatedError("no cgroup is delegated to the gateway")
    if missing := _CONTROLLERS - set((folder / "cgroup.controllers").read_text().split()):
        raise NotDelegatedError(f"the gateway's cgroup has no controller for {' or '.join(sorted(missing))}")


def _is_delegated_user_unit(folder: Path) -> bool:
    """Asks the user's own systemd, which marks no cgroup."""
    runtime = f"/run/user/{os.geteuid()}"
    if not os.path.exists(f"{runtime}/systemd") or folder.suffix not in (".scope", ".service"):
        return False
    command = ["systemctl", "--user", "show", "--property=Delegate", "--property=ControlGroup", "--", folder.name]
    environment = {**os.environ, "XDG_RUNTIME_DIR": runtime}
    try:
        shown = subprocess.run(command, env=environment, capture_output=True, timeout=_SYSTEMD_SECONDS).stdout
    except (OSError, subprocess.TimeoutExpired):
        return False
    return set(os.fsdecode(shown).splitlines()) == {"Delegate=yes", f"ControlGroup=/{folder.relative_to(_MOUNT)}"}


def _attribute(folder: Path, name: str) -> bytes:
    try:
        return os.getxattr(folder, name)
    except OSError:
        return b""


def _gateway_processes(folder: Path) -> set[int]:
    """Returns the processes in the cgroup. Raises unless each is the gateway, started it, or was started by it."""
    inside = set(map(int, (folder / "cgroup.procs").read_text().split()))
    gateway = os.getppid()
    if inside - {gateway, *processes.ancestors(gateway), *processes.descendants(gateway)}:
        raise NotDelegatedError("other programs share the gateway's cgroup")
    return inside
