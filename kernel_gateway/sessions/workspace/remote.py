"""A session's files when its kernels are on another machine: the workspace is there, and its last copy is here.

That copy is `SessionFolder.archive`, so a gateway with local kernels unpacks it as it would a fork's.
"""

import hashlib
import os
import tarfile
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

import anyio
from msgspec import Struct
from msgspec.structs import replace

from kernel_gateway.errors import HostError, JournalError, SessionError
from kernel_gateway.hosts.interface import Died, RemoteHost
from kernel_gateway.journal.session_folder import SessionFolder
from kernel_gateway.packages.errors import PackageError
from kernel_gateway.sessions.kernels import transfers
from kernel_gateway.sessions.kernels.chores import ChoreError, reason
from kernel_gateway.sessions.kernels.driver import KernelDriver
from kernel_gateway.sessions.notices import wording
from kernel_gateway.sessions.notices.notice import fact
from kernel_gateway.sessions.workspace.interface import Archiver, WorkspaceOwner
from kernel_gateway.system import files
from kernel_gateway.wire.erase import erase

_NOTE = "files"
_UNPACKED_ROOM = 8  # times limits.disk_mb: a workspace that was over its limit has to come back whole


class _Stored(Struct, frozen=True):
    """What the archive holds: the workspace after `cell`. `undone` is the last cell whose writes were told as lost."""

    cell: int = 0
    skipped: tuple[str, ...] = ()
    undone: int = 0


class RemoteWorkspace:
    """A `Workspace` on a node. It moves files through a kernel of its own, whatever has become of the session's."""

    is_saved_with_variables = True
    needs_python_first = False

    def __init__(self, host: RemoteHost, owner: WorkspaceOwner) -> None:
        self._folder = owner.folder
        self._journal = owner.journal
        self._notices = owner.notices
        self._starter = owner.starter
        self._spec = owner.spec
        self._placement = host.placement(owner.spec)
        self._stored = owner.journal.note(_NOTE, _Stored)
        self._digest: bytes | None = None
        self._is_filled = False
        self._transfer: KernelDriver | None = None
        self._filling = anyio.Lock(fast_acquire=True)

    @property
    def is_known_empty(self) -> bool:
        return not self._is_filled and self._folder.files_location() is None

    def has_writes_of(self, cells: Sequence[int]) -> bool:
        return self._stored is None or self._stored.undone < min(cells, default=1)

    async def before_kernel_start(self, cells: int) -> None:
        """Gives the session a node if it has none, with the workspace as it was last saved."""
        async with self._filling:
            await self._fill(cells)

    async def _fill(self, cells: int) -> None:
        if not (self._is_filled and await self._placement.is_held()):
            was_lost, self._is_filled = self._is_filled, False
            try:
                stored = await self._find_archive(cells)
                await self._placement.move()
                unmade = await self._unpack()
            except (ChoreError, OSError) as error:
                raise SessionError(f"The workspace could not be sent to a node, because {reason(error)}.") from None
            self._is_filled = True
            if cells > max(stored.cell, stored.undone) or (was_lost and cells):
                moved = "The session has moved, because its node was lost. " if was_lost else ""
                self._notices.add(fact(moved + _about_files(stored.cell, cells), state="restored"))
            if left_out := (*stored.skipped, *unmade):
                self._notices.add(fact(wording.about_uncopied(left_out)))
            self._set(replace(stored, skipped=(), undone=cells if cells > stored.cell else stored.undone))
        await self._placement.send_packages()

    async def after_python_start(self, python: Archiver) -> None:
        """Does nothing, since the files were in place before the kernel started."""

    async def packages_changed(self) -> None:
        try:
            await self._placement.send_packages()
        except HostError as error:
            raise PackageError(f"The packages could not be sent to the session's node. {error}") from None

    async def save(self, cells: int, save_variables: Callable[[], Awaitable[bool]] | None = None) -> None:
        """Saves both the files and the variables or neither, unless it is only the variables that cannot be saved."""
        if not (self._is_filled and await self._placement.is_held()):
            return  # the next kernel's start says what was lost
        assert self._stored is not None
        draft, has_saved, failure = self._folder.draft, False, None
        try:
            digest, skipped = await self._placement.digest(), self._stored.skipped
            if is_changed := digest != self._digest:
                async with self._transfer_kernel() as driver:
                    skipped = await transfers.pack(driver, draft)
                digest = digest and await anyio.to_thread.run_sync(_digest, draft)
            try:
                has_saved = save_variables is not None and await save_variables()
            except (ChoreError, JournalError) as error:
                failure = error
            if not has_saved and not await self._placement.is_held():
                return
            if is_changed:
                files.replace(draft, self._folder.archive)
        except (ChoreError, HostError, OSError) as error:
            if not await self._placement.is_held():
                return
            why = str(error).rstrip(".") if isinstance(error, HostError) else f"because {reason(error)}"
            raise ChoreError(f"the workspace could not be fetched from its node ({why})") from None
        finally:
            draft.unlink(missing_ok=True)
        self._digest = digest
        self._set(replace(self._stored, cell=cells, skipped=skipped))
        self._journal.commit()
        if failure is not None:
            raise failure

    async def copy_to(self, target: SessionFolder, python: Archiver) -> tuple[str, ...]:
        os.link(self._folder.archive, target.archive)  # it is only ever replaced
        return self._stored.skipped if self._stored else ()

    def kill(self, death: Died) -> None:
        if self._transfer is not None:
            self._transfer.end(death)

    async def close(self) -> None:
        self._is_filled = False
        if self._transfer is not None:
            await self._transfer.gone.wait()
        await self._placement.release()

    @asynccontextmanager
    async def _transfer_kernel(self, room: int = 1) -> AsyncIterator[KernelDriver]:
        """Starts a kernel that has no packages, and `room` times the usual disk limit."""
        if self._transfer is not None:
            await self._transfer.gone.wait()
        self._folder.prepare()
        quota = replace(self._spec.quota, disk_mb=room * self._spec.quota.disk_mb)
        self._transfer = driver = self._starter.start(replace(self._spec, packages="", quota=quota))
        try:
            await driver.started()
            yield driver
        finally:
            driver.end(Died("had finished"))

    def _set(self, stored: _Stored) -> None:
        if stored != self._stored:
            self._stored = stored
            self._journal.set_note(_NOTE, stored)

    async def _find_archive(self, cells: int) -> _Stored:
        """Makes the archive first if the session has a folder instead, being new or having last run locally."""
        if not self._folder.archive.exists():
            self._folder.prepare()
            self._set(_Stored(cells))
            await anyio.to_thread.run_sync(_pack_here, self._folder)
        return self._stored or _Stored(cells)

    async def _unpack(self) -> tuple[str, ...]:
        self._digest = None if self._folder.has_archived_files() else b""
        if self._digest is not None:
            return ()
        async with self._transfer_kernel(_UNPACKED_ROOM) as driver:
            return await transfers.unpack(driver, self._folder.archive)


def _about_files(saved: int, cells: int) -> str:
    state = f"restored as they were after cell {saved}" if saved else "lost"
    which = f"cell {cells}" if cells == saved + 1 else f"cells {saved + 1} to {cells}"
    return f"Workspace files were {state}." + (f" What {which} did to them is missing." if 0 < saved < cells else "")


def _digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def _pack_here(folder: SessionFolder) -> None:
    """Moves a local workspace into the archive. No kernel runs in it, and tar follows no link."""
    paths, draft = list(folder.workspace.iterdir()), folder.draft
    with open(draft, "wb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
        with tarfile.open(fileobj=file, mode="w") as archive:
            for path in paths:
                archive.add(path, path.name)
        if paths:
            files.sync(file)
    files.replace(draft, folder.archive)
    erase(folder.workspace)
