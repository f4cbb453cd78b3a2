"""Packages as a model meets them: imports, `%pip` and the `packages` argument, in real kernels."""

import re

import pytest

from tests.support.agent import served
from tests.support.index import NO_USER_SETTINGS

pytestmark = pytest.mark.anyio


@pytest.fixture(scope="module")
async def gateway(anyio_backend, tmp_path_factory, index):
    settings = {"packages": index.settings, "sandbox": {"preload": ["cloudpickle"]}}
    async with served(tmp_path_factory.mktemp("gateway"), settings, env=NO_USER_SETTINGS) as agent:
        yield agent


async def test_a_well_known_import_installs_and_the_cell_runs_once(index, agent):
    index.wheel("python-docx", "4.0", {"docx/__init__.py": "", "docx/element.py": "import sieve"}, ["sieve"])
    index.wheel("sieve")
    await agent.ok("runs = 0")
    answer = await agent.run("runs += 1\nfrom docx.element import sieve\nruns, sieve.VERSION")
    assert answer.text == "(1, '1.0')"
    assert "Installed python-docx==4.0, sieve==1.0." in answer.notices
    assert answer.meta["tool_calls"] == 0


@pytest.mark.parametrize(
    ("package", "module", "code"),
    [
        ("humanize", "humanize", "import importlib; importlib.import_module('humanize')"),
        ("emoji", "emoji", "__import__('emoji')"),
        ("toolz", "toolz", "open('mine.py', 'w').write('import toolz')\nimport mine"),
        ("ftfy", "ftfy", "def f():\n  import ftfy\nimport asyncio\nawait asyncio.to_thread(f)"),
        ("ruamel-yaml", "ruamel/yaml", "from ruamel import yaml"),
        ("google-cloud-storage", "google/cloud/storage", "from google.cloud import storage"),
    ],
)
async def test_every_way_that_own_code_imports(index, agent, package, module, code):
    index.wheel(package, files={f"{module}/__init__.py": ""})
    answer = await agent.run(code)
    assert not answer.is_error and f"Installed {package}==1.0." in answer.notices


async def test_a_skills_import_installs_in_the_session_that_uses_it(index, agent):
    index.wheel("pint")
    await agent.ok("def units():\n  import pint\n  return pint.VERSION\nskills.save(units)")
    async with agent.new_session() as other:
        assert await other.ok("skills.units()") == "'1.0'"


async def test_typescript_imports_follow_the_same_rules(index, agent):
    pytest.importorskip("deno")
    for name in ("zod", "zodd", "@jsr/std__csv"):
        index.npm(name)
    code = 'import { version as a } from "npm:zod"; import { version as b } from "jsr:@std/csv@^1"; console.log(a, b)'
    answer = await agent.run(code, language="typescript")
    assert answer.text == "1.0.0 1.0.0\n" and "npm:zod@1.0.0" in answer.notices
    assert "well-known" in await agent.fails('import "npm:zodd"', language="typescript")
    assert not index.asked_for("zodd")
    await agent.ok('import "npm:zodd"', language="typescript", packages=["npm:zodd"])


async def test_another_name_is_not_guessed_at(index, agent):
    index.wheel("reqeusts")
    text = await agent.fails("import reqeusts")
    assert "\nModuleNotFoundError: No module named 'reqeusts'." in text and "`packages`" in text
    assert await agent.ok("try: import reqeusts\nexcept ImportError as error: print(error.name)") == "reqeusts\n"
    assert not index.asked_for("reqeusts")
    assert await agent.ok("import reqeusts; reqeusts.VERSION", packages=["reqeusts"]) == "'1.0'"


async def test_a_librarys_optional_imports_and_mere_looks_install_nothing(index, agent):
    index.wheel("tabulate")
    library = (
        "try: import tabulate\nexcept ImportError: pass\n"
        "def table():\n  try: import tabulate\n  except ImportError: raise ImportError('Use pip for Tabulate.')"
        "\ndef fail(kind=ValueError): raise kind"
    )
    index.wheel("curious", files={"curious.py": library})
    code = """
        import contextlib, curious, importlib.util, pickle
        with contextlib.suppress(ImportError): importlib.util.find_spec("tabulate.part")
        with contextlib.suppress(ImportError): pickle.loads(b"ctabulate\\nVERSION\\n.")
        print(importlib.util.find_spec("tabulate"))
    """
    assert await agent.ok(code, packages=["curious"]) == "None\n"
    assert not index.asked_for("tabulate")
    answer = await agent.run("curious.table()")
    assert not answer.is_error and "reset" not in answer.notices
    for other_failure in ("1 / 0", "curious.fail(FileNotFoundError)"):
        assert "reset" not in (await agent.run(other_failure)).notices
    assert "looked for tabulate==1.0 before it was installed" in (await agent.run("curious.fail()")).notices


_ENGINES = """
import contextlib, importlib

def load(name, errors="raise"):
    try:
        return importlib.import_module(name)
    except ImportError as error:
        if errors == "raise":
            raise ImportError(f"Use pip to install {name}.") from error

def plain():
    from xlwt import VERSION

def first_of_two():
    for name in ("pyxlsb", "fastavro"):
        try:
            return load(name)
        except ImportError:
            pass
    raise ImportError("Tried pyxlsb and fastavro.")

def looks_first():
    if not load("mako", errors="ignore"):
        raise AttributeError("This requires Mako.")

def can_do_without():
    load("ujson", errors="ignore")
    with contextlib.suppress(ImportError):
        import ujson
    try:
        load("ujson")
    except Exception:
        return "done"
"""


async def test_what_a_librarys_call_cannot_do_without_is_installed_and_the_cell_runs_once(index, agent):
    index.wheel("engines", files={"engines.py": _ENGINES})
    for name in ("xlwt", "xlrd", "pyxlsb", "fastavro", "mako", "ujson", "obscure"):
        index.wheel(name)
    await agent.ok("import engines; runs = 0", packages=["engines"])
    needs = {"plain()": "xlwt", "load('xlrd')": "xlrd", "first_of_two()": "pyxlsb", "looks_first()": "mako"}
    for call, package in needs.items():
        answer = await agent.run(f"runs += 1; engines.{call}")
        assert not answer.is_error and answer.notices == f"Installed {package}==1.0.", answer
    assert await agent.ok("runs, engines.can_do_without()") == "(4, 'done')"
    assert "give its package in `packages`" in await agent.fails("engines.load('obscure')")
    assert not any(map(index.asked_for, ("fastavro", "ujson", "obscure")))


async def test_a_librarys_need_is_within_the_policy(index, tmp_path):
    index.wheel("engines", files={"engines.py": _ENGINES})
    index.wheel("cbor2")
    settings = {"packages": index.settings | {"allow": ["engines"]}}
    async with served(tmp_path, settings, env=NO_USER_SETTINGS) as agent:
        assert "packages.allow" in await agent.fails("import engines; engines.load('cbor2')", packages=["engines"])
    assert not index.asked_for("cbor2")


@pytest.mark.parametrize(
    "line",
    [
        "%pip install -q magic>=1",
        "%uv pip install 'magic >= 1'",
        "%uv add magic  # a comment",
        "!pip install -qU magic 2>&1 | tail -1",
        "import sys\n!{sys.executable} -m pip install magic > /dev/null",
        "import subprocess, sys; subprocess.check_call([sys.executable, '-m', 'pip', 'install', 'magic>=1'])",
        "import subprocess; print(subprocess.check_output('pip install magic', shell=True, text=True), end='')",
        "import os; os.system('python3 -m pip install -q magic')",
        "!echo magic > needs.txt\n!pip3 install -r needs.txt && true",
    ],
)
async def test_pip_goes_the_same_way(index, agent, line):
    index.wheel("magic")
    assert await agent.ok(f"{line}\nimport magic") == "Installed magic==1.0.\n"


async def test_another_environments_pip_is_left_alone(agent):
    code = """
        import os, subprocess
        os.mkdir("own"), os.symlink("/bin/echo", "own/python")
        subprocess.run(["own/python", "-m", "pip", "install", "."]), subprocess.run(["echo", "pip", "install", "a"]);
    """
    assert await agent.ok(code) == "-m pip install .\npip install a\n"


async def test_a_modules_name_stands_for_its_package_unless_it_has_a_version(index, agent):
    for name in ("sklearn", "scikit-learn", "json"):
        index.wheel(name, files={f"of_{name[:2]}.py": ""})
    assert "Installed scikit-learn==1.0." in (await agent.run("1", packages=["sklearn", "json"])).notices
    assert "Installed sklearn==1.0." in (await agent.run("1", packages=["sklearn==1.0"])).notices


async def test_a_typescript_cells_packages_are_npms(index, agent):
    pytest.importorskip("deno")
    for name in ("either", "other", "simpy"):
        index.npm(name)
        index.wheel(name)
    answer = await agent.run("1", language="typescript", packages=["either", "other@1", "simpy", "other==1.0"])
    installed = set(re.findall(r"\S+1\.0(?:\.0)?", answer.notices))
    assert installed == {"npm:either@1.0.0", "npm:other@1.0.0", "simpy==1.0", "other==1.0"}


async def test_require_installs_and_a_package_can_require_an_es_module(index, agent):
    pytest.importorskip("deno")
    index.npm("modern", files={"index.js": 'export { n } from "./part.js";', "part.js": "export const n = 7;"})
    old = {"files": {"index.js": 'exports.n = require("modern").n;'}, "type": "commonjs"}
    for name in ("jsdom", "papaparse"):
        index.npm(name, dependencies={"modern": "*"}, **old)
    assert await agent.ok('import { n } from "jsdom"; n', language="typescript") == "7"
    assert await agent.ok('if (!n) require("slip"); require("papaparse").n', language="typescript") == "7"
    assert 'packages=["npm:slip"]' in await agent.fails('require("slip")', language="typescript")
    assert not index.asked_for("slip")


async def test_pip_lists_upgrades_and_refuses(index, agent):
    index.wheel("moving", "1.0")
    await agent.ok("%pip install moving")
    index.wheel("moving", "2.0")
    assert await agent.ok("%pip install moving") == "Already installed.\n"
    await agent.ok("%pip install -U moving")
    assert await agent.ok("!pip list 2>/dev/null | grep moving") == "moving==2.0\n"
    assert "options are refused" in await agent.fails(f"%pip install -i {index.url} moving")
    assert "can only" in await agent.fails("%pip uninstall moving")


async def test_a_refused_argument_keeps_the_cell_from_running(agent):
    answer = await agent.run("ran = True", packages=["./local"])
    assert answer.is_error and "paths and options are refused" in answer.text
    assert "NameError" in await agent.fails("ran")


async def test_subprocesses_scripts_and_path_files_work(index, agent):
    files = {"tool.py": "def main(): print('ran')", "tool.pth": "inner", "inner/hidden.py": ""}
    index.wheel("tool", files=files, scripts="tool = tool:main")
    code = "import hidden\n!tool\n!python -c 'import tool; tool.main()'"
    assert await agent.ok(code, packages=["tool"]) == "ran\nran\n"


async def test_a_clash_with_a_loaded_version_is_reported_and_reset_ends_it(index, agent):
    index.wheel("twice", "1.0")
    index.wheel("twice", "2.0")
    assert "clash" not in (await agent.run("import twice", packages=["twice==1.0"])).notices
    answer = await agent.run("twice.VERSION", packages=["twice==2.0"])
    assert answer.text == "'1.0'" and "twice==2.0 installed" in answer.notices and '"reset"' in answer.notices
    await agent.manage("reset")
    answer = await agent.run("import twice; twice.VERSION")
    assert answer.text == "'2.0'" and "clash" not in answer.notices


async def test_a_clash_with_a_preloaded_version_is_reported(index, agent):
    index.wheel("cloudpickle", "0.1")
    answer = await agent.run("%pip install cloudpickle==0.1\n!python -c 'import cloudpickle as c; print(c.VERSION)'")
    assert answer.text.endswith("\n0.1\n") and "a reset will not help" in answer.notices
