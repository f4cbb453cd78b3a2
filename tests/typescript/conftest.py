from dataclasses import dataclass, fields

import pytest

from tests.support.agent import Agent


@dataclass(frozen=True)
class TypeScriptAgent(Agent):
    async def run(self, code, **arguments):
        return await super().run(code, **{"language": "typescript", **arguments})


@pytest.fixture
def typescript():
    return lambda agent: TypeScriptAgent(**{field.name: getattr(agent, field.name) for field in fields(Agent)})


@pytest.fixture
def ts(agent, typescript):
    """A new session, whose cells are TypeScript."""
    return typescript(agent)


@pytest.fixture
def shared(gateway, typescript):
    """The module's own session, for cells that do not mind what came before."""
    return typescript(gateway)
