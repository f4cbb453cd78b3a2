"""Ranking by meaning: the gateway's side of the embedding process, which starts when it is first wanted."""

import logging
import os
import subprocess
import sys
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import anyio
import msgspec
from anyio.abc import Process
from anyio.streams.buffered import BufferedByteReceiveStream

from kernel_gateway.config.tables import SearchSettings
from kernel_gateway.errors import GatewayError
from kernel_gateway.system.processes import APART
from kernel_gateway.tools.search.embedder_protocol import Add, Compare, EmbedderReply
from kernel_gateway.tools.search.entry import MAX_INDEXED, Entry
from kernel_gateway.tools.search.words import first_sentence, spaced

logger = logging.getLogger(__name__)

_BATCH = 16  # also how many new entries a search waits for
_PATIENCE_SECONDS = 2
_REPLY_SECONDS = 60
_RETRY_SECONDS = 600
_MAX_TEXT_CHARS = 1000
_MAX_REPLY_BYTES = 1 << 26


@dataclass
class _Question:
    entries: Sequence[Entry]
    query: str
    answered: anyio.Event = field(default_factory=anyio.Event)
    answer: list[float] | None = None


class Semantic:
    """Runs the embedding process, and asks it how similar entries are to a query.

    Only `run` talks to the process, so a cancelled search cannot leave a reply unread.
    """

    def __init__(self, settings: SearchSettings, state_dir: Path) -> None:
        self._model = settings.model
        self._arguments = (settings.model, settings.model_file, str(state_dir / "embeddings.sqlite3"))
        self._rows: dict[Entry, int] = {}
        self._wanted: dict[Entry, None] = {}
        self._questions: deque[_Question] = deque()
        self._work = anyio.Event()
        self._is_loaded = False
        self._has_failed = False

    def want(self, entries: Sequence[Entry]) -> None:
        """Queues entries to be embedded whenever no search is waiting."""
        if not self._has_failed:
            self._wanted |= dict.fromkeys(self._missing(entries))
            self._work.set()

    async def similarities(self, entries: Sequence[Entry], query: str, wait: bool = False) -> list[float] | None:
        """Returns each entry's similarity to a query, or None if the model has failed.

        Without `wait`, it also returns None while the model or the entries are not ready.
        """
        if self._has_failed:
            return None
        if not wait and (not self._is_loaded or len(self._missing(entries)) > _BATCH):
            self.want(entries)
            return None
        self._work.set()
        self._questions.append(question := _Question(entries, query))
        with anyio.move_on_after(None if wait else _PATIENCE_SECONDS):
            await question.answered.wait()
        return question.answer

    async def run(self) -> None:
        logged = None
        while True:
            await self._work.wait()
            try:
                await self._run_process()
            except (GatewayError, OSError) as error:
                if logged != str(error):
                    logger.warning("Search stays lexical, because the model %s failed: %s", self._model, error)
                    logged = str(error)
            finally:
                self._is_loaded, self._has_failed, self._rows, self._work = False, True, {}, anyio.Event()
                while self._questions:
                    self._questions.pop().answered.set()
            await anyio.sleep(_RETRY_SECONDS)
            self._has_failed = False

    async def _run_process(self) -> None:
        command = [sys.executable, "-P", "-m", "kernel_gateway.tools.search.embedder", *self._arguments]
        environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
        with anyio.CancelScope(shield=True):  # or nothing would wait for a process that had just been made
            process = await anyio.open_process(command, stderr=subprocess.DEVNULL, env=environment, **APART)
        try:
            await self._serve(_Embedder(process))
        finally:
            with suppress(ProcessLookupError):
                process.kill()
            with anyio.CancelScope(shield=True):
                await process.aclose()

    async def _serve(self, embedder: "_Embedder") -> None:
        await embedder.reply()
        self._is_loaded = True
        while True:
            if self._questions:
                question = self._questions[0]
                if len(self._rows) > max(MAX_INDEXED, 2 * len(question.entries)):
                    self._rows = {}
                await self._add(embedder, self._missing(question.entries))
                found = await embedder.ask(Compare(question.query))
                question.answer = [found[self._rows[entry]] for entry in question.entries]
                self._questions.popleft().answered.set()
            elif batch := list(islice(self._wanted, _BATCH)):
                for entry in batch:
                    del self._wanted[entry]
                await self._add(embedder, self._missing(batch))
            else:
                self._work = anyio.Event()
                await self._work.wait()

    async def _add(self, embedder: "_Embedder", entries: list[Entry]) -> None:
        for start in range(0, len(entries), _BATCH):
            batch = entries[start : start + _BATCH]
            await embedder.ask(Add(len(self._rows), list(map(_tellings, batch))))
            self._rows |= {entry: row for row, entry in enumerate(batch, len(self._rows))}

    def _missing(self, entries: Sequence[Entry]) -> list[Entry]:
        return list(dict.fromkeys(entry for entry in entries if entry not in self._rows))


class _Embedder:
    def __init__(self, process: Process) -> None:
        assert process.stdin and process.stdout
        self._requests = process.stdin
        self._replies = BufferedByteReceiveStream(process.stdout)

    async def ask(self, request: Add | Compare) -> list[float]:
        with anyio.move_on_after(_REPLY_SECONDS):
            with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):  # reading then says why
                await self._requests.send(msgspec.json.encode(request) + b"\n")
            return await self.reply()
        raise GatewayError("its process stopped answering")

    async def reply(self) -> list[float]:
        try:
            reply = msgspec.json.decode(await self._replies.receive_until(b"\n", _MAX_REPLY_BYTES), type=EmbedderReply)
        except anyio.IncompleteRead:
            raise GatewayError("its process ended") from None
        except (anyio.DelimiterNotFound, msgspec.DecodeError):
            raise GatewayError("its process gave an unreadable reply") from None
        if reply.error is not None:
            raise GatewayError(reply.error)
        return reply.similarities


def _tellings(entry: Entry) -> list[str]:
    """Returns the texts that are embedded for an entry.

    Their embeddings are averaged, so that a long description does not drown the name.
    """
    server, name, description = (text[:_MAX_TEXT_CHARS] for text in (entry.server, entry.name, entry.description))
    server, name, description = spaced(server), spaced(name), description.strip() or entry.title[:_MAX_TEXT_CHARS]
    texts = (f"{server} {name}", f"{name}: {first_sentence(description)}", f"{server}: {name}. {description}")
    return [text.encode(errors="replace").decode() for text in texts]
