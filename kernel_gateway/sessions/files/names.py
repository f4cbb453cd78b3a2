"""The name that a file is given when it enters or leaves a workspace."""

import os
import re
from pathlib import PurePath

from kernel_gateway.errors import FileError
from kernel_gateway.wire.files import Contents

_MAX_BYTES, _MAX_SUFFIX_CHARS = 200, 20
_SEPARATORS = re.compile(r"[/\\]")
# What some system cannot store, and what hides a file or a part of its name.
_UNSAFE = re.compile(r'[\x00-\x1f\x7f-\x9f<>:"|?*/\\\u2028-\u202e\u2066-\u2069\ud800-\udfff]|[. ]$')
_DEVICES = re.compile(r"(?:con|prn|aux|nul|com\d|lpt\d)(?:\.|$)", re.IGNORECASE)


def require_plain(name: str) -> None:
    """Raises FileError for a name that is a path."""
    if _SEPARATORS.search(name) or not name.strip(". "):
        raise FileError("the name must be a file's name, with no folder in it.")


def name_for(contents: Contents, name: str | None = None) -> str:
    """Returns the name that a file leaves under. One that was given without an ending gets the file's own."""
    own = PurePath(contents.path)
    if contents.is_folder:
        name = name or own.name or "workspace"
        return name if name.lower().endswith(".zip") else f"{name}.zip"
    if name is None:
        return own.name
    ending = PurePath(name).suffix[1:]
    return name if ending.isalnum() and not ending.isdigit() else name + own.suffix


def safe_name(name: str) -> str:
    """Returns a name that any system can store and shows as it is. It is not hidden, and is no command's option."""
    return safe_member(re.sub("^[. -]", "_", name))


def safe_member(name: str) -> str:
    """Returns a name that any system can store, for a part of a path in a zip. What it cannot have becomes `_`."""
    stem, suffix = os.path.splitext("_" * bool(_DEVICES.match(name)) + _UNSAFE.sub("_", name))
    if len(suffix) > _MAX_SUFFIX_CHARS:
        stem, suffix = stem + suffix, ""
    return stem.encode()[: _MAX_BYTES - len(suffix.encode())].decode(errors="ignore") + suffix
