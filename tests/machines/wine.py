"""Runs tests on the Windows build of Python, under Wine.

.venv/bin/python -m tests.machines.wine [pytest arguments]      default: tests/portable

The gateway, its client and its servers are Windows programs. The node for their kernels is `kernel-gateway node` on
this machine. It needs micromamba, and Debian's wine, wine64 and binutils-mingw-w64-x86-64.
"""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from tests.machines import relay

ROOT = Path(__file__).resolve().parents[2]
FOLDER = ROOT / ".pytest_cache" / "wine"
PYTHON = FOLDER / "venv/Scripts/python.exe"
VERSION = "3.12"

_BASE = FOLDER / "python"
_PROGRAMS = ("wine", "micromamba", "x86_64-w64-mingw32-ld")
_FORWARDER = "LIBRARY bcryptprimitives.dll\nEXPORTS\nProcessPrng = advapi32.SystemFunction036\n"


def windows_path(path):
    return "Z:" + str(path).replace("/", "\\")


def wine(*command, check=True, **variables):
    """Runs a Windows program. Its input and output are pipes, since Wine's Python cannot use a file as either."""
    environment = {
        "PATH": os.environ["PATH"],
        "HOME": str(FOLDER),
        "LANG": "C.UTF-8",  # for the names of files; the Windows code page is still 1252
        "WINEPREFIX": str(FOLDER / "prefix"),
        "WINEPATH": windows_path(_BASE / "Library/bin"),
        "PYTHONIOENCODING": "utf-8",  # pytest's own output; the gateway is not given it
        "WINEDEBUG": "-all",
        "WINEDLLOVERRIDES": "mscoree,mshtml,winedbg.exe=",  # or Wine offers downloads, and waits after a crash
    }
    with suppress(OSError):  # started apart, so that its own reports stay out of the output
        subprocess.run(["wineserver"], env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(["wine", *command], cwd=ROOT, env=environment | variables, **pipes) as process:
        process.stdin.close()
        while data := process.stdout.read1():
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()
    if check and process.returncode:
        raise SystemExit(f"This failed under Wine: {command}")
    return process.returncode


def build():
    """Makes the Wine prefix and a virtual environment, unless they were made from the same pyproject.toml."""
    if not PYTHON.exists():
        shutil.rmtree(FOLDER, ignore_errors=True)
        FOLDER.mkdir(parents=True)
        conda = ["micromamba", "create", "--yes", "--quiet", "--platform", "win-64", "--channel", "conda-forge"]
        subprocess.run([*conda, "--prefix", _BASE, f"python={VERSION}"], check=True)
        shutil.rmtree(_BASE / "lib", ignore_errors=True)  # Windows would confuse it with Lib
        wine("winecfg", "-v", "win10")
        _mend_wine()
        wine(_BASE / "python.exe", "-m", "venv", windows_path(PYTHON.parents[1]))
    stamp = FOLDER / hashlib.sha256((ROOT / "pyproject.toml").read_bytes()).hexdigest()[:16]
    if not stamp.exists():
        _install()
        stamp.touch()


def _mend_wine():
    """Works around what Wine 8 lacks: enough of WMI, CopyFile2, and the random numbers that Rust's libraries use."""
    (_BASE / "DLLs/_wmi.pyd").unlink()
    (_BASE / "Lib/sitecustomize.py").write_text("import _winapi\ndel _winapi.CopyFile2\n")
    (definition := FOLDER / "forwarder.def").write_text(_FORWARDER)
    library = FOLDER / "prefix/drive_c/windows/system32/bcryptprimitives.dll"
    if not library.exists():
        subprocess.run(["x86_64-w64-mingw32-ld", "--shared", "--entry", "0", "-o", library, definition], check=True)


def _install():
    """Installs the dependencies from outside, and this clone as an editable package with Windows' own pip."""
    packages = PYTHON.parents[1] / "Lib/site-packages"
    uv = [sys.executable, "-m", "uv", "pip", "install", "--quiet", "--target", packages]
    for_windows = ["--python-platform", "windows", "--python-version", VERSION]
    wanted = ["--requirements", "pyproject.toml", "--extra=test", "--extra=js", "--extra=lab", "hatchling", "editables"]
    subprocess.run([*uv, *for_windows, *wanted], cwd=ROOT, check=True)
    shutil.copytree(packages / "share", PYTHON.parents[1] / "share", dirs_exist_ok=True)  # JupyterLab's page
    # Deno's engine crashes on Wine 8's VirtualAlloc2. If it cannot find that, it does as it would on an older Windows.
    program = (deno := packages / "bin/deno.exe").read_bytes()
    deno.unlink()  # it is a hard link into uv's cache
    deno.write_bytes(program.replace(b"VirtualAlloc2\0", b"VirtualAllocX\0"))
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check"]
    wine(PYTHON, "-m", "pip", "install", "--quiet", *offline, "--editable", ".")


def main():
    if missing := [program for program in _PROGRAMS if not shutil.which(program)]:
        return f"Not installed: {', '.join(missing)}.\n\n{__doc__}"
    # Each system call is a round trip to Wine's server, which on a busy machine is far quicker within one core.
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    build()
    with (
        tempfile.TemporaryDirectory() as home,
        relay.serving([sys.executable, "-m", "kernel_gateway", "node"], home) as address,
    ):
        node = [windows_path(PYTHON), windows_path(relay.__file__), *address]
        arguments = ["-p", "no:cacheprovider", "--timeout=900", *(sys.argv[1:] or ["tests/portable"])]
        return wine(PYTHON, "-m", "pytest", *arguments, check=False, TEST_NODE=json.dumps(node))


if __name__ == "__main__":
    sys.exit(main())
