"""Has the system treat a file that a cell made as it treats a browser's download."""

import os
import sys
import time
from contextlib import suppress
from pathlib import Path

# Windows runs these on a double click, and macOS runs or follows the last few. A Linux file needs its mode for that.
_RUNNABLE = frozenset(
    """.exe .com .scr .pif .cpl .dll .msi .msp .msc .msix .appx .application .appref-ms .appinstaller .bat .cmd .ps1 .vb
    .vbs .vbe .js .jse .wsf .wsh .hta .chm .reg .inf .jar .jnlp .py .pyw .pyc .pyz .pyzw .sh .xll .rdp .diagcab .iso
    .img .vhd .vhdx .settingcontent-ms .command .tool .terminal .pkg .mpkg .dmg .scpt .mobileconfig .webloc .inetloc
    .fileloc""".split()
)
# Windows' Explorer acts on these as soon as it shows their folder, and can be made to sign in to any host.
_READ_UNASKED = (".lnk", ".url", ".scf", ".library-ms", ".search-ms", ".searchconnector-ms", ".theme", "desktop.ini")
_HARMLESS = ".download"
_ZONE_OF_INTERNET = b"[ZoneTransfer]\r\nZoneId=3\r\n"
_QUARANTINED = "0081"


def mark(path: Path) -> bool:
    """Marks a file as downloaded, so that the system asks before it runs it. Returns False if it could run unasked."""
    if sys.platform == "win32":
        from kernel_gateway.system import windows

        with suppress(OSError):
            if windows.has_streams(path):  # another disk could take the mark for a file of its own
                Path(f"{path}:Zone.Identifier").write_bytes(_ZONE_OF_INTERNET)
                return True
        return False
    if sys.platform == "darwin":
        import ctypes

        value = f"{_QUARANTINED};{int(time.time()):x};kernel-gateway;".encode()
        libc, size = ctypes.CDLL(None), ctypes.c_size_t(len(value))
        return bool(libc.setxattr(os.fsencode(path), b"com.apple.quarantine", value, size, 0, 0) == 0)
    return True


def harmless_name(name: str, *, is_marked: bool) -> str:
    """Adds an ending to the name of a file that a system would otherwise act on without asking."""
    lower = name.lower()
    is_risky = lower.endswith(_READ_UNASKED) or (not is_marked and os.path.splitext(lower)[1] in _RUNNABLE)
    return name + _HARMLESS * is_risky
