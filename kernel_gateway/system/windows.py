"""The calls to Windows itself that this package needs, through pywin32. All raise OSError."""

import errno
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

assert sys.platform == "win32"

import msvcrt  # noqa: E402

_UNLIMITED, _UNLIMITED_SHARE = "\\\\?\\", "\\\\?\\UNC\\"
_SYSTEM, _ADMINISTRATORS, _OWNER = "S-1-5-18", "S-1-5-32-544", "S-1-3-4"
_NAMED_STREAMS = 0x40000

_jobs: list[Any] = []  # a job ends when its last handle is closed


def make_private(path: Path) -> None:
    """Lets only this user, the system and administrators use a file, or a folder and what is in it."""
    import win32api
    import win32security as security

    with _as_os_error():
        token = security.OpenProcessToken(win32api.GetCurrentProcess(), security.TOKEN_QUERY)
        user = security.ConvertSidToStringSid(security.GetTokenInformation(token, security.TokenUser)[0])
        trusted = (user, _SYSTEM, _ADMINISTRATORS)
        parts = security.OWNER_SECURITY_INFORMATION | security.DACL_SECURITY_INFORMATION
        found = security.GetNamedSecurityInfo(str(path), security.SE_FILE_OBJECT, parts)
        owner, rules = found.GetSecurityDescriptorOwner(), found.GetSecurityDescriptorDacl()
        if owner is None or security.ConvertSidToStringSid(owner) not in trusted:  # an owner can change the rules
            raise PermissionError(errno.EACCES, "it is another user's, or its disk cannot keep other users out")
        if rules is not None:
            named = (security.ConvertSidToStringSid(rules.GetAce(index)[-1]) for index in range(rules.GetAceCount()))
            if set(named) <= {*trusted, _OWNER}:
                return  # setting them again would go through every file below
        inherited = "OICI" * path.is_dir()
        text = "D:P" + "".join(f"(A;{inherited};FA;;;{each})" for each in trusted)
        wanted = security.ConvertStringSecurityDescriptorToSecurityDescriptor(text, security.SDDL_REVISION_1)
        parts = security.DACL_SECURITY_INFORMATION | security.PROTECTED_DACL_SECURITY_INFORMATION
        rules = wanted.GetSecurityDescriptorDacl()
        security.SetNamedSecurityInfo(str(path), security.SE_FILE_OBJECT, parts, None, None, rules, None)


def path_of(descriptor: int) -> str:
    import win32file

    with _as_os_error():
        path: str = win32file.GetFinalPathNameByHandle(msvcrt.get_osfhandle(descriptor), 0)
    return path.replace(_UNLIMITED_SHARE, "\\\\", 1).removeprefix(_UNLIMITED)


def has_streams(path: Path) -> bool:
    """Tells whether a file's disk can attach named data to it, as NTFS can."""
    import win32api
    import win32file

    with _as_os_error():
        return bool(win32api.GetVolumeInformation(win32file.GetVolumePathName(str(path)))[3] & _NAMED_STREAMS)


def unlimited_path(path: str | os.PathLike[str]) -> str:
    """Returns a path in the form that may be longer than 260 characters, and have any name in it."""
    if (whole := os.path.abspath(path)).startswith(_UNLIMITED):
        return whole
    return _UNLIMITED_SHARE + whole[2:] if whole.startswith("\\\\") else _UNLIMITED + whole


def is_link(path: str) -> bool:
    """Tells whether a path is a symbolic link or a junction, or cannot be looked at."""
    try:
        return bool(os.lstat(path).st_file_attributes & stat.FILE_ATTRIBUTE_REPARSE_POINT)
    except OSError:
        return True


def end_with_this_process(pid: int, *, and_its_children: bool) -> None:
    """Has Windows end a process, which may be this one, when this one ends in any way."""
    import win32api
    import win32con
    import win32job

    flags = win32job.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
    flags |= 0 if and_its_children else win32job.JOB_OBJECT_LIMIT_SILENT_BREAKAWAY_OK
    with _as_os_error():
        _jobs.append(job := win32job.CreateJobObject(None, ""))
        limits = win32job.QueryInformationJobObject(job, win32job.JobObjectExtendedLimitInformation)
        limits["BasicLimitInformation"]["LimitFlags"] |= flags
        win32job.SetInformationJobObject(job, win32job.JobObjectExtendedLimitInformation, limits)
        process = win32api.OpenProcess(win32con.PROCESS_SET_QUOTA | win32con.PROCESS_TERMINATE, False, pid)
        win32job.AssignProcessToJobObject(job, process)


@contextmanager
def _as_os_error() -> Iterator[None]:
    import pywintypes

    try:
        yield
    except pywintypes.error as error:
        raise OSError(None, error.strerror.rstrip("."), None, error.winerror) from None
