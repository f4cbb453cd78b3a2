"""The preloaded functions `deliver` and `request_file`, with which files go to the user and come from them."""

import base64
import mimetypes
import os
import shutil
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from kernel_gateway.kernel.channel import Channel, ToolError
from kernel_gateway.kernel.chores import open_files
from kernel_gateway.kernel.proxy import Preloaded, request
from kernel_gateway.system.names import is_below, relative

_Path = str | os.PathLike[str]

_COPIES = ".delivering"
_MAX_DEPTH = 4
_copying = threading.Lock()


class _InWorkspace(Preloaded):
    def __init__(self, channel: Channel) -> None:
        super().__init__(channel)
        self._workspace = os.path.realpath(os.environ["PWD"])


class Deliver(_InWorkspace):
    """deliver(path, name=None): hand a workspace file, or a folder as a zip, to the user. Returns where it went.

    In place of a path, it takes bytes, or a tool's result that holds one image or file.
    """

    _preloaded_as = "deliver"

    def __call__(self, path: _Path | bytes | list[Any] | dict[str, Any], name: str | None = None) -> str:
        if not isinstance(path, str | os.PathLike):
            own_name, data = _as_file(path)
            with tempfile.TemporaryDirectory() as folder:
                (file := Path(folder, own_name)).write_bytes(data)
                return self(file, name)
        if not os.fspath(path):
            raise ToolError("Nothing was delivered: the path is empty.")
        if unfinished := open_files.flush_below(whole := os.path.abspath(os.path.expanduser(path))):
            raise ToolError(f"Nothing was delivered: {unfinished[0]} is still being written. Close its writer first.")
        if is_below(whole, self._workspace):
            return self._ask(path=relative(whole, self._workspace), name=name)
        temp = os.environ.get("TMPDIR") or tempfile.gettempdir()
        if not is_below(whole, temp):
            temp = os.path.realpath(temp)  # on macOS, /tmp is a link
        if not (is_below(whole, temp) and os.path.lexists(whole)):
            return self._ask(path=whole, name=name)
        with _copying, self._copied_in(whole) as copy:  # only this kernel sees its temp folder
            return self._ask(path=copy, name=name, given=relative(whole, temp))

    def _ask(self, **arguments: str | None) -> str:
        location: str = request(self._channel, "deliver", **arguments)
        return location

    @contextmanager
    def _copied_in(self, path: str) -> Iterator[str]:
        """Gives the path, from the workspace, of a copy that lasts for the block."""
        folder = os.path.join(self._workspace, _COPIES)
        try:
            copy = os.path.join(folder, os.path.basename(path))
            try:
                os.makedirs(folder, exist_ok=True)
                if os.path.isdir(path) and not os.path.islink(path):
                    shutil.copytree(path, copy, symlinks=True)
                else:
                    shutil.copy2(path, copy, follow_symlinks=False)
            except OSError as error:
                raise ToolError(f"{path} was not delivered: it has to be copied to the workspace ({error}).") from None
            yield relative(copy, self._workspace)
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def _as_file(value: object) -> tuple[str, bytes]:
    """Returns a name for some bytes, or for the one image or file in a tool's result, and its contents."""
    if isinstance(value, bytes | bytearray):
        return "file", bytes(value)
    match list(_binary_blocks(value, _MAX_DEPTH)):
        case [(mime, data)]:
            stem = mime.partition("/")[0] if mime.startswith(("image/", "audio/")) else "file"
            return stem + (mimetypes.guess_extension(mime) or ""), base64.b64decode(data)
        case []:
            raise TypeError(f"deliver takes a path, not a {type(value).__name__}. Write the file first.")
        case blocks:
            raise TypeError(f"This result holds {len(blocks)} images or files. Deliver each of its blocks by itself.")


def _binary_blocks(value: object, depth: int) -> Iterator[tuple[str, str]]:
    """Yields the type and the base64 of each image, sound or binary resource in a tool's result."""
    match value:
        case {"mimeType": str(mime), "data": str(data)} | {"mimeType": str(mime), "blob": str(data)}:
            yield mime, data
        case list() | dict() if depth:
            for item in value.values() if isinstance(value, dict) else value:
                yield from _binary_blocks(item, depth - 1)


class RequestFile(_InWorkspace):
    """request_file(path): ask the user for a file on their disk. Returns the path of its copy in the workspace."""

    _preloaded_as = "request_file"

    def __call__(self, path: _Path) -> str:
        name: str = request(self._channel, "request_file", path=os.fspath(path))
        return relative(os.path.join(self._workspace, name), os.getcwd())
