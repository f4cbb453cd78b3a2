"""Where the user's settings and this program are, and which project is open."""

import os
import sys
from pathlib import Path

import platformdirs

from kernel_gateway.config.settings import APP_NAME
from kernel_gateway.system.processes import installed_script

PROJECT_VARIABLE = "KERNEL_GATEWAY_PROJECT"


def config_folders() -> tuple[Path, ...]:
    """Returns the folders that may hold the user's `config.toml`, in the order in which they are searched."""
    native = platformdirs.user_config_path(APP_NAME)
    usual = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", APP_NAME)
    return tuple(dict.fromkeys((native, usual)))


def program() -> list[str]:
    """Returns the command that starts this installation, whatever is on the PATH."""
    script = installed_script(APP_NAME)
    return [script] if script else [sys.executable, "-P", "-m", "kernel_gateway"]  # -P: import nothing from the project


def open_project(*variables: str) -> Path | None:
    """Returns the project that the client has open: the one that it names in a variable, or else the current folder.

    A client that has no project starts its servers in the home or the root folder, so those do not count.
    """
    for name in (PROJECT_VARIABLE, *variables):
        if os.path.isabs(folder := os.path.expanduser(os.environ.get(name, ""))):
            return Path(folder)
    here = Path.cwd()
    return None if Path.home().resolve().is_relative_to(here) or here == here.parent else here


def repository_of(folder: Path) -> Path | None:
    return next((each for each in (folder, *folder.parents) if (each / ".git").exists()), None)
