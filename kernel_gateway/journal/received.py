"""The copies that a session keeps of the files that came in, for replay."""

import heapq
import os
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, cast

_DRAFT = "draft-"
_ABANDONED_SECONDS = 86_400


class ReceivedFiles:
    """A folder of copies, by the ids of their arrivals. A copy never changes. Its methods raise OSError."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._by_age: list[tuple[float, str, int]] = []  # a heap of the copies' times, names and sizes
        self._bytes = 0

    def draft(self) -> BinaryIO:
        """Opens a new file, which is erased when it is closed unless it has been kept. It needs no lock."""
        self._folder.mkdir(0o700, exist_ok=True)
        return cast(BinaryIO, tempfile.NamedTemporaryFile(prefix=_DRAFT, dir=self._folder))

    def keep(self, arrival_id: str, file: BinaryIO, max_bytes: int) -> None:
        """Keeps a draft, or another session's copy. The oldest copies go if they take too much room together.

        It lists the folder only once, so the session's lock must be held from then until `forget`.
        """
        self._folder.mkdir(0o700, exist_ok=True)
        os.link(file.name, self._folder / arrival_id)
        for path, status in [(it, it.stat()) for it in ([self._folder / arrival_id] if self._by_age else self._kept())]:
            heapq.heappush(self._by_age, (status.st_mtime, path.name, status.st_size))
            self._bytes += status.st_size
        while self._bytes > max_bytes:
            _, name, size = heapq.heappop(self._by_age)
            self._bytes -= size
            (self._folder / name).unlink(missing_ok=True)

    def forget(self) -> None:
        """Has `keep` list the folder again, which another gateway may change once the session is asleep."""
        self._by_age, self._bytes = [], 0

    def open(self, arrival_id: str) -> BinaryIO:
        return (self._folder / arrival_id).open("rb")

    def share_with(self, fork: "ReceivedFiles") -> None:
        for path in self._kept():
            fork._folder.mkdir(0o700, exist_ok=True)
            os.link(path, fork._folder / path.name)

    def erase(self) -> None:
        for path in self._kept():
            path.unlink()

    def erase_abandoned_drafts(self) -> None:
        """Erases what a gateway was receiving when it was killed. It needs no lock, and raises nothing."""
        for draft in self._folder.glob(f"{_DRAFT}*"):
            with suppress(OSError):
                if draft.stat().st_mtime < time.time() - _ABANDONED_SECONDS:
                    draft.unlink()

    def _kept(self) -> list[Path]:
        return [each for each in self._folder.glob("*") if not each.name.startswith(_DRAFT)]
