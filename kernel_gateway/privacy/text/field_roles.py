"""What a field's name says about its values. The same rules read JSON keys, labels and column headings."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, lru_cache

from kernel_gateway.config.pii import NOT_PERSONAL
from kernel_gateway.privacy.text import field_names
from kernel_gateway.privacy.text.folding import without_accents

# Roles that are not kinds, because they depend on the record or the value.
BARE_NAME = "name"
PERSON = "person"
PARTY = "party"  # holds a person's record, or their address
DESTINATION = "destination"  # the same, and more likely an address
POSTCODE = "postcode"
CITY = "city"
LOCATION = "location"  # a street address, or a room, a town or a URL
COORDINATE = "coordinate"
BIRTH_PART = "birth part"  # the day, month or year of a date of birth
PASS = "pass"  # a password, or a step or a test's result
OTHER = "other"

_MAX_NAME_CHARS = 80
_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})|[\W_]+")
_REMARK = re.compile(r"(?<=\w) ?[(\[].*")  # as in `Phone (work)`
_NOT_THE_VALUE = re.compile(r"(?:is|has|count|total)_|(?:num|n)_.*s$").match
_A_TIME = re.compile(r"\w+ed_(?:at|on)").fullmatch
_UMLAUTS = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue"})


@lru_cache(4096)
def normal(name: str) -> str:
    """Returns a name as lower-case words with no accents: `billingAddress` and `Billing Address` are the same."""
    if not name.isascii():
        name = without_accents(unicodedata.normalize("NFKD", name))
    return _WORD_BREAK.sub("_", name).strip("_").casefold()


class Fields:
    """Tells what a field holds from its name, by the built-in names and those that `pii.fields` adds."""

    def __init__(self, added: Mapping[str, str]) -> None:
        self.added = {normal(name): kind for name, kind in added.items()}

    def role(self, name: str) -> str | None:
        """Returns the kind of value that a field of this name holds, or one of the roles above."""
        if not name or len(name) > _MAX_NAME_CHARS:
            return None
        if self.added and (kind := self.added.get(normal(name))):
            return OTHER if kind == NOT_PERSONAL else kind
        return _role(name)


class _Vocabulary:
    """The lists of `field_names`, by their words run together."""

    def __init__(self) -> None:
        self.numbered = {key: role for role, names in field_names.NUMBERED.items() for key in _keys(names)}
        self.roles = self.numbered | {key: role for role, names in field_names.PLAIN.items() for key in _keys(names)}
        self.bare_names = set(_keys(field_names.BARE_NAMES))
        self.endings = tuple(_keys(field_names.ENDINGS))
        self.number_words = tuple(_keys(field_names.NUMBER_WORDS))
        self.qualifiers = set(_keys(field_names.QUALIFIERS))

    def role(self, words: list[str]) -> str | None:
        while len(words) > 1 and (
            words[-1] in self.qualifiers or words[-1].isdigit() or words[-1] in field_names.LINKS
        ):
            if role := self._longest(words):
                return role
            words = words[:-1]
        if not self.bare_names.isdisjoint(_singulars("".join(words))):
            return BARE_NAME
        role = self._longest(words)
        return (role == PERSON and self._owned(words[:-1])) or role or self._compound(words)

    def _longest(self, words: list[str]) -> str | None:
        keys = (key for start in range(len(words)) for key in _singulars("".join(words[start:])))
        return next(filter(None, map(self.roles.get, keys)), None)

    def _owned(self, words: list[str]) -> str | None:
        """Returns the role of what stands before a word for a person, as in `nom_du_client` or `email_cliente`."""
        words = [word for word in words if word not in field_names.LINKS]
        role = self.role(words) if words else None
        return "NAME" if role == BARE_NAME else role if role in ("EMAIL", "PHONE", "ADDRESS", "NAME") else None

    def _compound(self, words: list[str]) -> str | None:
        for word in _singulars(words[-1]):
            if word.endswith(self.endings):
                return self.roles[max(filter(word.endswith, self.endings), key=len)]
            for number in filter(word.endswith, self.number_words):
                rest = [*words[:-1], word.removesuffix(number)]
                keys = ("".join(rest[start:]) for start in range(len(rest)))
                if role := next(filter(None, map(self.numbered.get, keys)), None):
                    return role
        return next((role for part, role in field_names.WITHIN.items() if part in words[-1]), None)


_vocabulary = cache(_Vocabulary)


@lru_cache(4096)
def _role(name: str) -> str | None:
    if (bare := _REMARK.sub("", name)) != name:
        role = _role(bare)
        return "NAME" if role == BARE_NAME and _role(normal(name)) == "NAME" else role
    if not (name := normal(name)) or _NOT_THE_VALUE(name):
        return None
    return _vocabulary().role(name.split("_")) or (OTHER if _A_TIME(name) else None)


def _keys(names: Iterable[str]) -> Iterator[str]:
    for name in names:
        if name.isascii():
            yield name.replace("_", "")
        else:
            yield from (normal(each).replace("_", "") for each in (name, name.translate(_UMLAUTS)))


def _singulars(word: str) -> tuple[str, ...]:
    """Returns the word, and the word without a count or a plural ending."""
    stem = word.rstrip("0123456789")
    return (word, stem, stem[:-1], stem.removesuffix("es")) if stem.endswith("s") else (word, stem)
