"""A session's notebook in real Chromium: what it shows, what it saves, and what Run All does."""

import json
import re

import pytest
from nbformat.v4 import new_code_cell, new_notebook
from playwright.async_api import expect

from kernel_gateway.journal.notebook import KERNELSPEC
from tests.lab.screen import last_editor, meanwhile, notebook_of, run_in, until_idle, view_of
from tests.support.agent import served, until
from tests.support.person import operator
from tests.support.upstream import FIXTURE

pytestmark = pytest.mark.anyio

WAIT = "import os, time\nwhile not os.path.exists('go'): time.sleep(0.01)"


@pytest.fixture(scope="module")
async def gateway(anyio_backend, tmp_path_factory):
    settings = {"servers": {"fx": FIXTURE}, "policy": {"ask": ["fx.mirror"]}}
    async with served(tmp_path_factory.mktemp("gateway"), settings) as agent:
        yield agent


async def open_notebook(page, agent):
    await (await view_of(page, agent)).get_by_text("Open as Notebook").click()
    await expect(notebook := notebook_of(page, agent)).to_contain_text(f"Attached to {agent.session}")
    await expect(last_editor(notebook)).to_be_focused()
    return notebook


async def choose(page, menu, command):
    await page.get_by_role("menuitem", name=menu, exact=True).click()
    await page.locator(f".lm-Menu-item[data-command='{command}']").click()


async def calls_of(agent):
    async with operator(agent.folder) as control:
        return (await control.calls(agent.session)).total


async def test_a_cell_that_was_copied_while_it_ran_gets_its_ending_and_run_all_repeats_nothing(page, agent):
    go = (await agent.workspace()) / "go"
    async with meanwhile(agent, f"rate = 1; print(tools.fx.echo(text='be' + 'gun'))\n{WAIT}\nrate / 0"):
        await expect((await view_of(page, agent)).locator(".kg-Cell-outputs").last).to_contain_text("begun")
        notebook = await open_notebook(page, agent)
        await expect(notebook).to_contain_text("begun")
        go.touch()
    await open_notebook(page, agent)
    await expect(notebook).to_contain_text("ZeroDivisionError")

    await page.keyboard.insert_text("rate += 41; rate * 1000")
    await choose(page, "Run", "runmenu:run-all")
    await expect(notebook).to_contain_text("42000")
    await expect(notebook.locator(".jp-Cell", has_text="begun")).to_contain_text("Not run again")
    assert await calls_of(agent) == 1 and (await agent.run("rate")).text == "42"


async def test_an_approval_saves_no_real_value_and_its_prompt_goes_when_the_panel_answers(page, agent, lab):
    await agent.ok("who = 'ann.lee@' + 'example.com'")
    notebook = await open_notebook(page, agent)
    await run_in(notebook, "import pandas as pd; pd.DataFrame([tools.fx.mirror(to=who), tools.fx.mirror(cc=who)])")
    await expect(notebook.locator(".jp-Stdin-prompt")).to_contain_text('"to": "[EMAIL_1]"')
    await notebook.locator(".jp-Stdin-input").fill("y")
    await page.keyboard.press("Enter")
    await expect(notebook.locator(".jp-Stdin-prompt").last).to_contain_text('"cc": "[EMAIL_1]"')
    card = page.locator(".kg-Approval", has_text='"cc"')
    await card.get_by_role("button", name="Approve", exact=True).click()
    await expect(notebook.locator(".jp-RenderedHTML tbody tr").first.locator("td")).to_have_text(
        ["0", "[EMAIL_1]", "NaN"]
    )
    await expect(notebook.locator(".jp-Stdin")).to_have_count(0)

    await last_editor(notebook).click()
    await run_in(notebook, "111 * 7")
    await expect(notebook).to_contain_text("777")
    await page.keyboard.press("Control+s")
    path = lab.folder / f"root/{agent.session[:10]}.ipynb"
    await until(lambda: '"777"' in path.read_text())
    assert "ann.lee@example.com" not in (saved := path.read_text())
    assert re.findall(r"Allow this call|Approved elsewhere|<table", saved) == [
        *("Allow this call", "Allow this call", "Approved elsewhere", "<table")
    ]


async def test_the_agents_cells_that_an_older_version_copied_are_guarded_when_it_is_opened(page, agent, lab):
    await agent.ok(code := "tools.fx.echo(text='sent')")
    sources = [f"%attach {agent.session}", code, "mine = 1"]
    cells = [new_code_cell(source, id=f"cell-{n}", execution_count=n or None) for n, source in enumerate(sources)]
    metadata = {"kernelspec": KERNELSPEC, "kernel_gateway": {"session": agent.session, "copied": 1}}
    (lab.folder / f"root/{agent.session[:10]}.ipynb").write_text(
        json.dumps(new_notebook(cells=cells, metadata=metadata))
    )
    notebook = await open_notebook(page, agent)
    await expect(notebook.locator(".jp-Cell", has_text="%%recorded")).to_have_text([re.compile("recorded 1.*fx.echo")])


async def test_an_exported_cell_repeats_its_calls_only_if_the_person_says_so(page, agent, lab):
    await agent.ok("tools.fx.echo(text='sent').upper()")
    (lab.folder / "root/export.ipynb").write_text(json.dumps(await agent.notebook()))
    await choose(page, "File", "filebrowser:open-path")
    await page.locator(".jp-Dialog input").fill("export.ipynb")
    await page.keyboard.press("Enter")
    notebook = page.get_by_role("tabpanel", name="export.ipynb")
    await until_idle(notebook)
    for answer, result in (("", "It was not run again"), ("y", "'SENT'")):
        await choose(page, "Run", "runmenu:run-all")
        await expect(notebook.locator(".jp-Stdin-prompt")).to_contain_text("it called fx.echo")
        await notebook.locator(".jp-Stdin-input").fill(answer)
        await page.keyboard.press("Enter")
        await expect(notebook).to_contain_text(result)
        await expect(notebook.locator(".jp-Stdin")).to_have_count(0)
