"""Unconfined kernels, for --no-sandbox: started by jupyter_client from a kernelspec, on any operating system."""

import hmac
import importlib.metadata
import os
import subprocess
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

import anyio
from anyio.abc import ByteStream, SocketAttribute, SocketListener
from anyio.streams.buffered import BufferedByteReceiveStream
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from jupyter_client.provisioning.local_provisioner import LocalProvisioner
from mcp.client.stdio import get_default_environment

from kernel_gateway.errors import HostError
from kernel_gateway.hosts.interface import Died, KernelLink
from kernel_gateway.hosts.languages import find_languages
from kernel_gateway.hosts.links.base import START_SECONDS
from kernel_gateway.hosts.links.jupyter import JupyterLink
from kernel_gateway.hosts.links.process import POLL_SECONDS, Emit, watch_unconfined
from kernel_gateway.hosts.links.streams import CLOSED
from kernel_gateway.system.processes import APART, pass_on_interrupt
from kernel_gateway.system.sockets import HAS_UNIX_SOCKETS, temp_for_sockets
from kernel_gateway.wire.cells import PROCESS_ID, TOOL_PORT_VARIABLE
from kernel_gateway.wire.launch import (
    KERNEL_ENVIRONMENT,
    NO_MOVING,
    PACKAGES_VARIABLE,
    KernelSpec,
    LauncherSpec,
)

_KERNEL_NAME = "kernel-gateway-plain"
_DEFAULTS = LauncherSpec()


class UnconfinedProcess:
    """The `KernelProcess` of a Python kernel that jupyter_client started."""

    def __init__(self, manager: AsyncKernelManager) -> None:
        self._manager = manager
        self._pid = 0

    async def greet(self, tools: ByteStream) -> None:
        """Checks that it is the kernel that has connected, and learns its id: on Windows, a launcher starts it."""
        key = self._manager.session.key
        greeting = await BufferedByteReceiveStream(tools).receive_exactly(len(key) + PROCESS_ID.size)
        if not hmac.compare_digest(greeting[: len(key)], key):
            raise HostError("Another program connected in the kernel's place. Try again.")
        (self._pid,) = PROCESS_ID.unpack_from(greeting, len(key))

    async def watch(self, emit: Emit) -> Died:
        provisioner = self._manager.provisioner
        assert isinstance(provisioner, LocalProvisioner)
        return await watch_unconfined(self._pid, provisioner.poll, emit)

    async def interrupt(self, started: float | None) -> None:
        with suppress(OSError, RuntimeError):
            await self._manager.interrupt_kernel()
        if started is not None:
            pass_on_interrupt(self._pid, since=time.time() - (time.monotonic() - started))

    async def kill(self) -> None:
        assert self._manager.provisioner is not None
        with suppress(OSError):
            await self._manager.provisioner.kill()

    def assign(self, caller: str) -> None:
        """Does nothing: without a warden, kernels share the CPU as the system sees fit."""

    async def allow_headroom(self, is_allowed: bool) -> None:
        """Does nothing: there is no quota."""

    async def settle(self, started: float, *, is_brief: bool, is_ok: bool, interrupted: bool) -> None:
        """Does nothing: there is no quota."""

    def unsent_output(self, *, only_if_stuck: bool) -> str:
        """Returns no text: the output pipe is the kernel's own, and the gateway cannot read it."""
        return ""

    async def end(self) -> None:
        with anyio.CancelScope(shield=True), suppress(OSError):
            await self._manager.shutdown_kernel(now=True)


class UnconfinedHost:
    """The `KernelHost` for --no-sandbox, whose kernels have all of the user's own access."""

    is_confined, proof = False, None

    def __init__(self, transport: str = "ipc" if HAS_UNIX_SOCKETS else "tcp", spec: LauncherSpec = _DEFAULTS) -> None:
        if spec.network and "*" not in spec.network:
            raise HostError("sandbox.network cannot be enforced with --no-sandbox. Remove one or the other.")
        for mount in spec.mounts:
            if os.path.realpath(mount.target) != os.path.realpath(mount.source):
                raise HostError(NO_MOVING.format(mount, "--no-sandbox does without them"))
        self.languages = find_languages(spec.languages)
        self._transport = transport
        installed = importlib.metadata.files("mcp-kernel-gateway") or []
        folders = [str(Path(file.locate()).parents[1]) for file in installed if file.parent.name == _KERNEL_NAME]
        self._kernelspecs = KernelSpecManager(kernel_dirs=folders)

    def open(self, spec: KernelSpec) -> AbstractAsyncContextManager[KernelLink]:
        self.languages.require(spec.language)
        if spec.language == "python":
            return self._open_python(spec)
        from kernel_gateway.hosts.unconfined.deno import open_deno  # Windows cannot import it

        return open_deno(spec, _environment(spec))

    @asynccontextmanager
    async def _open_python(self, spec: KernelSpec) -> AsyncIterator[KernelLink]:
        async with AsyncExitStack() as stack:
            temp = tempfile.TemporaryDirectory(prefix="kg-", dir=temp_for_sockets(), ignore_cleanup_errors=True)
            folder = stack.enter_context(temp)
            manager = AsyncKernelManager(
                kernel_name=_KERNEL_NAME,
                kernel_spec_manager=self._kernelspecs,
                connection_file=os.path.join(folder, "kernel.json"),
                transport=self._transport,
                ip=os.path.join(folder, "k") if self._transport == "ipc" else "127.0.0.1",
            )
            stack.callback(manager.context.destroy, linger=0)
            process = UnconfinedProcess(manager)
            try:
                with anyio.fail_after(START_SECONDS):
                    tools = await self._start(manager, process, spec, stack)
                    shell = await self._connect(manager, manager.shell_port, stack)
                    iopub = await self._connect(manager, manager.iopub_port, stack)
            except TimeoutError:
                raise HostError(
                    f"The kernel did not start within {START_SECONDS} s. Is the machine overloaded?"
                ) from None
            except (OSError, anyio.IncompleteRead, *CLOSED) as error:
                raise HostError(f"The kernel did not start ({error!r}); the gateway's log may say why.") from None
            async with JupyterLink(process, manager.session.key, shell, iopub, tools).running() as link:
                yield link

    async def _start(
        self, manager: AsyncKernelManager, process: UnconfinedProcess, spec: KernelSpec, stack: AsyncExitStack
    ) -> ByteStream:
        async with await anyio.create_tcp_listener(local_host="127.0.0.1") as listeners:
            (listener,) = listeners.listeners
            assert isinstance(listener, SocketListener)
            port = str(listener.extra(SocketAttribute.local_port))
            environment = _environment(spec) | {TOOL_PORT_VARIABLE: port}
            with anyio.CancelScope(shield=True):
                await manager.start_kernel(cwd=spec.workspace, env=environment, stdout=subprocess.DEVNULL, **APART)
            stack.push_async_callback(process.end)
            tools = await stack.enter_async_context(await listener.accept())
        await process.greet(tools)
        return tools

    async def _connect(self, manager: AsyncKernelManager, port: int, stack: AsyncExitStack) -> ByteStream:
        while True:
            with suppress(OSError):  # not listening yet
                if self._transport == "ipc":
                    return await stack.enter_async_context(await anyio.connect_unix(f"{manager.ip}-{port}"))
                return await stack.enter_async_context(await anyio.connect_tcp(manager.ip, port))
            await anyio.sleep(POLL_SECONDS / 5)


def _environment(spec: KernelSpec) -> dict[str, str]:
    own = {"PWD": spec.workspace, PACKAGES_VARIABLE: spec.packages, "PYTHONUTF8": "1"}  # Windows would use a code page
    return get_default_environment() | KERNEL_ENVIRONMENT | own
