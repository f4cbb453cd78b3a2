"""Where a text mentions a value that the session has seen."""

import re
from collections.abc import Container, Iterator

from kernel_gateway.privacy.detect import birth_dates, clipped_values, coordinates, person_names, phones
from kernel_gateway.privacy.learn.keys import NUMBER_KINDS
from kernel_gateway.privacy.learn.seen import SeenValues, is_telling_match
from kernel_gateway.privacy.text import labels
from kernel_gateway.privacy.text.field_roles import BARE_NAME, CITY, POSTCODE
from kernel_gateway.privacy.text.folding import UNSPACED
from kernel_gateway.privacy.text.scanned import ScannedText, Span
from kernel_gateway.privacy.text.words import ORDINARY, PLAIN

POSTCODE_LABEL = r"(?i)zip|post.?code|postal|plz"

_ADDRESS_LINES = 6
_MIN_POSTCODE_CHARS = 5  # to be masked with no street beside it. A shorter one is more often a year or a count.
_IS_SHORT_POSTCODE = re.compile(r"""(?<=["'])(?!19|20)\d{4}["']""").match  # a count is not in quotes
_BETWEEN_STRINGS, _MAX_GAP_CHARS = re.compile(r"""(?:["'],?\s+["']?|\t| \| )\Z""").search, 16
_UNSPACED_RUN = rf"[\w -]{{0,12}}?[{UNSPACED}]+(?:[\w -]{{1,12}}?[{UNSPACED}]+)*"
_SHORT_NAMES = rf"(?<!\w)([{UNSPACED}]{{1,2}}?)(?: ?([{UNSPACED}]{{1,2}}))?(?!\w)"
_ABBREVIATIONS = frozenset("jr sr esq phd mba sc eng inc ltd co st str ave rd dr ln ct pl blvd".split())
_WIDE_GAP = re.compile(r"""[^\w\s]{4}|"[,:;]|[,:;] ?"|" "|'(?:[,:;] ?| )'|[|\t\0\[\]={}]|: |[^\n ]  {2,}\S""")


class _Lines:
    """The numbers of the lines that hold one of these spans.

    They are worked out on demand, since few texts need them.
    """

    def __init__(self, scanned: ScannedText, spans: list[Span]) -> None:
        self._scanned, self._spans = scanned, spans
        self._lines: set[int] = set()
        self._counted = 0

    def __contains__(self, line: object) -> bool:
        for span in self._spans[self._counted :]:
            self._lines.update((self._scanned.line(span.start), self._scanned.line(span.end)))
        self._counted = len(self._spans)
        return line in self._lines


def add_mentions(scanned: ScannedText, seen_values: SeenValues, spans: list[Span]) -> None:
    """Adds to `spans` each mention of a seen value.

    What is in `spans` already is evidence that the words around it are personal too.
    """
    lines = _Lines(scanned, spans)
    if len(seen_values):
        folded = scanned.folded
        maybe_names = _add_phrases(scanned, seen_values, _without_emails(scanned, folded, spans), spans, lines)
        spans += list(person_names.resolve(scanned, maybe_names, lines, spans))
        spans += person_names.run_together(scanned, seen_values.phrases.kinds)
        spans += clipped_values.find(scanned, seen_values, folded)
        if seen_values.unspaced and not scanned.text.isascii():
            spans += list(_unspaced(scanned, seen_values, lines))
        if seen_values.places.kinds:
            _add_places(scanned, seen_values, folded, spans)
        if seen_values.points:
            spans += coordinates.find(scanned, seen_values.points)
    spans += list(birth_dates.find(scanned, seen_values.births, seen_values.birth_years, lines))


def _without_emails(scanned: ScannedText, folded: str, spans: list[Span]) -> str:
    """Returns the folded text with its e-mail addresses blanked out, since the names in them need no finding.

    An address is left if a seen one may start earlier than its shape says, as a!b@c.de does.
    """
    parts, done = list[str](), 0
    for start, end, kind, _ in spans:
        if kind == "EMAIL" and start >= done and scanned.text[start - 1 : start] in " \n'\",":
            parts += folded[done:start], "_".center(end - start)
            done = end
    return "".join([*parts, folded[done:]])


def _add_phrases(
    scanned: ScannedText, seen_values: SeenValues, folded: str, spans: list[Span], lines: _Lines
) -> list[person_names.Found]:
    """Adds the seen phrases in a text to `spans`, except possible names, which it returns to be judged together."""
    text = scanned.text
    maybe_names: list[person_names.Found] = []
    taken = bytearray(len(text))
    for start, end, _, _ in spans:
        taken[start:end] = b"\1" * (end - start)

    def offer(start: int, end: int, kind: str, words: list[str]) -> bool:
        if taken[start] and taken[end - 1]:
            return True
        if len(words) > 1 and text[end : end + 1] in ".)":
            end += _closes(text, start, end, words[-1])
        if kind == "NAME":
            if (level := person_names.likelihood(scanned, start, end, words)) is None:
                return False
            maybe_names.append((start, end, level))
        elif (
            _is_phrase(scanned, start, end, kind, words)
            if len(words) > 1
            else _is_value(scanned, start, end, kind, words[0], lines)
        ):
            spans.append(Span(start - (kind == "PHONE" and text[start - 1 : start] == "+"), end, kind))
        else:
            return False
        return True

    seen_values.phrases.find(folded, offer)
    return maybe_names


def _closes(text: str, start: int, end: int, last: str) -> bool:
    """Tells whether the bracket or full stop after a match belongs to the value.

    Keys have no punctuation, but a token must have all of `Ann Lee Jr.` to find her row.
    """
    if text.startswith(")", end):
        return text.count("(", start, end) > text.count(")", start, end)
    is_short = len(last) == 1 or last in _ABBREVIATIONS
    return is_short and not last.isdigit() and text.startswith(".", end) and labels.is_cell(text, start, end + 1)


def _is_phrase(scanned: ScannedText, start: int, end: int, kind: str, words: list[str]) -> bool:
    if kind != "SECRET" and _WIDE_GAP.search(scanned.text, start, end):
        return False
    if (key := "".join(words)).isdigit():  # `numbers` knows how its own kinds are grouped
        return kind not in NUMBER_KINDS and _is_value(scanned, start, end, kind, key)
    return not PLAIN.issuperset(words)


def _is_value(
    scanned: ScannedText, start: int, end: int, kind: str, word: str, personal_lines: Container[int] = ()
) -> bool:
    """Tells whether one word or number that matches a seen value is that value here.

    The shorter it is, the more likely it is something else.
    """
    text = scanned.text
    if not word.isdigit():
        shown = text[start:end]
        is_a_word = word.isalpha() and (shown.islower() or (kind == "SECRET" and shown.istitle()))
        is_distinct = len(word) > 3 and word not in ORDINARY and not is_a_word
        return word not in PLAIN and (is_distinct or scanned.role(start, end) == kind)
    if scanned.ascii[start - 1 : start] == b"." and not scanned.stands_alone(start, end):
        return False
    if not scanned.ends_alone(end) or (len(set(word)) < 3 and scanned.role(start, end) != kind):
        return False
    if len(word) >= phones.SURE_DIGITS or scanned.role(start, end) == kind:
        return True
    is_unexplained = not (scanned.heading(start, end) or scanned.before(start, 3).rstrip("'\" ").endswith(":"))
    is_placed = labels.is_cell(text, start, end) or scanned.line(start) in personal_lines
    return len(word) >= phones.MIN_DIGITS and is_unexplained and is_placed


def _unspaced(scanned: ScannedText, seen_values: SeenValues, personal_lines: _Lines) -> Iterator[Span]:
    text, values, lengths = scanned.text, seen_values.unspaced, seen_values.unspaced_lengths
    for run in re.finditer(_UNSPACED_RUN, text):
        for start in range(*run.span()):
            for length in lengths.get(text[start : start + 2], ()):
                if kind := values.get(text[start : start + length]):
                    yield Span(start, min(len(text), start + length), kind)
                    break
    # Many names are one character, which is a word too. It counts in a name's place, or as a half of a full name.
    for short in re.finditer(_SHORT_NAMES, text):
        (first, second), (start, end) = short.groups(), short.span()
        if values.get(first) != "NAME":
            continue
        if second:
            is_name = values.get(second) == "NAME"
        else:
            is_listed = text[start - 1 : start] in ("'", '"') and scanned.line(start) in personal_lines
            is_name = is_listed or scanned.role(start, end) in ("NAME", BARE_NAME)
        if is_name:
            yield Span(start, end, "NAME")


def _add_places(scanned: ScannedText, seen_values: SeenValues, folded: str, spans: list[Span]) -> None:
    streets = [span for span in spans if span.kind == "ADDRESS"]
    lines, personal_lines = _Lines(scanned, streets), _Lines(scanned, spans.copy())
    ends = {span.end for span in spans}

    def is_in_an_address(start: int, end: int) -> bool:
        """Tells whether this is labelled as a town, in a record that has each field on a line of its own."""
        line = scanned.line(start)
        is_near = any(map(lines.__contains__, range(line - _ADDRESS_LINES, line + _ADDRESS_LINES + 1)))
        return is_near and scanned.role(start, end) == CITY and not scanned.heading(start, end)

    def follows_a_value(start: int) -> bool:
        """Tells whether the cell before this one is personal, and so no label, as in `'9 Elm Street' '2139'`."""
        gap = _BETWEEN_STRINGS(scanned.text, max(0, start - _MAX_GAP_CHARS), start)
        return bool(gap and gap.start() in ends)

    def is_beside_a_person(start: int, end: int) -> bool:
        """Tells whether a postcode with no label is in a person's row, or straight after one of their values."""
        if end - start < _MIN_POSTCODE_CHARS and not _IS_SHORT_POSTCODE(scanned.text, start):
            return False
        if scanned.line(start) not in personal_lines:
            return False
        return start - 1 in ends or start - 2 in ends or labels.is_cell(scanned.text, start, end)

    def was_asked_for(key: str) -> bool:
        """Tells whether the code took a field of postcodes, and few numbers would match a seen one by chance."""
        return POSTCODE in scanned.asked.roles and is_telling_match(key, len(seen_values.places.kinds))

    def offer(start: int, end: int, kind: str, words: list[str]) -> bool:
        if len(words) > 1 and _WIDE_GAP.search(scanned.text, start, end):
            return False
        if not scanned.stands_alone(start, end) or scanned.text[start:end].islower():
            return False
        if not any(map(str.isdigit, "".join(words))):
            is_in_a_row = scanned.line(start) in personal_lines and labels.is_cell(scanned.text, start, end)
            is_place = is_in_a_row or scanned.line(start) in lines or is_in_an_address(start, end)
            is_place = is_place and not labels.is_counted(scanned.text, start, end)
            is_place = is_place and not person_names.names_a_thing(scanned, start, end)
        elif scanned.heading(start, end) or (scanned.role(start, end) and not follows_a_value(start)):
            is_place = scanned.role(start, end) == POSTCODE
        else:
            is_place = scanned.line(start) in lines or is_beside_a_person(start, end)
            is_place = is_place and not scanned.before(start, 3).rstrip("'\" ").endswith((":", "="))
            is_place = (is_place and not _starts_line(scanned, start)) or was_asked_for("".join(words))
        if is_place:
            spans.append(Span(start, end, kind))
        return is_place

    if spans or POSTCODE in scanned.asked.roles or scanned.has(POSTCODE_LABEL):
        seen_values.places.find(folded, offer)


def _starts_line(scanned: ScannedText, start: int) -> bool:
    """Tells whether this is the first thing in its row, and so likely the row's index or id."""
    _, line_break, before = scanned.before(start, 16).rpartition("\n")
    if before.strip(" ([|"):
        return False
    return not line_break or scanned.line(start - len(before) - 1) != scanned.line(start)
