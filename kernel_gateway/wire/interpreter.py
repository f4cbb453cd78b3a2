"""The Python that kernels run on, as far as choosing packages for it goes."""

import os
import platform
import site
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct
from packaging.markers import default_environment
from packaging.utils import canonicalize_name

_Word = Annotated[str, Meta(pattern=r"^\w[\w.!+-]*$")]  # the gateway names folders after these


class Distribution(Struct, frozen=True):
    """An installed distribution. `fields` is its METADATA file without the description."""

    version: _Word
    fields: bytes


class System(Struct, frozen=True):
    """What decides which wheels and npm packages work in a Python. `glibc` is empty where there is none."""

    markers: dict[str, str]
    glibc: str
    cache_tag: str

    @property
    def machine(self) -> str:
        return self.markers["platform_machine"]

    @property
    def name(self) -> str:
        """Such as "Python 3.12 on linux-aarch64". Compiled code works only where this is the same."""
        return f"Python {self.markers['python_version']} on {self.markers['sys_platform']}-{self.machine}"


class Interpreter(Struct, frozen=True):
    """A Python's system, and the distributions that it has by their normal names."""

    system: System
    distributions: dict[_Word, Distribution]


def this_system() -> System:
    markers = {name: str(value) for name, value in default_environment().items()}
    library, version = platform.libc_ver() if "musl" not in sysconfig.get_config_var("EXT_SUFFIX") else ("", "")
    return System(markers, version if library == "glibc" else "", sys.implementation.cache_tag)


def this_interpreter() -> Interpreter:
    folders = [entry for entry in sys.path if entry in (*site.getsitepackages(), site.getusersitepackages())]
    return Interpreter(
        this_system(), {name: one for at in reversed(folders) for name, one in distributions_in(Path(at))}
    )


def distributions_in(folder: Path) -> Iterator[tuple[str, Distribution]]:
    with suppress(FileNotFoundError):
        for entry in sorted(os.listdir(folder)):
            name, dash, version = entry.removesuffix(".dist-info").partition("-")
            if dash and entry.endswith(".dist-info") and (file := folder / entry / "METADATA").is_file():
                yield canonicalize_name(name), Distribution(version, file.read_bytes().partition(b"\n\n")[0])
