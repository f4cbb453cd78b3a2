"""The folders of one confined process tree."""

import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

from kernel_gateway.wire.launch import KernelSpec


@dataclass(frozen=True)
class Folders:
    """Real paths on the host. The workspace outlives the kernel; `scratch` and what is in it do not."""

    workspace: str
    scratch: str
    read_only: tuple[str, ...]

    @classmethod
    def create(cls, spec: KernelSpec) -> "Folders":
        read_only = (os.path.realpath(spec.packages),) if spec.packages else ()
        folders = cls(os.path.realpath(spec.workspace), os.path.realpath(tempfile.mkdtemp(prefix="")), read_only)
        os.mkdir(folders.temp)
        os.mkdir(folders.shm)
        return folders

    @property
    def temp(self) -> str:
        return f"{self.scratch}/tmp"

    @property
    def shm(self) -> str:
        """Stands in for /dev/shm."""
        return f"{self.scratch}/shm"

    @property
    def all(self) -> tuple[str, ...]:
        """Those that it can write to."""
        return self.workspace, self.temp, self.shm

    def hold(self, real_path: str) -> bool:
        return any(Path(real_path).is_relative_to(folder) for folder in self.all)
