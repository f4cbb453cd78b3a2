"""A KernelLink over the Jupyter protocol and the tool socket."""

import itertools

import anyio
import msgspec
from anyio.abc import ByteStream

from kernel_gateway.hosts.interface import Output, Stream
from kernel_gateway.hosts.links.base import BaseLink
from kernel_gateway.hosts.links.jupyter_messages import JupyterMessage, execute_request, signed
from kernel_gateway.hosts.links.process import KernelProcess
from kernel_gateway.hosts.links.zmtp import ZmtpSocket
from kernel_gateway.system.ticker import Ticker
from kernel_gateway.wire.cells import CellInputs
from kernel_gateway.wire.chores import Chore

_QUIET_SECONDS, _STUCK_SECONDS = 0.2, 0.005
# A kernel that is only short of CPU may hold output that it has taken from the pipe, which the rest must not overtake.
_STARVED_SECONDS = 3


class JupyterLink(BaseLink):
    """The link to a Python kernel, over its shell and iopub sockets."""

    def __init__(
        self, process: KernelProcess, key: bytes, shell: ByteStream, iopub: ByteStream, tools: ByteStream
    ) -> None:
        """Wraps a kernel's sockets. `key` signs requests, and is empty if nobody else can reach the sockets."""
        super().__init__(process, tools)
        self._key = key
        self._ids = itertools.count(1)
        self._shell, self._iopub = ZmtpSocket(shell), ZmtpSocket(iopub)

    async def _shake_hands(self) -> None:
        await self._iopub.shake_hands(b"SUB")
        await self._shell.shake_hands(b"DEALER")
        await self._iopub.receive()  # iopub_welcome: nothing printed from now on is missed

    async def _run(self, code: str, inputs: CellInputs) -> tuple[bool, float]:
        """Sends a cell and emits its output. Only this reads iopub, so a kernel costs nothing between cells."""
        if inputs.chore is not None and inputs.chore.name == "save":
            await self._save(inputs.chore)
            return True, 0  # one that could take much has headroom, whose end brings a check of its own
        request_id = str(next(self._ids))
        await self._shell.send(execute_request(request_id, code, inputs, self._key))
        while output := await self._next_output(request_id):
            await self._emit(output)
        while (reply := JupyterMessage.parse(await self._shell.receive())).parent != request_id:
            pass
        return reply.outcome()

    async def _save(self, chore: Chore) -> None:
        """Sends a save as a bare chore, and waits for its report.

        One follows most cells, and Jupyter's four messages would cost as much as the save itself.
        """
        self._reported.clear()
        # Output is dropped, or C code that prints without releasing the GIL could wait for ever.
        with Ticker(_QUIET_SECONDS, lambda _: self._process.unsent_output(only_if_stuck=True)):
            await self._shell.send(signed([msgspec.json.encode(chore)], self._key))
            await self._reported.wait()

    async def _next_output(self, request_id: str) -> Output | None:
        """Returns the cell's next output, or None once the kernel is idle."""
        patience: float = _STARVED_SECONDS
        quiet = patience
        while True:
            with anyio.move_on_after(patience):
                while True:
                    message = JupyterMessage.parse(await self._iopub.receive())
                    if message.parent == request_id and ((output := message.output()) or message.is_idle()):
                        return output
            if patience != _STUCK_SECONDS:  # look once more: it may be the gateway that was held up
                patience = _STUCK_SECONDS
            elif text := self._process.unsent_output(only_if_stuck=True):
                # C code that prints without releasing the GIL would fill the pipe and wait for ever.
                await self._emit(Stream("stdout", text))
                quiet = _QUIET_SECONDS
            else:
                patience = quiet
