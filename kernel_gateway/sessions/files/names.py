"""The name that a file is given when it enters or leaves a workspace."""

import mimetypes
import os
import re
from pathlib import PurePosixPath

from kernel_gateway.errors import FileError
from kernel_gateway.system.downloads import harmless_name
from kernel_gateway.system.names import WINDOWS
from kernel_gateway.wire.files import Contents

_MAX_BYTES, _MAX_SUFFIX_CHARS = 200, 20
_SEPARATORS = re.compile(r"[/\\]")
_DECEPTIVE = re.compile(r"[\x00-\x1f\x7f-\x9f/\\\u2028-\u202e\u2066-\u2069\ud800-\udfff]|^\.\.?$")
_BAD_START = re.compile(r"^[. -]")  # it hides the file, or makes it a command's option
COMPRESSED = frozenset(".zip .gz .xz .zst .bz2 .7z .xlsx .docx .pptx .png .jpg .jpeg .webp .mp4 .parquet".split())
_ENDINGS = {*mimetypes.MimeTypes().types_map[True], *COMPRESSED, *".md .jsonl .yaml .yml .sql .db .ipynb .log".split()}


def require_plain(name: str) -> None:
    """Raises FileError for a name that is a path."""
    if _SEPARATORS.search(name) or not name.strip(". "):
        raise FileError("the name must be a file's name, with no folder in it.")


def name_for(contents: Contents, name: str | None = None) -> str:
    """Returns the name that a file leaves under. One that was given without an ending gets the file's own."""
    own = PurePosixPath(contents.path)
    if contents.is_folder:
        name = name or own.name or "workspace"
        return name if name.lower().endswith(".zip") else f"{name}.zip"
    if name is None:
        return own.name
    return name if PurePosixPath(name).suffix.lower() in (*_ENDINGS, own.suffix.lower()) else name + own.suffix


def safe_name(name: str, *, is_marked: bool = True) -> str:
    """Returns a name for the person's disk, which any system can store, shows as it is, and does not act on unasked.

    `is_marked` says whether the system knows the file for a download.
    """
    name = WINDOWS.holdable(storable_name(WINDOWS.holdable(_BAD_START.sub("_", name))))
    return harmless_name(name, is_marked=is_marked)


def storable_name(name: str) -> str:
    """Returns a name that is one step of a path, not too long, and has no character that disguises it."""
    stem, suffix = os.path.splitext(_DECEPTIVE.sub("_", name))
    if len(suffix) > _MAX_SUFFIX_CHARS:
        stem, suffix = stem + suffix, ""
    return stem.encode()[: _MAX_BYTES - len(suffix.encode())].decode(errors="ignore") + suffix
