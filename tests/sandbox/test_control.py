"""No kernel can reach a control socket or its key."""

import os
import tempfile

import anyio
import pytest

from kernel_gateway.control.directory import GatewayDirectory
from tests.support import machine
from tests.support.agent import COMMAND, write_config

pytestmark = pytest.mark.anyio
SETTINGS = 2


@pytest.fixture
def address(gateway):
    (address,) = GatewayDirectory(gateway.folder / "state" / "sessions").addresses()
    return address


async def test_a_cell_can_neither_connect_nor_read_the_key(agent, address, blocked):
    attempts = [
        "socket.socket(socket.AF_UNIX).connect(path)",
        "os.symlink(path, link := f'link{os.getpid()}'); socket.socket(socket.AF_UNIX).connect(link)",
        "open(key).read()",
    ]
    await blocked(attempts, path=address.socket, key=f"{agent.folder}/state/gateways/{address.gateway.id}.json")


async def test_no_mount_leads_to_the_socket(setting, gateway, address):
    (folder := gateway.folder / "other").mkdir()
    code = f"import os, socket; path = {address.socket!r}\n"
    code += "print(os.path.exists(path)); socket.socket(socket.AF_UNIX).connect(path)"

    async def sharing(source, state_dir="../state"):
        mounts = [{"source": source, "writable": True}]
        config = write_config(folder, {"state_dir": state_dir, "sandbox": {"mounts": mounts}})
        machine.hand_over(folder, setting.user)
        command = [*setting.prefix, COMMAND, "run", "--config", str(config), "-c", code]
        return await anyio.run_process(command, check=False, cwd=gateway.folder)

    for source in ("../state/gateways", tempfile.gettempdir()):
        assert b"private to the gateway" in (await sharing(source)).stderr
    # Only a gateway with another state folder can be made to show the socket, and even then it is shut.
    printed = (await sharing(os.path.dirname(address.socket), "own")).stdout
    assert printed.startswith(b"True\n") and b"PermissionError" in printed
