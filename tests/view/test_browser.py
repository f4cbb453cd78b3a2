"""The view in Chromium, behind the official app bridge, with a real client and gateway."""

import base64

import anyio
import pytest

from tests.support.service import serving, tokens
from tests.view.apps import APPS, FRAME, LOAD, audited, has_real_value
from tests.view.chat import CAPABILITIES, host_script, open_browser, open_chat

pytestmark = pytest.mark.anyio

HOSTILE = [
    "<script>window.ran = 1</script>",
    "<img src=x onerror='window.ran = 1'>",
    '"><a href="javascript:window.ran = 1">x</a>',
    "<link rel=stylesheet href=http://localhost:1/a.css>",
    "</pre><style>* { display: none }</style>",
]


@pytest.fixture(scope="module")
async def browser(anyio_backend):
    script = host_script()
    async with open_browser() as it:
        yield it, script


@pytest.fixture
async def chat(browser, agent):
    async with open_chat(*browser, agent) as it:
        yield it


def expect(locator):
    from playwright.async_api import expect

    return expect(locator)


def column(shown, number):
    return expect(shown(f"tbody td:nth-child({number})"))


async def drop(shown, name, size):
    make = "([name, size]) => { const it = new DataTransfer(); it.items.add(new File(['x'.repeat(size)], name)); return it }"  # noqa: E501
    files = {"dataTransfer": await shown.frame.evaluate_handle(make, [name, size])}
    await shown(".cell").dispatch_event("dragover", files)
    await expect(shown(".cell.dropping")).to_have_attribute("data-drop", "Drop to add to the workspace (up to 1.0 MB)")
    await shown(".cell").dispatch_event("drop", files)


@pytest.mark.parametrize("strips_meta", [False, True])
async def test_real_values_come_only_on_a_click(chat, strips_meta):
    chat.strips_meta = strips_meta
    shown = await chat.run(LOAD + FRAME)
    await column(shown, 3).to_have_text(["[EMAIL_1]", "[EMAIL_2]", "[EMAIL_3]"])
    await shown.button("1 tool call").click()
    await expect(shown(".calls .tool")).to_have_text("fx.mirror")
    assert not has_real_value([chat.calls, await shown.frame.content()]) and not has_real_value(shown.answer.result)

    await shown.button("Show real values").click()
    await column(shown, 2).to_have_text(["Zofia Marchetti", "Abel Okonkwo", "Mirela Lindqvist"])
    await shown.button("name").click()
    await column(shown, 3).to_have_text(["abel@example.com", "mirela@example.com", "zofia@example.com"])
    await shown.button("Hide real values").click()
    await expect(shown(".value")).to_have_count(0)
    assert not has_real_value(await shown.frame.content())
    assert await audited(chat.agent) == [("view:values", "shown")]


async def test_it_works_by_keyboard(chat):
    shown, keys = await chat.run(f"# Who owes most\n{LOAD}{FRAME}"), chat.page.keyboard

    async def tab_to(locator):
        for _ in range(12):
            await keys.press("Tab")
            if await locator.evaluate("(it) => it === document.activeElement"):
                return
        pytest.fail(f"Tab does not reach {locator}")

    await expect(shown("table")).to_be_visible()
    await expect(shown(".code")).to_have_count(0)
    await tab_to(shown.button("Who owes most"))
    await keys.press("Enter")
    await expect(shown(".code")).to_contain_text("pd.DataFrame(people)")
    await tab_to(shown.button("owes").last)
    for order in (["-20.00", "950.50", "4844.11"], ["4844.11", "950.50", "-20.00"], ["950.50", "4844.11", "-20.00"]):
        await keys.press("Space")
        await column(shown, 4).to_have_text(order)
    await tab_to(shown.button("Reveal text"))
    await keys.press("Enter")
    await tab_to(shown("textarea"))
    await keys.type("Ask [EMAIL_2].")
    await keys.press("Control+Enter")
    await expect(shown(".revealed")).to_contain_text("Ask abel@example.com")


async def test_hostile_text_is_drawn_as_text(chat):
    code = f"""# {HOSTILE[1]}
import pandas as pd
from IPython.display import HTML, SVG, Javascript
texts = {HOSTILE!r}
print(*texts, sep='\\n')
display(HTML(''.join(texts)), Javascript('window.ran = 1'), SVG('<svg onload="window.ran = 1"/>'))
display(pd.DataFrame({{texts[1]: texts[:3]}}))
tools.fx.mirror(**{{texts[1]: texts}})
open('a', 'w').close(); deliver('a', name=texts[1] + '\\u202e.txt')
raise ValueError(texts[1])"""
    shown = await chat.run(code)
    for button in (".fold", "footer button:has-text('tool call')", ".calls summary >> nth=0", "text=Reveal text"):
        await shown(button).click()
        await expect(shown(".cell :is(script, img, a, link, style, iframe)")).to_have_count(0)
    await shown("textarea").fill(HOSTILE[1])
    await shown.frame.get_by_role("button", name="Reveal", exact=True).click()
    for selector in (".title", ".code", "th >> nth=1", ".error", ".revealed"):
        await expect(shown(selector)).to_contain_text(HOSTILE[1])
    await expect(shown(".printed.text").first).to_contain_text("\n".join(HOSTILE))
    await column(shown, 2).to_have_text(HOSTILE[:3])
    await expect(shown(".files li")).to_contain_text("onerror")
    await expect(shown(".cell :is(script, img, a, link, style, iframe)")).to_have_count(0)


async def test_the_page_may_load_nothing(browser, view):
    page = await browser[0].new_page()
    await page.set_content(view.html)
    refusal = """(load) => new Promise((resolve) => {
        addEventListener('securitypolicyviolation', (it) => it.blockedURI.startsWith('http') && resolve(it.disposition));
        if (load === 'image') new Image().src = 'http://localhost:1/';
        else fetch('http://localhost:1/').catch(() => {});
    })"""  # noqa: E501
    assert [await page.evaluate(refusal, load) for load in ("image", "fetch")] == ["enforce", "enforce"]
    await page.close()


@pytest.mark.parametrize("wait", [0, 50], ids=["answered", "not answered yet"])
async def test_a_running_cell_shows_its_progress_and_stops(chat, wait):
    code = "import time\nprint('begun')\nprint(' 40%|##  | 2/5', end='', flush=True)\ntime.sleep(60)"
    shown = await chat.open(code, wait=wait, timeout=90)
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(shown.send)
        await expect(shown("[role=progressbar]")).to_have_attribute("aria-valuenow", "40")
        await expect(shown(".printed")).to_have_text("begun")
        await shown.button("Stop").click()
        await expect(shown(".status")).to_contain_text("Stopped")
        await expect(shown(".fold")).to_be_focused()
    rest = await chat.agent.call("read_output", wait=5) if wait == 0 else shown.answer
    assert "begun" in shown.answer.text + rest.text and "The user stopped" in rest.notices


async def test_stop_in_the_view_of_an_identical_call_stops_that_call(chat):
    code = "import time; print('begun', flush=True); time.sleep(60)"
    first = await chat.run(code, wait=0, timeout=90)
    await expect(first(".printed")).to_have_text("begun")
    second = await chat.open(code, wait=50, timeout=90)
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(second.send)
        await expect(second(".status")).to_have_text("Queued")
        await second.button("Stop").click()
    await expect(second(".status")).to_contain_text("Cancelled")
    await first.button("Stop").click()
    await expect(first(".status")).to_contain_text("Stopped")


async def test_formatted_numbers_sort_as_numbers(chat):
    ascending = [
        ["$-30.00", "$900.00", "$1,200.50", "$nan"],
        ["-$30", "-$4", "$900K", "$1.2M"],
        ["-30.00 €", "900.25 €", "900.5 €", "1,200.50 €"],
        ["-30,00 €", "900,25 €", "900,5 €", "1.200,50 €"],
        ["(1,200)", "(50)", "300", "1,000"],
        ["-12%", "-3%", "2.25%", "2.5%"],
        ["-10 days", "-1 days +23:00:00", "1 day", "10 days"],
        ["-3", "0.25", "0.5", "n/a"],
        ["10.5", "900", "1,200", "-"],
        ["-5", "-1", "2e3", "unknown"],
        ["item 2", "item 10", "other", "None"],
        ["2023-01-01 00:00:00.0", "2024-01-05 10:00:00.25", "2024-01-05 10:00:00.5", "NaT"],
    ]
    rows = [[f"c{n}" for n in range(len(ascending))], ["---"] * len(ascending)]
    rows += ([cells[place] for cells in ascending] for place in (2, 3, 0, 1))
    shown = await chat.run("\n".join(f"print('| {' | '.join(row)} |')" for row in rows))
    for number, cells in enumerate(ascending):
        await shown("th button").nth(number).click()
        await column(shown, number + 1).to_have_text(cells)
    await shown("th button").nth(9).dblclick()
    await column(shown, 10).to_have_text(["2e3", "-1", "-5", "unknown"])


async def test_a_value_with_escaped_letters_is_shown_without_its_mark(chat):
    shown = await chat.run("import json; print(json.dumps({'name': 'zeñábI ésoJ'[::-1]}))")
    await expect(shown(".printed")).to_contain_text(r"\u001a[NAME_")
    await shown.button("Show real values").click()
    await expect(shown(".printed")).to_have_text('{"name": "José Ibáñez"}')


async def test_a_delivered_file_is_downloaded_under_its_real_name(chat):
    code = LOAD + "open('a', 'wb').write(bytes(range(256)) * 3000); deliver('a', name=people[0]['name'] + '.bin')"
    shown = await chat.run(code)
    await expect(shown(".files li")).to_contain_text("768.0 kB")
    await shown.button("Download").click()
    await chat.page.wait_for_function("asked.length")
    ((content,),) = [each["contents"] for each in await chat.asked()]
    assert content["resource"]["uri"] == "file:///Zofia%20Marchetti.bin"
    assert base64.b64decode(content["resource"]["blob"]) == bytes(range(256)) * 3000

    chat.capabilities = {name: {} for name in CAPABILITIES if name != "downloadFile"}
    shown = await chat.run("deliver('a')")
    await shown.button("Download").click()
    await expect(shown(".message")).to_contain_text(f"already on your disk, at {chat.agent.folder}/outbox/a")


async def test_a_file_is_dropped_or_picked_and_the_model_is_told(chat):
    shown = await chat.run("print('a\\nb')")
    await expect(shown.button("Add a file")).to_be_visible()
    await drop(shown, "big.csv", 2**20 + 1)
    await expect(shown(".message.bad")).to_contain_text("big.csv was not added: the view takes files of up to 1.0 MB")
    await drop(shown, "q4.csv", 2**20)
    await expect(shown(".message")).to_contain_text("Added q4.csv")
    async with chat.page.expect_file_chooser() as chooser:
        await shown.button("Add a file").click()
    await (await chooser.value).set_files({"name": "empty.txt", "mimeType": "text/plain", "buffer": b""})
    await expect(shown(".message")).to_contain_text("Added empty.txt")
    answer = await chat.agent.run("import os; {name: os.path.getsize(name) for name in sorted(os.listdir())}")
    assert answer.text == "{'empty.txt': 0, 'q4.csv': 1048576}" and "The user put in" in answer.notices


async def test_a_trivial_cell_takes_one_line(chat):
    shown = await chat.run("1 + 1")
    await expect(shown(".brief")).to_have_text("2")
    await expect(chat.page.locator("iframe")).to_have_css("height", "30px")
    await expect(shown("button")).to_have_count(1)


async def test_it_follows_the_hosts_theme_and_fits_360_px(browser, agent):
    figure = "from PIL import Image\ndisplay(Image.new('RGB', (1200, 300)))\n"
    async with open_chat(*browser, agent, width=360) as chat:
        chat.context = {"theme": "dark"}
        shown = await chat.run(f"{LOAD}{figure}print('wide ' * 200)\n{FRAME}")
        for name in ("Show real values", "1 tool call", "people ="):
            await shown.button(name).click()
        await expect(shown(".calls .tool")).to_be_visible()
        assert await shown(".figure").evaluate("(it) => it.naturalWidth") == 1200
        right_edges = "(all) => all.map((it) => it.getBoundingClientRect().right)"
        assert max(await shown(".cell > *, .output > *, header *, footer *").evaluate_all(right_edges)) <= 360
        assert await shown.frame.evaluate("document.documentElement.scrollWidth") == 360

        await expect(shown(".cell")).to_have_css("background-color", "rgb(31, 32, 35)")
        change = "(bridge, context) => bridge.setHostContext(context)"
        await shown.bridge.evaluate(change, {"theme": "light"})
        await expect(shown(".cell")).to_have_css("background-color", "rgb(255, 255, 255)")
        await shown.bridge.evaluate(change, {"styles": {"variables": {"--color-background-primary": "#faf9f5"}}})
        await expect(shown(".cell")).to_have_css("background-color", "rgb(250, 249, 245)")


async def test_a_cell_whose_session_is_gone_is_shown_as_the_model_got_it(chat):
    code = "print('a\\nb')"
    other = await chat.agent.started()
    answer = await other.run(code)
    await other.manage("close")
    await (shown := await chat.open(code, session=other.session)).take(answer)
    await expect(shown(".printed")).to_have_text("a\nb")
    await expect(shown(".note")).to_contain_text("cannot be brought up to date")
    await expect(shown("footer button")).to_have_count(0)


async def test_over_http_a_host_that_cannot_save_files_opens_the_link(browser, tmp_path):
    async with (
        serving(tmp_path, {"http": {"tokens": tokens("alice")}}) as service,
        service.agent("alice", **APPS) as agent,
        open_chat(*browser, agent) as chat,
    ):
        chat.capabilities, chat.strips_meta = {"serverTools": {}, "openLinks": {}}, True
        shown = await chat.run("open('a.txt', 'w').close(); deliver('a.txt')")
        await shown.button("Download").click()
        await chat.page.wait_for_function("asked.length")
        assert await chat.asked() == [{"kind": "link", "url": shown.answer.text.strip("'")}]
