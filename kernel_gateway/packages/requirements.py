"""What may be asked for: a name, a version and extras, and never an address, a path or an option."""

import re
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from kernel_gateway.packages.auto_install import package_meant
from kernel_gateway.packages.errors import PackageError
from kernel_gateway.wire.installs import MAX_NAME_CHARS

SCHEMES = ("npm:", "jsr:")

_PART = r"[A-Za-z0-9][\w.-]*"
_NPM = re.compile(rf"(npm|jsr):/?((?:@{_PART}/)?{_PART})(?:@([\w^~<>=*][\w.+^~<>=*| -]*))?", re.ASCII)
_ARCHIVE = re.compile(r"\.(whl|zip|tar|tgz|tbz|txz|tlz|tar\.\w+)$", re.IGNORECASE)


@dataclass(frozen=True)
class NpmRequirement:
    """An npm or JSR package that was asked for.

    `label` is as a cell writes it, such as jsr:@std/csv; `versions` is a range or a tag, and empty for any.
    """

    label: str
    versions: str = ""

    @property
    def name(self) -> str:
        """The package's name in an npm registry."""
        scheme, _, name = self.label.partition(":")
        return f"@jsr/{name[1:].replace('/', '__')}" if scheme == "jsr" else name


def parse(text: str, markers: Mapping[str, str] | None = None) -> Requirement | NpmRequirement | None:
    """Parses a requirement, or returns None if there is nothing to install where those markers hold.

    The result is rebuilt from its parts, so it is safe to write out.
    """
    text = text.strip()
    if len(text) > MAX_NAME_CHARS:
        raise PackageError(f"A requirement has at most {MAX_NAME_CHARS} characters.")
    try:
        return _parse_npm(text) if text.startswith(SCHEMES) else _parse_python(text, markers)
    except (ValueError, KeyError, RecursionError):
        raise PackageError(
            f"{text!r} is not a requirement. Give a name, with a version or extras if needed, such as "
            '"pandas[excel]>=2", "npm:zod@3" or "jsr:@std/csv". URLs, paths and options are refused.'
        ) from None


def _parse_python(text: str, markers: Mapping[str, str] | None) -> Requirement | None:
    given = Requirement(text)
    # After ===, any text counts as a version.
    if given.url or _ARCHIVE.search(given.name) or any(part.operator == "===" for part in given.specifier):
        raise ValueError(text)
    if given.marker and not given.marker.evaluate(markers):
        return None
    # A version says that this very package is wanted.
    if not given.specifier and given.name in sys.stdlib_module_names:
        return None
    name = given.name if given.specifier else package_meant(given.name)
    extras = ",".join(map(canonicalize_name, given.extras))
    return Requirement(f"{canonicalize_name(name)}[{extras}]{given.specifier}")


def _parse_npm(text: str) -> NpmRequirement:
    if not (found := _NPM.fullmatch(text)):
        raise ValueError(text)
    scheme, name, versions = found.groups("")
    if _ARCHIVE.search(versions) or (scheme == "jsr" and not name.startswith("@")):
        raise ValueError(text)
    return NpmRequirement(label_of(name) if scheme == "npm" else f"jsr:{name}", versions)


def label_of(npm_name: str) -> str:
    if npm_name.startswith("@jsr/") and "__" in npm_name:
        return f"jsr:@{npm_name.removeprefix('@jsr/').replace('__', '/', 1)}"
    return f"npm:{npm_name}"


def is_allowed(label: str, patterns: Iterable[str]) -> bool:
    """Tells whether a package matches a pattern. Only `*` spans registries: `n*` does not let in npm:anything."""
    for pattern in patterns:
        if pattern.startswith(SCHEMES):
            if fnmatchcase(label, pattern):
                return True
        elif pattern == "*" or (not label.startswith(SCHEMES) and fnmatchcase(label, canonicalize_name(pattern))):
            return True
    return False
