"""Each caller's saved functions, as Python files. The gateway parses them and never runs them."""

import ast
import hashlib
import importlib.util
import keyword
import os
import re
import tempfile
import textwrap
import warnings
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import zip_longest
from pathlib import Path
from urllib.parse import quote

from kernel_gateway.errors import CallError
from kernel_gateway.privacy.vault import TOKEN, Vault
from kernel_gateway.system import files
from kernel_gateway.system.names import HERE
from kernel_gateway.tools.audited_call import AuditedCall, CallRefusedError, decode
from kernel_gateway.tools.context import CallContext
from kernel_gateway.tools.identifiers import PythonNames
from kernel_gateway.tools.result_shapes import Shapes
from kernel_gateway.tools.search.entry import Entry
from kernel_gateway.wire.calls import Description, KernelRequest

SKILLS = "skills"  # in the place of a server's name
MAX_SKILLS = 500
MAX_SOURCE_BYTES = 100_000

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,63}")
_RESERVED = ("list", "remove", "save", "source")
_MAX_FOLDER_CHARS = 100
_MAX_SUMMARY_CHARS = 160
_MAX_SHOWN_CHARS = 4000


@dataclass(frozen=True)
class Skill:
    """One saved function, as searches and descriptions show it."""

    name: str
    signature: str
    description: str

    def entry(self) -> Entry:
        return Entry(SKILLS, self.name, "", self.description, self.signature.partition("(")[2], f"{SKILLS}.{self.name}")

    def summary(self, language: str = "python") -> str:
        about = textwrap.shorten(self.description.partition("\n\n")[0], _MAX_SUMMARY_CHARS, placeholder=" ...")
        return f"{self.signature}  # {about}" if about else self.signature

    def documentation(self, shapes: Shapes | None, language: str) -> str:
        return f"{self.signature}\n{self.description}".rstrip()


class Skills:
    """The folder of one caller's saved functions."""

    def __init__(self, state_dir: Path, caller: str) -> None:
        folder = quote(caller, safe="@").replace(".", "%2E")
        if not 0 < len(folder) <= _MAX_FOLDER_CHARS or _could_be_shared(state_dir / "skills", folder):
            folder = f"{folder[:_MAX_FOLDER_CHARS]}-{hashlib.sha256(caller.encode()).hexdigest()}"
        self.folder = state_dir / "skills" / folder

    def answer(self, call: KernelRequest, context: CallContext) -> Description | str | None:
        name = call.tool or ""
        if call.op == "load_skill":
            return self.source(name)
        if call.op == "list_skills":
            text = "\n".join(skill.summary() for skill in self.all())
            return Description(text or "No skills yet. skills.save(function) keeps one.", tuple(self._names()))
        if call.op == "remove_skill":
            with AuditedCall(context, f"{SKILLS}.remove", {"name": name}).recorded():
                self.remove(name)
            return None
        source = decode(call.arguments).get("source")
        try:
            with AuditedCall(context, f"{SKILLS}.save", {"name": name, "source": source}).recorded():
                self.save(name, source if isinstance(source, str) else "", context.vault)
        except CallError as error:
            raise CallError(f"{SKILLS}.{name} was not saved: {error}") from None
        return None

    def all(self) -> list[Skill]:
        """Returns the saved skills.

        A file that was edited into something else is left out; using it says what is wrong.
        """
        found = []
        for name in self._names():
            with suppress(CallError, OSError):
                status = (path := self._path(name)).stat()
                found.append(_load(path, (status.st_ino, status.st_mtime_ns, status.st_size)))
        return found

    def get(self, name: str) -> Skill:
        return _parse(name, self.source(name))

    def source(self, name: str) -> str:
        return _read(self._existing(name))

    def save(self, name: str, source: str, vault: Vault) -> None:
        if not _is_name(name):
            raise _invalid(
                "its name must start with a letter, have at most 64 ASCII letters, digits and underscores, "
                f"and be none of {', '.join(_RESERVED)}."
            )
        if len(source.encode()) > MAX_SOURCE_BYTES:
            raise _invalid(f"its source takes more than {MAX_SOURCE_BYTES:,} bytes.")
        if token := TOKEN.search(source):
            vault.refuse(f"it holds the token {token[0]}, which belongs to this session. Make that a parameter.")
        if (masked := vault.mask(source)) != source:
            line = next(new for old, new in zip_longest(source.split("\n"), masked.split("\n")) if old != new)
            vault.refuse(
                "it holds personal data or a secret, which must not outlive the session. Make that a parameter: "
                + (line or "").strip()
            )
        _parse(name, source)
        if name not in (names := self._names()) and len(names) >= MAX_SKILLS:
            raise _invalid(f"there are already {MAX_SKILLS} skills. Remove one with skills.remove(name).")
        if twins := [each for each in names if each != name and HERE.key(each) == HERE.key(name)]:
            raise _invalid(f"this system cannot tell its name from that of the skill '{twins[0]}'.")
        if HERE.holdable(name) != name:
            raise _invalid("this system keeps its name for a device.")
        try:
            self._write(self._path(name), source)
        except OSError as error:
            raise CallError(f"it could not be written ({error.strerror}).") from None

    def remove(self, name: str) -> None:
        try:
            self._existing(name).unlink()
        except OSError as error:
            raise CallError(f"its file could not be deleted ({error.strerror}).") from None

    def _names(self) -> list[str]:
        with suppress(OSError):
            stems = (name.removesuffix(".py") for name in os.listdir(self.folder) if name.endswith(".py"))
            return sorted(filter(_is_name, stems))
        return []

    def _path(self, name: str) -> Path:
        return self.folder / f"{name}.py"

    def _existing(self, name: str) -> Path:
        if name not in (names := self._names()):
            raise _invalid(f"There is no skill '{name}'. {PythonNames(names).suggest(name)}")
        return self._path(name)

    def _write(self, path: Path, source: str) -> None:
        """Writes a skill's file all or nothing, so that a full disk cannot cost the earlier version."""
        files.private_folders(self.folder.parents[1], self.folder)
        with tempfile.TemporaryDirectory(dir=self.folder) as folder:
            (draft := Path(folder, path.name)).write_bytes(source.encode())
            files.replace(draft, path)


def _could_be_shared(parent: Path, name: str) -> bool:
    """Tells whether a caller's folder could be another caller's too, as `Ann` and `ann` are where case is ignored."""
    if not HERE.ignores_case:
        return False
    twins = [each.name for each in parent.glob("*") if HERE.key(each.name) == HERE.key(name)]
    return name not in twins and (bool(twins) or name != HERE.key(name) or name != HERE.holdable(name))


def _is_name(name: str) -> bool:
    return bool(_NAME.fullmatch(name)) and name not in _RESERVED and not keyword.iskeyword(name)


def _invalid(reason: str) -> CallRefusedError:
    return CallRefusedError("invalid", reason)


@lru_cache(maxsize=4 * MAX_SKILLS)
def _load(path: Path, version: object) -> Skill:
    return _parse(path.stem, _read(path))


def _read(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_SOURCE_BYTES:
            raise CallError(f"The file of skill '{path.stem}' takes more than {MAX_SOURCE_BYTES:,} bytes.")
        return importlib.util.decode_source(path.read_bytes())
    except (OSError, UnicodeError, SyntaxError, LookupError):
        raise CallError(f"The file of skill '{path.stem}' cannot be read as UTF-8 text.") from None


def _parse(name: str, source: str) -> Skill:
    try:
        with warnings.catch_warnings(action="ignore"):  # they would quote the source in the log
            body = ast.parse(source.encode()).body
        for node in reversed(body):
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.name == name:
                prefix = "await " if isinstance(node, ast.AsyncFunctionDef) else ""
                returns = f" -> {ast.unparse(node.returns)}" if node.returns else ""
                description = (ast.get_docstring(node) or "").encode(errors="replace").decode()
                signature = f"{prefix}skills.{name}({ast.unparse(node.args)}){returns}"
                return Skill(name, signature[:_MAX_SHOWN_CHARS], description[:_MAX_SHOWN_CHARS])
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise _invalid(f"the source of '{name}' is not valid Python ({error}).") from None
    raise _invalid(f"the source of '{name}' defines no function of that name.")
