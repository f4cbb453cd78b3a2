"""The virtual environment that a node runs in: the installed gateway's own files, and libraries for the node's system.

The gateway itself never comes from a package index, where its name may be someone else's.
"""

import hashlib
import importlib.metadata
import io
import posixpath
import tarfile
from collections.abc import Awaitable, Callable, Iterator, Sequence
from functools import cached_property
from pathlib import Path

import anyio
import msgspec
from msgspec import Struct
from packaging.requirements import Requirement

import kernel_gateway
from kernel_gateway.errors import HostError
from kernel_gateway.wire.interpreter import this_interpreter

# Takes requirements, a Python version, a processor and a scratch folder. Returns the folder with the libraries.
Download = Callable[[Sequence[str], str, str, Path], Awaitable[Path]]

# Run by a node's `python3`, which may be of any age.
SURVEY = (
    "import ctypes.util, json, os, platform, sys; "
    "print(json.dumps(dict(version=sys.version_info[:2], path=os.path.realpath(sys.executable), "
    "machine=platform.machine(), libc=platform.libc_ver()[0], has_seccomp=bool(ctypes.util.find_library('seccomp')))))"
)

_DISTRIBUTION = "mcp-kernel-gateway"
_PACKAGE = Path(kernel_gateway.__file__).parent
_OLDEST_PYTHON = (3, 11)
_SCRIPT = "#!{}/bin/python -I\nimport sys\nfrom kernel_gateway.cli import main\nsys.exit(main())\n"


class NodePython(Struct, frozen=True):
    """What `SURVEY` says of a node's Python."""

    version: tuple[int, int]
    path: str
    machine: str
    libc: str
    has_seccomp: bool

    @property
    def release(self) -> str:
        return "{}.{}".format(*self.version)

    @property
    def packages(self) -> str:
        """Where a virtual environment has its packages."""
        return f"lib/python{self.release}/site-packages"


def read_survey(output: str, subject: str) -> NodePython:
    """Returns what `SURVEY` printed. Raises HostError, in a sentence about `subject`, if kernels cannot run there."""
    try:
        python = msgspec.json.decode(output.strip().rpartition("\n")[2], type=NodePython)
    except msgspec.DecodeError:
        raise HostError(f"{subject} has a python3 that does not work.") from None
    if python.version < _OLDEST_PYTHON:
        raise HostError(f"{subject} has Python {python.release}, and kernels need 3.11 or later.")
    if python.libc != "glibc":
        raise HostError(f"{subject} has no glibc, which some of the gateway's libraries need.")
    if not python.has_seccomp:
        raise HostError(f"{subject} has no libseccomp (the package libseccomp2).")
    return python


def node_command(place: str, time_zone: str = "") -> list[str]:
    """Returns the command that runs the node of the environment in `place`, without the variables that it inherits."""
    variables = [f"PATH={place}/bin:/usr/local/bin:/usr/bin:/bin", "LANG=C.UTF-8"]
    variables += [f"TZ={time_zone}"] if time_zone else []
    return ["/usr/bin/env", "-i", *variables, f"{place}/bin/python", "-I", "-m", "kernel_gateway", "node"]


class Environment:
    """Names and packs the environment for a node."""

    def __init__(self, download: Download, preload: Sequence[str], *, has_typescript: bool) -> None:
        self._download = download
        self._preload = sorted({module.partition(".")[0] for module in preload})
        self._has_typescript = has_typescript

    def family(self, *choices: str) -> str:
        """Returns a name that stays the same when this installation is upgraded, so its old copies can be found."""
        return short_hash([str(_PACKAGE), self.libraries_family(*choices)])

    def libraries_family(self, *choices: str) -> str:
        """Returns such a name for the libraries, which installations can share."""
        return short_hash([self._preload, self._has_typescript, choices])

    @cached_property
    def version(self) -> str:
        """The gateway's version, with a digest of its files and requirements as they were when first asked for."""
        return self._current_version()

    def libraries_version(self) -> str:
        """Returns a digest of what decides which libraries the node gets. Blocks."""
        installed = sorted((name, each.version) for name, each in this_interpreter().distributions.items())
        return short_hash([list(self._requirements()), installed])

    async def pack_libraries(self, python: NodePython, scratch: Path, archive: Path) -> None:
        """Adds the environment, all but the gateway itself, to a tar file."""
        (downloads := scratch / "downloads").mkdir()
        requirements = [*self._requirements(), *await anyio.to_thread.run_sync(self._preloaded)]
        site = await self._download(requirements, python.release, python.machine, downloads)
        await anyio.to_thread.run_sync(_write_libraries, archive, site, python)

    async def pack_gateway(self, python: NodePython, place: str, archive: Path) -> None:
        """Adds the gateway to a tar file, which the node is to unpack over the libraries in the folder `place`."""
        await anyio.to_thread.run_sync(_write_gateway, archive, python, place)
        if self._current_version() != self.version:
            raise HostError("The gateway's files have changed since it started. Start it again.")

    def _current_version(self) -> str:
        files = [(name, hashlib.sha256(path.read_bytes()).hexdigest()) for name, path in _own_files()]
        return f"{kernel_gateway.__version__}-{short_hash([files, list(self._requirements())])}"

    def _requirements(self) -> Iterator[str]:
        """Yields the gateway's requirements. Conditions on the system stay in them, since they are about the node's."""
        for requirement in map(Requirement, _distribution().requires or ()):
            if requirement.marker is None or "extra" not in str(requirement.marker):
                yield str(requirement)
            elif self._has_typescript and requirement.marker.evaluate({"extra": "js"}):
                yield f"{requirement.name}{requirement.specifier}"

    def _preloaded(self) -> list[str]:
        """Returns the distributions that provide `sandbox.preload` on the gateway's machine."""
        providers = importlib.metadata.packages_distributions() if self._preload else {}
        return [name for module in self._preload for name in providers.get(module, ()) if name != _DISTRIBUTION]


def _distribution() -> importlib.metadata.Distribution:
    try:
        return importlib.metadata.distribution(_DISTRIBUTION)
    except importlib.metadata.PackageNotFoundError:
        raise HostError("The gateway is not installed, so its requirements are unknown. Install it with pip.") from None


def short_hash(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:12]


def _files(folder: Path) -> list[tuple[str, Path]]:
    """Returns the files in a folder by their relative names, without bytecode."""
    found = (path for path in folder.rglob("*") if path.is_file() and path.parent.name != "__pycache__")
    return sorted((path.relative_to(folder).as_posix(), path) for path in found)


def _own_files() -> list[tuple[str, Path]]:
    """Returns the gateway's files, without hidden ones such as an editor's or a developer's .env."""
    return [(name, path) for name, path in _files(_PACKAGE) if not path.name.startswith(".")]


def _write_libraries(archive: Path, site: Path, python: NodePython) -> None:
    with tarfile.open(archive, "a") as file:
        tar = _Archive(file)
        tar.add_link("bin/python", python.path)
        tar.add_link("bin/python3", "python")
        tar.add_link("lib64", "lib")
        home = posixpath.dirname(python.path)
        tar.add("pyvenv.cfg", f"home = {home}\ninclude-system-site-packages = false\n".encode())
        tar.add("precompile.py", Path(__file__).with_name("precompile.py").read_bytes())
        for name, path in _files(site):
            data = path.read_bytes()
            if not name.startswith(("bin/", "Scripts/")):
                tar.add(f"{python.packages}/{name}", data)
            elif data.startswith(b"\x7fELF"):  # the scripts name this machine's Python
                tar.add(f"bin/{path.name}", data)


def _write_gateway(archive: Path, python: NodePython, place: str) -> None:
    own = _distribution()
    with tarfile.open(archive, "a") as file:
        tar = _Archive(file)
        tar.add("bin/kernel-gateway", _SCRIPT.format(place).encode())
        metadata = own.read_text("METADATA") or ""
        tar.add(f"{python.packages}/mcp_kernel_gateway-{own.version}.dist-info/METADATA", metadata.encode())
        for name, path in _own_files():
            tar.add(f"{python.packages}/kernel_gateway/{name}", path.read_bytes())


class _Archive:
    """Adds to a tar file with owners and modes that are the same on every system. Windows has neither."""

    def __init__(self, file: tarfile.TarFile) -> None:
        self._file = file
        self._folders = {""}

    def add(self, name: str, data: bytes) -> None:
        entry = self._entry(name, tarfile.REGTYPE)
        entry.size, entry.mode = len(data), 0o755 if data.startswith((b"\x7fELF", b"#!")) else 0o644
        self._file.addfile(entry, io.BytesIO(data))

    def add_link(self, name: str, target: str) -> None:
        entry = self._entry(name, tarfile.SYMTYPE)
        entry.linkname = target
        self._file.addfile(entry)

    def _entry(self, name: str, kind: bytes) -> tarfile.TarInfo:
        if (folder := posixpath.dirname(name)) not in self._folders:
            self._folders.add(folder)
            self._file.addfile(self._entry(folder, tarfile.DIRTYPE))
        entry = tarfile.TarInfo(name)
        entry.type, entry.mode = kind, 0o755
        return entry
