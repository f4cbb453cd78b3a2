"""What the broker puts on record, and when."""

from types import SimpleNamespace

import anyio
import msgspec
import pytest

from kernel_gateway.config.settings import Settings
from kernel_gateway.errors import CallError
from kernel_gateway.privacy.credentials import Credentials
from kernel_gateway.privacy.vault import Vault
from kernel_gateway.tools.broker import Broker
from kernel_gateway.tools.context import NO_CLIENT, CellCalls, Decision
from kernel_gateway.tools.extra_content import ExtraContent
from kernel_gateway.tools.result_shapes import Shapes
from kernel_gateway.wire.calls import KernelRequest
from tests.support.agent import until
from tests.support.upstream import FIXTURE

pytestmark = pytest.mark.anyio


@pytest.fixture(scope="module")
async def broker(anyio_backend, tmp_path_factory):
    policy = {"deny": ["*.get-row"], "ask": ["fx.mirror"], "validation": "strict", "max_calls_per_cell": 1}
    servers = {"fx": FIXTURE, "gone": {"command": "no-such-program"}}
    settings = Settings(state_dir=tmp_path_factory.mktemp("state"), servers=servers, policy=policy)
    async with Broker(settings, Credentials()).running() as broker:
        yield broker


class Cell:
    """A `CallContext` that keeps its audit entries in a list."""

    caller, person, language, client = "local", "local", "python", NO_CLIENT
    by_person, code = False, ""

    def __init__(self, broker):
        self.entries = []
        self.vault, self.shapes, self.calls = Vault(Settings().pii), Shapes(), CellCalls()
        self.extra_content = ExtraContent()
        self._broker = broker

    def begin_entry(self, tool, arguments, approval=None):
        self.entries.append(entry := [tool])
        return SimpleNamespace(number=len(self.entries), finish=lambda outcome, detail: entry.append(outcome))

    def is_approved(self, tool):
        return False

    async def approve(self, call):
        return Decision.of(approve=call.arguments["yes"])

    async def send(self, op, server, tool, arguments):
        call = KernelRequest(1, 1, op, server, tool, msgspec.Raw(msgspec.json.encode(arguments)))
        return await self._broker.answer(call, self)


@pytest.mark.parametrize(
    ("call", "entries"),
    [
        (("call", "fx", "import_", {}), "fx.import ok"),
        (("call", "fx", "fail", {}), "fx.fail error"),
        (("raw", "fx", "fail", {}), "fx.fail error"),
        (("call", "fx", "get-row", {}), "fx.get-row denied"),
        (("call", "gone", "get-row", {}), "gone.get-row denied"),
        (("call", "gone", "echo", {}), "gone.echo unavailable"),
        (("call", "fx", "nothing", {}), "fx.nothing invalid"),
        (("call", "fx", "echo", {"text": 1}), "fx.echo invalid"),
        (("call", "fx", "echo", [1]), "fx.echo invalid"),
        (("call", "fx", "mirror", {"yes": True}), "fx.mirror approved, fx.mirror ok"),
        (("call", "fx", "mirror", {"yes": False}), "fx.mirror declined"),
        (("list_resources", "fx", None, {}), "fx.resources/list ok"),
        (("read_resource", "fx", None, {"uri": "fx:none"}), "fx.resources/read error"),
        (("save_skill", None, "f", {"source": "def f(): pass"}), "skills.save ok"),
        (("save_skill", None, "f", {"source": 1}), "skills.save invalid"),
        (("remove_skill", None, "../f", {}), "skills.remove invalid"),
        (("describe", "fx", "echo", {}), ""),
        (("mask", None, None, {"texts": ["a"]}), ""),
        (("call", "fx", "die", {}), "fx.die unknown"),
    ],
)
async def test_each_request_is_on_record_with_its_outcome(broker, call, entries):
    await (cell := Cell(broker)).send(*call)
    assert ", ".join(map(" ".join, cell.entries)) == entries


async def test_nobody_is_asked_about_a_call_that_is_over_the_budget(broker):
    cell = Cell(broker)
    for _ in range(2):
        await cell.send("call", "fx", "mirror", {"yes": True})
    assert [outcome for _, outcome in cell.entries] == ["approved", "ok", "over_budget"]


async def test_a_call_is_on_record_while_it_runs_and_unknown_once_cancelled(broker):
    cell = Cell(broker)
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(cell.send, "call", "fx", "sleep", {"seconds": 100})
        await until(lambda: cell.entries == [["fx.sleep"]])
        tasks.cancel_scope.cancel()
    assert cell.entries == [["fx.sleep", "unknown"]]


async def test_a_call_that_cannot_be_recorded_is_not_made(broker, tmp_path):
    class Unrecorded(Cell):
        def begin_entry(self, tool, arguments, approval=None):
            raise CallError("the disk is full")

    reply = await Unrecorded(broker).send("call", "fx", "import", {"record": str(tmp_path / "calls")})
    assert "the disk is full" in reply.error and not (tmp_path / "calls").exists()
