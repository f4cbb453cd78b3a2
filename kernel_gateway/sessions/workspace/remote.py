"""A session's files when its kernels are on another machine: the workspace is there, and its last copy is here.

That copy is `SessionFolder.parcel`, so a gateway with no cluster unpacks it as it would a fork's.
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
from kernel_gateway.hosts.interface import Died, Placement, RemoteHost
from kernel_gateway.journal.journal import Journal
from kernel_gateway.journal.store import SessionFolder
from kernel_gateway.packages.errors import PackageError
from kernel_gateway.packages.installer import Report, SessionPackages
from kernel_gateway.sessions.kernels.chores import ChoreError, reason
from kernel_gateway.sessions.kernels.language import LanguageKernel
from kernel_gateway.sessions.kernels.requests import KernelRequests
from kernel_gateway.sessions.notices import wording
from kernel_gateway.sessions.notices.pending import PendingNotices
from kernel_gateway.sessions.services import Services
from kernel_gateway.wire.calls import GatewayReply, KernelRequest
from kernel_gateway.wire.erase import erase

_NOTE = "files"
_UNPACKED_ROOM = 8  # times limits.disk_mb: a workspace that was over its limit has to come back whole


class _Stored(Struct, frozen=True):
    """The parcel is the workspace after `cell`. The last cell whose writes were told to be missing is `undone`."""

    cell: int = 0
    skipped: tuple[str, ...] = ()
    undone: int = 0


class _TransferKernel(LanguageKernel):
    """A kernel that only moves files, so that this works whatever has become of the session's own."""

    @asynccontextmanager
    async def started(self, room: int = 1) -> AsyncIterator[None]:
        usual = self.spec
        self.spec = replace(usual, packages="", quota=replace(usual.quota, disk_mb=room * usual.quota.disk_mb))
        try:
            await self._replace_kernel()
            yield
        finally:
            self.spec = usual
            self.kill(Died("had finished"))


class _SentPackages(SessionPackages):
    """What is installed is on the node before anyone is told."""

    berth: Placement

    async def install(self, requirements: Sequence[str]) -> Report:
        try:
            return await super().install(requirements)
        finally:
            await self._send()

    async def answer(self, call: KernelRequest) -> tuple[GatewayReply, Report]:
        reply, report = await super().answer(call)
        try:
            await self._send()
        except PackageError as error:
            reply = GatewayReply(call.id, error=str(error))
        return reply, report

    async def _send(self) -> None:
        try:
            await self.berth.send_packages()
        except HostError as error:
            raise PackageError(f"The packages could not be sent to the session's node. {error}") from None


class RemoteWorkspace:
    def __init__(
        self,
        services: Services,
        folder: SessionFolder,
        journal: Journal,
        notices: PendingNotices,
        requests: KernelRequests,
    ) -> None:
        assert isinstance(services.host, RemoteHost)
        self._folder = folder
        self._journal = journal
        self._notices = notices
        self._stored = journal.note(_NOTE, _Stored)
        self._digest: bytes | None = None
        self._is_filled = False
        self.transfer = _TransferKernel(services, folder, journal, "python", requests)
        requests.packages = packages = _SentPackages(services.installer, folder.packages)
        self._placement = packages.berth = services.host.berth(self.transfer.spec)

    @property
    def unread(self) -> tuple[str, ...]:
        """The paths that the last save had to leave out."""
        return self._stored.skipped if self._stored else ()

    def has_writes_of(self, cells: Sequence[int]) -> bool:
        """With no cells, of all."""
        return self._stored is None or self._stored.undone < min(cells, default=1)

    async def bring(self, cells: int) -> None:
        """Before a kernel starts. If the session has no node, it gets one, with the workspace as last saved."""
        if not (self._is_filled and await self._placement.is_held()):
            was_lost, self._is_filled = self._is_filled, False
            try:
                stored = await self._find_parcel(cells)
                await self._placement.move()
                unmade = await self._unpack()
            except (ChoreError, OSError) as error:
                raise SessionError(f"The workspace could not be sent to a node, because {reason(error)}.") from None
            self._is_filled = True
            if cells > max(stored.cell, stored.undone) or (was_lost and cells):
                moved = "The session has moved, because its node was lost. " if was_lost else ""
                self._notices.add(moved + _about_files(stored.cell, cells), "restored")
            if left_out := (*stored.skipped, *unmade):
                self._notices.add(wording.about_uncopied(left_out))
            self._set(replace(stored, skipped=(), undone=cells if cells > stored.cell else stored.undone))
        await self._placement.send_packages()

    async def save(self, cells: int, save_variables: Callable[[], Awaitable[bool]] | None = None) -> None:
        """Both or neither, unless it is only the variables that cannot be saved. Raises GatewayError.

        `save_variables` returns whether it saved any.
        """
        if not (self._is_filled and await self._placement.is_held()):
            return  # the next `bring` says what was lost
        assert self._stored is not None
        draft, has_saved, failure = self._folder.draft, False, None
        try:
            digest, skipped = await self._placement.digest(), self._stored.skipped
            if is_changed := digest != self._digest:
                async with self.transfer.started():
                    skipped = await self.transfer.pack(draft)
                digest = digest and await anyio.to_thread.run_sync(_digest, draft)
            try:
                has_saved = save_variables is not None and await save_variables()
            except (ChoreError, JournalError) as error:
                failure = error
            if not has_saved and not await self._placement.is_held():
                return
            if is_changed:
                draft.replace(self._folder.archive)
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

    async def release(self) -> None:
        self._is_filled = False
        await self.transfer.gone()
        await self._placement.release()

    def _set(self, stored: _Stored) -> None:
        if stored != self._stored:
            self._stored = stored
            self._journal.set_note(_NOTE, stored)

    async def _find_parcel(self, cells: int) -> _Stored:
        """A session that is new, or last ran without a cluster, has a folder instead."""
        if not self._folder.archive.exists():
            self._folder.prepare()
            self._set(_Stored(cells))
            await anyio.to_thread.run_sync(_pack_here, self._folder)
        return self._stored or _Stored(cells)

    async def _unpack(self) -> tuple[str, ...]:
        self._digest = None if has_files(self._folder.archive) else b""
        if self._digest is not None:
            return ()
        async with self.transfer.started(_UNPACKED_ROOM):
            return await self.transfer.unpack(self._folder.archive)


def has_files(archive: Path) -> bool:
    with archive.open("rb") as file:
        return any(file.read(tarfile.BLOCKSIZE))


def _about_files(saved: int, cells: int) -> str:
    state = f"restored as they were after cell {saved}" if saved else "lost"
    which = f"cell {cells}" if cells == saved + 1 else f"cells {saved + 1} to {cells}"
    return f"Workspace files were {state}." + (f" What {which} did to them is missing." if 0 < saved < cells else "")


def _digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def _pack_here(folder: SessionFolder) -> None:
    """No kernel is running in the workspace, and tar follows no link."""
    paths, draft = list(folder.workspace.iterdir()), folder.draft
    with open(draft, "wb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
        with tarfile.open(fileobj=file, mode="w") as archive:
            for path in paths:
                archive.add(path, path.name)
        if paths:
            file.flush()
            os.fsync(file.fileno())
    draft.replace(folder.archive)
    erase(folder.workspace)
