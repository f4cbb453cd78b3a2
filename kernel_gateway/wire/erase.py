"""Removes a folder that a cell has written to. The gateway and the warden both have to."""

import os
import shutil
import subprocess
from contextlib import suppress


def erase(folder: str | os.PathLike[str]) -> None:
    """Removes a folder and all that is in it, following no link. No confined process may still be running in it."""
    with suppress(RecursionError):
        shutil.rmtree(folder, ignore_errors=True)
    if os.path.lexists(folder) and os.name == "posix":
        # A cell can leave folders that are unreadable, or nested deeper than shutil can go.
        for command in (["chmod", "-R", "u+rwx"], ["rm", "-rf"]):
            subprocess.run([*command, folder], stdin=subprocess.DEVNULL, capture_output=True, check=False)
