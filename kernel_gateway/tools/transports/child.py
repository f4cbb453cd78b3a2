"""A server's process and its pipes. anyio's own streams would spend three turns of the event loop on each message."""

import asyncio
import os
import signal
from collections.abc import Callable
from typing import cast

import anyio
from anyio.abc import Process
from mcp.client.stdio import get_default_environment
from mcp.os.posix.utilities import terminate_posix_process_tree

from kernel_gateway.config.servers import IMPORTED_MARK, Listed, Server
from kernel_gateway.tools.transports.link import TransportError
from kernel_gateway.tools.transports.stderr import Stderr

_STDIN, _STDOUT, _STDERR = range(3)
_EXIT_SECONDS = 2  # after its input closes, and again after SIGTERM
_LAST_WORDS_SECONDS = 0.2  # for its exit status and the rest of its stderr, once its output has closed


class Child(asyncio.SubprocessProtocol):
    _process: asyncio.SubprocessTransport
    _stdin: asyncio.WriteTransport
    _on_output: Callable[[bytes], None]

    def __init__(self, stderr: Stderr) -> None:
        self._stderr = stderr
        self._closed = [anyio.Event(), anyio.Event(), anyio.Event()]
        self._exited = anyio.Event()
        self._failing = anyio.Event()

    async def start(self, server: Server, on_output: Callable[[bytes], None]) -> None:
        self._on_output = on_output
        env = get_default_environment() | server.env  # only HOME, LOGNAME, PATH, SHELL, TERM and USER
        if isinstance(server, Listed) and server.imported:
            env[IMPORTED_MARK] = "1"
        if server.cwd and not os.path.isdir(server.cwd):
            raise TransportError(f"its cwd {server.cwd} is not a folder", "unsent")
        command, loop = server.command or "", asyncio.get_running_loop()
        self._stderr.begin()
        try:
            with anyio.CancelScope(shield=True):
                await loop.subprocess_exec(
                    lambda: self, command, *server.args, env=env, cwd=server.cwd, start_new_session=True
                )
        except OSError as error:
            reason = f"cannot start '{command}' ({error.strerror}); install it, or give its full path as the command"
            raise TransportError(reason, "unsent") from None
        except ValueError:
            raise TransportError(
                "its command, args or env has a character that no program can be given", "unsent"
            ) from None

    def write(self, data: bytes) -> None:
        """Never waits. What a server leaves unread is bounded, since one that hangs is restarted."""
        if not self._stdin.is_closing():
            self._stdin.write(data)

    async def silenced(self) -> str | None:
        """Waits until it can serve no more. Returns how it exited, or None if it only closed its input."""
        await self._failing.wait()
        # One that crashes can leave a child holding its output open, and there may be answers still to read.
        with anyio.move_on_after(_EXIT_SECONDS):
            await self._closed[_STDOUT].wait()
        with anyio.move_on_after(_LAST_WORDS_SECONDS):
            await self._exited.wait()
        if (code := self._process.get_returncode()) is None:
            return "" if self._closed[_STDOUT].is_set() else None
        return f" (exit status {code})" if code >= 0 else f" ({signal.strsignal(-code)})"

    async def stop(self) -> None:
        self._stdin.close()
        with anyio.move_on_after(_EXIT_SECONDS):
            await self._exited.wait()
        if not self._exited.is_set():
            await terminate_posix_process_tree(cast(Process, self._process.get_extra_info("subprocess")), _EXIT_SECONDS)
        with anyio.move_on_after(_LAST_WORDS_SECONDS):
            await self._closed[_STDERR].wait()
        with anyio.move_on_after(_EXIT_SECONDS):
            await self._exited.wait()
        self._process.close()
        await self._closed[_STDERR].wait()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._process = cast(asyncio.SubprocessTransport, transport)
        self._stdin = cast(asyncio.WriteTransport, self._process.get_pipe_transport(_STDIN))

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
        if self._process.get_returncode():  # a launcher that exits with 0 means to
            self._failing.set()
