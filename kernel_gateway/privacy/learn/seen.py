"""The personal values that a session has seen, in hash tables: a search costs the same however many there are.

Tables are only ever added to, each in one step, so they are read without a lock.
"""

import threading
import weakref
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable
from itertools import compress, count, filterfalse, islice, repeat

from kernel_gateway.privacy.learn.keys import NUMBER_KINDS, KeyBatch
from kernel_gateway.privacy.text.escapes import plain_forms

_STEM_CHARS = (10, 20, 40)
_MAX_WORDS = 40
_MAX_CHANCE = 0.05
_MAX_LEADING_NUMBERS = 3
_BLOCK_CHARS, _BLOCK_OVERLAP = 2**18, 2**10

# Given a match's start, end, kind and words, tells whether it is accepted. If so, no match within it is offered.
Offer = Callable[[int, int, str, list[str]], bool]


class Phrases:
    """A table of values of one or more words, which can be found in a folded text.

    A key is a value's folded words, run together. Its anchor is the first of them that is not a number.
    """

    def __init__(self) -> None:
        self.kinds: dict[str, str] = {}  # of an anchor that is no key, the kind is empty
        self.anchors: set[str] = set()
        self.stems: set[str] = set()  # the starts of keys, which tell when to stop adding words

    def has_stem(self, key: str) -> bool:
        """Tells whether a long value starts with the same ten characters as this key."""
        return key[: _STEM_CHARS[0]] in self.stems

    def find(self, folded: str, offer: Offer) -> None:
        """Calls `offer` with each match in a folded text. At one place, the longest match comes first."""
        for offset in range(0, len(folded), _BLOCK_CHARS) if self.kinds else ():
            start = max(0, folded.rfind(" ", max(0, offset - 2 * _BLOCK_OVERLAP), max(0, offset - _BLOCK_OVERLAP)))
            start = start or max(0, offset - _BLOCK_OVERLAP)
            end = folded.find(" ", offset + _BLOCK_CHARS, offset + _BLOCK_CHARS + _BLOCK_OVERLAP)
            self._find(f" {folded[start : max(end, offset + _BLOCK_CHARS)]} ".replace("\n", " "), start, offer)

    def _find(self, block: str, offset: int, offer: Offer) -> None:
        words, kinds, anchors, place, done = block.split(), self.kinds, self.anchors, 0, 0
        present = kinds.keys() & words
        for index in compress(count(), map(present.__contains__, words)) if present else ():
            word = words[index]
            start = block.find(f" {word} ", place)
            place = start + len(word) + 1
            if word in anchors:
                for low in self._starts(words, index) if index and words[index - 1].isdigit() else (index,):
                    for high, kind in self._extend(words, low, index):
                        if high > done:
                            left, right = start + 1, place
                            for other in reversed(words[low:index]):
                                left = block.rfind(other, 0, left)
                            for other in words[index + 1 : high]:
                                right = block.find(other, right) + len(other)
                            done = high if offer(offset + left - 1, offset + right - 1, kind, words[low:high]) else done
            if index >= done and (kind := kinds[word]):
                offer(offset + start, offset + place - 1, kind, [word])

    def _starts(self, words: list[str], anchor: int) -> list[int]:
        """Returns the indexes of the words where a key could start: the anchor, and the numbers just before it."""
        starts, key, low, short = [anchor], words[anchor], anchor - 1, _STEM_CHARS[0]
        while low >= 0 and anchor - low <= _MAX_LEADING_NUMBERS and words[low].isdigit():
            key = words[low] + key
            if len(key) < short or key[:short] in self.stems:
                starts.insert(0, low)
            low -= 1
        return starts

    def _extend(self, words: list[str], low: int, anchor: int) -> list[tuple[int, str]]:
        key, found, (short, medium, long) = words[low], [], _STEM_CHARS
        for high in range(low + 1, min(len(words), low + _MAX_WORDS)):
            key += words[high]
            size = len(key)
            if size >= short and key[: short if size < medium else medium if size < long else long] not in self.stems:
                break
            if high >= anchor and (kind := self.kinds.get(key)):
                found.append((high + 1, kind))
        return found[::-1]


class SeenValues:
    """The personal values that one session has seen. A batch of keys goes into one of these tables:

    - `keys`: values that are masked wherever they are; `keys.anchors`: their anchors.
    - `words`: keys that need no anchor, since only one word or number can match them.
    - `places` and `places.anchors`: towns and postcodes, which are personal only as a part of an address.
    - `births`: dates, as YYYY-MM-DD.
    - `points`: the latitudes and longitudes of addresses.
    - `unspaced`: values, as they are, in scripts that have no word breaks.
    """

    def __init__(self) -> None:
        self.phrases, self.places = Phrases(), Phrases()
        self.births: set[str] = set()
        self.points: set[str] = set()
        self.birth_years = frozenset[str]()
        self.unspaced: dict[str, str] = {}
        self.unspaced_lengths: dict[str, tuple[int, ...]] = {}  # by the first two characters, longest first
        self.version = 0  # goes up after each change
        self._ordered: list[str] = []
        self._reversed_numbers: list[str] = []
        self._keys_reversed = 0
        self._emails: list[str] = []
        self._are_emails_sorted = True
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return sum(map(len, (self.phrases.kinds, self.places.kinds, self.births, self.points, self.unspaced)))

    @property
    def has_emails(self) -> bool:
        return bool(self._emails)

    def absorb(self, batches: Iterable[KeyBatch]) -> list[KeyBatch]:
        """Adds batches of keys to their tables, and returns the keys that were new."""
        added = [(table, kind, new) for table, kind, keys in batches if (new := self._add_to_table(table, kind, keys))]
        if added:
            with _in_use_lock:
                self.version += 1
                _in_use.add(self)
        return added

    def kind_starting(self, prefix: str) -> str | None:
        """Returns the kind of a seen value that starts with this prefix.

        The keys are sorted only when this is needed.
        """
        kinds = self.phrases.kinds
        with self._lock:
            if len(self._ordered) < len(kinds):
                self._ordered += list(islice(kinds, len(self._ordered), None))
                self._ordered.sort()
            index = bisect_left(self._ordered, prefix)
            near = self._ordered[index : index + 8]
        return next((kinds[key] for key in near if key.startswith(prefix) and kinds[key]), None)

    def number_ending(self, digits: str) -> tuple[str | None, int]:
        """Returns the kind of a seen number that ends in these digits, and how many numbers have been seen."""
        kinds = self.phrases.kinds
        with self._lock:
            if self._keys_reversed < len(kinds):
                new = list(islice(kinds, self._keys_reversed, None))
                self._keys_reversed += len(new)
                self._reversed_numbers += (key[::-1] for key in new if kinds[key] in NUMBER_KINDS)
                self._reversed_numbers.sort()
            numbers, backwards = self._reversed_numbers, digits[::-1]
            index = bisect_left(numbers, backwards)
            is_found = index < len(numbers) and numbers[index].startswith(backwards)
            return kinds[numbers[index][::-1]] if is_found else None, len(numbers)

    def starts_an_email(self, prefix: str) -> bool:
        """Tells whether a seen e-mail address starts with this prefix and is longer."""
        with self._lock:
            if not self._are_emails_sorted:
                self._emails.sort()
                self._are_emails_sorted = True
            index = bisect_right(self._emails, prefix)
            return index < len(self._emails) and self._emails[index].startswith(prefix)

    def _add_to_table(self, table: str, kind: str, keys: list[str]) -> list[str]:
        name, _, part = table.partition(".")
        phrases = self.places if name == "places" else self.phrases
        if table == "births":
            new = list(set(keys) - self.births)
            self.births.update(new)
            with self._lock:
                self.birth_years |= {key[:4] for key in new}
        elif table == "points":
            self.points.update(new := list(set(keys) - self.points))
        elif table == "unspaced":
            new = [key for key in dict.fromkeys(map(plain_forms, keys)) if key not in self.unspaced]
            for key in new:
                self.unspaced[key] = kind
                lengths = {len(key), *self.unspaced_lengths.get(key[:2], ())} - {1}
                self.unspaced_lengths[key[:2]] = tuple(sorted(lengths, reverse=True))
        elif part:
            new = list(filterfalse(phrases.anchors.__contains__, keys))
            phrases.anchors.update(new)
            phrases.kinds.update(zip(filterfalse(phrases.kinds.__contains__, new), repeat("")))
        else:
            new = list(filterfalse(phrases.kinds.get, keys))
            longer = new if table != "words" else []
            for size in _STEM_CHARS:
                longer = [key for key in longer if len(key) >= size]
                phrases.stems.update([key[:size] for key in longer])
            phrases.kinds.update(zip(new, repeat(kind)))
            if kind == "EMAIL" and new:
                with self._lock:
                    self._emails += new
                    self._are_emails_sorted = False
        return new


def is_telling_match(digits: str, seen_count: int) -> bool:
    """Tells whether a number that matches one of so many seen values is unlikely to do so by chance."""
    return bool(seen_count <= _MAX_CHANCE * 10 ** len(digits))


_in_use, _in_use_lock = weakref.WeakSet[SeenValues](), threading.Lock()


def in_use() -> list[SeenValues]:
    """Returns the seen values of each session that is awake."""
    with _in_use_lock:
        return list(_in_use)
