"""Running a session's cells again in a new one, with tool calls answered from the record."""

import re
import time
from collections import defaultdict, deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial

import anyio
import msgspec
from msgspec.structs import replace

from kernel_gateway.errors import FileError
from kernel_gateway.hosts.interface import Died
from kernel_gateway.journal import files as on_record
from kernel_gateway.journal.journal import Journal
from kernel_gateway.journal.records import Arrival, CellRecord, CellReply, Exchange, SessionHeader
from kernel_gateway.journal.session_folder import SessionFolder
from kernel_gateway.journal.stored_vault import relearn
from kernel_gateway.privacy.tokens.comparing import say_the_same
from kernel_gateway.sessions.awake import AwakeSession
from kernel_gateway.sessions.kernels.chores import ChoreError
from kernel_gateway.sessions.kernels.driver import KernelStarter
from kernel_gateway.sessions.kernels.requests import AnswerCall
from kernel_gateway.sessions.output.masked import MaskedText
from kernel_gateway.sessions.services import Services
from kernel_gateway.tools.context import CallContext
from kernel_gateway.wire.calls import GatewayReply, KernelRequest

# What differs between any two runs.
_ACCIDENTS = re.compile(r"(?<= at )0x[0-9a-fA-F]{4,16}\b|(?<=sessions[/\\])[0-9a-f]{32}\b")
_MIN_SECONDS = 0.05


@dataclass(frozen=True)
class Difference:
    """How a replayed cell differs from its record. `what` completes the sentence "The cell ..."."""

    what: str
    recorded: str = ""
    replayed: str = ""


class _Answers:
    """Answers a cell's calls from the record. They match by what they ask, since threads come in any order."""

    def __init__(self, answer_live: AnswerCall) -> None:
        self._answer_live = answer_live
        self.begin_cell([], None)

    def begin_cell(self, exchanges: list[Exchange | None], copy_in: Callable[[str], Awaitable[None]] | None) -> None:
        """Takes a cell's record. `copy_in` puts the file of that name, which the cell asked for, in the workspace."""
        self._copy_in = copy_in
        self.unrecorded: list[str] = []
        self.is_whole = None not in exchanges
        self._left: dict[object, deque[Exchange]] = defaultdict(deque)
        for exchange in filter(None, exchanges):
            self._left[_key(exchange)].append(exchange)

    def unasked(self) -> list[str]:
        return [_name(each) for left in self._left.values() for each in left if each.op in ("call", "raw")]

    async def answer(self, call: KernelRequest, context: CallContext) -> GatewayReply:
        if not (left := self._left[_key(call)]):
            if call.op == "mask":  # another version may have asked about other texts of a figure
                return await self._answer_live(call, context)
            self.unrecorded.append(_name(call))
            return GatewayReply(call.id, error=f"{_name(call)}: a call with these arguments is not in the record.")
        relearn(context.vault, exchange := left.popleft())
        if call.op in ("call", "raw"):
            context.calls.count(_name(call))
        if exchange.error is not None:
            return GatewayReply(call.id, error=exchange.error)
        if exchange.value is None:  # it was cancelled, and will be again
            await anyio.sleep_forever()
        assert exchange.value is not None
        if call.op == "request_file" and self._copy_in is not None:
            await self._copy_in(msgspec.json.decode(exchange.value, type=str))
        return GatewayReply(call.id, msgspec.Raw(exchange.value))


def _was_cut_short(cell: CellRecord) -> bool:
    """Tells whether something outside the cell stopped it, so that it need not end the same way again."""
    return cell.reply is None or cell.reply.status == "cancelled" or cell.reply.was_stopped


def _key(call: KernelRequest | Exchange) -> object:
    arguments = bytes(call.arguments)
    with suppress(msgspec.DecodeError, ValueError, RecursionError):
        arguments = msgspec.json.encode(msgspec.json.decode(arguments), order="sorted")
    return call.op, call.server, call.tool, arguments


def _name(call: KernelRequest | Exchange) -> str:
    return ".".join(filter(None, [call.server, call.tool])) or call.op


class Replay:
    """A new session that runs a record's cells, and compares their replies."""

    def __init__(self, handle: str, source: Journal, awake: AwakeSession, answers: _Answers) -> None:
        self.handle = handle
        self._answers = answers
        self.is_kept = False
        self._source = source
        self._awake = awake
        self._exchanges = source.exchanges()
        self._next = next(self._exchanges, None)
        self._arrivals = defaultdict[int, list[Arrival]](list)
        for arrival in on_record.arrivals(source):
            self._arrivals[arrival.cell].append(arrival)
        self._missing_file = ""
        mixed = source.mixed_bases()
        self._small_bases = mixed.keys()
        self._whole_bases = (source.bases() - mixed.keys()) | set(mixed.values())

    def keep(self) -> None:
        """Keeps the session afterwards, in place of erasing it."""
        self.is_kept = True

    async def run(self, cell: CellRecord) -> Difference | None:
        """Runs the record's next cell, and returns how it differs, if it does."""
        awake, is_whole = self._awake, not _was_cut_short(cell)
        self._missing_file = ""
        await self._copy_in(cell.number, None)
        (answers := self._answers).begin_cell(
            list(self._exchanges_of(cell.number)), partial(self._copy_in, cell.number)
        )
        kernel = awake.kernels.kernel(cell.request.language)
        if cell.base == 0 and cell.number > 1:
            kernel.forget(awake.cells)
        elif cell.base and cell.base != kernel.base:
            kernel.kill(Died("was started again, as in the record"))
        timeout = cell.request.timeout if is_whole or not cell.seconds else max(cell.seconds, _MIN_SECONDS)
        reply = (await awake.run(replace(cell.request, timeout=timeout))).reply
        with suppress(ChoreError):  # the cells that need it will differ
            if cell.number in self._whole_bases or cell.number in self._small_bases:
                await kernel.save_small()
            if cell.number in self._whole_bases:
                await kernel.save_all()
        if cell.reply is None or self.why_not_compared(cell):
            return None
        if self._missing_file:
            return Difference(f"had a file that cannot be copied in again: {self._mask(self._missing_file)}")
        if answers.unrecorded:
            why = "" if answers.is_whole else " (some of its results were dropped, to keep within limits.journal_mb)"
            return Difference(f"made a call that is not in the record: {self._mask(answers.unrecorded[0])}{why}")
        return self._compare(cell.number, cell.reply, reply, answers)

    def why_not_compared(self, cell: CellRecord) -> str:
        """Says why a cell need not give the same output again, if there is a reason."""
        if _was_cut_short(cell):
            return "it was cut short"
        return "a person put a file in while it ran" * any(each.was_midway for each in self._arrivals[cell.number])

    async def _copy_in(self, cell: int, requested: str | None) -> None:
        """Copies in the file of that name that a cell asked for, or with none, those that a person put there."""
        for arrival in self._arrivals[cell]:
            if requested == (arrival.name if arrival.was_requested else None):
                try:
                    with SessionFolder(self._source.folder).received.open(arrival.id) as source:
                        await self._awake.files.replay(arrival, source)
                except FileNotFoundError:
                    self._missing_file = f"{arrival.name}, because it was dropped to keep within limits.journal_mb"
                except FileError as error:
                    self._missing_file = f"{arrival.name}, because {error}".rstrip(".")
                if requested is not None:
                    self._arrivals[cell].remove(arrival)
                    return

    def _compare(self, number: int, recorded: CellReply, replayed: CellReply, answers: _Answers) -> Difference | None:
        before, after = (_whole_text(journal, number) for journal in (self._source, self._awake.journal))
        if before is None or after is None:
            before, after = recorded.text, replayed.text
        if before != after:
            # The vault knows from the start what the session learned only later.
            before, after = _ACCIDENTS.sub("…", self._mask(before)), _ACCIDENTS.sub("…", after)
            if not say_the_same(before, after, self._awake.vault.restore):
                return Difference("gave other output", before, after)
        if recorded.status != replayed.status:
            return Difference(f"ended with the status {replayed.status}, not {recorded.status}")
        if recorded.images != replayed.images:
            return Difference("showed other images")
        if unasked := answers.unasked():
            return Difference(f"left out a call that is in the record: {self._mask(unasked[0])}")
        return None

    def _mask(self, text: str) -> str:
        return self._awake.vault.mask(text)

    def _exchanges_of(self, cell: int) -> Iterator[Exchange | None]:
        while self._next is not None and self._next[1] <= cell:
            yield self._next[2]
            self._next = next(self._exchanges, None)


def _whole_text(journal: Journal, number: int) -> str | None:
    output = journal.output(number, MaskedText)
    return f"{output.head}\n{output.tail}" if isinstance(output, MaskedText) else output


@asynccontextmanager
async def replaying(services: Services, starter: KernelStarter, source: Journal, caller: str) -> AsyncIterator[Replay]:
    """Gives a `Replay` for the block. Its session is erased afterwards, unless it is kept."""
    handle, folder = services.store.create()
    folder.take()
    header, replay = SessionHeader(handle, caller, time.time()), None
    try:
        _copy_vault(source, folder)
        answers = _Answers(services.broker.answer)
        awake = AwakeSession(services, starter, folder, lambda: header, answers.answer)
        try:
            yield (replay := Replay(handle, source, awake, answers))
            if replay.is_kept:
                await awake.saves.everything()
                await awake.kernels.close_files()
                awake.journal.set_header(header)
        finally:
            with anyio.CancelScope(shield=True):
                await awake.end()
    finally:
        if replay is None or not replay.is_kept:
            folder.erase()
        folder.release()


def _copy_vault(source: Journal, folder: SessionFolder) -> None:
    """Copies the tokens, so that those in the recorded code mean what they meant."""
    with folder.read() as journal:
        for chunk in source.vault_chunks():
            journal.add_vault_chunk(chunk)
        journal.commit()
