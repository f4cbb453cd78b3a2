"""What the view's tools give and do."""

import base64
import random

import anyio
import pytest

from tests.view.apps import FRAME, LOAD, RefusedError, audited, has_real_value, tables_of

pytestmark = pytest.mark.anyio

UNTIL_GO = "import os, time\nwhile not os.path.exists('go'): time.sleep(0.01)\n"


def text_of(cell):
    return "".join(part.get("text", "") for part in cell["parts"])


async def test_a_frame_is_a_table_with_the_tokens_that_the_model_got(agent, view):
    answer = await agent.run(LOAD + FRAME)
    (part,) = (await view.call("view_cell", answer))["parts"]
    assert part["table"]["columns"] == ["", "name", "email", "owes"]
    assert [" ".join(row).split() for row in part["table"]["rows"]] == [
        line.split() for line in answer.text.splitlines()[1:]
    ]
    assert not has_real_value(part)


async def test_a_printed_frame_is_that_table_too_also_in_a_notebook(agent, view):
    shown = await tables_of(view, LOAD + FRAME)
    answer = await agent.run("print('Owed:'); print(pd.DataFrame(people)); print('That is all.')")
    before, table, after = (await view.call("view_cell", answer))["parts"]
    assert (before["text"], [table["table"]], after["text"]) == ("Owed:", shown, "That is all.")
    first, frame, last = (await agent.notebook()).cells[2].outputs
    assert (first.text, last.text) == ("Owed:\n", "That is all.\n") and "<td>[EMAIL_1]" in frame.data["text/html"]


async def test_other_tables(view):
    (polars,) = await tables_of(view, LOAD + "import polars as pl\npl.DataFrame(people)")
    assert (polars["types"], polars["rows"][0][1:]) == (["str", "str", "f64"], ["[EMAIL_1]", "950.5"])
    assert await tables_of(view, "print(pl.DataFrame(people))") == [{k: v for k, v in polars.items() if k != "rest"}]
    (long,) = await tables_of(view, "import pandas as pd\npd.DataFrame({'n': range(1000)})")
    assert long["rows"][-1] == ["999", "999"] and "1000 rows" in long["rest"]
    (wide,) = await tables_of(view, "pd.DataFrame([range(100, 112)], columns=[f'column_{n}' for n in range(12)])")
    assert wide["rows"][0][-1] == "111"
    (printed,) = await tables_of(view, r"print('| a | b |\n|---|--:|\n| 1 | x\\|y |')")
    assert printed == {"columns": ["a", "b"], "rows": [["1", "x|y"]]}
    (console,) = await tables_of(view, "console.table([{a: 1}, {a: 2}])", language="typescript")
    assert console["rows"] == [["0", "1"], ["1", "2"]]


@pytest.mark.parametrize(
    "form",
    [
        "{'text/html': '<table><tr><th>a</th></tr><tr><td>' + people[0]['email'] + '</td></tr></table>'}",
        "{TYPE: json.dumps({'columns': ['a'], 'rows': [[people[0]['name']]]})}",
        "{TYPE: {'columns': ['a'], 'rows': [[people[0]['name']]]}}",
        "{TYPE: json.dumps({'columns': ['a'], 'rows': [['a', 'a']]})}",
        "{TYPE: '[' * 100_000}",
        "{TYPE: 7}",
    ],
)
async def test_a_table_that_says_more_than_its_text_or_is_malformed_is_left_as_text(view, form):
    code = f"TYPE = 'application/vnd.kernel-gateway.table+json'\ndisplay({{'text/plain': 'a'}} | {form}, raw=True)"
    assert await tables_of(view, LOAD + code) == []


async def test_watching_a_cell_takes_nothing_from_the_model(agent, view):
    workspace = await agent.workspace()
    code = f"{LOAD}{UNTIL_GO}print(people[0]['email']); print(' 40%|##  | 2/5', end='', flush=True); time.sleep(60)"
    answer = await agent.run(code, wait=0, timeout=90)
    (workspace / "go").touch()
    cell = await view.until(lambda it: it["percent"] and it["parts"], answer)
    assert (cell["status"], cell["percent"], text_of(cell)) == ("running", 40, "[EMAIL_1]")
    assert (await agent.call("read_output", wait=0)).text.strip() == "[EMAIL_1]"
    assert text_of(await view.call("view_cell", answer)) == "[EMAIL_1]"

    assert await view.call("view_stop", answer) is True
    assert (await view.until(lambda it: it["status"] == "stopped", answer))["remarks"] == ""
    assert "The user stopped the cell" in (await agent.call("read_output", wait=5)).notices
    assert await audited(agent) == [("view:stop", "stopped")]


@pytest.mark.parametrize(
    ("code", "advice", "remarks"),
    [
        (
            "import time; time.sleep(60)",
            "pass a longer",
            "Timeout: the cell was interrupted after 1 s. Variables are kept.",
        ),
        ("return 1", "Hint:", ""),
    ],
)
async def test_advice_is_only_for_the_model(agent, view, code, advice, remarks):
    answer = await agent.run(code, timeout=1 if remarks else 30)
    assert advice in answer.notices
    assert (await view.call("view_cell", answer))["remarks"] == remarks


async def test_stop_ends_its_own_cell_and_no_other(agent, view):
    ended = await agent.run("1")
    running = await agent.run(UNTIL_GO, wait=0)
    queued = await agent.run("never = 1", wait=0)
    await view.until(lambda it: it["status"] == "running", running)
    assert (await view.call("view_cell", queued))["status"] == "queued"
    assert await view.call("view_stop", ended) is False
    assert await view.call("view_stop", queued) is True
    assert (await view.call("view_cell", queued))["status"] == "cancelled"
    assert (await view.call("view_cell", running))["status"] == "running"
    await view.call("view_upload", running, name="go", data="")
    await view.until(lambda it: it["status"] == "ok", running)
    assert await agent.ok("'never' in dir()") == "False"


async def test_a_cell_with_no_reply_yet_is_found_by_its_code_and_by_one_view_only(agent, view):
    first, second = ({"code": UNTIL_GO, "session": agent.session, "view": name} for name in "ab")
    assert await view.call("view_cell", **first) is None
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(agent.run, UNTIL_GO)
        assert (await view.until(lambda it: it["status"] == "running", **first))["cell"] == 1
        assert await view.call("view_stop", **second) is None
        tasks.start_soon(agent.run, UNTIL_GO)
        assert (await view.until(bool, **second))["status"] == "queued"
        assert (await view.call("view_cell", **first))["status"] == "running"
        await view.call("view_upload", session=agent.session, cell=1, name="go", data="")


async def test_a_cell_that_has_a_reply_is_not_found_by_its_code(agent, view):
    answer = await agent.run(UNTIL_GO, wait=0)
    assert await view.call("view_stop", code=UNTIL_GO, session=agent.session, view="b") is None
    await view.call("view_upload", answer, name="go", data="")
    await view.until(lambda it: it["status"] == "ok", answer)


async def test_a_cell_that_two_views_wait_for_is_given_to_neither(agent, view):
    sent = [{"code": UNTIL_GO, "session": agent.session, "view": name} for name in "ab"]
    async with anyio.create_task_group() as tasks:
        assert [await view.call("view_cell", **each) for each in sent] == [None, None]
        tasks.start_soon(agent.run, UNTIL_GO)
        while (await view.call("view_cell", session=agent.session, cell=1))["status"] != "running":
            assert [await view.call("view_cell", **each) for each in sent] == [None, None]
        assert [await view.call("view_stop", **each) for each in sent] == [None, None]
        await view.call("view_upload", session=agent.session, cell=1, name="go", data="")


async def test_the_count_of_calls_is_that_of_their_list(agent, view):
    answer = await agent.run(LOAD + "open('c', 'w').close(); deliver('c')")
    await view.call("view_upload", answer, name="b", data="")
    assert [call["tool"] for call in await view.call("view_calls", answer)] == ["fx.mirror", "deliver"]
    assert (await view.call("view_cell", answer))["tool_calls"] == 2


async def test_values_and_pasted_text_are_revealed_and_audited_without_the_values(agent, view):
    answer = await agent.run(LOAD + "print(people[1]['email'])")
    token = answer.text.strip()
    assert await view.call("view_values", answer, tokens=[token, "[EMAIL_999]", "x"]) == {token: "abel@example.com"}
    revealed = await view.call("view_reveal", answer, text=f"Ask {token}, not [EMAIL_999].")
    assert "[EMAIL_999]" in revealed["notices"][0]
    assert await audited(agent) == [("view:values", "shown"), ("view:reveal", "shown")]
    (call,) = await view.call("view_calls", answer)
    assert call["tool"] == "fx.mirror" and not has_real_value(call)
    assert not has_real_value([agent.log, (await agent.run("1")).result.model_dump_json()])


async def test_a_delivered_file_is_listed_masked_and_comes_whole_in_pieces(agent, view):
    write = "import random; open('a.bin', 'wb').write(random.Random(1).randbytes(2**20))\n"
    answer = await agent.run(f"{LOAD}{write}_ = deliver('a.bin', name=people[2]['name'] + '.bin')")
    cell = await view.call("view_cell", answer)
    assert not has_real_value(cell)
    (file,) = cell["files"]
    first = await view.call("view_download", answer, id=file["id"])
    rest = await view.call("view_download", answer, id=file["id"], offset=first["next"])
    assert first["name"] == "Mirela Lindqvist.bin" and "next" not in rest
    assert base64.b64decode(first["data"] + rest["data"]) == random.Random(1).randbytes(2**20)
    assert await audited(agent) == [("deliver", "ok"), ("view:download", "copied")]

    with pytest.raises(RefusedError, match=r"cannot save files.*outbox/Mirela Lindqvist\.bin"):
        await view.call("view_download", answer, id=file["id"], can_save=False)
    (agent.folder / "outbox" / first["name"]).unlink()
    with pytest.raises(RefusedError, match="moved, changed or deleted"):
        await view.call("view_download", answer, id=file["id"])


async def test_a_file_over_the_limit_is_refused_each_way_with_what_to_do(agent, view):
    answer = await agent.run("open('big', 'wb').write(bytes(2**20 + 1)); deliver('big')")
    (file,) = (await view.call("view_cell", answer))["files"]
    with pytest.raises(RefusedError, match=r"up to 1 MB \(view.file_mb\).*outbox/big"):
        await view.call("view_download", answer, id=file["id"])
    with pytest.raises(RefusedError, match=f"up to 1,048,576 bytes.*kernel-gateway put {agent.session}"):
        await view.call("view_upload", answer, name="b", data=base64.b64encode(bytes(2**20 + 1)).decode())


async def test_bad_arguments_are_refused_with_their_cause(agent, view):
    answer = await agent.run("1")
    for tool, arguments, cause in [
        ("view_cell", {"cell": 0}, r"\$\.cell"),
        ("view_cell", {"cell": 2**70}, r"\$\.cell"),
        ("view_cell", {"cell": None}, "Name the cell"),
        ("view_calls", {"more": 1}, "unknown field `more`"),
        ("view_values", {"tokens": ["[A_1]"] * 20_001}, "20000"),
        ("view_reveal", {"text": "x" * 200_001}, "200000"),
        ("view_download", {"id": "../../config.toml"}, "moved, changed or deleted"),
        ("view_upload", {"name": "a", "data": "not base64"}, "base64"),
        ("view_upload", {"name": "../a", "data": ""}, "no folder"),
    ]:
        with pytest.raises(RefusedError, match=cause):
            await view.call(tool, answer, **arguments)
