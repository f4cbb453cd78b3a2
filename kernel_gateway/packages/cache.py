"""The folder that all sessions' packages come from. No kernel can reach it."""

import hashlib
import json
import os
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import anyio

from kernel_gateway.packages.site import read_record
from kernel_gateway.packages.subprocesses import InstallRun
from kernel_gateway.packages.trees import names_in, size_of
from kernel_gateway.wire.erase import erase

FRESH_SECONDS = 3600  # how long an index's answer is used without asking again

_UNUSED_SECONDS = 30 * 86_400
_PRUNE_SECONDS = 60
_MAX_DOWNLOADING_INSTALLS = 4


class PackageCache:
    """The cache of downloaded packages.

    Several gateways may share one: an entry appears and goes by a single rename.
    """

    def __init__(self, folder: Path, max_bytes: int, install_seconds: float) -> None:
        self.downloading = anyio.CapacityLimiter(_MAX_DOWNLOADING_INSTALLS)
        self.folder = folder
        self._max_bytes = max_bytes
        self._busy_seconds = 2 * install_seconds

    def entry(self, name: str, *identity: object) -> Path:
        """Returns where the thing that `identity` describes is kept, if it is. Asking counts as a use."""
        digest = hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:32]
        path = self.folder / "entries" / f"{name[:100]}-{digest}"
        with suppress(FileNotFoundError):
            os.utime(path)
        return path

    @asynccontextmanager
    async def job(self, room: int) -> AsyncIterator[InstallRun]:
        """Yields an `InstallRun` that may add `room` bytes, and erases its scratch folder afterwards."""
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        for name in ("entries", "jobs"):
            (self.folder / name).mkdir(mode=0o700, exist_ok=True)
        folder = Path(tempfile.mkdtemp(dir=self.folder / "jobs"))
        try:
            yield InstallRun(folder, room)
        finally:
            with anyio.CancelScope(shield=True):
                await anyio.to_thread.run_sync(erase, folder)

    def discard(self, entry: Path, job: InstallRun) -> None:
        with suppress(FileNotFoundError):
            entry.rename(job.folder / entry.name)

    def prune(self, job: InstallRun) -> None:
        """Drops what is old, then what is least used until the rest fits. Sessions keep their own links."""
        stamp, now = self.folder / "pruned", time.time()
        if now - _last_used(stamp) < _PRUNE_SECONDS:
            return
        stamp.touch()
        for name in names_in(self.folder / "jobs"):
            if now - _last_used(left := self.folder / "jobs" / name) > self._busy_seconds:
                erase(left)
        entries, total = self.folder / "entries", 0
        for used, entry in sorted(((_last_used(entries / n), entries / n) for n in names_in(entries)), reverse=True):
            total += _size(entry)
            if now - used > _UNUSED_SECONDS or (total > self._max_bytes and now - used > self._busy_seconds):
                self.discard(entry, job)


def _size(entry: Path) -> int:
    try:
        return read_record(entry / "record").size
    except FileNotFoundError:  # not a wheel
        return size_of(entry)


def _last_used(path: Path) -> float:
    try:
        return path.stat().st_mtime
    except FileNotFoundError:
        return 0
