"""The kernel's side of a chore: picks the work, and lets it read from and write to the gateway as to a file."""

import io
import json
import os
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import Any, assert_never

import msgspec

from kernel_gateway.kernel import inventory
from kernel_gateway.kernel.channel import Channel
from kernel_gateway.kernel.checkpoint.extras.collect import Extras
from kernel_gateway.kernel.checkpoint.load import Loader
from kernel_gateway.kernel.checkpoint.pieces import BlobSender, JoinedParts
from kernel_gateway.kernel.checkpoint.save import Saver
from kernel_gateway.kernel.checkpoint.undisturbed import Undisturbed
from kernel_gateway.kernel.chores import archive, completion, files, open_files, record_search
from kernel_gateway.kernel.chores.variable_rows import variable_rows
from kernel_gateway.kernel.forked_child import ForkedChild
from kernel_gateway.kernel.interrupts import Interrupts
from kernel_gateway.wire.chores import CHUNK_BYTES, Chore, ChoreReport, Chunk
from kernel_gateway.wire.files import WantedFile
from kernel_gateway.wire.record_search import RecordQuery

_MAX_NAMES = 1000
_MAX_TEXT_CHARS = 200


class _Upload(io.RawIOBase):
    def __init__(self, channel: Channel) -> None:
        self._channel = channel

    def write(self, data: Any) -> int:
        view = memoryview(data)
        for start in range(0, len(view), CHUNK_BYTES):
            self._channel.send_chunk(Chunk(view[start : start + CHUNK_BYTES]))
        return len(view)


class Chores:
    """Does each chore that the gateway asks for, and sends back its report."""

    def __init__(self, channel: Channel, interrupts: Interrupts) -> None:
        self._channel = channel
        self._interrupts = interrupts
        self._workspace = os.environ["PWD"]
        self._own_threads = set(threading.enumerate())
        self._undisturbed, self._child = Undisturbed(), ForkedChild(interrupts)
        extras = Extras(self._workspace, self._undisturbed)
        self._saver = Saver(self._workspace, extras, self._child)
        self._loader = Loader(channel, self._workspace, extras)

    def do(self, chore: Chore) -> None:
        report = ChoreReport("it was interrupted")
        settings = self._undisturbed if chore.is_for_checkpoint else nullcontext()
        with settings, suppress(KeyboardInterrupt), self._interrupts.armed():
            try:
                done = self._do(chore)
                report = _fitted(done if isinstance(done, ChoreReport) else ChoreReport(skipped=tuple(done)))
            except KeyboardInterrupt:
                raise
            except BaseException as error:
                report = ChoreReport(_text(type(error).__name__))  # its message could be clipped inside a value
        self._child.end()  # a second interrupt can have cut that short
        self._channel.send_chunk(Chunk(msgspec.json.encode(report), is_last=True))

    def _do(self, chore: Chore) -> ChoreReport | list[str]:
        """Does a chore, and returns a report or only the names of what was skipped."""
        match chore.name:
            case "status":
                inventory.show(self._workspace)
                return []
            case "save":
                has_threads = not self._own_threads.issuperset(threading.enumerate())
                report = self._saver.save(BlobSender(self._channel, chore.known), chore)
                unfinished = open_files.flush_held(self._saver.unsaved, self._workspace)
                return msgspec.structs.replace(report, unfinished=tuple(unfinished), has_threads=has_threads)
            case "load" | "salvage" if chore.root is not None:
                return self._loader.load(chore)
            case "load" | "salvage":
                with self._download() as source:
                    return self._loader.load_format_1(chore, source)
            case "flush":
                return open_files.flush_all(self._workspace)
            case "close":
                return ChoreReport(closed=open_files.close_all(self._saver.unsaved))
            case "pack":
                return archive.pack(_Upload(self._channel), self._workspace)
            case "unpack":
                with self._download() as source:
                    return archive.unpack(source, self._workspace)
            case "read":
                found = files.contents(self._workspace, wanted := msgspec.json.decode(chore.subject, type=WantedFile))
                self._channel.send_chunk(Chunk(files.encoded(found)))
                files.send(_Upload(self._channel), self._workspace, found, may_grow=wanted.may_grow)
                return []
            case "write":
                with self._download() as source:
                    return self._send(files.write(source, self._workspace, chore.subject))
            case "usage":
                return self._send(inventory.bytes_used(self._workspace))
            case "variables":
                return self._send(variable_rows(self._child))
            case "files":
                return self._send(inventory.file_rows(self._workspace))
            case "complete":
                return self._send(completion.complete(chore.subject, chore.cursor))
            case "inspect":
                return self._send(completion.inspect(chore.subject, chore.cursor, chore.detail))
            case "field_names":
                return self._send(record_search.field_names(msgspec.json.decode(chore.subject, type=RecordQuery)))
            case "records":
                _Upload(self._channel).write(
                    record_search.records(msgspec.json.decode(chore.subject, type=RecordQuery))
                )
                return []
            case _:
                assert_never(chore.name)

    @contextmanager
    def _download(self) -> Iterator[io.BufferedReader]:
        parts = self._channel.receive_chunks()
        try:
            yield io.BufferedReader(JoinedParts(parts), CHUNK_BYTES // 8)
        finally:
            deque(parts, 0)

    def _send(self, findings: object) -> list[str]:
        # By way of json, which can write the lone surrogates that a name or a repr may hold.
        text = json.dumps(msgspec.to_builtins(findings), ensure_ascii=False)
        _Upload(self._channel).write(text.encode(errors="replace"))
        return []


def _fitted(report: ChoreReport) -> ChoreReport:
    lists = report.skipped, report.large, report.unfinished
    if not (any(lists) or report.changed):
        return report
    skipped, large, unfinished = (tuple(map(_text, names[:_MAX_NAMES])) for names in lists)
    changed = {_text(name): _text(what) for name, what in list(report.changed.items())[:_MAX_NAMES]}
    return msgspec.structs.replace(report, skipped=skipped, changed=changed, large=large, unfinished=unfinished)


def _text(name: str) -> str:
    return name.encode(errors="replace").decode() if len(name) <= _MAX_TEXT_CHARS else "(a long name)"
