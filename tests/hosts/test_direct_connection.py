"""The connection between a gateway and a cluster's node admits only those two."""

import asyncio
import ssl

import anyio
import pytest

from kernel_gateway.hosts.cluster import direct
from kernel_gateway.hosts.nodes.client import NodeCall, NodeLostError
from kernel_gateway.hosts.nodes.protocol import build_name
from kernel_gateway.hosts.nodes.serving.node import Node

pytestmark = pytest.mark.anyio


async def ask(port, context):
    """The node's answer to a call, or None if the connection ends first."""
    call, ended = NodeCall(), anyio.Event()

    def lose():
        connection.calls.end("it has ended")
        ended.set()

    connection = direct.Connection(lose)
    await asyncio.get_running_loop().create_connection(lambda: connection, "127.0.0.1", port, ssl=context)
    try:
        if not ended.is_set():
            connection.calls.send("build", (), call)
            return await call.result()
    except NodeLostError:
        return None
    finally:
        connection.calls.end("the test is over")


async def test_only_the_gateway_is_let_in_and_only_once():
    gateway, stranger = direct.Identity("gateway"), direct.Identity("gateway")
    port, node = await direct.listen(Node(), "127.0.0.1", gateway.certificate)
    assert await ask(port, stranger.context(node, is_server=False)) is None
    assert await ask(port, None) is None
    with pytest.raises(ssl.SSLCertVerificationError):
        await ask(port, gateway.context(direct.Identity("node").certificate, is_server=False))
    assert await ask(port, gateway.context(node, is_server=False)) == build_name().encode()
    with pytest.raises(ConnectionRefusedError):
        await ask(port, gateway.context(node, is_server=False))
