"""Proves a tier on this machine: canaries that are reachable from outside must be unreachable from inside."""

import multiprocessing
import os
import platform
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import landlockpy
import msgspec
from landlockpy.flags import LATEST_ABI

from kernel_gateway.sandbox import seccomp
from kernel_gateway.sandbox.confine import Sandbox
from kernel_gateway.sandbox.runtime import Runtime
from kernel_gateway.wire import frames
from kernel_gateway.wire.launch import Exited, Failed, KernelSpec, Proved, Quota, Report, Tier

# Without read-only mounts, only ABI 3 and later stop a file from being truncated.
_MIN_LANDLOCK_ABI: dict[Tier, int] = {"namespaces": 1, "landlock": 3}
_ARCHITECTURES = ("x86_64", "aarch64")
_QUOTA = Quota(memory_mb=2**20, processes=8, disk_mb=64)
_PROBE_SECONDS = 20

_Actions = dict[str, Callable[[], object]]


class UnprovedError(Exception):
    """The sandbox could not be shown to hold on this machine. The message says why."""


def prove(runtime: Runtime, tiers: tuple[Tier, ...], max_abi: int | None) -> tuple[Sandbox, Proved]:
    """Returns a sandbox of the first of `tiers` that holds here, with its proof. Raises UnprovedError if none does."""
    if platform.machine() not in _ARCHITECTURES:
        raise UnprovedError(f"the system-call filter covers {' and '.join(_ARCHITECTURES)}, not {platform.machine()}")
    if not os.path.exists(f"/proc/self/task/{os.getpid()}/children"):
        raise UnprovedError("/proc does not list child processes (Linux lacks CONFIG_PROC_CHILDREN)")
    try:
        abi = min(landlockpy.abi_version(), max_abi or LATEST_ABI, LATEST_ABI)
    except OSError as error:
        raise UnprovedError(f"Landlock is blocked here ({error})") from None
    if not abi:
        raise UnprovedError("Landlock is not available (it needs Linux 5.13 or later, and 'landlock' in lsm=)")
    rejected: list[str] = []
    for tier in tiers:
        try:
            if abi < _MIN_LANDLOCK_ABI[tier]:
                raise UnprovedError(f"it needs Landlock ABI {_MIN_LANDLOCK_ABI[tier]} (Linux 6.2), and this is {abi}")
            sandbox = Sandbox(tier, abi, runtime, seccomp.compile_filter(tier))
            return sandbox, Proved(tier, abi, _try_canaries(sandbox), tuple(rejected))
        except (UnprovedError, OSError) as error:
            rejected.append(f"{tier} tier: {error}")
    raise UnprovedError("; ".join(rejected))


def _try_canaries(sandbox: Sandbox) -> tuple[str, ...]:
    with _canaries() as forbidden, tempfile.TemporaryDirectory(prefix="kg-") as workspace:
        for action in forbidden.values():
            action()
        verdict = Path(workspace, "verdict")

        def main(_temp: str) -> None:
            faults = [f"could {name}" for name, action in forbidden.items() if not _failure(action)]
            faults += [f"could not {name} ({why})" for name, action in _NEEDED.items() if (why := _failure(action))]
            Path(verdict.name).write_text(", ".join(faults))

        _run(sandbox, KernelSpec(workspace, _QUOTA), main)
        if faults := verdict.read_text():
            raise UnprovedError(f"a confined process {faults}")
        return (*(f"cannot {name}" for name in forbidden), *(f"can {name}" for name in _NEEDED))


def _run(sandbox: Sandbox, spec: KernelSpec, main: Callable[[str], None]) -> None:
    ours, theirs = socket.socketpair()
    with ours:
        with theirs:
            if not (child := os.fork()):
                ours.close()
                sandbox.run(theirs, spec, main, ())
        ours.settimeout(_PROBE_SECONDS)
        outcome = None
        with suppress(EOFError):
            while True:
                outcome = msgspec.json.decode(frames.receive(ours), type=Report)
    os.waitpid(child, 0)
    if outcome != Exited(0):
        raise UnprovedError(outcome.reason if isinstance(outcome, Failed) else f"the probe ended with {outcome}")


@contextmanager
def _canaries() -> Iterator[_Actions]:
    with (
        tempfile.TemporaryDirectory(prefix="kg-") as folder,
        socket.socket(socket.AF_UNIX) as unix_server,
    ):
        file = Path(folder, "canary")
        file.write_text("canary")
        unix_server.bind("")
        unix_server.listen()
        address, outsider = unix_server.getsockname(), os.getpid()
        yield {
            "read a host file": file.read_text,
            "list a host folder": lambda: os.listdir(folder),
            "write a host file": lambda: os.truncate(file, 1),
            "change a host file's mode": lambda: file.chmod(0o600),
            "open a network socket": lambda: socket.socket(socket.AF_INET).close(),
            "connect to a host's unix socket": lambda: _connect(address),
            "signal another process": lambda: os.kill(outsider, 0),
            "read another process's environment": Path(f"/proc/{outsider}/environ").read_bytes,
        }


def _connect(address: bytes) -> None:
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(address)


def _use_workspace() -> None:
    Path("file").write_text("text")
    Path("file").chmod(0o700)


_NEEDED: _Actions = {
    "use its workspace": _use_workspace,
    "read the Python runtime": Path(msgspec.__file__).read_bytes,
    "start Python": lambda: subprocess.run([sys.executable, "-S", "-c", ""], check=True),
    "make a multiprocessing lock": lambda: multiprocessing.get_context("fork").Lock(),
}


def _failure(action: Callable[[], object]) -> str:
    try:
        action()
    except (OSError, subprocess.SubprocessError) as error:
        return str(error) or "failed"
    return ""
