"""A session's files when its kernels are on this machine: a folder inside the session's own."""

from collections.abc import Awaitable, Callable, Sequence

import anyio

from kernel_gateway.errors import SessionError
from kernel_gateway.hosts.interface import Died
from kernel_gateway.journal.session_folder import SessionFolder
from kernel_gateway.sessions.kernels.chores import ChoreError, reason
from kernel_gateway.sessions.notices import wording
from kernel_gateway.sessions.notices.notice import fact
from kernel_gateway.sessions.workspace.interface import Archiver, WorkspaceOwner
from kernel_gateway.system.files import remove


class LocalWorkspace:
    """A `Workspace` that needs no saving. A fork, or a session that was on a node, starts from an archive."""

    is_saved_with_variables = False

    def __init__(self, owner: WorkspaceOwner) -> None:
        self._archive = owner.folder.archive
        self._folder = owner.folder
        self._notices = owner.notices
        self._unpacking = anyio.Lock(fast_acquire=True)

    @property
    def needs_python_first(self) -> bool:
        return self._archive.exists()

    @property
    def is_known_empty(self) -> bool:
        return self._folder.files_location() is None

    def has_writes_of(self, cells: Sequence[int]) -> bool:
        return True

    async def before_kernel_start(self, cells: int) -> None:
        """Does nothing, since the folder is always there."""

    async def after_python_start(self, python: Archiver) -> None:
        async with self._unpacking:
            await self._unpack(python)

    async def _unpack(self, python: Archiver) -> None:
        if not self._archive.exists():
            return
        try:
            if skipped := await python.unpack(self._archive):
                self._notices.add(fact(wording.about_uncopied(skipped)))
            remove(self._archive)
        except BaseException as error:
            python.kill(Died("was stopped while it unpacked the workspace"))
            if isinstance(error, ChoreError | OSError):
                raise SessionError(f"The workspace could not be unpacked, because {reason(error)}.") from None
            raise

    async def packages_changed(self) -> None:
        """Does nothing, since kernels see the folder that packages are installed in."""

    async def save(self, cells: int, save_variables: Callable[[], Awaitable[bool]] | None = None) -> None:
        if save_variables is not None:
            await save_variables()

    async def copy_to(self, target: SessionFolder, python: Archiver) -> tuple[str, ...]:
        return await python.pack(target.archive)

    def kill(self, death: Died) -> None:
        """Does nothing, since only the session's own kernel transfers files."""

    async def close(self) -> None:
        """Does nothing, since it holds nothing else."""
