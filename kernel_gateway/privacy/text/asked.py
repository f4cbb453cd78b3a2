"""What a cell's code shows about its output: which personal fields it takes, and how it cuts strings."""

import re
from typing import NamedTuple

from kernel_gateway.privacy.text.field_roles import PERSON, POSTCODE, Fields

_TELLING = frozenset(("NAME", PERSON, POSTCODE, "DATE_OF_BIRTH"))
_OF_WORDS, _OF_NUMBERS = ("NAME", PERSON, "ADDRESS", "EMAIL"), ("PHONE", "SSN", "CREDIT_CARD")
_MIN_CHARS, _TELLING_CHARS, _MAX_CHARS, _MAX_SIZES = 4, 7, 40, 8
_FIELD = re.compile(r"""(?:(?<!tools)\.|["'])([^\W\d][\w ]{2,40}?)(?:["']|\b(?![ \w]|\()|(?= (?:for|in|if)\b))""")
# As Python, pandas, polars, JavaScript and SQL write them. A format's precision cuts a string if it has no type.
_CUT = re.compile(
    r"(?:\[0?: ?|(?:slice|substring|substr)\((?:stop=|0, ?)|str\.head\(|:[<>^]?\d*\.(?=\d+s?\})|%-?\d*\.(?=\d+s)"
    r"|(?i:substr(?:ing)?\([^(),]+, ?1, ?|left\([^(),]+, ?))(?P<start>\d\d?)(?!\d)"
    r"|(?:\[-(?=\d+:\])|(?:slice|substr)\(-|str\.tail\(|(?i:substr(?:ing)?\([^(),]+, ?-|right\([^(),]+, ?))"
    r"(?P<end>\d\d?)(?!\d)"
    r"""|["'/](?:\^?\(?(?:\[\^|\.[*+]\)?))?(?P<mailbox>@)(?![a-z])"""
)
_MAY_CUT = re.compile(r"[:-] ?\d|\.\d|, ?\d|@|\(\d|p=\d").search  # a quick test, which most small cells fail


class Asked(NamedTuple):
    """The signs in some code that its output has personal values, or parts of them, with no label.

    `roles` are of the fields that it takes. `starts` and `ends` are the lengths to which it cuts strings.
    """

    roles: frozenset[str] = frozenset()
    starts: frozenset[int] = frozenset()
    ends: frozenset[int] = frozenset()
    has_mailboxes: bool = False
    takes_emails: bool = False  # and cuts something

    @property
    def lists_people(self) -> bool:
        return "NAME" in self.roles or PERSON in self.roles

    @property
    def cuts(self) -> bool:
        return bool(self.starts or self.ends or self.has_mailboxes)


NOTHING = Asked()


def asked_by(code: str, fields: Fields) -> Asked:
    """Returns what some code asks for, or `NOTHING` itself."""
    names = _FIELD.findall(code)
    cuts = list(_CUT.finditer(code)) if _MAY_CUT(code) else []
    roles = set(map(fields.role, set(names))) if names else set()
    if not cuts:
        return NOTHING if _TELLING.isdisjoint(roles) else Asked(_TELLING.intersection(roles))
    starts, ends = (
        frozenset([size for cut in cuts if _MIN_CHARS <= (size := int(cut[side] or 0)) <= _MAX_CHARS][-_MAX_SIZES:])
        for side in ("start", "end")
    )
    # `rows[:5]` cuts no string, and a short piece is anything's. So that needs a sign of whose it is.
    if starts and roles.isdisjoint(_OF_WORDS) and "name" not in code.lower():
        starts = frozenset(size for size in starts if size >= _TELLING_CHARS)
    if ends and roles.isdisjoint(_OF_NUMBERS):
        ends = frozenset(size for size in ends if size >= _TELLING_CHARS)
    has_mailboxes, takes_emails = any(cut["mailbox"] for cut in cuts), bool(starts) and "mail" in code.lower()
    asked = Asked(_TELLING.intersection(roles), starts, ends, has_mailboxes, takes_emails)
    return NOTHING if asked == NOTHING else asked
