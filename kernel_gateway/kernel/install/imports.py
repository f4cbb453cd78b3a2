"""Asks for a missing package in the middle of the import that needs it, so that the cell runs only once."""

import dis
import re
import sys
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder
from itertools import takewhile
from types import FrameType
from typing import Any

from kernel_gateway.kernel.channel import ToolError
from kernel_gateway.kernel.install.needs import is_needed
from kernel_gateway.kernel.output import tracebacks
from kernel_gateway.wire.installs import MAX_NAME_CHARS, MAX_NAMES, Explain, Import, InstallRequest

# What lies between an import and a finder. Loading a module is not here: a C module's own imports are a library's.
_MACHINERY = {
    *("_find_spec", "_find_and_load", "_find_and_load_unlocked", "_call_with_frames_removed"),
    *("_gcd_import", "_handle_fromlist", "import_module", "__import__"),
}
_REMEMBERED_MISSES = 50
_EXPLAINED = "_is_explained"


class ImportHook:
    """The last finder on `sys.meta_path`, which asks the gateway to install a module that nothing finds.

    It asks for what a cell imports, and for what a library that the cell calls cannot do without.
    """

    def __init__(self, ask: Callable[[InstallRequest], str]) -> None:
        self._ask = ask
        self._missed: deque[str] = deque(maxlen=_REMEMBERED_MISSES)
        self._missed_on_loading: set[tuple[str, str]] = set()
        self._asked_for_library: set[str] = set()

    def attach(self, shell: Any) -> None:
        def show(shell: Any, kind: type, error: ImportError, traceback: Any, tb_offset: Any = None) -> None:
            self._explain(error)
            shell.showtraceback((kind, error, traceback))

        sys.meta_path.append(self)
        shell.set_custom_exc((ImportError,), show)

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: object = None) -> ModuleSpec | None:
        if isinstance(path, list):  # a part of an ordinary package; only a namespace is shared among several
            return None
        frame, wanted = _importer(name, sys._getframe(1))
        if not wanted or not _is_own(frame):
            if wanted and (supplied := self._supply(name, path, frame, wanted)):
                return supplied
            self._missed.append(name)
            if frame.f_code.co_name == "<module>" and not _is_own(frame):
                self._missed_on_loading.add((name, frame.f_globals.get("__name__", "")))
            return None
        if name.partition(".")[0] in sys.stdlib_module_names:
            return None
        if found := self._find_again(name, path):
            return found
        try:
            self._ask(Import(_bounded(wanted)))
        except ToolError as error:
            refusal = ModuleNotFoundError(f"No module named {name!r}. {error}", name=name)
            vars(refusal)[_EXPLAINED] = True
            raise refusal from None
        return self._find_again(name, path)

    def _find_again(self, name: str, path: Sequence[str] | None) -> ModuleSpec | None:
        PathFinder.invalidate_caches()  # it may be a file that the cell has just written
        finders = [finder for finder in sys.meta_path if finder is not self]
        found = (finder.find_spec(name, path, None) for finder in finders if hasattr(finder, "find_spec"))
        return next(filter(None, found), None)

    def _supply(self, name: str, path: Sequence[str] | None, frame: FrameType, wanted: list[str]) -> ModuleSpec | None:
        """Asks once for a module that a library needs. If that is refused, the library fails in its own way."""
        if name in self._asked_for_library or name.partition(".")[0] in sys.stdlib_module_names:
            return None
        if not (frames := _library_frames(frame)) or not is_needed(name, frames):
            return None
        if found := self._find_again(name, path):
            return found
        self._asked_for_library.add(name)
        with suppress(ToolError):
            self._ask(Import(_bounded(wanted)))
        return self._find_again(name, path)

    def done_without(self, but: str) -> set[tuple[str, str]]:
        """Returns the modules that libraries looked for in vain as they loaded, each with its library's name.

        `but` is a library's module that is left out.
        """
        missed = self._missed_on_loading.copy()
        return {(name, it.partition(".")[0]) for name, it in missed if it in sys.modules and it != but}

    def _explain(self, error: ImportError) -> None:
        """Adds to a library's ImportError the gateway's advice on how to get the missing module.

        The library's own advice is to use pip or conda, which a model would follow in vain.
        """
        words = re.findall(r"[\w.-]+", str(error)[:10_000].lower().replace("-", "_"))
        missed = {name.lower(): name for name in self._missed.copy()}
        named = [missed[word] for word in (word.strip(".") for word in words) if word in missed]
        if named and not hasattr(error, _EXPLAINED):
            with suppress(ToolError, KeyboardInterrupt):
                error.add_note(self._ask(Explain(_bounded(named))))


def _is_own(frame: FrameType) -> bool:
    return frame.f_globals.get("__name__") == "__main__" or tracebacks.is_own(frame.f_code.co_filename)


def _library_frames(importer: FrameType) -> list[FrameType]:
    """Returns the frames from a library's import out to the cell's code that led to it, or none if no such code did."""
    frames = []
    frame: FrameType | None = importer
    while frame and not _is_own(frame):
        if tracebacks.is_plumbing(frame.f_code.co_filename):
            return []
        if not frame.f_code.co_filename.startswith("<frozen importlib"):
            frames.append(frame)
        frame = frame.f_back
    return frames if frame else []


def _importer(name: str, frame: FrameType) -> tuple[FrameType, list[str]]:
    """Returns the frame that is importing, and the modules that it may be after.

    There are none if C code is importing, or if it is only a look with `find_spec`.
    """
    is_explicit = False
    while frame.f_back and frame.f_code.co_name in _MACHINERY and "importlib" in frame.f_code.co_filename:
        if frame.f_code.co_name == "_find_and_load":
            name = frame.f_locals["name"]
        is_explicit |= frame.f_code.co_name == "import_module"
        frame = frame.f_back
    members: Any = None
    for instruction in takewhile(lambda it: it.offset <= frame.f_lasti, dis.get_instructions(frame.f_code)):
        if instruction.offset == frame.f_lasti and instruction.opname == "IMPORT_NAME":
            return frame, [name, *(f"{name}.{member}" for member in members or ())]
        if instruction.opname == "LOAD_CONST":
            members = instruction.argval
    # Any other call is to C code that imports for its own reasons.
    return frame, [name] if is_explicit or "__import__" in frame.f_code.co_names else []


def _bounded(names: list[str]) -> tuple[str, ...]:
    return tuple(name[:MAX_NAME_CHARS].encode(errors="replace").decode() for name in names[:MAX_NAMES])
