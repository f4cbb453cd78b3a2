"""Installing for a system other than the gateway's, which is always some Linux."""

import sys
from importlib.metadata import distributions
from pathlib import Path

from kernel_gateway.packages.errors import PackageError
from kernel_gateway.packages.trees import names_in
from kernel_gateway.wire.interpreter import System

_NPM_MACHINES = {"x86_64": "x64", "aarch64": "arm64"}
_MANYLINUX = (17, 28, *range(31, 41))  # the versions of glibc 2 that uv has a name for
_SHEBANG = b"#!/usr/bin/env python3\n"  # a kernel's own comes first on its PATH
_SHELL_HEADER_LINES = 3  # what uv writes for a path that a shebang cannot hold


def uv_options(system: System) -> list[str]:
    _require_known(system)
    minor = int(system.glibc.split(".")[1]) if system.glibc else 0
    kind = f"manylinux_2_{max(each for each in _MANYLINUX if each <= minor)}" if minor else "unknown-linux-musl"
    version = system.markers["python_full_version"].rstrip("+")
    return [f"--python-platform={system.machine}-{kind}", f"--python-version={version}"]


def deno_options(system: System) -> list[str]:
    _require_known(system)
    return ["--os=linux", f"--arch={_NPM_MACHINES[system.machine]}"]


def rewrite_commands(target: Path) -> None:
    """Makes the commands of an unpacked wheel start the node's Python. uv wrote them for the gateway's."""
    folder = target / "bin"
    for name in names_in(folder):
        if (file := folder / name).is_file():
            with file.open("rb") as script:
                if script.read(2) != b"#!":
                    continue
                lines = script.readlines()
            skipped = _SHELL_HEADER_LINES if lines[:1] == [b"/bin/sh\n"] else 1
            if sys.executable.encode(errors="replace") in b"".join(lines[:skipped]):
                _write(file, b"".join(lines[skipped:]))
    for entry in (entry for one in distributions(path=[str(target)]) for entry in one.entry_points):
        launcher = folder / f"{entry.name}.exe"  # made on Windows
        if entry.group in ("console_scripts", "gui_scripts") and launcher.name in names_in(folder):
            launcher.unlink()
            first = entry.attr.partition(".")[0]
            _write(
                folder / entry.name, f"from {entry.module} import {first}\nraise SystemExit({entry.attr}())\n".encode()
            )


def _write(file: Path, code: bytes) -> None:
    file.unlink(missing_ok=True)  # it may be a hard link
    file.write_bytes(_SHEBANG + code)
    file.chmod(0o755)


def _require_known(system: System) -> None:
    if system.machine not in _NPM_MACHINES:
        raise PackageError(f"Packages can be chosen for an x86_64 or aarch64 node, and this one is {system.machine}.")
