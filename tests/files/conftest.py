import json
import shutil
from dataclasses import dataclass, field

import pytest
from mcp_types import ElicitResult

from tests.support.agent import served
from tests.support.upstream import FIXTURE


@dataclass
class Person:
    """Answers the client's questions. `before_answering` is something that happens while one is open."""

    approves: bool = True
    questions: list = field(default_factory=list)
    before_answering: object = None

    async def __call__(self, _context, params):
        self.questions.append(params)
        if self.before_answering:
            self.before_answering()
        return ElicitResult(action="accept", content={"approve": self.approves, "remember": True})


@pytest.fixture(scope="module")
def _person():
    return Person()


@pytest.fixture
def person(_person):
    _person.__init__()
    return _person


@pytest.fixture(scope="module")
async def gateway(anyio_backend, tmp_path_factory, _person):
    """A gateway whose user has the home folder `home`, beside its config."""
    (home := (folder := tmp_path_factory.mktemp("gateway")) / "home").mkdir()
    settings = {"servers": {"fx": FIXTURE}, "limits": {"disk_mb": 64}, "files": {"session_mb": 24}}
    async with served(folder, settings, env={"HOME": str(home)}, elicitation_callback=_person) as agent:
        yield agent


@pytest.fixture
def outbox(gateway):
    shutil.rmtree(gateway.folder / "outbox", ignore_errors=True)
    return gateway.folder / "outbox"


@pytest.fixture
def home(gateway):
    shutil.rmtree(gateway.folder / "home")
    (gateway.folder / "home").mkdir()
    return gateway.folder / "home"


async def audited(agent):
    """Returns the session's audit log, as each entry's tool and outcome."""
    lines = (await agent.command("audit", "--session", agent.session, "--json")).stdout.splitlines()
    return [(entry["tool"], entry["outcome"]) for entry in map(json.loads, lines)]
