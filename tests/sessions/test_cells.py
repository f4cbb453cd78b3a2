"""Running cells: state, errors, order and what IPython users expect."""

import re

import anyio
import pytest

pytestmark = pytest.mark.anyio


async def test_variables_last_and_cells_are_numbered(agent):
    first, second = await agent.run("x = 41"), await agent.run("x + 1")
    assert (first.text, second.text) == ("(no output)", "42")
    assert re.fullmatch(r"s_[0-9a-f]{32}", agent.session) and agent.session in first.notices
    assert len(second.result.content) == 1 and second.result.structured_content is None
    assert second.meta == {"session": agent.session, "cell": 2, "status": "ok", "state": "kept", "tool_calls": 0}


async def test_it_is_a_real_ipykernel(agent):
    assert (
        await agent.ok("from ipykernel.ipkernel import IPythonKernel as K; isinstance(get_ipython().kernel, K)")
        == "True"
    )


@pytest.mark.parametrize(
    ("code", "is_error", "last_line"),
    [
        ("def f(:", True, "SyntaxError: invalid syntax"),
        ("if 1:\nx", True, "IndentationError: expected an indented block after 'if' statement on line 1"),
        ("1/0", True, "ZeroDivisionError: division by zero"),
        ("import sys; print('careful', file=sys.stderr)", False, "careful"),
        ("input()", True, "EOFError: Nobody can type input here. Put the value in the code, or pass it in `context`."),
        ("import sys; sys.stdin.read()", False, "''"),
        ("print('early'); exit(); print('late')", False, "early"),
        ("import sys; sys.exit(2)", True, "SystemExit: 2"),
        ("raise KeyboardInterrupt", True, "KeyboardInterrupt"),
        ("raise ValueError('\\ud800')", True, "ValueError: \\ud800"),
        ("class C:\n  def __repr__(self): return 1/0\nC()", True, "ZeroDivisionError: division by zero"),
        ("%nonsense", True, "IPython.core.error.UsageError: Line magic function `%nonsense` not found."),
        ("import os, sys\nos.waitstatus_to_exitcode(os.wait()[1]) if os.fork() else sys.exit(0)", False, "0"),
        ("1 + 1;", False, "(no output)"),
        ("", False, "(no output)"),
        ("len?", False, "Type:      builtin_function_or_method"),
    ],
)
async def test_what_counts_as_an_error(agent, code, is_error, last_line):
    answer = await agent.run(code)
    assert (answer.is_error, answer.text.splitlines()[-1]) == (is_error, last_line)
    assert (await agent.run("7")).outcome == ("ok", "kept")


async def test_a_traceback_is_short_and_shows_the_cells_lines(agent):
    await agent.ok("import json\ndef parse(text):\n    return json.loads(text)")
    lines = (await agent.fails("print('before')\nparse('{')")).splitlines()
    assert lines[:6] == [
        "before",
        "Traceback (most recent call last):",
        '  File "<cell 2>", line 2, in <module>',
        "    parse('{')",
        '  File "<cell 1>", line 3, in parse',
        "    return json.loads(text)",
    ]
    assert "decoder.py" in lines[6] and lines[8].startswith("json.decoder.JSONDecodeError") and len(lines) == 9


async def test_deep_chained_and_grouped_errors_stay_readable(agent):
    assert len((await agent.fails("def f(): g()\ndef g(): f()\nf()")).splitlines()) < 30
    chained = await agent.fails("try: {}['k']\nexcept KeyError: int('x')")
    assert "KeyError: 'k'" in chained and "ValueError" in chained
    grouped = await agent.fails("raise ExceptionGroup('two', [KeyError('a'), OSError('b')])")
    assert "KeyError: 'a'" in grouped and "OSError: b" in grouped and "IPython" not in grouped


async def test_context_becomes_variables_as_data(agent):
    context = {"text": "'''); import os #\n\\", "big": 2**70, "nested": {"a": [None, 1.5, True]}}
    assert await agent.ok("print([text, big, nested])", context=context) == f"{list(context.values())}\n"
    refused = await agent.run("1", context={"not valid": 1})
    assert refused.is_error and "'not valid'" in refused.text


async def test_both_ways_to_run_coroutines(agent):
    await agent.ok("import asyncio\nasync def f(): await asyncio.sleep(0); return 5")
    for code in ("await f()", "asyncio.run(f())", "await f()", "asyncio.get_event_loop().run_until_complete(f())"):
        assert await agent.ok(code) == "5"


async def test_magics_underscore_and_workspace_modules(agent):
    await agent.ok("%%writefile mine.py\ndef fail():\n    raise OSError('mine')")
    assert "raise OSError('mine')" in await agent.fails("import mine; mine.fail()")
    await agent.ok("20")
    assert await agent.ok("_ + 1") == "21"
    assert await agent.ok("%%bash\necho $((6 * 7))") == "42\n"
    await agent.ok("tools = None\n%reset -f")
    assert await agent.ok("tools.fx.echo(text='back')") == "'back'"


async def test_two_calls_at_once_run_in_order_and_other_sessions_do_not_wait(gateway, agent):
    answers, workspace = [], await agent.workspace()

    async def run(code):
        answers.append(await agent.run(code))

    async with anyio.create_task_group() as tasks, gateway.new_session() as other:
        tasks.start_soon(
            run, "import os, time\nwhile not os.path.exists('go'): time.sleep(0.01)\nx = 1; print('a'); 1/0"
        )
        await anyio.wait_all_tasks_blocked()
        tasks.start_soon(run, "print('b', x)")
        assert await other.ok("'free'") == "'free'" and not answers
        (workspace / "go").touch()
    assert answers[0].text.startswith("a\nTraceback") and answers[1].text == "b 1\n"
    assert [answer.meta["cell"] for answer in answers] == [1, 2]


async def test_the_first_print_of_a_new_kernel_is_always_seen(gateway):
    for number in range(20):
        async with gateway.new_session() as agent:
            assert await agent.ok(f"print({number})") == f"{number}\n"
