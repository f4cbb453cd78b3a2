"""Has the gateway answer pip commands, however a cell runs them. A kernel has no network and nowhere to install."""

import functools
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from kernel_gateway.kernel.channel import ToolError
from kernel_gateway.wire.installs import Install, InstallRequest

_COMMAND = re.compile(r"""\s*(?:\S*python[\d.]*["']?\s+-m\s+)?(?:uv\s+)?pip[\d.]*\s+(?:-q+\s+)?(?=\w)""")
# Without spaces around it, > is part of a requirement.
_NEXT_COMMAND = re.compile(r"""((?:"[^"]*"|'[^']*'|[^"';&]|&(?!&))*)(?:&&|;)(.*)""", re.DOTALL)
_REDIRECTION = re.compile(r"\s(?:[12&]?>>?\s*(?:&\d|/dev/null)|\||#).*", re.DOTALL)
_UPGRADE = re.compile(r"--upgrade|-q*Uq*")
_NEEDLESS = re.compile(
    r"-q+|--(quiet|user|system|no-cache(-dir)?|no-input|break-system-packages|disable-pip-version-check"
    r"|no-warn-script-location|prefer-binary|root-user-action=ignore|progress-bar=off)"
)


class PipError(Exception):
    """A pip command failed, or is not one that can be run here."""

    __module__ = "builtins"


class Pip:
    """Catches pip commands in magics, shell lines and subprocesses, and answers them without running pip."""

    def __init__(self, ask: Callable[[InstallRequest], str]) -> None:
        self._ask = ask

    def attach(self, shell: Any) -> None:
        def uv(line: str) -> None:
            self.run(re.sub(r"^\s*(pip|(add))\b", lambda word: "install" if word[2] else "", line))

        shell.register_magic_function(self.run, magic_name="pip")
        shell.register_magic_function(uv, magic_name="uv")
        shell.intercept = self.intercept
        start, system = subprocess.Popen.__init__, os.system

        @functools.wraps(start)
        def popen(process: Any, args: Any, *more: Any, **options: Any) -> None:
            start(process, self._replace(args), *more, **options)

        subprocess.Popen.__init__ = popen  # type: ignore[method-assign, assignment]
        os.system = functools.wraps(system)(lambda command: system(self._replace(command)))
        vars(sys.modules[system.__module__])["system"] = os.system  # where pickle looks for it

    def intercept(self, command: str, say: Callable[[str], None] = print) -> str:
        """Runs the pip commands that a shell line starts with, and gives the rest of it."""
        while start := _COMMAND.match(command):
            parts = _NEXT_COMMAND.fullmatch(line := command[start.end() :])
            line, command = parts.groups() if parts else (line, "")
            if not line.startswith("install") and (pipe := re.search(r"\s[|>].*", line)):
                listing = shlex.quote(self._answer(line[: pipe.start()]))
                return f"printf '%s\\n' {listing}{pipe[0]}; {command}"
            say(self._answer(line))
        return command

    def _replace(self, command: Any) -> Any:
        """Installs what a program's arguments or a shell line ask pip for, and gives a command that says so."""
        if isinstance(command, str):
            if not _is_install(command):
                return command
            answers: list[str] = []
            rest = self.intercept(command, answers.append)
            return f"echo {shlex.quote(' '.join(answers))}; {rest}"
        # An environment that the cell has made keeps its own pip.
        if isinstance(command, list | tuple) and "install" in command:
            program, *words = map(os.fsdecode, command)
            line = shlex.join(["python" if program == sys.executable else program, *words])
            if _is_install(line) and (program == sys.executable or not os.path.dirname(program)):
                return [sys.executable, "-ISc", f"print({self._answer(_COMMAND.sub('', line, 1))!r})"]
        return command

    def run(self, line: str) -> None:
        print(self._answer(line))

    def _answer(self, line: str) -> str:
        try:
            match shlex.split(_REDIRECTION.sub("", line)):
                case ["install", *words] if wanted := list(_requirements(words)):
                    return self._ask(Install(tuple(wanted), upgrade=any(map(_UPGRADE.fullmatch, words))))
                case ["list" | "freeze", *_]:
                    return "\n".join(f"{name}=={version}" for name, version in _versions().items())
                case ["show", *names]:
                    versions = _versions()
                    return "\n".join(f"{name}: {versions.get(_normal(name), 'not installed')}" for name in names)
        except (ToolError, OSError, ValueError) as error:
            raise PipError(str(error)) from None
        raise PipError("Here pip can only `install NAME...`, `list`, `freeze` and `show NAME`.")


def _is_install(command: str) -> bool:
    start = _COMMAND.match(command)
    return start is not None and command.startswith("install", start.end())


def _requirements(words: list[str]) -> Iterator[str]:
    """Yields the requirements among the arguments of `pip install`, and those in its `-r` files.

    Options that need no action are dropped. Other options go to the gateway, which refuses them.
    """
    for before, word in zip(["", *words], words, strict=False):
        if before in ("-r", "--requirement"):
            lines = Path(word).read_text(encoding="utf-8-sig").splitlines()
            yield from filter(None, (re.sub(r"(^|\s)#.*", "", line).strip() for line in lines))
        elif word not in ("-r", "--requirement") and not (_UPGRADE.fullmatch(word) or _NEEDLESS.fullmatch(word)):
            yield word


def _versions() -> dict[str, str]:
    from importlib.metadata import distributions

    return dict(sorted({_normal(one.name): one.version for one in reversed(list(distributions()))}.items()))


def _normal(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()
