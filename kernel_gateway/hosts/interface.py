"""All that a session knows of kernels: hosts, links, their events, and placements on nodes.

Everything that crosses is plain data, so a host can be on another machine.
"""

from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Protocol, runtime_checkable

from kernel_gateway.hosts.languages import Languages
from kernel_gateway.wire.calls import GatewayReply, KernelRequest
from kernel_gateway.wire.cells import CellInputs
from kernel_gateway.wire.chores import Chunk
from kernel_gateway.wire.launch import KernelSpec, Limit, LimitHit, Proved, Usage
from kernel_gateway.wire.network import NetworkEvent
from kernel_gateway.wire.pictures import Origin

if TYPE_CHECKING:
    from kernel_gateway.wire.interpreter import Interpreter


@dataclass(frozen=True)
class Stream:
    """Text that a cell printed. `name` is "stdout" or "stderr"."""

    name: str
    text: str


@dataclass(frozen=True)
class Display:
    """A last expression or a `display()`. `saved` is the workspace file of a picture that did not fit.

    `is_masked` says that the picture is a figure whose text was masked as it was drawn. `origin` is what the
    kernel made it of, and `source` the digest of a picture that it is a scaled or re-encoded copy of.
    """

    data: dict[str, str]
    display_id: str | None = None
    is_update: bool = False
    saved: str | None = None
    is_result: bool = False
    is_masked: bool = False
    origin: Origin = "unknown"
    source: str = ""
    size: tuple[int, int] | None = None  # the width and height to show the picture at, with 0 for its own


@dataclass(frozen=True)
class Raised:
    """An exception that a cell raised."""

    name: str
    value: str
    traceback: str


@dataclass(frozen=True)
class Cleared:
    """A cell's request to clear its output: at once, or with `wait` when the next output comes."""

    wait: bool


@dataclass(frozen=True)
class Done:
    """The end of a cell, and whether it succeeded."""

    ok: bool


@dataclass(frozen=True)
class Died:
    """The end of a kernel, and its last event. `cause` completes the sentence "The kernel ..."."""

    cause: str
    limit: Limit | None = None


Output = Stream | Display | Raised | Cleared
Event = Output | KernelRequest | Chunk | LimitHit | Usage | NetworkEvent | Done | Died


class KernelLink(Protocol):
    """A connection to one running kernel. A dead kernel is reported by `receive`; the other methods then do nothing."""

    async def execute(self, code: str, inputs: CellInputs) -> None:
        """Starts a cell. Only one runs at a time: wait for `Done`."""

    async def interrupt(self) -> None: ...

    async def kill(self) -> None:
        """Kills the kernel. Unlike leaving the block, this lets the kernel's last output come up before `Died`."""

    async def reply(self, reply: GatewayReply) -> None:
        """Answers a `KernelRequest`. Every request must get an answer: the link lets only so many wait."""

    async def feed(self, chunk: Chunk) -> None:
        """Sends data to the chore that is running. Waits while the kernel is behind."""

    async def receive(self) -> Event: ...


class KernelHost(Protocol):
    """Starts kernels, on this machine or elsewhere."""

    @property
    def is_confined(self) -> bool:
        """Whether its kernels run in the sandbox."""

    @property
    def proof(self) -> Proved | None:
        """How its kernels are confined. None if they are not, or if their node has not started."""

    @property
    def languages(self) -> Languages: ...

    def open(self, spec: KernelSpec) -> AbstractAsyncContextManager[KernelLink]:
        """Runs a kernel for the block.

        Raises HostError if no kernel starts. Leaving the block ends the kernel and its processes.
        """


class NodeReport(NamedTuple):
    """Whether a node takes kernels, and why. `text` is one sentence or more that names the node."""

    is_refused: bool
    text: str


class Placement(Protocol):
    """A session's own folders on one node. While it is held, that is where the session's kernels start."""

    async def is_held(self) -> bool:
        """Asks the node whether it still has the session's folders."""

    async def move(self) -> None:
        """Moves to empty folders on a node that is alive. Raises HostError, as `send_packages` and `digest` do."""

    async def send_packages(self) -> None:
        """Makes the node's copy of the session's packages equal to the gateway's."""

    async def digest(self) -> bytes:
        """Returns the SHA-256 of what the `pack` chore would send, or no bytes if the workspace is empty."""

    async def release(self) -> None:
        """Ends the session's kernels on the node and erases its folders there."""


@runtime_checkable
class RemoteHost(KernelHost, Protocol):
    """A host whose kernels run on other machines, so that each workspace has to be placed on one."""

    def placement(self, spec: KernelSpec) -> Placement:
        """Returns a placement for all kernels that have this workspace. It is on no node until it is moved."""

    async def interpreter(self) -> "Interpreter":
        """Returns the Python that its kernels run on. Raises HostError if there is no node to ask."""

    async def nodes(self) -> list[NodeReport]:
        """Returns a report on each node, after waiting for those that are still starting."""
