"""Turns a forked child of the fork server into a warden and its confined kernel."""

import faulthandler
import os
import socket
import sys
import tempfile
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, NoReturn

import msgspec
import zmq

from kernel_gateway.kernel.install.packages import preloaded_modules
from kernel_gateway.kernel.kernel import Kernel
from kernel_gateway.kernel.output import tracebacks
from kernel_gateway.launcher import lookups
from kernel_gateway.wire import deno, frames
from kernel_gateway.wire.launch import PACKAGES_VARIABLE, Descriptors, KernelSpec
from kernel_gateway.wire.network import PROXY_ENVIRONMENT

if TYPE_CHECKING:
    from kernel_gateway.sandbox.confine import Sandbox

# With their retries, these would use up the cell's time before they said that there is no network.
_OFFLINE = {"PIP_RETRIES": "0", "NPM_CONFIG_FETCH_RETRIES": "0"}


def warm_up(kernel: Kernel) -> None:
    """Does once, for all kernels, the imports and set-up that a first cell would cause."""
    kernel.shell.run_cell("pass")
    kernel.shell.display_formatter.format([1, "text", {}])
    tracebacks.describe(ValueError())
    preloaded_modules()


def start(
    sandbox: "Sandbox",
    kernel: Kernel,
    reseeders: Iterable[Callable[[], object]],
    given: Descriptors,
    gateway: socket.socket,
    *,
    has_network: bool,
) -> NoReturn:
    """Reads a `KernelSpec` from the control socket, and runs that kernel in the sandbox. Call it in a new fork."""

    def main(temp: str) -> None:
        os.environ.update(HOME=temp, TMPDIR=temp, PWD=os.getcwd())
        os.environ.update({PACKAGES_VARIABLE: packages}, **(PROXY_ENVIRONMENT if has_network else _OFFLINE))
        if spec.language == "typescript":
            _become_deno(program or "deno", spec, given, temp)
        for reseed in reseeders:
            reseed()
        tempfile.tempdir = None
        _fit_pools(spec.quota.processes)
        lookups.explain_failures(has_network=has_network)
        # Last, so that a file named like a library does not hide it.
        sys.path.append(os.getcwd())
        sys.path_importer_cache.clear()
        faulthandler.enable(2, all_threads=False)
        pipe = given.output_reader, given.output_writer
        kernel.serve(bind, b"", socket.socket(fileno=given.tools), pipe)

    def bind(sock: zmq.Socket[bytes], name: str) -> None:
        sock.use_fd = getattr(given, name)
        sock.bind(f"ipc://{name}")

    try:
        gateway.close()
        for descriptor in given:
            os.set_inheritable(descriptor, False)
        # Read here and not in the server, so that no kernel inherits a word about another.
        control = socket.socket(fileno=given.control)
        spec = msgspec.json.decode(frames.receive(control), type=KernelSpec)
        packages = spec.packages and os.path.realpath(spec.packages)
        program = deno.find_deno() if spec.language == "typescript" else None
        sandbox.run(control, spec, main, given[2:], socket.socket(fileno=given.proxy) if has_network else None)
    finally:
        os._exit(1)


def _fit_pools(processes: int) -> None:
    """Makes Python report no more CPUs than half the limit on processes.

    Pools start a worker for each CPU, which on a large machine is more than that limit allows.
    """
    cpus = max(1, min(len(os.sched_getaffinity(0)), processes // 2))
    os.environ["PYTHON_CPU_COUNT"] = os.environ["LOKY_MAX_CPU_COUNT"] = str(cpus)
    for name in vars(os).keys() & {"cpu_count", "process_cpu_count"}:
        setattr(os, name, lambda: cpus)


def _become_deno(program: str, spec: KernelSpec, given: Descriptors, temp: str) -> NoReturn:
    for stream in (1, 2):
        os.dup2(given.output_writer, stream)
    for descriptor in (given.shell, given.tools):
        os.set_inheritable(descriptor, True)
    command, variables = deno.prepare(program, spec, temp, given.shell, given.tools, is_confined=True)
    os.execve(program, command, {**os.environ, **variables})
