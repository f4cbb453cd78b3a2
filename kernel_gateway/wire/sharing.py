"""The reasons not to share a folder with cells, on whichever machine has the folder."""

import os
import re
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

from kernel_gateway.wire.launch import LauncherSpec, Mount

SYSTEM_FOLDERS = ("/dev", "/proc", "/sys")
_SYSTEM_FILESYSTEMS = frozenset(b"proc sysfs devtmpfs devpts cgroup cgroup2 debugfs tracefs securityfs".split())
_ESCAPED = re.compile(rb"\\([0-7]{3})")


def against_sharing(
    given: Mount, spec: LauncherSpec, temp: str, runtime: Collection[str], links: Iterable[str] = ()
) -> Iterator[str]:
    """Yields each reason to refuse the source of one of the spec's mounts, as words that follow "because".

    `temp` is the one private folder that a mount may be inside. `runtime` has the paths of this machine's Python and
    programs, and `links` the links that lead to them.
    """
    source = os.path.realpath(given.source)
    yield from _against_reading(source, spec.private_paths, temp)
    if given.writable:
        others = [other.source for other in spec.mounts if other is not given]
        yield from _against_writing(source, runtime, links, spec, others)


def against_placing(mount: Mount, mounts: Iterable[Mount]) -> Iterator[str]:
    """Yields each reason to refuse the target of one of `mounts`, whose sources are real paths."""
    target = PurePosixPath(mount.target)
    if PurePosixPath("/tmp").is_relative_to(target):
        yield f"its target {target} would cover the session's own /tmp"
    for outer in mounts:
        # Otherwise the place for it would have to be made in the host's folder.
        is_inside = outer is not mount and target.is_relative_to(outer.target)
        if is_inside and Path(outer.source, target.relative_to(outer.target)) != Path(mount.source):
            yield f"its target {target} is inside {outer.target}, the target of another mount"


def _against_reading(source: str, private_paths: Iterable[str], temp: str) -> Iterator[str]:
    if not (os.path.isdir(source) or os.path.isfile(source)):
        yield "it is not a folder or a regular file"
    if not os.access(source, os.R_OK):
        yield "the gateway's user cannot read it"
    for path in private_paths:
        if _holds(source, path) or (path != temp and _holds(path, source)):
            yield f"it would expose {path}, which is private to the gateway. Share a narrower folder, or move that"
    for path in (*SYSTEM_FOLDERS, *_system_mounts()) if os.name == "posix" else ():
        if _holds(source, path) or _holds(path, source):
            yield f"it would expose the devices or processes in {path}"


def _against_writing(
    source: str, runtime: Collection[str], links: Iterable[str], spec: LauncherSpec, others: Iterable[str]
) -> Iterator[str]:
    if not os.access(source, os.W_OK):
        yield "it is marked writable, and the gateway's user cannot write to it"
    code = (*runtime, *filter(os.path.isabs, sys.path), *spec.programs)
    for path in code:
        if _controls(source, path) or (path in runtime and _holds(path, source)):
            yield f"a cell could change {path}, which runs outside the sandbox. Make it read-only, or narrower"
    for path in (*spec.private_paths, *links):
        if _controls(source, path):
            yield f"a cell could change where {path} leads. Make it read-only, or narrower"
    for path in others:
        if _controls(source, path):
            yield f"a cell could change or replace {path}, which is another mount"


def _holds(folder: str, path: str) -> bool:
    """Tells whether `path` is `folder` or is inside it.

    It compares by identity, since a bind mount or a change of case can give one folder two real paths.
    """
    real = Path(os.path.realpath(path))
    for place in (real, *real.parents):
        with suppress(OSError):
            if place.samefile(folder):
                return True
    return real.is_relative_to(os.path.realpath(folder))


def _controls(folder: str, path: str) -> bool:
    """Tells whether `folder` holds `path`, or a link on the way to it."""
    links: dict[str, str] = {}
    with suppress(OSError, RecursionError):
        follow(path, links)
    return any(_holds(folder, place) for place in (path, *map(os.path.dirname, links)))


def _system_mounts() -> Iterator[str]:
    """Yields each path where a file system such as proc or sysfs is mounted, as it may be in a chroot."""
    for line in Path("/proc/self/mounts").read_bytes().splitlines() if sys.platform == "linux" else ():
        _, path, kind, *_ = line.split()
        if kind in _SYSTEM_FILESYSTEMS:
            yield os.fsdecode(_ESCAPED.sub(lambda code: bytes([int(code[1], 8)]), path))


def follow(path: str | Path, links: dict[str, str]) -> Path:
    """Resolves `path`, and adds each link on the way to `links`."""
    reached = Path(Path(path).anchor)
    for part in Path(path).parts[1:]:
        step = Path(os.path.normpath(reached / part))
        if step.is_symlink():
            links[str(step)] = os.readlink(step)
            step = follow(reached / links[str(step)], links)
        reached = step
    return reached
