"""What a save writes, and when it is made."""

import os
import sys

import anyio
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernel_gateway.sessions.kernels.pacing import PROMPT_SECONDS, QUIET_SECONDS, Pacing
from tests.support.agent import until
from tests.support.restoring import CRASH, crash_after_saving, forked, packs
from tests.support.service import serving

pytestmark = pytest.mark.anyio

_MB = 2**20
_DATA = {
    "python": """
        import dataclasses, numpy as np, pandas as pd
        @dataclasses.dataclass
        class Order: n: int
        df = pd.DataFrame(np.random.rand(500_000, 8)); alias = df.values.base
        rows, orders = [{"n": n, "s": str(n), "kind": "paid"} for n in range(200_000)], [*map(Order, range(100_000))]
    """,
    "typescript": """
        const data = new Float64Array(4e6).map(Math.random), rows = Array.from({ length: 2e5 }, (_, n) => ({ n }));
    """,
}
_SLOW = """
    import os, time
    class Slow:
        def __reduce__(self):
            open("saving", "w").close()
            while os.path.exists("slow"): time.sleep(0.01)
            return Slow, ()
"""
_ONLY_PROMPT_SAVES = """
import math
from kernel_gateway.cli import main
from kernel_gateway.sessions.kernels import checkpoints, saves
async def nothing(_): pass
saves.Saves.when_quiet, saves.Saves.due, checkpoints._QUICK_SECONDS = nothing, lambda *_: math.inf, math.inf
main()
"""


async def written_by(agent, code, language="python"):
    before = packs(agent)
    await agent.saved((await agent.run(code, language=language)).meta["cell"], language)
    return sum(size for name, size in packs(agent).items() if name not in before)


@pytest.mark.parametrize("language", _DATA)
async def test_what_has_not_changed_is_not_written_again_even_by_a_fork(agent, language):
    assert await written_by(agent, _DATA[language], language) > 30 * _MB
    assert await written_by(agent, "small = ['text', [1]]", language) < _MB / 10
    async with forked(agent) as fork:
        assert await written_by(fork, "more = 1", language) < 3 * _MB
        largest = max(packs(fork), key=packs(fork).get)
        assert os.path.samefile(agent.stored / largest, fork.stored / largest)


async def test_a_change_through_any_alias_is_saved_and_only_its_part_is_written(agent):
    await written_by(agent, _DATA["python"])
    change = "import ctypes; ctypes.memset(alias.ctypes.data, 0, 8); rows[77]['s'] = 'new'; rows.append(1)"
    assert 0 < await written_by(agent, f"{change}\ndef helper(): pass") < 2 * _MB
    await crash_after_saving(agent)
    assert (
        await agent.ok("df.iat[0, 0].item(), rows[77]['s'], rows[-1], orders[-1]") == "(0.0, 'new', 1, Order(n=99999))"
    )


async def test_each_kind_of_change_to_plain_rows_is_noticed(agent):
    await written_by(
        agent, "import numpy as np; rows = [{'n': n + 1000, 'tags': [b'a'] * (n < 9)} for n in range(70_000)]"
    )
    changes = """
        rows[1]["tags"][0] = bytearray(b"a"); rows[9000]["n"] = 10_000.0
        row, tags, big = rows[17_000], rows[25_000]["tags"], np.ones(2_000_000)
        rows[33_000]["tags"] = rows[33_001]["tags"]; rows[41_000] = dict(reversed(rows[41_000].items()))
        rows[50_000]["tags"] = [big[n:] for n in range(900)]; rows.pop()
    """
    await written_by(agent, changes)
    await crash_after_saving(agent)
    await agent.ok("""
        assert type(rows[1]["tags"][0]) is bytearray and type(rows[9000]["n"]) is float and len(rows) == 69_999
        assert row is rows[17_000] and tags is rows[25_000]["tags"] and rows[33_000]["tags"] is rows[33_001]["tags"]
        assert list(rows[41_000]) == ["tags", "n"] and rows[50_000]["tags"][-1].base is big
    """)


async def test_the_disk_is_freed_of_what_is_no_longer_held(agent):
    await written_by(agent, "import os; big, kept = os.urandom(30_000_000), os.urandom(3_000_000)")
    await written_by(agent, "del big")
    await written_by(agent, "")
    await until(lambda: sum(packs(agent).values()) < 4 * _MB)
    await agent.ok("secret = 'hidden'.upper()")
    await agent.saved(4)
    await agent.manage("close")
    assert not packs(agent) and b"HIDDEN" not in (agent.stored / "journal.db").read_bytes()


async def test_small_variables_are_saved_while_a_large_one_holds_up_the_rest(agent):
    await agent.ok(
        f"{_SLOW}\n    import enum\n    Kind = enum.Enum('Kind', 'A'); x, gone, large = 1, 1, [Kind.A, Slow()]"
    )
    await agent.saved(1)
    await agent.ok("open('slow', 'w').close(); x, fresh = [Kind.A], bytes(9_000_000); large.append(1); del gone")
    await until(lambda: agent.checkpoint().newest_cell == 2)
    notices = (await agent.run(f"os.remove('slow'); {CRASH}")).notices
    assert "restored as they were after cell 2. What cell 3 did" in notices
    assert (
        "large ones are as after cell 1, and share nothing with the rest: large. These could not be kept: fresh."
        in notices
    )
    check = "x[0] is large[0] is Kind.A, len(large), 'gone' in dir(), 'fresh' in dir()"
    assert await agent.ok(check) == "(True, 2, False, False)"


async def test_a_replay_restores_small_and_large_variables_from_the_cells_that_the_record_did(agent):
    await agent.ok(f"{_SLOW}\n    x, large = 1, [bytes(9_000_000), Slow()]")
    await agent.saved(1)
    await agent.ok("open('slow', 'w').close(); x = 2; large.append(1)")
    await until(lambda: agent.checkpoint().newest_cell == 2)
    await agent.run(f"os.remove('slow'); {CRASH}")
    assert await agent.ok("x, len(large)") == "(2, 2)"
    assert "All 4 cells" in (await agent.command("replay", agent.session)).stdout


async def test_a_cell_does_not_wait_for_a_save_that_is_under_way(agent):
    await agent.ok(f"{_SLOW}\n    open('slow', 'w').close(); large = [bytes(9_000_000), Slow()]")
    await until((agent.stored / "workspace" / "saving").exists)
    assert (await agent.run("os.remove('slow')")).outcome == ("ok", "kept")


async def test_an_interrupt_stops_polars_while_it_writes_a_query(agent):
    await agent.ok("""
        import polars as pl, sys
        from kernel_gateway.kernel.checkpoint import nested
        writes = []
        def interrupt(frame, event, _):
            if frame.f_code.co_name == "write" and event == "c_call":
                writes.append(1)
                if len(writes) == 3: raise KeyboardInterrupt
        sys.setprofile(interrupt)
        try: nested.reduce(None, pl.select(pl.int_range(100_000)).lazy())
        except KeyboardInterrupt: writes.append("stopped")
        finally: sys.setprofile(None)
    """)
    assert await agent.ok("writes") == "[1, 1, 1, 'stopped']"


async def test_a_session_that_was_quick_to_save_is_saved_without_waiting_for_a_pause(tmp_path):
    program = [sys.executable, "-c", _ONLY_PROMPT_SAVES]
    async with serving(tmp_path, flags=["--no-auth"], program=program) as running, running.agent() as client:
        agent = await client.started()
        await agent.ok("x = 1")
        await agent.manage("fork")
        await agent.ok("x = 2")
        await agent.saved(2)
        await agent.ok("x, large = 3, bytes(9_000_000)")
        await agent.saved(3)
        await agent.run(CRASH)
        assert await agent.ok("x, len(large)") == "(3, 9000000)"


async def test_what_a_thread_does_after_the_last_save_is_in_a_fork(agent):
    await agent.ok("""
        import os, threading, time
        found = []
        def work():
            while not os.path.exists("go"): time.sleep(0.01)
            found.append(1); os.remove("go")
        threading.Thread(target=work).start()
    """)
    await agent.saved(1)
    (go := agent.stored / "workspace" / "go").touch()
    await until(lambda: not go.exists())
    async with forked(agent) as fork:
        assert await fork.ok("found") == "[1]"


async def test_an_agent_that_never_pauses_is_saved_all_the_same(agent):
    await agent.ok("import time; large, count = bytearray(9_000_000), 0")
    with anyio.fail_after(60):
        while not agent.checkpoint().cell:
            await agent.ok("count += 1; large[0] = 1; time.sleep(0.1)")
    await agent.ok("count = -1; time.sleep(3)")
    assert (await agent.run(CRASH)).outcome == ("died", "restored")
    assert await agent.ok("count, large[0]") == "(-1, 1)"


async def test_the_model_is_told_when_the_checkpoint_falls_behind(agent):
    await agent.ok(f"{_SLOW}\n    open('slow', 'w').close(); large = Slow()")
    with anyio.fail_after(60):
        while not (notices := (await agent.run("time.sleep(0.2)")).notices):
            pass
    assert "saving has fallen behind. Large variables (large) have not been saved yet" in notices
    assert not (await agent.run("os.remove('slow')")).notices


@given(st.lists(st.floats(0.01, 5), min_size=200, max_size=200), st.floats(0.01, 2))
def test_saves_that_cells_wait_for_are_never_far_apart_and_take_a_small_share_of_the_time(cells, save_seconds):
    pacing, now, saved_at, saving = Pacing(), 0.0, 0.0, 0.0
    for seconds in cells:
        if pacing.hold_seconds(now):
            pacing.note_whole(now, now + save_seconds, is_saved=True)
            saved_at = now = now + save_seconds
            saving += save_seconds
        assert now - saved_at <= 10 + 6 * save_seconds + 1e-6
        pacing.note_cell(now)
        now += seconds
    assert saving <= now / 7 + save_seconds


@given(st.lists(st.sampled_from([0, 0.1, 0.4, 0.6, 5]), max_size=50))
def test_a_run_of_cells_has_few_prompt_saves_and_the_first_cell_after_a_pause_may_have_one(gaps):
    pacing, now, in_this_run = Pacing(), 0.0, 0
    for gap in gaps:
        pacing.note_cell(now)
        assert pacing.allows_prompt == (in_this_run < 3)
        if pacing.allows_prompt and gap > PROMPT_SECONDS:
            pacing.note_prompt(now)
            in_this_run += 1
        elif gap >= QUIET_SECONDS:
            pacing.note_quiet()
        if gap >= QUIET_SECONDS:
            in_this_run = 0
        now += gap
