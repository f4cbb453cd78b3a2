"""The host folders that the operator shares, and the reasons to refuse one."""

import itertools
import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from kernel_gateway.sandbox.runtime import Runtime
from kernel_gateway.wire.launch import LauncherSpec, Mount
from kernel_gateway.wire.sharing import SYSTEM_FOLDERS, against_placing, against_sharing, follow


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
        for reason in itertools.chain(
            against_sharing(given, spec, temp, runtime.paths, runtime.links),
            _against_target(mount, shared, spec.private_paths, temp),
        ):
            raise MountError(f"sandbox.mounts: cannot share {given.source}, because {reason}.")
    return shared


def _against_target(mount: Mount, shared: Runtime, private_paths: Iterable[str], temp: str) -> Iterator[str]:
    target = Path(mount.target)
    if mount.target != mount.source:
        taken = (*shared.paths, *shared.links, *SYSTEM_FOLDERS, *map(os.path.realpath, set(private_paths) - {temp}))
        for path in taken:
            if target.is_relative_to(path) or Path(path).is_relative_to(target):
                yield f"its target {target} overlaps {path}. Choose another, such as /data"
    yield from against_placing(mount, shared.mounts)
