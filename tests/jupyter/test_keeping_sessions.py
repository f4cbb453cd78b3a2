"""A notebook has the same session after a restart, a reopening or a rename."""

import json
import re
import shutil
import uuid
from dataclasses import replace

import pytest

from kernel_gateway.journal.store import SessionStore
from kernel_gateway.jupyter.attach.memory import NotebookMemory, Origin
from tests.support.agent import served, write_config
from tests.support.index import running_index
from tests.support.person import notebook, operator

pytestmark = pytest.mark.anyio


@pytest.fixture
def index():
    with running_index() as index:
        yield index


def saved(path):
    path.write_text(json.dumps({"cells": [{"id": str(uuid.uuid4())}, {"id": "cell-1"}]}))
    return path


async def test_restarting_a_notebook_of_its_own_clears_only_the_variables(tmp_path, index):
    index.wheel("tiny")
    write_config(tmp_path, {"packages": index.settings})
    async with notebook(tmp_path) as person:
        missing = (await person.run("import tiny")).reply["evalue"]
        assert "%pip install" in missing and "`packages`" not in missing
        ran = await person.run("%pip install tiny")
        assert (ran.stream("stdout") + ran.stream("stderr")).count("Installed") == 1
        await person.run("x = 1; open('kept.txt', 'w').write('kept')")
        await person.run("import os; os._exit(1)")  # its restore is no news after the restart
        await person.restart()
        ran = await person.run("import tiny; 'x' in globals(), open('kept.txt').read()")
        assert ran.result == "(False, 'kept')" and ran.stream("stderr") == ""


async def test_a_notebook_stays_attached_when_restarted_or_reopened_until_the_session_is_gone(gateway, tmp_path):
    path = saved(tmp_path / "work.ipynb")
    async with gateway.new_session() as agent:
        await agent.ok("rate = 1; who = 'ann.lee@' + 'example.com'")
        async with notebook(gateway.folder, path) as person:
            await person.run(f"%attach {agent.session}\n%reveal")
            await person.restart()
            ran = await person.run("rate += 1; who")
            assert ran.result == "'[EMAIL_1]'" and f"still attached to {agent.session}" in ran.stream("stderr")
        async with notebook(gateway.folder, path) as person:
            await person.run("rate *= 10")
            assert (await agent.run("rate")).text == "20"
            async with operator(gateway.folder) as control:
                await control.erase(agent.session)
            await person.restart()
            assert "%detach" in (await person.run("rate = 10")).reply["evalue"]
            assert (await person.run("%detach\n'rate' in globals()")).result == "False"


async def test_restarting_keeps_the_variables_of_an_agent_that_joined_the_notebooks_own_session(gateway):
    async with notebook(gateway.folder) as person:
        await person.run("x = 1")
        handle = re.search(r"s_\w+", (await person.run("%attach")).stream("stdout"))[0]
        await gateway.run("y = x + 1", session=handle)
        await person.restart()
        ran = await person.run("y")
        assert ran.result == "2" and "variables were kept" in ran.stream("stderr")


def test_a_notebook_is_known_by_its_cells_and_not_only_by_its_name(tmp_path):
    store = SessionStore(tmp_path / "state", None)
    own, attached = store.create()[0], store.create()[0]

    def opened(path, cell_id=None):
        memory = NotebookMemory(store, Origin(uuid.uuid4().hex, path), cell_id)
        return memory, (memory.own, memory.attached)

    (untitled := tmp_path / "Untitled.ipynb").write_text('{"cells": []}')
    memory, _ = opened(untitled, first := str(uuid.uuid4()))
    memory.note_own(own), memory.note_attached(attached)
    (renamed := tmp_path / "sales.ipynb").write_text(json.dumps({"cells": [{"id": first}, {"id": "cell-1"}]}))
    assert opened(saved(untitled))[1] == opened(None)[1] == (None, None)
    assert opened(renamed)[1] == (own, attached)
    assert opened(shutil.copy(renamed, tmp_path / "copy.ipynb"))[1] == (None, attached)
    assert opened(renamed)[1] == (own, attached)


async def test_a_typed_password_stays_masked_in_a_later_gateway_and_is_not_among_the_stored_tokens(tmp_path):
    short, long = "süß\\pony7", "plain words that go on for a good while, and then some more"
    write_config(tmp_path, {})
    async with served(tmp_path) as agent, notebook(tmp_path) as person:
        handle = (await agent.run("from getpass import getpass")).meta["session"]
        await person.run(f"%attach {handle}\na, b = getpass(), getpass()", typed=[short, long])
    async with served(tmp_path) as agent:
        agent = replace(agent, session=handle)
        shown = [await agent.ok(code) for code in ("b[:40] + '...'", "a", "print(a)", "print(b)")]
        assert all(re.fullmatch(r"'?\[SECRET_\d+\]\.*'?\s*", each) for each in shown), shown
        assert await agent.ok("b[:12] + 'alone'") == "'plain words alone'"
        assert await agent.ok("len(a), len(b)") == str((len(short), len(long)))
    with SessionStore(tmp_path / "state", 1).folder(handle).read() as journal:
        stored = b"".join(journal.vault_chunks())
    assert stored and b"pony7" not in stored and b"then some more" not in stored
