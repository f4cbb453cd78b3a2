"""Finds the paths in a `per_caller` server's settings through which its callers' processes would share data."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from kernel_gateway.config.servers import Listed
from kernel_gateway.config.variables import expand, expand_path

_FILE_URL = re.compile(r"\b(?:(?:sqlite|duckdb)[\w+]*:///|file:(?://)?)")
_OTHER_URL = re.compile(r"\w+://\S*")
_SEPARATOR = re.compile(r"[=,;?]|(?<!\b[A-Za-z]):")  # not a drive's colon
_PROGRAM_SUFFIXES = (".py", ".pyz", ".js", ".mjs", ".cjs", ".ts", ".jar", ".dll", ".exe", ".sh", ".rb", ".php", ".whl")
_PROGRAM_VARIABLES = re.compile(r"(PYTHON|NODE_|CLASS|LD_LIBRARY_)?PATH|VIRTUAL_ENV|JAVA_HOME|.*(CERT|CA_BUNDLE).*")


def unlisted_shared_path(server: Listed) -> str | None:
    """Returns the setting that names a path which all callers' processes could write, unless `shared_paths` has it.

    `server` has one caller's home, and only the variables that all callers get.
    """
    assert server.home is not None
    own = [server.home.resolve(), *(Path(expand_path(server, path)).resolve() for path in server.shared_paths)]
    expanded = expand(server)
    cwd = Path(expanded.cwd or server.home)
    places = {"cwd": [cwd]}
    for number, value in enumerate(expanded.args, 1):
        places[f"argument number {number}"] = list(_paths_in(value, cwd))
    for name, value in expanded.env.items():
        if not _PROGRAM_VARIABLES.fullmatch(name):
            places[f"variable {name}"] = list(_paths_in(value, cwd))
    for setting, paths in places.items():
        for path in map(Path, map(os.path.realpath, paths)):
            if not any(map(path.is_relative_to, own)) and _can_hold_data(path):
                return setting
    return None


def _paths_in(value: str, cwd: Path) -> Iterator[Path]:
    """Yields the paths in a value such as `--db=/srv/a.db`. A relative one counts only if it can lead out of `cwd`."""
    for part in _SEPARATOR.split(_OTHER_URL.sub("", _FILE_URL.sub("", value))):
        if "\0" not in part and (os.path.isabs(part) or ".." in Path(part).parts):
            yield cwd / part


def _can_hold_data(path: Path) -> bool:
    """Tells whether this user could write a folder, or a file that is no program, at that path."""
    if os.path.isfile(path):
        return os.access(path, os.W_OK) and path.suffix.lower() not in _PROGRAM_SUFFIXES
    nearest = next((each for each in (path, *path.parents) if os.path.exists(each)), path)
    if nearest != path and nearest == nearest.parent:  # such as /api, or a path in a container
        return False
    return os.path.isdir(nearest) and os.access(nearest, os.W_OK)
