"""A standby whose servers change under it."""

import pytest

from kernel_gateway.control.client import Control
from kernel_gateway.control.options import GatewayOptions
from tests.support.agent import write_config
from tests.support.upstream import FIXTURE

pytestmark = pytest.mark.anyio


async def test_a_config_file_that_is_first_made_after_connecting_is_used(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    monkeypatch.setenv("KERNEL_GATEWAY_STATE_DIR", str(tmp_path / "state"))
    async with Control(GatewayOptions()) as control:
        await control.connect()
        (first,) = await control.running_for(None)
        assert not control.is_outdated(first)

        (folder := tmp_path / "kernel-gateway").mkdir()
        (folder / "config.toml").write_text("[servers.half")
        assert not control.is_outdated(first)
        write_config(folder, {"servers": {"fx": FIXTURE}})
        assert control.is_outdated(first)
        await control.connect()
        (second,) = [gateway for gateway in await control.running_for(None) if gateway != first]
        assert [server.name for server in await control.servers(gateway=second.id)] == ["fx"]
        assert not control.is_outdated(second)
