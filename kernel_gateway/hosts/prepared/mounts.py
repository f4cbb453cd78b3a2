"""Checks `sandbox.mounts` on the gateway's machine, since the node cannot tell what is private there."""

import itertools
import os
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath

from msgspec.structs import replace

import kernel_gateway
from kernel_gateway.errors import ConfigError
from kernel_gateway.hosts.spec import linux_path
from kernel_gateway.wire.launch import LauncherSpec, Mount
from kernel_gateway.wire.sharing import SYSTEM_FOLDERS, against_placing, against_sharing

# A mount there would replace what the node itself runs, before the node could refuse it.
_NODE_FOLDERS = (
    *SYSTEM_FOLDERS,
    *(f"{prefix}/{name}" for prefix in ("", "/usr", "/usr/local") for name in ("bin", "sbin", "lib", "lib64")),
    "/etc",
    "/opt/kernel-gateway",
)
# They say which programs the engines run, and with what options.
_ENGINE_SETTINGS = ("~/.docker", "~/.config/containers", "~/.local/share/containers", "/etc/containers", "/etc/docker")


def checked_mounts(spec: LauncherSpec, programs: Iterable[str]) -> tuple[Mount, ...]:
    """Returns the spec's mounts, each with its real source and a Linux target. Raises ConfigError to refuse one.

    `programs` are those that will start the node.
    """
    spec = replace(spec, programs=(*spec.programs, *programs, *map(os.path.expanduser, _ENGINE_SETTINGS)))
    runtime = [os.path.realpath(path) for path in (*_python_folders(), *kernel_gateway.__path__)]
    mounts = tuple(Mount(os.path.realpath(each.source), linux_path(each.target), each.writable) for each in spec.mounts)
    for given, mount in zip(spec.mounts, mounts, strict=True):
        for reason in itertools.chain(
            against_sharing(given, spec, tempfile.gettempdir(), runtime),
            against_placing(mount, mounts),
            _against_covering(PurePosixPath(mount.target)),
        ):
            raise ConfigError(f"sandbox.mounts: cannot share {given.source}, because {reason}.")
    return mounts


def _python_folders() -> Iterator[str]:
    """Yields where the gateway's Python is. Not a whole prefix, which may be /usr or a project's folder."""
    yield sys.executable
    for prefix in {sys.prefix, sys.base_prefix}:
        yield from (os.path.join(prefix, name) for name in ("bin", "lib", "Lib", "DLLs", "Scripts", "pyvenv.cfg"))


def _against_covering(target: PurePosixPath) -> Iterator[str]:
    for folder in map(PurePosixPath, _NODE_FOLDERS):
        if target.is_relative_to(folder) or folder.is_relative_to(target):
            yield f"its target {target} overlaps the node's own {folder}. Give it a `target`, such as /data"
