"""What a session needs of the place where its files are. `open_gateway` picks the kind, beside the host."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from kernel_gateway.hosts.interface import Died
from kernel_gateway.journal.journal import Journal
from kernel_gateway.journal.session_folder import SessionFolder
from kernel_gateway.sessions.kernels.driver import KernelStarter
from kernel_gateway.sessions.notices.pending import PendingNotices
from kernel_gateway.wire.launch import KernelSpec


class Archiver(Protocol):
    """A running Python kernel. It reads and writes the workspace, which the gateway itself does not trust."""

    async def pack(self, path: Path) -> tuple[str, ...]:
        """Writes the workspace to an archive. Returns the paths that could not be read."""

    async def unpack(self, path: Path) -> tuple[str, ...]:
        """Fills the workspace from an archive. Returns the paths that could not be made."""

    def kill(self, death: Died) -> None: ...


class Workspace(Protocol):
    """One awake session's files. `cells` is always the number of cells that the session has run."""

    @property
    def is_saved_with_variables(self) -> bool:
        """Whether the files can be lost, and so are a part of each checkpoint."""

    @property
    def needs_python_first(self) -> bool:
        """Whether the files are in place only once a Python kernel has started."""

    @property
    def is_known_empty(self) -> bool:
        """Whether it is sure to have no file. Telling that needs no kernel."""

    def has_writes_of(self, cells: Sequence[int]) -> bool:
        """Tells whether it still has what those cells wrote, or with no cells, what all did."""

    async def before_kernel_start(self, cells: int) -> None:
        """Gets ready for a kernel, and adds a notice of any files that were lost. Raises GatewayError.

        This and the next may be called for two kernels at once.
        """

    async def after_python_start(self, python: Archiver) -> None:
        """Puts in place any files that wait for a Python kernel. Raises GatewayError."""

    async def packages_changed(self) -> None:
        """Makes what was installed visible to the kernels. Raises PackageError."""

    async def save(self, cells: int, save_variables: Callable[[], Awaitable[bool]] | None = None) -> None:
        """Saves the variables with `save_variables`, and the files to match. Raises GatewayError.

        `save_variables` returns whether any needed saving.
        """

    async def copy_to(self, target: SessionFolder, python: Archiver) -> tuple[str, ...]:
        """Gives a fork its own archive of the files, just after a save. Returns the paths that it lacks."""

    def kill(self, death: Died) -> None:
        """Stops any transfer that is under way."""

    async def close(self) -> None:
        """Lets go of all that it holds outside the session's folder. The session's kernels have ended."""


@dataclass(frozen=True)
class WorkspaceOwner:
    """The parts of an awake session that its workspace uses. `spec` is that of its Python kernel."""

    folder: SessionFolder
    journal: Journal
    notices: PendingNotices
    starter: KernelStarter
    spec: KernelSpec


MakeWorkspace = Callable[[WorkspaceOwner], Workspace]
