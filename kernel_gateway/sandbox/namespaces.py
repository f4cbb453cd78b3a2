"""The namespace tier: a private view of files, processes and the network."""

import os
import struct
from pathlib import Path

from kernel_gateway.sandbox.folders import Folders
from kernel_gateway.sandbox.libc import AT_FDCWD, syscall
from kernel_gateway.sandbox.runtime import DEVICES, PROC_FACTS, Runtime

_NEWNS = 0x20000
_NEWCGROUP, _NEWUTS, _NEWIPC, _NEWUSER, _NEWPID, _NEWNET = (1 << bit for bit in range(25, 31))
ALL_NAMESPACES = _NEWNS | _NEWCGROUP | _NEWUTS | _NEWIPC | _NEWUSER | _NEWPID | _NEWNET

_MS_NOSUID_NODEV_NOEXEC = 0xE
_MS_BIND, _MS_REC, _MS_PRIVATE = 0x1000, 0x4000, 0x40000
_MOUNT_ATTR_RDONLY, _MOUNT_ATTR_NOSUID, _MOUNT_ATTR_NODEV = 1, 2, 4
_AT_RECURSIVE = 0x8000
_MNT_DETACH = 2

TEMP = "/tmp"
SHM = "/dev/shm"
_DEVICE_LINKS = {
    "/dev/fd": "/proc/self/fd",
    "/dev/stdin": "/proc/self/fd/0",
    "/dev/stdout": "/proc/self/fd/1",
    "/dev/stderr": "/proc/self/fd/2",
}


def become_init() -> None:
    """Forks, and returns as process 1 of fresh namespaces, still seeing the host's files. The calling process exits."""
    uid, gid = os.getuid(), os.getgid()
    syscall("unshare", ALL_NAMESPACES)
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"{uid} {uid} 1")
    Path("/proc/self/gid_map").write_text(f"{gid} {gid} 1")
    syscall("mount", None, "/", None, _MS_REC | _MS_PRIVATE, None)
    syscall("sethostname", "sandbox", len("sandbox"))
    if os.fork():
        os._exit(0)
    syscall("mount", "proc", "/proc", "proc", _MS_NOSUID_NODEV_NOEXEC, None)


def replace_root(runtime: Runtime, folders: Folders) -> None:
    """Leaves only the runtime, read-only, the mounts and the session's own folders in view."""
    syscall("unshare", _NEWNS)
    root = f"{folders.scratch}/root"
    os.mkdir(root)
    syscall("mount", "tmpfs", root, "tmpfs", 0, "mode=755")
    for link, target in (runtime.links | _DEVICE_LINKS).items():
        os.makedirs(root + os.path.dirname(link), exist_ok=True)
        os.symlink(target, root + link)
    for path in (*runtime.paths, *DEVICES, "/proc", folders.workspace):
        _bind(path, root + path)
    for mount in folders.mounts:
        _bind(mount.source, root + mount.target)
        _set_attributes(root + mount.target, _AT_RECURSIVE, add=_MOUNT_ATTR_NODEV)
    _cover_host_facts(root)
    syscall("mount", folders.meminfo, f"{root}/proc/meminfo", None, _MS_BIND, None)
    for path in (TEMP, SHM):
        os.makedirs(root + path, exist_ok=True)
    _set_attributes(root, _AT_RECURSIVE, add=_MOUNT_ATTR_RDONLY | _MOUNT_ATTR_NOSUID)
    for path in (folders.workspace, *folders.shared(writable=True)):
        _set_attributes(root + path, 0, remove=_MOUNT_ATTR_RDONLY)
    for private, path in ((folders.temp, TEMP), (folders.shm, SHM)):
        # A venv or workspace below /tmp must stay in view once the session's own /tmp covers it.
        for name in os.listdir(root + path):
            if os.path.islink(shown := f"{root}{path}/{name}"):
                os.symlink(os.readlink(shown), f"{private}/{name}")
            else:
                _bind(shown, f"{private}/{name}")
        _bind(private, root + path)
    os.chdir(root)
    syscall("pivot_root", ".", ".")
    syscall("umount2", ".", _MNT_DETACH)


def _cover_host_facts(root: str) -> None:
    """Leaves in /proc only the session's own processes, without the warden, and a few facts of the machine."""
    os.mkdir(empty := f"{root}/.empty")
    with os.scandir(f"{root}/proc") as entries:
        for entry in entries:
            if entry.name not in (*PROC_FACTS, str(os.getpid())) and not entry.is_symlink():
                syscall("mount", empty if entry.is_dir() else os.devnull, entry.path, None, _MS_BIND, None)


def _bind(source: str, target: str) -> None:
    if os.path.isdir(source):
        os.makedirs(target, exist_ok=True)
    else:
        os.makedirs(os.path.dirname(target), exist_ok=True)
        os.close(os.open(target, os.O_CREAT))
    syscall("mount", source, target, None, _MS_BIND | _MS_REC, None)


def _set_attributes(path: str, flags: int, *, add: int = 0, remove: int = 0) -> None:
    attributes = struct.pack("4Q", add, remove, 0, 0)
    syscall("mount_setattr", AT_FDCWD, path, flags, attributes, len(attributes))
