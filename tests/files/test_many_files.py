"""A file costs the same however many came before it."""

import os
import time
from contextlib import suppress

import psutil
import pytest

from kernel_gateway.journal.received import ReceivedFiles
from kernel_gateway.kernel import inventory
from kernel_gateway.system.names import free_number, numbered
from kernel_gateway.wire.files import INCOMING_DRAFT
from tests.support.agent import until

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize("count", [0, 1, 2, 7, 8, 1000])
def test_the_next_number_is_found_in_a_few_looks(count):
    taken, looks = {numbered("a.tar.gz", n + 1) for n in range(count)}, []
    assert free_number("a.tar.gz", lambda name: looks.append(name) or name in taken) == count + 1
    assert len(looks) <= 21


async def test_each_delivery_under_one_name_is_told_its_own_path(agent, outbox):
    code = "import os; print(*[os.path.basename(deliver(b'%d' % n, 'a.txt')) for n in range(9)], sep='|', end='')"
    names = (await agent.ok(code)).split("|")
    assert names[-1] == "a (9).txt" and [(outbox / name).read_text() for name in names] == list("012345678")


async def test_the_kernel_that_moves_files_ends_when_no_more_come(agent, outbox):
    await agent.ok("open('a.txt', 'w').close()")
    before = set(agent.process.children(recursive=True))
    workspace = str(await agent.workspace())

    def movers():
        return [it for it in set(agent.process.children(recursive=True)) - before if _cwd(it) == workspace]

    await agent.ok("deliver('a.txt')")
    await until(lambda: not movers())
    assert "a (2).txt" in await agent.ok("deliver('a.txt')")


def _cwd(process):
    with suppress(psutil.Error):
        return process.cwd()


def test_the_oldest_copies_go_also_after_another_gateway_has_kept_some(tmp_path):
    ours, theirs = ReceivedFiles(tmp_path), ReceivedFiles(tmp_path)

    def keep(files, number):
        with files.draft() as draft:
            draft.write(b"0123456789"), draft.flush()
            os.utime(draft.name, (time.time() - 100 + number,) * 2)
            files.keep(str(number), draft, 30)
        return "".join(sorted(os.listdir(tmp_path)))

    assert [keep(ours, number) for number in range(5)] == ["0", "01", "012", "123", "234"]
    ours.forget()
    assert (keep(theirs, 5), keep(ours, 6)) == ("345", "456")


def test_a_workspaces_files_are_counted_at_every_depth(tmp_path):
    (tmp_path / "a/b").mkdir(parents=True)
    for path in ("top", "a/b/low", INCOMING_DRAFT, f"a/{INCOMING_DRAFT}"):
        (tmp_path / path).write_bytes(bytes(10_000))
    assert inventory.bytes_used(str(tmp_path)) == 30_000
