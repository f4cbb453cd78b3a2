"""One session's npm and JSR packages, fetched with Deno, which runs no install script unless it is told to.

In Deno's layout each version has a folder of its own under .deno, and links join them. So versions are only ever
added, and one that is loaded stays whole.
"""

import json
import os
import re
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import anyio

from kernel_gateway.packages import foreign, hoisted, indexes
from kernel_gateway.packages.cache import FRESH_SECONDS, PackageCache
from kernel_gateway.packages.errors import PackageError, TooLarge
from kernel_gateway.packages.hoisted import VERSIONS
from kernel_gateway.packages.requirements import NpmRequirement, label_of
from kernel_gateway.packages.subprocesses import InstallRun
from kernel_gateway.packages.trees import link_tree, names_in, size_of
from kernel_gateway.system import files
from kernel_gateway.wire.erase import erase
from kernel_gateway.wire.installs import LINKS, NODE_MODULES, listed_links
from kernel_gateway.wire.interpreter import System

_MAX_PACKAGES = 3000


class NodeModules:
    """The node_modules folder of one session."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._tree = folder / NODE_MODULES
        self._resolved: dict[NpmRequirement, str] = {}

    def installed(self) -> dict[str, str]:
        return _top_level(self._tree)

    def size(self) -> int:
        return size_of(self._tree)

    def clear(self) -> None:
        erase(self._tree)

    def meets(self, requirement: NpmRequirement) -> bool:
        """Tells whether a requirement is installed. Only Deno can judge a range, so a new one counts as unmet."""
        if (version := self.installed().get(requirement.name)) is None:
            return False
        plain = requirement.versions in ("", "*") or f"{version}.".startswith(f"{requirement.versions}.")
        return plain or self._resolved.get(requirement) == version

    async def add(
        self,
        wanted: Sequence[NpmRequirement],
        cache: PackageCache,
        job: InstallRun,
        registry: str | None,
        node: System | None,
    ) -> list[str]:
        """Installs packages, and returns those that changed.

        What is there is asked for again, so that new packages get it as their peer dependency.
        """
        before = self.installed()
        dependencies = before | {one.name: one.versions or "latest" for one in wanted}
        (job.folder / "package.json").write_text(json.dumps({"dependencies": dependencies}))
        linker, mode = ("isolated", "auto") if files.CAN_LINK else ("hoisted", "manual")
        (job.folder / "deno.json").write_text(json.dumps({"nodeModulesDir": mode, "workspace": []}))
        environment, npmrc = indexes.deno_settings(registry)
        (job.folder / ".npmrc").write_text(npmrc, "utf-8")
        shared = cache.entry("deno", environment.get("NPM_CONFIG_REGISTRY"))
        environment["DENO_DIR"] = str(shared)
        command = [_deno(), "install", "--config=deno.json", "--no-lock", f"--node-modules-linker={linker}"]
        command += foreign.deno_options(node) if node else []
        tree = job.folder / NODE_MODULES
        await anyio.to_thread.run_sync(_forget_old_listings, shared)
        try:
            async with cache.downloading:
                await job.run(command, environment, cache=shared)
            if not files.CAN_LINK:
                flat, tree = tree, job.folder / "isolated"
                await anyio.to_thread.run_sync(hoisted.isolate, flat, tree, dependencies, listed_links(self._tree))
            await anyio.to_thread.run_sync(self._check, tree, job.room)
        except TooLarge:
            cache.discard(shared, job)
            raise
        after = _top_level(tree)
        if absent := [one.label for one in wanted if one.name not in after]:
            raise PackageError(f"Deno did not install {absent[0]}. Check the version that was asked for.")
        await anyio.to_thread.run_sync(self._take, tree)
        self._resolved |= {one: after[one.name] for one in wanted}
        return [f"{label_of(name)}@{version}" for name, version in after.items() if before.get(name) != version]

    def _check(self, tree: Path, room: int) -> None:
        new = set(names_in(tree / VERSIONS)).difference(old := names_in(self._tree / VERSIONS))
        if len(new) + len(old) > _MAX_PACKAGES:
            raise PackageError(f"A session holds at most {_MAX_PACKAGES} npm packages, counting dependencies.")
        if sum(size_of(tree / VERSIONS / name) for name in new if not name.startswith(".")) > room:
            raise TooLarge

    def _take(self, tree: Path) -> None:
        stage = self._folder / ".stage"
        erase(stage)
        try:
            try:
                tree.rename(stage)
            except OSError:  # another file system
                link_tree(tree, stage)
            _merge(stage, self._tree)
        finally:
            erase(stage)


def _forget_old_listings(deno_dir: Path) -> None:
    """Deletes Deno's stale copies of packages' version lists, which it would otherwise use for ever."""
    for host in deno_dir.glob("npm/*"):
        for folder, inside, _ in os.walk(host):
            inside[:] = [name for name in inside if not re.match(r"\d+\.\d+\.\d+", name)]
            with suppress(FileNotFoundError):
                if time.time() - (listing := Path(folder, "registry.json")).stat().st_mtime > FRESH_SECONDS:
                    listing.unlink()


def _merge(new: Path, old: Path) -> None:
    """Moves a new tree into the old one, in sorted order, so .deno is whole before a top-level link leads into it."""
    if new.is_symlink() or new.name == LINKS or not os.path.lexists(old):
        files.replace(new, old)
    elif new.is_dir() and not (new / "package.json").exists():
        for name in names_in(new):
            _merge(new / name, old / name)


def _top_level(tree: Path) -> dict[str, str]:
    """Returns each top-level package's version, read from its link, since a package's own files may say anything."""
    links = listed_links(tree) or {name: os.readlink(tree / name) for name in hoisted.package_names(tree)}
    found = {name: re.search(r"\.deno/.[^@]*@([^_/]+)", to) for name, to in links.items() if not name.startswith(".")}
    return {name: version[1] for name, version in found.items() if version}


def _deno() -> str:
    try:
        from deno import find_deno_bin
    except ImportError:
        raise PackageError("npm and JSR packages need the gateway to be installed with its `js` extra.") from None
    return str(find_deno_bin())
