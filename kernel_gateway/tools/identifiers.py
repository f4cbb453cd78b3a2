"""Python names for servers, tools and parameters."""

import difflib
import hashlib
import keyword
import unicodedata
from collections import Counter
from collections.abc import Iterable

_MAX_LISTED = 30
_MAX_NAME_CHARS = 200


class PythonNames:
    """A two-way mapping between original names and unique Python identifiers.

    A name that is already valid in Python is kept, so no alias ever hides an original.
    """

    def __init__(self, originals: Iterable[str]) -> None:
        plain = {original: identifier(original) for original in originals}
        uses = Counter(plain.values())
        self.python = {
            original: name if name == original or uses[name] == 1 else identifier(f"{name}_{_digest(original)}")
            for original, name in plain.items()
        }
        self._originals = {name: original for original, name in self.python.items()} | {name: name for name in plain}

    def original(self, name: str) -> str | None:
        return self._originals.get(name)

    def suggest(self, name: str) -> str:
        """Returns a sentence that gives the names nearest to an unknown one, or else lists the names."""
        known = list(self.python.values())
        if nearest := difflib.get_close_matches(name[:_MAX_NAME_CHARS], known, cutoff=0.5):
            return f"Did you mean {' or '.join(nearest)}?"
        more = f" and {len(known) - _MAX_LISTED} more" if len(known) > _MAX_LISTED else ""
        return f"There are: {', '.join(known[:_MAX_LISTED])}{more}." if known else "There are none."


def identifier(original: str) -> str:
    normal = unicodedata.normalize("NFKC", original)  # as Python reads a name in code
    name = "".join(each if each.isalnum() and f"_{each}".isidentifier() else "_" for each in normal)
    if name.startswith("__"):  # Python keeps these for itself
        name = "_" + name.lstrip("_")
    if not name.isidentifier():
        name = "_" + name
    return name + "_" if keyword.iskeyword(name) else name


def _digest(original: str) -> str:
    return hashlib.sha256(original.encode()).hexdigest()[:6]
