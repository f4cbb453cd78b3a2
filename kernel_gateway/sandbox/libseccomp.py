"""Imports pyseccomp, also on systems that have no `ldconfig`, which it runs to find its library."""

import ctypes.util
from collections.abc import Iterator
from contextlib import contextmanager

__all__ = ["pyseccomp"]

_FILE_NAMES = {"c": "libc.so.6", "seccomp": "libseccomp.so.2"}


@contextmanager
def _asking_the_loader_first() -> Iterator[None]:
    search = ctypes.util.find_library

    def find_library(name: str) -> str | None:
        try:
            ctypes.CDLL(_FILE_NAMES[name])
        except (KeyError, OSError):
            return search(name)
        return _FILE_NAMES[name]

    ctypes.util.find_library = find_library
    try:
        yield
    finally:
        ctypes.util.find_library = search


with _asking_the_loader_first():
    import pyseccomp  # raises RuntimeError if the library is missing
