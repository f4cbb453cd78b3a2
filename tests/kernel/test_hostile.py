"""A cell that takes over its kernel's sockets harms only its own session."""

import pytest

from tests.support.agent import until

pytestmark = pytest.mark.anyio

_HANDLES = """
import os, socket, stat, struct, time, zmq
kernel = get_ipython().kernel
iopub, tool_socket = kernel.iopub_socket._socket, kernel._channel._socket
def publish(kind, content):
    kernel.session.send(iopub, kind, content, kernel.get_parent("shell"))
def frame(body):
    tool_socket.sendall(struct.pack("!I", len(body)) + body)
"""


@pytest.mark.parametrize(
    ("attack", "cause"),
    [
        ("publish('stream', {'name': 'stdout', 'text': 'x' * 2**25})", "more than 16 MB"),
        ("iopub.send_multipart([b'x' * 2**20] * 40)", "more than 16 MB"),
        ("iopub.send_multipart([b''] * 5000)", "more than 256 frames"),
        ("iopub.send(b'junk')", "malformed"),
        ("publish('stream', {'name': 'stdout', 'text': 5})", "malformed"),
        ("publish('display_data', b'{\"data\": {\"a\": ' + b'[' * 10**6)", "malformed"),
        ("tool_socket.sendall(struct.pack('!I', 2**31))", "more than 16 MB"),
        ("frame(b'\\xff\\xfe')", "malformed"),
        ("frame(b'\\0a chunk that nobody asked for')", "malformed"),
        ("tool_socket.shutdown(socket.SHUT_WR)", "closing its sockets"),
    ],
)
async def test_a_broken_protocol_ends_the_kernel(agent, attack, cause):
    answer = await agent.run(f"{_HANDLES}{attack}\ntime.sleep(20)")
    assert answer.outcome == ("died", "lost") and cause in answer.notices
    assert await agent.ok("1") == "1"


async def test_forged_pictures_are_checked_and_counted(agent):
    await agent.ok(_HANDLES)
    answer = await agent.run("""
        import base64
        png = lambda size: base64.b64encode(b"\\x89PNG\\r\\n\\x1a\\n" + bytes(size)).decode()
        for data in ["bm90IGEgcG5n", 5, "é", png(2**20), *[png(20)] * 50]:
            publish("display_data", {"data": {"image/png": data}})
    """)
    assert len(answer.images) == 8 and "invalid or too large: 46" in answer.notices


async def test_forged_notices_are_masked(agent):
    await agent.ok(_HANDLES)
    answer = await agent.run(
        "publish('display_data', {'data': {}, 'metadata': {'kernel_gateway': {'saved': 'ann@example.com'}}})"
    )
    assert "[EMAIL_1]" in answer.notices


async def test_claiming_to_be_in_a_cell_does_not_allow_a_call(agent, tmp_path):
    record = tmp_path / "calls"
    await agent.ok(_HANDLES)
    await agent.ok(
        """
        import json, threading
        reply = []
        def later():
            time.sleep(0.2)
            kernel._channel.cell = 2
            reply.append(kernel._channel.request("call", "fx", "mirror", json.dumps({"record": record}).encode()))
            open("done", "w").close()
        threading.Thread(target=later).start()
        """,
        context={"record": str(record)},
    )
    await until((await agent.workspace() / "done").exists)
    assert "only while a cell is running" in await agent.ok("reply[0].error") and not record.exists()
