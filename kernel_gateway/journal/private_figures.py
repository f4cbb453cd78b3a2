"""The digests of the figures that any session of a state folder has saved with personal data in their text."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from kernel_gateway.errors import JournalError
from kernel_gateway.system.files import private_folder

_MARK_BYTES = 16
_MAX_BYTES = 50_000 * _MARK_BYTES  # of each of the two files


class PrivateFigures:
    """Lets one session recognise a figure that another has delivered. Only the latest are kept."""

    def __init__(self, state_dir: Path) -> None:
        self._latest = state_dir / "tokens" / "figures"
        self._older = self._latest.with_suffix(".old")

    def add(self, digest: str) -> None:
        """Records a figure. Raises JournalError."""
        try:
            private_folder(self._latest.parent)
            with open(self._latest, "ab", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
                file.write(_mark(digest))
                is_full = file.tell() >= _MAX_BYTES
        except OSError as error:
            raise JournalError(f"{self._latest} cannot be written: {error.strerror}.") from None
        if is_full:
            with suppress(OSError):  # another gateway has moved it, or is reading it
                self._latest.replace(self._older)

    def __contains__(self, digest: str) -> bool:
        """Tells whether a figure is on record. Raises JournalError."""
        for path in self._latest, self._older:
            try:
                if _mark(digest) in path.read_bytes():
                    return True
            except FileNotFoundError:
                continue
            except OSError as error:
                raise JournalError(f"{path} cannot be read: {error.strerror}.") from None
        return False


def _mark(digest: str) -> bytes:
    return hashlib.blake2b(digest.encode(errors="replace"), digest_size=_MARK_BYTES).digest()
