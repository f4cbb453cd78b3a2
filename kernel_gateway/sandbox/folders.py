"""The folders that one confined process tree may write to."""

import os
import tempfile
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Folders:
    """Real paths on the host. The workspace outlives the kernel; `scratch` and what is in it do not."""

    workspace: str
    scratch: str

    @classmethod
    def create(cls, workspace: str) -> "Folders":
        folders = cls(os.path.realpath(workspace), os.path.realpath(tempfile.mkdtemp(prefix="")))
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
        return self.workspace, self.temp, self.shm

    def hold(self, real_path: str) -> bool:
        return any(Path(real_path).is_relative_to(folder) for folder in self.all)
