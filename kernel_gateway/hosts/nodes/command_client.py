"""The gateway's handle on a node that a command runs."""

import asyncio
import logging
import signal
from collections.abc import Sequence

import anyio

from kernel_gateway import __version__
from kernel_gateway.hosts.nodes import stream
from kernel_gateway.hosts.nodes.client import NodeCall, NodeClient, NodeLostError
from kernel_gateway.hosts.nodes.protocol import Argument
from kernel_gateway.hosts.nodes.stream_calls import StreamCalls
from kernel_gateway.system.processes import APART

logger = logging.getLogger(__name__)

GREETING_SECONDS = 60
SILENCE_SECONDS = 20

_PING_SECONDS = 2
_EXIT_SECONDS = 5
_LAST_WORDS_SECONDS = 1
_MAX_BANNER_BYTES = 2**16
_QUOTED_BYTES = 400
_STDIN, _STDOUT = 0, 1


class CommandClient(NodeClient, asyncio.SubprocessProtocol):
    """The `NodeClient` that speaks to `kernel-gateway node` on a command's standard input and output.

    It is an asyncio protocol, so that an answer wakes its caller with no task in between.
    """

    _input: asyncio.WriteTransport

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.banner = ""  # what the command printed before the greeting
        self._process: asyncio.SubprocessTransport | None = None
        self._greeting = NodeCall()
        self._calls: StreamCalls | None = None  # from the greeting on
        self._before_greeting = self._errors = b""
        self._silent_pings = 0
        self._exited = asyncio.Event()

    async def connect(self, command: Sequence[str]) -> None:
        """Runs the command, and waits for its node's greeting. Raises NodeLostError."""
        try:
            # Apart, so that Ctrl-C leaves the gateway time to save.
            await asyncio.get_running_loop().subprocess_exec(lambda: self, *command, **APART)
        except OSError as error:
            self.drop(f"its command could not be run ({error.strerror})")
        with anyio.move_on_after(GREETING_SECONDS):
            await self._greeting.result()
            return
        self.drop(
            f"its command did not start `kernel-gateway node` within {GREETING_SECONDS} s, and may be waiting for "
            f"a password or an answer{self._last_words()}"
        )
        await self._greeting.result()

    async def watch(self) -> None:
        """Returns when the node is lost, and drops it if it goes silent.

        Silence is counted in pings and not by the clock, so that a machine that has slept keeps its node.
        """
        while not self.is_lost:
            if self._silent_pings * _PING_SECONDS >= SILENCE_SECONDS:
                self.drop(f"it did not answer for {SILENCE_SECONDS} s")
            self._silent_pings += 1
            self.tell("build")
            with anyio.move_on_after(_PING_SECONDS):
                await self._exited.wait()
                await anyio.sleep(_LAST_WORDS_SECONDS)

    async def close(self) -> None:
        """Ends the node's input, on which it erases its folders and exits. Kills it if it does not."""
        if self._process is not None:
            with anyio.move_on_after(_EXIT_SECONDS, shield=True):
                if not self.is_lost:
                    self._input.write_eof()
                await self._exited.wait()
            self.drop("the gateway has stopped")

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.SubprocessTransport)
        self._process = transport
        self._input = transport.get_pipe_transport(_STDIN)  # type: ignore[assignment]

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd != _STDOUT:
            self._errors = (self._errors + data)[-_QUOTED_BYTES:]
            logger.info("%s: %s", self.name, _text(data))
        elif not self.is_lost:
            self._silent_pings = 0
            try:
                self._read(data)
            except stream.DamagedStreamError as error:
                what = f'printed "{_text(error.text[:_QUOTED_BYTES])}"' if error.text else "changed a message"
                self.drop(f"something {what} on its standard output, which only the node may write to")

    def process_exited(self) -> None:
        """Gives its pipes a moment to end too. Something that it started may hold them open."""
        self._exited.set()
        asyncio.get_running_loop().call_later(_LAST_WORDS_SECONDS / 2, self.connection_lost, None)

    def connection_lost(self, exc: Exception | None) -> None:
        code = self._process and self._process.get_returncode()
        how = f"was killed ({signal.strsignal(-code)})" if code and code < 0 else f"ended with status {code}"
        self.drop(f"its command {how}{self._last_words()}")

    def _send(self, method: str, arguments: tuple[Argument, ...], call: NodeCall | None) -> None:
        assert self._calls is not None
        self._calls.send(method, arguments, call)

    def _end(self, why: str) -> None:
        if self._calls is None:
            self._greeting.finish(NodeLostError(why))
        else:
            self._calls.end(why)
        if self._process is not None:
            self._process.close()

    def _read(self, data: bytes) -> None:
        if self._calls is None:
            self._look_for_greeting(data)
        else:
            self._calls.read(data)

    def _look_for_greeting(self, data: bytes) -> None:
        self._before_greeting = printed = self._before_greeting + data
        if (found := stream.ANY_GREETING.search(printed)) is None:
            if len(printed) > _MAX_BANNER_BYTES:
                self.drop(f"its command does not run `kernel-gateway node`{self._last_words()}")
        elif found[2]:
            self.drop("its command runs it in a terminal, which changes data. With ssh, use -T and not -t")
        elif found[0] != stream.GREETING:
            self.drop(f"it has kernel-gateway {found[1].decode()}. Install {__version__} there, as the gateway has")
        else:
            self.banner = _text(printed[: found.start()][:_QUOTED_BYTES])
            self._before_greeting = self._errors = b""
            self._calls = StreamCalls(self._input)
            self._greeting.finish(b"")
            self._read(printed[found.end() :])

    def _last_words(self) -> str:
        words = _text(self._before_greeting[-_QUOTED_BYTES:] + b"\n" + self._errors)
        return words and f'. It printed "{words}"'


def _text(printed: bytes) -> str:
    """Returns a command's output as one line. Dropping NULs makes the UTF-16 of wsl.exe readable."""
    text = " ".join(printed.replace(b"\0", b"").decode(errors="replace").split())
    return "".join(filter(str.isprintable, text))
