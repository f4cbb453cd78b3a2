"""The iopub socket, written to directly. It waits for a slow reader where a stock kernel would drop messages."""

import os
import threading
import time
from typing import Any

import zmq
from jupyter_client.session import Session

from kernel_gateway.kernel.interrupts import Interrupts
from kernel_gateway.kernel.output.pipe import OutputPipe

_BATCH_SECONDS = 0.002
_FLOOD_CHARS = 16_384


class IOPub:
    """Stands in for ipykernel's IOPubThread. Before any message, it sends what has been printed so far."""

    def __init__(self, socket: zmq.Socket[bytes], session: Session, pipe: OutputPipe, interrupts: Interrupts) -> None:
        self.parent: dict[str, Any] | None = None
        self._socket = socket
        self._session = session
        self._pipe = pipe
        self._interrupts = interrupts
        self._lock = threading.RLock()
        self._pid = os.getpid()
        subscription = socket.recv()[1:]
        session.send(socket, "iopub_welcome", {"subscription": subscription.decode()})
        threading.Thread(target=self._pump, name="iopub", daemon=True).start()

    def send_multipart(self, frames: list[bytes], copy: bool = True) -> None:
        if os.getpid() == self._pid:  # a forked child has no working socket; its prints come through the pipe
            with self._interrupts, self._lock:
                self._forward()
                self._socket.send_multipart(frames, copy=copy)

    def _forward(self) -> int:
        count = 0
        for name, text in self._pipe.take():
            count += len(text)
            if self.parent is not None:  # between cells, nobody is listening
                self._session.send(self._socket, "stream", {"name": name, "text": text}, self.parent, b"stream")
        return count

    def _pump(self) -> None:
        count = 0
        while True:
            self._pipe.wait()
            if count < _FLOOD_CHARS:
                time.sleep(_BATCH_SECONDS)
            with self._lock:
                count = self._forward()
