"""Calling tools from a cell."""

import ast
import json

import pytest

from tests.support.agent import until

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize(
    ("form", "value"),
    [
        ("tools.fx.mirror(record=path)", "{0}"),
        ("await tools.fx.mirror(record=path)", "{0}"),
        ("async def f(tool): return await tool(record=path)\nawait f(tools.fx.mirror)", "{0}"),
        ("tools.fx.mirror({'record': path})", "{0}"),
        ("import asyncio; await asyncio.gather(tools.fx.mirror.aio(record=path))", "[{0}]"),
        ("import asyncio; asyncio.run(tools.fx.mirror.aio(record=path))", "{0}"),
        ("import asyncio; await asyncio.gather(*[tools.fx.mirror(record=p) for p in [path]])", "[{0}]"),
        ("import asyncio; await asyncio.wait_for(tools.fx.mirror(record=path), 20)", "{0}"),
        ("call_tool('fx', 'mirror', record=path)", "{0}"),
        ("import json; json.loads((await tools.fx.mirror.raw(record=path))['content'][0]['text'])", "{0}"),
        ("tools.fx.mirror.map([{'record': path}])", "[{0}]"),
        ("await tools.fx.mirror.map([{'record': path}])", "[{0}]"),
        ("import json; json.loads(tools.fx.mirror.raw(record=path)['content'][0]['text'])", "{0}"),
        ("tools['My Server']['mirror'](**{'record': path})", "{0}"),
        ("tools.My_Server.mirror(record=path)", "{0}"),
        ("call_tool('fx', 'mirror', {'record': path})", "{0}"),
        ("await call_tool('My Server', 'mirror', {'record': path})", "{0}"),
    ],
)
async def test_every_call_form_returns_data_and_calls_once(agent, tmp_path, form, value):
    path = tmp_path / "calls"
    answer = await agent.run(form, context={"path": str(path)})
    assert ast.literal_eval(answer.text) == ast.literal_eval(value.format({"record": str(path)})), answer
    assert len(path.read_text().splitlines()) == answer.meta["tool_calls"] == 1 and ".mirror." in answer.notices


async def test_a_reply_that_nobody_waits_for_any_more_goes_to_no_other_call(agent):
    await agent.ok("""
        import random, signal, time
        def ring(*_): raise TimeoutError
        signal.signal(signal.SIGALRM, ring)
        chance = random.Random(0)
        for n in range(150):
            try:
                signal.setitimer(signal.ITIMER_REAL, chance.uniform(0.0005, 0.003))
                tools.fx.echo(text="x" * chance.choice([1, 50_000]))
                while True: time.sleep(0.001)
            except TimeoutError:
                assert tools.fx.echo(text=f"call {n}") == f"call {n}"
    """)


async def test_calls_from_threads_that_python_does_not_know_of_and_from_a_signal_handler(agent):
    await agent.ok("""
        import _thread, queue, signal
        done = queue.SimpleQueue()
        work = lambda name: done.put(all(tools.fx.echo(text=f"{name} {n}") == f"{name} {n}" for n in range(100)))
        for name in "ab": _thread.start_new_thread(work, (name,))
        work("c")
        assert all(done.get() for _ in range(3))
        signal.signal(signal.SIGALRM, lambda *_: done.put(tools.fx.echo(text="rang")))
        signal.setitimer(signal.ITIMER_REAL, 0.003)
        assert tools.fx.sleep(seconds=0.05) and done.get() == "rang"
    """)


def text(*texts):
    return [{"type": "text", "text": item} for item in texts]


@pytest.mark.parametrize(
    ("result", "value"),
    [
        ({"content": text('[{"n": 1}]')}, [{"n": 1}]),
        ({"content": text(' {"big": 123456789012345678901234567890} ')}, {"big": 123456789012345678901234567890}),
        ({"content": text("42")}, "42"),
        ({"content": text("[not json]")}, "[not json]"),
        ({"content": text("[1e999]")}, "[1e999]"),
        ({"content": text("a", "[1]")}, ["a", [1]]),
        ({"content": []}, None),
        ({"content": text("ignored"), "structuredContent": {"result": 1}}, {"result": 1}),
        ({"content": text("ignored"), "structuredContent": {}}, {}),
        ({"content": [image := {"type": "image", "data": "AAAA", "mimeType": "image/png"}]}, image),
    ],
)
async def test_the_value_of_a_result(agent, result, value):
    assert await agent.ok("print(repr(tools.fx.reply(**result)))", context={"result": result}) == f"{value!r}\n"


async def test_a_result_wrapper_is_taken_off(agent):
    assert await agent.ok("tools.fx.wrapped()") == "[1, 2]"


async def test_an_uncaught_failure_keeps_earlier_output_and_variables(agent):
    assert await agent.fails("a = 1; print('hi')\ntools.fx.fail()") == (
        'hi\nTraceback (most recent call last):\n  File "<cell 1>", line 2, in <module>\n    tools.fx.fail()\n'
        "ToolError: fx.fail: no such row"
    )
    assert await agent.ok("try: tools.fx.fail()\nexcept Exception as e: print(a, type(e) is ToolError)") == "1 True\n"
    assert await agent.ok("tools.fx.fail.raw()['isError']") == "True"


async def test_awkward_names_are_distinct_and_the_originals_go_on_the_wire(agent):
    names = "[name for name in dir(tools.fx) if 'row' in name or name in ('_2fa', 'import_')]"
    called = await agent.ok(f"print(sorted(eval(f'tools.fx.{{name}}()') for name in {names}))")
    assert called == "['2fa', 'get-row', 'get.row', 'get_row', 'import']\n"
    assert await agent.ok("tools.fx.get_row(), tools.fx['get-row']()") == "('get_row', 'get-row')"
    expected = "{'from': 1, 'max-age': 2, 'self': 3}"
    assert await agent.ok("tools.fx.keywords(from_=1, max_age=2, self=3)") == expected
    assert await agent.ok(f"tools.fx.keywords(**{expected})") == expected


async def test_printing_shows_signatures(agent):
    assert "tools.fx, tools.My_Server" in await agent.ok("tools")
    listing = await agent.ok("print(tools.fx)")
    assert "tools.fx.echo(text: str)  # The echo tool.\n" in listing and "tools.fx.wrapped() -> list" in listing
    assert (
        "(a: int | None = ..., b: str | None = ..., c: Any = ..., d: Any = ..., e: Any = ..., description: str = 'x')"
        in listing
    )
    for code in ("tools.fx.echo", "help(tools.fx.echo)"):
        assert "text: What to say." in await agent.ok(code)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("tools.fx.ehco(text='a')", "no tool 'ehco'. Did you mean echo?"),
        ("tools.fy.echo()", "no server 'fy'. Did you mean fx?"),
        ("tools.echo(text='a')", "as tools.SERVER.TOOL(...). The servers: tools.fx"),
        ("tools.fx['x' * 2000]()", "more than 1000 characters"),
        ("tools.echo(text='a')", "The nearest tools:\ntools.fx.echo(text: str)"),
        ("tools.fx.echo('a', 'b')", "by name, or as one dict: tools.fx.echo(text: str)"),
        ("tools.fx.echo('a', text='b')", "by name, or as one dict"),
        ("tools.fx.keywords(1)", "by name, or as one dict: tools.fx.keywords("),
        ("tools.fx.keywords.map([{}, 1])", "by name, or as one dict"),
        ("tools.fx.echo.map({'text': 'a'})", "one dict of arguments for each call"),
        ("call_tool('fx.echo', {'text': 'a'})", "the server and the tool apart"),
        ("tools.fx.mirror(a=b'')", "base64"),
        ("tools.fx.mirror(a=object())", "not called: the type object has no JSON form"),
        ("tools.fx.mirror(a=float('nan'))", "not called: JSON has no NaN"),
        ("tools.fx.mirror(a='\\ud800')", "not called"),
        ("tools.fx.mirror(a='x' * 2**24)", "more than 16 MB"),
        ("tools.fx.mirror(a=eval('[' * 150 + ']' * 150))", "nested more than 100"),
        ("import decimal; tools.fx.mirror(a=decimal.Decimal('0.12345678901234567890123'))", "would be rounded"),
        ("tools.fx.keywords(**{'from': 1, 'from_': 2})", "given twice"),
        ("import multiprocessing as m\ndef f(): tools.fx.mirror()\nwith m.Pool(1) as p: p.apply(f)", "child process"),
    ],
)
async def test_mistakes_get_clear_errors_and_call_nothing(agent, call, message):
    answer = await agent.run(call)
    assert answer.is_error and message in answer.text and answer.meta["tool_calls"] == 0


async def test_an_unknown_parameter_is_named_with_the_valid_ones(agent):
    assert (
        "fx.echo: there is no parameter colour; text is missing. It is tools.fx.echo(text: str)"
        in (await agent.run("tools.fx.echo(colour='red')")).notices
    )


async def test_common_values_are_sent_as_the_obvious_json(agent):
    text = await agent.ok("""
        import datetime, decimal, json, pathlib, numpy as np, pandas as pd
        print(json.dumps(tools.fx.mirror(values=[
            np.int64(3), np.float32(0.5), np.bool_(True), np.arange(2), pd.Series([1]), pd.NA, pd.NaT,
            datetime.datetime(2020, 1, 2, 3, 4), pd.Timestamp("2020-01-02"), np.datetime64("2020-01-02", "ns"),
            decimal.Decimal("19.99"), {7}, (1,), pathlib.PurePosixPath("a/b"), {1: 2}, {"k": 0}.keys(),
        ])["values"]))
    """)
    assert json.loads(text) == [
        *(3, 0.5, True, [0, 1], [1], None, None, "2020-01-02T03:04:00", "2020-01-02T00:00:00", "2020-01-02T00:00:00"),
        *(19.99, [7], [1], "a/b", {"1": 2}, ["k"]),
    ]


async def test_threads_get_their_own_results(agent):
    answer = await agent.run("""
        from concurrent.futures import ThreadPoolExecutor
        with ThreadPoolExecutor(50) as pool:
            print(list(pool.map(lambda n: tools.fx.mirror(n=n, pad="x" * 50_000)["n"], range(200))) == list(range(200)))
    """)
    assert (answer.text, answer.meta["tool_calls"]) == ("True\n", 200)


async def test_map_is_concurrent_and_ordered(agent):
    calls = [{"seconds": 0.3 - n / 100} for n in range(10)]
    assert await agent.ok("tools.My_Server.sleep.map(calls) == calls", context={"calls": calls}) == "True"
    assert await agent.ok("tools.My_Server.history()['most_at_once']") == "10"


async def test_map_says_how_far_it_got(agent):
    await agent.ok("calls = [{'text': 'fail' if n == 1 else 'fine'} for n in range(100)]")
    answer = await agent.run("tools.fx.echo.map(calls)")
    assert f"At item 1 of map(). The first {answer.meta['tool_calls']} of 100 calls were made" in answer.text
    kept = await agent.ok("tools.fx.echo.map(calls, return_exceptions=True)[:3]")
    assert kept == "['fine', ToolError('fx.echo: fail'), 'fine']"


async def test_a_cells_pending_calls_are_cancelled_when_it_ends(agent):
    workspace = await agent.workspace()
    before = int(await agent.ok("tools.fx.history()['cancelled']"))
    await agent.ok("""
        import threading, time
        errors = []
        def work():
            for _ in range(2):
                try:
                    tools.fx.sleep(seconds=100)
                except ToolError as error:
                    errors.append(str(error))
            open("done", "w").close()
        threading.Thread(target=work).start()
        while not tools.fx.history()["sleeping"]: time.sleep(0.01)
    """)
    await until((workspace / "done").exists)
    cancelled, refused = (await agent.ok("print(*errors, sep='\\n')")).splitlines()
    assert "cancelled because its cell ended" in cancelled and "only while a cell is running" in refused
    assert int(await agent.ok("tools.fx.history()['cancelled']")) == before + 1


async def test_a_labelled_series_keeps_its_labels(agent):
    assert await agent.ok("import pandas as pd; tools.fx.mirror(row=pd.Series({'a': 1}))") == "{'row': {'a': 1}}"


async def test_cancelled_coroutines_make_no_more_calls_and_hold_up_no_others(agent):
    answer = await agent.run("""
        import asyncio, time
        try:
            await asyncio.wait_for(asyncio.gather(*[tools.fx.sleep.aio(seconds=100) for _ in range(100)]), 0.5)
        except TimeoutError:
            while tools.fx.history()["sleeping"]: time.sleep(0.01)
    """)
    assert not answer.is_error and "fx.sleep x24," in answer.notices


@pytest.mark.parametrize(
    ("mistake", "hint"),
    [
        ("fx.echo(text='a')", "that server is tools.fx"),
        ("from tools import fx", "nothing to import"),
        ("import asyncio; calls = [tools.fx.mirror()]; await asyncio.gather(*calls)", "use TOOL.aio"),
        ("result = tools.fx.mirror(); await result", "use TOOL.aio"),
    ],
)
async def test_common_mistakes_get_a_hint(agent, mistake, hint):
    assert hint in (await agent.run(mistake)).notices


async def test_a_mismatch_is_a_warning_and_the_call_goes_ahead(agent):
    answer = await agent.run("tools.fx.keywords(from_='x')")
    assert answer.text == "{'from': 'x'}" and "Warning: fx.keywords: from must be int, not str" in answer.notices


async def test_a_tool_has_a_real_signature_and_help(agent):
    await agent.ok("import inspect")
    assert await agent.ok("print(inspect.signature(tools.fx.echo))") == "(*, text: str)\n"
    assert await agent.ok("list(inspect.signature(tools.fx.keywords).parameters)") == "['from_', 'max_age', 'self']"
    assert "description: str = 'x'" in await agent.ok("inspect.signature(tools.fx.loose)")
    for code in ("help(tools.fx.echo)", "tools.fx.echo?"):
        assert "(*, text: str)" in await agent.ok(code)
    for code in ("help(tools.fx)", "help(tools)", "help(skills)", "help(resources)", "help(search_tools)"):
        assert "Help on" in await agent.ok(code)


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("tools.My", "My_Server"), ("tools.fx.ec", "echo"), ("tools.fx.echo(te", "text="), ("tools.fx.echo.ma", "map")],
)
async def test_tab_completion(agent, typed, offered):
    matches = await agent.ok("get_ipython().kernel.do_complete(typed, len(typed))['matches']", context={"typed": typed})
    assert any(match.endswith(offered) for match in ast.literal_eval(matches))


async def test_preloaded_objects_are_pickled_as_names(gateway, agent):
    pickled = await agent.ok("""
        import cloudpickle
        cloudpickle.dumps([tools, tools.fx, tools.fx.echo, tools.fx.echo.aio, call_tool, skills, resources,
                           search_tools, describe_tools, ToolError, ToolError("x")])
    """)
    async with gateway.new_session() as other:
        await other.ok(f"import pickle; t, fx, echo, aio, call, *rest, error = pickle.loads({pickled})")
        said = (
            "t.fx.echo(text='a'), fx.echo(text='b'), echo(text='c'), await aio(text='d'), call('fx', 'echo', text='e')"
        )
        assert await other.ok(f"''.join([{said}])") == "'abcde'"
        assert await other.ok("rest == [skills, resources, search_tools, describe_tools, type(error)]") == "True"


async def test_resources_are_listed_and_read(agent):
    listed = await agent.ok("[each.get('uri') or each['uriTemplate'] for each in resources.list('fx')]")
    assert listed == "['fx:rows', 'fx:parts', 'echo:{text}']"
    assert await agent.ok("sorted({each['server'] for each in resources.list()})") == "['My Server', 'fx']"
    assert await agent.ok("await resources.read('My_Server', 'fx:rows')") == "[{'email': '[EMAIL_1]'}]"
    assert await agent.ok("resources.read('fx', 'fx:parts')") == "['one', {'uri': 'fx:parts', 'blob': 'AAAA'}]"
    assert await agent.ok("resources.read('fx', 'echo:[EMAIL' + '_1]') == 'echo:ann@example.com'") == "True"
    assert "ToolError: fx.resources/read: no such resource" in await agent.fails("resources.read('fx', 'fx:none')")
    assert "must be a string" in await agent.fails("resources.read('fx', 5)")


async def test_a_sole_argument_needs_no_name(agent):
    forms = "tools.fx.echo('a'), await tools.fx.echo('b'), call_tool('fx', 'echo', ''), tools.fx.echo.map(['c', 'd'])"
    assert await agent.ok(forms) == "('a', 'b', '', ['c', 'd'])"


async def test_describe_takes_the_tools_themselves(agent):
    text = await agent.ok("describe_tools(tools.fx.echo, tools['My Server']['get-row'])")
    assert text.startswith("tools.fx.echo(text: str)") and "tools.My_Server.get_row_" in text
