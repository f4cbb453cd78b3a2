"""What an operator's requests cost: python benchmarks/control.py"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

import anyio

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from kernel_gateway.journal.records import SessionHeader
from kernel_gateway.journal.store import SessionStore
from tests.support.agent import served
from tests.support.person import notebook, operator

STORED_SESSIONS = 200


async def report(name, work, rounds=30):
    seconds = []
    for _ in range(rounds):
        started = time.perf_counter()
        await work()
        seconds.append(time.perf_counter() - started)
    print(f"{name:56} {1000 * statistics.median(seconds):8.1f} ms")


async def main(folder):
    store = SessionStore(folder / "state", 7)
    for _ in range(STORED_SESSIONS):
        handle, made = store.create()
        made.write_header(SessionHeader(handle, "local", time.time()))
    async with served(folder) as agent, operator(folder) as control, notebook(folder) as person:
        handle = (await agent.run("rows = [{'email': f'p{n}@example.com'} for n in range(10_000)]")).meta["session"]
        await person.run(f"%attach {handle}")
        await report(f"List {STORED_SESSIONS} sessions, the first time", control.sessions, 1)
        await report("The same again", control.sessions)
        await report("The agent's warm 1+1", lambda: agent.run("1+1"), 100)
        await report("A person's warm 1+1, from a Jupyter client", lambda: person.run("1+1"), 100)
        await report("The last 50 cells", lambda: control.cells(handle))
        await report("Variables, holding 10,000 rows", lambda: control.variables(handle), 1)
        await report("A completion", lambda: person.complete("rows[0]['"))
        await report("Print 10,000 addresses, masked", lambda: person.run("for row in rows: print(row['email'])"), 3)


with tempfile.TemporaryDirectory() as temp:
    anyio.run(main, Path(temp))
