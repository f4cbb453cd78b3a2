"""Shared host folders."""

import os
import socket
import stat
from contextlib import ExitStack

import pytest

from tests.support import machine
from tests.support.attempts import trying

pytestmark = pytest.mark.anyio
SETTINGS = 5


@pytest.fixture(scope="module")
def shares(setting, tmp_path_factory):
    folder = setting.folder(tmp_path_factory)
    for name in ("data/out", "work/sockets", "private", "moved"):
        (folder / name).mkdir(parents=True)
    for name in ("data/rows", "work/rows", "private/secret", "single", "diary", "moved/rows"):
        (folder / name).write_text(name)
    (folder / "data/empty").touch()
    os.mkfifo(folder / "data/pipe")
    for name in ("data", "work"):
        (folder / name / "outward").symlink_to(folder / "private/secret")
        (folder / name / "upward").symlink_to("../private")
        (folder / name / "inward").symlink_to(folder / name / "rows")
    (folder / "alias").symlink_to(folder / "data")
    with ExitStack() as stack:
        handle = os.open(folder, os.O_PATH)
        stack.callback(os.close, handle)
        for name in ("data/socket", "work/sockets/socket"):
            server = stack.enter_context(socket.socket(socket.AF_UNIX))
            server.bind(f"/proc/self/fd/{handle}/{name}")
            server.listen(100)
        machine.hand_over(folder, setting.user)
        yield folder


@pytest.fixture(scope="module")
async def gateway(anyio_backend, setting, shares):
    mounts = [{"source": str(shares / "alias")}, {"source": "single"}]
    mounts += [{"source": str(shares / name), "writable": True} for name in ("work", "data/out", "diary")]
    if setting.kind == "namespaces":
        mounts.append({"source": str(shares / "moved"), "target": "/mnt/else where"})
    async with setting.serve(shares, mounts=mounts) as agent:
        yield agent


async def test_mounts_can_be_read_in_both_languages_as_they_change(agent, shares):
    await agent.ok(f"import os; os.chdir({str(shares / 'alias')!r})")
    (shares / "data/late").write_text("late")
    names = [str(shares / name) for name in ("alias/rows", "data/inward", "single", "data/late")]
    texts = "data/rows data/rows single late\n"
    assert await agent.ok("print(*(open(name).read() for name in names))", context={"names": names}) == texts
    code = "console.log(...names.map((name) => Deno.readTextFileSync(name)))"
    assert await agent.ok(code, context={"names": names}, language="typescript") == texts


async def test_a_target_needs_namespaces(agent, setting, shares):
    if setting.kind == "namespaces":
        assert await agent.ok("open('/mnt/else where/rows').read()") == "'moved/rows'"
    await agent.fails(f"open({str(shares / 'moved/rows')!r})")


async def test_a_writable_mount_takes_ordinary_work(agent, shares):
    code = """
        import os, shutil
        os.makedirs("tree/deep"), open("tree/deep/file", "w").write("x"), os.utime("tree/deep/file", (5, 5))
        shutil.copytree("tree", f"{shares}/data/out/copy")
        shutil.move("tree", f"{shares}/work/tree")
        os.rename(f"{shares}/work/tree/deep/file", f"{shares}/work/tree/file")
        shutil.move(f"{shares}/work/tree/deep", "back")
        with open(f"{shares}/diary", "a") as log:
            log.write(" more")
    """
    await agent.ok(code, context={"shares": str(shares)})
    assert [(shares / name).stat().st_mtime for name in ("data/out/copy/deep/file", "work/tree/file")] == [5, 5]
    assert (shares / "diary").read_text() == "diary more"


async def test_files_and_pipes_open_for_writing_as_they_do_anywhere(agent):
    code = """
        import os, subprocess, tempfile, threading
        from pathlib import Path
        os.umask(0o027), os.symlink(target := tempfile.mktemp(), "link"), os.mkfifo("pipe")
        with open("link", "w") as file:
            print(file.write("a"), os.get_blocking(file.fileno()), os.get_inheritable(file.fileno()))
        with open("link", "a") as file:
            file.write("b")
        print(Path(target).read_text(), oct(os.stat(target).st_mode))
        (writer := threading.Thread(target=Path("pipe").write_text, args=["piped"])).start()
        print(Path("pipe").read_text(), writer.join())
        shell = "echo gone >/dev/null; echo seen >/dev/stdout; chmod 400 link; { echo no >link; } 2>&- || echo refused"
        subprocess.run(shell, shell=True);
    """
    assert await agent.ok(code) == "1 True False\nab 0o100640\npiped None\nseen\nrefused\n"


async def test_a_mount_is_read_only_and_leads_nowhere(blocked, shares):
    await blocked(
        [
            "open(data + '/rows', 'a')",
            "open(data + '/new', 'w')",
            "os.open(data + '/pipe', os.O_RDWR)",
            "os.open(data + '/pipe', os.O_RDWR | os.O_EXCL | os.O_NOFOLLOW)",
            "os.open('pipe', os.O_RDWR | os.O_CREAT, dir_fd=os.open(data, os.O_PATH))",
            "os.open('/dev/fd/%d' % os.open(data + '/pipe', os.O_PATH), os.O_RDWR)",
            "os.truncate(data + '/rows', len('data/rows'))",
            "os.open(data + '/empty', os.O_RDONLY | os.O_TRUNC)",
            "os.rename(data + '/empty', data + '/out/empty'); os.rename(data + '/out/empty', data + '/empty')",
            "os.chmod(data + '/rows', 0o644)",
            "os.utime(data + '/rows')",
            "os.link(data + '/rows', os.urandom(4).hex())",
            "os.link(data + '/rows', data + '/out/' + os.urandom(4).hex())",
            "open(data + '/../single', 'a')",
            *(f"open({mount} + '/{name}')" for mount in ("data", "work") for name in ("outward", "upward/secret")),
            "open(work + '/../private/secret')",
            "os.chmod(work + '/outward', 0o644)",
        ],
        data=str(shares / "data"),
        work=str(shares / "work"),
    )


async def test_a_socket_in_a_mount_cannot_be_used(blocked, shares):
    connect = "socket.socket(socket.AF_UNIX).connect"
    await blocked(
        [
            f"os.chdir(shares); {connect}('data/socket')",
            f"os.chdir(shares + '/work'); {connect}('sockets/socket')",
            f"os.symlink(shares + '/data/socket', link := os.urandom(4).hex()); {connect}(link)",
            f"os.link(shares + '/work/sockets/socket', link := os.urandom(4).hex()); {connect}(link)",
            f"os.rename(home := shares + '/work/sockets', 's'); {connect}('s/socket'); os.rename('s', home)",
            "os.chdir(shares + '/work'); socket.socket(socket.AF_UNIX).bind(os.urandom(4).hex())",
            "os.mknod(shares + '/work/' + os.urandom(4).hex(), 0o140600)",
        ],
        shares=str(shares),
    )


async def test_no_file_becomes_setuid(agent, shares):
    attempts = [
        "open('a', 'w'); os.chmod('a', 0o6755)",
        "os.fchmod(os.open('b', os.O_CREAT), 0o4755)",
        "os.open('c', os.O_CREAT, 0o4755)",
        "check(libc.creat(b'd', 0o4755))",
        "os.mknod('e', 0o104755)",
        "os.link(f'/proc/self/fd/{os.open(\".\", os.O_TMPFILE | os.O_RDWR, 0o4755)}', 'f', src_dir_fd=0)",
    ]
    await agent.ok(f"import os; os.mkdir(folder := {str(shares / 'work/modes')!r}); os.chdir(folder)")
    assert await agent.ok(trying(attempts)) == f"{attempts[:2]}\n"
    modes = {file.name: stat.S_IMODE(file.stat().st_mode) for file in (shares / "work/modes").iterdir()}
    assert modes == {"a": 0o755, "b": 0o755}
