"""Asking the person at the front end for a line, without blocking the kernel as ipykernel's own way does."""

from typing import Any

import anyio
import zmq
from ipykernel.kernelbase import Kernel

_POLL_SECONDS = 0.02
_END_OF_FILE = "\x04"


async def prompt(kernel: Kernel, text: str) -> str | None:
    """Asks the person for a line, and returns it, or None if they end the input."""
    session: Any = kernel.session
    while kernel.stdin_socket.poll(0):  # answers to prompts that were given up
        kernel.stdin_socket.recv_multipart()
    ident = kernel._get_shell_context_var(kernel._shell_parent_ident)
    content = {"prompt": text, "password": False}
    session.send(kernel.stdin_socket, "input_request", content, kernel.get_parent("shell"), ident=ident)
    while not kernel.stdin_socket.poll(0, zmq.POLLIN):
        await anyio.sleep(_POLL_SECONDS)
    _, reply = session.recv(kernel.stdin_socket)
    line = str(reply["content"].get("value", ""))
    return None if line == _END_OF_FILE else line
