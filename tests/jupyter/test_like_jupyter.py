"""A person's cell behaves as in Jupyter, where a model's has limits and advice of its own."""

import base64
import json
import os
import re
import sys
from pathlib import Path
from xml.etree import ElementTree

import anyio
import pexpect
import pytest

from kernel_gateway.config.pii import Pii
from kernel_gateway.control.options import CONFIG_VARIABLE
from kernel_gateway.control.server.shown_output import ShownOutput
from kernel_gateway.hosts.interface import Display, Stream
from kernel_gateway.privacy.vault import Vault
from kernel_gateway.sessions.output.stream import Redactor
from kernel_gateway.wire.cells import PRINTED_TYPE
from kernel_gateway.wire.deno import find_deno
from tests.support.agent import served
from tests.support.person import command, eventually, notebook, operator
from tests.support.upstream import FIXTURE

pytestmark = pytest.mark.anyio

EMAIL = "ann.lee@example.com"
WHO = f"who = {EMAIL[::-1]!r}[::-1]"
WAIT = "import os, time\ndef wait():\n    while not os.path.exists('go'): time.sleep(0.01)\n    os.remove('go')"


@pytest.fixture(scope="module")
async def gateway(anyio_backend, tmp_path_factory):
    settings = {"servers": {"fx": FIXTURE}, "policy": {"ask": ["fx.mirror"]}}
    async with served(tmp_path_factory.mktemp("gateway"), settings) as agent:
        yield agent


@pytest.fixture(scope="module")
def beside(tmp_path_factory):
    return tmp_path_factory.mktemp("notebooks")


@pytest.fixture(scope="module")
async def front(gateway, beside):
    async with notebook(gateway.folder, beside / "work.ipynb") as front:
        yield front


@pytest.fixture
async def person(front, agent):
    await front.run(f"%attach {agent.session}")
    return front


def cells_of(html):
    return [re.findall(r"<t[hd]>(.*?)</t[hd]>", row) for row in re.findall(r"<tr>(.*?)</tr>", html, re.DOTALL)]


def svg_in(figure):
    return base64.b64decode(re.search(r"svg\+xml;base64,(.*?)\"", figure["data"]["text/html"])[1]).decode()


async def test_mask_works_on_any_line_and_even_after_a_failure(agent, person):
    await agent.ok(WHO)
    ran = await person.run("%reveal\nfor _ in 'a':\n    print(who)\n%mask\nprint(who, '''\n%reveal\n''')")
    assert re.findall(r"\S+@\S+|\[EMAIL_1\]", ran.stream("stdout")) == [EMAIL, "[EMAIL_1]"]
    for code in ("who\n%mask", "1 / 0\n%mask  # done"):
        await person.run(f"%reveal\n{code}")
        assert (await person.run("who")).result == "'[EMAIL_1]'"


async def test_history_has_the_notebooks_own_numbers_and_the_agent_sees_none_of_it(agent, person):
    await agent.ok("_i = 'mine'")
    first = (await person.run("[6 * 7]")).reply["execution_count"]
    assert (await person.run(f"Out[{first}], _{first}, In[{first}], _i")).result == "([42], [42], '[6 * 7]', 'mine')"
    assert f"{first}: [6 * 7]" in (await person.run("%history -n")).stream("stdout")
    assert "[6 * 7]" in (await person.run("%history -g 6 \\* 7\n%history -l 5")).stream("stdout")
    assert (await agent.run(f"Out, In, '_{first}' in globals(), _i")).text == "({}, [''], False, 'mine')"
    await person.run("%reset -f")
    assert (await person.run("Out")).result == "{}"


async def test_completion_has_every_magic_a_tools_keywords_and_the_files_to_put(person, beside):
    assert {"%mask", "%matplotlib", "%macro"} <= set(await person.complete("%m"))
    assert await person.complete("tools.fx.echo(te") == ["tools.fx.echo(text="]
    assert await person.complete("tools.fx.echo(n=len('a,'), te") == ["tools.fx.echo(n=len('a,'), text="]
    (beside / "typed.txt").touch()
    assert await person.complete("%put ty") == ["%put typed.txt"]


async def test_input_asks_the_person_and_replays_but_keeps_no_password(agent, person):
    await agent.ok(f"{WHO}; who")
    ran = await person.run("print('Before', end=''); input(f'Not {who}? ') == who", typed=["[EMAIL_1]"])
    assert (ran.prompts, ran.stream("stdout"), ran.result) == (["Not [EMAIL_1]? "], "Before", "True")
    assert (await command(agent.folder, "replay", agent.session))[0] == 0
    assert (await person.run("import getpass; len(getpass.getpass())", typed=["opensesame"])).result == "10"
    assert not [file for file in agent.folder.rglob("journal*") if b"opensesame" in file.read_bytes()]
    await person.run("typed = getpass.getpass()", typed=["hunter2secret"])
    assert "hunter2" not in await agent.ok("typed")
    assert (await person.run("input()")).reply["ename"] == "EOFError"
    assert "Nobody can type" in (await agent.run("input()")).text


@pytest.mark.parametrize(
    ("code", "last"),
    [
        ("for i in range(3): print(f'{i} of 50', end='\\r')\nwait()", "2 of 50"),
        ("for i in range(3): print(i, end=' ')\nwait()", "0 1 2"),
        (
            "from tqdm.notebook import tqdm\nbar = tqdm(total=4, mininterval=0); bar.update(2); wait(); bar.close()",
            "2/4",
        ),
        ("from rich.progress import track\nfor n in track(range(4)): n == 2 and wait()", "50%"),
    ],
)
async def test_progress_is_live(agent, person, code, last):
    await person.run(WAIT)
    go, seen = (await agent.workspace()) / "go", []

    def on_output(content):
        seen.append(content.get("text") or content.get("data", {}).get("text/plain", ""))
        if last in "".join(seen):
            go.touch()

    assert (await person.run(code, on_output=on_output)).reply["status"] == "ok"


async def test_plots_are_all_shown_in_their_format_and_real_only_when_revealed(agent, person):
    await person.run(f"{WHO}; import matplotlib.pyplot as plt")
    await person.run("def plot(): plt.figure(figsize=(1, 1)).add_subplot().set(title=who, xticks=[], yticks=[])")

    async def shown(code):
        ran = await person.run(code)
        assert ran.stream("stderr") == ""
        return ran.of("display_data")

    plain = await shown("for _ in range(12): plot()")
    assert ["image/png" in each["data"] for each in plain] == [True] * 12
    (retina,) = await shown("%config InlineBackend.figure_formats = ['retina']\nplot()")
    assert (
        retina["metadata"]["image/png"]["width"]
        == int.from_bytes(base64.b64decode(retina["data"]["image/png"])[16:20]) // 2
    )

    async def svg(code):
        (figure,) = await shown(code)
        return svg_in(figure)

    (for_model,) = (await agent.run("plot()")).images
    assert for_model.data == plain[0]["data"]["image/png"]

    masked = await svg("%config InlineBackend.figure_formats = ['svg']\nplot()")
    assert "[EMAIL_1]" in masked and EMAIL not in masked and EMAIL in await svg("%reveal\nplot()")
    async with operator(agent.folder) as control:
        *_, before, revealed = (await control.cells(agent.session)).items
    assert revealed.outputs == before.outputs and "image/png" in revealed.outputs[0]["data"]
    assert (await agent.run("plot()")).images


async def test_a_sealed_sessions_figure_has_real_values_when_revealed_and_its_kernel_does_not(tmp_path):
    settings = {"servers": {"fx": FIXTURE}, "pii": {"mode": "sealed"}}
    async with served(tmp_path, settings) as agent, notebook(tmp_path) as person:
        fetch = f"who = tools.fx.mirror(name='Ann {'O' * 30} & <Lee>', email={EMAIL[::-1]!r}[::-1])"
        handle = (await agent.run(f"{fetch}; import matplotlib.pyplot as plt")).meta["session"]
        ran = await person.run(f"%attach {handle}\n%reveal\nplt.barh(list(who.values()), [1, 2]);")
        texts = "".join(ElementTree.fromstring(svg_in(*ran.of("display_data"))).itertext())
        assert EMAIL in texts and "O & <Lee>" in texts and "[EMAIL_1]" not in texts
        assert (await person.run("'@' in who['email']")).result == "False"
        async with operator(tmp_path) as control:
            assert list((await control.cells(handle)).items[1].outputs[0]["data"]) == ["image/png"]


async def test_a_table_with_a_personal_value_stays_a_table_everywhere(agent, person):
    await agent.ok(f"{WHO}; import pandas as pd\nframe = pd.DataFrame({{'email': [who], 'note': ['a <b> c']}}); frame")
    (live,) = (await person.run("frame")).of("execute_result")
    async with operator(agent.folder) as control:
        panel = (await control.cells(agent.session)).items[0].outputs[0]
        exported = (await control.notebook(agent.session))["cells"][0]["outputs"][0]
    for output in (live, panel, exported):
        assert cells_of(output["data"]["text/html"]) == [["", "email", "note"], ["0", "[EMAIL_1]", "a &lt;b&gt; c"]]


async def test_a_printed_frame_whose_columns_masking_would_shift_is_shown_as_a_table(agent, person):
    await agent.ok(
        f"{WHO}; import pandas as pd; frame = pd.DataFrame({{'email': [who]}}); print('before'); print(frame)"
    )
    async with operator(agent.folder) as control:
        before, panel = (await control.cells(agent.session)).items[0].outputs
    assert before["text"] == "before\n" and cells_of(panel["data"]["text/html"]) == [["", "email"], ["0", "[EMAIL_1]"]]
    assert [kind for kind, _ in (await person.run("print(pd.DataFrame([1]))")).outputs] == ["stream"]

    text = f"{'email':>22}\n0  {EMAIL}"
    frames = json.dumps([{"text": text, "table": {"columns": ["", "email"], "rows": [["0", EMAIL]]}}])
    all_at_once = [Stream("stdout", text), Display({PRINTED_TYPE: frames})]
    (live,) = ShownOutput("").last(all_at_once, str, False, Redactor(Vault(Pii()), reveals=False))
    assert live.content["data"]["text/html"] == panel["data"]["text/html"]


async def test_long_output_can_be_seen_whole_and_advice_is_for_a_person(agent, person):
    await agent.ok("for n in range(5000): print('line', n)")
    whole = "".join(f"line {n}\n" for n in range(5000))
    async with operator(agent.folder) as control:
        cut = (await control.cells(agent.session)).items[0].outputs[0]["text"]
    assert "%output 1 shows them" in cut and "read_output" not in cut and len(cut) <= 20_000
    assert (await person.run("%output 1")).stream("stdout") == whole
    assert (await person.run("for n in range(5000): print('line', n)")).stream("stdout") == whole
    assert "There is no cell 9" in (await person.run("%output 9")).reply["evalue"]
    assert "%%typescript" in (await person.run("const n = 1")).stream("stderr")


async def test_files_go_both_ways_and_the_error_says_how(agent, person, beside):
    (beside / "q 4.csv").write_text("n\n1\n")
    assert "%put 'q 4.csv'" in (await person.run("open('q 4.csv').read()")).stream("stderr")
    assert "%put" not in (await person.run("open('nowhere.csv')")).stream("stderr")
    ran = await person.run("%put 'q 4.csv'\nopen('out.csv', 'w').write(open('q 4.csv').read() + '2')")
    assert "%get NAME" in ran.stream("stderr")
    for name in ("out.csv", "out (2).csv"):
        assert (await person.run("%get out.csv")).stream("stdout") == f"Saved {name}.\n"
        assert (beside / name).read_text() == "n\n1\n2"
    assert "no such file" in (await person.run("%put nowhere.csv")).reply["evalue"]
    assert "could not be read" in (await person.run("%get nowhere.csv")).reply["evalue"]


async def test_a_files_values_are_hidden_until_they_are_known(agent, person, beside):
    (beside / "people.csv").write_text("full_name,n\nZorblat Quixwen,1\n")
    go = (await agent.workspace()) / "go"
    await person.run(f"%put people.csv\n{WAIT}")
    code = "print(open('people.csv').read().split()[-1], 'ready'); wait()"
    ran = await person.run(code, on_output=lambda _: go.touch())
    kept = ran.outputs[max((at for at, (kind, _) in enumerate(ran.outputs) if kind == "clear_output"), default=0) :]
    assert "Quixwen" not in json.dumps(ran.outputs) and "UNCHECKED" not in json.dumps(kept)
    assert "[NAME_1],1 ready" in json.dumps(kept)


async def test_a_typed_line_stays_when_the_output_is_drawn_anew(person, beside):
    (beside / "people.csv").write_text("full_name,n\nZorblat Quixwen,1\n")
    await person.run("%put people.csv\nimport getpass")
    code = "print(open('people.csv').read().split()[-1]); input('Sign? '); getpass.getpass('Key: '); print('end')"
    ran = await person.run(code, typed=["yes", "opensesame"])
    cleared = [kind for kind, _ in ran.outputs].index("clear_output")
    before, after = (
        "".join(it["text"] for _, it in part) for part in (ran.outputs[:cleared], ran.outputs[cleared + 1 :])
    )
    assert "Sign" not in before and after == "[NAME_1],1\nSign? yes\nKey: ········\nend\n"


async def test_a_note_on_an_odd_token_is_kept_for_the_model(agent, person):
    code = "print('[NAME' + '_9]', 'ann@example.com')"
    assert "looks like a token" not in json.dumps((await person.run(code)).outputs)
    assert "looks like a token" in (await agent.run(code)).notices


async def test_words_that_could_not_be_checked_stay_hidden_when_the_cell_ends(agent, person, beside):
    (beside / "guests.csv").write_text("full_name,n\nZorblat Quixwen,1\n")
    go = (await agent.workspace()) / "go"
    await person.run(f"%put guests.csv\n{WAIT}\nfrom IPython.display import clear_output")
    await person.run("who = open('guests.csv').readlines()[1]")
    for gone in ("print(who); clear_output()", "display(who, display_id=True).update(0)"):
        assert "Quixwen" not in json.dumps((await person.run(gone)).outputs)
    await person.run("from kernel_gateway.kernel.chores import record_search; record_search.SEARCH_SECONDS = -1")
    for code in ("print(who)", "print(who); wait()"):
        ran = await person.run(code, on_output=lambda _, code=code: "wait" in code and go.touch())
        assert "Quixwen" not in json.dumps(ran.outputs) and "did not finish" in ran.stream("stderr")


async def test_no_advice_for_a_model_is_given_for_a_declined_call_or_another_sessions_token(agent, person, gateway):
    declined = (await person.run("tools.fx.mirror(n=1)", typed=["n"])).reply["evalue"]
    assert declined == "fx.mirror was not called: it was declined."
    async with gateway.new_session() as other:
        token = await other.ok("print('someone.else@' + 'example.com')")
    refused = (await person.run(f"{token.strip()!r}")).reply["evalue"]
    assert "another session" in refused and "%attach" in refused and "`session`" not in refused


async def test_an_approval_has_real_values_only_when_revealed_and_ends_when_answered_elsewhere(agent, person):
    await agent.ok(WHO)
    (masked,) = (await person.run("tools.fx.mirror(to=who, phone=4155552671)", typed=["y"])).prompts
    assert '"to": "[EMAIL_1]"' in masked and "4155552671" not in masked and "real values" in masked
    assert EMAIL in (await person.run("%reveal\ntools.fx.mirror(to=who)", typed=["y"])).prompts[0]

    async with operator(agent.folder) as control, anyio.create_task_group() as tasks:

        async def decline():
            await control.decide((await eventually(control.approvals))[0].id, approve=False)

        def on_output(content):
            if "asking" in content.get("text", ""):
                tasks.start_soon(decline)

        code = "import threading; threading.Timer(1, print, ['asking']).start(); tools.fx.mirror(to=who)"
        ran = await person.run(f"%mask\n{code}", on_output=on_output)
    assert re.search(r'fx.mirror {\s*"to": "\[EMAIL_1\]"\s*}\nDeclined elsewhere', ran.stream("stdout"))

    asked = person.client.execute("tools.fx.mirror(n=1); tools.fx.mirror(n=2)", allow_stdin=True, stop_on_error=False)
    first = await person.client.get_stdin_msg(timeout=60)
    async with operator(agent.folder) as control:
        await control.decide((await control.approvals())[0].id, approve=True)
    assert '"n": 2' in (await person.client.get_stdin_msg(timeout=60))["content"]["prompt"]
    person.client.stdin_channel.send(person.client.session.msg("input_reply", {"value": "y"}, parent=first))
    person.client.input("n")
    reply = await person.client.get_shell_msg(timeout=60)
    assert reply["parent_header"]["msg_id"] == asked and "declined" in reply["content"]["evalue"]


@pytest.mark.skipif(find_deno() is None, reason="needs Deno")
async def test_a_recorded_cell_shows_its_output_and_is_not_run_in_a_fork_either(agent, person, beside):
    code = "console.log(await tools.fx.echo({text: 'once'})); throw new Error('then')"
    await agent.fails(code, language="typescript")
    async with operator(agent.folder) as control:
        fork = await control.fork(agent.session)
        ran = await person.run(f"%attach {fork}\n%%recorded 1  # a remark\n%%typescript\n{code}")
        assert (
            ran.reply["status"] == "ok" and "once\n" in ran.stream("stdout") and "Error: then" in ran.stream("stderr")
        )
        assert (await control.calls(fork)).total == 1
        assert (await person.run(f"%%typescript\n{code}")).stream("stdout") == "once\n"
        assert [(await control.calls(each)).total for each in (fork, agent.session)] == [2, 1]
        (beside / "rows.json").touch()
        assert "%put rows.json" in (await person.run("%%ts\nDeno.readTextFileSync('rows.json')")).stream("stderr")
        await control.erase(fork)


async def test_an_export_does_not_let_an_agents_cell_use_the_notebooks_magics(agent, person, beside):
    (beside / "secret.txt").touch()
    await agent.fails("%put secret.txt")
    ran = await person.run((await agent.notebook())["cells"][0]["source"])
    assert "Not run again" in ran.stream("stderr") and not ((await agent.workspace()) / "secret.txt").exists()


async def test_jupyter_console_works_as_installed(agent, tmp_path, own_temp):
    pytest.importorskip("jupyter_console")
    await agent.ok("x = 6")
    own = {CONFIG_VARIABLE: str(agent.folder / "config.toml"), "JUPYTER_DATA_DIR": str(tmp_path), "HOME": str(tmp_path)}
    arguments = ["console", "--kernel", "kernel-gateway", "--simple-prompt"]
    arguments += [
        "--transport=ipc",
        f"--ip={own_temp}/ipc",
    ]  # a port that Jupyter picks can be taken before it is bound
    program = str(Path(sys.executable).with_name("jupyter"))
    with pexpect.spawn(program, arguments, env=os.environ | own, timeout=60) as console:
        for number, line in enumerate([f"%attach {agent.session}", "x * 7", "exit"], 1):
            console.expect_exact(f"In [{number}]: ")
            console.sendline(line)
        assert b"42" in console.before
        console.expect(pexpect.EOF)
    assert await agent.ok("x") == "6"
