"""The folders of one confined process tree."""

import os
import tempfile
from dataclasses import dataclass

from kernel_gateway.wire.launch import KernelSpec, Mount


@dataclass(frozen=True)
class Folders:
    """The folders of one kernel, as real paths on the host.

    The workspace outlives the kernel; `scratch` and what is in it do not.
    """

    workspace: str
    scratch: str
    mounts: tuple[Mount, ...]

    @classmethod
    def create(cls, spec: KernelSpec, mounts: tuple[Mount, ...]) -> "Folders":
        if packages := spec.packages and os.path.realpath(spec.packages):
            mounts = (*mounts, Mount(packages, packages, writable=False))
        for mount in mounts:
            os.stat(mount.source)  # for an error that names one that has gone
        folders = cls(os.path.realpath(spec.workspace), os.path.realpath(tempfile.mkdtemp(prefix="")), mounts)
        os.mkdir(folders.temp)
        os.mkdir(folders.shm)
        return folders

    @property
    def temp(self) -> str:
        return f"{self.scratch}/tmp"

    @property
    def shm(self) -> str:
        """The folder that stands in for /dev/shm."""
        return f"{self.scratch}/shm"

    @property
    def meminfo(self) -> str:
        """The file that stands in for /proc/meminfo."""
        return f"{self.scratch}/meminfo"

    @property
    def all(self) -> tuple[str, ...]:
        """The folders that are the kernel's own, and count against its quota."""
        return self.workspace, self.temp, self.shm

    def shared(self, *, writable: bool) -> tuple[str, ...]:
        """Returns the paths of the writable mounts, or of the read-only ones, as the confined process sees them."""
        return tuple(mount.target for mount in self.mounts if mount.writable == writable)
