"""A session's packages folder, and the rules for what goes into it."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import anyio
from packaging.requirements import Requirement

from kernel_gateway.config.tables import PackageSettings
from kernel_gateway.errors import HostError
from kernel_gateway.packages.cache import PackageCache
from kernel_gateway.packages.errors import PackageError, TooLarge
from kernel_gateway.packages.npm import NodeModules
from kernel_gateway.packages.report import Report
from kernel_gateway.packages.requirements import NpmRequirement, is_allowed, label_of, parse
from kernel_gateway.packages.site import SitePackages, Wheel, meets, read_record, unmet
from kernel_gateway.packages.subprocesses import InstallRun
from kernel_gateway.packages.trees import link, link_tree, names_in
from kernel_gateway.packages.wheels import Wheels
from kernel_gateway.wire.installs import MAX_NAMES, RECORDS
from kernel_gateway.wire.interpreter import Interpreter, System, this_interpreter

_MAX_WARNINGS = 5


class PackageFolder:
    """Installs Python and npm packages into one session's folder, one request at a time."""

    def __init__(
        self,
        path: Path,
        settings: PackageSettings,
        cache: PackageCache,
        node: Callable[[], Awaitable[Interpreter]] | None,
    ) -> None:
        """`node` asks for the Python that kernels run on. It is None if that is the gateway's own."""
        self._node = node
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
        async with self._changing():
            base = await self._base()
            parsed = [parse(text, base.system.markers) for text in texts]
            await self._refit(base, report)
            npm = [one for one in parsed if isinstance(one, NpmRequirement) and not self.modules.meets(one)]
            self._permit([one.label for one in npm])
            if python := [one for one in parsed if isinstance(one, Requirement)]:
                await self._add_python(python, base, report, upgrade)
            if npm:
                await self._add_npm(npm, base.system, report)

    async def refit(self, report: Report) -> None:
        """Installs the packages again if kernels now run on another system than they were chosen for."""
        async with self._changing():
            await self._refit(await self._base(), report)

    async def copy_to(self, path: Path) -> None:
        async with self._lock:
            path.mkdir(exist_ok=True)
            # The records go last, as in an install, because the copy's kernel may be watching them.
            for name in sorted(names_in(self._path), key=lambda name: name == RECORDS):
                source = self._path / name
                await anyio.to_thread.run_sync(link_tree if source.is_dir() else link, source, path / name)

    async def _base(self) -> Interpreter:
        return await (self._node() if self._node else anyio.to_thread.run_sync(this_interpreter))

    @asynccontextmanager
    async def _changing(self) -> AsyncIterator[None]:
        try:
            with anyio.fail_after(self.settings.timeout):
                async with self._lock:
                    yield
        except TimeoutError:
            raise PackageError(f"Installing took more than {self.settings.timeout:g} s (packages.timeout).") from None
        except HostError as error:
            raise PackageError(str(error)) from None
        except OSError as error:
            raise PackageError(f"The gateway could not store the packages: {error.strerror or error}.") from None

    async def _refit(self, base: Interpreter, report: Report) -> None:
        """Gets the packages again for another system. Those that cannot be had go, since they would fail oddly."""
        system = base.system
        if (before := self.site.made_for()) not in (None, system.name):
            outcome = Report()
            if pins := self.site.installed():
                await self._refit_python(pins, base, outcome)
            if pins := self.modules.installed():
                wanted = [NpmRequirement(label_of(name), version) for name, version in pins.items()]
                try:
                    self._permit([one.label for one in wanted])
                    await self._add_npm(wanted, system, outcome)
                except PackageError as error:
                    await anyio.to_thread.run_sync(self.modules.clear)
                    outcome.notices.append(_about_removed(error, [f"{it.label}@{it.versions}" for it in wanted]))
            if outcome.notices:
                cause = f"The session's packages were for {before}, and it now runs {system.name}."
                report.notices.append(" ".join([cause, *outcome.notices]))
        self.site.set_made_for(system.name)

    async def _refit_python(self, pins: dict[str, str], base: Interpreter, report: Report) -> None:
        """Installs the same versions, or else whichever meet what the session asked for."""
        asked = self.site.asked()
        with suppress(PackageError):
            self._permit([name for name in asked if name in pins])
            async with self._cache.job(self.settings.max_mb << 20) as job:
                wheels = self._wheels(job, base.system)
                await wheels.fetch(plan := wheels.pinned(pins.items()))
                await anyio.to_thread.run_sync(self.site.add, plan)
            return
        await anyio.to_thread.run_sync(self.site.clear)
        try:
            wanted = [Requirement(line) for text in asked.values() for line in text.splitlines()]
            await self._add_python(wanted, base, report, upgrade=False)
        except PackageError as error:
            report.notices.append(_about_removed(error, [f"{name}=={version}" for name, version in pins.items()]))
        else:
            report.notices.append("Not all of the earlier versions could be had.")

    def _wheels(self, job: InstallRun, system: System) -> Wheels:
        return Wheels(self._cache, job, self.settings.index_url, system if self._node else None)

    async def _add_python(
        self, wanted: Sequence[Requirement], base: Interpreter, report: Report, upgrade: bool
    ) -> None:
        kernels, earlier = await anyio.to_thread.run_sync(self.site.on_top_of, base), self.site.asked()
        present = kernels.distributions
        asked = earlier | {one.name: "" for one in wanted}
        for one in wanted:
            asked[one.name] = f"{asked[one.name]}\n{one}".strip()
        needed = [
            one.name
            for one in wanted
            if upgrade
            or not (one.name in present and meets(present[one.name], one))
            or (one.extras and asked[one.name] != earlier.get(one.name))
            or any(unmet(present[one.name], kernels))
        ]
        self._permit(needed)
        if needed:
            async with self._cache.job(await self._room()) as job:
                wheels = self._wheels(job, base.system)
                try:
                    lines = [line for text in asked.values() for line in text.splitlines()]
                    plan = await wheels.plan(lines, present, needed if upgrade else ())
                except PackageError as error:
                    raise PackageError(f"{error}{_advice(str(error), earlier.keys() - needed)}") from None
                if plan:
                    await wheels.fetch(plan)
                    await anyio.to_thread.run_sync(self._place, plan, needed, kernels, report)
        self.site.remember(asked)

    def _place(self, plan: Sequence[Wheel], asked: Sequence[str], kernels: Interpreter, report: Report) -> None:
        replaced = [wheel.name for wheel in plan if wheel.name in kernels.distributions]
        size = sum(read_record(wheel.record).size for wheel in plan) + self.site.size(without=replaced)
        if size + self.modules.size() > self.settings.max_mb << 20:
            raise TooLarge
        self.site.add(plan)
        report.add(list(map(str, plan)), first=asked)
        if replaced and (broken := list(self.site.broken_by(replaced, kernels))):
            report.notices.append(
                f"These may no longer work: {'; '.join(broken[:_MAX_WARNINGS])}. "
                "Install one again by name to get a version of it that fits."
            )

    async def _add_npm(self, wanted: Sequence[NpmRequirement], system: System, report: Report) -> None:
        async with self._cache.job(await self._room()) as job:
            node = system if self._node else None
            report.add(await self.modules.add(wanted, self._cache, job, self.settings.npm_registry, node))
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


def _about_removed(error: PackageError, pins: Sequence[str]) -> str:
    return f"{error} Install again what is needed of {', '.join(pins)}."


def _advice(reason: str, earlier: set[str]) -> str:
    if "no usable wheels" in reason:
        return " Only wheels are installed, since building a package would run its code outside the sandbox."
    if held := sorted(name for name in earlier if f"you require {name}" in reason):
        return f" This session asked for {', '.join(held)} earlier; to change that version, name it again as well."
    return ""
