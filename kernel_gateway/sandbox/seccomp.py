"""The seccomp filter: compiled once in the fork server, loaded by each kernel."""

import ctypes
import errno
import itertools
import os
import resource
import signal
import socket
import stat
import struct
import tempfile
from collections.abc import Iterator
from contextlib import suppress

from kernel_gateway.sandbox.libseccomp import pyseccomp  # before anything else imports it

# isort: split
from pyseccomp import ALLOW, EQ, ERRNO, MASKED_EQ, NE, NOTIFY, Arg

from kernel_gateway.sandbox import landlock, libc, syscalls
from kernel_gateway.sandbox.namespaces import ALL_NAMESPACES
from kernel_gateway.wire.launch import Tier

_SET_MODE_FILTER = 1
_FLAG_NEW_LISTENER, _FLAG_WAIT_KILLABLE = 8, 32
_INSTRUCTION_BYTES = 8
_SOCKET_TYPE_MASK = 0xF
_ACCESS_MODE_MASK = 3
_RLIMIT_COUNT = 16
_SETID = stat.S_ISUID | stat.S_ISGID
_CREATING = os.O_CREAT | os.O_TMPFILE & ~os.O_DIRECTORY
_FILE_TYPE_MASK = 0o170000
_RENAME_WHITEOUT = 4

ALLOW_ALL = struct.pack("HBBI", 6, 0, 0, ALLOW)  # a filter of one instruction, which returns that

_Rule = tuple[int, str, tuple[Arg, ...]]


def compile_filter(tier: Tier, landlock_abi: int, *, warden_opens: bool) -> bytes:
    """Returns the filter. With `warden_opens`, the warden opens each file that is to be written."""
    # libseccomp adds the checks that refuse other architectures and x32.
    program = pyseccomp.SyscallFilter(ERRNO(errno.ENOSYS))
    program.set_attr(pyseccomp.Attr.ACT_BADARCH, pyseccomp.KILL_PROCESS)
    for action, name, conditions in (*_common_rules(), *_tier_rules(tier, landlock_abi, warden_opens)):
        if libc.number(name) >= 0:
            program.add_rule(action, name, *conditions)
    with tempfile.TemporaryFile() as file:
        program.export_bpf(file)
        file.seek(0)
        return file.read()


def load(program: bytes) -> int:
    """Applies the filter to this single-threaded process and its descendants. Returns the descriptor for the warden."""
    code = ctypes.create_string_buffer(program, len(program))
    header = struct.pack("HP", len(program) // _INSTRUCTION_BYTES, ctypes.addressof(code))
    with suppress(OSError):  # from Linux 5.19, a signal cannot abandon a call that the warden is carrying out
        return libc.syscall("seccomp", _SET_MODE_FILTER, _FLAG_NEW_LISTENER | _FLAG_WAIT_KILLABLE, header)
    return libc.syscall("seccomp", _SET_MODE_FILTER, _FLAG_NEW_LISTENER, header)


def _is(index: int, value: int) -> Arg:
    """Returns a condition that an int argument equals `value`, in the 32 bits that Linux reads of it."""
    return Arg(index, MASKED_EQ, 0xFFFFFFFF, value)


def _common_rules() -> Iterator[_Rule]:
    yield from ((ALLOW, name, ()) for name in syscalls.ALLOWED)
    yield from ((ERRNO(errno.EPERM), name, ()) for name in syscalls.NOT_PERMITTED)
    yield from ((ERRNO(errno.EOPNOTSUPP), name, ()) for name in syscalls.NOT_SUPPORTED)
    yield from ((ALLOW, "fcntl", (_is(1, command),)) for command in syscalls.FCNTL_COMMANDS)
    yield from ((ALLOW, "ioctl", (_is(1, request),)) for request in syscalls.IOCTL_REQUESTS)
    yield from ((ERRNO(errno.EOPNOTSUPP), "ioctl", (_is(1, request),)) for request in syscalls.CLONE_REQUESTS)
    yield from ((ALLOW, "prctl", (_is(0, option),)) for option in syscalls.PRCTL_OPTIONS)
    yield ALLOW, "setpriority", (_is(0, os.PRIO_PROCESS), _is(1, 0))

    yield NOTIFY, "sysinfo", ()

    # The warden moves the soft file-size limit to stop writes, so a cell must not move it back.
    yield ALLOW, "prlimit64", (_is(0, 0), Arg(2, EQ, 0))
    for limit in set(range(_RLIMIT_COUNT)) - {resource.RLIMIT_FSIZE}:
        yield ALLOW, "prlimit64", (_is(0, 0), _is(1, limit), Arg(2, NE, 0))

    # No datagram sockets: even one from socketpair can send to any address.
    yield NOTIFY, "socket", (Arg(0, NE, socket.AF_UNIX),)
    for name, kind in (
        ("socket", socket.SOCK_STREAM),
        ("socketpair", socket.SOCK_STREAM),
        ("socketpair", socket.SOCK_SEQPACKET),
    ):
        yield ALLOW, name, (Arg(0, EQ, socket.AF_UNIX), Arg(1, MASKED_EQ, _SOCKET_TYPE_MASK, kind))
    # Even in namespaces, since a read-only mount does not stop a connection, nor a writable one a new socket.
    yield from ((NOTIFY, name, ()) for name in ("connect", "bind"))
    # The socket that stands in for a TCP one has neither its addresses nor its options, and clients need both.
    yield from ((NOTIFY, name, ()) for name in ("getsockname", "getpeername"))
    yield ERRNO(0), "setsockopt", (Arg(1, EQ, socket.IPPROTO_TCP),)
    yield ALLOW, "setsockopt", (Arg(1, NE, socket.IPPROTO_TCP),)

    # A setuid file in a writable mount would lend the gateway's user to anyone who can reach it.
    for (name, index), mode in itertools.product((("mknod", 1), ("mknodat", 2)), (0, stat.S_IFREG, stat.S_IFIFO)):
        yield ALLOW, name, (Arg(index, MASKED_EQ, _FILE_TYPE_MASK | _SETID, mode),)

    # clone3 hides its flags in memory; on ENOSYS, libc uses clone.
    yield NOTIFY, "clone", (Arg(0, MASKED_EQ, ALL_NAMESPACES, 0),)
    yield NOTIFY, "fork", ()
    yield NOTIFY, "vfork", ()
    yield NOTIFY, "rt_sigaction", (Arg(0, EQ, signal.SIGCHLD),)
    yield ALLOW, "rt_sigaction", (Arg(0, NE, signal.SIGCHLD),)


def _tier_rules(tier: Tier, landlock_abi: int, warden_opens: bool) -> Iterator[_Rule]:
    action = ALLOW if tier == "namespaces" else NOTIFY
    for name in (*syscalls.ON_PROCESS, *syscalls.METADATA, *syscalls.LINKS):
        yield action, name, ()
    yield action if landlock_abi < landlock.TRUNCATION_ABI else ALLOW, "truncate", ()
    on_move = action if landlock_abi < landlock.MOVES_ABI else ALLOW
    yield from ((on_move, name, ()) for name in ("rename", "renameat"))
    yield on_move, "renameat2", (Arg(4, MASKED_EQ, _RENAME_WHITEOUT, 0),)  # a whiteout is a device file
    for (name, index), bits in itertools.product(syscalls.MODES.items(), (0, stat.S_ISUID, stat.S_ISGID, _SETID)):
        yield NOTIFY if bits else action, name, (Arg(index, MASKED_EQ, _SETID, bits),)
    on_write = NOTIFY if warden_opens else ALLOW
    yield on_write, "creat", (Arg(1, MASKED_EQ, _SETID, 0),)
    # Reads may be of /proc, and libc opens everything in /dev/shm with one of these flags.
    shm_flags = os.O_EXCL | os.O_NOFOLLOW
    # Access mode 3, neither reading nor writing, is left out: Landlock would let it open any device.
    for (name, index), mode, flags in itertools.product(
        (("open", 1), ("openat", 2)), (os.O_RDONLY, os.O_WRONLY, os.O_RDWR), (0, os.O_EXCL, os.O_NOFOLLOW, shm_flags)
    ):
        verdict = action if mode == os.O_RDONLY or (flags and not warden_opens) else on_write
        mask = shm_flags | _ACCESS_MODE_MASK
        yield verdict, name, (Arg(index, MASKED_EQ, mask | _CREATING, flags | mode),)
        yield verdict, name, (Arg(index, MASKED_EQ, mask, flags | mode), Arg(index + 1, MASKED_EQ, _SETID, 0))
