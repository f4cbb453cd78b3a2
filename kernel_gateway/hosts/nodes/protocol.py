"""What crosses between the gateway and a node. It goes as bytes, so nothing that a kernel made is pickled."""

import platform
import tempfile
from typing import Any, Literal, get_args

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from kernel_gateway import __version__
from kernel_gateway.hosts.interface import Event
from kernel_gateway.hosts.languages import Languages
from kernel_gateway.wire.chores import Chunk
from kernel_gateway.wire.launch import LauncherSpec, Proved

BATCH_BYTES = 2**21  # a batch ends with the message that takes it past this

Argument = bytes | str | int | bool
SocketAction = Literal["connect", "receive", "send", "send_eof", "close"]

_EVENTS: dict[str, Any] = {kind.__name__: kind for kind in get_args(Event)}


class NodeConfig(Struct, frozen=True):
    """All that a node is told of the settings."""

    launcher: LauncherSpec
    node_dir: str | None
    certificates: bytes = b""  # those that cells are to trust, in place of the node's own


class NodeCapabilities(Struct, frozen=True):
    """What a node reports once it has started: its sandbox and its languages."""

    proof: Proved
    languages: Languages


class FilePiece(Struct, frozen=True, array_like=True):
    """Part of a file in the packages folder, or a link to `data`. The last piece of a file has its `mode`."""

    path: bytes
    data: bytes
    offset: int = 0
    mode: int | None = None
    modified_ns: int = 0
    is_link: bool = False


class SocketStep(Struct, frozen=True, array_like=True):
    """What a node asks the gateway to do with one socket. Each step but `close` gets a `SocketOutcome`."""

    number: int
    action: SocketAction
    socket: int
    data: bytes = b""
    host: str = ""
    port: int = 0


class SocketOutcome(Struct, frozen=True, array_like=True):
    """The bytes that a step received or the address that it reached, or else why it was refused or failed."""

    data: bytes = b""
    refusal: str = ""
    failure: str = ""


def node_config(spec: LauncherSpec, node_dir: str | None) -> NodeConfig:
    """Returns what to tell a node. It has a temp folder of its own, so a mount may be in the system's."""
    private = tuple(path for path in spec.private_paths if path != tempfile.gettempdir())
    return NodeConfig(replace(spec, private_paths=private), node_dir)


def build_name() -> str:
    """Returns this package's version and platform.

    Checkpoints and wheels go from one node of a cluster to another, so this must be the same on all of them.
    """
    return f"kernel-gateway {__version__} on {platform.system()} {platform.machine()}"


def encode_event(event: Event) -> tuple[str, bytes]:
    """Returns an event's type name and body. All but a `Chunk` go as JSON, which a call's arguments already are."""
    encode = msgspec.msgpack.encode if isinstance(event, Chunk) else msgspec.json.encode
    return type(event).__name__, encode(event)


def decode_event(kind: str, body: bytes) -> Event:
    if kind == Chunk.__name__:
        return Chunk(**msgspec.msgpack.decode(body))
    event: Event = msgspec.json.decode(body, type=_EVENTS[kind])
    return event
