"""A node in a distribution of the Windows Subsystem for Linux."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from kernel_gateway.errors import HostError
from kernel_gateway.hosts.prepared.environment import SURVEY, Environment, node_command, read_survey
from kernel_gateway.hosts.prepared.programs import WORK_SECONDS, ProgramError, output_of
from kernel_gateway.hosts.prepared.source import Progress
from kernel_gateway.hosts.spec import linux_path
from kernel_gateway.wire.launch import LauncherSpec, Mount

# Each script is one line with no double quote, so that it passes through a Windows command line as it is.
_LOOK = (
    "import os, sys; place = os.path.expanduser(sys.argv[1]); "
    "print(sum(os.path.exists(place + name) for name in ('/bin/python', '/proved')), place)"
)
# Takes the environment's folder, and the archive on standard input. It is renamed into place only when it is whole.
_UNPACK = (
    "import os, shutil, subprocess, sys; place = sys.argv[1]; family = os.path.dirname(place); "
    "draft = family + '/draft'; shutil.rmtree(draft, True); shutil.rmtree(place, True); os.makedirs(draft); "
    "subprocess.check_call(['tar', '-x', '-f', '-', '-C', draft]); "
    "subprocess.check_call([draft + '/bin/python', '-I', draft + '/precompile.py']); os.rename(draft, place)"
)


class Wsl:
    """The `Place` of a virtual environment in the home folder of a WSL distribution's user."""

    name = "the WSL node"
    _place: str

    def __init__(
        self, program: str, distribution: str | None, environment: Environment, mounts: Sequence[Mount]
    ) -> None:
        self._prefix = [program, *(("--distribution", distribution) if distribution else ()), "--cd", "/", "--exec"]
        self._subject = f"WSL's distribution {distribution}" if distribution else "WSL's default distribution"
        self._environment = environment
        self._mounts = mounts
        self._is_unpacked = False

    async def is_prepared(self) -> bool:
        wanted = f"~/.local/share/kernel-gateway/{self._environment.family()}/{self._environment.version}"
        try:
            answer = await output_of([*self._prefix, "python3", "-I", "-c", _LOOK, wanted])
        except ProgramError as error:
            raise HostError(f"{self._subject} is not installed, or cannot run python3 ({error}).") from None
        found, _, self._place = answer.strip().rpartition("\n")[2].partition(" ")
        if not self._place.startswith("/"):
            raise HostError(f"{self._subject} has a python3 that does not work.")
        for mount in self._mounts:
            await self._require_visible(mount.source)
        self._is_unpacked = found != "0"
        return found == "2"

    async def prepare(self, folder: Path, progress: Progress) -> None:
        """Installs the environment and proves the sandbox in it, so that a container is tried if it cannot be."""
        if not self._is_unpacked:
            python = read_survey(await self._run("cannot run python3", "python3", "-I", "-c", SURVEY), self._subject)
            progress(f"downloading libraries for Python {python.release} on {python.machine}")
            await self._environment.pack_libraries(python, folder, archive := folder / "environment.tar")
            await self._environment.pack_gateway(python, self._place, archive)
            progress("installing them")
            try:
                with archive.open("rb") as file:
                    await output_of([*self._prefix, "python3", "-I", "-c", _UNPACK, self._place], WORK_SECONDS, file)
            except ProgramError as error:
                raise HostError(f"{self._subject} could not install the node ({error}).") from None
        module = "kernel_gateway.hosts.prepared.wsl_proof"
        await self._run("has no sandbox", f"{self._place}/bin/python", "-I", "-m", module)

    async def command(self) -> Sequence[str]:
        return [*self._prefix, *node_command(self._place)]

    def localize(self, spec: LauncherSpec) -> LauncherSpec:
        return replace(spec, mounts=tuple(replace(each, source=linux_path(each.source)) for each in spec.mounts))

    async def _require_visible(self, source: str) -> None:
        seen = (await self._run(f"cannot see {source}", "wslpath", "-u", source)).strip("\r\n")
        if seen != linux_path(source):
            raise HostError(f"{self._subject} has {source} at {seen}, and sandbox.mounts needs drives under /mnt.")

    async def _run(self, failure: str, *command: str) -> str:
        try:
            return await output_of([*self._prefix, *command])
        except ProgramError as error:
            raise HostError(f"{self._subject} {failure} ({error}).") from None
