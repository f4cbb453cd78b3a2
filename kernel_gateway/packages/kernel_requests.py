"""The gateway's decisions on what a kernel asks for. The kernel is untrusted, and can get nothing that `%pip` can't."""

import json
from collections.abc import Sequence

from kernel_gateway.packages import auto_install
from kernel_gateway.packages.errors import PackageError
from kernel_gateway.packages.folder import PackageFolder
from kernel_gateway.packages.report import Report
from kernel_gateway.packages.requirements import SCHEMES, NpmRequirement, is_allowed, parse
from kernel_gateway.wire.installs import Clash, Explain, Import, Install, InstallRequest

_NOT_GUESSED = (
    "is not one of the well-known packages that an import installs, since a slip could fetch a stranger's code"
)


async def answer(request: InstallRequest, folder: PackageFolder, report: Report) -> str | None:
    match request:
        case Install(requirements, upgrade):
            await folder.install(requirements, report, upgrade=upgrade)
            return " ".join(report.notices[:1]) or "Already installed."
        case Import(names) if names[0].startswith(SCHEMES):
            await _import_npm(names[0], folder, report)
        case Import(names):
            await _import_python(names, folder, report)
        case Explain(names):
            return _explain(names, folder.settings.allow)
        case Clash():
            report.notices += _clashes(request, folder.site.installed())
    return None


async def _import_python(modules: Sequence[str], folder: PackageFolder, report: Report) -> None:
    if packages := auto_install.providers(modules):
        await folder.install(packages, report)
    elif folder.settings.allow:
        raise PackageError(f"It {_NOT_GUESSED}. If the name is right, give its package in `packages` and run again.")
    else:
        raise PackageError("Installing packages is turned off on this gateway.")


async def _import_npm(specifier: str, folder: PackageFolder, report: Report) -> None:
    wanted = parse(specifier)
    assert isinstance(wanted, NpmRequirement)
    is_named = auto_install.is_known(wanted.label) or wanted.name in folder.modules.installed()
    if not is_named and is_allowed(wanted.label, folder.settings.allow):
        raise PackageError(
            f"{wanted.label} {_NOT_GUESSED}. If the name is right, run again with packages={json.dumps([specifier])}."
        )
    await folder.install([specifier], report)


def _explain(modules: Sequence[str], allow: Sequence[str]) -> str:
    packages = auto_install.providers(modules)
    if allowed := [name for name in packages if is_allowed(name, allow)]:
        return f"To install what it needs, run again with packages={json.dumps(allowed[:1])}."
    if packages or not allow:
        return "This gateway does not allow installing that package (packages.allow)."
    return f"To install {modules[0]}, give its package in `packages` and run again."


def _clashes(clash: Clash, installed: dict[str, str]) -> list[str]:
    def listed(names: Sequence[str]) -> str:
        return ", ".join(f"{name}=={installed[name]}" for name in dict.fromkeys(names) if name in installed)

    notices = []
    if loaded := listed(clash.loaded):
        notices.append(
            f"Version clash: {loaded} installed, but another version was already loaded and is still in use. "
            'To switch, call manage_session with action "reset": that drops the variables and keeps the packages.'
        )
    if preloaded := listed(clash.preloaded):
        notices.append(
            f"Version clash: {preloaded} installed, but every kernel starts with another version loaded, so a reset "
            "will not help. Run the code that needs it in a subprocess (`!python script.py`), which gets the new one; "
            "if it is in sandbox.preload, the operator can take it out."
        )
    if missed := listed(clash.missed):
        notices.append(
            f"A library that is already loaded looked for {missed} before it was installed. If that library now fails "
            'oddly, call manage_session with action "reset": that drops the variables and keeps the packages.'
        )
    return notices
