"""Packs and unpacks a workspace as a tar archive.

That is done in the sandbox, so the archive's links cannot lead out of it.
"""

import os
from typing import Any

from kernel_gateway.system.names import HERE, HoldableTree
from kernel_gateway.wire.files import INCOMING_DRAFT


def pack(sink: Any, workspace: str) -> list[str]:
    """Writes the workspace to `sink` as a tar archive. Returns the paths that could not be read."""
    import tarfile

    skipped: list[str] = []
    with tarfile.open(fileobj=sink, mode="w|", bufsize=2**16) as archive:
        for folder, folders, files in os.walk(workspace, onerror=lambda error: skipped.append(error.filename)):
            for path in (os.path.join(folder, name) for name in folders + files if name != INCOMING_DRAFT):
                try:
                    archive.add(path, os.path.relpath(path, workspace), recursive=False)
                except (PermissionError, FileNotFoundError):
                    skipped.append(path)
    return [os.path.relpath(path, workspace) for path in skipped]


def unpack(source: Any, workspace: str) -> list[str]:
    """Extracts the tar archive in `source` into the workspace. Returns the paths that could not be made.

    A name from another system that this one cannot hold, or cannot tell from another, is changed.
    """
    import tarfile

    skipped: list[str] = []
    tree = HoldableTree()

    def keep(member: tarfile.TarInfo, _: str) -> tarfile.TarInfo | None:
        if member.isdev() or (member.issym() and HERE.is_windows):
            skipped.append(member.name)
            return None
        unowned: Any = dict.fromkeys(("uid", "gid", "uname", "gname"))
        target = tree.path_for(member.linkname) if member.islnk() else member.linkname
        return member.replace(name=tree.path_for(member.name), linkname=target, **unowned)

    with tarfile.open(fileobj=source, mode="r|", bufsize=2**16) as archive:
        archive.extractall(workspace, filter=keep)
    return skipped
