"""The copies that a session keeps of the files that came in, for replay."""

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

    def draft(self) -> BinaryIO:
        """Opens a new file, which is erased when it is closed unless it has been kept. It needs no lock."""
        self._folder.mkdir(0o700, exist_ok=True)
        return cast(BinaryIO, tempfile.NamedTemporaryFile(prefix=_DRAFT, dir=self._folder))

    def keep(self, arrival_id: str, file: BinaryIO, max_bytes: int) -> None:
        """Keeps a draft, or another session's copy. The oldest copies go if they take too much room together."""
        self._folder.mkdir(0o700, exist_ok=True)
        os.link(file.name, self._folder / arrival_id)
        for status, path in sorted(((each.stat(), each) for each in self._kept()), key=lambda it: -it[0].st_mtime):
            if (max_bytes := max_bytes - status.st_size) < 0:
                path.unlink()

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
