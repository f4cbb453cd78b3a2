"""Where a text mentions a value that the session has seen."""

import re
from collections.abc import Iterator

from kernel_gateway.privacy import births, clipped, labels, names, phones
from kernel_gateway.privacy.fields import BARE_NAME, POSTCODE
from kernel_gateway.privacy.folding import UNSPACED, fold
from kernel_gateway.privacy.known import Known
from kernel_gateway.privacy.lessons import NUMBER_KINDS
from kernel_gateway.privacy.spans import Span, Subject
from kernel_gateway.privacy.words import ORDINARY, PLAIN

POSTCODE_LABEL = r"(?i)zip|post.?code|postal|plz"

_UNSPACED_RUN = re.compile(rf"[\w -]{{0,12}}?[{UNSPACED}]+(?:[\w -]{{1,12}}?[{UNSPACED}]+)*")
_SHORT_NAMES = re.compile(rf"(?<!\w)([{UNSPACED}]{{1,2}}?)(?: ?([{UNSPACED}]{{1,2}}))?(?!\w)")
_WIDE_GAP = re.compile(r'[^\w\s]{4}|["|\t\0\[\]={}]|: |[^\n ]  {2,}\S')


class _Lines:
    """The lines that hold one of these spans. Few texts need to know."""

    def __init__(self, subject: Subject, spans: list[Span]) -> None:
        self._subject, self._spans = subject, spans
        self._lines: set[int] = set()
        self._counted = 0

    def __contains__(self, line: object) -> bool:
        for span in self._spans[self._counted :]:
            self._lines.update((self._subject.line(span.start), self._subject.line(span.end)))
        self._counted = len(self._spans)
        return line in self._lines


def add_mentions(subject: Subject, known: Known, spans: list[Span]) -> None:
    """What is in `spans` already is evidence that the words around it are personal too."""
    lines = _Lines(subject, spans)
    if len(known):
        folded = fold(subject.text)
        maybe_names = _add_phrases(subject, known, folded, spans)
        spans += list(names.resolve(subject, maybe_names, lines))
        spans += clipped.find(subject, known, folded)
        if known.unspaced and not subject.text.isascii():
            spans += _unspaced(subject, known)
        if known.places.kinds:
            spans += list(_places(subject, known, folded, [span for span in spans if span.kind == "ADDRESS"]))
    spans += list(births.find(subject, known.births, known.birth_years, lines))


def _add_phrases(subject: Subject, known: Known, folded: str, spans: list[Span]) -> list[names.Found]:
    text, done = subject.text, 0
    maybe_names: list[names.Found] = []
    taken = bytearray(len(text))
    for span in spans:
        taken[span.start : span.end] = b"\1" * (span.end - span.start)
    for start, end, kind, words in known.phrases.find(folded):
        if end <= done or (taken[start] and taken[end - 1]):
            continue
        word = words[0]
        if kind == "NAME":
            if len(words) > 1:
                if not names.is_phrase(subject, start, end, words):
                    continue
                level = names.SURE
            elif word in PLAIN or len(word) < 2 or word.isdigit() or names.is_encoded(text, start, end):
                continue
            else:
                level = names.likelihood(word, text[start:end])
            maybe_names.append((start, end, level))
        elif len(words) > 1:
            is_number = all(map(str.isdigit, words))
            if kind in NUMBER_KINDS and is_number:
                continue  # `numbers` knows how these are grouped
            if _WIDE_GAP.search(text, start, end) and kind != "SECRET":
                continue
            if PLAIN.issuperset(words) or (is_number and not _is_value(subject, start, end, kind, "".join(words))):
                continue
            spans.append(Span(start, end, kind))
        elif _is_value(subject, start, end, kind, word):
            spans.append(Span(start - (kind == "PHONE" and text[start - 1 : start] == "+"), end, kind))
        else:
            continue
        done = end
    return maybe_names


def _is_value(subject: Subject, start: int, end: int, kind: str, word: str) -> bool:
    """One word or number. The shorter it is, the more likely it is something else."""
    text = subject.text
    if not word.isdigit():
        is_distinct = len(word) > 3 and word not in ORDINARY and not (word.isalpha() and text[start:end].islower())
        return word not in PLAIN and (is_distinct or subject.role(start, end) == kind)
    if subject.ascii[start - 1 : start] == b"." and not subject.stands_alone(start, end):
        return False
    if not subject.ends_alone(end) or (len(set(word)) < 3 and subject.role(start, end) != kind):
        return False
    if len(word) >= phones.SURE_DIGITS or subject.role(start, end) == kind:
        return True
    is_unexplained = not (subject.heading(start, end) or subject.before(start, 3).rstrip("'\" ").endswith(":"))
    return len(word) >= phones.MIN_DIGITS and is_unexplained and labels.is_cell(text, start, end)


def _unspaced(subject: Subject, known: Known) -> Iterator[Span]:
    text, values, lengths = subject.text, known.unspaced, known.unspaced_lengths
    for run in _UNSPACED_RUN.finditer(text):
        for start in range(*run.span()):
            for length in lengths.get(text[start : start + 2], ()):
                if kind := values.get(text[start : start + length]):
                    yield Span(start, min(len(text), start + length), kind)
                    break
    # Many names are one character, which is a word too. It counts in a name's place, or as a half of a full name.
    for short in _SHORT_NAMES.finditer(text):
        first, second = short.groups()
        is_full = second and values.get(second) == "NAME"
        if values.get(first) == "NAME" and (
            is_full or (not second and subject.role(*short.span()) in ("NAME", BARE_NAME))
        ):
            yield Span(*short.span(), "NAME")


def _places(subject: Subject, known: Known, folded: str, streets: list[Span]) -> Iterator[Span]:
    if not streets and not subject.has(POSTCODE_LABEL):
        return
    lines = _Lines(subject, streets)
    for start, end, kind, words in known.places.find(folded):
        if len(words) > 1 and _WIDE_GAP.search(subject.text, start, end):
            continue
        if not subject.stands_alone(start, end) or subject.text[start:end].islower():
            continue
        if not any(map(str.isdigit, "".join(words))):
            is_place = subject.line(start) in lines
        elif (role := subject.role(start, end)) or subject.heading(start, end):
            is_place = role == POSTCODE
        else:
            is_place = subject.line(start) in lines and not subject.before(start, 3).rstrip("'\" ").endswith((":", "="))
            is_place = is_place and not _starts_line(subject, start)
        if is_place:
            yield Span(start, end, kind)


def _starts_line(subject: Subject, start: int) -> bool:
    """A row's index or id."""
    return not subject.before(start, 16).rpartition("\n")[2].strip(" ([|")
