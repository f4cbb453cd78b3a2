"""Reads a workspace's files for the gateway, and writes those that it sends.

That is done in the sandbox, so no link that a cell has made can lead out of it.
"""

import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec

from kernel_gateway.kernel import inventory
from kernel_gateway.system.files import open_no_link
from kernel_gateway.system.names import HERE, free_number, is_below, numbered, relative
from kernel_gateway.wire.chores import CHUNK_BYTES, File
from kernel_gateway.wire.files import INCOMING_DRAFT, MAX_FILES, Contents, WantedFile


class FileChangedError(Exception):
    """A file was written to while it was being read."""


def contents(workspace: str, wanted: WantedFile) -> Contents:
    """Returns what `send` would send of a file or a folder, or why it cannot be had."""
    path = os.path.normpath(os.path.join(workspace, wanted.path))
    try:
        if wanted.id:
            path = os.path.join(workspace, inventory.path_of(workspace, wanted.id))
        if not is_below(path, workspace):
            return Contents(refusal="outside")
        if HERE.key(os.path.realpath(path)) != HERE.key(path):
            return Contents(refusal="link")
        if stat.S_ISDIR((status := os.lstat(path)).st_mode):
            return _of_folder(workspace, path)
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return Contents(refusal="missing")
    except OSError:
        return Contents(refusal="unreadable")
    if not _is_readable(path, status):
        return Contents(refusal="unreadable" if stat.S_ISREG(status.st_mode) else "special")
    return Contents(relative(path, workspace), files=[_described(workspace, path, status)])


def send(sink: Any, workspace: str, found: Contents, *, may_grow: bool) -> None:
    """Writes the files' bytes to `sink`, one file after another."""
    for file in found.files:
        path = os.path.join(workspace, file.path)
        with open(path, "rb", buffering=0, opener=open_no_link) as source:
            left = file.size
            while left and (data := source.read(min(left, CHUNK_BYTES))):
                left -= sink.write(data)
            now = _described(workspace, path, os.fstat(source.fileno()))
            if left or (now != file and not (may_grow and now.size > file.size)):
                raise FileChangedError


def encoded(found: Contents) -> bytes:
    """Returns contents as JSON. A name's bytes that are not UTF-8 are written as escapes."""

    def text(path: str) -> str:
        return os.fsencode(path).decode(errors="backslashreplace")

    files = [msgspec.structs.replace(file, path=text(file.path)) for file in found.files]
    folders, left_out = list(map(text, found.empty_folders)), list(map(text, found.left_out))
    return msgspec.json.encode(Contents(text(found.path), found.is_folder, files, folders, left_out, found.refusal))


def write(source: Any, workspace: str, name: str) -> File:
    """Makes a new file at the top of the workspace, whole or not at all. A name that is taken gets a number."""
    draft = os.path.join(workspace, INCOMING_DRAFT)
    try:
        with suppress(FileNotFoundError):
            os.unlink(draft)
        with open(draft, "xb") as file:
            shutil.copyfileobj(source, file, CHUNK_BYTES)
        number = free_number(name := HERE.holdable(name), lambda each: os.path.lexists(os.path.join(workspace, each)))
        os.rename(draft, path := os.path.join(workspace, numbered(name, number)))
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft)
    return _described(workspace, path, os.lstat(path))


def _of_folder(workspace: str, top: str) -> Contents:
    found = Contents(relative(top, workspace), is_folder=True)
    for count, (path, status) in enumerate(_below(top)):
        if count == MAX_FILES:
            return Contents(refusal="too many")
        if status is None:
            found.empty_folders.append(relative(path, workspace))
        elif _is_readable(path, status):
            found.files.append(_described(workspace, path, status))
        else:
            found.left_out.append(relative(path, workspace))
    return found


def _below(top: str) -> Iterator[tuple[str, os.stat_result | None]]:
    """Yields each path below a folder that is not a folder to go into, with its status; None for an empty folder."""
    waiting = [top]
    while waiting:
        if not (names := sorted(os.listdir(folder := waiting.pop()))):
            yield folder, None
        for path in (os.path.join(folder, name) for name in names):
            if stat.S_ISDIR((status := os.lstat(path)).st_mode) and os.access(path, os.R_OK | os.X_OK):
                waiting.append(path)
            else:
                yield path, status


def _is_readable(path: str, status: os.stat_result) -> bool:
    return stat.S_ISREG(status.st_mode) and os.access(path, os.R_OK)


def _described(workspace: str, path: str, status: os.stat_result) -> File:
    return File("", relative(path, workspace), status.st_size, status.st_mtime)
