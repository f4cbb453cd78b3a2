"""A timeout stops a TypeScript cell and all that it began."""

import pytest

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize(
    "code",
    [
        "while (true) {}",
        "await new Promise(() => {})",
        "await Deno.stat('.'); for (;;);",
        "while (true) await 1",
        "do { try { for (;;); } catch {} } while (true)",
        "const fib = (n: number): number => n < 2 ? n : fib(n - 1) + fib(n - 2); fib(99)",
        "[...(function* () { while (true) continue })()]",
        "await new Promise(() => setTimeout(() => { while (true); }))",
        "await tools.fx.sleep({ seconds: 60 })",
    ],
)
async def test_the_variables_are_kept(shared, code):
    await shared.ok("const kept = 1")
    assert (await shared.run(code, timeout=0.2)).outcome == ("timeout", "kept")
    assert await shared.ok("for (let n = 0; n < 9; n++) await 1; kept") == "1"


async def test_a_stopped_cell_never_wakes_and_an_earlier_one_goes_on(ts):
    await ts.ok(
        "let ticks = 0, open; const woke = [], gate = new Promise(r => open = r); setInterval(() => ticks++, 1)"
    )
    code = """
        gate.then(() => tools.fx.echo({ text: "late" }));
        gate.then(() => Promise.reject()).catch(() => {});
        setInterval(() => woke.includes("open") && woke.push("timer"), 1);
        (async () => { try { await gate.then(() => Promise.reject()) } catch { woke.push("catch") } })();
        await gate;
        woke.push("await");
    """
    assert (await ts.run(code, timeout=0.2)).outcome == ("timeout", "kept")
    answer = await ts.run("""
        woke.push("open"), open(), ticks = 0;
        while (ticks < 20) await new Promise((resolve) => setTimeout(resolve, 1));
        woke
    """)
    assert (answer.text, answer.meta["tool_calls"]) == ("[ 'open' ]", 0)


async def test_code_that_cannot_check_is_killed_and_the_reply_says_so(ts):
    await ts.ok("1")
    answer = await ts.run("/(a+)+$/.test('a'.repeat(60) + 'b')", timeout=0.2)
    assert answer.outcome in (("timeout", "lost"), ("timeout", "restored")) and "variables" in answer.notices
    assert await ts.ok("2") == "2"
