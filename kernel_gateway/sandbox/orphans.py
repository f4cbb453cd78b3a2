"""Reaps the fork server's wardens, and kills whatever a killed warden has left running."""

import os
import re
import signal
from contextlib import suppress

from kernel_gateway.sandbox import processes

_FILTERS = re.compile(rb"^Seccomp_filters:\s+(\d+)", re.MULTILINE)


def watch() -> None:
    """Starts to reap children as they end. Call it last: from then on, `subprocess` cannot learn a child's status."""
    signal.signal(signal.SIGCHLD, _reap)
    _reap()


def _reap(*_: object) -> None:
    was_killed = False
    with suppress(ChildProcessError):
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            was_killed |= ended[1] != 0
    if was_killed:
        # A confined process has one filter more than a warden. Killing it brings its own children here in turn.
        own = _filter_count(os.getpid())
        children = map(int, processes.read(os.getpid(), f"task/{os.getpid()}/children").split())
        processes.send({pid for pid in children if _filter_count(pid) > own}, signal.SIGKILL)


def _filter_count(pid: int) -> int:
    found = _FILTERS.search(processes.read(pid, "status"))
    return int(found[1]) if found else 0
