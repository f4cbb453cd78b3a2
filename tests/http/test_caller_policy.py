"""A caller's own policy takes away from the gateway's, wherever tools can be seen or used."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernel_gateway.config.policy import Narrowing, Policy
from kernel_gateway.tools.policy import Rules
from tests.support.person import operator
from tests.support.service import ERAS

pytestmark = pytest.mark.anyio

IN_A_CELL = """
print(tools, dir(tools), tools.fx, dir(tools.fx), search_tools(), search_tools("the tool", limit=99))
print(resources.list())
"""


async def all_that_is_shown(agent):
    answers = [
        await agent.call("search_tools"),
        await agent.call("search_tools", query="environment tool", limit=99),
        await agent.call("search_tools", server="fx", detail="full"),
        await agent.call("search_tools", server="payrol"),
        await agent.call("describe_tools", names=["fx.environmen", "environmen", "payrol.echo", "echo"]),
        await agent.run(IN_A_CELL),
        await agent.run("tools.payrol.echo()"),
    ]
    listing = await agent.client.list_tools()
    return [listing.model_dump_json(), *(answer.result.model_dump_json() for answer in answers)]


@pytest.mark.parametrize("mode", ERAS)
async def test_what_a_caller_is_denied_is_hidden_from_it_alone(service, mode):
    async with service.agent("alice", mode) as alice, service.agent("narrow", mode) as narrow:
        for whole, part in zip(await all_that_is_shown(alice), await all_that_is_shown(narrow), strict=True):
            hidden = ("payroll", "environment", "fx:rows")
            assert any(name in whole for name in hidden) and not any(name in part for name in hidden), part


async def test_a_woken_session_hides_its_callers_denied_tools_before_its_first_cell(service):
    async with service.agent("narrow") as narrow, operator(service.folder) as control:
        await (source := await narrow.started()).ok("1")
        asleep = (await source.manage("fork")).meta["session"]
        matches = " ".join((await control.complete(asleep, "tools.fx.e", 10)).matches)
        assert "echo" in matches
        assert "environment" not in matches


async def test_a_listing_is_not_for_a_shared_cache(service):
    async with service.agent("alice") as alice:
        assert (await alice.client.list_tools()).cache_scope == "private"


@pytest.mark.parametrize(
    ("code", "refusal"),
    [
        ("call_tool('payroll', 'echo', {'text': 'a'})", "denied"),
        ("call_tool('fx', 'environment', {})", "denied"),
        ("tools.fx.environment.raw()", "denied"),
        ("resources.read('fx', 'fx:rows')", "denied"),
        ("resources.list('payroll')", "denied"),
        ("describe_tools('fx.environment')", "has no tool"),
        ("tools.fx.mirror()", "approval"),
        ("[tools.fx.echo(text='a') for _ in range(4)]", "budget of 3"),
    ],
)
async def test_a_callers_calls_follow_its_policy(service, code, refusal):
    async with service.agent("alice") as alice, service.agent("narrow") as narrow:
        await alice.ok(code)
        assert refusal in await narrow.fails(code)


async def test_a_callers_policy_grants_nothing(service):
    async with service.agent("eager") as eager:
        assert "denied" in await eager.fails("tools.fx.die()")
        assert "approval" in await eager.fails("tools.fx.keywords()")


async def test_metrics_name_every_server_so_a_narrowed_caller_needs_leave(service):
    for caller, status in (("narrow", 403), ("eager", 200), ("cells", 200)):
        async with service.http(caller) as http:
            assert (await http.get("/metrics")).status_code == status


PATTERNS = st.lists(st.sampled_from(["*", "a.*", "b.*", "*.x", "a.x", "a.y", "?.y", "b.x*"]), max_size=3).map(tuple)
LISTS = st.fixed_dictionaries({"allow": PATTERNS, "ask": PATTERNS, "deny": PATTERNS})


@given(LISTS, LISTS, st.sampled_from("ab"), st.sampled_from("xy"))
def test_the_stricter_of_two_verdicts_holds(outer, inner, server, tool):
    whole, own = Rules(Policy(**outer), server, server), Rules(Policy(**inner), server, server)
    narrowed = whole.narrowed(Narrowing(**inner))
    verdict = narrowed.verdict(tool, tool)
    assert verdict == max(whole.verdict(tool, tool), own.verdict(tool, tool), key=["allow", "ask", "deny"].index)
    assert verdict == "deny" or not (narrowed.denies_everything() or narrowed.forbids(tool, tool))
