"""The operator's end of copying files: reading those that go into a workspace, and saving one that comes out."""

import os
import stat
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path

from kernel_gateway.control.client import Control
from kernel_gateway.errors import FileError
from kernel_gateway.sessions.files.destinations import claim
from kernel_gateway.sessions.files.names import safe_name
from kernel_gateway.system import downloads, files


async def put(control: Control, handle: str, paths: list[Path]) -> AsyncIterator[tuple[str, str]]:
    """Copies files into a workspace. Yields each one's path, and the name that it got there."""
    for path in paths:  # first, so that a mistake in the last name does not leave half of them copied
        if not path.exists() or path.is_dir():
            why = "it is a folder. Name its files, or zip it" if path.is_dir() else "there is no such file"
            raise FileError(f"Nothing was copied, because of {path}: {why}.")
    for path in paths:
        with path.open("rb", buffering=0) as file:
            status = os.fstat(file.fileno())
            size = status.st_size if stat.S_ISREG(status.st_mode) else None
            name = await control.put(handle, _as_text(path.name).replace("\\", "_"), file, size)
        yield _as_text(str(path)), name


async def save(pieces: AsyncIterator[bytes], output: str, name: str) -> Path:
    """Writes a file whole or not at all. In a folder it replaces nothing, since a cell chose its name."""
    target = Path(os.path.realpath(output))
    is_folder = target.is_dir() or output.endswith(("/", os.sep))
    try:
        if target.exists() and not (is_folder or target.is_file()):  # such as a pipe
            with target.open("wb") as stream:
                async for piece in pieces:
                    stream.write(piece)
            return target
        with tempfile.TemporaryDirectory(prefix=".get-", dir=target if is_folder else target.parent) as folder:
            (draft := Path(folder, "draft")).touch(0o600)
            with draft.open("wb") as file:
                async for piece in pieces:
                    file.write(piece)
            is_marked = downloads.mark(draft)
            path = claim(target, safe_name(name, is_marked=is_marked))[0] if is_folder else target
            return files.replace(draft, path)
    except OSError as error:
        raise FileError(f"Cannot write to {output}: {error.strerror}.") from None


def _as_text(name: str) -> str:
    return os.fsencode(name).decode(errors="replace")
