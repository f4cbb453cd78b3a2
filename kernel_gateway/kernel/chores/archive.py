"""Packs and unpacks a workspace as a tar archive.

That is done in the sandbox, so the archive's links cannot lead out of it.
"""

import os
from collections.abc import Iterator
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

    class Unowned(tarfile.TarFile):
        extraction_filter = staticmethod(lambda member, _: member)  # not as `filter`, which Python 3.11.2 lacks

        def chown(self, *_: Any, **__: Any) -> None:
            """Leaves each file to whoever unpacks it."""

    def kept(archive: tarfile.TarFile) -> Iterator[tarfile.TarInfo]:
        for member in archive:
            if member.isdev() or (member.issym() and HERE.is_windows):
                skipped.append(member.name)
                continue
            if member.islnk():
                member.linkname = tree.path_for(member.linkname)
            member.name = tree.path_for(member.name)
            yield member

    with Unowned.open(fileobj=source, mode="r|", bufsize=2**16) as archive:
        archive.extractall(workspace, kept(archive))
    return skipped
