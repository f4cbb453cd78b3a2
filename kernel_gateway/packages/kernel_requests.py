"""The gateway's decisions on what a kernel asks for. The kernel is untrusted, and can get nothing that `%pip` can't."""

import json
from collections.abc import Callable, Sequence
from typing import NamedTuple

from kernel_gateway.packages import auto_install
from kernel_gateway.packages.errors import PackageError
from kernel_gateway.packages.folder import PackageFolder
from kernel_gateway.packages.report import Report
from kernel_gateway.packages.requirements import SCHEMES, NpmRequirement, is_allowed, parse
from kernel_gateway.wire.installs import Clash, Explain, Import, Install, InstallRequest

_NOT_GUESSED = (
    "is not one of the well-known packages that an import installs, since a slip could fetch a stranger's code"
)


class Advice(NamedTuple):
    """How the reader of a message installs a package, known or not, and gets a new kernel."""

    install: Callable[[str], str]
    install_unknown: str
    restart: str


FOR_MODEL = Advice(
    lambda package: f"run again with packages={json.dumps([package])}",
    "give its package in `packages` and run again",
    'call manage_session with action "reset": that drops the variables and keeps the packages',
)
FOR_PERSON = Advice(
    lambda package: f"run `%pip install {package}` in a cell of its own",
    "run `%pip install` with its package's name",
    "restart the kernel, or in an agent's session ask the agent to reset it: that drops the variables and keeps the "
    "packages",
)


async def answer(request: InstallRequest, folder: PackageFolder, report: Report, advice: Advice) -> str | None:
    match request:
        case Install(requirements, upgrade):
            await folder.install(requirements, report, upgrade=upgrade)
            return " ".join(report.notices[:1]) or "Already installed."
        case Import(names) if names[0].startswith(SCHEMES):
            await _import_npm(names[0], folder, report, advice)
        case Import(names):
            await _import_python(names, folder, report, advice)
        case Explain(names):
            return _explain(names, folder.settings.allow, advice)
        case Clash():
            report.notices += _clashes(request, folder.site.installed(), advice)
    return None


async def _import_python(modules: Sequence[str], folder: PackageFolder, report: Report, advice: Advice) -> None:
    if packages := auto_install.providers(modules):
        await folder.install(packages, report)
    elif folder.settings.allow:
        raise PackageError(f"It {_NOT_GUESSED}. If the name is right, {advice.install_unknown}.")
    else:
        raise PackageError("Installing packages is turned off on this gateway.")


async def _import_npm(specifier: str, folder: PackageFolder, report: Report, advice: Advice) -> None:
    wanted = parse(specifier)
    assert isinstance(wanted, NpmRequirement)
    is_named = auto_install.is_known(wanted.label) or wanted.name in folder.modules.installed()
    if not is_named and is_allowed(wanted.label, folder.settings.allow):
        raise PackageError(f"{wanted.label} {_NOT_GUESSED}. If the name is right, {advice.install(specifier)}.")
    await folder.install([specifier], report)


def _explain(modules: Sequence[str], allow: Sequence[str], advice: Advice) -> str:
    packages = auto_install.providers(modules)
    if allowed := [name for name in packages if is_allowed(name, allow)]:
        return f"To install what it needs, {advice.install(allowed[0])}."
    if packages or not allow:
        return "This gateway does not allow installing that package (packages.allow)."
    return f"To install {modules[0]}, {advice.install_unknown}."


def _clashes(clash: Clash, installed: dict[str, str], advice: Advice) -> list[str]:
    def listed(names: Sequence[str]) -> str:
        return ", ".join(f"{name}=={installed[name]}" for name in dict.fromkeys(names) if name in installed)

    notices = []
    if loaded := listed(clash.loaded):
        notices.append(
            f"Version clash: {loaded} installed, but another version was already loaded and is still in use. "
            f"To switch, {advice.restart}."
        )
    if preloaded := listed(clash.preloaded):
        notices.append(
            f"Version clash: {preloaded} installed, but every kernel starts with another version loaded, so a reset "
            "will not help. Run the code that needs it in a subprocess (`!python script.py`), which gets the new one; "
            "if it is in sandbox.preload, the operator can take it out."
        )
    if missed := listed(clash.missed):
        notices.append(
            f"The library that failed looked for {missed} before it was installed. If that is the cause, "
            f"{advice.restart}."
        )
    return notices
