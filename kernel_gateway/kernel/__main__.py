"""An unconfined kernel, started from its kernelspec with a connection file in a folder of its own."""

import json
import os
import signal
import socket
import sys
from pathlib import Path

from kernel_gateway.kernel.kernel import Kernel
from kernel_gateway.wire.cells import TOOL_PORT_VARIABLE
from kernel_gateway.wire.erase import erase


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
    folder = os.path.dirname(connection_file)
    Kernel.build(folder).serve(
        lambda sock, name: sock.bind(address.format(info["ip"], info[f"{name}_port"])),
        key,
        tools,
        os.pipe(),
        lambda: _end(folder),
    )


def _end(folder: str) -> None:
    """Erases the kernel's folder and ends its processes once the gateway is gone, since no warden will."""
    erase(folder)
    if sys.platform != "win32":
        os.killpg(0, signal.SIGKILL)
    os._exit(1)


main(sys.argv[1])
