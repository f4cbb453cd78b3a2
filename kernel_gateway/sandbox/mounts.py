"""The host folders that the operator shares, and the reasons to refuse one."""

import itertools
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from kernel_gateway.sandbox.runtime import Runtime, follow
from kernel_gateway.wire.launch import LauncherSpec, Mount

_SYSTEM_FOLDERS = ("/dev", "/proc", "/sys")
_SYSTEM_FILESYSTEMS = frozenset(b"proc sysfs devtmpfs devpts cgroup cgroup2 debugfs tracefs securityfs".split())
_ESCAPED = re.compile(rb"\\([0-7]{3})")


class MountError(Exception):
    """A mount cannot be shared. The message says why."""


def share(runtime: Runtime, spec: LauncherSpec, temp: str) -> Runtime:
    """Returns `runtime` with the spec's mounts added, or raises MountError.

    `temp` is the one private folder that a mount may be inside.
    """
    links = dict(runtime.links)
    mounts = []
    for given in spec.mounts:
        source = os.path.realpath(given.source)
        is_moved = os.path.realpath(given.target) != source
        target = os.path.normpath("/" + given.target.lstrip("/")) if is_moved else str(follow(given.target, links))
        mounts.append(Mount(source, target, given.writable))
    shared = replace(runtime, links=links, mounts=tuple(sorted(mounts, key=lambda mount: mount.target)))
    for given, mount in zip(spec.mounts, mounts, strict=True):
        others = [other.source for other in spec.mounts if other is not given]
        for reason in itertools.chain(
            _against_reading(mount.source, spec.private_paths, temp),
            _against_writing(mount.source, runtime, spec, others) if mount.writable else (),
            _against_target(mount, shared, spec.private_paths, temp),
        ):
            raise MountError(f"sandbox.mounts: cannot share {given.source}, because {reason}.")
    return shared


def _against_reading(source: str, private_paths: Iterable[str], temp: str) -> Iterator[str]:
    if not (os.path.isdir(source) or os.path.isfile(source)):
        yield "it is not a folder or a regular file"
    if not os.access(source, os.R_OK):
        yield "the gateway's user cannot read it"
    for path in private_paths:
        if _holds(source, path) or (path != temp and _holds(path, source)):
            yield f"it would expose {path}, which is private to the gateway. Share a narrower folder, or move that"
    for path in (*_SYSTEM_FOLDERS, *_system_mounts()):
        if _holds(source, path) or _holds(path, source):
            yield f"it would expose the devices or processes in {path}"


def _against_writing(source: str, runtime: Runtime, spec: LauncherSpec, others: Iterable[str]) -> Iterator[str]:
    if not os.access(source, os.W_OK):
        yield "it is marked writable, and the gateway's user cannot write to it"
    code = (*runtime.paths, *filter(os.path.isabs, sys.path), *spec.programs)
    for path in code:
        if _controls(source, path) or (path in runtime.paths and _holds(path, source)):
            yield f"a cell could change {path}, which runs outside the sandbox. Make it read-only, or narrower"
    for path in (*spec.private_paths, *runtime.links):
        if _controls(source, path):
            yield f"a cell could change where {path} leads. Make it read-only, or narrower"
    for path in others:
        if _controls(source, path):
            yield f"a cell could change or replace {path}, which is another mount"


def _against_target(mount: Mount, shared: Runtime, private_paths: Iterable[str], temp: str) -> Iterator[str]:
    target = Path(mount.target)
    if mount.target != mount.source:
        taken = (*shared.paths, *shared.links, *_SYSTEM_FOLDERS, *map(os.path.realpath, set(private_paths) - {temp}))
        for path in taken:
            if target.is_relative_to(path) or Path(path).is_relative_to(target):
                yield f"its target {target} overlaps {path}. Choose another, such as /data"
    if Path("/tmp").is_relative_to(target):
        yield f"its target {target} would cover the session's own /tmp"
    for outer in shared.mounts:
        # Otherwise the place for it would have to be made in the host's folder.
        is_inside = outer is not mount and target.is_relative_to(outer.target)
        if is_inside and Path(outer.source, target.relative_to(outer.target)) != Path(mount.source):
            yield f"its target {target} is inside {outer.target}, the target of another mount"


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
    for line in Path("/proc/self/mounts").read_bytes().splitlines():
        _, path, kind, *_ = line.split()
        if kind in _SYSTEM_FILESYSTEMS:
            yield os.fsdecode(_ESCAPED.sub(lambda code: bytes([int(code[1], 8)]), path))
