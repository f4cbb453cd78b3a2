"""Keeps the collector, and the session's own settings for recursion and warnings, out of a save or a load."""

import gc
import re
import sys
import warnings
from typing import Any

if sys.platform == "linux":
    import resource

IGNORE_ALL = "ignore", re.compile("(?#equal to no filter of a cell's)"), Warning, None, 0

_RECURSION_LIMIT = 5000  # deep enough for real data, and well within the stack whatever a cell has set


class Undisturbed:
    """A block to save or load in. Enter it before interrupts are armed, so that none can stop it from ending."""

    def __init__(self) -> None:
        self.recursion_limit = sys.getrecursionlimit()  # the session's own

    def set_recursion_limit(self, limit: int) -> None:
        """Sets the session's recursion limit, which takes effect when the block ends."""
        self.recursion_limit = limit

    def __enter__(self) -> None:
        self._was_collecting, self.recursion_limit = gc.isenabled(), sys.getrecursionlimit()
        self._data = resource.getrlimit(resource.RLIMIT_DATA) if sys.platform == "linux" else None
        self._is_outermost = IGNORE_ALL not in warnings.filters  # loading can import a module of the workspace
        gc.disable()
        sys.setrecursionlimit(_RECURSION_LIMIT)
        if self._is_outermost:
            filters: Any = warnings.filters
            filters.insert(0, IGNORE_ALL)

    def __exit__(self, *_: object) -> None:
        if self._is_outermost:
            filters: Any = warnings.filters
            filters[:] = [it for it in filters if it is not IGNORE_ALL]
        sys.setrecursionlimit(self.recursion_limit)
        if sys.platform == "linux" and self._data:  # an interrupt can leave `bounded_allocation` unfinished
            resource.setrlimit(resource.RLIMIT_DATA, self._data)
        if self._was_collecting:
            gc.enable()
