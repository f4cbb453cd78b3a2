"""The gateway's end of a stream to a node."""

import asyncio
import itertools

import msgspec

from kernel_gateway.hosts.nodes import stream
from kernel_gateway.hosts.nodes.client import NodeCall, NodeLostError
from kernel_gateway.hosts.nodes.protocol import Argument

_MAX_ANSWER_BYTES = 2**27  # a kernel's largest message, with every character escaped, is well below this
_ANSWERS = msgspec.msgpack.Decoder(stream.Answer)


class StreamCalls:
    """Writes calls to a node, and gives each the answer that has its number."""

    def __init__(self, output: asyncio.WriteTransport) -> None:
        self._output = output
        self._reader = stream.MessageReader(_MAX_ANSWER_BYTES)
        self._numbers = itertools.count(stream.UNNUMBERED + 1)
        self._open: dict[int, NodeCall] = {}

    def send(self, method: str, arguments: tuple[Argument, ...], call: NodeCall | None) -> None:
        number = stream.UNNUMBERED
        if call is not None:
            self._open[number := next(self._numbers)] = call
        if not self._output.is_closing():
            self._output.write(stream.pack((number, method, arguments)))

    def read(self, data: bytes) -> None:
        """Takes what the node has written. Raises DamagedStreamError."""
        for body in self._reader.feed(data):
            try:
                number, result, failure = _ANSWERS.decode(body)
            except msgspec.DecodeError:
                raise stream.DamagedStreamError from None
            if (call := self._open.pop(number, None)) is not None:
                call.finish(result if failure is None else failure)

    def end(self, why: str) -> None:
        """Fails the calls that are open, and drops what has not been written."""
        while self._open:
            self._open.popitem()[1].finish(NodeLostError(why))
        if not self._output.is_closing():
            self._output.abort()
