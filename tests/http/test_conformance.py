"""The MCP project's own conformance suite, in both eras. Only npm, fetching it, reaches beyond this machine."""

import json
import shutil
import subprocess

import anyio
import pytest

from tests.support.service import MODERN, serving

pytestmark = [pytest.mark.anyio, pytest.mark.timeout(600)]

# The suite needs a newer Node than most systems have.
NPM_PACKAGES = ["@modelcontextprotocol/conformance@0.2.0-alpha.12", "node@22"]
# The other scenarios call tools that only the suite's own server has.
BOTH = ["tools-list", "server-sse-multiple-streams", "dns-rebinding-protection"]
SCENARIOS = {
    "2025-11-25": ["server-initialize", "server-session-lifecycle", "ping", *BOTH],
    MODERN: ["http-header-validation", *BOTH],
}


@pytest.fixture(scope="module")
def suite(tmp_path_factory):
    if not shutil.which("npm"):
        pytest.skip("npm is not installed")
    folder = tmp_path_factory.mktemp("npm")
    subprocess.run(["npm", "install", "--prefix", folder, "--no-audit", "--no-fund", *NPM_PACKAGES], check=True)
    return [folder / "node_modules/.bin" / name for name in ("node", "conformance")]


@pytest.fixture(scope="module")
async def service(anyio_backend, tmp_path_factory):
    async with serving(tmp_path_factory.mktemp("open"), flags=["--no-auth"]) as service:  # the suite sends no token
        yield service


@pytest.mark.parametrize(("version", "scenario"), [(era, each) for era in SCENARIOS for each in SCENARIOS[era]])
async def test_scenario(suite, service, tmp_path, version, scenario):
    options = ["--url", f"{service.url}/mcp", "--scenario", scenario, "--spec-version", version, "-o", tmp_path]
    done = await anyio.run_process([*suite, "server", *options], check=False, cwd=tmp_path)
    (report,) = tmp_path.rglob("checks.json")
    statuses = {check["status"] for check in json.loads(report.read_text())}
    assert done.returncode == 0 and {"SUCCESS"} <= statuses <= {"SUCCESS", "INFO"}, done.stdout.decode()
