"""A node: the local host, behind calls that take and give plain data."""

import os
import secrets
import signal
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path

import anyio
import msgspec
from msgspec.structs import replace

from kernel_gateway.errors import GatewayError, HostError
from kernel_gateway.hosts.local.forkserver import ForkServer
from kernel_gateway.hosts.local.host import LocalHost
from kernel_gateway.hosts.nodes.protocol import (
    Argument,
    FilePiece,
    NodeCapabilities,
    NodeConfig,
    SocketOutcome,
    build_name,
)
from kernel_gateway.hosts.nodes.serving import folders
from kernel_gateway.hosts.nodes.serving.session import HeldKernel, NodeSession
from kernel_gateway.hosts.nodes.serving.sockets import GatewaySockets
from kernel_gateway.network.allowlist import Allowlist
from kernel_gateway.wire.calls import GatewayReply
from kernel_gateway.wire.cells import CellInputs
from kernel_gateway.wire.chores import Chunk
from kernel_gateway.wire.interpreter import this_interpreter
from kernel_gateway.wire.launch import KernelSpec


class Node:
    """Holds one node's sessions and kernels.

    `call("build")` has to stay as it is: that is how a gateway finds a cluster's node of another version.
    """

    _host: LocalHost
    _root: Path

    def __init__(
        self, private_paths: tuple[str, ...] = (), allowlist: Callable[[tuple[str, ...]], Allowlist] | None = None
    ) -> None:
        """Takes the paths that no cell may read on this node, and what makes its allowlist from `sandbox.network`.

        With no allowlist, it makes no connection itself, and asks the gateway for each.
        """
        self._private_paths = private_paths
        self._allowlist = allowlist
        self._sockets = GatewaySockets()
        self._held = ExitStack()
        self._sessions: dict[str, NodeSession] = {}
        self._kernels: dict[int, HeldKernel] = {}

    async def call(self, method: str, *arguments: Argument) -> bytes | str:
        """Runs the named method and returns its bytes. A failure is returned as text, the message for a HostError."""
        try:
            return await getattr(self, f"_{method}")(*arguments) or b""
        except GatewayError as error:
            return str(error)
        except OSError as error:
            return f"The node could not use its folder (cluster.node_dir): {error}."

    async def stop(self) -> None:
        """Ends the kernels, and erases the folders."""
        with anyio.CancelScope(shield=True), self._held:
            async with anyio.create_task_group() as tasks:
                for placement in self._sessions:
                    tasks.start_soon(self._release, placement)

    async def _build(self) -> bytes:
        return build_name().encode()

    async def _start(self, data: bytes) -> bytes:
        config = msgspec.json.decode(data, type=NodeConfig)
        # Ray blocks some signals in this thread, and kernels would inherit that and never be interrupted.
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        self._root = await anyio.to_thread.run_sync(folders.prepare_root, config.node_dir)
        await anyio.to_thread.run_sync(folders.start_sweeper, self._root)
        # So that the kernels' temp folders are swept too.
        self._held.callback((temp := folders.LockedFolder(self._root / f"temp-{secrets.token_hex(4)}")).release)
        tempfile.tempdir = str(temp.path)
        spec = config.launcher
        spec = replace(
            spec,
            private_paths=(*spec.private_paths, str(self._root), *self._private_paths),
            languages=(*spec.languages, "python"),  # it moves workspaces, whatever cells may use
        )
        if config.certificates:
            (bundle := temp.path / "certificates.pem").write_bytes(config.certificates)
            os.environ["SSL_CERT_FILE"] = str(bundle)
        forks = self._held.enter_context(closing(ForkServer(spec)))
        connector = self._sockets if self._allowlist is None else self._allowlist(spec.network)
        self._host = host = LocalHost(forks, await forks.ready(), connector)
        return msgspec.json.encode(NodeCapabilities(host.proof, host.languages))

    async def _interpreter(self) -> bytes:
        return msgspec.msgpack.encode(await anyio.to_thread.run_sync(this_interpreter))

    async def _claim(self, placement: str) -> None:
        self._sessions[placement] = NodeSession(
            await anyio.to_thread.run_sync(folders.LockedFolder, self._root / placement)
        )

    async def _holds(self, placement: str) -> bytes:
        return b"yes" if placement in self._sessions else b""

    async def _is_empty(self, placement: str) -> bytes:
        return b"yes" if self._session(placement).is_empty() else b""

    async def _release(self, placement: str) -> None:
        if (session := self._sessions.pop(placement, None)) is not None:
            for number in list(session.kernels):
                await self._close(number)
            async with session.writing:
                await anyio.to_thread.run_sync(session.claim.release)

    async def _write(self, placement: str, data: bytes) -> None:
        async with (session := self._session(placement)).writing:
            await anyio.to_thread.run_sync(session.write, msgspec.msgpack.decode(data, type=list[FilePiece]))

    async def _remove(self, placement: str, data: bytes) -> None:
        async with (session := self._session(placement)).writing:
            await anyio.to_thread.run_sync(folders.remove_files, session.packages, msgspec.msgpack.decode(data))

    async def _open(self, number: int, placement: str, data: bytes) -> None:
        session = self._session(placement)
        spec = session.localize(msgspec.json.decode(data, type=KernelSpec))
        self._kernels[number] = kernel = HeldKernel(self._host, spec, session)
        session.kernels.add(number)
        try:
            await kernel.opened()
        except BaseException:
            await self._close(number)
            raise

    async def _close(self, number: int) -> None:
        if (kernel := self._kernels.get(number)) is not None:
            await kernel.close()
            kernel.session.kernels.discard(number)
            self._kernels.pop(number, None)

    async def _execute(self, number: int, cells: int, data: bytes) -> None:
        (kernel := self._kernel(number)).cells = cells
        await kernel.link.execute(*msgspec.json.decode(data, type=tuple[str, CellInputs]))

    async def _interrupt(self, number: int, cells: int) -> None:
        if (kernel := self._kernel(number)).cells == cells:  # else it was meant for another cell
            await kernel.link.interrupt()

    async def _kill(self, number: int) -> None:
        await self._kernel(number).link.kill()

    async def _reply(self, number: int, data: bytes) -> None:
        self._kernel(number).reply(msgspec.json.decode(data, type=list[GatewayReply]))

    async def _feed(self, number: int, data: bytes, is_last: bool) -> None:
        await self._kernel(number).link.feed(Chunk(data, is_last))

    async def _receive(self, number: int, replies: bytes) -> bytes:
        await self._reply(number, replies)
        return await self._kernel(number).batch()

    async def _digest(self, number: int) -> bytes:
        return await self._kernel(number).digest()

    async def _socket_steps(self) -> bytes:
        return await self._sockets.steps()

    async def _socket_outcome(self, number: int, data: bytes) -> None:
        self._sockets.finish(number, msgspec.msgpack.decode(data, type=SocketOutcome))

    def _session(self, placement: str) -> NodeSession:
        if placement not in self._sessions:
            raise HostError("The session has left its node.")
        return self._sessions[placement]

    def _kernel(self, number: int) -> HeldKernel:
        if number not in self._kernels:
            raise HostError("The kernel has ended.")
        return self._kernels[number]
