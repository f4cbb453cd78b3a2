"""Which names this system's disks can hold, and which they take for the same."""

import os
import re
import sys
import unicodedata
from collections.abc import Callable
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
                self._given[new, name] = self._take(new, self._rules.holdable(self._rename(name)))
            new = self._given[new, name]
        return new[1:]

    def _take(self, folder: str, name: str) -> str:
        number = free_number(name, lambda each: self._rules.key(f"{folder}/{each}") in self._taken)
        self._taken.add(self._rules.key(path := f"{folder}/{numbered(name, number)}"))
        return path


def numbered(name: str, number: int) -> str:
    """Returns a file's name with a number, as in `report (2).csv`. Number 1 is the name itself."""
    stem, suffix = os.path.splitext(name)
    if stem.endswith(".tar"):
        stem, suffix = stem[:-4], f".tar{suffix}"
    return name if number == 1 else f"{stem} ({number}){suffix}"


def free_number(name: str, is_taken: Callable[[str], bool]) -> int:
    """Returns a number with which a name is free: 1, or else one that follows a taken one.

    It doubles and then halves its steps, so that a thousand files of one name cost twenty looks.
    """
    taken, free = 0, 1
    while is_taken(numbered(name, free)):
        taken, free = free, 2 * free
    while (middle := (taken + free) // 2) > taken:
        taken, free = (middle, free) if is_taken(numbered(name, middle)) else (taken, middle)
    return free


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
