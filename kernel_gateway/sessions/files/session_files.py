"""What the rest of the gateway can do with a session's files, whether it is awake or asleep."""

from collections.abc import AsyncIterable, AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import TYPE_CHECKING, BinaryIO

from kernel_gateway.errors import CallError, FileError, JournalError, NoRoomError
from kernel_gateway.journal import files as on_record
from kernel_gateway.journal.records import Delivery
from kernel_gateway.journal.session_folder import SessionFolder
from kernel_gateway.sessions.files.names import require_plain
from kernel_gateway.system.files import nameless_file
from kernel_gateway.wire.files import Contents, WantedFile, readable_size

if TYPE_CHECKING:
    from kernel_gateway.sessions.files.awake_files import AwakeFiles


class SessionFiles:
    """Copies files for a person, without waiting for a cell. Its methods raise GatewayError, worded for the person."""

    def __init__(
        self, folder: SessionFolder, disk_mb: int, awake: Callable[[], AbstractAsyncContextManager["AwakeFiles"]]
    ) -> None:
        """Takes the way to wake the session, and keep it awake for a block."""
        self._folder = folder
        self._disk_mb = disk_mb
        self._awake = awake
        self._bytes_on_the_way = 0

    async def deliveries(self) -> list[Delivery]:
        with self._folder.read() as journal:
            return on_record.deliveries(journal)

    async def open_delivery(self, delivery_id: str) -> tuple[Delivery, BinaryIO]:
        """Opens a file that was delivered, if it is still the one in its place."""
        with self._folder.read() as journal:
            return on_record.open_delivery(journal, delivery_id)

    async def put(self, name: str, chunks: AsyncIterable[bytes], size: int | None = None) -> str:
        """Makes a new workspace file, and returns the name that it got. A `size` spares reading what cannot fit.

        It is received in full first, so that a slow sender does not keep the session from being saved.
        """
        received = 0
        try:
            require_plain(name)
            self._require_size(size or 0)
            with self._folder.received.draft() as draft:
                async for chunk in chunks:
                    self._require_size(self._bytes_on_the_way + len(chunk))
                    received += len(chunk)
                    self._bytes_on_the_way += len(chunk)
                    draft.write(chunk)
                if size not in (None, received):
                    raise FileError("it did not have the size that was given for it.")
                draft.seek(0)
                async with self._awake() as files:
                    return await files.put(name, draft, received)
        except OSError as error:
            raise FileError(f"{name} was not copied in: {error.strerror} on the gateway's disk.") from None
        except (FileError, CallError, JournalError) as error:
            kind = NoRoomError if isinstance(error, NoRoomError) else FileError
            raise kind(f"{name} was not copied in: {error}") from None
        finally:
            self._bytes_on_the_way -= received

    @asynccontextmanager
    async def get(self, wanted: WantedFile) -> AsyncIterator[tuple[Contents, BinaryIO]]:
        """Gives a copy of a file, or of a folder as a zip, not masked. A slow reader of it holds up nobody.

        If the block raises nothing, the person counts as having the file.
        """
        with nameless_file(self._folder.path) as spool:
            try:
                async with self._awake() as files:
                    contents = await files.get(wanted, spool)
            except (FileError, CallError, JournalError) as error:
                raise FileError(f"{wanted.path or 'The file'} could not be read: {error}") from None
            spool.seek(0)
            yield contents, spool
        async with self._awake() as files:
            files.note_saved(contents)

    async def about_undelivered(self) -> str:
        """Names the files that closing the session would lose, masked. It is empty if there are none."""
        async with self._awake() as files:
            return await files.about_never_copied()

    def _require_size(self, size: int) -> None:
        if size > self._disk_mb * 2**20:
            raise NoRoomError(
                f"a workspace holds {readable_size(self._disk_mb * 2**20)} (limits.disk_mb = {self._disk_mb})."
            )
