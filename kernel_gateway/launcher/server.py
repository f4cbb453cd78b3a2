"""Proves the sandbox, loads what all kernels share, then forks one child per request."""

import gc
import importlib
import os
import signal
import socket
import sys
import tempfile
from contextlib import suppress
from typing import TYPE_CHECKING

import msgspec

from kernel_gateway.kernel.kernel import Kernel
from kernel_gateway.launcher import child, temp_folders
from kernel_gateway.launcher.randomness import find_generators
from kernel_gateway.wire import frames
from kernel_gateway.wire.erase import erase
from kernel_gateway.wire.launch import NO_MOVING, Descriptors, Failed, LauncherSpec, Proved, no_sandbox

if TYPE_CHECKING:
    from kernel_gateway.sandbox.confine import Sandbox

_INSTALL_LIBSECCOMP = "Install the package libseccomp2 or libseccomp. On Nix, add its folder to LD_LIBRARY_PATH."


class LaunchRefusedError(Exception):
    """No kernel can be started. The message says why."""


class NoSandboxHereError(LaunchRefusedError):
    """The machine is at fault and not the settings, so the gateway may try a container."""


def serve(gateway: socket.socket) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    home = temp_folders.create()
    os.environ["HOME"] = tempfile.tempdir = home  # so what a killed warden leaves behind goes with it
    temp_folders.erase_abandoned(beside=home)
    try:
        with suppress(EOFError, ConnectionError):
            _serve(gateway, msgspec.json.decode(frames.receive(gateway), type=LauncherSpec), home)
    except LaunchRefusedError as refusal:
        gateway.sendall(frames.pack(Failed(str(refusal), isinstance(refusal, NoSandboxHereError))))
    finally:
        erase(home)
    os._exit(0)


def _serve(gateway: socket.socket, spec: LauncherSpec, home: str) -> None:
    sandbox, proof = _prove(spec)
    from kernel_gateway.sandbox import orphans

    kernel = Kernel.build(home)
    _preload(spec.preload)
    child.warm_up(kernel)
    reseeders = find_generators()
    sys.path_importer_cache.clear()  # as each kernel must, where it would copy every page of the folders' listings
    # Frozen objects are never visited by the collector, so their pages stay shared with every child.
    gc.collect()
    gc.freeze()
    orphans.watch()
    gateway.sendall(frames.pack(proof))
    while descriptors := socket.recv_fds(gateway, 1, len(Descriptors._fields))[1]:
        # If this fails, the gateway sees the control socket close.
        with suppress(OSError):
            if len(descriptors) == len(Descriptors._fields) and not os.fork():
                child.start(
                    sandbox, kernel, reseeders, Descriptors(*descriptors), gateway, has_network=bool(spec.network)
                )
        for descriptor in descriptors:
            os.close(descriptor)


def _prove(spec: LauncherSpec) -> tuple["Sandbox", Proved]:
    try:
        from kernel_gateway.sandbox import diagnosis, libc, mounts, probe
    except RuntimeError:  # how pyseccomp says that the library is missing
        raise NoSandboxHereError(no_sandbox("libseccomp.so.2 cannot be loaded", _INSTALL_LIBSECCOMP)) from None
    from kernel_gateway.sandbox.runtime import find_runtime

    runtime = find_runtime()
    for path in spec.private_paths:
        if readable := runtime.exposes(path):
            raise LaunchRefusedError(f"{path} is inside {readable}, which every cell can read. Move it somewhere else.")
    libc.prctl(libc.PR_SET_CHILD_SUBREAPER, 1)  # in namespaces, a warden's parent exits
    try:
        runtime = mounts.share(runtime, spec, os.environ.get("TMPDIR", ""))
        sandbox, proof = probe.prove(runtime, spec.tiers, spec.max_landlock_abi)
    except mounts.MountError as reason:
        raise LaunchRefusedError(reason) from None
    except diagnosis.UnprovedError as reason:
        raise NoSandboxHereError(no_sandbox(str(reason), reason.fix)) from None
    for mount in runtime.mounts:
        if proof.tier != "namespaces" and mount.target != mount.source:
            why = f"they do not work here ({proof.rejected[0]})" if proof.rejected else "sandbox.tier rules them out"
            raise LaunchRefusedError(NO_MOVING.format(mount, why))
    return sandbox, proof


def _preload(modules: tuple[str, ...]) -> None:
    for module in modules:
        try:
            importlib.import_module(module)
        except Exception as error:
            raise LaunchRefusedError(
                f"sandbox.preload: cannot import {module} ({error}). Install it for {sys.executable}, or remove it."
            ) from None
