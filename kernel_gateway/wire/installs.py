"""The arguments of the `install` operation, and the layout of a session's packages folder."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

SITE = "site-packages"
RECORDS = "records"  # a `Record` for each distribution in SITE, named NAME==VERSION
NODE_MODULES = "node_modules"
LINKS = ".links.json"  # in NODE_MODULES, the links that a gateway on Windows could not make
MADE_FOR = "made-for"  # the name of the system that the packages were chosen for

MAX_NAMES = 200
MAX_NAME_CHARS = 300
_Names = Annotated[tuple[Annotated[str, Meta(max_length=MAX_NAME_CHARS)], ...], Meta(max_length=MAX_NAMES)]


class Import(Struct, frozen=True, tag=True):
    """A cell's import found nothing. `names` are the modules that it may mean, or one npm: or jsr: specifier."""

    names: Annotated[_Names, Meta(min_length=1)]


class Install(Struct, frozen=True, tag=True):
    """A cell asked to install packages, as with `%pip install`."""

    requirements: _Names
    upgrade: bool = False


class Explain(Struct, frozen=True, tag=True):
    """A library needed one of these modules. The reply's value says what to do, and nothing is installed."""

    names: Annotated[_Names, Meta(min_length=1)]


class Clash(Struct, frozen=True, tag=True):
    """New distributions that the kernel cannot fully use.

    Another version was `loaded` by a cell or `preloaded` before the fork, or a loaded library had `missed` them.
    """

    loaded: _Names
    preloaded: _Names
    missed: _Names


InstallRequest = Import | Install | Explain | Clash


class Record(Struct, frozen=True):
    """One unpacked wheel. Paths are relative, with forward slashes."""

    size: int
    files: tuple[str, ...]


def listed_links(node_modules: Path) -> dict[str, str]:
    """Returns the target of each link in LINKS, by the link's path from that folder."""
    with suppress(FileNotFoundError):
        return dict(json.loads((node_modules / LINKS).read_bytes()))
    return {}
