"""Ways to put a session through a checkpoint."""

from contextlib import asynccontextmanager, suppress
from dataclasses import replace

CRASH = "import os; os._exit(3)"


async def crash_after_saving(agent):
    await agent.saved((await agent.run("")).meta["cell"])
    answer = await agent.run(CRASH)
    assert answer.outcome == ("died", "restored"), answer
    return answer


@asynccontextmanager
async def forked(agent):
    fork = replace(agent, session=(await agent.manage("fork")).meta["session"])
    yield fork
    await fork.manage("close")


def packs(agent):
    """The size of each of its checkpoint's files. The gateway erases unused ones at any time."""
    sizes = {}
    for path in agent.stored.glob("checkpoint-*"):
        with suppress(FileNotFoundError):
            sizes[path.name] = path.stat().st_size
    return sizes


async def assert_same_after_restoring(agent, setup, check, *, named="", **arguments):
    """`check` must print the same in the session, in a copy, and in a copy of that. The reply must name `named`."""
    await agent.ok(setup, **arguments)
    async with forked(agent) as first:
        notices = (await first.run("", **arguments)).notices
        said = notices.partition("after cell 1.")[2].partition("Caches,")[0].strip()
        assert said == named, notices
        async with forked(first) as second:
            expected = await agent.ok(check, **arguments)
            assert expected.strip()
            assert [await each.ok(check, **arguments) for each in (first, second)] == [expected] * 2
