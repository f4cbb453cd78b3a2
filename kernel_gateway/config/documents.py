"""A TOML or JSON file as data. No error quotes the file, which may hold secrets."""

import io
import json
import re
import tomllib
from pathlib import Path
from typing import Any

from kernel_gateway.errors import ConfigError

MAX_FILE_MB = 256  # Claude Code keeps its history beside its servers
_MAX_DEPTH = 200


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(_text(path))
    except (ValueError, RecursionError) as error:
        hint = " Give an MCP client's JSON file with --servers." if path.suffix.lower().startswith(".json") else ""
        raise ConfigError(f"{path} is not valid TOML: {error}.{hint}") from None


def read_json(path: Path) -> Any:
    """Reads a JSON file, which may have comments and trailing commas, as editors allow."""
    import pyjson5

    text = _text(path)
    try:
        return pyjson5.decode(text, maxdepth=_MAX_DEPTH) if text.strip() else {}
    except pyjson5.Json5DecoderException as error:
        raise ConfigError(f"{path} is not valid JSON: {_mistake(text, error.message or str(error))}.") from None


def _mistake(text: str, message: str) -> str:
    message = re.sub(r"U\+(\w{4,6})", lambda code: repr(chr(int(code[1], 16))), re.sub(r"b'(.*?)'", r"\1", message))

    def place(offset: re.Match[str]) -> str:
        before = text[: int(offset[1])]
        return f"at line {before.count(chr(10)) + 1}, column {len(before.rpartition(chr(10))[2])}"

    return re.sub(r"near (\d+)", place, message)


def _text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_MB * 2**20 + 1)
        if len(data) > MAX_FILE_MB * 2**20:
            raise ConfigError(f"{path} is larger than {MAX_FILE_MB} MB.")
        return io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data)).read()
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8. Save it as UTF-8.") from None
