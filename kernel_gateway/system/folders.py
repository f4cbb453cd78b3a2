"""Where each system keeps a user's settings."""

import os
import sys
from pathlib import Path

PIP_CONFIG_NAME = "pip.ini" if sys.platform == "win32" else "pip.conf"


def machine_config_folders() -> list[Path]:
    """Returns the folders in which programs such as pip look for every user's settings, lowest priority first."""
    if sys.platform == "win32":  # any user can make C:\etc
        return [Path(os.environ.get("PROGRAMDATA") or "C:/ProgramData")]
    listed = filter(None, os.environ.get("XDG_CONFIG_DIRS", "/etc/xdg").split(os.pathsep))
    return list(map(Path, ["/etc", *listed, *["/Library/Application Support"] * (sys.platform == "darwin")]))


def by_platform(*, linux: str, mac: str, windows: str) -> Path:
    """Returns this platform's path, in which `~` and a variable such as `%APPDATA%` are expanded."""
    path = {"darwin": mac, "win32": windows}.get(sys.platform, linux)
    defaults = {"%APPDATA%": "~/AppData/Roaming", "%LOCALAPPDATA%": "~/AppData/Local", "%XDG_CONFIG_HOME%": "~/.config"}
    start, _, rest = path.partition("/")
    if start in defaults:
        path = f"{os.environ.get(start.strip('%')) or defaults[start]}/{rest}"
    return Path(path).expanduser()
