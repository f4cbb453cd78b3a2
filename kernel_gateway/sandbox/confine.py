"""Runs a function in a confined child, with the calling process as its warden."""

import os
import resource
import signal
import socket
import traceback
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from kernel_gateway.sandbox import handlers, landlock, libc, namespaces, processes, seccomp
from kernel_gateway.sandbox.capacity import Capacity
from kernel_gateway.sandbox.cgroup import Cgroup
from kernel_gateway.sandbox.folders import Folders
from kernel_gateway.sandbox.meter import MB
from kernel_gateway.sandbox.runtime import Runtime
from kernel_gateway.sandbox.warden import Warden, report
from kernel_gateway.wire.erase import erase
from kernel_gateway.wire.launch import Exited, Failed, KernelSpec, Mount, Quota, Tier

_MAX_OPEN_FILES = 4096
# Libraries and thread stacks reserve far more than they use, so this only stops absurd allocations at once.
_RESERVABLE_MB = 4096


@dataclass(frozen=True)
class Sandbox:
    """A way to confine a process: a tier, the paths that it may read, and the compiled seccomp filter in `program`.

    `landlock_abi` is 0 if Landlock is not used. Each process gets a cgroup in the folder `cgroups`, if there is one.
    """

    tier: Tier
    landlock_abi: int
    runtime: Runtime
    program: bytes
    cgroups: Path | None

    def run(
        self,
        control: socket.socket,
        spec: KernelSpec,
        main: Callable[[str], object],
        descriptors: Iterable[int],
        proxy: socket.socket | None = None,
    ) -> NoReturn:
        """Runs `main` in a confined child, acts as its warden until it ends, and exits.

        Call it in a freshly forked process. `main` gets its temp folder, and is left as sole owner of `descriptors`.
        """
        folders = cgroup = None
        try:
            os.setsid()
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            folders = Folders.create(spec, self._mounts())
            cgroup = Cgroup(self.cgroups, os.getppid(), folders, spec.quota) if self.cgroups else None
            report(control, self._supervise(control, proxy, folders, cgroup, spec.quota, main, descriptors))
        except EOFError:
            pass
        except OSError as error:
            report(control, Failed(str(error)))
        except BaseException:
            traceback.print_exc()
        finally:
            try:
                processes.kill_all()
                if cgroup:
                    cgroup.erase()
                if folders:
                    erase(folders.scratch)
            finally:
                os._exit(0)

    def _mounts(self) -> tuple[Mount, ...]:
        if self.tier == "namespaces":
            return self.runtime.mounts
        return tuple(Mount(mount.source, mount.source, mount.writable) for mount in self.runtime.mounts)

    def _supervise(
        self,
        control: socket.socket,
        proxy: socket.socket | None,
        folders: Folders,
        cgroup: Cgroup | None,
        quota: Quota,
        main: Callable[[str], object],
        descriptors: Iterable[int],
    ) -> Exited | Failed:
        if self.tier == "namespaces":
            namespaces.become_init()
        else:
            libc.prctl(libc.PR_SET_CHILD_SUBREAPER, 1)
            if self.landlock_abi >= landlock.MOVES_ABI:
                landlock.restrict_socket_files(folders.all, folders.shared(writable=True))
        # Process 1 can be signalled from inside its namespace only where it has a handler.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        capacity = Capacity(folders.meminfo, quota.memory_mb * MB)
        ours, theirs = socket.socketpair()
        if not (kernel := os.fork()):
            control.close()
            ours.close()
            self._run_child(theirs, folders, cgroup, quota, main, descriptors)
        theirs.close()
        for descriptor in descriptors:
            os.close(descriptor)
        with ours:
            reason, listeners, _, _ = socket.recv_fds(ours, 4096, 1)
        if not listeners:
            return Failed(reason.decode(errors="replace") or "the confined process ended while starting")
        by_call = handlers.handlers(self.tier, self.landlock_abi, kernel, folders, proxy)
        exited = Warden(control, kernel, listeners[0], folders, cgroup, quota, capacity, by_call).watch()
        processes.kill_all()
        return exited

    def _run_child(
        self,
        warden: socket.socket,
        folders: Folders,
        cgroup: Cgroup | None,
        quota: Quota,
        main: Callable[[str], object],
        descriptors: Iterable[int],
    ) -> NoReturn:
        try:
            with warden:
                try:
                    if cgroup:
                        cgroup.join()
                    temp, listener = self._confine(folders, quota, keep=(warden.fileno(), *descriptors))
                except Exception as error:
                    warden.sendall(str(error).encode(errors="replace"))
                    os._exit(1)
                socket.send_fds(warden, [b"confined"], [listener])
                os.close(listener)
            main(temp)
            os._exit(0)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)

    def _confine(self, folders: Folders, quota: Quota, keep: Iterable[int]) -> tuple[str, int]:
        os.setsid()
        libc.prctl(libc.PR_SET_PDEATHSIG, signal.SIGKILL)
        with suppress(OSError):  # a preference, for when the whole machine runs out
            Path("/proc/self/oom_score_adj").write_text("1000")
        temp, own = folders.temp, [folders.workspace, folders.temp]
        readable = (*self.runtime.paths, *folders.shared(writable=False))
        if self.tier == "namespaces":
            namespaces.replace_root(self.runtime, folders)
            temp, readable = namespaces.TEMP, (*readable, "/proc")
            own = [folders.workspace, namespaces.TEMP, namespaces.SHM]
        _blank_other_descriptors(keep)  # only now, or they would lead to the host's own /dev/null
        os.chdir(folders.workspace)
        _lower_limit(resource.RLIMIT_CORE, 0)
        _lower_limit(resource.RLIMIT_NOFILE, _MAX_OPEN_FILES)
        _lower_limit(resource.RLIMIT_FSIZE, quota.disk_mb * MB)
        _lower_limit(resource.RLIMIT_DATA, (quota.memory_mb + _RESERVABLE_MB) * MB)
        # Without namespaces the warden binds for it, and it must not link a mount's socket into its own folders.
        sockets = own if self.tier == "namespaces" else []
        if self.landlock_abi:
            landlock.restrict(self.landlock_abi, readable, (*own, *folders.shared(writable=True)), sockets)
        libc.drop_capabilities()
        return temp, seccomp.load(self.program)


def _lower_limit(kind: int, value: int) -> None:
    _, hard = resource.getrlimit(kind)
    if hard != resource.RLIM_INFINITY:
        value = min(value, hard)
    resource.setrlimit(kind, (value, value))


def _blank_other_descriptors(keep: Iterable[int]) -> None:
    """Points every descriptor but those in `keep` at /dev/null.

    Closing them would free numbers that preloaded modules still believe are theirs.
    """
    null = os.open(os.devnull, os.O_RDWR)
    for descriptor in set(map(int, os.listdir("/proc/self/fd"))) - {null, *keep}:
        os.dup2(null, descriptor, inheritable=descriptor <= 2)
    os.close(null)
