"""An unconfined kernel, started from its kernelspec with a connection file in a folder of its own."""

import json
import os
import socket
import sys
from pathlib import Path

from kernel_gateway.kernel.kernel import Kernel
from kernel_gateway.system.pipes import open_pipe
from kernel_gateway.system.processes import end_own_group, lead_own_group
from kernel_gateway.wire.cells import PROCESS_ID, TOOL_PORT_VARIABLE
from kernel_gateway.wire.erase import erase


def main(connection_file: str) -> None:
    info = json.loads(Path(connection_file).read_bytes())
    key = info["key"].encode()
    tools = socket.create_connection(("127.0.0.1", int(os.environ.pop(TOOL_PORT_VARIABLE))))
    tools.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    lead_own_group()
    tools.sendall(key + PROCESS_ID.pack(os.getpid()))
    address = "tcp://{}:{}" if info["transport"] == "tcp" else "ipc://{}-{}"
    sys.path.append(os.getcwd())
    folder = os.path.dirname(connection_file)
    Kernel.build(folder).serve(
        lambda sock, name: sock.bind(address.format(info["ip"], info[f"{name}_port"])),
        key,
        tools,
        open_pipe(),
        lambda: _end(folder),
    )


def _end(folder: str) -> None:
    """Erases the kernel's folder and ends its processes once the gateway is gone, since no warden will."""
    erase(folder)
    end_own_group()


main(sys.argv[1])
