"""Removes a folder that a cell has written to. The gateway and the warden both have to."""

import os
import shutil
from contextlib import suppress

from kernel_gateway.system.files import remove_stubborn_tree


def erase(folder: str | os.PathLike[str]) -> None:
    """Removes a folder and all that is in it, following no link. No confined process may still be running in it."""
    with suppress(RecursionError):
        shutil.rmtree(folder, ignore_errors=True)
    if os.path.lexists(folder):
        remove_stubborn_tree(folder)
