"""The session's packages as a kernel sees them. It can only ask: the gateway decides and installs."""

import importlib
import os
import site
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec

from kernel_gateway.kernel.channel import Channel, ToolError
from kernel_gateway.kernel.imports import ImportHook
from kernel_gateway.kernel.pip import Pip
from kernel_gateway.wire.installs import MAX_NAMES, RECORDS, SITE, Clash, Record, Request
from kernel_gateway.wire.launch import PACKAGES_VARIABLE


class Packages:
    def __init__(self, channel: Channel, shell: Any) -> None:
        self._channel = channel
        self._folder = os.environ.get(PACKAGES_VARIABLE, "")
        self._site, self._records = os.path.join(self._folder, SITE), os.path.join(self._folder, RECORDS)
        self._preloaded = set(sys.modules)
        self._changed_at = 0
        self._seen: set[str] = set()
        self._clash: Clash | None = None
        if not self._folder:
            return
        # After the standard library, and ahead of the gateway's environment.
        shared = (*site.getsitepackages(), site.getusersitepackages())
        sys.path.insert(next((i for i, entry in enumerate(sys.path) if entry in shared), len(sys.path)), self._site)
        for variable, path in (("PYTHONPATH", self._site), ("PATH", os.path.join(self._site, "bin"))):
            os.environ[variable] = os.pathsep.join(filter(None, (path, os.environ.get(variable))))
        ImportHook(self.ask).attach(shell)
        Pip(self.ask).attach(shell)
        self._load_new()

    def refresh(self) -> None:
        """Call as a cell starts, since the `packages` argument installs without a word to the kernel."""
        with suppress(OSError):
            if self._folder and os.stat(self._records).st_mtime_ns != self._changed_at:
                self._load_new()
        if clash := self._clash:
            self._clash = None
            with suppress(ToolError):
                self._send(clash)

    def ask(self, request: Request) -> str:
        """Raises ToolError with the gateway's reason."""
        try:
            return self._send(request)
        finally:
            self._changed_at = 0
            self.refresh()

    def _send(self, request: Request) -> str:
        reply = self._channel.send("install", None, None, msgspec.json.encode(request)).result()
        if reply.error is not None:
            raise ToolError(reply.error)
        return msgspec.json.decode(reply.value) or ""

    def _load_new(self) -> None:
        try:
            self._changed_at = os.stat(self._records).st_mtime_ns
            pins = set(os.listdir(self._records))
        except FileNotFoundError:
            return
        new, self._seen = sorted(pins - self._seen), pins
        if not new:
            return
        importlib.invalidate_caches()
        files = {pin.partition("==")[0]: self._files(pin) for pin in new}
        stale = {name: modules for name in files if (modules := sys.modules.keys() & _modules(files[name]))}
        if stale:
            preloaded = [name for name, modules in stale.items() if modules & self._preloaded]
            loaded = [name for name in stale if name not in preloaded]
            self._clash = Clash(tuple(loaded[:MAX_NAMES]), tuple(preloaded[:MAX_NAMES]))
        for file in (file for listed in files.values() for file in listed):
            if file.endswith(".pth") and "/" not in file:
                site.addpackage(self._site, file, None)

    def _files(self, pin: str) -> tuple[str, ...]:
        with open(os.path.join(self._records, pin), "rb") as record:
            return msgspec.json.decode(record.read(), type=Record).files


def _modules(files: tuple[str, ...]) -> Iterator[str]:
    for file in files:
        if file.endswith((".py", ".so", ".pyd")):
            yield file.partition(".")[0].removesuffix("/__init__").replace("/", ".")
