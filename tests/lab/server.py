"""`kernel-gateway lab` on loopback, with folders of its own, and a browser on it."""

import json
import os
import shutil
import subprocess
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx2
import pytest

from tests.support.agent import COMMAND, until

ROOT = Path(__file__).parents[2]
TOKEN = "a-token-for-tests"

_OFFLINE = [
    "--LabApp.news_url=None",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager=readonly",
]
_QUIET = {
    "@jupyterlab/apputils-extension:notification": {"fetchNews": "false", "checkForUpdates": False},
    "@jupyterlab/extensionmanager-extension:plugin": {"enabled": False},
    "@jupyterlab/apputils-extension:themes": {"adaptive-theme": True},
}
AUTHORIZER = """
from jupyter_server.auth import Authorizer

class ByHeader(Authorizer):
    def is_authorized(self, handler, user, action, resource):
        return resource != "kernel_gateway" or action in handler.request.headers.get("X-May", "read execute").split()

c.ServerApp.authorizer_class = ByHeader
c.ServerApp.base_url = "/user/ann/"
"""
_CHROMIUM = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]


@dataclass(frozen=True)
class Lab:
    url: str
    folder: Path
    process: subprocess.Popen
    is_plain: bool

    def client(self, token=TOKEN):
        headers = {"Authorization": f"token {token}"} if token else {}
        return httpx2.AsyncClient(base_url=f"{self.url}kernel-gateway/", headers=headers, trust_env=False, timeout=60)

    @property
    def log(self):
        return (self.folder / "log").read_text()


@asynccontextmanager
async def running_lab(folder, config, *flags, command=COMMAND, env=None, port=0):
    """With no `config`, it is plain `jupyter lab`.

    An editable install keeps a copy of the bundle as it was then, so the checkout's own is put ahead of it.
    """
    for name in ("root", "runtime", "data", "config"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    if command == COMMAND:
        shutil.copytree(
            ROOT / "labextension/bundle", folder / "data/labextensions/mcp-kernel-gateway", dirs_exist_ok=True
        )
    for plugin, values in _QUIET.items():
        path = folder / "config/lab/user-settings" / f"{plugin.replace(':', '/')}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values))
    own = {f"JUPYTER_{name.upper()}_DIR": str(folder / name) for name in ("runtime", "data", "config")}
    own |= {"JUPYTER_PATH": str(folder / "data"), "JUPYTER_TOKEN": TOKEN, **(env or {})}
    arguments = ["--no-browser", "--allow-root", "--ip=127.0.0.1", f"--port={port}", *_OFFLINE, *flags]
    program = [command, "lab", "--config", config] if config else [Path(command).with_name("jupyter"), "lab"]
    with open(folder / "log", "w") as log:
        process = subprocess.Popen(
            [*program, *arguments],
            cwd=folder / "root",
            env=os.environ | own,
            stdin=subprocess.DEVNULL,
            stderr=log,
        )
    try:
        # Jupyter writes this file once it has written the one that holds its address.
        await until(lambda: process.poll() is not None or any(folder.glob("runtime/jpserver-*-open.html")), 170)
        assert process.poll() is None, (folder / "log").read_text()
        (info,) = folder.glob("runtime/jpserver-*.json")
        yield Lab(json.loads(info.read_text())["url"], folder, process, is_plain=not config)
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(30)
        process.kill()
        process.wait()


@asynccontextmanager
async def open_page(lab, **options):
    from playwright.async_api import async_playwright, expect

    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    expect.set_options(timeout=30_000)
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=program, args=_CHROMIUM)
        page = await browser.new_page(viewport={"width": 1280, "height": 800}, locale="en-US", **options)
        await page.goto(f"{lab.url}lab?token={TOKEN}", timeout=90_000)
        if lab.is_plain:
            await expect(page.locator(".jp-Launcher")).to_be_visible(timeout=90_000)
            await expect(page.locator(".kg-Sidebar")).to_be_hidden()
            await page.get_by_role("tab", name="Kernel Gateway", exact=True).click()
        await expect(page.locator(".kg-Sidebar")).to_be_visible(timeout=90_000)
        yield page
        await browser.close()
