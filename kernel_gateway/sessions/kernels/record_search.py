"""Learns the records that a cell's output came from, when they never passed through a tool.

A cell can print a file's values with no headings, as `df.values` does. The kernel is asked for the records that have
the output's words. Its answer is untrusted, and can only cause more to be masked.
"""

import re
from contextlib import suppress

import anyio
import msgspec

from kernel_gateway.errors import GatewayError
from kernel_gateway.hosts.links.jupyter_messages import decode
from kernel_gateway.privacy.learn.record_search import fields_for, words_to_trace
from kernel_gateway.privacy.vault import Vault
from kernel_gateway.sessions.kernels.group import KernelGroup
from kernel_gateway.sessions.kernels.language import LanguageKernel
from kernel_gateway.sessions.output.masked import MaskedText
from kernel_gateway.wire.chores import Chore, ChoreName
from kernel_gateway.wire.record_search import FILE_ENDINGS, MAX_ANSWER_BYTES, SEARCH_SECONDS, RecordQuery

_READS = re.compile(r"read|scan|open|load[(_]|connect|sql").search
_PATH = re.compile(
    rf"""(?i)(?<=["'])[^"'\n]{{1,200}}?\.(?:{"|".join(FILE_ENDINGS)})(?=["'])"""
    rf"|(?<= )[\w./*-]{{1,200}}\.(?:{'|'.join(FILE_ENDINGS)})(?![\w(.])"  # in a shell command
)
_PLACEHOLDER = re.compile(r"\{[^{}]*\}")
_MAX_PATHS, _MAX_WORDS, _MAX_TRACED = 50, 5000, 100_000
_TRACED_CHARS = 100_000


class RecordSearch:
    """Decides when an awake session's kernel is asked, and remembers what it was asked."""

    def __init__(self, vault: Vault, kernels: KernelGroup, *, may_hold_files: bool) -> None:
        """Starts with no known files.

        `may_hold_files` says that earlier cells, whose code is not at hand, may have read files into variables.
        """
        self._vault = vault
        self._kernels = kernels
        self._may_hold_files = may_hold_files
        self._paths: list[str] = []
        self._traced: set[str] = set()  # since the last cell that read a file

    def note_code(self, code: str) -> None:
        """Notes whether a cell reads files, and which."""
        paths = [_PLACEHOLDER.sub("*", path) for path in _PATH.findall(code)]
        if paths or _READS(code):
            self._paths = list(dict.fromkeys([*paths, *self._paths]))[:_MAX_PATHS]
            self._may_hold_files = True
            self._traced.clear()

    async def learn(self, masked: MaskedText, printed_by: LanguageKernel) -> bool:
        """Teaches the vault the records that have the words left in some output. Returns whether any was new.

        The search is always Python's, so for another language it finds only what is in files.
        """
        has_sources = self._may_hold_files if printed_by.spec.language == "python" else self._paths
        if not (has_sources and self._vault.is_on and printed_by.is_ready):
            return False
        words = words_to_trace(masked.cut(_TRACED_CHARS, None))
        if not (words := [word for word in words if word not in self._traced][:_MAX_WORDS]):
            return False
        with anyio.CancelScope(shield=True), suppress(GatewayError):
            records = await self._search(await self._kernels.ready("python"), words)
            self._traced = {*words, *(self._traced if len(self._traced) < _MAX_TRACED else ())}
            return bool(records) and await anyio.to_thread.run_sync(self._vault.learn, records)
        return False

    async def _search(self, python: LanguageKernel, words: list[str]) -> bytes:
        async def ask(name: ChoreName, search: RecordQuery) -> bytearray:
            chore = Chore(name, subject=msgspec.json.encode(search).decode())
            return await python.ask(chore, 2 * SEARCH_SECONDS, MAX_ANSWER_BYTES)

        names = decode(await ask("field_names", RecordQuery(self._paths)), list[str])
        fields = fields_for(words, names, self._vault.fields)
        return bytes(await ask("records", RecordQuery(self._paths, fields, words))) if fields else b""
