"""The preloaded functions `deliver` and `request_file`, with which files go to the user and come from them."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from kernel_gateway.kernel.channel import Channel, ToolError
from kernel_gateway.kernel.chores import open_files
from kernel_gateway.kernel.proxy import Preloaded, request

_Path = str | os.PathLike[str]


class _InWorkspace(Preloaded):
    def __init__(self, channel: Channel) -> None:
        super().__init__(channel)
        self._workspace = os.path.realpath(os.environ["PWD"])


class Deliver(_InWorkspace):
    """deliver(path, name=None): hand a workspace file, or a folder as a zip, to the user. Returns where it went."""

    _preloaded_as = "deliver"

    def __call__(self, path: _Path, name: str | None = None) -> str:
        if not isinstance(path, str | os.PathLike):
            raise TypeError(f"deliver takes a path, not a {type(path).__name__}. Write the file first.")
        if not os.fspath(path):
            raise ToolError("Nothing was delivered: the path is empty.")
        if unfinished := open_files.flush_below(whole := os.path.abspath(os.path.expanduser(path))):
            raise ToolError(f"Nothing was delivered: {unfinished[0]} is still being written. Close its writer first.")
        with self._in_workspace(whole) as inside:
            location: str = request(self._channel, "deliver", path=inside, name=name)
        return location

    @contextmanager
    def _in_workspace(self, path: str) -> Iterator[str]:
        """Gives a path as from the workspace. What is in the temp folder, which only this kernel sees, is copied."""
        inside, temp = os.path.relpath(path, self._workspace), os.path.join(tempfile.gettempdir(), "")
        if inside.split(os.sep)[0] != os.pardir or not (path.startswith(temp) and os.path.lexists(path)):
            yield inside
            return
        name = os.path.relpath(path, temp)  # the same when the cell is replayed
        folder = os.path.join(self._workspace, f".deliver-{hashlib.sha256(os.fsencode(name)).hexdigest()[:8]}")
        os.makedirs(folder, exist_ok=True)
        try:
            copy = os.path.join(folder, os.path.basename(path))
            if os.path.isdir(path) and not os.path.islink(path):
                shutil.copytree(path, copy, symlinks=True)
            else:
                shutil.copy2(path, copy, follow_symlinks=False)
            yield os.path.relpath(copy, self._workspace)
        finally:
            shutil.rmtree(folder, ignore_errors=True)


class RequestFile(_InWorkspace):
    """request_file(path): ask the user for a file on their disk. Returns the path of its copy in the workspace."""

    _preloaded_as = "request_file"

    def __call__(self, path: _Path) -> str:
        name: str = request(self._channel, "request_file", path=os.fspath(path))
        return os.path.relpath(os.path.join(self._workspace, name))
