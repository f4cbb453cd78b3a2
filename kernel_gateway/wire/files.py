"""What the gateway and a kernel say to each other about files that enter or leave a workspace."""

from typing import Literal

from msgspec import Struct

from kernel_gateway.wire.chores import File

MAX_FILES = 20_000  # in one folder that is read
INCOMING_DRAFT = ".incoming-file"  # at the top of a workspace, until it is whole; the next file replaces it

Refusal = Literal["missing", "outside", "link", "special", "unreadable", "too many"]


class WantedFile(Struct, frozen=True, omit_defaults=True):
    """A file or folder for the `read` chore: by its path in the workspace, or by the `id` that a listing gave.

    With `may_grow`, a file that is being added to is sent as far as it went at the start.
    """

    path: str = ""
    id: str = ""
    may_grow: bool = False


class Contents(Struct, frozen=True, omit_defaults=True):
    """The first chunk of the `read` chore. The bytes of `files` follow, in their order.

    Paths start from the workspace, and have forward slashes.
    `left_out` is what a folder has that is a link, or no file, or cannot be read.
    """

    path: str = ""
    is_folder: bool = False
    files: list[File] = []
    empty_folders: list[str] = []
    left_out: list[str] = []
    refusal: Refusal | None = None

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files)


def readable_size(size: float) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size >= scale:
            return f"{size / scale:.1f} {unit}"
    return f"{size:.0f} bytes"
