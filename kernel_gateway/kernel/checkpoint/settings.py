"""Keeps the collector, and the session's own settings for recursion and warnings, out of a save or a load."""

import gc
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

if sys.platform == "linux":
    import resource

_RECURSION_LIMIT = 5000  # deep enough for real data, and well within the stack whatever a cell has set


@contextmanager
def undisturbed() -> Iterator[None]:
    """Enter it before interrupts are armed, so that none can stop it from putting the settings back."""
    was_collecting, limit, filters = gc.isenabled(), sys.getrecursionlimit(), warnings.filters
    data = resource.getrlimit(resource.RLIMIT_DATA) if sys.platform == "linux" else None
    try:
        gc.disable()
        sys.setrecursionlimit(_RECURSION_LIMIT)
        warnings.filters = [("ignore", None, Warning, None, 0)]
        yield
    finally:
        warnings.filters = [*(added for added in warnings.filters[:-1] if added not in filters), *filters]
        sys.setrecursionlimit(limit)
        if sys.platform == "linux" and data:  # an interrupt can leave `bounded_allocation` unfinished
            resource.setrlimit(resource.RLIMIT_DATA, data)
        if was_collecting:
            gc.enable()
