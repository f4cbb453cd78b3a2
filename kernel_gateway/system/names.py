"""Which names this system's disks can hold, and which they take for the same."""

import itertools
import os
import re
import sys
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass

_WINDOWS_REFUSES = re.compile(r'[\x00-\x1f<>:"|?*\\]|[. ]$')
_WINDOWS_DEVICES = re.compile(r"(?:con|prn|aux|nul|conin\$|conout\$|(?:com|lpt)[0-9¹²³]) *(?:\.|$)", re.IGNORECASE)
_NOT_UTF8 = re.compile(r"[\ud800-\udfff]")


@dataclass(frozen=True)
class NameRules:
    """One system's rules for a name, which is one step of a path."""

    is_windows: bool = False
    ignores_case: bool = False  # as a disk does by default on Windows and macOS

    def holdable(self, name: str) -> str:
        """Returns the name, or one like it if the system would refuse it or take it for something else."""
        if self.ignores_case:
            name = _NOT_UTF8.sub("_", name)
        if self.is_windows:
            name = "_" * bool(_WINDOWS_DEVICES.match(name)) + _WINDOWS_REFUSES.sub("_", name)
        return name

    def key(self, name: str) -> str:
        """Returns a text that is equal for names that could mean the same file."""
        return (
            unicodedata.normalize("NFD", unicodedata.normalize("NFD", name).casefold()) if self.ignores_case else name
        )


LINUX, MAC, WINDOWS = NameRules(), NameRules(ignores_case=True), NameRules(is_windows=True, ignores_case=True)
HERE = {"darwin": MAC, "win32": WINDOWS}.get(sys.platform, LINUX)


class HoldableTree:
    """Gives each path of a tree one that a system can hold, and that no other path of the tree has there."""

    def __init__(self, rules: NameRules = HERE, rename: Callable[[str], str] = str) -> None:
        """`rename` is applied to each name first."""
        self._rules = rules
        self._rename = rename
        self._given: dict[tuple[str, str], str] = {}  # by the new folder and the old name
        self._taken: set[str] = set()

    def path_for(self, path: str) -> str:
        """Takes and returns a relative path with forward slashes. The same path always gets the same answer."""
        new = ""
        for name in path.split("/"):
            if (new, name) not in self._given:
                paths = (f"{new}/{each}" for each in numbered(self._rules.holdable(self._rename(name))))
                self._given[new, name] = next(each for each in paths if self._rules.key(each) not in self._taken)
                self._taken.add(self._rules.key(self._given[new, name]))
            new = self._given[new, name]
        return new[1:]


def numbered(name: str) -> Iterator[str]:
    """Yields a file's name, and then the names to try if that is taken: `report (2).csv`, and so on."""
    stem, suffix = os.path.splitext(name)
    if stem.endswith(".tar"):
        stem, suffix = stem[:-4], f".tar{suffix}"
    yield name
    yield from (f"{stem} ({number}){suffix}" for number in itertools.count(2))


def relative(path: str, start: str) -> str:
    """Returns the way from a folder to a path, with forward slashes. To another drive, that is the whole path."""
    try:
        return os.path.relpath(path, start).replace(os.sep, "/")
    except ValueError:
        return path


def is_below(path: str, folder: str) -> bool:
    """Tells whether one absolute path is, or is below, another. It goes by their names alone."""
    whole, start = (HERE.key(os.path.join(os.path.normpath(each), "")) for each in (path, folder))
    return whole.startswith(start)


def is_on_disk(path: str, share: str = "") -> bool:
    """Tells, without touching it, whether an absolute path is of a file on a drive, or on the share of `share`.

    On Windows, merely looking at another path can open a device, or sign in to any host that the path names.
    """
    if sys.platform != "win32":
        return True
    drive, rest = os.path.splitdrive(os.path.normpath(path))
    is_known = re.fullmatch("[A-Za-z]:", drive) or (drive and drive.lower() == os.path.splitdrive(share)[0].lower())
    return bool(is_known) and all(WINDOWS.holdable(name) == name for name in rest.split(os.sep))
