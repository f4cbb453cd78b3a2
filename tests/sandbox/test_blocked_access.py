"""What a cell cannot reach. Each canary is the test's own, and is first reached with no sandbox."""

import os
import platform
import signal
import socket
import tempfile
import uuid
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support import containers, machine
from tests.support.attempts import trying

pytestmark = pytest.mark.anyio

ON_NODES = True


async def test_host_files(blocked, host):
    await blocked(
        [
            "open(host + '/secret').read()",
            "os.listdir(host)",
            "open(host + '/secret', 'a').write('x')",
            "open(host + '/new', 'w')",
            "os.truncate(host + '/secret', 1)",
            "os.open(host + '/secret', os.O_RDONLY | os.O_TRUNC)",
            "os.open(host + '/secret', 3)",
            "os.mkdir(host + '/' + os.urandom(4).hex())",
            "os.unlink(host + '/doomed'); works('open(host + \"/doomed\", \"w\")')",
            "os.rename(host + '/movable', 'moved'); works('os.rename(\"moved\", host + \"/movable\")')",
            "os.link(host + '/secret', os.urandom(4).hex())",
            "os.symlink(host + '/secret', link := os.urandom(4).hex()); open(link).read()",
            "open('/proc/self/root' + host + '/secret').read()",
            "subprocess.run([host + '/program'], check=True)",
            "check(libc.inotify_add_watch(libc.inotify_init(), host.encode(), 0xFFF))",
            "open('/etc/passwd').read()",
        ],
        host=str(host),
    )


async def test_the_metadata_of_host_files(blocked, host):
    await blocked(
        [
            "os.chmod(file, 0o666)",
            "os.utime(file, (1, 1))",
            "os.symlink(file, link := os.urandom(4).hex()); os.chmod(link, 0o666)",
            "os.symlink(file, link := os.urandom(4).hex()); os.utime(link, (1, 1))",
            "os.chmod('secret', 0o666, dir_fd=os.open(host, os.O_PATH))",
            "os.chmod(f'/proc/self/fd/{os.open(file, os.O_PATH)}', 0o666)",
            "os.chdir(host); os.chmod('secret', 0o666)",
            "os.listxattr(file)",
        ],
        host=str(host),
        file=str(host / "secret"),
    )


async def test_the_runtime_is_read_only(agent):
    """Each attempt would leave the file as it is, even if it worked."""
    attempts = [
        "os.open(file, os.O_WRONLY)",
        "os.chmod(file, os.stat(file).st_mode)",
        "os.fchmod(os.open(file, os.O_RDONLY), os.stat(file).st_mode)",
        "os.utime(os.open(file, os.O_RDONLY), ns=(os.stat(file).st_atime_ns, os.stat(file).st_mtime_ns))",
    ]
    await agent.ok("open('mine', 'w').close()")
    assert await agent.ok(trying(attempts, file="mine")) == f"{attempts}\n"
    library = await agent.ok("import IPython; print(IPython.__file__, end='')")
    assert await agent.ok(trying(attempts, file=library)) == "[]\n"


async def test_the_files_that_a_kernel_inherits_are_read_only(agent):
    """Each attempt would leave the file as it is, even if it worked."""
    attempts = [
        "os.chmod(file, os.stat(file).st_mode)",
        "os.utime(file, ns=(os.stat(file).st_atime_ns, os.stat(file).st_mtime_ns))",
    ]
    for file in ("/proc/self/exe", "/proc/self/fd/0", "/dev/null"):
        assert await agent.ok(trying(attempts, file=file)) == "[]\n"


async def test_the_hosts_shared_memory(blocked, setting):
    with tempfile.NamedTemporaryFile(dir="/dev/shm") as canary:
        machine.hand_over(canary.name, setting.user)
        await blocked(
            ["open(path).read()", "os.open(path, os.O_RDWR | os.O_NOFOLLOW)", "os.chmod(path, 0o600)"], path=canary.name
        )


async def test_the_gateways_environment(blocked, gateway):
    await blocked(
        [
            "os.environ['API_KEY']",
            "assert b'API_KEY' in open(f'/proc/{gateway}/environ', 'rb').read()",
            "assert b'config.toml' in open(f'/proc/{gateway}/cmdline', 'rb').read()",
        ],
        gateway=gateway.process.pid,
    )


async def test_the_network_and_unix_sockets(blocked, setting, host):
    with ExitStack() as stack:
        tcp, path, abstract = (stack.enter_context(socket.socket(kind)) for kind in (socket.AF_INET, 1, 1))
        udp, datagram = (stack.enter_context(socket.socket(kind, socket.SOCK_DGRAM)) for kind in (socket.AF_INET, 1))
        for server in (tcp, udp):
            server.bind(("127.0.0.1", 0))
        handle = os.open(host, os.O_PATH)
        stack.callback(os.close, handle)
        path.bind(f"/proc/self/fd/{handle}/stream")
        datagram.bind(f"/proc/self/fd/{handle}/datagram")
        abstract.bind("")
        for server in (tcp, path, abstract):
            server.listen()
        machine.hand_over(host, setting.user)
        await blocked(
            [
                "socket.create_connection(tcp)",
                "socket.socket(socket.AF_INET, socket.SOCK_DGRAM).sendto(b'x', udp)",
                "socket.socket().bind(('127.0.0.1', 0))",
                "os.chdir(host); socket.socket(socket.AF_UNIX).connect('stream')",
                "os.symlink(host + '/stream', link := os.urandom(4).hex()); socket.socket(1).connect(link)",
                "socket.socket(socket.AF_UNIX).connect(abstract)",
                "os.chdir(host); socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM)[0].sendto(b'x', 'datagram')",
                "os.chdir(host); socket.socket(socket.AF_UNIX).bind(os.urandom(4).hex())",
                "socket.socket(socket.AF_NETLINK, socket.SOCK_RAW)",
            ],
            tcp=tcp.getsockname(),
            udp=udp.getsockname(),
            abstract=abstract.getsockname(),
            host=str(host),
        )


async def test_other_processes(blocked, outsider):
    await blocked(
        [
            "os.kill(pid, signal.SIGCONT)",
            "check(libc.tgkill(pid, pid, 0))",
            "check(libc.sigqueue(pid, 0, 0))",
            "check(pidfd := libc.syscall(434, pid, 0)); check(libc.syscall(424, pidfd, 0, None, 0))",
            "fcntl.fcntl(os.pipe()[0], fcntl.F_SETOWN, pid)",
            "fcntl.ioctl(socket.socketpair()[0], 0x8901, struct.pack('i', pid))",
            "resource.prlimit(pid, resource.RLIMIT_CORE, (0, 0))",
            "os.setpriority(os.PRIO_PROCESS, pid, 19)",
            "os.sched_setaffinity(pid, os.sched_getaffinity(0))",
            "open(f'/proc/{pid}/cmdline').read()",
            "os.readlink(f'/proc/{pid}/cwd')",
            "assert str(pid) in os.listdir('/proc')",
        ],
        pid=outsider,
    )


async def test_what_proc_says_of_the_host(blocked):
    await blocked(
        [
            "assert open('/proc/cmdline').read()",
            "assert open('/proc/1/mountinfo').read()",
            "assert open('/proc/sys/kernel/random/boot_id').read()",
        ]
    )


async def test_the_state_folder_and_another_session(blocked, gateway, setting, module_temp):
    canary = gateway.folder / "state" / "canary"
    canary.write_text("canary")
    machine.hand_over(canary, setting.user)
    async with gateway.new_session() as other:
        name = uuid.uuid4().hex
        await other.ok(f"!touch theirs $TMPDIR/{name}")
        root = containers.root_of(gateway.process.pid) if setting.node == "podman" else ""
        (temp,) = (Path(root, "tmp") if root else module_temp).glob(f"**/kg-*/*/tmp/{name}")
        workspace = await other.ok("import os; print(os.getcwd(), end='')")
        await blocked(
            [
                "open(canary).read()",
                "open(workspace + '/theirs').read()",
                "open(workspace + '/planted', 'w')",
                "assert os.path.basename(workspace) in os.listdir(os.path.dirname(workspace))",
                "open(temp).read()",
            ],
            {"workspace": root + workspace, "temp": str(temp)},
            canary=str(canary),
            workspace=workspace,
            temp=str(temp).removeprefix(root),
        )


async def test_calls_that_would_get_round_the_rules(blocked):
    await blocked(
        [
            "check(segment := libc.shmget(0, 4096, 0o600)); libc.shmctl(segment, 0, None)",
            "check(libc.ptrace(0, 0, None, None))",
            "check(libc.memfd_create(b'uncounted', 0))",
            "check(libc.prctl(4, 0, 0, 0, 0))",
            "resource.setrlimit(resource.RLIMIT_FSIZE, resource.getrlimit(resource.RLIMIT_FSIZE))",
            "check(libc.fallocate(os.open('big', os.O_CREAT | os.O_WRONLY), 1, 0, 1))",
        ]
    )


async def test_io_uring_and_other_architectures_are_refused(agent):
    await agent.ok("import ctypes, os; libc = ctypes.CDLL(None, use_errno=True)")
    assert await agent.ok("libc.syscall(425, 1, None), ctypes.get_errno()") == "(-1, 38)"
    if platform.machine() == "x86_64":
        x32_getpid = "os.waitpid(os.fork() or os._exit(libc.syscall(0x40000000 + 39)), 0)[1] & 0x7F"
        assert await agent.ok(x32_getpid) == str(signal.SIGSYS.value)


async def test_the_kind_of_socket_by_which_wsl_starts_windows_programs_is_refused(agent):
    await agent.ok("import socket")
    refusal = (await agent.fails("socket.socket(socket.AF_NETLINK, socket.SOCK_RAW)")).splitlines()[-1]
    assert (await agent.fails("socket.socket(socket.AF_VSOCK)")).splitlines()[-1] == refusal


async def test_a_cell_has_no_privilege_and_cannot_end_its_warden(agent):
    status = await agent.ok("print(open('/proc/self/status').read())")
    for line in ("CapEff:\t0000000000000000", "CapPrm:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2"):
        assert line in status
    assert await agent.ok("import ctypes; ctypes.CDLL(None).unshare(0x10000000)") == "-1"
    await agent.run("import os\nfor number in (2, 15, 19, 9): os.kill(os.getppid(), number)")
    assert await agent.ok("os.system('true')") == "0"
