"""The host paths that every kernel may read: Python, its packages and the system's programs."""

import mimetypes
import os
import re
import subprocess
import sys
import sysconfig
import zoneinfo
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import kernel_gateway
from kernel_gateway.wire.deno import find_deno
from kernel_gateway.wire.launch import Mount
from kernel_gateway.wire.sharing import follow

# Not /usr or a Python prefix as a whole: people keep applications and their secrets in /usr/src and beside a venv.
_PREFIX_FOLDERS = ("bin", "sbin", "lib", "lib32", "lib64", "libexec", "include")
_SYSTEM_PATHS = (
    "/usr/share",
    "/usr/local/share/fonts",
    "/var/cache/fontconfig",
    "/etc/alternatives",
    "/etc/debian_version",
    "/etc/fonts",
    "/etc/ld.so.cache",
    "/etc/localtime",
    "/etc/lsb-release",
    "/etc/magic",
    "/etc/os-release",
)
_PACKAGE_FOLDERS = ("site-packages", "dist-packages")
_LISTED_LIBRARY = re.compile(rb"^\t(?:\S+ => )?(/.*) \(0x[0-9a-f]+\)$", re.MULTILINE)
_LISTING_SECONDS = 20
PROC_FACTS = ("cpuinfo", "filesystems", "loadavg", "meminfo", "stat", "uptime")
DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom")


@dataclass(frozen=True)
class Runtime:
    """The host paths that a kernel may read, and the operator's mounts.

    `paths` are real and none is inside another; `links` are the symbolic links that lead to them and to `mounts`.
    """

    paths: tuple[str, ...]
    links: dict[str, str]
    mounts: tuple[Mount, ...] = ()

    def exposes(self, path: str) -> str | None:
        """Returns the readable path that holds `path`, if there is one."""
        real = Path(path).resolve()
        return next((readable for readable in self.paths if real.is_relative_to(readable)), None)


def find_runtime() -> Runtime:
    prefixes = {"/", "/usr", "/usr/local", sys.prefix, sys.base_prefix}
    wanted = [
        *(os.path.join(prefix, folder) for prefix in prefixes for folder in _PREFIX_FOLDERS),
        *_SYSTEM_PATHS,
        *map(str, mimetypes.knownfiles),  # Python fails on one that exists and cannot be read
        *zoneinfo.TZPATH,
        # A .pth file can add another environment, as `uv run --with` does. A project's folder that it adds stays out.
        *(entry for entry in sys.path if os.path.isabs(entry) and os.path.basename(entry) in _PACKAGE_FOLDERS),
        *kernel_gateway.__path__,
        sysconfig.get_path("stdlib"),
        os.path.join(sys.prefix, "pyvenv.cfg"),
        sys.executable,
        *_with_libraries(os.path.realpath("/proc/self/exe"), _extension_modules()),
        *_with_libraries("/bin/sh", []),
        find_deno(),
        os.environ.get("SSL_CERT_FILE"),
    ]
    links: dict[str, str] = {}
    real = {follow(path, links) for path in wanted if path and os.path.exists(path)}
    return Runtime(
        paths=tuple(sorted(str(path) for path in real if real.isdisjoint(path.parents))),
        links={link: target for link, target in links.items() if real.isdisjoint(Path(link).parents)},
    )


def _extension_modules() -> list[str]:
    """Returns the files of the compiled modules that are in the standard library or are loaded."""
    standard = (path for entry in sys.path if entry.endswith("lib-dynload") for path in Path(entry).glob("*.so"))
    loaded = (getattr(module, "__file__", None) for module in list(sys.modules.values()))
    return sorted({*map(str, standard), *(file for file in loaded if isinstance(file, str) and file.endswith(".so"))})


def _with_libraries(program: str, modules: list[str]) -> Iterator[str]:
    """Yields a program, and the shared libraries that it and `modules` need, as glibc's loader lists them.

    With Nix or Homebrew, they lie outside the program's own prefix.
    """
    yield program
    listing = {**os.environ, "LD_TRACE_LOADED_OBJECTS": "1", "LD_PRELOAD": ":".join(modules)}
    with suppress(OSError, subprocess.TimeoutExpired):
        # Under another loader the program runs, so it is given nothing to do.
        ended = subprocess.run([program, "-c", ""], env=listing, capture_output=True, timeout=_LISTING_SECONDS)
        yield from map(os.fsdecode, _LISTED_LIBRARY.findall(ended.stdout))
