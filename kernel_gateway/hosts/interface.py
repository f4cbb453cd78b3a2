"""All that a session knows of kernels. Everything that crosses is plain data, so a host can be on another machine."""

from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import NamedTuple, Protocol, runtime_checkable

from kernel_gateway.hosts.languages import Languages
from kernel_gateway.wire.calls import GatewayReply, KernelRequest
from kernel_gateway.wire.cells import CellInputs
from kernel_gateway.wire.chores import Chunk
from kernel_gateway.wire.launch import KernelSpec, Limit, LimitHit, Proved, Usage
from kernel_gateway.wire.network import NetworkEvent


@dataclass(frozen=True)
class Stream:
    name: str
    text: str


@dataclass(frozen=True)
class Display:
    """A last expression or a `display()`. `saved` is the workspace file of a picture that did not fit.

    `is_masked` says that the picture is a figure whose text was masked as it was drawn.
    """

    data: dict[str, str]
    display_id: str | None = None
    is_update: bool = False
    saved: str | None = None
    is_result: bool = False
    is_masked: bool = False


@dataclass(frozen=True)
class Raised:
    name: str
    value: str
    traceback: str


@dataclass(frozen=True)
class Cleared:
    wait: bool


@dataclass(frozen=True)
class Done:
    ok: bool


@dataclass(frozen=True)
class Died:
    """The last event. `cause` completes the sentence "The kernel ..."."""

    cause: str
    limit: Limit | None = None


Output = Stream | Display | Raised | Cleared
Event = Output | KernelRequest | Chunk | LimitHit | Usage | NetworkEvent | Done | Died


class KernelLink(Protocol):
    """A dead kernel is reported by `receive`; the other methods then do nothing."""

    async def execute(self, code: str, inputs: CellInputs) -> None:
        """Start a cell. Only one runs at a time: wait for `Done`."""

    async def interrupt(self) -> None: ...

    async def kill(self) -> None:
        """Unlike leaving the block, this lets the kernel's last output come up before `Died`."""

    async def reply(self, reply: GatewayReply) -> None:
        """Every `KernelRequest` must get one: the link lets only so many wait."""

    async def feed(self, chunk: Chunk) -> None:
        """To the chore that is running. Waits while the kernel is behind."""

    async def receive(self) -> Event: ...


class KernelHost(Protocol):
    @property
    def proof(self) -> Proved | None:
        """How its kernels are confined; None if they are not."""

    @property
    def languages(self) -> Languages: ...

    def open(self, spec: KernelSpec) -> AbstractAsyncContextManager[KernelLink]:
        """Raises HostError if no kernel starts. Leaving the block ends the kernel and its processes."""


class NodeReport(NamedTuple):
    """`text` is one sentence or more that names the node."""

    is_refused: bool
    text: str


class Placement(Protocol):
    """A session's own folders on one node. While it is held, that is where the session's kernels start."""

    async def is_held(self) -> bool:
        """Asks the node."""

    async def move(self) -> None:
        """To empty folders on a node that is alive. Raises HostError, as the next two do."""

    async def send_packages(self) -> None:
        """Makes the node's copy equal to the gateway's."""

    async def digest(self) -> bytes:
        """The SHA-256 of what the `pack` chore would send, or nothing if the workspace is empty."""

    async def release(self) -> None:
        """Ends its kernels and erases its folders."""


@runtime_checkable
class RemoteHost(KernelHost, Protocol):
    def placement(self, spec: KernelSpec) -> Placement:
        """For all kernels that have this workspace. It is on no node until it is moved."""

    async def nodes(self) -> list[NodeReport]:
        """Waits for those that are still starting."""
