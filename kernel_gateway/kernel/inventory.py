"""What a session holds: its variables and its workspace."""

import hashlib
import itertools
import os
import stat
import sys
import types
from collections.abc import Callable, Iterator, Sized
from contextlib import redirect_stdout, suppress
from typing import Any

from IPython.core.getipython import get_ipython

from kernel_gateway.system.names import relative
from kernel_gateway.wire.chores import File, Rows
from kernel_gateway.wire.files import INCOMING_DRAFT, readable_size

_MAX_ROWS = 100
_MAX_FILES = 2000  # for an operator
_MAX_FILES_COUNTED = 100_000
_BLOCK_BYTES = 4096
_SAMPLE = 20
_SAMPLE_DEPTH = 3
_PYTHONS_OWN = {"__builtins__", "__builtin__", "__doc__", "__warningregistry__", "__annotations__"}


def namespace() -> dict[str, Any]:
    shell: Any = get_ipython()
    names: dict[str, Any] = shell.user_ns
    return names


def imported_from() -> set[str]:
    """Returns the modules that cells have named in `from ... import`."""
    shell: Any = get_ipython()
    modules: set[str] = shell.imported_from
    return modules


def variables() -> dict[str, Any]:
    """Returns the variables that cells have defined."""
    shell: Any = get_ipython()
    hidden = shell.user_ns_hidden
    return {
        name: value
        for name, value in list(shell.user_ns.items())
        if isinstance(name, str) and name not in _PYTHONS_OWN and not (name in hidden and hidden[name] is value)
    }


def file_rows(workspace: str) -> Rows[File]:
    found = itertools.islice(_walk(workspace), _MAX_FILES_COUNTED)
    files = [(path, status) for path, status in found if stat.S_ISREG(status.st_mode)]
    files.sort(key=lambda pair: (pair[0].count("/"), pair[0]))
    rows = [File(_file_id(path), path, status.st_size, status.st_mtime) for path, status in files[:_MAX_FILES]]
    return Rows(rows, len(files) - len(rows))


def path_of(workspace: str, file_id: str) -> str:
    """Returns the path of a file that `file_rows` listed."""
    for path, _ in _walk(workspace):
        if _file_id(path) == file_id:
            return path
    raise FileNotFoundError


def bytes_used(workspace: str) -> int:
    """Returns about what the disk limit counts of the workspace."""
    return sum(max(status.st_size, _BLOCK_BYTES) for path, status in _walk(workspace) if path != INCOMING_DRAFT)


def show(workspace: str) -> None:
    """Prints a summary of the variables and of the workspace's files."""
    with redirect_stdout(sys.__stdout__):
        _show(workspace)


def _show(workspace: str) -> None:
    names = public()
    modules = [name for name, value in names.items() if isinstance(value, types.ModuleType)]
    _section(
        "Variables", [name for name in names if name not in modules], lambda name: f"{name}: {_summary(names[name])}"
    )
    if modules:
        print("Modules:", ", ".join(modules))
    _section(f"Workspace {workspace}", sorted(itertools.islice(_files(workspace), _MAX_FILES_COUNTED)))


def public() -> dict[str, Any]:
    return {name: value for name, value in variables().items() if not name.startswith("_")}


def _section(title: str, rows: list[str], describe: Callable[[str], str] = str) -> None:
    print(f"{title}:" if rows else f"{title}: none")
    for row in rows[:_MAX_ROWS]:
        print(f"  {describe(row)}")
    if len(rows) > _MAX_ROWS:
        print(f"  and {len(rows) - _MAX_ROWS:,} more")


def _summary(value: Any) -> str:
    shape, size = measure(value)
    return ", ".join(filter(None, [type(value).__name__, shape, None if size is None else readable_size(size)]))


def measure(value: Any) -> tuple[str, int | None]:
    """Returns a value's shape or length in words, and about how many bytes it takes."""
    extent, size = "", None
    if not callable(value) and not isinstance(value, types.ModuleType):
        with suppress(Exception):
            if isinstance(shape := getattr(value, "shape", None), tuple) and shape:
                extent = "shape " + "x".join(map(str, shape))
            elif isinstance(value, Sized):
                extent = f"length {len(value):,}"
            size = round(_estimate(value, _SAMPLE_DEPTH))
    return extent, size


def _estimate(value: Any, depth: int) -> float:
    """Estimates a value's size in bytes, judging a container's items by its first few."""
    size = float(max(sys.getsizeof(value), getattr(value, "nbytes", 0)))
    if depth and isinstance(value, list | tuple | set | frozenset | dict) and value:
        sample = list(itertools.islice(value.values() if isinstance(value, dict) else value, _SAMPLE))
        size += len(value) * sum(_estimate(item, depth - 1) for item in sample) / len(sample)
    return size


def _files(workspace: str) -> Iterator[str]:
    return (f"{path}, {readable_size(status.st_size)}" for path, status in _walk(workspace))


def _walk(workspace: str) -> Iterator[tuple[str, os.stat_result]]:
    for folder, _, names in os.walk(workspace):
        start = "" if folder == workspace else f"{relative(folder, workspace)}/"
        for name in names:
            with suppress(OSError):
                yield start + name, os.lstat(f"{folder}/{name}")


def _file_id(path: str) -> str:
    return hashlib.sha256(os.fsencode(path)).hexdigest()[:32]
