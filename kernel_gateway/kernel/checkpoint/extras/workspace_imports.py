"""Tells of each import of a module in the workspace, as soon as the module has run."""

import os
import sys
import types
from collections.abc import Callable
from contextlib import suppress
from importlib import machinery


def on_workspace_import(workspace: str, tell: Callable[[types.ModuleType, dict[str, object]], None]) -> None:
    """Has `tell` called with each such module, and the globals that it had before it ran, as in a reload."""

    class Loader(machinery.SourceFileLoader):
        def exec_module(self, module: types.ModuleType) -> None:
            before = dict(vars(module))
            super().exec_module(module)
            tell(module, before)

    find = machinery.FileFinder.path_hook(
        (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
        (Loader, machinery.SOURCE_SUFFIXES),
        (machinery.SourcelessFileLoader, machinery.BYTECODE_SUFFIXES),
    )

    def find_in_workspace(folder: str) -> object:
        if not _is_own(folder, workspace):
            raise ImportError
        return find(folder)

    sys.path_hooks.insert(0, find_in_workspace)  # type: ignore[arg-type]
    for folder in [it for it in sys.path_importer_cache if _is_own(it, workspace)]:
        del sys.path_importer_cache[folder]


def _is_own(folder: str, workspace: str) -> bool:
    """Tells whether a folder is in the workspace, and not among libraries that were installed there."""
    folder = os.path.abspath(folder)
    if not os.path.isdir(folder) or not os.path.join(folder, "").startswith(os.path.join(workspace, "")):
        return False
    with suppress(OSError):  # Python makes nothing of a folder that it cannot list
        while len(folder) > len(workspace):
            if any(name.endswith(".dist-info") for name in os.listdir(folder)):
                return False
            folder = os.path.dirname(folder)
    return True
