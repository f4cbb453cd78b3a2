"""The names that `serve --session` gives to sessions. Each is a small file that holds a handle."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from kernel_gateway.errors import JournalError
from kernel_gateway.system.files import private_folder, replace

FOLDER = "names"

_LOCK_SECONDS = 10


class SessionNames:
    """Maps names to handles, for all the gateways that share a state folder."""

    def __init__(self, state_dir: Path) -> None:
        self._folder = state_dir / FOLDER

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps other gateways from changing any name during the block, so that two never start one session each."""
        try:
            private_folder(self._folder)
            with FileLock(self._folder / "lock", _LOCK_SECONDS, mode=0o600, fallback_to_soft=False):
                yield
        except OSError as error:
            raise JournalError(f"Cannot use the sessions' names in {self._folder}: {error.strerror or error}") from None

    def handle(self, name: str) -> str | None:
        with suppress(FileNotFoundError):
            return self._file(name).read_text("utf-8", "replace")
        return None

    def assign(self, name: str, handle: str) -> None:
        (draft := self._folder / "draft").write_text(handle, "utf-8")
        replace(draft, self._file(name))

    def sweep(self, exists: Callable[[str], bool]) -> None:
        """Removes the names of sessions that are gone."""
        for file in self._folder.glob("*.name"):
            with suppress(JournalError), self.locked():
                if not exists(file.read_text("utf-8", "replace")):
                    file.unlink()

    def _file(self, name: str) -> Path:
        return self._folder / f"{hashlib.sha256(name.encode(errors='surrogateescape')).hexdigest()[:32]}.name"
