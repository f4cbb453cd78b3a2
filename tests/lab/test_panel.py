"""The panel in real Chromium, while a real MCP client works. The tests share one JupyterLab and one page."""

import json
import re
import time
from dataclasses import replace
from pathlib import Path

import pytest
from playwright.async_api import expect

from kernel_gateway.control.views import Progress
from kernel_gateway.journal.records import CellRequest
from tests.lab.screen import dismiss_dialog, last_editor, meanwhile, notebook_of, row_of, run_in, tab_to, toast, view_of
from tests.support.agent import served, until
from tests.support.person import eventually, operator
from tests.support.upstream import FIXTURE

pytestmark = pytest.mark.anyio

SETTINGS = {"servers": {"fx": FIXTURE, "gone": {"command": "no-such-program"}}, "policy": {"ask": ["fx.mirror"]}}
SCRIPT = "<script>window.ran = 1</script><img src=x onerror='window.ran = 1'>"
PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="


@pytest.fixture(scope="module")
async def gateway(anyio_backend, tmp_path_factory):
    """Its client cannot be asked, so approvals go to the panel."""
    async with served(tmp_path_factory.mktemp("gateway"), SETTINGS) as agent:
        yield agent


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
    await expect(cell).to_be_focused()
    await expect(tools).to_contain_text("Not searched: gone (down).")
    await page.locator("input[placeholder='Search tools']").fill("")
    assert (await agent.run("1")).meta["cell"] == 1

    await cell.press("Control+Enter")
    await expect(notebook_of(page, agent)).to_contain_text(
        "was not called: put a value in place of `...` for text: str"
    )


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
    code = "tools.fx.mirror.map([{'n': 1}, {'n': 1}], return_exceptions=True)"
    async with meanwhile(agent, code) as answers, operator(agent.folder) as control:
        await expect(toast(page, "2 tool calls waiting")).to_be_visible()
        await control.decide((await control.approvals())[1].id, approve=True)
        await expect(toast(page, "1 tool call waiting")).to_be_visible()
        retitle = "async () => (document.title = 'Another tab', await null, document.title)"
        assert await page.evaluate(retitle) == "(1 to approve) Another tab"
        await page.get_by_role("button", name="Review").click()
        await page.locator(".kg-Approval").get_by_role("button", name="Approve").click()
    assert answers[0].text == "[{'n': 1}, {'n': 1}]"
    await expect(page).not_to_have_title(re.compile("to approve"))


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
    await tab_to(row_of(page, agent).get_by_role("button", name="Fork:"))
    await page.keyboard.press("Enter")
    view = page.locator(f".kg-Session:visible:not(#kernel-gateway-{agent.session})", has_text="in the fork")
    view = page.locator(f"#{await view.get_attribute('id')}")
    await view.get_by_role("tab", name="Variables").press("Enter")
    await view.get_by_role("button", name="Wake").press("Enter")
    await expect(view.get_by_role("row", name="kept")).to_contain_text("in the fork")

    await expect(view.locator(".kg-Header")).to_contain_text("forked after cell 1")
    await view.get_by_role("button", name="Close the session").press("Enter")
    await expect(page.locator(".jp-Dialog")).to_contain_text("never delivered, and go with it: draft.txt")
    await tab_to(page.locator(".jp-Dialog .jp-mod-warn"))
    await page.keyboard.press("Enter")
    await expect(view).to_contain_text("The session is closed")
    await expect(view.get_by_role("button", name="Erase the session")).to_be_focused()
    await page.keyboard.press("Enter")
    await expect(page.locator(".jp-Dialog")).to_contain_text("erased for good")
    await tab_to(page.locator(".jp-Dialog .jp-mod-warn"))
    await page.keyboard.press("Enter")
    await expect(view).to_have_count(0)
    assert await agent.ok("kept") == "'in the fork'"


async def test_a_session_is_found_by_its_title_and_renamed(page, agent):
    await agent.ok(f"# Audit {SCRIPT}")
    view = await view_of(page, agent)
    await expect(view.locator("h2")).to_have_text(f"Audit {SCRIPT}")
    await view.get_by_title(re.compile("Change the session.s title")).last.click()
    await page.locator(".jp-Dialog input").fill("Q4 & more for ann@example.com")
    await page.keyboard.press("Enter")
    await expect(row_of(page, agent)).to_contain_text("Q4 & more for [EMAIL]")
    await (search := page.get_by_placeholder("Title, code or tool").last).fill("q4 more")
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


async def test_after_an_answer_the_next_call_starts_at_its_top(page, agent):
    code = "tools.fx.mirror.map([{'first': n, 'rows': list(range(300))} for n in (1, 2)], return_exceptions=True)"
    async with meanwhile(agent, code) as answers:
        await expect(cards := page.locator(".kg-Approval")).to_have_count(2)
        await cards.first.get_by_role("button", name="Approve").dblclick(delay=60)
        await expect(page.locator(".kg-Approvals [role=status]")).to_contain_text(re.compile("Approved at .*fx.mirror"))
        await expect(cards).to_have_count(1)
        await expect(cards.locator(".kg-Link")).to_be_in_viewport()  # between its tool and its first arguments
        await expect(cards.get_by_role("button", name="Approve")).not_to_be_in_viewport()
        await cards.get_by_role("button", name="Deny").click()
    assert answers[0].text.count("declined") == 1


async def test_more_than_twenty_calls_wait_and_are_answered_from_the_keyboard(page, agent):
    code = """
        import asyncio
        done = await asyncio.gather(*(tools.fx.mirror.aio(n=n) for n in range(23)), return_exceptions=True)
        sum(isinstance(each, dict) for each in done)
    """
    async with meanwhile(agent, code) as answers:
        approvals, cards = page.locator(".kg-Approvals"), page.locator(".kg-Approval")
        await expect(approvals).to_contain_text("3 more come after these")
        await expect(cards).to_have_count(20)
        await expect(deny := cards.first.get_by_role("button", name="Deny")).to_be_enabled()
        await deny.press("Enter")
        await page.keyboard.press("Enter")
        await expect(approvals).to_contain_text("Approvals (22)")
        await tab_to(cards.first.get_by_role("checkbox"))
        await page.keyboard.press("Space")
        await expect(approve := cards.first.get_by_role("button", name="Approve")).to_be_enabled()
        await tab_to(approve)
        await page.keyboard.press("Enter")
    assert answers[0].text == "22"


async def test_a_hidden_tab_with_throttled_timers_still_announces_a_call(page, agent):
    """The page's timers fire only when the test lets a minute pass."""
    await page.evaluate("""() => {
        const [set, clear, held] = [setTimeout.bind(window), clearTimeout.bind(window), new Map()];
        let last = 0;
        const setHidden = (value) => {
            Object.defineProperty(document, 'hidden', { value, configurable: true });
            document.dispatchEvent(new Event('visibilitychange'));
        };
        window.setTimeout = (run) => (held.set(--last, run), last);
        window.clearTimeout = (id) => held.delete(id) || clear(id);
        window.passMinute = () => [...held].forEach(([id, run]) => held.delete(id) && run());
        window.showTab = () => {
            Object.assign(window, { setTimeout: set });
            setHidden(false);
        };
        setHidden(true);
    }""")

    async def is_announced():
        return "to approve" in await page.evaluate("passMinute(), document.title")

    try:
        async with meanwhile(agent, "tools.fx.mirror(n=1)") as answers:
            await eventually(is_announced)
            await page.evaluate("showTab()")
            await expect(row_of(page, agent)).to_contain_text("needs approval")  # with no wait for the next minute
            await page.evaluate("passMinute()")
            await page.locator(".kg-Approval").get_by_role("button", name="Approve").click()
    finally:
        await page.evaluate("showTab(), passMinute()")
    assert answers[0].text == "{'n': 1}"


async def test_a_double_click_interrupts_one_cell_and_makes_one_fork(page, agent, lab):
    view = await view_of(page, agent)
    waits = "import os, time\nwhile not os.path.exists('go'): time.sleep(0.02)"
    await agent.run(waits, wait=0, timeout=120)
    await agent.run(waits, wait=0, timeout=120)
    await expect(row := row_of(page, agent)).to_contain_text("running")
    await row.locator("[data-row]").focus()
    await expect(interrupt := row.get_by_role("button", name="Interrupt")).to_be_enabled()
    place = await interrupt.bounding_box()
    await interrupt.click()
    await expect(toast(page, "Interrupted cell 1.").last).to_be_visible()
    await expect(view.get_by_label("Cell 2")).to_have_attribute("data-status", "running")
    await interrupt.dispatch_event("click", {"detail": 2})  # the second half, as late as it could come
    async with lab.client() as client:
        assert (await client.post(f"sessions/{agent.session}/interrupt?cell=1")).json() is False
        await client.post(f"sessions/{agent.session}/upload?name=go")
    await expect(view.get_by_label("Cell 2")).to_have_attribute("data-status", "ok")

    await expect(interrupt).to_have_attribute("title", "Interrupt the running cell (no cell is running)")
    await row.locator("[data-row]").focus()
    assert (await interrupt.bounding_box())["x"] == place["x"]
    forks = []
    page.on("request", count := lambda request: request.url.split("?")[0].endswith("/fork") and forks.append(request))
    await row.get_by_role("button", name="Fork:").dblclick()
    await expect(page.locator(".kg-Row[aria-current=true]")).to_contain_text("hibernated · fork")
    page.remove_listener("request", count)
    assert len(forks) == 1


async def test_an_action_says_why_it_waits_and_the_palette_works_with_the_sidebar_hidden(page, agent):
    await (await view_of(page, agent)).get_by_text("Open as Notebook").click()
    await expect(last_editor(notebook_of(page, agent))).to_be_focused()
    await row_of(page, agent).click(button="right", position={"x": 40, "y": 10})
    await expect(page.get_by_role("menuitem", name="Erase Session (close it first)")).to_be_disabled()
    await page.keyboard.press("Escape")

    await page.get_by_role("tab", name="File Browser").click()
    async with meanwhile(agent, "import time; time.sleep(100)") as answers:
        await page.keyboard.press("Control+Shift+C")
        await page.keyboard.type("gateway interrupt")
        await expect(item := page.locator("[data-command='kernel-gateway:interrupt']")).to_have_text(
            re.compile(r"^Interrupt(?! \()")
        )
        await page.keyboard.press("Escape")
        await page.get_by_role("tab", name="Kernel Gateway", exact=True).click()
        await row_of(page, agent).locator("[data-row]").focus()
        await row_of(page, agent).get_by_role("button", name="Fork:").click()
        await expect(toast(page, "once cell 1 has ended")).to_be_visible()
        await page.keyboard.press("Control+Shift+C")
        await page.keyboard.type("gateway interrupt")
        await item.click()
    assert answers[0].is_error
    await expect(page.locator(".kg-Row[aria-current=true]")).to_contain_text("hibernated · fork")


async def test_a_call_is_inserted_into_the_notebook_of_the_session_in_front(page, agent):
    await (await view_of(page, agent)).get_by_text("Open as Notebook").click()
    await expect(last_editor(other := notebook_of(page, agent))).to_be_focused()
    other = page.locator(f"#{await other.get_attribute('id')}")
    async with agent.new_session() as front:
        await view_of(page, front)
        await page.locator(".kg-Server", has_text="fx").click()
        await page.get_by_role("button", name="Insert a call to echo").click()
        await expect(last_editor(notebook_of(page, front))).to_contain_text("tools.fx.echo(")
        await expect(other).not_to_contain_text("tools.fx.echo(")


async def test_refused_and_failed_calls_have_their_reasons_in_both_languages(page, agent):
    await agent.fails("tools.fx.fail.raw(message='out of stock'); tools.fx.echo(text=float('nan'))")
    await agent.fails("const n: number = NaN; await tools.fx.echo({ text: n })", language="typescript")
    view = await view_of(page, agent)
    await expect(view.get_by_label("Cell 2").locator("footer")).to_contain_text("typescript")
    await expect(view.get_by_label("Cell 2").locator(".kg-Cell-source span", has_text="const")).to_be_visible()
    await view.get_by_role("tab", name="Tool Calls").click()
    rows = ["fx.fail.*out of stock.*error", "fx.echo.*no NaN or infinity.*invalid", "fx.echo.*no NaN or Inf.*invalid"]
    await expect(view.locator(".kg-Call summary")).to_have_text(list(map(re.compile, rows)))


async def test_a_slow_variable_hides_no_other_and_a_lost_one_is_named(page, agent, lab):
    await agent.ok("""
        import threading, time
        class Slow:
            def __repr__(self): time.sleep(100)
        class Stuck:
            def __repr__(self): return str(sum(range(10**13)))  # no signal is handled inside `sum`
        slow, stuck, plain, lock, rows = Slow(), [Stuck()], 'quick', threading.Lock(), (n for n in range(3))
    """)
    async with lab.client() as client:
        fork, _ = (await client.post(f"sessions/{agent.session}/fork")).json()
    view = await view_of(page, replace(agent, session=fork), "Variables")
    await view.get_by_role("button", name="Wake").click()
    await expect(view.get_by_role("row", name="plain")).to_contain_text("'quick'")
    await expect(view.get_by_role("row", name="too slow to show")).to_contain_text(["slowSlow", "stucklist"])
    await expect(view).to_contain_text("could not be kept when the session was saved: lock, rows.")


async def test_a_plot_is_shown_where_it_was_made(page, agent):
    await agent.ok(f"""
        import base64
        from IPython.display import Image
        print("before"); display(Image(base64.b64decode({PNG!r}))); print("after")
    """)
    outputs = (await view_of(page, agent)).locator(".jp-OutputArea-output")
    await expect(outputs).to_have_text(["before", "", "after"])
    await expect(outputs.nth(1).locator("img")).to_be_visible()


async def test_files_go_in_and_come_out_while_a_cell_runs(page, agent):
    await agent.ok("for name in ('stays.txt', 'goes.txt', 'report.txt'): open(name, 'w').write(name)")
    await agent.ok("deliver('report.txt')")
    view = await view_of(page, agent, "Files")
    await expect(view.get_by_role("button", name="goes.txt")).to_be_visible()
    code = """
        import os, time
        os.remove('goes.txt'); print('removed', flush=True)
        while not os.path.exists('dropped.txt'): time.sleep(0.02)
        len(open('in é.bin', 'rb').read())
    """
    async with meanwhile(agent, code) as answers, operator(agent.folder) as control:

        async def is_removed():
            return "removed" in str([cell.outputs for cell in (await control.cells(agent.session)).items])

        await eventually(is_removed)
        await view.get_by_role("button", name="goes.txt").click()
        await dismiss_dialog(page, re.compile("goes.txt was not downloaded.*could not be read"))

        held = []
        await page.route("**/download?*", lambda route: held.append(route))
        async with page.expect_download() as started:
            await view.get_by_role("button", name="stays.txt").dblclick()
            await expect(toast(page, "Downloading stays.txt")).to_be_visible()
            await until(lambda: held)
            await page.unroute("**/download?*")
        assert (len(held), (await (await started.value).path()).read_text()) == (1, "stays.txt")

        async with page.expect_file_chooser() as chooser:
            await view.get_by_role("button", name="Upload").press("Enter")
        await (await chooser.value).set_files(
            {"name": "in é.bin", "mimeType": "a/b", "buffer": bytes(range(256)) * 999}
        )
        await expect(toast(page, "Uploaded in é.bin")).to_be_visible()
        data = await page.evaluate_handle("d = new DataTransfer(), d.items.add(new File(['a'], 'dropped.txt')), d")
        await view.locator(".kg-Files").dispatch_event("drop", {"dataTransfer": data})
    assert answers[0].text.endswith(str(256 * 999))

    await agent.manage("close")
    async with page.expect_download() as started:
        await view.get_by_label("Delivered files").get_by_role("button", name="report.txt").click()
    assert (await (await started.value).path()).read_text() == "report.txt"
    next(agent.folder.glob("outbox/**/report.txt")).unlink()
    await expect(view.get_by_label("Delivered files")).to_contain_text("moved, changed or deleted")


async def test_real_values_show_only_while_the_switch_is_on_and_are_never_stored(page, agent, lab):
    await agent.ok("who = tools.fx.echo(text='bea@' + 'example.com'); open(who, 'w').close()")
    await agent.ok("print('http://127.0.0.1:1/', who, sep='?')")
    view = await view_of(page, agent)
    await expect(output := view.locator(".kg-Cell-outputs")).to_contain_text("[EMAIL_1]")
    await (switch := view.get_by_role("switch", name="Show real values")).press("Space")
    await expect(output).to_contain_text("bea@example.com")
    await expect(output.locator("a")).to_have_count(0)
    for tab in ("Tool Calls", "Variables", "Files"):
        await view.get_by_role("tab", name=tab).click()
        await expect(view.locator(".kg-View:visible")).to_contain_text("bea@example.com")

    await view.get_by_text("Open as Notebook").click()
    await expect(notebook_of(page, agent)).to_contain_text("[EMAIL_1]")
    await view_of(page, agent)
    await switch.uncheck()
    await expect(view).not_to_contain_text("bea@example")  # in its hidden tabs too
    assert "bea@example" not in await page.evaluate("JSON.stringify([localStorage, sessionStorage, document.cookie])")
    assert not [file for file in lab.folder.rglob("*") if file.is_file() and b"bea@example" in file.read_bytes()]


async def test_at_800_pixels_nothing_overflows_and_whatever_is_cut_has_a_tooltip(page, agent):
    await agent.ok(f"# {'A long title. ' * 5}\n{'long' * 20} = tools.fx.echo(text='x' * 200); open('f' * 200, 'w')")
    view = await view_of(page, agent)
    await page.set_viewport_size({"width": 800, "height": 800})
    cut = """(nodes) => nodes
        .filter((node) => getComputedStyle(node).textOverflow === 'ellipsis' && node.scrollWidth > node.clientWidth)
        .map((node) => node.matches('[title], :has([title])') ? 'has a tooltip' : node.outerHTML)"""
    try:
        for tab, text in (("Tool Calls", "xxx"), ("Variables", "longlong"), ("Files", "fff")):
            await view.get_by_role("tab", name=tab).click()
            await expect(shown := view.locator(".kg-View:visible")).to_contain_text(text)
            parts = shown.locator("*").or_(view.locator(".kg-Header *")).or_(row_of(page, agent).locator("*"))
            assert set(await parts.evaluate_all(cut)) == {"has a tooltip"}
        for control in (view.get_by_role("button", name="Close the session"), view.get_by_role("switch")):
            await expect(control).to_be_in_viewport(ratio=1)
        assert await view.locator(".kg-Header").evaluate("(node) => node.scrollWidth <= node.clientWidth")
    finally:
        await page.set_viewport_size({"width": 1280, "height": 800})


async def test_a_masked_table_is_a_table_whose_real_values_stay_text(page, agent):
    rows = [{"first_name": "<b>Ann</b> & co", "email": "ann@example.com", "note": SCRIPT, "owed": 12}]
    await agent.ok("import pandas as pd; pd.DataFrame(tools.fx.echo(text=rows))", context={"rows": json.dumps(rows)})
    view = await view_of(page, agent)
    table = view.locator(".kg-Cell-outputs table")
    await expect(table.locator("thead th")).to_have_text(["", *rows[0]])
    cells = table.locator("tbody tr > *")
    await expect(cells).to_have_text(["0", re.compile(r"\[\w+_1\]"), "[EMAIL_1]", re.compile("^<script>"), "12"])
    await view.get_by_role("switch").check()
    await expect(cells).to_have_text(["0", "<b>Ann</b> & co", "ann@example.com", re.compile("^<script>"), "12"])
    await expect(table.locator("b, script, img")).to_have_count(0)


async def test_showing_real_values_is_in_the_audit_log_even_after_closing(page, agent):
    await agent.ok("print(tools.fx.echo(text='cy@' + 'example.com'))")
    view = await view_of(page, agent)
    for shown in (1, 2):
        await view.get_by_role("switch").check()
        await expect(view.locator(".kg-Cell-outputs")).to_contain_text("cy@example.com")
        await view.get_by_role("switch").uncheck()
        log = (await agent.command("audit", "--session", agent.session)).stdout
        assert log.count('cell 1: reveal {"values":1} -> shown') == shown
        await agent.manage("close")
    await view.get_by_role("tab", name="Tool Calls").click()
    await expect(view.locator(".kg-Calls")).to_have_text(
        [re.compile("^Cell 1.*fx.echo"), re.compile("^By a person.*reveal.*reveal")]
    )


async def test_a_person_is_told_what_happened_and_not_what_the_model_should_do(page, agent):
    await agent.ok("import time")
    async with (
        operator(agent.folder) as control,
        control.execute(agent.session, CellRequest("1", author="person")) as running,
    ):
        [each async for each in running.answers(Progress)]
    answer = await agent.run("print('ann%40' + 'example.com'); open('a.txt', 'w'); deliver('a.txt'); np")
    for note in ("read_output has the output", "keeps the escapes", "Hint:", "to the user"):
        assert note in answer.notices
    assert "pass a longer" in (await agent.run("time.sleep(60)", timeout=0.1)).notices
    await agent.run("time.sleep(60)", wait=0)
    await expect((view := await view_of(page, agent)).get_by_label("Cell 5")).to_have_attribute(
        "data-status", "running"
    )
    await agent.manage("interrupt")
    await expect(view.locator(".kg-Cell-notices")).to_have_text(
        [
            "Delivered a.txt (0 bytes).",
            "Timeout: the cell was interrupted after 0.1 s. Variables are kept.",
            "The agent interrupted the cell.",
        ]
    )


async def test_a_call_that_was_asked_about_has_one_row(page, agent):
    view = await view_of(page, agent, "Tool Calls")
    rows = view.locator(".kg-Call summary")
    async with meanwhile(agent, "tools.fx.mirror(n=1); tools.fx.echo(text='a'); tools.fx.mirror(n=1)"):
        await expect(rows).to_have_text([re.compile('fx.mirror{"n":1}needs approval')])
        await page.locator(".kg-Approval").get_by_role("button", name="Approve").click()
        await expect(rows).to_have_count(3)
        await page.locator(".kg-Approval").get_by_role("button", name="Deny").click()
    expected = ['fx.mirror{"n":1}approved.*ok', 'fx.echo{"text":"a"}ok', 'fx.mirror{"n":1}declined']
    await expect(rows).to_have_text(list(map(re.compile, expected)))
    await expect(view.locator(".kg-Pager:visible")).to_contain_text("Calls 1\u20133 of 3")
    await rows.first.click()
    await expect(view.locator(".kg-Call pre").first).to_contain_text(re.compile(r"Approved after .* m?s\."))


async def test_a_fork_is_told_from_its_source_and_from_other_forks(page, agent):
    async with operator(agent.folder) as control:
        empty = replace(agent, session=await control.fork(agent.session))
        await agent.ok("# Prices")
        first, second = [replace(agent, session=await control.fork(agent.session)) for _ in range(2)]
        await expect(row_of(page, empty)).to_contain_text("fork · 0 cells")
        await expect((await view_of(page, empty)).locator(".kg-Header")).to_contain_text("a fork")
        await first.ok("1")
        for each, title in ((agent, "Prices"), (first, "Fork of Prices"), (second, "Fork 2 of Prices")):
            await expect(row_of(page, each).locator(".kg-Row-name")).to_have_text(title)
        assert await control.rename(second.session, "") == "Fork 2 of Prices"


async def test_an_upload_passes_through_jupyter_without_filling_its_memory(page, agent, lab, tmp_path):
    def peak_mb():
        return int(re.search(r"VmHWM:\s*(\d+)", (process / "status").read_text())[1]) / 1024

    with (file := tmp_path / "large.bin").open("wb") as stream:
        stream.seek(150 * 2**20)
        stream.write(b"end")
    view, process = await view_of(page, agent, "Files"), Path(f"/proc/{lab.process.pid}")
    (process / "clear_refs").write_text("5")  # resets the peak
    before = peak_mb()
    await view.locator("input[type=file]").set_input_files(file)
    await expect(toast(page, "Uploaded large.bin")).to_be_visible(timeout=90_000)
    assert peak_mb() - before < 50
    assert await agent.ok("f = open('large.bin', 'rb'); f.seek(150 * 2**20); f.read()") == "b'end'"
