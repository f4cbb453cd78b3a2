"""Folders of hard links. Nothing here writes to a file that exists, because other sessions may share it."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from kernel_gateway.system.files import long_path

_BLOCK_BYTES = 4096  # so that a limit on size also limits the number of files


def link(source: str | Path, target: str | Path) -> None:
    source, target = long_path(source), long_path(target)
    try:
        os.link(source, target)
    except FileExistsError:
        os.unlink(target)
        link(source, target)
    except OSError:  # another file system, or too many links
        shutil.copy2(source, target)


def link_files(source: Path, target: Path, files: Iterable[str]) -> None:
    made = set()
    for file in files:
        if (folder := file.rpartition("/")[0]) not in made:
            os.makedirs(long_path(f"{target}/{folder}"), exist_ok=True)
            made.add(folder)
        link(f"{source}/{file}", f"{target}/{file}")


def link_tree(source: Path, target: Path) -> None:
    shutil.copytree(long_path(source), long_path(target), symlinks=True, copy_function=link, dirs_exist_ok=True)


def files_below(root: Path, folder: str = "") -> Iterator[tuple[str, int]]:
    """Yields the path from `root` of each regular file, and the space that it takes."""
    waiting = [folder and f"{folder}/"]
    while waiting:
        prefix = waiting.pop()
        with suppress(FileNotFoundError), os.scandir(long_path(f"{root}/{prefix}")) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    waiting.append(f"{prefix}{entry.name}/")
                elif entry.is_file(follow_symlinks=False):
                    yield prefix + entry.name, max(entry.stat().st_size, _BLOCK_BYTES)


def size_of(root: Path) -> int:
    return sum(size for _, size in files_below(root))


def names_in(folder: Path) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except FileNotFoundError:
        return []
