"""The session's packages as a kernel sees them. It can only ask: the gateway decides and installs."""

import importlib
import os
import site
import sys
import traceback
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import Any

import msgspec

from kernel_gateway.kernel.channel import Channel, ToolError
from kernel_gateway.kernel.install import late_pyarrow
from kernel_gateway.kernel.install.after_import import after_import
from kernel_gateway.kernel.install.imports import ImportHook
from kernel_gateway.kernel.install.pip import Pip
from kernel_gateway.wire.installs import MAX_NAMES, RECORDS, SITE, Clash, InstallRequest, Record
from kernel_gateway.wire.launch import PACKAGES_VARIABLE


@cache
def preloaded_modules() -> frozenset[str]:
    """Returns the modules that were loaded before the first cell. Call it before forking, so that kernels share it."""
    return frozenset(name for name, module in sys.modules.items() if module)


class Packages:
    """Makes the session's packages importable, and passes a cell's requests for more to the gateway."""

    def __init__(self, channel: Channel, shell: Any) -> None:
        self._channel = channel
        self._events = shell.events
        self._folder = os.environ.get(PACKAGES_VARIABLE, "")
        self._site, self._records = os.path.join(self._folder, SITE), os.path.join(self._folder, RECORDS)
        self._preloaded = preloaded_modules()
        self._pid = os.getpid()
        self._hook = ImportHook(self.ask)
        self._seen: set[str] = set()
        self._clash: Clash | None = None
        self._came_late: dict[str, set[str]] = {}  # by library, the packages that it had looked for in vain
        self._has_late_pyarrow = False
        if not self._folder:
            return
        # After the standard library, and ahead of the gateway's environment.
        shared = (*site.getsitepackages(), site.getusersitepackages())
        sys.path.insert(next((i for i, entry in enumerate(sys.path) if entry in shared), len(sys.path)), self._site)
        for variable, path in (("PYTHONPATH", self._site), ("PATH", os.path.join(self._site, "bin"))):
            os.environ[variable] = os.pathsep.join(filter(None, (path, os.environ.get(variable))))
        self._hook.attach(shell)
        Pip(self.ask).attach(shell)
        self._load_new()

    def refresh(self) -> None:
        """Takes up newly installed packages, and tells the gateway of any that clash with loaded modules.

        Call it as a cell starts, since the `packages` argument installs without a word to the kernel.
        """
        self._take_up()
        if self._has_late_pyarrow:  # not during an install, which may be in the middle of this very import
            self._has_late_pyarrow = False
            with suppress(ImportError):
                importlib.import_module("pyarrow")

    def _take_up(self) -> None:
        if self._folder:
            self._load_new()
        if clash := self._clash:
            self._clash = None
            with suppress(ToolError):
                self._send(clash)

    def ask(self, request: InstallRequest) -> str:
        """Sends the gateway a request about packages, and returns its answer. Raises ToolError with its reason."""
        try:
            return self._send(request)
        finally:
            self._take_up()

    def _send(self, request: InstallRequest) -> str:
        if os.getpid() != self._pid:
            raise ToolError("A child process cannot install packages. Import it in the cell first.")
        reply = self._channel.request("install", None, None, msgspec.json.encode(request))
        if reply.error is not None:
            raise ToolError(reply.error)
        return msgspec.json.decode(reply.value) or ""

    def _load_new(self) -> None:
        try:
            if (pins := set(os.listdir(self._records))) == self._seen:
                return
            files = {pin.partition("==")[0]: self._files(pin) for pin in sorted(pins - self._seen)}
        except OSError:  # nothing is installed, or an install is under way
            return
        self._seen = pins
        importlib.invalidate_caches()
        modules = {name: set(_modules(listed)) for name, listed in files.items()}
        preloaded = [name for name in files if modules[name] & self._preloaded]
        loaded = [name for name in files if name not in preloaded and sys.modules.keys() & modules[name]]
        if loaded or preloaded:
            self._clash = Clash(tuple(loaded[:MAX_NAMES]), tuple(preloaded[:MAX_NAMES]), ())
        for module, library in self._hook.done_without(but=late_pyarrow.FLAGS_MODULE):
            if late := {name for name in files if module in modules[name]}:
                self._came_late.setdefault(library, set()).update(late)
                self._events.register("post_run_cell", self._explain_failure)
        if "pyarrow" in files and late_pyarrow.is_missed():
            self._has_late_pyarrow = True
            after_import("pyarrow", late_pyarrow.catch_up)
        for file in (file for listed in files.values() for file in listed):
            if file.endswith(".pth") and "/" not in file:
                site.addpackage(self._site, file, None)

    def _explain_failure(self, result: Any) -> None:
        """Tells the gateway if a cell failed inside a library that was loaded before a package that it looks for."""
        error = result and result.error_in_exec
        if not isinstance(error, Exception) or isinstance(error, OSError):  # a timeout or a missing file is no sign
            return
        modules = (str(frame.f_globals.get("__name__")) for frame, _ in traceback.walk_tb(error.__traceback__))
        if late := {name for module in modules for name in self._came_late.get(module.partition(".")[0], ())}:
            with suppress(ToolError):
                self._send(Clash((), (), tuple(sorted(late)[:MAX_NAMES])))

    def _files(self, pin: str) -> tuple[str, ...]:
        with open(os.path.join(self._records, pin), "rb") as record:
            return msgspec.json.decode(record.read(), type=Record).files


def _modules(files: tuple[str, ...]) -> Iterator[str]:
    for file in files:
        if file.endswith((".py", ".so", ".pyd")):
            yield file.partition(".")[0].removesuffix("/__init__").replace("/", ".")
