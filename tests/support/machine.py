"""Runs a command as if on another machine: machine.py USER KIND COMMAND...

With the USER `user`, root becomes nobody; any other leaves the user as it is.
The KIND `namespaces` is this machine as it is; `docker` has no namespaces; `ubuntu` lets unshare succeed and mounting
fail; `rhel` has no Landlock; `bare` has neither; and `wsl` already has a seccomp listener, as in its mirrored mode.
Every change is made inside namespaces of this process's own.
"""

import errno
import os
import shutil
import sys
from pathlib import Path

NOBODY = 65534

_NEWNS = 0x20000
_BIND_RECURSIVE, _PRIVATE_RECURSIVE = 0x5000, 0x44000


def prefix(user, kind):
    return [sys.executable, __file__, user, kind]


def hand_over(path, user):
    """Give a file or folder to the user that the command will run as."""
    if user == "user" and os.getuid() == 0:
        for entry in (path, *Path(path).rglob("*")):
            os.chown(entry, NOBODY, NOBODY, follow_symlinks=False)


def _become_nobody(syscall, needed):
    """Python may live below a folder that only root can enter, so each such folder gets an open copy."""
    syscall("unshare", _NEWNS)
    syscall("mount", None, "/", None, _PRIVATE_RECURSIVE, None)
    for folder in sorted({parent for path in needed for parent in path.parents}):
        if not folder.stat().st_mode & 0o001:
            wanted = {folder / path.relative_to(folder).parts[0] for path in needed if folder in path.parents}
            handles = {child: os.open(child, os.O_PATH) for child in wanted}
            syscall("mount", "tmpfs", str(folder), "tmpfs", 0, "mode=755")
            for child, handle in handles.items():
                child.mkdir()
                syscall("mount", f"/proc/self/fd/{handle}", str(child), None, _BIND_RECURSIVE, None)
    os.chdir(os.getcwd())
    os.setgroups([])
    os.setgid(NOBODY)
    os.setuid(NOBODY)


def _hide_engines():
    """Takes the system's Docker and Podman off the PATH. A gateway with no sandbox would have them fetch an image."""

    def is_kept(folder):
        return folder.endswith("stand-ins") or not any(shutil.which(name, path=folder) for name in ("docker", "podman"))

    os.environ["PATH"] = os.pathsep.join(filter(is_kept, os.get_exec_path()))


def _main(user, kind, *command):
    import kernel_gateway
    from kernel_gateway.sandbox.libc import syscall
    from kernel_gateway.sandbox.libseccomp import pyseccomp

    if user == "user" and os.getuid() == 0:
        needed = (sys.prefix, sys.base_prefix, kernel_gateway.__path__[0], Path(__file__).parent, os.getcwd())
        _become_nobody(syscall, [Path(path).resolve() for path in needed])
    blocked = {
        "docker": {"unshare": errno.EPERM, "mount": errno.EPERM, "pidfd_getfd": errno.EPERM},
        "ubuntu": {"mount": errno.EACCES},
        "rhel": {"landlock_create_ruleset": errno.EOPNOTSUPP},
        "wsl": {},
        "bare": {"unshare": errno.EPERM, "landlock_create_ruleset": errno.ENOSYS},
    }
    if kind != "namespaces":
        program = pyseccomp.SyscallFilter(pyseccomp.ALLOW)
        for name, code in blocked[kind].items():
            program.add_rule(pyseccomp.ERRNO(code), name)
        program.load()
    if kind not in ("namespaces", "docker", "ubuntu"):
        _hide_engines()
    if kind == "wsl":
        from kernel_gateway.sandbox import seccomp

        os.set_inheritable(seccomp.load(seccomp.ALLOW_ALL), True)
    os.execvp(command[0], command)


if __name__ == "__main__":
    _main(*sys.argv[1:])
