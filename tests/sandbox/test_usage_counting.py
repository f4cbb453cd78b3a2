"""How the warden counts, under the quota of test_limits.py. These are slow, so they run once in each tier."""

import anyio
import pytest

from tests.support.processes import find_process

pytestmark = pytest.mark.anyio
SETTINGS = 2


async def test_memory_is_counted_over_all_processes(agent):
    answer = await agent.run("""
        import subprocess, sys
        code = "import time; held = b'x' * 120 * 2**20; time.sleep(1.5)"
        children = [subprocess.Popen([sys.executable, "-c", code]) for _ in range(4)]
        -9 in [child.wait() for child in children]
    """)
    assert (answer.text, answer.outcome) == ("True", ("ok", "kept"))
    assert "limits.memory_mb" in answer.notices


async def test_pages_that_forks_share_count_once(agent):
    answer = await agent.run("""
        import os, time
        held = b"x" * 120 * 2**20
        children = [os.fork() or os._exit(time.sleep(0.7) or 0) for _ in range(5)]
        [os.waitpid(child, 0)[1] for child in children]
    """)
    assert answer.text == "[0, 0, 0, 0, 0]" and "limit" not in answer.notices


async def test_starting_a_program_does_not_count_the_kernels_memory_twice(agent):
    await agent.ok("import subprocess; held = b'x' * 180 * 2**20\nfor _ in range(200): subprocess.run(['true'])")


async def test_a_flood_of_empty_files_ends_the_kernel_and_can_be_cleaned_up(agent):
    answer = await agent.run(
        "import os, time\nfor n in range(60_000): os.mkfifo(str(n)); n % 100 or time.sleep(n / 2e6)"
    )
    assert answer.outcome == ("died", "lost") and "limits.disk_mb" in answer.notices
    assert "File too large" in await agent.fails("open('0.txt', 'wb', 0).write(b'x')")
    await agent.ok("!find . -type p -delete")
    assert await agent.ok("open('0.txt', 'wb', 0).write(b'x')") == "1"


async def test_an_idle_session_is_not_measured_again_and_again(agent):
    await agent.ok("import os, subprocess; subprocess.Popen(['sleep', '57'])\nfor n in range(9000): os.mkfifo(str(n))")
    warden = find_process(agent, ["sleep", "57"]).parent().parent()
    with anyio.fail_after(20):
        while True:
            reads = warden.io_counters().read_count
            await anyio.sleep(1)
            if reads == warden.io_counters().read_count:
                break
