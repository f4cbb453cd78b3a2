"""An exported notebook makes its tool calls again only if a person means it to."""

import os
import sys
from itertools import pairwise
from pathlib import Path

import anyio
import nbformat
import pytest

from kernel_gateway.control.options import CONFIG_VARIABLE
from kernel_gateway.journal.notebook import REPEAT_VARIABLE
from tests.support.agent import served
from tests.support.person import command, notebook, operator
from tests.support.upstream import FIXTURE

pytestmark = pytest.mark.anyio

PNG = b"\x89PNG\r\n\x1a\n"


@pytest.fixture(scope="module")
async def gateway(anyio_backend, tmp_path_factory):
    async with served(tmp_path_factory.mktemp("gateway"), {"servers": {"fx": FIXTURE}}) as agent:
        yield agent


async def calls_in_all(folder):
    async with operator(folder) as control:
        return sum([(await control.calls(each.handle)).total for each in await control.sessions()])


async def test_a_program_that_runs_an_export_stops_before_a_call_unless_it_is_told_to_repeat(
    agent, tmp_path, own_temp, monkeypatch
):
    await agent.ok("word = 'sent'")
    await agent.ok("tools.fx.echo(text=word).upper()")
    nbformat.write(await agent.notebook(), path := tmp_path / "export.ipynb")
    before = await calls_in_all(agent.folder)

    async def execute():
        own = {CONFIG_VARIABLE: str(agent.folder / "config.toml"), "JUPYTER_DATA_DIR": str(tmp_path)}
        sockets = ["--KernelManager.transport=ipc", f"--KernelManager.ip={own_temp}/ipc"]
        line = [Path(sys.executable).with_name("jupyter"), "execute", *sockets, path]
        done = await anyio.run_process(line, env=os.environ | own, check=False)
        return done.returncode, done.stdout.decode(), done.stderr.decode()

    for status, _, errors in (await execute(), await command(agent.folder, "run", str(path))):
        assert status != 0 and "it called fx.echo" in errors and f"{REPEAT_VARIABLE}=1" in errors
    assert await calls_in_all(agent.folder) == before

    monkeypatch.setenv(REPEAT_VARIABLE, "1")
    assert (await execute())[0] == 0 and (await command(agent.folder, "run", str(path)))[:2] == (0, "'SENT'\n")
    assert await calls_in_all(agent.folder) == before + 2


async def test_a_front_end_with_a_prompt_asks_once_also_for_an_older_export(agent):
    await agent.ok(code := "tools.fx.echo(text='sent')")
    cell = (await agent.notebook()).cells[0]
    older = {"kernel_gateway": {"author": "agent", "tool_calls": [{"tool": "fx.echo", "outcome": "ok"}]}}
    async with notebook(agent.folder) as person:
        for source, metadata in ((cell.source, cell.metadata), (code, older)):
            assert "not run again" in (await person.run(source, typed=[""], metadata=metadata)).reply["evalue"]
            ran = await person.run(source, typed=["y"], metadata=metadata)
            assert ran.result == "'sent'" and len(ran.prompts) == 1
        assert (await person.run(cell.source.partition("\n")[2], metadata=cell.metadata)).result == "'sent'"


async def test_a_forks_export_guards_the_cells_that_it_inherited(agent):
    await agent.ok("tools.fx.echo(text='sent')")
    async with operator(agent.folder) as control:
        inherited = (await control.notebook(await control.fork(agent.session)))["cells"][0]
    assert inherited["source"].startswith("%called ")


async def test_a_cut_reply_keeps_its_pictures_in_place_and_tells_a_person_how_to_see_the_rest(agent):
    await agent.ok(f"""
        from IPython.display import Image
        for n in range(5000):
            print('line', n)
            if n in (1, 2500, 4997): display(Image({PNG!r}))
    """)
    async with operator(agent.folder) as control:
        panel, whole = (await control.cells(agent.session)).items[0], await control.whole_cell(agent.session, 1)

    def lines_before_pictures(outputs):
        pairs = pairwise(outputs)
        return [before["text"].splitlines()[-1] for before, each in pairs if each["output_type"] == "display_data"]

    assert lines_before_pictures(whole.outputs) == ["line 1", "line 2500", "line 4997"]
    exported, caption = (await agent.notebook()).cells
    assert "%output 1" in caption.source
    for outputs in (panel.outputs, exported.outputs):
        first, middle, last = lines_before_pictures(outputs)
        assert (first, last) == ("line 1", "line 4997") and "characters left out" in middle
