"""The person's terminal and shell: reading what they type, and writing commands for them to run."""

import os
import shlex
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress

if sys.platform == "win32":
    import msvcrt

    END_OF_INPUT = "Ctrl-Z"
else:
    import select
    import termios

    END_OF_INPUT = "Ctrl-D"

_LINE_BYTES = 4096


class TypedLine:
    """One line from the terminal, read without waiting. What was typed before it was made is discarded."""

    def __init__(self) -> None:
        self._text = ""
        if sys.platform == "win32":
            while msvcrt.kbhit():
                msvcrt.getwch()
        else:
            with suppress(termios.error):
                termios.tcflush(0, termios.TCIFLUSH)

    def take(self) -> str | None:
        """Returns the line with its end once it is complete, no text at the end of input, and otherwise None."""
        if sys.platform == "win32":  # a console edits a line only during a read, which could not be given up
            while msvcrt.kbhit():
                if (line := self._type(msvcrt.getwch())) is not None:
                    return line
            return None
        return os.read(0, _LINE_BYTES).decode(errors="replace") if select.select([0], [], [], 0)[0] else None

    if sys.platform == "win32":

        def _type(self, key: str) -> str | None:
            if key in "\r\n":
                print(flush=True)
                return f"{self._text}\n"
            if key == "\x1a":
                return ""
            if key in "\x00\xe0" and msvcrt.kbhit():  # a key such as an arrow, which comes as two
                msvcrt.getwch()
            elif key == "\b" and self._text:
                self._text = self._text[:-1]
                print("\b \b", end="", flush=True)
            elif key.isprintable():
                self._text += key
                print(key, end="", flush=True)
            return None


def command_line(words: Sequence[str], variables: Mapping[str, str] | None = None) -> str:
    """Returns a command as it is typed in this system's shell, which on Windows is cmd."""
    settings = [f"{name}={value}" for name, value in (variables or {}).items()]
    if sys.platform == "win32":
        return " && ".join([*(f'set "{each}"' for each in settings), subprocess.list2cmdline(words)])
    return shlex.join([*(["env", *settings] if settings else []), *words])


def split_words(line: str, *, comments: bool = False) -> list[str]:
    """Splits a command line into words. On Windows a backslash is part of a path. Raises ValueError."""
    reader = shlex.shlex(line, posix=True)
    reader.whitespace_split, reader.commenters = True, "#" * comments
    if sys.platform == "win32":
        reader.escape = ""
    return list(reader)
