"""Gets what cells have written to open files onto the disk."""

import gc
import io
import sys
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from kernel_gateway.kernel.inventory import variables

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


def flush_all() -> None:
    for file in _outermost_first(_find((io.IOBase,))):
        with suppress(Exception):
            file.flush()


def close_all(unsaved: Iterable[str]) -> int:
    """Closes all files, and those of the `unsaved` variables that have a `close`. Returns how many were open."""
    found = (
        getattr(sys.modules.get(module), name, None) for module, names in _WRITERS.items() for name in names.split()
    )
    values = variables()
    others = [values[name] for name in unsaved if name in values and hasattr(type(values[name]), "close")]
    count = 0
    for file in _outermost_first([*others, *_find((io.IOBase, *filter(None, found)))]):
        with suppress(Exception):
            if getattr(file, "closed", None) is not True:
                count += 1
                file.close()
    return count


def _find(kinds: tuple[type, ...]) -> list[Any]:
    """Wherever they are held, but not the kernel's own streams."""
    objects = gc.get_objects()
    wanted = {kind for kind in set(map(type, objects)) if issubclass(kind, kinds)} - {io.StringIO, io.BytesIO}
    own = _reached([sys.__stdout__, sys.__stderr__])
    return [each for each in objects if type(each) in wanted and id(each) not in own]


def _outermost_first(files: list[Any]) -> list[Any]:
    """A file that wraps others reaches more of them than any of those does."""
    by_id = {id(file): file for file in files}
    return sorted(by_id.values(), key=lambda file: -len(_reached([file], by_id) & by_id.keys()))


def _reached(start: list[Any], files: dict[int, Any] | None = None) -> set[int]:
    """The ids of the objects near `start`, and near any of `files` that are among those."""
    reached, waiting = set(map(id, start)), [(each, _WRAPPING_DEPTH) for each in start]
    for holder, depth in waiting:
        referents = gc.get_referents(holder)
        for each in referents if depth and len(referents) <= _MAX_REFERENTS else ():
            if id(each) not in reached and not callable(each) and type(each) is not type(sys):
                reached.add(id(each))
                waiting.append((each, _WRAPPING_DEPTH if id(each) in (files or ()) else depth - 1))
    return reached
