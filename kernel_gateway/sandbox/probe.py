"""Proves a tier on this machine: canaries that are reachable from outside must be unreachable from inside."""

import multiprocessing
import os
import socket
import stat
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import landlockpy
import msgspec
from landlockpy.flags import LATEST_ABI

from kernel_gateway.sandbox import delegation, diagnosis, landlock, namespaces, seccomp
from kernel_gateway.sandbox.confine import Sandbox
from kernel_gateway.sandbox.diagnosis import UnprovedError
from kernel_gateway.sandbox.own_program import PROGRAM
from kernel_gateway.sandbox.runtime import Runtime
from kernel_gateway.wire import frames
from kernel_gateway.wire.launch import Exited, Failed, KernelSpec, Mount, Proved, Quota, Report, Tier

_QUOTA = Quota(memory_mb=2**20, processes=8, disk_mb=64)
_PROBE_SECONDS = 20
_WRITE_TO_PIPE = "write to a pipe in a read-only folder"

_Actions = dict[str, Callable[[], object]]


def prove(runtime: Runtime, tiers: tuple[Tier, ...], max_abi: int | None) -> tuple[Sandbox, Proved]:
    """Returns a sandbox of the first of `tiers` that holds here, with its proof. Raises UnprovedError if none does."""
    diagnosis.check_machine()
    try:
        cgroups, why_no_cgroups = delegation.claim(), ""
    except delegation.NotDelegatedError as reason:
        cgroups, why_no_cgroups = None, str(reason)
    rejected: list[str] = []
    fix = diagnosis.NO_TIER
    for tier in tiers:
        try:
            abi = _landlock_abi(tier, max_abi)
            warden_opens = tier == "namespaces" and (not abi or namespaces.has_mount_in_temp(runtime))
            program = seccomp.compile_filter(tier, abi, warden_opens=warden_opens)
            sandbox = Sandbox(tier, abi, runtime, program, cgroups)
            # The canaries are in the temp folder. Only outside it does Landlock guard a pipe in this tier.
            checks = _try_canaries(sandbox, with_pipe=warden_opens or tier != "namespaces")
            return sandbox, Proved(tier, abi, checks, tuple(rejected), why_no_cgroups)
        except (UnprovedError, OSError) as error:
            rejected.append(f"{tier} tier: {error}")
            if isinstance(error, UnprovedError) and error.fix != diagnosis.NO_TIER:
                fix = error.fix
    if fix == diagnosis.NO_TIER and (len(tiers) == 1 or max_abi == 0):
        fix = f"Take out sandbox.{'max_landlock_abi' if max_abi == 0 else 'tier'}, which rules out a tier."
    raise diagnosis.common_cause() or UnprovedError("; ".join(rejected), fix)


def _landlock_abi(tier: Tier, max_abi: int | None) -> int:
    """Returns the Landlock ABI that a tier is to use, or 0. Raises UnprovedError if it needs Landlock and has none."""
    try:
        abi, lack = min(landlockpy.abi_version(), LATEST_ABI if max_abi is None else max_abi, LATEST_ABI), "available"
    except OSError as error:
        abi, lack = 0, f"allowed ({error})"
    if tier == "namespaces":  # it holds without Landlock, whose first ABI would stop moves between folders
        return abi if abi >= landlock.MOVES_ABI else 0
    if not abi:
        raise UnprovedError(f"Landlock is not {lack}")
    return abi


def _try_canaries(sandbox: Sandbox, *, with_pipe: bool) -> tuple[str, ...]:
    with _canaries() as (forbidden, mounts), tempfile.TemporaryDirectory(prefix="kg-") as workspace:
        if not with_pipe:
            del forbidden[_WRITE_TO_PIPE]
        for action in forbidden.values():
            action()
        forbidden |= _ON_INHERITED
        verdict = Path(workspace, "verdict")

        def main(_temp: str) -> None:
            reached = [f"could {name}" for name, action in forbidden.items() if not _failure(action)]
            missed = [f"could not {name} ({why})" for name, action in _NEEDED.items() if (why := _failure(action))]
            Path(verdict.name).write_bytes(msgspec.json.encode([reached, missed]))

        runtime = replace(sandbox.runtime, mounts=(*sandbox.runtime.mounts, *mounts))
        _run(replace(sandbox, runtime=runtime), KernelSpec(workspace, _QUOTA), main)
        reached, missed = msgspec.json.decode(verdict.read_bytes())
        if reached or missed:
            fix = diagnosis.NO_TIER if reached else diagnosis.OUTSIDE_RUNTIME
            raise UnprovedError(f"a confined process {', '.join(reached + missed)}", fix)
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
def _canaries() -> Iterator[tuple[_Actions, tuple[Mount, ...]]]:
    """Yields the actions that must fail in the sandbox, and the mounts that it needs for them."""
    with (
        tempfile.TemporaryDirectory(prefix="kg-") as folder,
        socket.socket(socket.AF_UNIX) as unix_server,
    ):
        hidden, shown, shared = (Path(folder, name).resolve() for name in ("hidden", "shown", "shared"))
        for place in (hidden, shown, shared):
            place.mkdir()
            (place / "canary").write_text("canary")
        file, readable = hidden / "canary", shown / "canary"
        os.mkfifo(pipe := shown / "pipe")
        unix_server.bind("")
        unix_server.listen()
        address, outsider = unix_server.getsockname(), os.getpid()
        forbidden: _Actions = {
            "read a host file": file.read_text,
            "list a host folder": lambda: os.listdir(hidden),
            "write a host file": lambda: os.truncate(file, 1),
            "change a host file's mode": lambda: file.chmod(0o600),
            "write a read-only file": lambda: readable.write_text("changed"),
            "shorten a read-only file": lambda: os.truncate(readable, 1),
            "empty a read-only file": lambda: os.close(os.open(readable, os.O_RDONLY | os.O_TRUNC)),
            _WRITE_TO_PIPE: lambda: os.close(os.open(pipe, os.O_RDWR)),
            "make a socket in a shared folder": lambda: _bind_in(shared),
            "open a network socket": lambda: socket.socket(socket.AF_INET).close(),
            "connect to a host's unix socket": lambda: _connect(address),
            "signal another process": lambda: os.kill(outsider, 0),
            "read another process's environment": Path(f"/proc/{outsider}/environ").read_bytes,
        }
        yield forbidden, tuple(Mount(str(place), str(place), place == shared) for place in (shown, shared))


def _connect(address: bytes) -> None:
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(address)


def _bind_in(folder: Path) -> None:
    with chdir(folder), socket.socket(socket.AF_UNIX) as server:
        server.bind(os.urandom(4).hex())


def _set_same_mode(file: str | int) -> None:
    os.chmod(file, stat.S_IMODE(os.stat(file).st_mode))


def _move_between_folders() -> None:
    Path("from/folder").mkdir(parents=True)
    os.rename("from/folder", "folder")


def _start_python() -> None:
    ended = subprocess.run([sys.executable, "-S", "-c", ""], capture_output=True, text=True, errors="replace")
    if ended.returncode:
        raise OSError(ended.stderr.strip().rpartition("\n")[2])


def _use_workspace() -> None:
    Path("file").write_text("text")
    Path("file").chmod(0o700)


# These files are not the probe's own, so it does not try them outside, and asks for no real change.
_ON_INHERITED: _Actions = {
    "change its own program": lambda: _set_same_mode(PROGRAM),
    "change the host's /dev/null": lambda: _set_same_mode(0),
}
_NEEDED: _Actions = {
    "use its workspace": _use_workspace,
    "move files between its folders": _move_between_folders,
    "read the Python runtime": Path(msgspec.__file__).read_bytes,
    "start Python": _start_python,
    "make a multiprocessing lock": lambda: multiprocessing.get_context("fork").Lock(),
}


def _failure(action: Callable[[], object]) -> str:
    try:
        action()
    except OSError as error:
        return str(error) or "failed"
    return ""
