"""The names that an e-mail address gives away: the one shown before it, and those that it is made of."""

import re
from collections.abc import Iterator

from kernel_gateway.privacy.prose.candidates import (
    Candidates,
    NameWord,
    is_listed,
    is_organisation,
    is_unusual,
    merged,
    name_from,
)
from kernel_gateway.privacy.prose.lexicon import NO_NAME, look_up, spelling
from kernel_gateway.privacy.text.scanned import Span

_MESSAGE_REACH, _MAX_DISPLAY_CHARS = 1500, 80
_MIN_PART_CHARS = 3
# Matched on reversed text, since a pattern that is anchored at its end would be tried from every start.
_DISPLAY_NAME = re.compile(r"""(?::otliam)?(?:< {0,2}|[(\[] |\(\])(?:"([^"\n]+)"|'([^"\n]+?)'(?!\w)|([^\n<>"\[:;]+))""")
_NOTE = re.compile(r" (?:\([^()]*\)|via .*)$")
_IN_LOWER_CASE = re.compile(r"\b[a-z]+ [a-z]+$")
_WORD = re.compile(r"\w+")
_LETTERS = re.compile(r"[a-z]+")


def find(candidates: Candidates, emails: list[Span]) -> Iterator[list[NameWord]]:
    """Yields the names that these e-mail addresses give away. `emails` is in the order of the text."""
    text = candidates.text
    for email in emails:
        if text[email.start - 1 : email.start] in ("<", "(", "[", ":"):
            yield _display_name(candidates, email)
    mailboxes: set[str] | None = None
    for start, end in merged([(email.start - _MESSAGE_REACH, email.end + _MESSAGE_REACH) for email in emails], 0):
        for run in candidates.between(start, end):
            mailboxes = _mailboxes(text, emails) if mailboxes is None else mailboxes
            if name := _spelled_out(run, mailboxes):
                yield name


def _mailboxes(text: str, emails: list[Span]) -> set[str]:
    """Returns what stands before each `@`, as letters alone, and its parts if one of them is a given name."""
    keys = set[str]()
    for mailbox in {text[email.start : email.end].partition("@")[0] for email in emails}:
        parts = _LETTERS.findall(spelling(mailbox))
        keys.add(f"{''.join(parts)}@")
        if any(len(part) >= _MIN_PART_CHARS and look_up(part).is_given for part in parts[:2]):
            keys.update(part for part in parts if len(part) >= _MIN_PART_CHARS)
    return keys


def _spelled_out(run: list[NameWord], mailboxes: set[str]) -> list[NameWord]:
    """Returns the name in a run that an address spells out.

    Examples are `James` in james.w@… and `Ifeoma Adeyemi` in iadeyemi@…
    """
    words = [spelling(part.text) for part in run]
    for index, first in enumerate(words):
        last = words[index + 1] if index + 1 < len(words) else ""
        spellings = (f"{first}{last}@", f"{first[0]}{last}@", f"{first}{last[0]}@", f"{last}{first}@") if last else ()
        if first in mailboxes or not mailboxes.isdisjoint(spellings):
            name, word = name_from(run[index:]), run[index].word
            if (
                name
                and (not word.is_common or (len(name) > 1 and word.is_given))
                and (first in mailboxes or len(name) > 1)
            ):
                return name
    return []


def _display_name(candidates: Candidates, email: Span) -> list[NameWord]:
    """Returns the person's name that is shown before an address, if any.

    It takes `Tobias Wendlandt <tw@…>` and `"Wendlandt, Tobias" <tw@…>`, but not `Build Alerts <ci@…>`.
    """
    text = candidates.text
    shown = _DISPLAY_NAME.match(text[max(0, email.start - _MAX_DISPLAY_CHARS) : email.start][::-1])
    if not shown or not (group := shown.lastindex):
        return []
    start, end = email.start - shown.end(group), email.start - shown.start(group)
    end -= len(note[0]) if (note := _NOTE.search(text, start, end)) else 0
    if lower := _IN_LOWER_CASE.search(text, start, end):
        words = [NameWord(*word.span(), word[0]) for word in _WORD.finditer(text, lower.start(), end)]
        return words if words[0].word.is_given and is_unusual(words) else []
    found = list(candidates.between(start, end))
    if not found or found[-1][-1].end != end:
        return []
    words, address = found[-1], text[email.start : email.end]
    if len(found) > 1 and text[found[-2][-1].end : words[0].start] == ", " and (group < 3 or len(words) == 1):
        name = words + found[-2]
        if _is_owner(address, name):
            return found[-2] + words
    while words and words[0].word.is_common and not words[0].word.is_given:
        words = words[1:]
    return words if words and _is_owner(address, words) else []


def is_sender(name: str, address: str) -> bool:
    """Tells whether the name that is shown with an address is a person's."""
    words = [NameWord(*word.span(), word[0]) for word in _WORD.finditer(name)]
    return bool(words) and (_is_owner(address, words) or ("," in name and _is_owner(address, words[::-1])))


def _is_owner(address: str, name: list[NameWord]) -> bool:
    """Tells whether a display name is a person's. If no list has it, neither it nor the address may be a service's."""
    if is_organisation(name):
        return False
    if is_listed(name):
        return True
    mailbox, _, domain = spelling(address).partition("@")
    words = [spelling(part.text) for part in name]
    if len(name) == 1:
        return name[0].word.is_given and words[0] in mailbox
    is_service = any(len(part) > 3 and look_up(part) == NO_NAME for part in _LETTERS.findall(mailbox))
    if any(word in mailbox and word not in domain for word in words) and not is_service:
        return True
    return is_unusual(name) and not is_service and words[0] not in domain
