"""Learns the records that a cell's output came from, when they never passed through a tool.

A cell can print a file's values with no headings, as `df.values` does. The kernel is asked for the records that have
the output's words. Unless it answers that it has searched everything, the words that could be personal are hidden.
"""

import glob
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from itertools import filterfalse
from typing import NamedTuple

import anyio
import msgspec

from kernel_gateway.errors import GatewayError, ProtocolError
from kernel_gateway.hosts.interface import Stream
from kernel_gateway.hosts.links.jupyter_messages import decode
from kernel_gateway.journal.records import Block
from kernel_gateway.privacy.learn.record_search import SearchedFields, UncheckedWords, is_number, terms_to_trace
from kernel_gateway.privacy.tokens.table import UNCHECKED
from kernel_gateway.privacy.vault import Vault
from kernel_gateway.sessions.cell import Cell
from kernel_gateway.sessions.kernels.group import KernelGroup
from kernel_gateway.sessions.kernels.language import LanguageKernel
from kernel_gateway.sessions.output.collect import Outputs
from kernel_gateway.sessions.output.masked import MaskedText, mask_outputs
from kernel_gateway.wire.calls import GatewayReply, KernelRequest
from kernel_gateway.wire.chores import Chore, ChoreName
from kernel_gateway.wire.launch import Language
from kernel_gateway.wire.record_search import (
    CUT,
    FILE_ENDINGS,
    MAX_ANSWER_BYTES,
    SEARCH_SECONDS,
    FieldNames,
    FigureTexts,
    FoundRecords,
    RecordQuery,
    Traced,
    term_of,
)

_READS = re.compile(r"read|scan|open|load[(_]|connect|sql").search
_TOOL = re.compile(r"\btools(?:\.\w+)+")
_CALLS_A_READER = re.compile(r"(?:(?:read|scan|open|connect|sql)\w{0,40}|load(?:_\w{1,40})?)\(", re.IGNORECASE).search
_PATH = re.compile(
    rf"""(?i)(?<=["'])[^"'\n]{{1,200}}?\.(?:{"|".join(FILE_ENDINGS)})(?=["'])"""
    rf"|(?<= )[\w./*-]{{1,200}}\.(?:{'|'.join(FILE_ENDINGS)})(?![\w(.])"  # in a shell command
)
_PLACEHOLDER = re.compile(r"\{[^{}]*\}")
_MAX_PATHS, _MAX_TERMS, _MAX_TRACED = 200, 20_000, 100_000
_UNFINISHED = (
    f"Words that could be personal are shown as {UNCHECKED} tokens, which work like any other, because the search for "
    "them in this session's data did not finish. To read them, print them under their headings, as `df.head()` does."
)
_NOT_YET = (
    f"Words that could be personal cannot be checked while a cell runs, so they are shown as {UNCHECKED} tokens, which "
    "work like any other. If it finishes, read_output without wait has its whole output, checked."
)


class CheckedOutput(NamedTuple):
    """A cell's masked text and its displays, with a notice if words were hidden for want of a complete search.

    `hide` hides the same words in any other masked form of that output.
    """

    text: MaskedText
    blocks: tuple[Block, ...]
    notices: tuple[str, ...] = ()
    hide: Callable[[str], str] = str


class RecordSearch:
    """Decides when an awake session's kernel is asked, and remembers what it has looked for."""

    def __init__(self, vault: Vault, kernels: KernelGroup, earlier_code: Callable[[], Iterable[str]] | None) -> None:
        """Starts with no known files. Any cells from before the session woke may have read some into variables."""
        self._vault = vault
        self._kernels = kernels
        self._may_hold_files = earlier_code is not None
        self._earlier_code = earlier_code
        self._has_read_files = False
        self._drawing_cell = 0
        self._paths: list[str] = []
        self._traced: set[str] = set()  # by a complete search, since the last cell that read a file

    async def mask(self, outputs: Outputs, printed_by: LanguageKernel, budget: int, code: str) -> CheckedOutput:
        """Masks what some code printed, with the values of the records that it came from. It cannot be cancelled.

        The search is always Python's, so for another language it finds only what is in files.
        """
        vault = self._vault
        mask = partial(mask_outputs, outputs, vault, budget)
        text, blocks = await mask()
        self._note_code(code)
        if not self._has_sources(printed_by.spec.language):
            return CheckedOutput(text, blocks)
        head, _, tail = outputs.transcript.finish()
        ends = [head[:budget], (tail or head[budget:])[-budget:]]
        if not (terms := await self._new_terms(ends, text.cut(budget, None))) and text.fits(budget):
            return CheckedOutput(text, blocks)
        names, known, is_complete = None, vault.version, False
        # A kernel that has died is not started for this: what it held is gone.
        if printed_by.is_ready or printed_by.spec.language != "python":
            with anyio.CancelScope(shield=True), suppress(GatewayError):
                python = await self._kernels.ready("python")
                names = decode(await _ask(python, "field_names", RecordQuery(self._paths)), FieldNames)
                fields = SearchedFields.of(names, vault.fields)
                is_complete = await self._search(python, fields, terms)
                # What the reply leaves out is searched separately, so that it cannot make the reply unreadable.
                if is_complete and any(fields) and not (text.fits(budget) and len(head) <= 2 * budget):
                    is_complete = False
                    rest = await self._new_terms([head, tail], f"{text.head} {text.tail}")
                    is_complete = await self._search(python, fields, rest)
        if is_complete:
            return CheckedOutput(*await mask()) if vault.version != known else CheckedOutput(text, blocks)
        text, blocks = await mask(hide := self._hide_unchecked(names, code))
        has_hidden = any(f"[{UNCHECKED}" in it for it in (text.head, text.tail))
        return CheckedOutput(text, blocks, (_UNFINISHED,) * has_hidden, hide)

    async def masker(self, texts: list[str], kernel: LanguageKernel, budget: int) -> Callable[[str], str]:
        """Searches for texts that a notice is to quote, as if they were printed. Returns what then masks each."""
        (printed := Outputs()).add(Stream("stdout", "\n".join(texts)))
        if not (await self.mask(printed, kernel, budget, "")).notices:
            return self._vault.mask
        hide = self._hide_unchecked(None, "")
        return lambda text: hide(self._vault.mask(text))

    async def trace_figure(self, call: KernelRequest, cell: Cell) -> GatewayReply:
        """Takes one step of the search for a figure's texts, which must be masked before its cell ends.

        A busy kernel can be given no chore, so it asks for each query and brings the answer with its next request.
        """
        if self._drawing_cell != cell.inputs.number:
            self._drawing_cell = cell.inputs.number
            self._note_code(cell.code)
        try:
            figure = decode(call.arguments, FigureTexts)
            if figure.records and self._vault.is_on:
                await anyio.to_thread.run_sync(self._vault.learn, msgspec.json.encode(figure.records))
            traced = await self._trace(figure, cell.code) if self._has_sources("python") else Traced()
        except ProtocolError:
            return GatewayReply(call.id, error="This is not a valid `trace` request.")
        return GatewayReply(call.id, msgspec.Raw(msgspec.json.encode(traced)))

    async def _trace(self, figure: FigureTexts, code: str) -> Traced:
        vault, text = self._vault, "\n".join(figure.texts)
        if not (terms := await self._new_terms([text], text)):
            return Traced()
        if figure.names is None:
            return Traced(RecordQuery(self._paths))
        fields = SearchedFields.of(figure.names, vault.fields)
        if figure.found is None and (query := self._query(fields, terms)):
            return Traced(query)
        if await self._take(figure.found, fields, terms):
            return Traced()
        hide = self._hide_unchecked(figure.names, code)
        return Traced(unchecked=await vault.run(lambda: {it: hide(vault.mask(it)) for it in figure.texts}, len(text)))

    def hider(self, code: str, language: Language) -> Callable[[str], str]:
        """Returns what finishes the masking of a running cell's output. Its kernel is too busy to search.

        Hiding costs more than a search does, so it needs a clearer sign that some cell has read a file.
        """
        self._note_code(code)
        if self._earlier_code is not None:
            self._has_read_files = self._has_read_files or any(map(_reads_files, self._earlier_code()))
            self._earlier_code = None
        return self._hide_unchecked(None, code) if self._has_read_files and self._has_sources(language) else str

    def note_file(self, path: str) -> None:
        """Has a file searched that came into the workspace, whether or not any code names it."""
        self._paths = list(dict.fromkeys([glob.escape(path), *self._paths]))[:_MAX_PATHS]
        self._may_hold_files = self._has_read_files = True
        self._traced = set()

    @staticmethod
    def about_hidden(text: str) -> list[str]:
        """Returns a notice if a running cell's output has words that `hider` hid."""
        return [_NOT_YET] * (f"[{UNCHECKED}" in text)

    def _has_sources(self, language: Language) -> bool:
        return self._vault.is_on and bool(self._may_hold_files if language == "python" else self._paths)

    def _hide_unchecked(self, names: FieldNames | None, code: str) -> Callable[[str], str]:
        unchecked = UncheckedWords(self._traced, names, self._vault.fields, code)
        return lambda masked: self._vault.hide(masked, unchecked.fields, unchecked.find)

    def _note_code(self, code: str) -> None:
        """Notes whether a cell reads files, and which."""
        if len(self._traced) > _MAX_TRACED:
            self._traced = set()
        paths = [_PLACEHOLDER.sub("*", path) for path in _PATH.findall(code)]
        if paths or _READS(code):
            self._paths = list(dict.fromkeys([*paths, *self._paths]))[:_MAX_PATHS]
            self._may_hold_files = True
            self._has_read_files = self._has_read_files or _reads_files(code)
            self._traced = set()

    async def _new_terms(self, printed: list[str], masked: str) -> list[str]:
        def work() -> list[str]:
            starts = {term_of(start) + CUT for text in printed for start in self._vault.cut_starts(text)}
            return [*terms_to_trace(printed, masked, self._traced, _MAX_TERMS), *(starts - self._traced)]

        return await self._vault.run(work, sum(map(len, printed)))

    async def _search(self, python: LanguageKernel, fields: SearchedFields, terms: list[str]) -> bool:
        """Teaches the vault the records that have these terms. Returns whether each was looked for everywhere."""
        query = self._query(fields, terms)
        found = decode(await _ask(python, "records", query), FoundRecords) if query else None
        return await self._take(found, fields, terms)

    def _query(self, fields: SearchedFields, terms: list[str]) -> RecordQuery | None:
        """Returns the query for those of the terms that a field could hold, if there are any."""
        if not (wanted := list(filter(fields.could_hold, terms[:_MAX_TERMS]))):
            return None
        words, numbers = list(filterfalse(is_number, wanted)), list(filter(is_number, wanted))
        return RecordQuery(self._paths, words, fields.words * bool(words), numbers, fields.numbers * bool(numbers))

    async def _take(self, found: FoundRecords | None, fields: SearchedFields, terms: list[str]) -> bool:
        """Learns from the answer to a query, if one was needed. Returns whether the search was complete."""
        if found is not None:
            await anyio.to_thread.run_sync(self._vault.learn, bytes(found.records))
            if not (found.is_complete and self._vault.can_learn):
                return False
        self._traced.update(terms[:_MAX_TERMS])
        return len(terms) <= _MAX_TERMS or not any(fields)


def _reads_files(code: str) -> bool:
    return bool(_CALLS_A_READER(_TOOL.sub("", code)) or _PATH.search(code))


async def _ask(python: LanguageKernel, name: ChoreName, query: RecordQuery) -> bytearray:
    chore = Chore(name, subject=msgspec.json.encode(query).decode())
    return await python.ask(chore, 2 * SEARCH_SECONDS, MAX_ANSWER_BYTES)
