"""One JupyterLab and one page for a module's tests. A module may bring its own `lab`."""

import pytest

from tests.lab.server import open_page, running_lab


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
