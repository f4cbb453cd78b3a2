"""The kernel's side of a chore: picks the work, and gives it the gateway as a file."""

import io
import json
import os
import shutil
from contextlib import suppress
from typing import Any, assert_never

import msgspec

from kernel_gateway.kernel import assist, checkpoint, inventory, parcel
from kernel_gateway.kernel.channel import Channel
from kernel_gateway.kernel.interrupts import Interrupts
from kernel_gateway.wire.chores import CHUNK_BYTES, Chore, ChoreReport, Chunk

_MAX_SKIPPED = 1000
_MAX_TEXT_CHARS = 200


class _Upload(io.RawIOBase):
    def __init__(self, channel: Channel) -> None:
        self._channel = channel

    def write(self, data: Any) -> int:
        view = data.raw() if hasattr(data, "raw") else memoryview(data)  # the former for an array's own memory
        for start in range(0, len(view), CHUNK_BYTES):
            self._channel.send_chunk(Chunk(view[start : start + CHUNK_BYTES]))
        return len(view)


class _Download(io.RawIOBase):
    def __init__(self, channel: Channel) -> None:
        self._receive = channel.receive_chunks()
        self._rest = memoryview(b"")
        self._has_ended = False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self._rest and not self._has_ended:
            self._next()
        count = min(len(buffer), len(self._rest))
        buffer[:count], self._rest = self._rest[:count], self._rest[count:]
        return count

    def close(self) -> None:
        """What was not read must not be taken for the start of the next stream."""
        while not self._has_ended:
            self._next()
        super().close()

    def _next(self) -> None:
        chunk = self._receive()
        self._rest, self._has_ended = memoryview(chunk.data), chunk.is_last


class Chores:
    def __init__(self, channel: Channel, interrupts: Interrupts) -> None:
        self._channel = channel
        self._interrupts = interrupts
        self._workspace = os.environ["PWD"]
        self._start = checkpoint.Surroundings.now(self._workspace)

    def do(self, chore: Chore) -> None:
        report = ChoreReport("it was interrupted")
        with suppress(KeyboardInterrupt), self._interrupts.armed():
            try:
                report = ChoreReport(skipped=tuple(map(_text, self._do(chore)[:_MAX_SKIPPED])))
            except (Exception, SystemExit) as error:
                report = ChoreReport(_text(type(error).__name__))  # its message could be clipped inside a value
        self._channel.send_chunk(Chunk(msgspec.json.encode(report), is_last=True))

    def _do(self, chore: Chore) -> list[str]:
        match chore.name:
            case "status":
                inventory.show(self._workspace)
                return []
            case "save":
                changes = checkpoint.Surroundings.now(self._workspace).since(self._start)
                return checkpoint.save(_Upload(self._channel), changes, chore.memory_mb)
            case "pack":
                return parcel.pack(_Upload(self._channel), self._workspace)
            case "load" | "salvage" | "unpack":
                with io.BufferedReader(_Download(self._channel), CHUNK_BYTES // 8) as source:
                    if chore.name == "unpack":
                        return parcel.unpack(source, self._workspace)
                    return checkpoint.load(source, self._workspace, salvage=chore.name == "salvage")
            case "read":
                with inventory.open_file(self._workspace, chore.subject) as file:
                    shutil.copyfileobj(file, _Upload(self._channel), CHUNK_BYTES)
                return []
            case "variables":
                return self._send(inventory.variable_rows())
            case "files":
                return self._send(inventory.file_rows(self._workspace))
            case "complete":
                return self._send(assist.complete(chore.subject, chore.cursor))
            case "inspect":
                return self._send(assist.inspect(chore.subject, chore.cursor, chore.detail))
            case _:
                assert_never(chore.name)

    def _send(self, findings: msgspec.Struct) -> list[str]:
        # By way of json, which can write the lone surrogates that a name or a repr may hold.
        text = json.dumps(msgspec.to_builtins(findings), ensure_ascii=False)
        _Upload(self._channel).write(text.encode(errors="replace"))
        return []


def _text(name: str) -> str:
    return name.encode(errors="replace").decode() if len(name) <= _MAX_TEXT_CHARS else "(a long name)"
