"""Confined kernels on this machine."""

import os
import resource
import socket
import tempfile
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, suppress
from functools import partial
from typing import Any

from anyio.abc import UNIXSocketStream

from kernel_gateway.errors import HostError
from kernel_gateway.hosts.languages import find_languages
from kernel_gateway.hosts.links.base import BaseLink
from kernel_gateway.hosts.links.deno import DenoLink
from kernel_gateway.hosts.links.jupyter import JupyterLink
from kernel_gateway.hosts.links.streams import AsyncioStream, OutputReader
from kernel_gateway.hosts.local.cpu_shares import CpuShares
from kernel_gateway.hosts.local.forkserver import ForkServer
from kernel_gateway.hosts.local.warden_client import WardenClient
from kernel_gateway.network.allowlist import Allowlist, Connector
from kernel_gateway.wire.launch import Descriptors, KernelSpec, Language, Proved


class LocalHost:
    """The `KernelHost` that forks confined kernels on this machine."""

    is_confined = True

    def __init__(self, forks: ForkServer, proof: Proved, connector: Connector | None = None) -> None:
        _allow_more_open_files()
        self._forks = forks
        self.proof = proof
        self.languages = find_languages(forks.spec.languages)
        self._cpu = CpuShares()
        self._proxy = None
        if forks.spec.network:
            from kernel_gateway.network.proxy import NetworkProxy  # slow to load, and seldom needed

            self._proxy = NetworkProxy(connector or Allowlist(forks.spec.network))

    @asynccontextmanager
    async def open(self, spec: KernelSpec) -> AsyncIterator[BaseLink]:
        self.languages.require(spec.language)
        async with AsyncExitStack() as ours:
            try:
                (control, proxy, shell, iopub, tools), output = await self._fork(ours, spec.language)
            except OSError as error:
                raise HostError(f"Cannot start a kernel: {error}. Close sessions that are no longer needed.") from None
            if self._proxy is None:
                await proxy.aclose()
            serve_network = partial(self._proxy.serve, proxy) if self._proxy else None
            process = WardenClient(control, output, serve_network, self._cpu)
            ours.push_async_callback(process.end)
            await process.start(spec)
            link = (
                JupyterLink(process, b"", shell, iopub, tools)
                if spec.language == "python"
                else DenoLink(process, output, shell, tools)
            )
            async with link.running():
                yield link

    async def _fork(self, ours: AsyncExitStack, language: Language) -> tuple[list[Any], OutputReader]:
        jupyter_pair = _listening_pair if language == "python" else socket.socketpair
        with ExitStack() as theirs:
            streams: list[Any] = []
            given: list[int] = []
            for make_pair, kind in (
                (socket.socketpair, AsyncioStream),  # control
                (socket.socketpair, UNIXSocketStream),  # proxy, which passes descriptors
                (jupyter_pair, AsyncioStream),
                (jupyter_pair, AsyncioStream),
                (socket.socketpair, AsyncioStream),
            ):
                near, far = make_pair()
                given.append(theirs.enter_context(far).fileno())
                streams.append(await ours.enter_async_context(await kind.from_socket(near)))
            for end in os.pipe():
                theirs.callback(os.close, end)
                given.append(end)
            descriptors = Descriptors(*given)
            # Opened anew, not shared: the kernel could make a shared descriptor block the gateway.
            output = os.open(f"/proc/self/fd/{descriptors.output_reader}", os.O_RDONLY | os.O_NONBLOCK)
            ours.callback(os.close, output)
            await self._forks.fork(descriptors)
        return streams, OutputReader(output)


def _listening_pair() -> tuple[socket.socket, socket.socket]:
    """Returns a client, and a listener that ZeroMQ can accept it from.

    Their address is gone, so nobody else can connect.
    """
    with ExitStack() as on_error, tempfile.TemporaryDirectory(prefix="kg-") as folder, ExitStack() as always:
        client, listener = (on_error.enter_context(socket.socket(socket.AF_UNIX)) for _ in range(2))
        handle = os.open(folder, os.O_PATH)
        always.callback(os.close, handle)
        address = f"/proc/self/fd/{handle}/socket"  # short, however long the folder's path is
        listener.bind(address)
        listener.listen(1)
        client.connect(address)
        on_error.pop_all()
    return client, listener


def _allow_more_open_files() -> None:
    """Raises the limit on open files: a session takes about a dozen, and the usual soft limit is 1,024."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 65_536), hard))
