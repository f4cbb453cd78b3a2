"""A client that declares MCP Apps, and calls the view's tools as the view does."""

import json
import re
from dataclasses import dataclass

import anyio
from mcp.client.extension import advertise

from tests.support.agent import Agent, Answer
from tests.support.upstream import FIXTURE

EXTENSION = "io.modelcontextprotocol/ui"
APPS = {"extensions": [advertise(EXTENSION, {"mimeTypes": ["text/html;profile=mcp-app"]})]}

PEOPLE = [
    {"name": "Zofia Marchetti", "email": "zofia@example.com", "owes": 950.5},
    {"name": "Abel Okonkwo", "email": "abel@example.com", "owes": 4844.11},
    {"name": "Mirela Lindqvist", "email": "mirela@example.com", "owes": -20.0},
]
REAL = [word for person in PEOPLE for word in (*person["name"].split(), person["email"])]
# Written backwards, so that the code holds none of their values.
_BACKWARDS = json.dumps(PEOPLE)[::-1]
LOAD = f"import json\npeople = tools.fx.mirror(rows=json.loads({_BACKWARDS!r}[::-1]))['rows']\n"
FRAME = "import pandas as pd\npd.DataFrame(people)"


def settings(**more):
    return {"servers": {"fx": FIXTURE}, **more}


class RefusedError(Exception):
    pass


@dataclass(frozen=True)
class View:
    agent: Agent
    uri: str
    html: str

    @classmethod
    async def of(cls, agent):
        (tool,) = [tool for tool in (await agent.client.list_tools()).tools if tool.name == "execute_code"]
        uri = tool.meta["ui"]["resourceUri"]
        return cls(agent, uri, (await agent.client.read_resource(uri)).contents[0].text)

    @property
    def key(self):
        return re.search(r'data-key="(\w+)"', self.html)[1]

    async def call(self, tool, about=None, **arguments):
        """`about` is the model's answer for a cell."""
        address = {"session": about.meta["session"], "cell": about.meta["cell"]} if about else {}
        answer = Answer(await self.agent.client.call_tool(tool, {"key": self.key, **address, **arguments}))
        if answer.is_error:
            raise RefusedError(answer.text)
        return json.loads(answer.text)

    async def until(self, is_ready, about=None, **arguments):
        """Asks for a cell, as the view does while it runs, until it is as expected."""
        with anyio.fail_after(30):
            while not ((cell := await self.call("view_cell", about, **arguments)) and is_ready(cell)):
                await anyio.sleep(0.02)
        return cell


async def audited(agent):
    """The session's entries in the audit log, but for calls of the fixture server."""
    rows = map(json.loads, (await agent.command("audit", "--session", agent.session, "--json")).stdout.splitlines())
    return [(row["tool"], row["outcome"]) for row in rows if not row["tool"].startswith("fx.")]


async def tables_of(view, code, **arguments):
    answer = await view.agent.run(code, **arguments)
    assert not answer.is_error, answer
    cell = await view.call("view_cell", answer)
    assert not has_real_value(cell)
    return [part["table"] for part in cell["parts"] if part["kind"] == "table"]


def has_real_value(data):
    text = data.model_dump_json() if hasattr(data, "model_dump_json") else json.dumps(data)
    return any(word in text for word in REAL)
