"""Asking the person at the front end for a line, without blocking the kernel as ipykernel's own way does."""

from typing import Any

import anyio
import zmq
from ipykernel.kernelbase import Kernel

from kernel_gateway.wire.cells import METADATA_KEY

_POLL_SECONDS = 0.02
_END_OF_FILE = "\x04"
_CLOSING_SECONDS = 2


async def prompt(kernel: Kernel, text: str, *, is_password: bool = False, can_close: bool) -> str | None:
    """Asks the person for a line, and returns it, or None if they end the input.

    Jupyter has no message that takes a question back. So if this is cancelled it sends a status with metadata, on which
    the JupyterLab extension submits the prompt. That moves the question into the output, which nothing later must
    precede, so this waits for a front end that `can_close` its prompts.
    """
    session: Any = kernel.session
    while kernel.stdin_socket.poll(0):  # answers to prompts that were given up
        kernel.stdin_socket.recv_multipart()
    ident = kernel._get_shell_context_var(kernel._shell_parent_ident)
    content = {"prompt": text, "password": is_password}
    asked = session.send(kernel.stdin_socket, "input_request", content, kernel.get_parent("shell"), ident=ident)
    try:
        line = await _answer(kernel, asked["msg_id"])
    except anyio.get_cancelled_exc_class():
        metadata = {METADATA_KEY: {"withdrawn": text}}
        kernel.send_response(kernel.iopub_socket, "status", {"execution_state": "busy"}, metadata=metadata)
        with anyio.move_on_after(_CLOSING_SECONDS * can_close, shield=True):
            await _answer(kernel, asked["msg_id"])
        raise
    return None if line == _END_OF_FILE else line


async def _answer(kernel: Kernel, question_id: str) -> str:
    session: Any = kernel.session
    while True:
        while not kernel.stdin_socket.poll(0, zmq.POLLIN):
            await anyio.sleep(_POLL_SECONDS)
        _, reply = session.recv(kernel.stdin_socket)
        if reply["parent_header"].get("msg_id") in (None, question_id):  # a console names no question
            return str(reply["content"].get("value", ""))
