"""The quota: 300 MB of memory, 24 processes and 40 MB of disk. Each cell stops by itself if a limit fails."""

import uuid

import anyio
import pytest
from mcp.shared.exceptions import MCPError

from tests.support.agent import is_running, until
from tests.support.processes import find_process

pytestmark = pytest.mark.anyio
SETTINGS = 4


async def test_a_kernel_that_takes_too_much_memory_is_killed(agent):
    answer = await agent.run("import time; held = [b'x' * 2**20 for _ in range(600)]; time.sleep(20)")
    assert answer.outcome == ("died", "lost")
    assert "limits.memory_mb = 300" in answer.notices
    assert await agent.ok("len(b'x' * 100 * 2**20)") == "104857600"


async def test_an_absurd_allocation_fails_and_keeps_the_variables(agent):
    answer = await agent.run("x = 1; untouched = bytes(2**33)")
    assert answer.text.endswith("MemoryError") and "limits.memory_mb" in answer.notices
    assert await agent.ok("x") == "1"


async def test_processes_are_limited_even_when_they_detach(agent):
    answer = await agent.run("""
        import subprocess
        for started in range(60):
            if subprocess.run("setsid sleep 20 &", shell=True, stderr=subprocess.DEVNULL).returncode:
                break
        started
    """)
    assert 20 <= int(answer.text) < 24
    assert "limits.processes = 24" in answer.notices


async def test_threads_are_limited(agent):
    answer = await agent.run("""
        import threading
        stop = threading.Event()
        try:
            for started in range(400):
                threading.Thread(target=stop.wait).start()
        finally:
            stop.set()
    """)
    assert "can't start new thread" in answer.text and "limits.processes" in answer.notices


async def test_one_file_cannot_pass_the_disk_limit(agent):
    answer = await agent.run("x = 1\nwith open('big', 'wb') as file: file.write(bytes(60 * 2**20))")
    assert answer.outcome == ("error", "kept") and "limits.disk_mb = 40" in answer.notices
    assert (await agent.workspace() / "big").stat().st_size <= 40 * 2**20


@pytest.mark.parametrize(
    "opener",
    [
        "open(str(number), 'wb')",
        "tempfile.TemporaryFile()",
        "os.makedirs('hidden', 0o300, exist_ok=True) or open(f'hidden/{number}', 'wb')",
    ],
)
async def test_many_files_stop_writes_until_some_are_deleted(agent, opener):
    answer = await agent.run(f"""
        import os, tempfile, time
        files = []
        for number in range(60):
            files.append({opener})
            os.write(files[-1].fileno(), bytes(5 * 2**20))
            time.sleep(0.02)
    """)
    assert "File too large" in answer.text and "limits.disk_mb" in answer.notices
    await agent.ok("for file in files: file.close()\n!rm -r ./* 2>/dev/null")
    assert await agent.ok("open('again', 'wb', 0).write(b'x')") == "1"


async def test_deep_and_locked_folders_are_counted_and_erased(gateway):
    async with gateway.new_session() as agent:
        workspace = await agent.workspace()
        answer = await agent.run("""
            import os, time
            for _ in range(1100):
                os.mkdir("d")
                os.chdir("d")
            for number in range(40):
                open(str(number), "wb", 0).write(bytes(5 * 2**20))
                time.sleep(0.05)
        """)
        assert "limits.disk_mb" in answer.notices
        await agent.ok("os.mkdir('locked'); os.mkdir('locked/in'); os.chmod('locked', 0)")
    assert not workspace.exists()


async def test_nothing_is_left_when_the_gateway_is_killed(setting, tmp_path_factory, own_temp):
    async with setting.serve(setting.folder(tmp_path_factory)) as agent:
        name = uuid.uuid4().hex
        await agent.ok(f"!touch $TMPDIR/{name}; (trap '' TERM HUP INT; setsid sleep 60 &)")
        (temp,) = own_temp.glob(f"kg-*/*/tmp/{name}")
        workspace, process = await agent.workspace(), agent.process

        async def run():
            with pytest.raises(MCPError):
                await agent.run("!touch started; sleep 60")

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(run)
            await until((workspace / "started").exists)
            descendants = process.children(recursive=True)
            assert "sleep" in [descendant.name() for descendant in descendants if is_running(descendant)]
            process.kill()
    await until(lambda: not any(map(is_running, descendants)))
    assert not temp.parents[2].exists()


async def test_shared_memory_counts_even_when_it_is_not_resident(agent):
    answer = await agent.run("""
        import mmap, time
        held = [mmap.mmap(-1, 10 * 2**20) for _ in range(50)]
        for block in held:
            block.write(bytes(len(block)))
            block.madvise(mmap.MADV_DONTNEED)
        time.sleep(5)
    """)
    assert answer.outcome == ("died", "lost") and "limits.memory_mb" in answer.notices


async def test_a_deleted_file_counts_while_it_is_mapped(agent):
    answer = await agent.run("""
        import ctypes, tempfile, time
        for _ in range(40):
            with tempfile.TemporaryFile(buffering=0) as file:
                file.write(bytes(5 * 2**20))
                ctypes.CDLL(None).mmap(None, ctypes.c_size_t(5 * 2**20), 1, 1, file.fileno(), ctypes.c_long(0))
            time.sleep(0.02)
    """)
    assert answer.is_error and "limits.disk_mb" in answer.notices


async def test_nothing_is_left_when_a_warden_is_killed(agent):
    await agent.ok("import subprocess; subprocess.Popen(['sh', '-c', 'setsid sleep 58; true'])")
    await until(lambda: find_process(agent, ["sleep", "58"]))
    sleeper = find_process(agent, ["sleep", "58"])
    sleeper.parents()[2].kill()
    await until(lambda: not is_running(sleeper))
