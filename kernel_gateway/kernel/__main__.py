"""An unconfined kernel, started from its kernelspec with a connection file."""

import json
import os
import signal
import socket
import sys
import tempfile
from pathlib import Path

from kernel_gateway.kernel.kernel import Kernel
from kernel_gateway.wire.cells import TOOL_PORT_VARIABLE


def main(connection_file: str) -> None:
    info = json.loads(Path(connection_file).read_bytes())
    key = info["key"].encode()
    tools = socket.create_connection(("127.0.0.1", int(os.environ.pop(TOOL_PORT_VARIABLE))))
    tools.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    tools.sendall(key)
    if sys.platform == "win32":
        from ipykernel.parentpoller import ParentPollerWindows

        ParentPollerWindows(int(os.environ["JPY_INTERRUPT_EVENT"])).start()
    address = "tcp://{}:{}" if info["transport"] == "tcp" else "ipc://{}-{}"
    sys.path.append(os.getcwd())
    Kernel.build(tempfile.gettempdir()).serve(
        lambda sock, name: sock.bind(address.format(info["ip"], info[f"{name}_port"])), key, tools, os.pipe(), _end
    )


def _end() -> None:
    """The gateway is gone, and there is no warden to clean up."""
    if sys.platform != "win32":
        os.killpg(0, signal.SIGKILL)
    os._exit(1)


main(sys.argv[1])
