"""The panel in plain `jupyter lab`, as gateways come and go. The tests share one page, and run in this order."""

import json
import os
import re
import shlex
import signal
import time
from contextlib import AsyncExitStack
from dataclasses import replace
from urllib.parse import urlsplit

import pytest
from mcp import Client, StdioServerParameters
from playwright.async_api import expect

from kernel_gateway.journal import title
from kernel_gateway.journal.records import CellRequest, SessionHeader
from kernel_gateway.journal.store import SessionStore
from tests.lab.paint_server import PAINT
from tests.lab.screen import (
    dismiss_dialog,
    last_editor,
    meanwhile,
    notebook_of,
    row_of,
    run_in,
    tab_to,
    until_idle,
    view_of,
)
from tests.lab.server import AUTHORIZER, running_lab
from tests.support.agent import Agent, until, with_temp
from tests.support.service import serving, tokens
from tests.support.upstream import FIXTURE

pytestmark = pytest.mark.anyio


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Its config file has no servers, and leaves the state folder to the environment."""
    folder = tmp_path_factory.mktemp("home")
    (folder / "config.toml").write_text('search.ranking = "lexical"\n')
    (folder / "lab/config").mkdir(parents=True)
    (folder / "lab/config/jupyter_server_config.py").write_text(AUTHORIZER)
    return folder


@pytest.fixture(scope="module")
async def jupyter(anyio_backend, home):
    """Gives the first Jupyter server, and a function that ends it or starts it again."""
    env = {"KERNEL_GATEWAY_CONFIG": str(home / "config.toml"), "KERNEL_GATEWAY_STATE_DIR": str(home / "state")}
    async with AsyncExitStack() as stack:

        async def start(port=0):
            return await stack.enter_async_context(running_lab(home / "lab", None, env=env, port=port))

        yield await start(), stack.aclose, start


@pytest.fixture(scope="module")
def lab(jupyter):
    return jupyter[0]


@pytest.fixture(scope="module")
async def service(anyio_backend, home):
    """Another gateway on the same state folder, over HTTP, with other servers."""
    (folder := home / "service").mkdir()
    settings = {
        "state_dir": str(home / "state"),
        "servers": {"fx": FIXTURE},
        "policy": {"ask": ["fx.mirror"]},
        "http": {"tokens": tokens("alice", "bob"), "callers": {"bob": {"policy": {"deny": ["fx.echo"]}}}},
    }
    async with serving(folder, settings) as service:
        yield service


@pytest.fixture
async def alice(service):
    async with service.agent("alice") as agent:
        yield await agent.started()


def servers_of(page):
    return page.locator(".kg-Server .kg-Row-name")


async def test_a_server_that_is_added_after_connect_appears(page, home):
    await page.get_by_role("button", name="Connect").click()
    await expect(page.locator(".kg-Sidebar")).to_contain_text(f"[servers] in {home}/config.toml")
    with (home / "config.toml").open("a") as file:
        file.write(f"[servers.paint]\ncommand = {PAINT['command']!r}\nargs = {PAINT['args']!r}\n")
    await expect(page.locator(".kg-Server")).to_have_text([re.compile("paint.*1 tool")], timeout=90_000)


async def test_the_command_works_as_it_is_and_an_inserted_call_names_its_choices(page, tmp_path):
    program, *arguments = shlex.split(await page.locator(".kg-Notice pre").inner_text())
    environment = with_temp({"PATH": os.defpath, "HOME": str(tmp_path)})
    async with Client(StdioServerParameters(command=program, args=arguments, env=environment, cwd=tmp_path)) as client:
        agent = await Agent(client, tmp_path).started()
        await agent.ok("# Painting")
        await view_of(page, agent)
        await page.locator(".kg-Server", has_text="1 tool").click()
        await page.get_by_role("button", name="Insert a call to fill").click()
        notebook = notebook_of(page, agent)
        await expect(cell := last_editor(notebook)).to_contain_text(r"colour=...,  # 'red' | 'green\nraise SystemExit'")
        await expect(cell).to_be_focused()
        await page.keyboard.insert_text("'red'")
        await expect(cell).to_contain_text("colour='red',")
        await page.keyboard.press("Control+Enter")
        await expect(notebook).to_contain_text("put a value in place of `...` for size: {width: int}")


async def test_plain_jupyter_encrypts_the_traffic_of_the_attach_kernel_and_of_no_other(lab):
    async with lab.client() as client:
        for name, is_encrypted in (("kernel-gateway", True), ("python3", False)):
            kernel = (await client.post(f"{lab.url}api/kernels", json={"name": name})).json()["id"]
            connection = json.loads((lab.folder / f"runtime/kernel-{kernel}.json").read_text())
            await client.delete(f"{lab.url}api/kernels/{kernel}")
            assert ("curve_secretkey" in connection) == is_encrypted


async def test_the_tools_are_those_of_the_sessions_own_gateway_and_caller(page, lab, service, alice):
    await alice.ok("# Alice's")
    async with lab.client() as client, service.agent("bob") as bob:
        fork, _ = (await client.post(f"sessions/{alice.session}/fork")).json()
        await (bob := await bob.started()).ok("# Bob's")
    await expect(row_of(page, bob)).to_contain_text("bob")
    await view_of(page, replace(alice, session=fork))
    await expect(servers_of(page)).to_have_text(["fx"])
    await expect(row_of(page, replace(alice, session=fork))).to_contain_text("hibernated · fork · alice")

    await (search := page.locator("input[placeholder='Search tools']")).fill("echo mirror")
    await expect(echo := page.locator(".kg-Tool", has_text="fx.echo")).to_be_visible()
    await view_of(page, bob)
    await expect(page.locator(".kg-Sidebar")).to_contain_text("Tools · Bob's")
    assert await echo.count() == 0  # not even for a moment
    await expect(page.locator(".kg-Tool", has_text="fx.mirror")).to_be_visible()
    assert await echo.count() == 0
    await search.fill("")
    await page.locator(".kg-Row[data-kg-session]", has_text="Painting").locator("[data-row]").press("Enter")
    await expect(servers_of(page)).to_have_text(["paint"])

    await page.keyboard.press("Control+Shift+L")  # a launcher, so that no session is in front
    choice = page.get_by_role("combobox", name="Gateway")
    for name, server in (("service/config.toml", "fx"), ("no agent", "paint")):
        await choice.select_option(await choice.locator("option", has_text=name).first.get_attribute("value"))
        await expect(servers_of(page)).to_have_text([server])
    await page.locator(".kg-Server").click()
    await page.get_by_role("button", name="Insert a call to fill").click()
    await dismiss_dialog(page, "Bring a session or its notebook to the front")


async def test_a_gateway_that_does_not_answer_is_not_taken_for_gone(page, lab, service, alice):
    view, approvals = await view_of(page, alice), page.locator(".kg-Approvals")
    async with meanwhile(alice, "tools.fx.mirror(n=1)") as answers, lab.client() as client:
        await expect(approve := approvals.get_by_role("button", name="Approve")).to_be_enabled()
        await expect(approvals).to_contain_text("cell 1 · alice")
        held = []
        await page.route("**/approve?*", lambda route: held.append(route))  # so that the click cannot come too late
        await approve.click()
        await until(lambda: held)
        service.process.send_signal(signal.SIGSTOP)
        try:
            await page.unroute("**/approve?*")
            await expect(approvals).to_contain_text("The gateway does not answer; the outcome is unknown")
            await expect(approvals.get_by_role("alert")).to_contain_text(f"(process {service.process.pid})")
            await expect(row_of(page, alice)).to_contain_text("not answering")
            interrupt = view.get_by_role("button", name="Interrupt the running cell (its gateway does not answer)")
            await expect(interrupt).to_be_disabled()
            refusal = (await client.post(f"sessions/{alice.session}/interrupt")).json()["message"]
            assert "does not answer; nothing was done" in refusal
        finally:
            service.process.send_signal(signal.SIGCONT)
    assert answers[0].text == "{'n': 1}"
    await expect(approvals).to_contain_text("Tool Calls tab has the outcome")
    await expect(row_of(page, alice)).to_contain_text("idle")


async def test_one_session_is_found_among_200_and_an_erased_ones_tab_closes(page, home, alice):
    await alice.run("import time; time.sleep(100)", wait=0, timeout=120)
    store = SessionStore(home / "state", None)
    for n in range(200):
        handle, folder = store.create()
        with folder.read() as journal:
            journal.set_header(SessionHeader(handle, "local", time.time()))
            journal.begin_cell(1, CellRequest(f"# Report\nrevenue_of_{n}_shops = 1"), 0)
            journal.begin_entry(1, f"crm.list_{n}_deals", "{}")
            title.store(journal, f"Report {n}")
    rows = page.locator(".kg-Row[data-kg-session]")
    await expect(rows).to_have_count(200)
    await expect(rows.first).to_have_attribute("data-kg-session", alice.session)
    await alice.manage("interrupt")

    search = page.locator("input[placeholder='Title, code or tool']")
    await search.fill("list_17_deals")
    await expect(rows).to_have_text([re.compile("Report 17.*crm.list_17_deals")])
    await search.fill("report REVENUE_OF_199")
    await expect(rows).to_have_text([re.compile("Report 199.*revenue_of_199_shops = 1")])
    await tab_to(rows.locator("[data-row]"))
    await page.keyboard.press("Enter")
    await expect(view := page.locator(f"#kernel-gateway-{handle}")).to_contain_text("revenue_of_199")
    await search.fill("")

    async with page.expect_response(lambda it: "workspaces" in it.url and handle in (it.request.post_data or "")):
        await view.get_by_role("tab", name="Tool Calls").click()
        await page.keyboard.press("Control+Shift+L")
    await page.route("**/kernel-gateway/sessions?*", lambda route: route.abort())  # so that its tab is restored
    assert folder.take()
    folder.erase()
    await page.reload()
    await expect(view).to_have_count(1, timeout=90_000)
    await page.unroute("**/kernel-gateway/sessions?*")
    await expect(view).to_have_count(0)


async def test_without_the_execute_right_there_is_no_switch_and_no_action(page, alice):
    view = await view_of(page, alice, "Files")
    await expect(switch := view.get_by_role("switch")).not_to_be_checked()
    await page.set_extra_http_headers({"X-May": "read"})
    try:
        await expect(switch).to_have_count(0)
        for name in ("Fork", "Upload"):
            await expect(view.get_by_role("button", name=re.compile(f"{name}.*you may only watch"))).to_be_disabled()
    finally:
        await page.set_extra_http_headers({})


async def test_after_a_restart_of_jupyter_the_page_goes_on(page, jupyter, alice):
    lab, stop, start = jupyter
    view = await view_of(page, alice)
    await stop()
    await expect(view.locator(".kg-Banner")).to_contain_text("The Jupyter server does not answer")
    await expect(page.locator(".kg-Approvals")).to_contain_text("Cannot load")
    await start(urlsplit(lab.url).port)
    dialog = page.locator(".jp-Dialog")  # JupyterLab's own, about the lost server
    await page.add_locator_handler(dialog, lambda: page.keyboard.press("Escape"))
    await expect(page.locator(".kg-Approvals")).not_to_contain_text("Cannot load")
    async with meanwhile(alice, "print(tools.fx.mirror(n=6 * 7))"):
        await page.locator(".kg-Approval").get_by_role("button", name="Approve").click()
    await expect(view).to_contain_text("{'n': 42}")


async def test_a_notebook_is_still_attached_after_a_restart_of_jupyter(page, jupyter, alice):
    lab, stop, start = jupyter
    await alice.ok("rate = 111")
    await (await view_of(page, alice)).get_by_text("Open as Notebook").click()
    await expect(notebook := notebook_of(page, alice)).to_contain_text("Attached to")
    await until(lambda: "Attached to" in (lab.folder / f"root/{alice.session[:10]}.ipynb").read_text())
    await stop()
    await start(urlsplit(lab.url).port)
    await page.goto(f"{lab.url}lab/tree/{alice.session[:10]}.ipynb?reset", timeout=90_000)
    await expect(notebook).to_be_visible(timeout=90_000)
    await until_idle(notebook)
    await expect(page.locator("#jupyterlab-splash")).to_have_count(0)
    await last_editor(notebook).click()
    await run_in(notebook, "rate *= 7; rate")
    await expect(notebook).to_contain_text("777")
    assert (await alice.run("rate")).text == "777"
