"""Choosing wheels with uv, and keeping each one unpacked and compiled in the cache."""

import json
import os
import re
import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import anyio
import msgspec
import uv

from kernel_gateway.errors import first_error
from kernel_gateway.packages import foreign, indexes
from kernel_gateway.packages.cache import FRESH_SECONDS, PackageCache
from kernel_gateway.packages.errors import PackageError, TooLarge
from kernel_gateway.packages.site import Wheel
from kernel_gateway.packages.subprocesses import InstallRun
from kernel_gateway.packages.trees import files_below
from kernel_gateway.system.files import replace
from kernel_gateway.wire.installs import Record
from kernel_gateway.wire.interpreter import Distribution, System

_MAX_WHEELS = 500
_MAX_DOWNLOADS = 6
_MAX_COMPILERS = 8
_PIN = re.compile(r"([a-z0-9-]+)==([\w.!+]+)")


class Wheels:
    """Resolves and downloads the wheels of one install."""

    def __init__(self, cache: PackageCache, job: InstallRun, index_url: str | None, node: System | None) -> None:
        """Takes the system of the kernels' node, or None if they run on the gateway's own Python."""
        self._node = node
        self._cache = cache
        self._job = job
        self._environment = indexes.uv_environment(index_url)
        self._target = foreign.uv_options(node) if node else []
        # The gateway's Python compiles the code, and without a node the commands name it.
        self._identity = sys.executable, sys.version, self._target, indexes.sources(self._environment)

    async def plan(
        self, asked: Sequence[str], present: Mapping[str, Distribution], upgrade: Sequence[str]
    ) -> list[Wheel]:
        """Returns the wheels to add to `present`. A plan is good for an hour, so the next session needs no network."""
        versions = sorted((name, one.version) for name, one in present.items())
        saved = self._cache.entry("plan", self._identity, sorted(asked), versions, upgrade) / "pins"
        if not upgrade and saved.exists() and time.time() - saved.stat().st_mtime < FRESH_SECONDS:
            pins = json.loads(saved.read_bytes())
        else:
            pins = await self._resolve(asked, present, upgrade)
            (draft := self._job.folder / "pins").write_text(json.dumps(pins), "utf-8")
            saved.parent.mkdir(exist_ok=True)
            replace(draft, saved)
        return self.pinned(pins)

    def pinned(self, pins: Iterable[tuple[str, str]]) -> list[Wheel]:
        return [Wheel(name, version, self._cache.entry(name, self._identity, name, version)) for name, version in pins]

    async def fetch(self, wheels: Sequence[Wheel]) -> None:
        """Downloads, compiles and caches those of the wheels that are not in the cache yet."""
        if not (missing := [wheel for wheel in wheels if not wheel.record.exists()]):
            return
        drafts = [Wheel(wheel.name, wheel.version, self._job.folder / "new" / wheel.name) for wheel in missing]
        async with self._cache.downloading:
            downloads = anyio.CapacityLimiter(_MAX_DOWNLOADS)
            try:
                async with anyio.create_task_group() as tasks:
                    for draft in drafts:
                        tasks.start_soon(self._download, draft, downloads)
            except* (PackageError, OSError) as errors:
                raise first_error(errors) from None
            if self._node is None or self._node.cache_tag == sys.implementation.cache_tag:
                await self._compile()
        await anyio.to_thread.run_sync(self._keep, drafts, missing)
        await anyio.to_thread.run_sync(self._cache.prune, self._job)

    async def _resolve(
        self, asked: Sequence[str], present: Mapping[str, Distribution], upgrade: Sequence[str]
    ) -> list[tuple[str, str]]:
        # Shown only metadata, uv keeps what is there if it fits, even where the index does not have it.
        view = self._job.folder / "present"
        for name, one in present.items():
            (info := view / f"{name.replace('-', '_')}-{one.version}.dist-info").mkdir(parents=True)
            (info / "METADATA").write_bytes(one.fields)
        options = [f"--upgrade-package={name}" for name in upgrade]
        output = await self._uv("--dry-run", "--cache-dir=uv", "--target", view, *options, "--", *asked)
        found = [_PIN.fullmatch(line[3:].strip()) for line in output.splitlines() if line.startswith(" + ")]
        if not all(found):
            raise PackageError("A dependency is given as a URL, and only packages from the index are installed.")
        pins = [(pin[1], pin[2]) for pin in found if pin]
        if len(pins) > _MAX_WHEELS:
            raise PackageError(f"That takes more than {_MAX_WHEELS} packages.")
        return pins

    async def _download(self, draft: Wheel, downloads: anyio.CapacityLimiter) -> None:
        async with downloads:
            options = "--no-deps", "--cache-dir=uv", "--link-mode=hardlink", "--target", draft.files
            try:
                await self._uv(*options, "--", str(draft))
            except PackageError as error:
                raise PackageError(f"{draft}: {error}") from None
            if self._node is not None:
                await anyio.to_thread.run_sync(foreign.rewrite_commands, draft.files)

    async def _uv(self, *arguments: str | Path) -> str:
        options = ["--no-config", "--no-progress", "--no-python-downloads", "--no-sources", "--only-binary=:all:"]
        options += ["--no-index"] if "UV_NO_INDEX" in self._environment else []
        command = [uv.find_uv_bin(), "pip", "install", "--python", sys.executable, *self._target, *options, *arguments]
        return await self._job.run(command, self._environment)

    async def _compile(self) -> None:
        """Compiles the new wheels, since kernels cannot write bytecode.

        With -I and -S, nothing that a wheel brought is on the compiler's path.
        """
        workers = min(os.cpu_count() or 1, _MAX_COMPILERS)
        options = "-qq", f"-j{workers}", "--invalidation-mode=unchecked-hash", r"-x[/\\]files[/\\].+[/\\]tests[/\\]"
        # A file that does not compile is left to fail when it is imported.
        await self._job.run([sys.executable, "-I", "-S", "-m", "compileall", *options, "new"], os.environ, check=False)

    def _keep(self, drafts: Sequence[Wheel], wheels: Sequence[Wheel]) -> None:
        sizes = [{file: size for file, size in files_below(draft.files) if file != ".lock"} for draft in drafts]
        if sum(sum(one.values()) for one in sizes) > self._job.room:
            raise TooLarge
        for draft, wheel, files in zip(drafts, wheels, sizes, strict=True):
            draft.record.write_bytes(msgspec.json.encode(Record(sum(files.values()), tuple(sorted(files)))))
            with suppress(OSError):  # another install got there first
                replace(draft.entry, wheel.entry)
