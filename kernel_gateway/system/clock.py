"""This machine's time zone."""

import os
import sys


def time_zone() -> str:
    """Returns the time zone as Linux's variable TZ takes it, such as "Europe/Berlin". It is empty if unknown."""
    if sys.platform == "win32":
        import tzlocal

        try:
            return tzlocal.get_localzone_name() or ""
        except (LookupError, OSError):
            return ""
    else:
        given = os.environ.get("TZ", "/etc/localtime").removeprefix(":")
        if not given.startswith("/"):
            return given
        _, _, below = os.path.realpath(given).partition("/zoneinfo")  # macOS may call the folder zoneinfo.default
        return below.partition("/")[2]
