"""A server as a child process. The SDK's own transport limits no message and reports neither an exit nor stderr."""

import os
import signal
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import anyio
import msgspec
from anyio.abc import ByteReceiveStream, ByteSendStream, Process
from mcp.client.stdio import get_default_environment
from mcp.os.posix.utilities import terminate_posix_process_tree
from mcp.shared.message import SessionMessage
from mcp_types import JSONRPCError, JSONRPCResponse, jsonrpc_message_adapter

from kernel_gateway.config.servers import IMPORTED_MARK, Listed, Server
from kernel_gateway.tools.transports.link import Link, TransportError
from kernel_gateway.tools.transports.messages import EDGE_CHARS, Incoming, Outgoing, Unreadable
from kernel_gateway.tools.transports.stderr import Stderr

_LARGE_BYTES = 2**16
_EXIT_SECONDS = 2  # after its input closes, and again after SIGTERM
_LAST_WORDS_SECONDS = 0.2  # for its exit status and the rest of its stderr, once its output has closed


@asynccontextmanager
async def stdio(name: str, server: Server, link: Link, stderr: Stderr) -> AsyncIterator[tuple[Incoming, Outgoing]]:
    process = await _start(server)
    assert process.stdin and process.stdout and process.stderr
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(stderr.follow, process.stderr)
        try:
            reader = _Reader(process, process.stdout, link)
            tasks.start_soon(_watch, process, process.stdout)
            yield Incoming(name, reader, link, "its process ended"), Outgoing(_Writer(process.stdin, link), link)
        finally:
            with anyio.CancelScope(shield=True):
                await _stop(process, process.stdin, stderr)
            tasks.cancel_scope.cancel()


async def _start(server: Server) -> Process:
    env = get_default_environment() | server.env  # only HOME, LOGNAME, PATH, SHELL, TERM and USER
    if isinstance(server, Listed) and server.imported:
        env[IMPORTED_MARK] = "1"
    if server.cwd and not os.path.isdir(server.cwd):
        raise TransportError(f"its cwd {server.cwd} is not a folder", "unsent")
    command = server.command or ""
    try:
        return await anyio.open_process([command, *server.args], env=env, cwd=server.cwd, start_new_session=True)
    except OSError as error:
        reason = f"cannot start '{command}' ({error.strerror}); install it, or give its full path as the command"
    except ValueError:
        reason = "its command, args or env has a character that no program can be given"
    raise TransportError(reason, "unsent")


async def _watch(process: Process, stdout: ByteReceiveStream) -> None:
    """A server that crashes can leave a child holding its output open. A launcher that exits with 0 means to."""
    if await process.wait():
        await anyio.sleep(_EXIT_SECONDS)
        await stdout.aclose()


async def _stop(process: Process, stdin: ByteSendStream, stderr: Stderr) -> None:
    with anyio.move_on_after(_EXIT_SECONDS), suppress(OSError, anyio.BrokenResourceError):
        await stdin.aclose()
        await process.wait()
    if process.returncode is None:
        await terminate_posix_process_tree(process, _EXIT_SECONDS)
    with anyio.move_on_after(_LAST_WORDS_SECONDS):
        await stderr.closed.wait()
    with anyio.move_on_after(_EXIT_SECONDS):
        await process.aclose()


class _Writer:
    def __init__(self, stdin: ByteSendStream, link: Link) -> None:
        self._stdin = stdin
        self._link = link

    async def send(self, item: SessionMessage) -> None:
        line = item.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n"
        try:
            await self._stdin.send(line)
        except (OSError, anyio.BrokenResourceError):
            with anyio.move_on_after(2 * _LAST_WORDS_SECONDS):
                await self._link.ended.wait()  # the reader has the better reason, if the process has ended
            self._link.end("its process closed its input")
            raise anyio.BrokenResourceError from None

    async def aclose(self) -> None:
        """The process's input stays open until the process is stopped."""


class _Reader:
    def __init__(self, process: Process, stdout: ByteReceiveStream, link: Link) -> None:
        self._process = process
        self._stdout = stdout
        self._link = link
        self._lines: deque[bytearray | Unreadable] = deque()
        self._line = bytearray()
        self._is_too_long = False

    async def receive(self) -> SessionMessage | Unreadable:
        while not self._lines:
            try:
                data = await self._stdout.receive(2**20)
            except (anyio.EndOfStream, anyio.ClosedResourceError):
                await self._report_exit()
                raise
            *complete, rest = data.split(b"\n") if b"\n" in data else [data]  # `in` is many times faster
            for part in complete:
                self._extend(part)
                self._finish_line()
            self._extend(rest)
        line = self._lines.popleft()
        return line if isinstance(line, Unreadable) else _parse(line)

    async def aclose(self) -> None:
        self._lines.clear()

    def _extend(self, part: bytes) -> None:
        self._line += part
        self._is_too_long |= len(self._line) > self._link.max_bytes
        if self._is_too_long:
            del self._line[EDGE_CHARS:-EDGE_CHARS]

    def _finish_line(self) -> None:
        line, self._line = self._line, bytearray()
        if self._is_too_long:
            self._is_too_long = False
            head, tail = (edge.decode(errors="replace") for edge in (line[:EDGE_CHARS], line[EDGE_CHARS:]))
            self._lines.append(Unreadable(head, tail, self._link.too_large))
        elif line and not line.isspace():
            self._lines.append(line)

    async def _report_exit(self) -> None:
        with anyio.move_on_after(_LAST_WORDS_SECONDS):
            await self._process.wait()
        self._link.has_exited = True
        when = "" if self._link.established else " while starting"
        self._link.end(f"its process ended{when}{_status(self._process.returncode)}")


def _status(code: int | None) -> str:
    if code is None:
        return ""
    return f" (exit status {code})" if code >= 0 else f" ({signal.strsignal(-code)})"


def _parse(data: bytearray) -> SessionMessage | Unreadable:
    """A stray print with no newline runs into the next answer. But text before a brace may also be a log of one."""
    if len(data) > _LARGE_BYTES:
        with suppress(ValueError, msgspec.DecodeError, RecursionError):  # a third of the time, and every session waits
            return SessionMessage(jsonrpc_message_adapter.validate_python(msgspec.json.decode(data), by_name=False))
    line = data.decode(errors="replace")
    start = max(line.find("{", 0, EDGE_CHARS), 0)
    is_after_text = bool(line[:start].strip("\ufeff \t["))
    with suppress(ValueError):
        message = jsonrpc_message_adapter.validate_json(line[start:], by_name=False)
        if not is_after_text or isinstance(message, JSONRPCResponse | JSONRPCError):
            return SessionMessage(message)
    return Unreadable.of(line[:start] if is_after_text else line)
