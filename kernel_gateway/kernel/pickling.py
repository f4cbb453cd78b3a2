"""Saves and loads compiled code. Checkpoints refer to `restore_code` by name, so it is part of the stored format."""

import importlib.util
import linecache
import marshal
import pickle
import types
from typing import Any


def reduce_code(code: types.CodeType) -> Any:
    source = linecache.cache.get(code.co_filename) if code.co_filename.startswith("<") else None
    # Later versions of the format note which objects have other holders, which changes while the code stays the same.
    return restore_code, (importlib.util.MAGIC_NUMBER, marshal.dumps(code, 2), source)


def restore_code(magic: bytes, code: bytes, source: Any) -> Any:
    if magic != importlib.util.MAGIC_NUMBER:
        raise pickle.UnpicklingError("compiled by another version of Python")
    restored = marshal.loads(code)
    if source is not None:  # for tracebacks, and for saving the function as a skill
        linecache.cache[restored.co_filename] = source
    return restored
