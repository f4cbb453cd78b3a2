"""What a session holds: its variables and its workspace."""

import itertools
import os
import sys
import types
from collections.abc import Callable, Iterator, Sized
from contextlib import redirect_stdout, suppress
from typing import Any

from IPython.core.getipython import get_ipython

_MAX_ROWS = 100
_MAX_FILES_COUNTED = 100_000
_SAMPLE = 20
_SAMPLE_DEPTH = 3


def namespace() -> dict[str, Any]:
    shell: Any = get_ipython()
    names: dict[str, Any] = shell.user_ns
    return names


def variables() -> dict[str, Any]:
    """Those that cells have defined."""
    shell: Any = get_ipython()
    hidden = shell.user_ns_hidden
    return {
        name: value
        for name, value in list(shell.user_ns.items())
        if isinstance(name, str) and not name.startswith("__") and not (name in hidden and hidden[name] is value)
    }


def show(workspace: str) -> None:
    with redirect_stdout(sys.__stdout__):
        _show(workspace)


def _show(workspace: str) -> None:
    names = {name: value for name, value in variables().items() if not name.startswith("_")}
    modules = [name for name, value in names.items() if isinstance(value, types.ModuleType)]
    _section(
        "Variables", [name for name in names if name not in modules], lambda name: f"{name}: {_summary(names[name])}"
    )
    if modules:
        print("Modules:", ", ".join(modules))
    _section(f"Workspace {workspace}", sorted(itertools.islice(_files(workspace), _MAX_FILES_COUNTED)))


def _section(title: str, rows: list[str], describe: Callable[[str], str] = str) -> None:
    print(f"{title}:" if rows else f"{title}: none")
    for row in rows[:_MAX_ROWS]:
        print(f"  {describe(row)}")
    if len(rows) > _MAX_ROWS:
        print(f"  and {len(rows) - _MAX_ROWS:,} more")


def _summary(value: Any) -> str:
    parts = [type(value).__name__]
    if not callable(value):
        with suppress(Exception):
            if isinstance(shape := getattr(value, "shape", None), tuple) and shape:
                parts.append("shape " + "x".join(map(str, shape)))
            elif isinstance(value, Sized):
                parts.append(f"length {len(value):,}")
            parts.append(_readable(_estimate(value, _SAMPLE_DEPTH)))
    return ", ".join(parts)


def _estimate(value: Any, depth: int) -> float:
    """Bytes, with a container's items judged by its first few."""
    size = float(max(sys.getsizeof(value), getattr(value, "nbytes", 0)))
    if depth and isinstance(value, list | tuple | set | frozenset | dict) and value:
        sample = list(itertools.islice(value.values() if isinstance(value, dict) else value, _SAMPLE))
        size += len(value) * sum(_estimate(item, depth - 1) for item in sample) / len(sample)
    return size


def _files(workspace: str) -> Iterator[str]:
    for folder, _, names in os.walk(workspace):
        for path in (os.path.join(folder, name) for name in names):
            with suppress(OSError):
                yield f"{os.path.relpath(path, workspace)}, {_readable(os.lstat(path).st_size)}"


def _readable(size: float) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size >= scale:
            return f"{size / scale:.1f} {unit}"
    return f"{size:.0f} bytes"
