"""The parts of the panel, as a person finds them."""

import re
from contextlib import asynccontextmanager

import anyio
from playwright.async_api import expect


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


async def until_idle(notebook):
    """Waits for a notebook's kernel, whose indicator says idle before there is one."""
    await expect(notebook.get_by_role("button", name="Kernel Gateway", exact=True)).to_be_visible()
    await expect(notebook.locator(".jp-Notebook-ExecutionIndicator")).to_have_attribute("data-status", "idle")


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


def toast(page, text):
    return page.locator(".jp-toast-message", has_text=text)


async def dismiss_dialog(page, text):
    await expect(page.locator(".jp-Dialog")).to_contain_text(text)
    await page.keyboard.press("Escape")
    await expect(page.locator(".jp-Dialog")).to_have_count(0)


async def tab_to(target, key="Tab"):
    """Presses a key until that element has the focus."""
    await expect(target).to_be_visible()
    for _ in range(40):
        if await target.evaluate("(node) => node === document.activeElement"):
            return
        await target.page.keyboard.press(key)
    raise AssertionError(f"{key} does not reach {target}")
