"""What has to work inside."""

import os
from dataclasses import replace

import pytest

pytestmark = pytest.mark.anyio
SETTINGS = 5


async def test_files_in_the_workspace_and_temp_folder(agent):
    await agent.ok("""
        import os, pathlib, shutil, tarfile, tempfile
        pathlib.Path("a/b").mkdir(parents=True)
        pathlib.Path("a/b/run.sh").write_text("#!/bin/sh\\necho ran")
        os.chmod("a/b/run.sh", 0o750)
        os.utime("a/b/run.sh", (1000, 1000))
        os.symlink("b/run.sh", "a/link")
        with tempfile.TemporaryDirectory() as temp:
            shutil.copytree("a", f"{temp}/a", symlinks=True)
            shutil.move(f"{temp}/a", "moved")
        os.rename("moved/b/run.sh", "run.sh")
        shutil.copy2("run.sh", "copy.sh")
        shutil.rmtree("moved")
    """)
    copy = os.stat(await agent.workspace() / "copy.sh")
    assert (copy.st_mode & 0o777, copy.st_mtime) == (0o750, 1000)
    assert await agent.ok("!tar cf a.tar a && rm -r a && tar xf a.tar && cp -p a/link c && touch c && ./c") == "ran\n"


async def test_files_are_moved_linked_and_truncated_as_on_any_system(agent, setting):
    code = """
import os, tempfile
os.chdir(tempfile.mkdtemp(dir="."))
os.makedirs("a/deep"), os.mkdir("b"), os.mkdir("locked", 0o500), os.symlink("file", "a/link")
with open("a/file", "w") as file:
    file.write("contents")
a, b = os.open("a", os.O_RDONLY), os.open("b", os.O_PATH)
for step in [
    lambda: os.link("a/file", "b/second"),
    lambda: os.link("link", "followed", src_dir_fd=a, dst_dir_fd=b),
    lambda: os.link("a/link", "b/link", follow_symlinks=False),
    lambda: os.link("a/file", "b/second"),
    lambda: os.rename("a/deep/", os.path.abspath("b/deep")),
    lambda: os.rename("file", "deep/moved", src_dir_fd=a, dst_dir_fd=b),
    lambda: os.rename("b", "b/deep/itself"),
    lambda: os.rename("a/missing", "b/missing"),
    lambda: os.rename("b/second/", "a/second"),
    lambda: os.truncate("b/second", 4),
    lambda: os.truncate("b/second", -1),
    lambda: os.truncate("b", 0),
]:
    try:
        print(step())
    except OSError as error:
        print(type(error).__name__, error.errno)
print(sorted(os.listdir("b")), os.path.islink("b/link"), open("b/deep/moved").read(), os.stat("b/followed").st_nlink)
"""
    assert await agent.ok(code) == setting.unconfined(code, agent.folder).stdout
    for refused in ("os.rename('b/second', 'locked/in')", "os.chmod('b/second', 0o400); os.truncate('b/second', 0)"):
        assert "PermissionError" in await agent.fails(refused)
    assert "File too large" in await agent.fails("open('big', 'w').close(); os.truncate('big', 50 * 2**20)")


async def test_pandas_matplotlib_and_sqlite(agent):
    answer = await agent.run("""
        import sqlite3, matplotlib.pyplot as plt, pandas as pd
        with sqlite3.connect("data.db") as db:
            db.execute("pragma journal_mode=wal")
            pd.DataFrame({"k": list("aab"), "v": [1, 2, 4]}).to_sql("t", db)
            sums = pd.read_sql("select * from t", db).groupby("k").v.sum()
        sums.plot.bar(title="sums")
        print(sums.to_dict(), pd.Timestamp("2020-01-01", tz="Asia/Tokyo").utcoffset())
    """)
    assert answer.text == "{'a': 3, 'b': 4} 9:00:00\n"
    assert [image.mime_type for image in answer.images] == ["image/png"]


async def test_subprocesses_can_be_started_and_stopped(agent):
    text = await agent.ok("""
        import asyncio, os, signal, subprocess, sys
        print(subprocess.check_output([sys.executable, "-c", "import msgspec; print(6 * 7)"], text=True), end="")
        child = subprocess.Popen(["sleep", "60"], start_new_session=True)
        os.killpg(child.pid, signal.SIGTERM)
        try:
            subprocess.run(["sleep", "60"], timeout=0.05)
        except subprocess.TimeoutExpired:
            print(child.wait(), await (await asyncio.create_subprocess_exec("false")).wait())
    """)
    assert text == "42\n-15 1\n"


async def test_a_shell_forks_while_its_children_exit(agent):
    assert await agent.ok("!for i in $(seq 150); do : | : | : | : || echo failed; done; echo done") == "done\n"


async def test_multiprocessing(agent):
    text = await agent.ok("""
        import math, multiprocessing as mp
        from concurrent.futures import ProcessPoolExecutor
        from multiprocessing.shared_memory import SharedMemory
        def square(n):
            return n * n
        with mp.Pool(2) as pool, ProcessPoolExecutor(2) as executor:
            print(pool.map(square, range(4)), list(executor.map(square, range(3))))
        for method in ("spawn", "forkserver"):
            with mp.get_context(method).Pool(1) as pool:
                print(pool.apply(math.isqrt, (49,)))
        with mp.Manager() as manager:
            shared, value, block = manager.dict(), mp.Value("i"), SharedMemory(create=True, size=1)
            def work():
                shared["k"] = value.value = SharedMemory(block.name).size
                print("from a child")
            child = mp.Process(target=work)
            child.start()
            child.join()
            print(dict(shared), value.value)
            block.unlink()
    """)
    assert text == "[0, 1, 4, 9] [0, 1, 4]\n7\n7\nfrom a child\n{'k': 1} 1\n"


async def test_joblib_whose_workers_read_about_themselves(agent):
    text = await agent.ok("""
        import joblib, psutil
        def resident():
            return psutil.Process().memory_info().rss > 0
        joblib.cpu_count() > 0, joblib.Parallel(2)(joblib.delayed(resident)() for _ in range(2))
    """)
    assert text == "(True, [True, True])"


async def test_files_that_libraries_read_if_they_exist(agent):
    await agent.ok("""
        import mimetypes, os
        limits = ["cpu.max", "memory.max", "cpu/cpu.cfs_quota_us", "memory/memory.limit_in_bytes"]
        for path in "/proc/self/cgroup", *mimetypes.knownfiles, *(f"/sys/fs/cgroup/{name}" for name in limits):
            if os.path.exists(path):
                open(path).read()
    """)


async def test_git(agent):
    commit = "git -c user.name=a -c user.email=a commit -qm first"
    assert await agent.ok(f"!git init -q -b main && touch a && git add a && {commit} && git ls-files") == "a\n"


async def test_a_connection_waits_for_room_in_the_backlog(agent):
    text = await agent.ok("""
        import socket, threading, time
        server = socket.socket(socket.AF_UNIX)
        server.bind("s"), server.listen(1), server.settimeout(10)
        for _ in range(6):
            threading.Thread(target=socket.socket(socket.AF_UNIX).connect, args=["s"]).start()
        time.sleep(0.2)
        len([server.accept() for _ in range(6)])
    """)
    assert text == "6"


async def test_an_empty_path_names_no_file(agent):
    assert "FileNotFoundError" in await agent.fails("import os; os.chmod('', 0o500)")


async def test_a_failed_look_up_says_that_there_is_no_network(agent):
    code = "import socket; socket.getaddrinfo('a.invalid', 80, flags=socket.AI_NUMERICHOST)"  # asks no server
    assert "'a.invalid': the sandbox has no network" in await agent.fails(code)


async def test_a_save_runs_a_values_own_pickling_code_and_finds_unfinished_files(agent):
    await agent.ok("""
        import gzip, os
        open("source", "w").write("text")
        reading = os.dup2(os.open("source", os.O_RDONLY), 300)
        class Lazy:
            def __reduce__(self): return str, (os.read(reading, 9).decode(),)
        held, packed = [Lazy()], gzip.open("rows.gz", "wb")
    """)
    answer = await agent.manage("fork")
    assert "unreadable: rows.gz." in answer.notices
    fork = replace(agent, session=answer.meta["session"])
    assert (await fork.ok("held"), await agent.ok("os.read(reading, 9)")) == ("['text']", "b'text'")
    await fork.manage("close")
