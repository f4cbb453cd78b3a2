"""A cell's `deliver`: copies a workspace file to the outbox or behind a link, and puts that on record."""

import os
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO, NamedTuple

import anyio

from kernel_gateway.config.settings import Settings
from kernel_gateway.errors import FileError, JournalError
from kernel_gateway.journal import files as on_record
from kernel_gateway.journal.journal import Journal
from kernel_gateway.journal.records import Delivery
from kernel_gateway.journal.session_folder import SessionFolder
from kernel_gateway.privacy.files.restore import restore_file, restore_name
from kernel_gateway.privacy.text.scanned import ScannedText, Span
from kernel_gateway.privacy.vault import Vault
from kernel_gateway.sessions.files import packing
from kernel_gateway.sessions.files.destinations import Destination, Links, Outbox
from kernel_gateway.sessions.files.file_kernel import FileKernel
from kernel_gateway.sessions.files.names import name_for, require_plain, safe_name
from kernel_gateway.system import files
from kernel_gateway.system.names import numbered
from kernel_gateway.wire.files import Contents, WantedFile, readable_size
from kernel_gateway.wire.launch import Mount

MAX_DELIVERIES = 10_000  # of one session

_DRAFT = ".kernel-gateway-draft-"
_ABANDONED_SECONDS = 3600


class Delivered(NamedTuple):
    """A delivery, with its name and location as the cell may know them: a sealed cell has only their tokens.

    `left_out` is what a folder had that could not go in its zip, and `remarks` are about tokens that stay.
    """

    delivery: Delivery
    name: str
    location: str
    left_out: Sequence[str]
    remarks: Sequence[str]


class Deliverer:
    """Makes one awake session's deliveries, one at a time and within its limits."""

    def __init__(
        self,
        settings: Settings,
        mounts: Sequence[Mount],
        folder: SessionFolder,
        journal: Journal,
        vault: Vault,
        kernel: FileKernel,
    ) -> None:
        self._settings = settings.files
        self._is_sealed = settings.pii.mode == "sealed"
        self._outbox = Outbox(settings.files.outbox_folder, [mount.source for mount in mounts if mount.writable])
        self._mounts = mounts
        self._folder = folder
        self._journal = journal
        self._vault = vault
        self._kernel = kernel
        self._lock = anyio.Lock(fast_acquire=True)
        self._counted = on_record.deliveries(journal)
        self._counted_bytes = sum(each.size for each in self._counted)

    async def deliver(self, path: str, name: str | None, cell: int, address: str | None) -> Delivered:
        """Delivers a file: as a link if there is a service's `address`, or else to the outbox. Raises FileError."""
        if name is not None:
            require_plain(name)
        if self._is_sealed and not address and self._can_cells_read(self._settings.outbox_folder):
            raise FileError(
                f"{self._outbox.description} is in a mount, where a sealed session could read its real values. "
                "The user has to choose another outbox."
            )
        to: Destination = Links(self._folder, address, self._settings.link_hours) if address else self._outbox
        async with self._lock:
            try:
                with to.opened() as folder:
                    if not self._counted:
                        _erase_old_drafts(folder)
                    handle, draft = tempfile.mkstemp(prefix=_DRAFT, dir=folder)
                    try:
                        with open(handle, "wb") as file:
                            contents, remarks = await self._write(path, name, file)
                            await anyio.to_thread.run_sync(files.sync, file)
                        return self._place(to, Path(draft), contents, name, cell)._replace(remarks=remarks)
                    except BaseException:
                        Path(draft).unlink(missing_ok=True)
                        raise
            except OSError as error:
                raise FileError(f"it could not be written to {to.description}: {error.strerror}.") from None

    def _real_name(self, name: str) -> str:
        return restore_name(name, self._vault) if self._is_sealed else self._vault.reveal(name)

    def _can_cells_read(self, folder: Path) -> bool:
        """Tells whether a mount holds a folder, or a link on the way to it."""
        steps = [each.resolve() for each in (folder, *folder.parents)]
        return any(files.is_within(step, [Path(mount.source) for mount in self._mounts]) for step in steps)

    async def _write(self, path: str, name: str | None, draft: BinaryIO) -> tuple[Contents, list[str]]:
        """Fills the draft. What has to be zipped or restored goes by way of a temporary file."""
        source, remarks = draft, dict[str, None]()

        def target_for(contents: Contents) -> BinaryIO:
            nonlocal source
            self._require_room(contents.size)
            if contents.is_folder or self._is_sealed:
                source = stack.enter_context(files.nameless_file(self._folder.path))
            return source

        def restored(name: str, source: BinaryIO, target: BinaryIO) -> None:
            remarks[restore_file(name, source, target, self._vault).notice] = None

        with ExitStack() as stack:
            contents = await self._kernel.read(WantedFile(path), target_for)
            if source is not draft:
                copy = restored if self._is_sealed else packing.copy_as_is
                pack = partial(packing.pack, copy=copy, restore=self._real_name, check_size=self._require_room)
                await anyio.to_thread.run_sync(pack, contents, name_for(contents, name), source, draft)
        return contents, list(filter(None, remarks))

    def _place(self, to: Destination, draft: Path, contents: Contents, name: str | None, cell: int) -> Delivered:
        """Gives a whole draft its place, and records that. Nothing in between can be cancelled."""
        made_safe = partial(safe_name, is_marked=to.mark(draft))
        given, status = name_for(contents, name), draft.stat()
        placed = to.place(draft, made_safe(self._real_name(given)))
        delivery = Delivery(
            placed.id,
            cell,
            placed.name,
            status.st_size,
            placed.location,
            str(placed.path),
            on_record.identity(status),
            placed.expires,
        )
        self._counted.append(delivery)
        self._counted_bytes += delivery.size
        on_record.add_delivery(self._journal, delivery)
        on_record.note_copied(self._journal, contents.files)
        with suppress(JournalError):  # the write stays pending
            self._journal.commit()
        known = numbered(made_safe(given), placed.number)
        if self._vault.reveal(known) != placed.name:  # a value in it had to be changed, so its token does not fit
            suffix = os.path.splitext(placed.name)[1]
            suffix *= known.endswith(suffix)
            known = self._vault.hide(placed.name.removesuffix(suffix), self._vault.fields, _whole) + suffix
        location = placed.location if placed.expires else str(placed.path.with_name(known))
        return Delivered(delivery, known, location, contents.left_out, ())

    def _recount(self) -> None:
        self._counted = [each for each in self._counted if on_record.is_in_place(each)]
        self._counted_bytes = sum(each.size for each in self._counted)

    def _require_room(self, size: int) -> None:
        """Raises FileError if the session may not deliver that much.

        What is gone or has expired does not count, and links that have been downloaded make way.
        """
        most = self._settings.session_mb * 2**20

        def fits() -> bool:
            return most > 0 and self._counted_bytes + size <= most and len(self._counted) < MAX_DELIVERIES

        if not fits():
            self._recount()
        if not fits() and size <= most and self._folder.erase_fetched_links():
            self._recount()
        if fits():
            return
        if len(self._counted) >= MAX_DELIVERIES:
            raise FileError(f"a session may deliver {MAX_DELIVERIES:,} files. A folder counts as one.")
        raise FileError(
            f"it takes at least {readable_size(size)}, and this session may deliver "
            f"{readable_size(max(0, most - self._counted_bytes))} more (files.session_mb = {most >> 20})."
        )


def _whole(name: ScannedText) -> list[Span]:
    return [Span(0, len(name.text), "TEXT")]


def _erase_old_drafts(folder: Path) -> None:
    """Erases the half files that a gateway was writing when it was killed."""
    for draft in folder.glob(f"{_DRAFT}*"):
        with suppress(OSError):
            if draft.lstat().st_mtime < time.time() - _ABANDONED_SECONDS:
                draft.unlink()
