"""The panel in real Chromium, while a real MCP client works. The tests share one JupyterLab and one page."""

import json
import re
import time
from contextlib import asynccontextmanager

import anyio
import pytest
from playwright.async_api import expect

from tests.lab.server import open_page, running_lab
from tests.support.agent import served, until
from tests.support.upstream import FIXTURE

pytestmark = pytest.mark.anyio

SETTINGS = {"servers": {"fx": FIXTURE, "gone": {"command": "no-such-program"}}, "policy": {"ask": ["fx.mirror"]}}
SCRIPT = "<script>window.ran = 1</script><img src=x onerror='window.ran = 1'>"


@pytest.fixture(scope="module")
async def gateway(anyio_backend, tmp_path_factory):
    """Its client cannot be asked, so approvals go to the panel."""
    async with served(tmp_path_factory.mktemp("gateway"), SETTINGS) as agent:
        yield agent


@pytest.fixture(scope="module")
async def lab(gateway, tmp_path_factory):
    async with running_lab(tmp_path_factory.mktemp("lab"), gateway.folder / "config.toml") as lab:
        yield lab
        assert "Traceback" not in lab.log


@pytest.fixture(scope="module")
async def window(lab):
    async with open_page(lab) as page:
        yield page


@pytest.fixture
async def page(window, lab):
    """No test may make the page throw, or ask for anything beyond its own server."""
    faults = []

    def on_error(error):
        if "mcp-kernel-gateway" in (error.stack or ""):
            faults.append(error.stack)

    def on_request(request):
        if not request.url.startswith((lab.url, "data:", "blob:")):
            faults.append(request.url)

    window.on("pageerror", on_error)
    window.on("request", on_request)
    yield window
    window.remove_listener("pageerror", on_error)
    window.remove_listener("request", on_request)
    if await window.locator(".jp-Dialog").count():  # it would block the tests that follow
        faults.append(await window.locator(".jp-Dialog").inner_text())
        await window.keyboard.press("Escape")
    assert not faults
    assert await window.evaluate("window.ran") is None


def row_of(page, agent):
    return page.locator(f".kg-Row[data-kg-session='{agent.session}']")


async def view_of(page, agent, tab="Cells"):
    await row_of(page, agent).locator("[data-row]").click(position={"x": 40, "y": 10})
    view = page.locator(f"#kernel-gateway-{agent.session}")
    await view.get_by_role("tab", name=tab).click()
    return view


def notebook_of(page, agent):
    return page.get_by_role("tabpanel", name=re.compile(rf"{agent.session[:10]}.*\.ipynb"))


def last_editor(notebook):
    return notebook.locator(".jp-Cell").last.locator(".cm-content")


async def run_in(notebook, code):
    await expect(last_editor(notebook)).to_be_focused()
    await notebook.page.keyboard.insert_text(code)
    await notebook.page.keyboard.press("Shift+Enter")


@asynccontextmanager
async def meanwhile(agent, code):
    """Gives a list that holds the cell's answer once the block has ended."""
    answers = []

    async def run():
        answers.append(await agent.run(code, timeout=120))

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(run)
        yield answers


async def test_with_no_session_it_says_how_to_get_one(page, gateway):
    sidebar = page.locator(".kg-Sidebar")
    await expect(sidebar).to_contain_text(f"kernel-gateway serve --config {gateway.folder}/config.toml")
    await expect(sidebar).to_contain_text("Nothing to approve")


async def test_a_person_watches_steps_in_and_approves(page, agent, lab, record_property):
    await agent.ok("limit = 10")
    view, delays = await view_of(page, agent), []
    await expect(view).to_contain_text("limit = 10")
    for n in range(5):
        await agent.ok(f"print('answer', {n} * limit)")
        start = time.monotonic()
        await page.wait_for_function("(text) => document.body.textContent.includes(text)", arg=f"answer {n * 10}")
        delays.append(round(time.monotonic() - start, 3))
    record_property("seconds_until_shown", delays)
    print("Seconds until a cell was shown:", delays)

    await view.get_by_text("Open as Notebook").click()
    notebook = notebook_of(page, agent)
    await expect(notebook).to_contain_text("answer 40")
    await run_in(notebook, "limit += 32; limit")
    await expect(notebook.locator(".jp-OutputArea-executeResult").last).to_contain_text("42")

    async with meanwhile(agent, "tools.fx.mirror(limit=limit)\ntools.fx.mirror(limit=limit)") as answers:
        card = page.locator(".kg-Approval")
        await expect(card).to_contain_text(re.compile(r'"limit":\s*42'))
        await expect(row_of(page, agent)).to_contain_text("needs approval")
        await card.get_by_label("Allow this tool for the rest of the session").check()
        await card.get_by_role("button", name="Approve").click()
    assert answers[0].text == "{'limit': 42}"

    view = await view_of(page, agent)
    await expect(view.locator(".kg-Cell", has_text="limit += 32")).to_contain_text("by a person")

    await view.get_by_text("Open as Notebook").click()
    await expect(notebook.locator(".jp-Cell", has_text="tools.fx.mirror")).to_have_count(1)
    await expect(notebook.locator(".jp-Cell", has_text="limit += 32")).to_have_count(1)
    await expect(last_editor(notebook)).to_be_focused()
    assert [file.name for file in lab.folder.glob("root/*.ipynb")] == [f"{agent.session[:10]}.ipynb"]


async def test_in_the_notebook_a_display_runs_nothing_and_a_post_mortem_has_a_prompt(page, agent, lab):
    await agent.fails(
        "class Trap:\n    def _repr_html_(self): return html\ndef divide(n): return 1 / (n - 7)\ndivide(7)",
        context={"html": SCRIPT + r"<b>$\href{javascript:alert(1)}{x}$</b>"},
    )
    await (await view_of(page, agent)).get_by_text("Open as Notebook").click()
    notebook = notebook_of(page, agent)
    await run_in(notebook, "Trap()")
    await expect(notebook.locator(".jp-RenderedHTML")).to_be_visible()
    await last_editor(notebook).click()
    await run_in(notebook, "%debug")
    prompt = notebook.locator(".jp-Stdin-input").last
    await prompt.fill("p n * 111")
    await page.keyboard.press("Enter")
    await expect(notebook).to_contain_text("777")
    await expect(prompt).to_have_value("")
    await prompt.fill("q")
    await page.keyboard.press("Enter")
    await expect(prompt).to_have_count(0)
    await expect(notebook.locator(".jp-RenderedHTML")).to_have_text(r"$\href{javascript:alert(1)}{x}$")
    await expect(notebook.locator(".jp-RenderedHTML :is(a, img, script, mjx-container)")).to_have_count(0)
    assert "without encryption" not in lab.log


async def test_a_found_tool_is_inserted_into_the_notebook_and_not_run(page, agent, lab):
    (taken := lab.folder / f"root/{agent.session[:10]}.ipynb").write_text("not a notebook")
    view = await view_of(page, agent)
    await view.get_by_text("Open as Notebook").click()
    cell = last_editor(notebook_of(page, agent))
    await expect(cell).to_be_focused()
    assert taken.read_text() == "not a notebook"

    tools = page.get_by_role("list", name="Tools")
    await expect(tools.locator(".kg-Server", has_text="gone")).to_contain_text("no-such-program")
    await page.locator("input[placeholder='Search tools']").fill("echo")
    await tools.get_by_role("button", name="Insert a call to fx.echo").click()
    await expect(cell).to_contain_text("tools.fx.echo(text=")
    assert (await agent.run("1")).meta["cell"] == 1


async def test_what_tools_and_kernels_send_stays_text(page, agent):
    await agent.ok("print(result := tools.fx.echo(text=script))", context={"script": SCRIPT})
    await agent.fails("open(script.replace('/', ''), 'w').close(); tools.fx.fail(message=script)")
    await agent.ok("""
        from IPython.display import HTML, Markdown
        remote = "http://127.0.0.1:1/leak"
        display(HTML(f"<b>bold</b>{script}<img src='{remote}'><p style='background: url({remote})'>styled</p>"
                     "<button data-commandlinker-command='terminal:create-new'>Press</button>"))
        display(Markdown(f"*slanted* ![picture]({remote})"))
    """)
    view = await view_of(page, agent)
    outputs = view.locator(".kg-Cell-outputs")
    await expect(outputs.first).to_have_text(SCRIPT)
    await expect(outputs.last.locator("b, em")).to_have_text(["bold", "slanted"])
    await expect(outputs.last.locator("script, img, button, p[style]")).to_have_count(0)
    for tab, text in (("Tool Calls", SCRIPT), ("Variables", "<script>"), ("Files", "<script>")):
        await view.get_by_role("tab", name=tab).click()
        await expect(view.locator(".kg-View:visible")).to_contain_text(text)

    async with meanwhile(agent, "tools.fx.mirror(text=script)") as answers:
        card = page.locator(".kg-Approval")
        await expect(card).to_contain_text(SCRIPT)
        await card.get_by_role("button", name="Deny").click()
    assert answers[0].is_error and "ToolError" in answers[0].text


async def test_a_call_that_waits_out_of_sight_is_announced(page, agent):
    await page.get_by_role("tab", name="File Browser").click()
    async with meanwhile(agent, "tools.fx.mirror(n=1)") as answers:
        await page.get_by_role("button", name="Review").click()
        await page.locator(".kg-Approval").get_by_role("button", name="Approve").click()
    assert answers[0].text == "{'n': 1}"


async def test_a_running_cell_is_shown_and_can_be_interrupted(page, agent):
    view = await view_of(page, agent)
    await expect(view).to_contain_text("No cells yet")
    async with meanwhile(
        agent, "import time; print('to', 'ann@example.' + 'com', flush=True); time.sleep(60)"
    ) as answers:
        await expect(view.locator("[data-status=running] .kg-Cell-outputs")).to_contain_text("to [EMAIL_1]")
        await view.get_by_role("button", name="Interrupt").click()
    assert answers[0].is_error
    await expect(view.locator("[data-status=running]")).to_have_count(0)


async def test_files_and_the_record_can_be_downloaded(page, agent):
    await agent.ok("import os; os.mkdir('out'); open('out/é 100%.bin', 'wb').write(bytes(range(256)) * 9000)")
    view = await view_of(page, agent, "Files")
    async with page.expect_download() as started:
        await view.get_by_role("button", name="out/é 100%.bin").click()
    download = await started.value
    assert download.suggested_filename == "é 100%.bin"
    assert (await download.path()).read_bytes() == bytes(range(256)) * 9000

    async with page.expect_download() as started:
        await view.get_by_role("button", name="Download the whole record").click()
    assert "os.mkdir" in json.loads((await (await started.value).path()).read_text())["cells"][0]["source"]


async def test_a_session_is_forked_closed_and_erased_from_the_keyboard(page, agent):
    await agent.ok("kept = 'in the fork'; open('draft.txt', 'w').close()")
    await row_of(page, agent).locator("[data-row]").focus()
    await expect(row_of(page, agent)).to_contain_text("idle")
    for key in ("Tab", "Tab", "Enter"):
        await page.keyboard.press(key)
    view = page.locator(f".kg-Session:visible:not(#kernel-gateway-{agent.session})", has_text="in the fork")
    view = page.locator(f"#{await view.get_attribute('id')}")
    await view.get_by_role("tab", name="Variables").press("Enter")
    await view.get_by_role("button", name="Wake").press("Enter")
    await expect(view.get_by_role("row", name="kept")).to_contain_text("in the fork")

    for verb, then in (("Close", "The session is closed"), ("Erase", "no such session")):
        await view.get_by_role("button", name=f"{verb} the session").press("Enter")
        lost = "never delivered, and go with it: draft.txt" if verb == "Close" else "erased for good"
        await expect(page.locator(".jp-Dialog")).to_contain_text(lost)
        await page.locator(".jp-Dialog .jp-mod-warn", has_text=verb).press("Enter")
        await expect(view).to_contain_text(then)
    assert await agent.ok("kept") == "'in the fork'"


async def test_a_session_is_found_by_its_title_and_renamed(page, agent):
    await agent.ok(f"# Audit {SCRIPT}")
    view = await view_of(page, agent)
    await expect(view.locator("h2")).to_have_text(f"Audit {SCRIPT}")
    await view.get_by_title(re.compile("Change the session.s title")).last.click()
    await page.locator(".jp-Dialog input").fill("Q4 & more for ann@example.com")
    await page.keyboard.press("Enter")
    await expect(row_of(page, agent)).to_contain_text("Q4 & more for [EMAIL]")
    await (search := page.get_by_placeholder("Filter sessions").last).fill("q4 more")
    await expect(page.locator(".kg-Row[data-kg-session]")).to_have_count(1)
    await search.fill("")


async def test_long_sessions_come_a_page_at_a_time(page, agent, lab):
    view = await view_of(page, agent)
    for n in range(1, 121):
        await agent.ok(f"print('line', {n})")
    pager, cells = view.locator(".kg-Pager:visible"), view.locator(".kg-Cell")
    await expect(pager).to_contain_text("Cells 71\u2013120 of 120")
    await expect(cells.locator(".kg-Cell-prompt")).to_have_text([f"[{n}]:" for n in range(71, 121)])
    await expect(cells.last).to_be_in_viewport()

    await cells.last.hover()
    await page.mouse.wheel(0, -1000)
    await expect(pager.get_by_text("Follow", exact=True)).to_be_visible()
    await page.mouse.wheel(0, 2000)
    await expect(pager).to_contain_text("Following")

    await pager.get_by_placeholder("Go to").fill("7")
    await page.keyboard.press("Enter")
    await expect(view.get_by_label("Cell 7", exact=True)).to_be_in_viewport()
    await agent.fails("tools.fx.echo.map([{'text': 'a'}] * 250); tools.fx.fail()")
    await expect(pager).to_contain_text("Cells 7\u201356 of 121")
    await pager.get_by_text("Follow").click()
    await expect(view.get_by_label("Cell 121")).to_be_in_viewport()

    await view.get_by_role("tab", name="Tool Calls").click()
    await expect(pager).to_contain_text("Calls 52\u2013251 of 251")
    await view.get_by_label("Only failed").check()
    await expect(view.locator(".kg-Call summary")).to_have_text([re.compile("fx.fail.*no such row.*error.* m?s")])

    await view.get_by_text("Open as Notebook").click()
    file = lab.folder / f"root/{agent.session[:10]}.ipynb"
    await until(
        lambda: file.exists() and all(text in file.read_text() for text in ("Attached to", "1 to 21 are left")), 60
    )
    await expect(notebook_of(page, agent).locator(".jp-Cell", has_text="tools.fx.fail()")).to_be_in_viewport()


async def test_when_the_server_is_lost_it_says_so_and_recovers(page, agent):
    view = await view_of(page, agent)
    await expect(view).to_contain_text("No cells yet")
    await page.route("**/kernel-gateway/**", lambda route: route.abort())
    await expect(view.get_by_role("alert")).to_contain_text("does not answer")
    await page.unroute("**/kernel-gateway/**")
    await agent.ok("print('back' * 2)")
    await expect(view).to_contain_text("backback")
    await expect(view.get_by_role("alert")).to_have_count(0)
