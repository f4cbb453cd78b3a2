"""Running uv, Deno and the bytecode compiler, within bounds."""

import re
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import anyio
import psutil

from kernel_gateway.packages.errors import PackageError, TooLarge
from kernel_gateway.packages.trees import size_of
from kernel_gateway.system.processes import APART, COUNTS_WRITING, signal_group

_WATCH_SECONDS = 0.1
_MAX_MEMORY_BYTES = 4 * 2**30
_MAX_OUTPUT_BYTES = 2**20
_MAX_REASON_CHARS = 1500
_METADATA_BYTES = 64 * 2**20  # what programs write besides the packages
_URL = re.compile(
    r"\b([a-z][a-z+]*://)(?:[^\s/]*@)?((?:[\w.-]+|\[[\w:]+\])(?::\d+)?(?![\w.:-]))?[^\s`\"]*(?<![).,'])", re.IGNORECASE
)
_WHEEL = re.compile(r"/[\w.+!%-]+\.whl\b")


class InstallRun:
    """The programs of one install, which share a scratch folder and the room that the session has left."""

    def __init__(self, folder: Path, room: int) -> None:
        self.folder = folder
        self.room = room
        self._written: dict[int | Path, int] = {}  # by process, or else by folder
        self._sizes_before: dict[Path, int] = {}

    async def run(
        self,
        command: Sequence[str | Path],
        environment: Mapping[str, str],
        *,
        check: bool = True,
        cache: Path | None = None,
    ) -> str:
        """Runs a program, and returns what it printed. However this ends, the program and its children have ended.

        `cache` is where it downloads to, if that is not the scratch folder.
        """
        if not COUNTS_WRITING:
            await self._measure(cache or self.folder)
        with tempfile.TemporaryFile(dir=self.folder) as output:
            process = await anyio.open_process(
                command,
                cwd=self.folder,
                env={**environment, "NO_COLOR": "1", "RUST_BACKTRACE": "0"},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                **APART,
            )
            try:
                while process.returncode is None:
                    with anyio.move_on_after(_WATCH_SECONDS):
                        await process.wait()
                    if process.returncode is None:
                        await self._watch(process.pid, cache or self.folder)
            finally:
                if process.returncode is None:
                    signal_group(process.pid, kill=True)
                with anyio.CancelScope(shield=True):
                    await process.aclose()
            output.seek(0)
            text = output.read(_MAX_OUTPUT_BYTES).decode(errors="replace")
        if check and process.returncode:
            raise PackageError(reason(text) or f"{Path(command[0]).name} ended with code {process.returncode}.")
        return text

    async def _watch(self, pid: int, folder: Path) -> None:
        """Stops a download or an archive that has no end. The exact size is checked afterwards."""
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            if sum(one.memory_info().rss for one in (process, *process.children(recursive=True))) > _MAX_MEMORY_BYTES:
                raise PackageError(f"Installing took more than {_MAX_MEMORY_BYTES >> 30} GB of memory.")
            if COUNTS_WRITING:
                self._written[pid] = process.io_counters().write_chars
            else:
                await self._measure(folder)
        if sum(self._written.values()) > self.room + _METADATA_BYTES:
            raise TooLarge

    async def _measure(self, folder: Path) -> None:
        """Notes how much a folder has grown. It counts half, since a file may be both in a cache and linked from it."""
        with suppress(PermissionError):  # Windows refuses to list a folder that is being deleted
            size = await anyio.to_thread.run_sync(size_of, folder, abandon_on_cancel=True)
            self._written[folder] = (size - self._sizes_before.setdefault(folder, size)) // 2


def reason(output: str) -> str:
    """Returns the error in a program's output, on one line and with no secret from a URL."""
    start = re.search(r"^\s*(error\b|\N{MULTIPLICATION SIGN})", output, re.MULTILINE | re.IGNORECASE)
    text = _URL.sub(_without_secrets, output[start.start() if start else 0 :])
    text = re.sub(r"\n\s*hint: Wheels are required.*", "", text)  # it names a flag that nobody here can change
    text = re.sub(r"\s*\n\s*(cause|Caused by):", ":", text)
    text = re.sub(r"[\s\u2500-\u25ff\N{MULTIPLICATION SIGN}]+", " ", text).strip().removeprefix("error: ")
    return text if len(text) <= _MAX_REASON_CHARS else f"{text[:_MAX_REASON_CHARS].rpartition(' ')[0]} ..."


def _without_secrets(url: re.Match[str]) -> str:
    """Cuts a URL down to its host and a wheel's name, since a token can be in its login, path or query."""
    wheel = _WHEEL.search(url[0].partition("?")[0], url.end(1) - url.start())
    return f"{url[1]}{url[2] or '...'}{f'/...{wheel[0]}' if wheel else ''}"
