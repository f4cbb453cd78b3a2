"""No kernel can reach a control socket or its key."""

import os

import anyio
import pytest

from kernel_gateway.control.directory import Directory
from tests.support import machine
from tests.support.agent import COMMAND, write_config

pytestmark = pytest.mark.anyio
FEW_SETTINGS = True


@pytest.fixture
def address(gateway):
    (address,) = Directory(gateway.folder / "state" / "sessions").addresses()
    return address


async def test_a_cell_can_neither_connect_nor_read_the_key(agent, address, blocked):
    attempts = [
        "socket.socket(socket.AF_UNIX).connect(path)",
        "os.symlink(path, link := f'link{os.getpid()}'); socket.socket(socket.AF_UNIX).connect(link)",
        "open(key).read()",
    ]
    await blocked(attempts, path=address.socket, key=f"{agent.folder}/state/gateways/{address.gateway.id}.json")


async def test_no_mount_leads_to_the_socket(setting, address, tmp_path_factory):
    folder = setting.folder(tmp_path_factory)
    sockets = os.path.dirname(address.socket)
    config = write_config(folder, {"sandbox": {"mounts": [{"source": os.path.dirname(sockets)}]}})
    machine.hand_over(folder, setting.user)
    command = [*setting.prefix, COMMAND, "run", "--config", str(config), "-c", "1"]
    assert b"cannot share" in (await anyio.run_process(command, check=False, cwd=folder)).stderr
    # Only by naming another gateway's own socket folder can a mount show a socket, and even then it is shut.
    async with setting.serve(folder, mounts=[{"source": sockets, "writable": True}]) as agent:
        assert await agent.ok(f"import os, socket; os.path.exists({address.socket!r})") == "True"
        assert "PermissionError" in await agent.fails(f"socket.socket(socket.AF_UNIX).connect({address.socket!r})")
