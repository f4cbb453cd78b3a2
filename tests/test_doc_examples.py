"""Every Python example in the README and the docs runs.

An example is an agent's cell, unless it starts with a magic (a person's notebook cell) or imports `kernel_gateway` (a
script). The cells of one page run in order, in one session. A `text` block straight after a cell is what
it prints.
"""

import os
import re
import sys
from pathlib import Path

import anyio
import pytest

from tests.support.agent import served
from tests.support.person import notebook
from tests.support.upstream import FIXTURE

pytestmark = pytest.mark.anyio

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# On these pages `crm` is the fixture server, which has `echo` and resources. On all others it is the demo's CRM.
FIXTURE_PAGES = {"discovery.md", "interface.md", "policy.md"}


def examples(page, kind):
    blocks = re.findall(r"^ *```python\n(.*?)^ *```", page.read_text(), re.DOTALL | re.MULTILINE)
    return [code for code in blocks if kind_of(code) == kind]


def kind_of(code):
    if code.startswith("%"):
        return "notebook"
    return "script" if re.search(r"^(from|import) kernel_gateway\b", code, re.MULTILINE) else "cell"


@pytest.fixture(scope="module")
async def demo_gateway(anyio_backend, tmp_path_factory):
    crm = {"command": sys.executable, "args": ["-m", "kernel_gateway.demo"]}
    async with served(tmp_path_factory.mktemp("demo"), {"servers": {"crm": crm}}) as agent:
        yield agent


@pytest.fixture(scope="module")
async def fixture_gateway(anyio_backend, tmp_path_factory):
    servers = {"crm": FIXTURE, "My Server": FIXTURE}
    async with served(tmp_path_factory.mktemp("fixture"), {"servers": servers}) as agent:
        yield agent


def test_the_examples_are_found():
    assert {page.name for page in PAGES if examples(page, "cell")} >= {"README.md", *FIXTURE_PAGES}
    assert {page.name for page in PAGES if examples(page, "notebook") or examples(page, "script")} == {"jupyter.md"}


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page, "cell")], ids=lambda page: page.name)
async def test_cells_run_and_print_what_the_page_shows(page, demo_gateway, fixture_gateway):
    gateway = fixture_gateway if page.name in FIXTURE_PAGES else demo_gateway
    printed = ""
    async with gateway.new_session() as agent:
        for code in examples(page, "cell"):
            for token in re.findall(r"\[[A-Z_]+_\d+\]", code):
                assert token in printed, "a token stands for a value only after the session has printed it"
            printed += (output := await agent.ok(code))
            if shown := re.search(re.escape(code) + r"```\s+```text\n(.*?)```", page.read_text(), re.DOTALL):
                assert output.strip() == shown[1].strip()


async def test_a_skill_from_the_docs_works_in_a_later_session(demo_gateway):
    async with demo_gateway.new_session() as agent:
        await agent.ok(examples(ROOT / "docs/skills.md", "cell")[0])
    async with demo_gateway.new_session() as agent:
        assert await agent.ok("sum(skills.owed_by_country(n=100).values()) > 0") == "True"


async def test_a_notebook_attaches_sees_a_variable_and_debugs(demo_gateway):
    cells = examples(ROOT / "docs/jupyter.md", "notebook")
    async with demo_gateway.new_session() as agent, notebook(agent.folder) as person:
        await agent.fails("rows = tools.crm.list_customers(); rows[0]['missing']")
        runs = [await person.run(re.sub(r"s_[0-9a-f]{32}", agent.session, code), typed=["q"]) for code in cells]
    assert {run.reply["status"] for run in runs} == {"ok"}, runs
    assert "[EMAIL_3]" in runs[0].result
    assert runs[-1].prompts == ["ipdb> "]


async def test_the_control_script_lists_sessions(demo_gateway):
    (script,) = examples(ROOT / "docs/jupyter.md", "script")
    environment = os.environ | {"KERNEL_GATEWAY_CONFIG": str(demo_gateway.folder / "config.toml")}
    async with demo_gateway.new_session() as agent:
        await agent.ok("1")
        done = await anyio.run_process([sys.executable, "-c", script], env=environment, check=False)
    assert done.returncode == 0, done.stderr.decode()
    assert re.search(rf"^{agent.session} \w+ 1$", done.stdout.decode(), re.MULTILINE)
