"""What the preloaded objects share: they ask the gateway for everything, and are pickled as names."""

import builtins
import gc
from typing import Any, ClassVar

import msgspec

from kernel_gateway.kernel.channel import Channel, ToolError
from kernel_gateway.kernel.preloaded import arguments
from kernel_gateway.wire.calls import GatewayReply, Operation

_LARGE_BYTES = 2**16


class Preloaded:
    _preloaded_as: ClassVar[str]

    def __init__(self, channel: Channel) -> None:
        self._channel = channel

    def __reduce__(self) -> tuple[Any, ...]:
        return find, (self._preloaded_as,)

    def __repr__(self) -> str:
        return self.__doc__ or self._preloaded_as


class Text(str):
    """A string that is shown as it is, without quotes."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)


def find(name: str, *keys: str) -> Any:
    """Returns this kernel's preloaded object of that name, or an item in it, whichever kernel pickled it."""
    found = getattr(builtins, name)
    for key in keys:
        found = found[key]
    return found


def request(
    channel: Channel, op: Operation, server: str | None = None, tool: str | None = None, /, **given: Any
) -> Any:
    return value(channel.request(op, server, tool, arguments.encode(given)))


def value(reply: GatewayReply) -> Any:
    """Returns a reply's decoded value, or raises its error as a ToolError."""
    if reply.error is not None:
        raise ToolError(reply.error)
    if len(reply.value) < _LARGE_BYTES or not gc.isenabled():
        return msgspec.json.decode(reply.value)
    try:
        gc.disable()  # none of it is garbage, and looking would take most of the time
        return msgspec.json.decode(reply.value)
    finally:
        gc.enable()
