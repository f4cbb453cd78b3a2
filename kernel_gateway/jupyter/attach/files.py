"""`%put` and `%get`, which copy files between the notebook's folder and its session's workspace, and advice on them."""

import glob
import os
import re
from contextlib import suppress
from pathlib import Path

from kernel_gateway.control import local_files
from kernel_gateway.control.client import Control
from kernel_gateway.control.connection import ControlError
from kernel_gateway.system.names import is_on_disk, relative
from kernel_gateway.system.terminal import command_line, split_words
from kernel_gateway.wire.files import WantedFile

ABOUT_SAVING = "Cells save files in the session's workspace. To copy one beside this notebook, run: %get NAME"

_QUOTED = re.compile(r"""(?=["']([^"'\n]{1,300})["'])""")
_NOT_FOUND = re.compile(r"no such file|not ?found|no files found|does not exist|permission ?denied", re.IGNORECASE)
_SAVES = re.compile(
    r"""\.(?:(?:to|write)_(?:csv|excel|parquet)|savefig|save|write_(?:text|bytes|html))\([^)]|\A\s*%%writefile"""
    r"""|\bopen\([^()\n]*, *(?:mode *= *)?["'][wax]|\bDeno\.write\w*File"""
)
_MAX_CANDIDATES = 200


async def put(control: Control, handle: str, line: str) -> str:
    """Copies the files that a `%put` line names into the workspace, and says what they are called there."""
    if not (words := _words(line)):
        raise ControlError("Name the files to copy into the workspace: %put FILE...")
    paths = [Path(found) for word in map(os.path.expanduser, words) for found in _matches(word)]
    names = [name async for _, name in local_files.put(control, handle, paths)]
    return f"Copied into the workspace: {', '.join(names)}"


async def get(control: Control, handle: str, line: str) -> str:
    """Copies the file or folder that a `%get` line names out of the workspace, and says where it went."""
    if len(words := _words(line)) not in (1, 2):
        raise ControlError("Name a file or folder in the workspace, and if you like where it goes: %get PATH [TARGET]")
    path, target = words[0], os.path.expanduser(words[1]) if words[1:] else "."
    async with control.get(handle, WantedFile(path)) as (downloaded, pieces):
        saved = await local_files.save(pieces, target, downloaded.name)
    left_out = len(downloaded.left_out)  # not named, since their names are not masked
    return f"Saved {relative(str(saved), os.getcwd())}." + f" Left out as links or unreadable: {left_out}." * bool(
        left_out
    )


def saves_a_file(code: str) -> bool:
    return bool(_SAVES.search(code))


def about_missing(code: str, error: str) -> str | None:
    """Says how to copy in the file that an error is about, if it is on the person's disk.

    The kernel words the error, so a file outside the notebook's folder counts only if the code names it.
    """
    if not _NOT_FOUND.search(error):
        return None
    written = [name for name in _QUOTED.findall(code) if os.path.basename(name) in error]
    for name in [*written, *_QUOTED.findall(error)][:_MAX_CANDIDATES]:
        with suppress(OSError, ValueError):
            path = Path(os.path.expanduser(name))
            if (
                is_on_disk(os.path.abspath(path), os.getcwd())
                and path.is_file()
                and (name in written or path.resolve().is_relative_to(Path.cwd()))
            ):
                return (
                    f"{name} is on your disk, but cells see only the session's workspace. To copy it in as "
                    f"{path.name}, run: %put {command_line([name])}"
                )
    return None


def _words(line: str) -> list[str]:
    try:
        return split_words(line, comments=True)
    except ValueError as error:
        raise ControlError(f"The line cannot be read: {error}.") from None


def _matches(word: str) -> list[str]:
    return [word] if os.path.lexists(word) else sorted(glob.glob(word)) or [word]
