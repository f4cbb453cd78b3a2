"""Reads and writes a workspace through a kernel of its own, so that this works while a cell runs, and on any host."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any, BinaryIO

import anyio
import msgspec
from msgspec.structs import replace

from kernel_gateway.errors import FileError, GatewayError, NoRoomError, ProtocolError
from kernel_gateway.hosts.interface import Died
from kernel_gateway.hosts.links.jupyter_messages import decode
from kernel_gateway.sessions.kernels import transfers
from kernel_gateway.sessions.kernels.chores import ChoreError, ChoreRun
from kernel_gateway.sessions.kernels.driver import KernelDriver
from kernel_gateway.sessions.workspace.interface import Workspace, WorkspaceOwner
from kernel_gateway.wire.chores import Chore, Chunk, File, Rows
from kernel_gateway.wire.files import MAX_FILES, Contents, Refusal, WantedFile, readable_size

_SECONDS = 3600
_GRACE_SECONDS = 1  # to remove half a file
_REST_SECONDS = 1  # after which no further file is expected
_MAX_ANSWER_BYTES = 2**22
_REFUSALS: dict[Refusal, str] = {
    "missing": "the workspace has no such file or folder.",
    "outside": "it is not in the workspace.",
    "link": "it is a link, or in a linked folder, and links are not followed. Name the file itself.",
    "special": "it is not an ordinary file or folder.",
    "unreadable": "it cannot be read.",
    "too many": f"the folder has more than {MAX_FILES:,} files. Put them in one archive first.",
}


class AbsentFileError(FileError):
    """A path names nothing in the workspace."""


class FileKernel:
    """A Python kernel that runs no cell, and moves one file at a time. Its methods raise FileError.

    It is kept for the next file until a moment after `rest` is called.
    """

    def __init__(self, owner: WorkspaceOwner, workspace: Workspace, cells: Callable[[], int]) -> None:
        self._owner = owner
        self._workspace = workspace
        self._cells = cells
        self._lock = anyio.Lock(fast_acquire=True)
        self._driver: KernelDriver | None = None
        self._ending: asyncio.TimerHandle | None = None
        self._is_closed = False

    @property
    def max_bytes(self) -> int:
        """The size of the largest workspace."""
        return self._owner.spec.quota.disk_mb * 2**20

    async def listing(self) -> Rows[File]:
        if self._workspace.is_known_empty:
            return Rows([], 0)
        async with self._ready() as driver:
            rows: Rows[File] = await _ask(driver, Chore("files"), Rows[File])
        return rows

    async def read(self, wanted: WantedFile, target_for: Callable[[Contents], BinaryIO]) -> Contents:
        """Copies a file, or the files of a folder one after another, to what `target_for` gives for them."""
        contents: Contents | None = None
        target: BinaryIO | None = None
        refusal: FileError | None = None
        left = 0

        def take(chunk: Chunk) -> None:
            nonlocal contents, target, refusal, left
            if target is not None:
                if (left := left - len(chunk.data)) < 0:
                    raise ProtocolError("more bytes than a file has")
                target.write(chunk.data)
                return
            try:
                contents = _checked(decode(bytes(chunk.data), Contents))
                target, left = target_for(contents), contents.size
            except FileError as error:
                refusal = error
                raise ChoreError(str(error)) from None

        async with self._ready() as driver:
            chore = ChoreRun(Chore("read", subject=_json(wanted)), _SECONDS, sink=take, grace_seconds=_GRACE_SECONDS)
            await driver.run(chore)
            if refusal is not None:
                raise refusal
            chore.report()
            if contents is None or left:
                raise ChoreError("the kernel sent only a part of it")
        return contents

    async def require_room(self, size: int) -> None:
        """Raises FileError unless the workspace can take that many more bytes."""
        async with self._ready() as driver:
            await self._require_room(driver, size)

    async def write(self, name: str, source: BinaryIO, size: int) -> File:
        """Makes a new file at the top of the workspace. A name that is taken gets a number."""
        answer = bytearray()
        async with self._ready() as driver:
            await self._require_room(driver, size)
            chore = ChoreRun(Chore("write", subject=name), _SECONDS, sink=_into(answer), grace_seconds=_GRACE_SECONDS)
            await transfers.feed_file(driver, chore, source)
            file: File = decode(answer, File)
        return file

    def rest(self) -> None:
        """Ends the kernel, unless it is at work or gets more soon. Starting one takes far longer than a small file."""
        if (driver := self._driver) and not (driver.death or self._ending or self._lock.locked()):
            self._ending = asyncio.get_running_loop().call_later(_REST_SECONDS, driver.end, Died("had finished"))

    async def close(self) -> None:
        """Ends the kernel and any work, and starts no other."""
        self._is_closed = True
        if self._driver is not None:
            self._driver.end(Died("was ended with its session"))
            await self._driver.gone.wait()

    @asynccontextmanager
    async def _ready(self) -> AsyncIterator[KernelDriver]:
        """Gives the kernel for one piece of work. After a failure it is ended, since a stream may be half read."""
        async with self._lock:
            if self._ending is not None:
                self._ending.cancel()
                self._ending = None
            try:
                if self._driver is None or self._driver.death is not None:
                    await self._start()
                assert self._driver is not None
                yield self._driver
            except BaseException as error:
                if self._driver is not None:
                    self._driver.end(Died("had failed"))
                if isinstance(error, GatewayError) and not isinstance(error, FileError):
                    raise FileError(_reason(error)) from None
                raise

    async def _start(self) -> None:
        if self._driver is not None:
            await self._driver.gone.wait()
        if not self._is_closed:
            await self._workspace.before_kernel_start(self._cells())
        if self._is_closed:
            raise FileError("its session was closed or put to sleep meanwhile.")
        self._owner.folder.prepare()
        self._driver = driver = self._owner.starter.start(replace(self._owner.spec, packages=""))
        await driver.started()
        await self._workspace.after_python_start(transfers.DriverArchiver(driver))

    async def _require_room(self, driver: KernelDriver, size: int) -> None:
        if size > (room := max(0, self.max_bytes - await _ask(driver, Chore("usage"), int))):
            raise NoRoomError(
                f"it does not fit in the {readable_size(room)} that the workspace has left "
                f"(limits.disk_mb = {self.max_bytes >> 20})."
            )


def _checked(contents: Contents) -> Contents:
    """Returns a kernel's word on what it is about to send, if that makes sense."""
    if contents.refusal is not None:
        is_absent = contents.refusal in ("missing", "outside")
        raise (AbsentFileError if is_absent else FileError)(_REFUSALS[contents.refusal])
    count, is_file = len(contents.files), not contents.is_folder
    if (is_file and count != 1) or count + len(contents.empty_folders) > MAX_FILES:
        raise ProtocolError("a malformed message")
    if any(file.size < 0 for file in contents.files):
        raise ProtocolError("a malformed message")
    return contents


def _reason(error: GatewayError) -> str:
    if not isinstance(error, ChoreError):
        return f"the kernel sent {error}." if isinstance(error, ProtocolError) else str(error)
    if error.raised in ("FileChangedError", FileNotFoundError.__name__):
        return "a file changed while it was being read. Wait until it has been written."
    return f"it could not be copied, because {error}."


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _into(answer: bytearray) -> Callable[[Chunk], None]:
    def keep(chunk: Chunk) -> None:
        if len(answer) + len(chunk.data) > _MAX_ANSWER_BYTES:
            raise ChoreError("its answer was too long")
        answer.extend(chunk.data)

    return keep


async def _ask(driver: KernelDriver, chore: Chore, kind: Any) -> Any:
    await driver.run(run := ChoreRun(chore, sink=_into(answer := bytearray()), grace_seconds=_GRACE_SECONDS))
    run.report()
    return decode(answer, kind)
