"""A chat in real Chromium that shows the view, for a real MCP client."""

import json
import shutil
import subprocess
import textwrap
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support import installs
from tests.support.agent import Answer
from tests.view.apps import View

ROOT = Path(__file__).parents[2]
CAPABILITIES = {"serverTools": {}, "downloadFile": {}, "openLinks": {}, "message": {}, "updateModelContext": {}}

_CHROMIUM = [
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--no-proxy-server",
    "--disable-site-isolation-trials",  # a frame in a process of its own can miss a click just after it has grown
]


def host_script():
    package = json.loads((ROOT / "view/package.json").read_text())
    versions = package["dependencies"] | {"esbuild": package["devDependencies"]["esbuild"]}
    modules = installs.npm("--legacy-peer-deps", *(f"{name}@{version}" for name, version in versions.items()))
    source = Path(__file__).with_name("host.js").read_text()
    command = [modules / ".bin/esbuild", "--bundle", "--minify", "--log-level=error"]
    return subprocess.run(command, input=source, cwd=modules.parent, check=True, capture_output=True, text=True).stdout


@asynccontextmanager
async def open_browser():
    from playwright.async_api import async_playwright, expect

    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    expect.set_options(timeout=30_000)
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=program, args=_CHROMIUM)
        yield browser
        await browser.close()


@dataclass
class Shown:
    """One call of execute_code, and the frame of its view."""

    chat: "Chat"
    frame: object
    bridge: object
    arguments: dict
    answer: Answer | None = None

    def button(self, name):
        return self.frame.get_by_role("button", name=name)

    def __call__(self, selector):
        return self.frame.locator(selector)

    async def send(self):
        self.answer = await self.chat.agent.call("execute_code", **self.arguments)
        await self.take(self.answer)

    async def take(self, answer):
        result = _dumped(answer.result)
        if self.chat.strips_meta:
            result.pop("_meta", None)
        await self.bridge.evaluate("(bridge, result) => bridge.sendToolResult(result)", result)


class Chat:
    def __init__(self, page, agent, view):
        self.page, self.agent, self.view = page, agent, view
        self.calls = []  # of the views: the tool's name and its result
        self.strips_meta = False
        self.capabilities = CAPABILITIES
        self.context = {"theme": "light"}

    async def open(self, code, **arguments):
        """Shows the view of a cell that has not been sent yet."""
        shown = {"html": self.view.html, "capabilities": self.capabilities, "context": self.context}
        bridge = await self.page.evaluate_handle("(shown) => show(shown)", shown)
        session = {"session": self.agent.session} if self.agent.session else {}
        arguments = {"code": textwrap.dedent(code), **session, **arguments}
        await bridge.evaluate("(bridge, given) => bridge.sendToolInput({ arguments: given })", arguments)
        return Shown(self, self.page.frames[-1], bridge, arguments)

    async def run(self, code, **arguments):
        await (shown := await self.open(code, **arguments)).send()
        return shown

    async def asked(self):
        return await self.page.evaluate("asked")

    async def call_tool(self, name, arguments):
        result = _dumped(await self.agent.client.call_tool(name, arguments))
        self.calls.append((name, result))
        return {key: value for key, value in result.items() if key in ("content", "isError")}


@asynccontextmanager
async def open_chat(browser, script, agent, width=760, **options):
    """No view may throw, load anything, run a script from its data, or send the host anything for the model."""
    page = await browser.new_page(viewport={"width": width, "height": 900}, locale="en-US", **options)
    faults = []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda request: request.url.startswith("data:") or faults.append(request.url))
    page.on("console", lambda message: message.type in ("error", "warning") and faults.append(message.text))
    chat = Chat(page, agent, await View.of(agent))
    try:
        await page.expose_function("callTool", chat.call_tool)
        await page.set_content("<body style='margin: 0'><main>")
        await page.add_script_tag(content=script)
        yield chat
        assert [await frame.evaluate("window.ran") for frame in page.frames] == [None] * len(page.frames)
        assert {each["kind"] for each in await chat.asked()} <= {"download", "link"}
        assert not faults
    finally:
        await page.close()


def _dumped(result):
    return result.model_dump(mode="json", by_alias=True, exclude_none=True)
