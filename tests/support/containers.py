"""Real Podman, with a base image that is made of this machine's own files, since tests reach no registry.

`python -m tests.support.containers` builds the node's image, and prints the lines of a config file that use it.
"""

import hashlib
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tarfile
from ctypes.util import find_library
from functools import cache
from pathlib import Path

import pytest
from filelock import FileLock

from tests.support.agent import COMMAND, write_config

TIME_ZONE = "Asia/Tokyo"  # the only one in the image

_CACHE = Path(__file__).parents[2] / ".pytest_cache/containers"
_PROGRAMS = "sh bash env install cat chmod rm touch sleep true false kill ls ldconfig".split()
_LIBRARIES = "seccomp stdc++ gcc_s rt dl pthread util".split()  # the first is needed, and wheels expect the others
_UNNEEDED = re.compile(r"/(site-packages|test|idlelib|__pycache__|config-[^/]*)$")


def podman(*arguments, check=True):
    return subprocess.run(["podman", *arguments], capture_output=True, text=True, check=check).stdout


@cache
def base_image():
    """Returns the name of an image with this Python, libseccomp and a few programs."""
    if not shutil.which("podman") or os.getuid() != 0:
        pytest.skip("needs root and podman")
    name = f"localhost/test-base:{hashlib.sha256(Path(__file__).read_bytes() + sys.version.encode()).hexdigest()[:12]}"
    _CACHE.mkdir(parents=True, exist_ok=True)
    with FileLock(_CACHE / "base.lock"):
        if not podman("images", "--quiet", name):
            _write_root(archive := _CACHE / "base.tar")
            podman("import", "--change", "ENV PATH=/usr/local/bin:/usr/bin:/bin", archive, name)
            archive.unlink()
    return name


def setting(**container):
    """The `[sandbox]` settings that put kernels in a container, whose image is built."""
    node_image()
    return _setting(**container)


def _setting(**container):
    return {"node": "container", "container": {"engine": "podman", "base_image": base_image(), **container}}


@cache
def node_image():
    """Builds the image that `setting` uses, once for all workers, and returns its name."""
    wanted = {"sandbox": _setting()}
    with FileLock(_CACHE / "node.lock"):
        command = [COMMAND, "image", "--config", write_config(_CACHE, wanted)]
        return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.strip()


def of_gateway(pid):
    """The ids of the containers, running or not, that a gateway has started."""
    return podman("ps", "--all", "--quiet", f"--filter=name=kernel-gateway-{pid}-").split()


def root_of(pid):
    """The path at which this process sees the root folder of a gateway's container."""
    return f"/proc/{podman('inspect', '--format={{.State.Pid}}', *of_gateway(pid)).strip()}/root"


def _write_root(archive):
    python, library = os.path.realpath(sys.executable), sysconfig.get_path("stdlib")
    programs = [shutil.which(name, path="/usr/bin:/usr/sbin:/bin:/sbin") for name in _PROGRAMS]
    known = dict(re.findall(r"\t(\S+) .* => (\S+)", subprocess.check_output(["/sbin/ldconfig", "-p"], text=True))[::-1])
    files = [python, *filter(None, programs), *(known[find_library(name)] for name in _LIBRARIES), "/etc/ld.so.cache"]
    linked = subprocess.run(["ldd", *files, *Path(library).glob("lib-dynload/*.so")], capture_output=True, text=True)
    with tarfile.open(archive, "w") as tar:
        added = set()
        libraries = map(os.path.normpath, re.findall(r"(/\S+) \(0x", linked.stdout))  # conda's go by lib-dynload/../..
        for path in (*files, *libraries, "/bin", "/sbin", "/etc/passwd", library):
            _add_with_links(tar, path, added)
        _add_with_links(tar, f"/usr/share/zoneinfo/{TIME_ZONE}", added)
        for entry in Path(library).iterdir():
            tar.add(entry, filter=lambda info: None if _UNNEEDED.search(info.name) else info)
        for name, kind, mode, target in (
            ("tmp", tarfile.DIRTYPE, 0o1777, ""),
            ("usr/local/bin/python3", tarfile.SYMTYPE, 0o777, python),
        ):
            if f"/{name}" not in added:
                info = tarfile.TarInfo(name)
                info.type, info.mode, info.linkname = kind, mode, target
                tar.addfile(info)


def _add_with_links(tar, path, added):
    """Adds a path, and each folder and link on the way to it. Anyone may enter the folders, even a copy of /root."""

    def opened(info):
        info.mode |= 0o055 if info.isdir() else 0
        return info

    reached = Path("/")
    for part in Path(path).parts[1:]:
        step = Path(os.path.normpath(reached / part))
        if str(step) not in added:
            added.add(str(step))
            tar.add(step, recursive=False, filter=opened)
        if step.is_symlink():
            _add_with_links(tar, reached / os.readlink(step), added)
        reached = step.resolve()


if __name__ == "__main__":
    print('sandbox.node = "container"')
    for key, value in setting()["container"].items():
        print(f'sandbox.container.{key} = "{value}"')
