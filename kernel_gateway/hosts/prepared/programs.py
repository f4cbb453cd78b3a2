"""Finding and running Docker, Podman and wsl.exe."""

import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from typing import IO

import anyio

from kernel_gateway.errors import HostError

ANSWER_SECONDS = 60  # long enough for a virtual machine to wake
WORK_SECONDS = 1800

_MAX_REASON_CHARS = 600
# A client that is started from the Dock has none of these on its PATH.
_MAC_FOLDERS = (
    "/usr/local/bin",
    "/opt/homebrew/bin",
    "/opt/podman/bin",
    "~/.docker/bin",
    "~/.orbstack/bin",
    "~/.rd/bin",
)


class ProgramError(HostError):
    """A program failed. The message is the end of what it printed, with no full stop."""


def find_program(name: str) -> str | None:
    """Returns the absolute path of a program. It never looks in the current folder, which may be anyone's project."""
    if os.path.dirname(name := os.path.expanduser(name)):
        return shutil.which(name) if os.path.isabs(name) else None
    folders = [*os.get_exec_path(), *(map(os.path.expanduser, _MAC_FOLDERS) if sys.platform == "darwin" else ())]
    suffix = ".exe" if sys.platform == "win32" and not name.endswith(".exe") else ""
    found = (shutil.which(os.path.join(folder, name + suffix)) for folder in folders if os.path.isabs(folder))
    return next(filter(None, found), None)


async def output_of(command: Sequence[str], seconds: float = ANSWER_SECONDS, stdin: IO[bytes] | None = None) -> str:
    """Runs a program and returns its standard output. Raises ProgramError."""
    # Docker looks on the PATH for the programs that hold its logins, which are installed beside it.
    path = os.pathsep.join([*os.get_exec_path(), os.path.dirname(command[0])])
    try:
        with anyio.fail_after(seconds):
            done = await anyio.run_process(
                command, stdin=stdin or subprocess.DEVNULL, env={**os.environ, "PATH": path}, check=False
            )
    except TimeoutError:
        raise ProgramError(f"it did not answer within {seconds:g} s") from None
    except OSError as error:
        raise ProgramError(f"{command[0]} cannot be run ({error.strerror})") from None
    if done.returncode:
        printed = " ".join(_text(done.stderr or done.stdout).split()).rstrip(".")
        cut = printed if len(printed) <= _MAX_REASON_CHARS else f"... {printed[-_MAX_REASON_CHARS:]}"
        raise ProgramError(cut or f"it ended with code {done.returncode}")
    return _text(done.stdout)


def _text(data: bytes) -> str:
    """Decodes a program's output. wsl.exe prints its own messages in UTF-16."""
    return data.decode("utf-16-le" if b"\0" in data else "utf-8", errors="replace")
