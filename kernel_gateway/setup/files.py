"""A file that is changed in memory, and then written whole or not at all."""

import json
import os
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from tomlkit.exceptions import TOMLKitError

from kernel_gateway.config.documents import at, decode, members, parse, read_bytes
from kernel_gateway.errors import ConfigError
from kernel_gateway.setup import json_text, toml_text
from kernel_gateway.system import files


class Draft:
    """A JSON or TOML file's contents, which keep their comments, encoding and line endings through every change.

    `data` is None for a file that does not exist.
    """

    def __init__(self, path: Path, data: bytes | None) -> None:
        self.path = path
        self.data = data
        self._format = toml_text if path.suffix.lower() == ".toml" else json_text
        self._encoding = json.detect_encoding(data or b"")
        text = decode(data or b"", path, newline="")
        endings = [ending for ending in ("\r\n", "\r") if 0 < text.count(ending) >= text.count("\n")]
        self._newline = endings[0] if endings else "\n"
        self._text = text.replace(self._newline, "\n")
        self.document = parse(self._text, path)
        if not isinstance(self.document, dict):
            raise ConfigError(f"{path} does not hold an object. Is it an MCP client's file?")

    def get(self, *keys: str) -> Any:
        return at(self.document, *keys)

    def put(self, keys: Sequence[str], value: Any, like: "Draft | None" = None) -> None:
        """Sets a value. If another draft has the same value there, it is spelt as in that one."""
        if self.get(*keys) != value:
            source = self._format.excerpt(like._text, keys) if like and like.get(*keys) == value else None
            self._change(keys, value, source)

    def remove(self, keys: Sequence[str]) -> None:
        if keys[-1] in members(self.get(*keys[:-1])):
            self._change(keys, None, None)

    def _change(self, keys: Sequence[str], value: Any, source: str | None) -> None:
        """Sets or removes a value, and makes sure that the new text differs from the old in nothing else."""
        with suppress(ConfigError, TOMLKitError):
            old = self._text
            text = self._format.remove(old, keys) if value is None else self._format.put(old, keys, value, source)
            document = parse(text, self.path)
            if at(document, *keys) == value and _without(document, keys) == _without(self.document, keys):
                self._text, self.document = text, document
                self.data = text.replace("\n", self._newline).encode(self._encoding)
                return
        raise ConfigError(f"Cannot change '{'.'.join(keys)}' in {self.path} without harming the rest of the file.")


def contents(path: Path) -> bytes | None:
    return read_bytes(path) if path.exists() else None


def write(path: Path, data: bytes | None) -> None:
    """Replaces a file in one step, or deletes it. It keeps its mode, its owner and the links to it.

    A new file, and a new folder for it, is private to the user.
    """
    target = Path(os.path.realpath(path))
    if data is None:
        target.unlink(missing_ok=True)
        return
    target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor, temporary = tempfile.mkstemp(dir=target.parent, prefix=f".{target.name}.")
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
            files.sync(file)
        if target.exists():
            files.copy_access(target, Path(temporary))
        else:
            files.make_private(Path(temporary))
        files.replace(Path(temporary), target)
    finally:
        Path(temporary).unlink(missing_ok=True)


def _without(document: Any, keys: Sequence[str]) -> dict[str, Any]:
    """Returns a document without a key, and without the objects around it that this leaves empty."""
    rest = {key: value for key, value in members(document).items() if key != keys[0]}
    inner = _without(at(document, keys[0]), keys[1:]) if keys[1:] else None
    return rest | ({keys[0]: inner} if inner else {})
