"""The namespace tier: a private view of files, processes and the network.

It holds without Landlock, which is a second line of defence where Linux has it.
"""

import os
from pathlib import Path

from kernel_gateway.sandbox import libc
from kernel_gateway.sandbox.folders import Folders
from kernel_gateway.sandbox.libc import AT_RECURSIVE, set_mount_attributes, syscall
from kernel_gateway.sandbox.runtime import DEVICES, PROC_FACTS, Runtime

ALL_NAMESPACES = libc.NEWNS | libc.NEWCGROUP | libc.NEWUTS | libc.NEWIPC | libc.NEWUSER | libc.NEWPID | libc.NEWNET

_MS_NOSUID_NODEV_NOEXEC = 0xE
_MS_BIND, _MS_REC, _MS_PRIVATE = 0x1000, 0x4000, 0x40000
_MNT_DETACH = 2

TEMP = "/tmp"
SHM = "/dev/shm"
DEVICE_LINKS = {
    "/dev/fd": "/proc/self/fd",
    "/dev/stdin": "/proc/self/fd/0",
    "/dev/stdout": "/proc/self/fd/1",
    "/dev/stderr": "/proc/self/fd/2",
}


def become_init() -> None:
    """Forks, and returns as process 1 of fresh namespaces, still seeing the host's files. The calling process exits."""
    uid, gid = os.getuid(), os.getgid()
    syscall("unshare", ALL_NAMESPACES & ~libc.NEWCGROUP)  # that would keep the kernel from joining its cgroup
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
    syscall("unshare", libc.NEWNS | libc.NEWCGROUP)
    root = f"{folders.scratch}/root"
    os.mkdir(root)
    syscall("mount", "tmpfs", root, "tmpfs", 0, "mode=755")
    for link, target in (runtime.links | DEVICE_LINKS).items():
        os.makedirs(root + os.path.dirname(link), exist_ok=True)
        os.symlink(target, root + link)
    for path in DEVICES:
        _bind(path, root + path)
    in_place = [(path, path) for path in (*runtime.paths, "/proc", folders.workspace)]
    for source, target in (*in_place, *((mount.source, mount.target) for mount in folders.mounts)):
        _bind(source, root + target)
        set_mount_attributes(root + target, AT_RECURSIVE, add=libc.MOUNT_ATTR_NODEV)
    _cover_host_facts(root)
    syscall("mount", folders.meminfo, f"{root}/proc/meminfo", None, _MS_BIND, None)
    for path in (TEMP, SHM):
        os.makedirs(root + path, exist_ok=True)
    set_mount_attributes(root, AT_RECURSIVE, add=libc.MOUNT_ATTR_RDONLY | libc.MOUNT_ATTR_NOSUID)
    for path in (folders.workspace, *folders.shared(writable=True)):
        set_mount_attributes(root + path, 0, remove=libc.MOUNT_ATTR_RDONLY)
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


def has_mount_in_temp(runtime: Runtime) -> bool:
    """Tells whether a read-only mount is below one of a session's own temp folders, where Landlock lets it write."""
    read_only = (Path(mount.target) for mount in runtime.mounts if not mount.writable)
    return any(target.is_relative_to(own) for target in read_only for own in (TEMP, SHM))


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
