"""Makes a small state folder in today's format, to be kept for later versions: python -m tests.journal.specimen DIR

It opens no control socket, because a session would then record the path of its config file.
"""

import sys
import tempfile
import textwrap
from pathlib import Path

import anyio
from mcp import Client

from kernel_gateway.config.settings import Settings
from kernel_gateway.gateway import open_gateway
from kernel_gateway.server.app import create_server
from tests.support.agent import Agent
from tests.support.upstream import FIXTURE

_PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC"
# Only the standard library, and no traceback: what these print must not change with Python's version.
_CELLS = [
    """
    import collections, functools, pathlib
    from random import shuffle
    rate, rows, echo = 2, [{"n": 1}], tools.fx.echo
    alias, counts, note = rows, collections.Counter("aab"), pathlib.Path("note.txt").resolve()
    def scaled(x): return x * rate
    class Point:
        def __init__(self, x): self.x = x
    point, cached, dispatched = Point(3), functools.cache(scaled), functools.singledispatch(scaled)
    note.write_text("kept")
    import enum
    Kind = enum.Enum("Kind", "A B")
    many, raw, text = [{"n": n, "kind": Kind.A} for n in range(2000)], bytearray(20_000), "é" * 100
    first, worn = many[0], set(range(100))
    for n in range(96): worn.remove(n)
    """,
    """
    person = tools.fx.mirror(full_name="Zedekiah" + " Quux", email="zq@" + "example.com", badge="B-12345")
    try: tools.fx.fail()
    except ToolError: print("failed")
    person
    """,
    'echo(text="to [EMAIL_1]")',
    f'import base64; from IPython.display import Image; display(Image(base64.b64decode("{_PIXEL}")))',
    'len(tools.fx.reply(content=[{"type": "text", "text": "ab " * 11_000}])) + given',
    'def shout(text):\n    return text.upper()\n\n\nskills.save(shout)("done")',
]


async def _pieces(data):
    yield data


async def make(state_dir, outbox):
    settings = Settings(
        state_dir=state_dir,
        servers={"fx": FIXTURE},
        files={"outbox": outbox},
        search={"ranking": "lexical"},
        limits={"retention_days": 1_000_000},
        pii={"patterns": {"BADGE": r"B-\d{5}"}},
    )
    async with open_gateway(settings, keep_spare=False) as gateway, Client(create_server(gateway)) as client:
        agent = await Agent(client, state_dir).started()
        for code in _CELLS:
            await agent.ok(textwrap.dedent(code).strip(), context={"given": 1} if "given" in code else {})
        await agent.ok(
            'const seen = new Map([["a", 1]]); function twice(n: number) { return 2 * n }\n'
            'await tools.fx.echo({ text: "typed" })',
            language="typescript",
        )
        await gateway.sessions.get(agent.session, caller=None).files.put("theirs.txt", _pieces(b"brought"))
        await agent.ok('deliver("theirs.txt") and open("theirs.txt").read()')
        async with agent.new_session() as closed:
            await closed.ok('tools.fx.echo(text="bob@example.com")')
    for lock in state_dir.glob("sessions/*/lock"):
        lock.unlink()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="outbox-") as folder:
        anyio.run(make, Path(sys.argv[1]).resolve(), folder)
