"""An awake session's files: what its cells ask for and deliver, and what a person copies in and out."""

import secrets
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO

import anyio
import anyio.from_thread
import msgspec

from kernel_gateway.errors import CallError, FileError, JournalError
from kernel_gateway.hosts.spec import private_paths
from kernel_gateway.journal import files as on_record
from kernel_gateway.journal.records import Arrival
from kernel_gateway.sessions.cell import Cell
from kernel_gateway.sessions.files import host_files, packing
from kernel_gateway.sessions.files.delivering import Delivered, Deliverer
from kernel_gateway.sessions.files.file_kernel import AbsentFileError, FileKernel
from kernel_gateway.sessions.files.names import storable_name
from kernel_gateway.sessions.notices.about_files import about_lost
from kernel_gateway.sessions.open_work import OpenWork
from kernel_gateway.sessions.recorder import Recorder
from kernel_gateway.sessions.services import Services
from kernel_gateway.sessions.workspace.interface import Workspace, WorkspaceOwner
from kernel_gateway.system.files import nameless_file
from kernel_gateway.tools.audited_call import AuditedCall
from kernel_gateway.tools.context import LOCAL_CALLER, CallContext, OpenEntry
from kernel_gateway.wire.calls import GatewayReply, KernelRequest
from kernel_gateway.wire.chores import CHUNK_BYTES, Rows
from kernel_gateway.wire.files import Contents, WantedFile, readable_size
from kernel_gateway.wire.pictures import digest_of_file

_IF_A_TOOLS = (
    " A file that a tool saved is where its server runs, so tell the user that path. If the tool's result holds the "
    "image or file, pass the result to deliver."
)
_MAX_DIGESTED_BYTES = 2**26
_QUESTION = (
    "The agent's code asks for a copy of this file from your disk, and will be able to read all of it. Allow it?"
)
_NOT_LOCAL = (
    "this gateway is on another machine than the user's files. They can add one in the chat's view of a cell, if they "
    "see one. Or give them this, with the session's handle filled in: "
    'curl -T FILE -H "Authorization: Bearer THEIR_TOKEN" -H "Kernel-Gateway-Session: HANDLE" {}/files/'
)
_MAX_PATH_CHARS, _MAX_NAMES = 4096, 50_000


class _FileArguments(msgspec.Struct):
    path: str
    name: str | None = None
    given: str | None = None  # the path as the cell wrote it, if `path` is that of a copy


class AwakeFiles:
    """Moves files into and out of an awake session's workspace, and puts each move in the audit log."""

    def __init__(
        self,
        services: Services,
        owner: WorkspaceOwner,
        workspace: Workspace,
        recorder: Recorder,
        running: Callable[[], Cell | None],
        on_arrival: Callable[[str], None],
    ) -> None:
        """Starts no kernel yet. `on_arrival` is given the name of each file that comes in."""
        self._services = services
        self._owner = owner
        self._journal = owner.journal
        self._recorder = recorder
        self._running = running
        self._on_arrival = on_arrival
        self._kernel = FileKernel(owner, workspace, lambda: recorder.cells)
        self._delivered: list[Delivered] = []  # by the running cell
        self._names: list[str] = []  # that the running cell has used
        self._work = OpenWork()

    async def answer(self, call: KernelRequest, cell: Cell, context: CallContext) -> GatewayReply:
        """Answers a cell's `deliver` or `request_file`."""
        try:
            asked = msgspec.json.decode(call.arguments, type=_FileArguments)
        except (msgspec.DecodeError, ValueError, RecursionError):
            return GatewayReply(call.id, error=f"{call.op} takes a path and a name as text.")
        try:
            if sum(map(len, names := list(filter(None, msgspec.structs.astuple(asked))))) > _MAX_PATH_CHARS:
                raise CallError(f"{call.op} takes a file's path, and this is far too long for one.")
            self._names += names[: max(0, _MAX_NAMES - len(self._names))]
            with self._at_work():
                work = self._deliver if call.op == "deliver" else self._request
                return GatewayReply(call.id, msgspec.Raw(msgspec.json.encode(await work(asked, cell, context))))
        except CallError as error:
            return GatewayReply(call.id, error=str(error))
        except (FileError, JournalError) as error:
            done = "delivered" if call.op == "deliver" else "copied in"
            advice = _IF_A_TOOLS * isinstance(error, AbsentFileError)
            return GatewayReply(call.id, error=f"{asked.given or asked.path} was not {done}: {error}{advice}")

    def end_cell(self) -> tuple[list[Delivered], list[str]]:
        """Returns what the cell that has just stopped delivered, and the names that notices and the log have of it."""
        self._kernel.rest()
        delivered, names, self._delivered, self._names = self._delivered, self._names, [], []
        return delivered, [*(name for each in delivered for name in (each.name, *each.left_out)), *names]

    async def put(self, name: str, draft: BinaryIO, size: int) -> str:
        """Copies in a person's file from a draft of `ReceivedFiles`, and returns the name that it got."""
        with self._at_work(), self._audited(self._persons_entry("put", {"name": name, "bytes": size}), "copied") as say:
            self._owner.notices.note_put(arrival := await self._receive(name, draft, size, was_requested=False))
            say(arrival.name)
        return arrival.name

    async def get(self, wanted: WantedFile, target: BinaryIO) -> Contents:
        """Copies out a file as it is, or a folder as a zip, for a person. Raises FileError."""
        source = target

        def target_for(contents: Contents) -> BinaryIO:
            nonlocal source
            if contents.size > 8 * self._kernel.max_bytes:  # one that is over its limit must still come out
                raise FileError("it is far larger than limits.disk_mb.")
            source = spool if contents.is_folder else target
            return source

        entry = self._persons_entry("get", wanted)
        is_sealed = self._services.settings.pii.mode == "sealed"  # its files' names have tokens
        path = wanted.path if is_sealed else self._recorder.vault.restore(wanted.path)
        with self._at_work(), self._audited(entry, "copied") as say, self._spool() as spool:
            contents = await self._kernel.read(WantedFile(path, wanted.id, may_grow=True), target_for)
            if source is not target:
                await anyio.to_thread.run_sync(packing.pack, contents, "", source, target)
            say(f"{contents.path}, {readable_size(contents.size)}")
        return contents

    def note_saved(self, contents: Contents) -> None:
        """Records that the person has saved what `get` gave."""
        on_record.note_copied(self._journal, contents.files)
        with suppress(JournalError):  # the write stays pending
            self._journal.commit()

    async def replay(self, arrival: Arrival, source: BinaryIO) -> None:
        """Copies in a file again, as the record has it. Raises FileError."""
        with self._at_work():
            await self._receive(arrival.name, source, arrival.size, was_requested=arrival.was_requested)

    async def never_copied(self) -> Rows[str]:
        """Lists the workspace's files that the person does not have as they are now. Raises FileError."""
        with self._at_work():
            rows = await self._kernel.listing()
            paths = [file.path for file in on_record.never_copied(self._journal, rows.items)]
        return Rows([path for path in paths if not _is_by_product(path)], rows.more)

    async def about_never_copied(self) -> str:
        """Names those files for an operator, masked as their listing is. Raises FileError."""
        with self._at_work():
            return await self._recorder.display.text(about_lost(await self.never_copied(), str))

    async def close(self) -> None:
        """Stops what is being moved, and waits until nothing needs the journal."""
        await self._kernel.close()
        await self._work.wait_until_done()
        self._owner.folder.received.forget()

    @cached_property
    def _deliverer(self) -> Deliverer:
        services, folder = self._services, self._owner.folder
        return Deliverer(services.settings, services.mounts, folder, self._journal, self._recorder.vault, self._kernel)

    async def _deliver(self, asked: _FileArguments, cell: Cell, context: CallContext) -> str:
        arguments = {"path": asked.given or asked.path} | ({} if asked.name is None else {"name": asked.name})
        with self._audited(context.begin_entry("deliver", arguments), "ok") as say:
            done = await self._deliverer.deliver(asked.path, asked.name, cell.inputs.number, context.client.address)
            self._delivered.append(done)
            say(f"{readable_size(done.delivery.size)}, {'as a link' if done.delivery.expires else done.location}")
        return done.location

    async def _request(self, asked: _FileArguments, cell: Cell, context: CallContext) -> str:
        services, attempt = self._services, AuditedCall(context, "request_file", {"path": asked.path})
        with ExitStack() as stack:
            try:
                if context.caller != LOCAL_CALLER:
                    raise FileError(_NOT_LOCAL.format(context.client.address or "ADDRESS"))
                private = private_paths(services.settings, services.config_file)
                found = await anyio.to_thread.run_sync(host_files.open_file, asked.path, private)
                stack.enter_context(found.file)
                await self._kernel.require_room(found.size)  # so that nobody is asked in vain
            except FileError as error:
                attempt.open_entry().finish("refused", str(error))
                raise
            attempt.resolve(arguments={"path": str(found.path), "size": readable_size(found.size)})
            await attempt.approve_once(_QUESTION, "a file on the user's disk")
            with self._audited(attempt.open_entry(), "ok") as say, cell.paused():
                if found.has_changed():
                    raise FileError("it changed after the user was asked. Ask again.")
                try:
                    draft = stack.enter_context(self._owner.folder.received.draft())
                    await anyio.to_thread.run_sync(_copy, found.file, draft, found.size)
                except OSError as error:
                    raise FileError(f"it could not be copied ({error.strerror}).") from None
                say(name := (await self._receive(Path(asked.path).name, draft, found.size, was_requested=True)).name)
        return name

    async def _receive(self, name: str, draft: BinaryIO, size: int, *, was_requested: bool) -> Arrival:
        """Writes a file into the workspace, and keeps it for replay."""
        file = await self._kernel.write(storable_name(name or "file"), draft, size)
        digest = await anyio.to_thread.run_sync(digest_of_file, draft) if size <= _MAX_DIGESTED_BYTES else ""
        was_midway = self._running() is not None and not was_requested
        arrival = Arrival(secrets.token_hex(8), self._cell_number, file.path, size, was_requested, was_midway, digest)
        with suppress(OSError):  # a replay then says that it lacks the file
            self._owner.folder.received.keep(arrival.id, draft, self._services.settings.limits.journal_mb * 2**20)
        on_record.add_arrival(self._journal, arrival)
        on_record.note_copied(self._journal, [file])
        self._on_arrival(file.path)
        return arrival

    @property
    def _cell_number(self) -> int:
        """The cell that is running, or else the next."""
        return self._recorder.cells + (self._running() is None)

    def _persons_entry(self, action: str, arguments: Any) -> OpenEntry:
        return self._recorder.begin_entry(self._cell_number, action, arguments)

    def _spool(self) -> BinaryIO:
        return nameless_file(self._owner.folder.path)

    @contextmanager
    def _audited(self, entry: OpenEntry, success: str) -> Iterator[Callable[[str], None]]:
        """Gives an audit entry the block's outcome. The block may say what was done."""
        details: list[str] = []
        outcome = "cancelled"
        try:
            yield details.append
            outcome = success
        except (FileError, JournalError) as error:
            outcome, details = "refused", [str(error)]
            raise
        finally:
            entry.finish(outcome, " ".join(details))
            with suppress(JournalError):  # the write stays pending
                self._recorder.commit()

    @contextmanager
    def _at_work(self) -> Iterator[None]:
        """Counts as work that needs the journal. Afterwards, the kernel is kept only for a cell that is running."""
        try:
            with self._work.counted():
                yield
        finally:
            if self._running() is None:
                self._kernel.rest()


def _copy(source: BinaryIO, target: BinaryIO, size: int) -> None:
    """Copies a file of that size, in a worker thread, and goes back to the start of the copy."""
    while target.tell() <= size and (data := source.read(CHUNK_BYTES)):
        anyio.from_thread.check_cancelled()
        target.write(data)
    if target.tell() != size:
        raise FileError("it changed while it was being read.")
    target.seek(0)


def _is_by_product(path: str) -> bool:
    """Tells whether a file is hidden or a cache, which nobody means to keep."""
    return any(part.startswith(".") or part in ("__pycache__", "node_modules") for part in path.split("/"))
