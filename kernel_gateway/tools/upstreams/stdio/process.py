"""Starts a local server's process, passes on what it writes, and stops it with all that it started."""

import asyncio
import os
import shutil
import signal
import subprocess
import tempfile
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, suppress
from typing import TextIO, cast

import anyio
from anyio.abc import ByteReceiveStream, ByteSendStream, Process
from mcp.client.stdio import get_default_environment
from mcp.os.posix.utilities import terminate_posix_process_tree
from mcp.os.win32 import utilities as windows

from kernel_gateway.config import environment
from kernel_gateway.config.servers import IMPORTED_MARK, Listed, Server
from kernel_gateway.system.processes import APART, HAS_PROCESS_GROUPS
from kernel_gateway.tools.upstreams.state import TransportError
from kernel_gateway.tools.upstreams.stdio.stderr import StderrLog
from kernel_gateway.wire.erase import erase

_STDIN, _STDOUT, _STDERR = range(3)
_EXIT_SECONDS = 2  # after its input closes, and again after SIGTERM
_LAST_WORDS_SECONDS = 0.2  # for its exit status and the rest of its stderr, once its output has closed
_PIPE_ERRORS = (OSError, anyio.BrokenResourceError, anyio.ClosedResourceError)


class ServerProcess(asyncio.SubprocessProtocol, ABC):
    """One run of a server's command. A subclass starts and kills it, and calls the protocol's methods as it goes."""

    _on_output: Callable[[bytes], None]

    def __init__(self, server: Server, stderr: StderrLog) -> None:
        self._server = server
        self._stderr = stderr
        self._closed = [anyio.Event(), anyio.Event(), anyio.Event()]
        self._exited = anyio.Event()
        self._failing = anyio.Event()

    @asynccontextmanager
    async def running(self, on_output: Callable[[bytes], None]) -> AsyncIterator[None]:
        """Starts the process, and stops it on leaving. Raises TransportError if it cannot start."""
        self._on_output, server = on_output, self._server
        if server.cwd and not os.path.isdir(server.cwd):
            raise TransportError(f"its cwd {server.cwd} is not a folder", "unsent")
        command = server.command or ""
        self._stderr.begin()
        async with AsyncExitStack() as stack:
            inherited = await stack.enter_async_context(_inherited(server))
            env = get_default_environment() | inherited | environment.requested(server) | server.env
            if isinstance(server, Listed) and server.imported:
                env[IMPORTED_MARK] = "1"
            try:
                await stack.enter_async_context(self._spawned(command, env))
            except OSError as error:
                advice = "install it, or give its full path as the command"
                raise TransportError(f"cannot start '{command}' ({error.strerror}); {advice}", "unsent") from None
            except ValueError:
                reason = "its command, args or env has a character that no program can be given"
                raise TransportError(reason, "unsent") from None
            try:
                yield
            finally:
                with anyio.CancelScope(shield=True):
                    await self._stop()

    @abstractmethod
    def write(self, data: bytes) -> None:
        """Sends to its input without waiting. What it leaves unread is bounded, since one that hangs is restarted."""

    async def silenced(self) -> str | None:
        """Waits until the process can serve no more. Returns how it exited, or None if it only closed its input."""
        await self._failing.wait()
        # One that crashes can leave a child holding its output open, and there may be answers still to read.
        with anyio.move_on_after(_EXIT_SECONDS):
            await self._closed[_STDOUT].wait()
        with anyio.move_on_after(_LAST_WORDS_SECONDS):
            await self._exited.wait()
        if (code := self._returncode()) is None:
            return "" if self._closed[_STDOUT].is_set() else None
        return f" (exit status {code})" if code >= 0 else f" ({signal.strsignal(-code)})"

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == _STDOUT:
            self._on_output(data)
        else:
            self._stderr.feed(data)

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        self._closed[fd].set()
        if fd == _STDERR:
            self._stderr.end()
        else:
            self._failing.set()

    def process_exited(self) -> None:
        self._exited.set()
        if self._returncode():  # a launcher may exit with 0 and leave the server running
            self._failing.set()

    async def _stop(self) -> None:
        self._close_input()
        with anyio.move_on_after(_EXIT_SECONDS):
            await self._exited.wait()
        if not self._exited.is_set():
            await self._kill_tree()
        with anyio.move_on_after(_LAST_WORDS_SECONDS):
            await self._closed[_STDERR].wait()
        with anyio.move_on_after(_EXIT_SECONDS):
            await self._exited.wait()

    @abstractmethod
    def _spawned(self, command: str, env: dict[str, str]) -> AbstractAsyncContextManager[None]:
        """Creates the process, and closes its pipes on leaving."""

    @abstractmethod
    def _close_input(self) -> None: ...

    @abstractmethod
    async def _kill_tree(self) -> None: ...

    @abstractmethod
    def _returncode(self) -> int | None: ...


class _PosixProcess(ServerProcess):
    """A server in a process group of its own, read by asyncio's callbacks.

    anyio's streams would spend three turns of the event loop on each message.
    """

    _process: asyncio.SubprocessTransport
    _stdin: asyncio.WriteTransport

    def write(self, data: bytes) -> None:
        if not self._stdin.is_closing():
            self._stdin.write(data)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._process = cast(asyncio.SubprocessTransport, transport)
        self._stdin = cast(asyncio.WriteTransport, self._process.get_pipe_transport(_STDIN))

    @asynccontextmanager
    async def _spawned(self, command: str, env: dict[str, str]) -> AsyncIterator[None]:
        with anyio.CancelScope(shield=True):
            await asyncio.get_running_loop().subprocess_exec(
                lambda: self, command, *self._server.args, env=env, cwd=self._server.cwd, **APART
            )
        try:
            yield
        finally:
            self._process.close()
            with anyio.CancelScope(shield=True):
                await self._closed[_STDERR].wait()

    def _close_input(self) -> None:
        self._stdin.close()

    async def _kill_tree(self) -> None:
        await terminate_posix_process_tree(cast(Process, self._process.get_extra_info("subprocess")), _EXIT_SECONDS)

    def _returncode(self) -> int | None:
        return self._process.get_returncode()


class _WindowsProcess(ServerProcess):
    """A server in a Windows job object, read through anyio's streams.

    The SDK can end the whole tree only of a process that it started itself.
    """

    _process: Process

    def __init__(self, server: Server, stderr: StderrLog) -> None:
        super().__init__(server, stderr)
        self._input = asyncio.Queue[bytes | None]()
        self._piping = anyio.CancelScope(shield=True)  # the pipes are still needed while a cancelled server stops

    def write(self, data: bytes) -> None:
        self._input.put_nowait(data)

    @asynccontextmanager
    async def _spawned(self, command: str, env: dict[str, str]) -> AsyncIterator[None]:
        env = {name.upper(): value for name, value in env.items()}  # so that a server's `Path` replaces `PATH`
        path = await anyio.to_thread.run_sync(self._find, command, env.get("PATH"), abandon_on_cancel=True)
        with anyio.CancelScope(shield=True):
            pipe = cast(TextIO, subprocess.PIPE)
            process = await windows.create_windows_process(path, list(self._server.args), env, pipe, self._server.cwd)
        self._process = cast(Process, process)  # the other kind is for a selector loop, which the gateway never runs
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._serve_pipes)
                try:
                    yield
                finally:
                    self._piping.cancel()
        finally:
            windows.close_process_job(self._process)
            with anyio.move_on_after(_EXIT_SECONDS, shield=True):
                await self._process.aclose()

    def _find(self, command: str, path: str | None) -> str:
        """Looks for a command as other systems do: on the server's own PATH, or from its own folder."""
        if os.path.dirname(command):
            command = os.path.join(self._server.cwd or "", command)
        return shutil.which(command, path=path) or windows.get_windows_executable_command(command)

    def _close_input(self) -> None:
        self._input.put_nowait(None)

    async def _kill_tree(self) -> None:
        await windows.terminate_windows_process_tree(self._process)

    def _returncode(self) -> int | None:
        return self._process.returncode

    async def _serve_pipes(self) -> None:
        process = self._process
        assert process.stdin and process.stdout and process.stderr
        with self._piping:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._send, process.stdin)
                tasks.start_soon(self._receive, _STDOUT, process.stdout)
                tasks.start_soon(self._receive, _STDERR, process.stderr)
                await process.wait()
                self.process_exited()

    async def _send(self, stdin: ByteSendStream) -> None:
        with suppress(*_PIPE_ERRORS):
            while (data := await self._input.get()) is not None:
                await stdin.send(data)
            await stdin.aclose()
        self.pipe_connection_lost(_STDIN, None)

    async def _receive(self, fd: int, stream: ByteReceiveStream) -> None:
        try:
            with suppress(*_PIPE_ERRORS):
                async for data in stream:
                    self.pipe_data_received(fd, data)
        finally:
            self.pipe_connection_lost(fd, None)


@asynccontextmanager
async def _inherited(server: Server) -> AsyncIterator[dict[str, str]]:
    """Gives the variables that a server inherits. One caller's own process has a temp folder for the block."""
    if not (isinstance(server, Listed) and server.home):
        yield environment.choices()
        return
    try:
        temp = tempfile.mkdtemp()  # in its home, a socket's path would be too long
    except OSError as error:
        raise TransportError(f"its temp folder cannot be made ({error.strerror})", "unsent") from None
    environment.share_npm_downloads(server.home)
    try:
        yield environment.for_one_caller(server.home, temp)
    finally:
        with anyio.CancelScope(shield=True):
            await anyio.to_thread.run_sync(erase, temp)


def process_for(server: Server, stderr: StderrLog) -> ServerProcess:
    """Returns a process of this platform's kind, not yet started."""
    return (_PosixProcess if HAS_PROCESS_GROUPS else _WindowsProcess)(server, stderr)
