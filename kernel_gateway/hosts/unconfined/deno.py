"""Unconfined TypeScript kernels, for --no-sandbox."""

import os
import socket
import subprocess
import tempfile
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager

import anyio
from anyio.abc import Process, UNIXSocketStream

from kernel_gateway.errors import HostError
from kernel_gateway.hosts.interface import Died, KernelLink
from kernel_gateway.hosts.links.deno import DenoLink
from kernel_gateway.hosts.links.process import Emit, watch_unconfined
from kernel_gateway.hosts.links.streams import OutputReader
from kernel_gateway.system.pipes import stop_blocking
from kernel_gateway.system.processes import APART, signal_group
from kernel_gateway.wire import deno
from kernel_gateway.wire.launch import KernelSpec


class _Process:
    def __init__(self, process: Process, output: OutputReader) -> None:
        self._process = process
        self._output = output

    async def watch(self, emit: Emit) -> Died:
        async def poll() -> int | None:
            return self._process.returncode

        return await watch_unconfined(self._process.pid, poll, emit)

    async def interrupt(self, started: float | None) -> None:
        signal_group(self._process.pid, kill=False)

    async def kill(self) -> None:
        signal_group(self._process.pid, kill=True)

    def assign(self, caller: str) -> None:
        """Does nothing: without a warden, kernels share the CPU as the system sees fit."""

    async def allow_headroom(self, is_allowed: bool) -> None:
        """Does nothing: there is no quota."""

    async def settle(self, started: float, *, is_brief: bool, is_ok: bool, interrupted: bool) -> None:
        """Does nothing: there is no quota."""

    def unsent_output(self, *, only_if_stuck: bool) -> str:
        return self._output.take()

    async def end(self) -> None:
        with anyio.CancelScope(shield=True):
            await self.kill()
            await self._process.aclose()


@asynccontextmanager
async def open_deno(spec: KernelSpec, environment: dict[str, str]) -> AsyncIterator[KernelLink]:
    async with AsyncExitStack() as ours:
        try:
            with ExitStack() as theirs, anyio.CancelScope(shield=True):
                temp = ours.enter_context(tempfile.TemporaryDirectory(prefix="kg-"))
                streams, given = [], []
                for near, far in (socket.socketpair(), socket.socketpair()):
                    given.append(theirs.enter_context(far).fileno())
                    streams.append(await ours.enter_async_context(await UNIXSocketStream.from_socket(near)))
                reader, writer = os.pipe()
                ours.callback(os.close, reader)
                theirs.callback(os.close, writer)
                stop_blocking(reader)
                command, variables = deno.prepare(deno.find_deno() or "deno", spec, temp, *given, is_confined=False)
                started = await anyio.open_process(
                    command,
                    stdin=subprocess.DEVNULL,
                    stdout=writer,
                    stderr=writer,
                    cwd=spec.workspace,
                    env=environment | variables,
                    pass_fds=given,
                    **APART,
                )
                process = _Process(started, output := OutputReader(reader))
                ours.push_async_callback(process.end)
        except OSError as error:
            raise HostError(f"Cannot start a TypeScript kernel: {error}.") from None
        async with DenoLink(process, output, *streams).running() as link:
            yield link
