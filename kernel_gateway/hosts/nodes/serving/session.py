"""On a node: one session's folders, and the kernels that run in them."""

import asyncio
import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress

import anyio
import msgspec
from msgspec.structs import replace

from kernel_gateway.errors import HostError
from kernel_gateway.hosts.interface import Died, Output
from kernel_gateway.hosts.links.base import BaseLink
from kernel_gateway.hosts.local.host import LocalHost
from kernel_gateway.hosts.nodes.protocol import BATCH_BYTES, FilePiece, encode_event
from kernel_gateway.hosts.nodes.serving.folders import LockedFolder
from kernel_gateway.wire.calls import GatewayReply, KernelRequest
from kernel_gateway.wire.cells import CellInputs
from kernel_gateway.wire.chores import Chore, Chunk
from kernel_gateway.wire.launch import KernelSpec

_LINGER_SECONDS = 0.002  # output is usually followed by more, or by the end of its cell
_EVENT_OVERHEAD = 4096


class NodeSession:
    """One session's workspace and packages folders on a node, and the numbers of its kernels."""

    def __init__(self, claim: LockedFolder) -> None:
        self.claim = claim
        self.workspace, self.packages = claim.path / "workspace", claim.path / "packages"
        self.kernels: set[int] = set()
        self.writing = anyio.Lock()
        self.prepare()

    def prepare(self) -> None:
        """Makes the folders and resets their modes, since a cell can take away its own access to the workspace."""
        for folder in (self.workspace, self.packages):
            folder.mkdir(0o700, exist_ok=True)
            folder.chmod(0o700)

    def localize(self, spec: KernelSpec) -> KernelSpec:
        """Returns the spec with this node's folders in place of the gateway's."""
        self.prepare()
        return replace(spec, workspace=str(self.workspace), packages=spec.packages and str(self.packages))

    def is_empty(self) -> bool:
        with suppress(OSError), os.scandir(self.workspace) as entries:
            return next(entries, None) is None
        return False

    def write(self, pieces: Iterable[FilePiece]) -> None:
        """Writes package files. Each is renamed into place, because a kernel may have the old one mapped."""
        draft = self.claim.path / "draft"
        for piece in pieces:
            if not piece.offset:
                draft.unlink(missing_ok=True)
            if piece.is_link:
                os.symlink(piece.data, draft)
            else:
                with open(draft, "ab") as file:
                    file.write(piece.data)
                if piece.mode is None:
                    continue
                draft.chmod(piece.mode)
                os.utime(draft, ns=(piece.modified_ns, piece.modified_ns))
            target = self.packages / os.fsdecode(piece.path)
            target.parent.mkdir(parents=True, exist_ok=True)
            draft.replace(target)


class HeldKernel:
    """A kernel on a node, which a task holds open from one of the gateway's calls to the next."""

    link: BaseLink

    def __init__(self, host: LocalHost, spec: KernelSpec, session: NodeSession) -> None:
        self.session = session
        self.cells = 0
        self._spec = spec
        self._replies = asyncio.Queue[GatewayReply]()  # bounded, since the link lets only so many calls be open
        self._scope = anyio.CancelScope()
        self._opened = asyncio.get_running_loop().create_future()
        self._task = asyncio.create_task(self._hold(host))

    async def opened(self) -> None:
        await asyncio.wait([self._opened, self._task], return_when=asyncio.FIRST_COMPLETED)
        if not self._opened.done():
            self._task.result()
            raise HostError("The kernel was ended while it started.")

    async def close(self) -> None:
        self._scope.cancel()
        await asyncio.wait([self._task])

    def reply(self, replies: Iterable[GatewayReply]) -> None:
        """Sends replies to the kernel without waiting, since one that is not reading may still have events."""
        for reply in replies:
            self._replies.put_nowait(reply)

    async def batch(self) -> bytes:
        """Waits for an event, and returns it encoded together with those that follow closely."""
        events = [encode_event(event := await self.link.receive())]
        room = BATCH_BYTES - len(events[-1][1])
        # After a lone call, its caller is probably waiting, and will make no other.
        if isinstance(event, Output | Chunk) or self.link.has_event:
            with anyio.move_on_after(_LINGER_SECONDS):
                while room > 0 and isinstance(event, Output | Chunk | KernelRequest):
                    events.append(encode_event(event := await self.link.receive()))
                    room -= len(events[-1][1]) + _EVENT_OVERHEAD
                    if isinstance(event, KernelRequest) and not self.link.has_event:
                        await asyncio.sleep(0)  # for the link to read those that have come
                        if not self.link.has_event:
                            break
        return msgspec.msgpack.encode(events)

    async def digest(self) -> bytes:
        """Returns the SHA-256 of the packed workspace. The kernel must have run no cell."""
        await self.link.execute("", CellInputs(0, chore=Chore("pack", self._spec.quota.memory_mb)))
        digest = hashlib.sha256()
        while True:
            match await self.link.receive():
                case Chunk(data, is_last=False):
                    digest.update(data)
                case Chunk():
                    return digest.digest()
                case Died(cause):
                    raise HostError(f"The kernel that read the workspace {cause}.")

    async def _hold(self, host: LocalHost) -> None:
        with self._scope:
            async with host.open(self._spec) as self.link:
                self._opened.set_result(None)
                while True:
                    await self.link.reply(await self._replies.get())
