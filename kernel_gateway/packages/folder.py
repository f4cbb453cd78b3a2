"""A session's packages folder, and the rules for what goes into it."""

from collections.abc import Container, Sequence
from pathlib import Path

import anyio
from packaging.requirements import Requirement

from kernel_gateway.config.tables import PackageSettings
from kernel_gateway.packages.cache import PackageCache
from kernel_gateway.packages.errors import PackageError, TooLarge
from kernel_gateway.packages.npm import NodeModules
from kernel_gateway.packages.report import Report
from kernel_gateway.packages.requirements import NpmRequirement, is_allowed, parse
from kernel_gateway.packages.site import SitePackages, Wheel, read_record
from kernel_gateway.packages.trees import link, link_tree, names_in
from kernel_gateway.packages.wheels import Wheels
from kernel_gateway.wire.installs import MAX_NAMES, RECORDS

_MAX_WARNINGS = 5


class PackageFolder:
    """Installs Python and npm packages into one session's folder, one request at a time."""

    def __init__(self, path: Path, settings: PackageSettings, cache: PackageCache) -> None:
        self.site = SitePackages(path)
        self.modules = NodeModules(path)
        self.settings = settings
        self._path = path
        self._cache = cache
        self._lock = anyio.Lock()

    async def install(self, texts: Sequence[str], report: Report, *, upgrade: bool = False) -> None:
        """Installs the requirements that are not yet met.

        Everything is checked before anything is fetched. `report` is filled as packages arrive.
        """
        if len(texts) > MAX_NAMES:
            raise PackageError(f"At most {MAX_NAMES} packages can be asked for at once.")
        parsed = [parse(text) for text in texts]
        try:
            with anyio.fail_after(self.settings.timeout):
                async with self._lock:
                    npm = [one for one in parsed if isinstance(one, NpmRequirement) and not self.modules.meets(one)]
                    self._permit([one.label for one in npm])
                    if python := [one for one in parsed if isinstance(one, Requirement)]:
                        await self._add_python(python, report, upgrade)
                    if npm:
                        await self._add_npm(npm, report)
        except TimeoutError:
            raise PackageError(f"Installing took more than {self.settings.timeout:g} s (packages.timeout).") from None
        except OSError as error:
            raise PackageError(f"The gateway could not store the packages: {error.strerror or error}.") from None

    async def copy_to(self, path: Path) -> None:
        async with self._lock:
            path.mkdir(exist_ok=True)
            # The records go last, as in an install, because the copy's kernel may be watching them.
            for name in sorted(names_in(self._path), key=lambda name: name == RECORDS):
                source = self._path / name
                await anyio.to_thread.run_sync(link_tree if source.is_dir() else link, source, path / name)

    async def _add_python(self, wanted: Sequence[Requirement], report: Report, upgrade: bool) -> None:
        present, earlier = await anyio.to_thread.run_sync(self.site.present), self.site.asked()
        asked = earlier | {one.name: "" for one in wanted}
        for one in wanted:
            asked[one.name] = f"{asked[one.name]}\n{one}".strip()
        unmet = [
            one.name
            for one in wanted
            if upgrade
            or not (one.name in present and present[one.name].meets(one))
            or (one.extras and asked[one.name] != earlier.get(one.name))
            or any(present[one.name].unmet(present))
        ]
        self._permit(unmet)
        if unmet:
            async with self._cache.job(await self._room()) as job:
                wheels = Wheels(self._cache, job, self.settings.index_url)
                try:
                    lines = [line for text in asked.values() for line in text.splitlines()]
                    plan = await wheels.plan(lines, present, unmet if upgrade else ())
                except PackageError as error:
                    raise PackageError(f"{error}{_advice(str(error), earlier.keys() - unmet)}") from None
                if plan:
                    await wheels.fetch(plan)
                    await anyio.to_thread.run_sync(self._place, plan, unmet, present, report)
        self.site.remember(asked)

    def _place(self, plan: Sequence[Wheel], asked: Sequence[str], present: Container[str], report: Report) -> None:
        replaced = [wheel.name for wheel in plan if wheel.name in present]
        size = sum(read_record(wheel.record).size for wheel in plan) + self.site.size(without=replaced)
        if size + self.modules.size() > self.settings.max_mb << 20:
            raise TooLarge
        self.site.add(plan)
        report.add(list(map(str, plan)), first=asked)
        if replaced and (broken := list(self.site.broken_by(replaced))):
            report.notices.append(
                f"These may no longer work: {'; '.join(broken[:_MAX_WARNINGS])}. "
                "Install one again by name to get a version of it that fits."
            )

    async def _add_npm(self, wanted: Sequence[NpmRequirement], report: Report) -> None:
        async with self._cache.job(await self._room()) as job:
            report.add(await self.modules.add(wanted, self._cache, job, self.settings.npm_registry))
            await anyio.to_thread.run_sync(self._cache.prune, job)

    async def _room(self) -> int:
        used = await anyio.to_thread.run_sync(lambda: self.site.size() + self.modules.size())
        return (self.settings.max_mb << 20) - used

    def _permit(self, labels: Sequence[str]) -> None:
        if labels and not self.settings.allow:
            raise PackageError("Installing packages is turned off on this gateway. Use what is already there.")
        if refused := [label for label in labels if not is_allowed(label, self.settings.allow)]:
            raise PackageError(
                f"{', '.join(refused)} may not be installed: packages.allow has only {', '.join(self.settings.allow)}."
            )


def _advice(reason: str, earlier: set[str]) -> str:
    if "no usable wheels" in reason:
        return " Only wheels are installed, since building a package would run its code outside the sandbox."
    if held := sorted(name for name in earlier if f"you require {name}" in reason):
        return f" This session asked for {', '.join(held)} earlier; to change that version, name it again as well."
    return ""
