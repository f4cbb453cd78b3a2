"""Starting, interrupting and ending other processes, and preparing this one."""

import os
import shutil
import signal
import subprocess
import sys
import sysconfig
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NoReturn

CAN_CONFINE = sys.platform == "linux"  # whether this system can have the sandbox
HAS_PROCESS_GROUPS = sys.platform != "win32"
COUNTS_WRITING = sys.platform == "linux"  # whether psutil can tell how much a process has written to files

# Arguments for Popen that put a process out of reach of the signals and the Ctrl-C that this one gets.
APART: dict[str, Any]
if sys.platform == "win32":
    import _winapi

    from kernel_gateway.system import windows

    APART = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
else:
    APART = {"start_new_session": True}

_MAC_OPEN_FILES = 10_240  # OPEN_MAX, above which setrlimit may refuse


def prepare_this_process() -> None:
    """Changes the defaults of macOS and Windows that would harm a gateway."""
    if sys.platform == "win32":
        os.environ["NODEFAULTCURRENTDIRECTORYINEXEPATH"] = "1"  # or the open project could supply `git` or `npx`
    elif sys.platform == "darwin":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)  # 256 would do for only a few sessions
        with suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _MAC_OPEN_FILES)), hard))


def installed_script(name: str) -> str | None:
    """Returns the path of a command that was installed with this Python's packages, if it is there."""
    return shutil.which(os.path.join(sysconfig.get_path("scripts"), name + ".exe" * (sys.platform == "win32")))


def become(command: Sequence[str], environment: Mapping[str, str]) -> NoReturn:
    """Runs a program in this process's place. On Windows, whose `exec` would return to the shell, it waits for it."""
    if sys.platform == "win32":
        signal.signal(signal.SIGINT, lambda *_: None)  # the program gets Ctrl-C too
        program = subprocess.Popen(command, env=environment)
        with suppress(OSError):
            windows.end_with_this_process(program.pid, and_its_children=False)  # a browser that it opens stays
        os._exit(program.wait())
    else:
        os.execve(command[0], list(command), environment)


def signal_group(pid: int, *, kill: bool) -> None:
    """Kills or interrupts a process that was started `APART`, with those that it started. Windows can only kill."""
    if sys.platform == "win32":
        if kill:
            _kill_descendants(pid, since=0, and_itself=True)
    else:
        with suppress(ProcessLookupError, PermissionError):  # macOS gives the second for a group of zombies
            os.killpg(pid, signal.SIGKILL if kill else signal.SIGINT)


def pass_on_interrupt(pid: int, since: float) -> None:
    """On Windows, where an interrupt reaches only the process itself, ends the programs that it started since then."""
    if sys.platform == "win32":
        _kill_descendants(pid, since, and_itself=False)


def _kill_descendants(pid: int, since: float, *, and_itself: bool) -> None:
    import psutil

    with suppress(psutil.Error):
        root = psutil.Process(pid)
        for process in [root] * and_itself + root.children(recursive=True):
            with suppress(psutil.Error):
                if process.create_time() >= since:
                    process.kill()


def is_running(pid: int, since: float) -> bool:
    """Tells whether the process that had an id at some time is still running, and not a later one with that id."""
    import psutil

    with suppress(psutil.Error):
        return bool((process := psutil.Process(pid)).create_time() <= since and process.status() != "zombie")
    return False


def lead_own_group() -> None:
    """Gives a kernel on Windows what jupyter_client gives one elsewhere: real interrupts, and no orphans."""
    if sys.platform == "win32":
        with suppress(OSError):
            windows.end_with_this_process(os.getpid(), and_its_children=True)

        def relay(event: int) -> None:
            import ctypes

            while _winapi.WaitForSingleObject(event, _winapi.INFINITE) == _winapi.WAIT_OBJECT_0:
                ctypes.windll.kernel32.ResetEvent(ctypes.c_void_p(event))
                if callable(signal.getsignal(signal.SIGINT)):
                    signal.raise_signal(signal.SIGINT)  # unlike `interrupt_main`, this ends a sleep

        threading.Thread(target=relay, args=(int(os.environ["JPY_INTERRUPT_EVENT"]),), daemon=True).start()


def end_own_group() -> NoReturn:
    """Ends this process and those that it started, after `lead_own_group`."""
    if sys.platform != "win32":
        os.killpg(0, signal.SIGKILL)
    os._exit(1)
