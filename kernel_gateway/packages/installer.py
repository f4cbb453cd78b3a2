"""All that the rest of the gateway knows of packages. The modules that do the work load at the first install."""

from collections.abc import Awaitable, Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from kernel_gateway.config.settings import Settings
from kernel_gateway.packages.errors import PackageError
from kernel_gateway.packages.report import Report
from kernel_gateway.wire.calls import GatewayReply, KernelRequest
from kernel_gateway.wire.installs import MADE_FOR, InstallRequest

if TYPE_CHECKING:
    from kernel_gateway.packages.cache import PackageCache
    from kernel_gateway.packages.folder import PackageFolder
    from kernel_gateway.wire.interpreter import Interpreter

__all__ = ["Installer", "Report", "SessionPackages"]

_CACHED_SESSIONS = 4  # the cache may hold as much as this many full sessions
_MAX_ALLOW_CHARS = 200


class Installer:
    """A gateway's package settings and shared cache, from which each session gets its `SessionPackages`."""

    def __init__(self, settings: Settings, node: "Callable[[], Awaitable[Interpreter]] | None" = None) -> None:
        """`node` asks for the Python that kernels run on, unless that is the gateway's own."""
        self.node = node
        self.settings = settings.packages
        self._state_dir = settings.state_dir

    def describe(self, typescript: bool) -> str:
        """Returns the sentence that tells a model which packages it can install."""
        if not (allow := self.settings.allow):
            return "Packages cannot be installed."
        examples = '"polars>=1", "npm:zod"' if typescript else '"polars>=1"'
        if "*" in allow:
            return f"Importing a well-known package installs it; name others in `packages` ({examples})."
        listed = ", ".join(allow)
        listed = listed if len(listed) <= _MAX_ALLOW_CHARS else f"{listed[:_MAX_ALLOW_CHARS].rpartition(', ')[0]}, ..."
        return f"Only these packages can be installed, by naming them in `packages`: {listed}."

    def session(self, folder: Path) -> "SessionPackages":
        return SessionPackages(self, folder)

    @cached_property
    def cache(self) -> "PackageCache":
        from kernel_gateway.packages.cache import PackageCache

        max_bytes = _CACHED_SESSIONS * self.settings.max_mb << 20
        return PackageCache(self.settings.cache(self._state_dir), max_bytes, self.settings.timeout)


class SessionPackages:
    """One session's packages.

    All their state is in the folder, so a new instance takes over after a hibernation or a restart.
    """

    def __init__(self, installer: Installer, path: Path) -> None:
        self._installer = installer
        self._path = path

    async def install(self, requirements: Sequence[str]) -> Report:
        """Installs requirements, and reports what was added.

        On failure, the PackageError's `report` has the Python packages that were installed before an npm one failed.
        """
        report = Report()
        try:
            if requirements:
                await self._folder.install(requirements, report)
        except PackageError as error:
            failure = PackageError(" ".join([*report.notices, f"The packages could not be installed. {error}"]))
            failure.report = report
            raise failure from None
        return report

    async def refit(self) -> Report:
        """Installs the packages again if kernels now run on another Python or processor than they were chosen for."""
        report = Report()
        if (self._path / MADE_FOR).exists():
            await self._folder.refit(report)
        return report

    async def answer(self, call: KernelRequest, *, by_person: bool = False) -> tuple[GatewayReply, Report]:
        from kernel_gateway.packages.kernel_requests import FOR_MODEL, FOR_PERSON, answer

        report = Report()
        try:
            request: InstallRequest = msgspec.json.decode(call.arguments, type=InstallRequest)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            return GatewayReply(call.id, error=f"That is not a request for packages: {str(error)[:200]}."), report
        try:
            value = await answer(request, self._folder, report, FOR_PERSON if by_person else FOR_MODEL)
        except PackageError as error:
            return GatewayReply(call.id, error=str(error)), report
        if by_person and value in report.notices:  # the cell prints it
            report.notices.remove(value)
        return GatewayReply(call.id, msgspec.Raw(msgspec.json.encode(value))), report

    async def copy_to(self, folder: Path) -> None:
        await self._folder.copy_to(folder)

    @cached_property
    def _folder(self) -> "PackageFolder":
        from kernel_gateway.packages.folder import PackageFolder

        return PackageFolder(self._path, self._installer.settings, self._installer.cache, self._installer.node)
