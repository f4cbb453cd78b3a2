"""The gateway's side of a chore. What a kernel sends is only ever written to a file and sent back."""

import os
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import anyio

from kernel_gateway.errors import SessionError
from kernel_gateway.hosts.messages import decode
from kernel_gateway.hosts.seam import Died, Done
from kernel_gateway.sessions.cell import Cell
from kernel_gateway.wire.cells import CellInputs
from kernel_gateway.wire.chores import CHUNK_BYTES, Chore, ChoreReport, Chunk

CHORE_SECONDS = 300

Sink = Callable[[Chunk], None]

_MAX_REPORT_BYTES = 2**20
_ABOUT_CODE = ("complete", "inspect", "variables")


class ChoreError(SessionError):
    """Its message is a reason, to follow "because"."""


def reason(error: OSError | ChoreError) -> str:
    return f"of an error on the gateway's disk ({error.strerror})" if isinstance(error, OSError) else str(error)


class ChoreCell(Cell):
    """As cell 0 it takes no number and can call no tool."""

    interrupt_seconds = 0.02
    grace_seconds = 30.0  # one that is busy in C code for a while must not cost the session its variables

    def __init__(self, chore: Chore, timeout: float = CHORE_SECONDS) -> None:
        super().__init__("", CellInputs(0, chore=chore), timeout)
        self.sink: Sink | None = None
        self._failure: str | None = None
        self._report: ChoreReport | None = None
        self._done: Done | None = None

    def may_ask_for(self, op: str) -> bool:
        """The names and signatures of tools, for a person who is typing."""
        return op == "describe" and self.inputs.chore is not None and self.inputs.chore.name in _ABOUT_CODE

    def take(self, chunk: Chunk) -> None:
        if chunk.is_last:
            self._report = decode(bytes(chunk.data[:_MAX_REPORT_BYTES]), ChoreReport)
            if self._done is not None:
                super().end(self._done)
        elif self.sink is not None and not self.was_stopped:
            try:
                self.sink(chunk)
            except (OSError, ChoreError) as error:
                self._failure = reason(error)
                self.stop()

    def end(self, outcome: Done | Died) -> None:
        """The report comes up another socket than `Done`, so either may be first."""
        if isinstance(outcome, Died) or self._report is not None:
            super().end(outcome)
        else:
            self._done = outcome

    def skipped(self) -> tuple[str, ...]:
        """Raises ChoreError if it failed."""
        if isinstance(self.outcome, Died):
            raise ChoreError(f"the kernel {self.outcome.cause}")
        if self.timed_out:
            raise ChoreError(f"that took more than {self.timeout:g} s")
        if self._failure or self._report is None or self._report.error:
            raise ChoreError(self._failure or f"of {self._report and self._report.error}")
        return self._report.skipped


class Upload:
    """A file that is whole and on the disk once `finish` returns, and is gone if the block ends before that."""

    def __init__(self, path: Path, max_mb: int) -> None:
        self.crc = 0
        self._path = path
        self._room = max_mb * 2**20
        self._max_mb = max_mb
        self._is_whole = False

    def __enter__(self) -> "Upload":
        self._file = open(self._path, "wb", opener=lambda path, flags: os.open(path, flags, 0o600))
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):
            self._file.close()
        if not self._is_whole:
            self._path.unlink(missing_ok=True)

    def write(self, chunk: Chunk) -> None:
        self._room -= len(chunk.data)
        if self._room < 0:
            raise ChoreError(f"it takes more than {self._max_mb} MB")
        self._file.write(chunk.data)
        self.crc = zlib.crc32(chunk.data, self.crc)

    async def finish(self) -> None:
        self._file.flush()
        await anyio.to_thread.run_sync(_sync, self._path, abandon_on_cancel=True)
        self._is_whole = True


def _sync(path: Path) -> None:
    with open(path, "rb+") as file:
        os.fsync(file.fileno())


class Download:
    def __init__(self, path: Path) -> None:
        self.crc = 0
        self._file = path.open("rb")

    def __enter__(self) -> "Download":
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def read(self) -> Chunk:
        data = self._file.read(CHUNK_BYTES)
        self.crc = zlib.crc32(data, self.crc)
        return Chunk(data, is_last=not data)
