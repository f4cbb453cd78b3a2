"""Which words of a masked text could still be a record's personal values, and which fields could hold them."""

import re

from kernel_gateway.privacy.detect import birth_dates
from kernel_gateway.privacy.text.field_roles import CITY, OTHER, POSTCODE, Fields
from kernel_gateway.privacy.text.scanned import ScannedText
from kernel_gateway.privacy.text.words import PLAIN
from kernel_gateway.privacy.tokens.table import TOKEN
from kernel_gateway.wire.record_search import numbers_in, words_in

_MAX_NAMES = 10_000
_MIN_LETTERS = 3
_IS_LONG_NUMBER = re.compile(rb"(?!\d+\.\d+$)\d[\d./-]{5,}\d").fullmatch
_GROUPED_NUMBER = re.compile(rb"(?<![\d.])\d(?:(?:\) ?|[ -])?\d){6,14}(?![\d.])")  # as a phone number is written
_OF_NUMBERS = ("DATE_OF_BIRTH", "PHONE", "SSN", "CREDIT_CARD")
_OF_WORDS = ("NAME", "EMAIL")


def words_to_trace(masked: str) -> list[str]:
    """Returns a masked text's words and long numbers, each once. A date is also given as YYYY-MM-DD."""
    scanned = ScannedText(TOKEN.sub(" ", masked), Fields({}))
    text = scanned.text.encode(errors="replace")
    words = (word.decode() for word in dict.fromkeys(words_in(text)) if len(word) >= _MIN_LETTERS)
    numbers = map(bytes.decode, filter(_IS_LONG_NUMBER, (number.strip(b".") for number in numbers_in(text))))
    groups = (max(numbers_in(run), key=len).decode() for run in _GROUPED_NUMBER.findall(text))
    return list(
        dict.fromkeys(
            [*(word for word in words if word not in PLAIN), *birth_dates.dates_in(scanned), *numbers, *groups]
        )
    )


def fields_for(words: list[str], names: list[str], fields: Fields) -> list[str]:
    """Returns those of the names whose fields could hold one of the words as a personal value."""
    has_digits = {word[0].isdigit() for word in words}
    useless = {None, OTHER, CITY, POSTCODE, "IP_ADDRESS"}
    useless.update(() if True in has_digits else _OF_NUMBERS, () if False in has_digits else _OF_WORDS)
    return [name for name in names[:_MAX_NAMES] if fields.role(name) not in useless]
