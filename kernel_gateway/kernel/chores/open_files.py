"""Gets what cells have written to open files onto the disk."""

import gc
import io
import os
import stat
import sys
import types
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import Any

from kernel_gateway.kernel.inventory import variables
from kernel_gateway.system.files import open_for_writing
from kernel_gateway.system.names import is_below

# Their files cannot be read until they are closed, though they are not files themselves.
_WRITERS = {
    "zipfile": "ZipFile",
    "tarfile": "TarFile",
    "shelve": "Shelf",
    "dbm.dumb": "_Database",
    "wave": "Wave_write",
    "h5py": "File",
    "pandas": "ExcelWriter HDFStore",
    "pyarrow.lib": "NativeFile _CRecordBatchWriter",
    "pyarrow.parquet": "ParquetWriter",
    "matplotlib.backends.backend_pdf": "PdfPages",
    "xlsxwriter": "Workbook",
}
_WRAPPING_DEPTH = 5
_MAX_REFERENTS = 200
_MAX_NEAR = 1000


def flush_all(workspace: str) -> list[str]:
    """Flushes every open file, and returns the workspace's files that stay incomplete.

    Those are the ones that more than a plain file object is writing.
    """
    files = _outermost_first(_find((io.IOBase, *_writer_types())))
    for file in files:
        with suppress(Exception):
            if isinstance(file, io.IOBase):
                file.flush()
    return _unfinished(files, workspace, with_unknown=True)


def flush_below(path: str) -> list[str]:
    """Flushes the open files if one is or is below that path, and returns the names of those that stay incomplete."""

    if not any(is_below(each, path) for _, each in open_for_writing()):
        return []
    folder = os.path.dirname(path)
    return [name for name in flush_all(folder) if is_below(os.path.join(folder, name), path)]


def flush_held(unsaved: Collection[str], workspace: str) -> list[str]:
    """Flushes the plain files that the `unsaved` variables are or hold, and returns those that stay incomplete.

    That is quick enough for every save, unlike finding all files.
    """
    if not unsaved:
        return []
    values, libraries = variables(), tuple(_writer_types())
    near = _reached([values[name] for name in unsaved if name in values], most=_MAX_NEAR).values()
    files = [each for each in near if issubclass(type(each), (io.IOBase, *libraries))]
    for file in files:
        if _plain_descriptor(file) is not None:
            with suppress(Exception):
                file.flush()
    return _unfinished(files, workspace, with_unknown=any(issubclass(type(file), libraries) for file in files))


def _unfinished(files: list[Any], workspace: str, *, with_unknown: bool) -> list[str]:
    """Lists the workspace's files that a writer among `files` wraps. `with_unknown` adds those that C code holds."""
    descriptors = {id(file): _plain_descriptor(file) for file in files}
    writers = [file for file in files if descriptors[id(file)] is None]
    wrapped = {descriptors.get(each) for each in _reached(writers, descriptors)}
    plain, folder = set(descriptors.values()), os.path.join(os.path.realpath(workspace), "")
    paths = {path for number, path in open_for_writing() if number in wrapped or (with_unknown and number not in plain)}
    return sorted(path.removeprefix(folder) for path in paths if path.startswith(folder))


def close_all(unsaved: Iterable[str]) -> int:
    """Closes all files, and those of the `unsaved` variables that have a `close`. Returns how many were open."""
    values = variables()
    others = [values[name] for name in unsaved if name in values and hasattr(type(values[name]), "close")]
    count = 0
    for file in _outermost_first([*others, *_find((io.IOBase, *_writer_types()))]):
        with suppress(Exception):
            if getattr(file, "closed", None) is not True:
                count += 1
                file.close()
    return count


def _writer_types() -> list[type]:
    found = (
        getattr(sys.modules.get(module), name, None) for module, names in _WRITERS.items() for name in names.split()
    )
    return list(filter(None, found))


def _plain_descriptor(file: Any) -> int | None:
    """Returns the descriptor of a regular file that `open` opened for writing, or None for any other object.

    Flushing anything else could block, or change its bytes.
    """
    with suppress(OSError, ValueError):  # it is closed
        file = file.buffer if type(file) is io.TextIOWrapper else file
        file = file.raw if type(file) in (io.BufferedWriter, io.BufferedRandom) else file
        if type(file) is io.FileIO and file.writable() and stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            return file.fileno()
    return None


def _find(kinds: tuple[type, ...]) -> list[Any]:
    """Finds the objects of those types wherever they are held, apart from the kernel's own and in-memory streams."""
    objects = gc.get_objects()
    wanted = {kind for kind in set(map(type, objects)) if issubclass(kind, kinds)} - {io.StringIO, io.BytesIO}
    own = _reached([sys.__stdout__, sys.__stderr__])
    return [each for each in objects if type(each) in wanted and id(each) not in own]


def _outermost_first(files: list[Any]) -> list[Any]:
    """Sorts files so that each comes before those that it wraps.

    A file that wraps others reaches more of them than any of those does.
    """
    by_id = {id(file): file for file in files}
    return sorted(by_id.values(), key=lambda file: -len(_reached([file], by_id).keys() & by_id.keys()))


def _reached(start: list[Any], files: dict[int, Any] | None = None, most: int = sys.maxsize) -> dict[int, Any]:
    """Returns, by id, the objects within a few references of `start`, up to about `most` of them.

    The count of references starts again at each of `files` that it reaches.
    """
    reached, waiting = {id(each): each for each in start}, [(each, _WRAPPING_DEPTH) for each in start]
    for holder, depth in waiting:
        if len(reached) > most:
            break
        is_long = type(holder) in (list, tuple, dict, set) and len(holder) > _MAX_REFERENTS
        referents = [] if is_long else gc.get_referents(holder)
        for each in referents if depth and len(referents) <= _MAX_REFERENTS else ():
            is_data = not callable(each) or type(each) is types.BuiltinMethodType  # a CSV writer holds only `write`
            if id(each) not in reached and is_data and type(each) is not type(sys):
                reached[id(each)] = each
                waiting.append((each, _WRAPPING_DEPTH if id(each) in (files or ()) else depth - 1))
    return reached
