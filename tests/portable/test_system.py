"""The package `system`. Other systems' rules and the loopback socket are tested on every system."""

import io
import ntpath
import os
import re
import socket
import sys
import tarfile
import threading
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path

import anyio
import pytest
from anyio.abc import SocketListener
from hypothesis import given
from hypothesis import strategies as st

import kernel_gateway
from kernel_gateway.hosts.nodes.source import GivenCommand
from kernel_gateway.kernel.chores import archive
from kernel_gateway.system import downloads, files, names, sockets
from kernel_gateway.system.terminal import command_line, split_words
from kernel_gateway.tools import skills
from kernel_gateway.wire.launch import LauncherSpec

pytestmark = pytest.mark.anyio

_KEY = "0123456789abcdef" * 2
_ASKS_THE_SYSTEM = re.compile(r"sys\.platform|os\.name\b|(?:has|get)attr\((?:os|signal|socket),|start_new_session")
# These confine or reach kernels, or run inside one.
_FOR_LINUX = ("sandbox/", "launcher/", "kernel/", "hosts/", "cli/node.py", "wire/sharing.py")


def test_only_this_package_asks_which_system_it_is():
    root = Path(kernel_gateway.__file__).parent
    asking = (path for path in root.rglob("*.py") if _ASKS_THE_SYSTEM.search(path.read_text("utf-8")))
    paths = (path.relative_to(root).as_posix() for path in asking)
    assert [path for path in paths if not path.startswith(("system/", *_FOR_LINUX))] == []


@pytest.mark.parametrize(
    ("rules", "wanted"),
    [
        (names.LINUX, "a:b|CON.txt|dot.|x/é|X/é|x/e\u0301|a_b|..\\up"),
        (names.MAC, "a:b|CON.txt|dot.|x/é|X (2)/é|x/e\u0301 (2)|a_b|..\\up"),
        (names.WINDOWS, "a_b|_CON.txt|dot_|x/é|X (2)/é|x/e\u0301 (2)|a_b (2)|.._up"),
    ],
)
def test_each_path_of_a_tree_gets_a_place_of_its_own(rules, wanted):
    tree, paths = names.HoldableTree(rules), "a:b|CON.txt|dot.|x/é|X/é|x/e\u0301|a_b|..\\up".split("|")
    assert [tree.path_for(path) for path in paths * 2] == wanted.split("|") * 2


@given(st.text("aA.: \\*cConNuUlL1", min_size=1))
def test_windows_takes_a_holdable_name_as_it_is(name):
    held = names.WINDOWS.holdable(name)
    assert ntpath.split(ntpath.join("C:\\in", held)) == ("C:\\in", held) and held == held.rstrip(". ")
    assert held.partition(".")[0].rstrip().upper() not in ("CON", "NUL")


def test_a_workspace_from_linux_loses_no_file_here(tmp_path):
    paths = ["a:b", "nul", "dot.", "dot", "x/one", "X/one", "é", "e\u0301"]
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as tar:
        for path in paths:
            (member := tarfile.TarInfo(path)).size = len(path.encode())
            tar.addfile(member, io.BytesIO(path.encode()))
    assert archive.unpack(io.BytesIO(packed.getvalue()), str(tmp_path)) == []
    assert sorted(file.read_text("utf-8") for file in tmp_path.rglob("*") if file.is_file()) == sorted(paths)


def test_callers_whose_names_differ_by_case_share_no_skills(tmp_path, monkeypatch):
    monkeypatch.setattr(skills, "HERE", names.WINDOWS)
    (tmp_path / "skills/Ann").mkdir(parents=True)  # as an earlier release left it
    folders = [skills.Skills(tmp_path, caller).folder.name for caller in ("Ann", "ann", "ANN", "bob", "Bob", "nul")]
    assert (folders[0], folders[3]) == ("Ann", "bob") and "nul" not in folders
    assert len({name.lower() for name in folders}) == len(folders)


@pytest.mark.parametrize(
    ("name", "marked", "unmarked"),
    [
        ("a.csv", "", ""),
        ("a.BAT", "", ".download"),
        ("a.command", "", ".download"),
        ("a.lnk", ".download", ".download"),
    ],
)
def test_a_name_is_changed_only_if_the_file_could_act_unasked(name, marked, unmarked):
    assert [downloads.harmless_name(name, is_marked=it) for it in (True, False)] == [name + marked, name + unmarked]


def test_a_file_is_replaced_although_a_reader_has_it_for_a_moment(tmp_path):
    (target := tmp_path / "target").write_text("old")
    (draft := tmp_path / "draft").write_text("new")
    (closing := threading.Timer(0.05, target.open().close)).start()
    assert files.replace(draft, target).read_text() == "new"
    closing.join()


def test_a_folder_is_closed_to_other_users(tmp_path):
    (folder := tmp_path / "open").mkdir(0o777)
    files.private_folder(folder)
    if sys.platform == "win32":
        import win32security as security

        found = security.GetNamedSecurityInfo(str(folder), security.SE_FILE_OBJECT, security.DACL_SECURITY_INFORMATION)
        rules = found.GetSecurityDescriptorDacl()
        named = {security.ConvertSidToStringSid(rules.GetAce(index)[-1]) for index in range(rules.GetAceCount())}
        assert named and not named & {"S-1-1-0", "S-1-5-11", "S-1-5-32-545"}  # everyone, and all users
    else:
        assert folder.stat().st_mode & 0o777 == 0o700


def test_a_node_that_a_command_reaches_is_told_where_wsl_has_the_gateways_files():
    spec = LauncherSpec(private_paths=("C:\\Users\\ann\\state", "/srv/state"))
    assert GivenCommand(("wsl.exe",)).localize(spec).private_paths == ("/mnt/c/Users/ann/state", "/srv/state")


def test_a_path_survives_a_command_line(tmp_path):
    words = ["run", str(tmp_path / "a b"), str(tmp_path / "c")]
    assert split_words(command_line(words)) == words


@asynccontextmanager
async def listening(serve):
    sock, address = sockets.listen_on_loopback()

    async def handle(stream):
        async with stream:
            await serve(stream)

    async with await SocketListener.from_socket(sock) as listener, anyio.create_task_group() as tasks:
        tasks.start_soon(listener.serve, handle)
        yield address
        tasks.cancel_scope.cancel()


async def greet(stream):
    if await sockets.admits(stream, _KEY):
        await stream.send(b"welcome")


async def dial(address):
    return await anyio.connect_tcp("127.0.0.1", int(address.partition(":")[2]))


async def all_of(stream):
    data = b""
    with suppress(anyio.BrokenResourceError):
        async for piece in stream:
            data += piece
    return data


async def test_a_loopback_socket_admits_only_those_who_have_its_key():
    async with listening(greet) as address:
        async with await sockets.connect(address, _KEY) as stream:
            assert await all_of(stream) == b"welcome"
        with pytest.raises(sockets.StrangerError):
            await sockets.connect(address, "another key")
        async with await dial(address) as page:  # as a web page would, even one that had the key
            await page.send(f"POST / HTTP/1.1\r\nHost: {address}\r\nContent-Length: 32\r\n\r\n{_KEY}".encode())
            assert b"welcome" not in await all_of(page)
        async with await dial(address) as mirror:  # the listener's own proof is of no use
            await mirror.send(bytes(32))
            await mirror.send((await mirror.receive(64))[32:])
            assert await all_of(mirror) == b""


async def test_a_program_in_a_loopback_sockets_place_learns_nothing():
    async def pose(stream):
        await stream.send(os.urandom(64))
        heard.append(await all_of(stream))
        has_heard.set()

    heard, has_heard = [], anyio.Event()
    async with listening(pose) as address:
        with pytest.raises(sockets.StrangerError):
            await sockets.connect(address, _KEY)
        await has_heard.wait()
    assert list(map(len, heard)) == [32] and _KEY.encode() not in heard[0]


async def test_a_program_cannot_stand_between_the_two_ends():
    async def stand_between(real, stream):
        async with await dial(real) as onward:
            await onward.send(await stream.receive())
            await stream.send(await onward.receive())
            await all_of(stream)

    async with listening(greet) as real, listening(partial(stand_between, real)) as address:
        with pytest.raises(sockets.StrangerError):
            await sockets.connect(address, _KEY)


def test_a_loopback_sockets_port_cannot_be_shared():
    sock, _ = sockets.listen_on_loopback()
    with sock, socket.socket() as other, pytest.raises(OSError):
        other.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        other.bind(sock.getsockname())
