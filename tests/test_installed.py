"""The product as users get it: in a clean venv outside the checkout, with real programs from npm.

Only pip, uv and npm, fetching packages, reach beyond this machine.
"""

import json
import os
import random
import re
import shutil
import sqlite3
import subprocess
import sys
import venv
import zipfile
from contextlib import closing
from pathlib import Path

import pytest
from faker import Faker
from mcp import Client, StdioServerParameters
from mcp_types import ElicitResult
from uv import find_uv_bin

from tests.lab.server import open_page, running_lab
from tests.support import installs
from tests.support.agent import Agent, served, with_temp, write_config
from tests.view.apps import APPS, View

ROOT = Path(__file__).parents[1]
NPM_PACKAGES = ["@modelcontextprotocol/server-filesystem@2026.8.31", "@modelcontextprotocol/inspector@2.19.0"]

pytestmark = [pytest.mark.anyio, pytest.mark.timeout(600)]


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, stdin=subprocess.DEVNULL, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as it is now, committed."""
    folder = tmp_path_factory.mktemp("repository")
    ignored = (ROOT / ".gitignore").read_text().replace("/", "").split()
    shutil.copytree(ROOT, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".git", *ignored))
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for arguments in (["init"], ["add", "."], [*identity, "commit", "-m", "test"]):
        run("git", *arguments, cwd=folder)
    return folder


def built(source, folder):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, source)
    (wheel,) = folder.glob("*.whl")
    return wheel


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    return built(repository, tmp_path_factory.mktemp("wheel"))


@pytest.fixture(scope="module")
def command(wheel, tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    venv.create(folder / "venv", symlinks=True)
    install = [find_uv_bin(), "pip", "install", "--link-mode", "copy", "--python", folder / "venv/bin/python"]
    run(*install, f"mcp-kernel-gateway[lab] @ {wheel.as_uri()}")
    return str(folder / "venv/bin/kernel-gateway")


@pytest.fixture(scope="module")
def npm_programs(tmp_path_factory):
    if not shutil.which("npm"):
        pytest.skip("npm is not installed")
    folder = tmp_path_factory.mktemp("npm")
    run("npm", "install", "--prefix", folder, "--ignore-scripts", "--no-audit", "--no-fund", *NPM_PACKAGES)
    return folder / "node_modules/.bin"


def test_an_install_from_git_has_the_same_files(wheel, repository, tmp_path):
    with zipfile.ZipFile(wheel) as expected, zipfile.ZipFile(built(f"git+file://{repository}", tmp_path)) as from_git:
        assert {it.filename: it.CRC for it in from_git.filelist} == {it.filename: it.CRC for it in expected.filelist}


@pytest.mark.parametrize("flags", [(), ("--no-sandbox",)])
def test_the_demo_runs(command, tmp_path, flags):
    assert "Sent to [EMAIL_1]" in run(command, "demo", *flags, cwd=tmp_path, env=with_temp({"HOME": str(tmp_path)}))
    assert "@example.com" in (tmp_path / "Downloads/Kernel Gateway/overdue.csv").read_text()


async def test_pandas_gets_the_engines_that_a_bare_install_lacks(command, tmp_path):
    code = """
        import io, pandas as pd
        df = pd.DataFrame({"item": ["a", "b"], "price": [1.5, 2.5]})
        df.to_excel("a.xlsx", index=False), df.to_parquet("a.parquet")
        html = io.StringIO(df.to_html(index=False))
        read = pd.read_excel("a.xlsx"), pd.read_parquet("a.parquet"), *pd.read_html(html)
        print(*map(df.equals, read), *df.item.astype("string[pyarrow]").str.upper(), "|" in df.to_markdown())
    """
    async with served(tmp_path, command=command, env=dict(os.environ)) as agent:
        answer = await agent.run(code)
    assert answer.text == "True True True A B True\n", answer
    assert all(f"Installed {name}==" in answer.notices for name in ("openpyxl", "pyarrow", "lxml", "tabulate"))


async def test_it_has_the_view(command, tmp_path):
    async with served(tmp_path, command=command, **APPS) as agent:
        assert (await View.of(agent)).html.startswith("<!doctype html>")


def test_the_package_is_marked_as_typed(command):
    assert list(Path(command).parents[1].glob("lib/*/site-packages/kernel_gateway/py.typed"))


async def test_lab_shows_the_panel_with_no_node(command, tmp_path):
    path = {"PATH": str(Path(command).parent)}
    config = write_config(tmp_path, {})
    async with running_lab(tmp_path, config, command=command, env=path) as lab, open_page(lab) as page:
        await page.get_by_text("No sessions yet").wait_for()
        await page.locator(".jp-LauncherCard", has_text="Kernel Gateway").first.wait_for()


@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_the_demos_job_against_the_filesystem_server(command, npm_programs, tmp_path, mode):
    (data := tmp_path / "data").mkdir()
    rows = [f"{n},person{n}@example.com,{n * 7919 % 10_007}" for n in range(10_000)]
    (data / "customers.csv").write_text("\n".join(["id,email,overdue", *rows]))
    _, email, most = max((row.split(",") for row in rows), key=lambda row: int(row[2]))
    servers = {"files": {"command": str(npm_programs / "mcp-server-filesystem"), "args": [str(data)]}}
    async with served(tmp_path, {"servers": servers}, command=command, mode=mode) as agent:
        assert "tools.files.read_text_file(path: str" in await agent.ok("print(tools.files)")
        fetch = """
            import csv
            rows = list(csv.DictReader(tools.files.read_text_file(path=f"{data}/customers.csv")["content"].split()))
            len(rows)
        """
        assert await agent.ok(fetch, context={"data": str(data)}) == "10000"
        look = "worst = max(rows, key=lambda row: int(row['overdue'])); print(worst['email'], worst['overdue'])"
        assert await agent.ok(look) == f"[EMAIL_1] {most}\n"
        await agent.ok("tools.files.write_file(path=f'{data}/reminder.txt', content='To: [EMAIL_1]')")
        assert "Error" in await agent.fails("open(f'{data}/customers.csv')")
    assert (data / "reminder.txt").read_text() == f"To: {email}"


_SEEDS = [
    r"""owner = {'last_name': 'O\'Connor', "first_name": "Siobhán", "address": "14 \"Old\" Mill Rd"}""",
    '# Write to "Wendlandt, Tobias" <tw@fern.example> or o\'neil+x@example.com, +44 20 7946 0958',
    "url: https://shop.example/?e=s%2Bshop%40example.org&to=a%41b@example.org&n=O&#39;Connor",
    json.dumps({"full_name": "Иван Müller", "phone": 4155550132, "password": 'Kq7"x9\\zzLmn2p'}),
    'template = "Dear [NAME_1], [EMAIL] EMAIL_1"  // ghp_abcdefgh12345678...',
]
_SEEDED_VALUES = re.compile("Connor|Siobh|Mill Rd|Wendlandt|fern.example|7946|40example|u0432|4155550132|zzLmn2p")


@pytest.mark.parametrize("pii", [{}, {"mode": "sealed", "reveal_to": ["files.*"]}], ids=["outputs", "sealed"])
async def test_reading_and_retyping_real_files_changes_no_byte(npm_programs, tmp_path, pii):
    chance = random.Random(0)
    (data := tmp_path / "data").mkdir()
    originals = _real_files([Path(json.__file__).parents[1], npm_programs.parent], chance)
    for number, text in enumerate(originals):
        lines = text.split("\n")
        for seed in _SEEDS:
            lines.insert(chance.randrange(len(lines)), seed)
        (data / str(number)).write_bytes("\n".join(lines).encode())
    servers = {"files": {"command": str(npm_programs / "mcp-server-filesystem"), "args": [str(data)]}}
    async with served(tmp_path, {"servers": servers, "pii": pii}) as agent:
        for number in range(len(originals)):
            read = f"text = tools.files.read_text_file(path='{data}/{number}')['content']"
            if number % 2 or re.search("[\r\x1b]", originals[number]):  # printing obeys these, as a terminal does
                literal = await agent.ok(f"{read}; text")
            else:
                literal = repr(await agent.ok(f"{read}; print(text, end='')"))
            assert not _SEEDED_VALUES.search(literal), literal
            await agent.ok(f"tools.files.write_file(path='{data}/copy', content={literal});")
            assert (data / "copy").read_bytes().decode() == (data / str(number)).read_bytes().decode()


def _real_files(folders, chance):
    """Returns 200 texts of source code, configuration and documentation."""
    texts = []
    for ending, count in {"py": 60, "js": 40, "ts": 40, "json": 30, "md": 20, "yml": 10}.items():
        paths = sorted(path for folder in folders for path in folder.rglob(f"*.{ending}") if path.is_file())
        paths = [path for path in paths if 300 < path.stat().st_size < 12_000]
        texts += [path.read_bytes().decode(errors="replace") for path in chance.sample(paths, count)]
    return texts


@pytest.mark.parametrize("era", ["legacy", "modern"])
def test_the_inspector_can_call_it(command, npm_programs, tmp_path, era):
    entry = {"command": command, "args": ["serve", "--config", str(write_config(tmp_path, {}))]}
    (client_config := tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": {"gateway": entry}}))
    printed = run(
        *(npm_programs / "mcp-inspector", "--cli", "--config", client_config, "--server", "gateway"),
        *("--protocol-era", era, "--method", "tools/call", "--tool-name", "execute_code"),
        *("--tool-arg", "code=print(6 * 7, 'ann@example.com')"),
    )
    assert json.loads(printed)["content"][0]["text"] == "42 [EMAIL_1]\n"


async def test_a_csv_and_a_database_become_a_workbook_with_real_names(command, tmp_path):
    (fake := Faker("en_US")).seed_instance(19)
    people = {number: (fake.unique.first_name(), fake.unique.last_name()) for number in range(1, 41)}
    with closing(sqlite3.connect(tmp_path / "shop.db")) as database, database:
        database.execute("CREATE TABLE customers (id, first_name, last_name)")
        database.executemany("INSERT INTO customers VALUES (?, ?, ?)", [(n, *name) for n, name in people.items()])
    (tmp_path / "owed.csv").write_text("id,owed\n" + "".join(f"{n},{n * 7 % 41}\n" for n in people), "utf-8-sig")
    program = installs.python("mcp-server-sqlite==2025.4.25", "mcp==1.30.0").with_name("mcp-server-sqlite")
    shop = {"command": str(program), "args": ["--db-path", str(tmp_path / "shop.db")]}
    (tmp_path / "client.json").write_text(json.dumps({"mcpServers": {"shop": shop}}))
    cells = [
        "import pandas as pd; owed = pd.read_csv(request_file('~/owed.csv')); owed.head()",
        "import ast; rows = ast.literal_eval(tools.shop.read_query(query='SELECT * FROM customers')); rows[:3]",
        """
        top = pd.DataFrame(rows).merge(owed).nlargest(5, 'owed')
        top = top.assign(who=top.first_name + ' ' + top.last_name)[['who', 'owed']]
        top
        """,
        """
        import matplotlib.pyplot as plt
        plt.rcParams['svg.fonttype'] = 'none'
        top.plot.barh(x='who'), plt.savefig('chart.svg'), deliver('chart.svg')
        plt.show()
        """,
        """
        from openpyxl.chart import BarChart, Reference
        with pd.ExcelWriter('report.xlsx') as book:
            top.to_excel(book, sheet_name='Owed', index=False)
            (chart := BarChart()).add_data(Reference(sheet := book.sheets['Owed'], 2, 2, 2, 6))
            chart.title = f'{top.who.iloc[0]} owes most'
            sheet.add_chart(chart)
        deliver('report.xlsx')
        """,
    ]

    async def approve(*_):
        return ElicitResult(action="accept", content={"approve": True})

    environment = os.environ | {"HOME": str(tmp_path)}
    serve = StdioServerParameters(command=command, args=["--servers", str(tmp_path / "client.json")], env=environment)
    async with Client(serve, elicitation_callback=approve) as client:
        answers = [await Agent(client, tmp_path).run(cell, wait=300) for cell in cells]
    assert not any(answer.is_error for answer in answers) and answers[3].images, answers
    received = " ".join(f"{answer.text} {answer.notices} {answer.meta}" for answer in answers)
    assert not set(re.findall(r"\w+", received)) & {part for name in people.values() for part in name}

    names = [" ".join(people[n]) for n in sorted(people, key=lambda n: -(n * 7 % 41))[:5]]
    with zipfile.ZipFile((outbox := tmp_path / "Downloads/Kernel Gateway") / "report.xlsx") as book:
        assert f"{names[0]} owes most" in book.read("xl/charts/chart1.xml").decode()
        sheets = "".join(book.read(part).decode() for part in book.namelist() if "chart" not in part)
    assert all(name in sheets and name in (outbox / "chart.svg").read_text() for name in names)
    pasted = run(command, "reveal", answers[2].text, env=environment)
    assert all(name in pasted for name in names)
