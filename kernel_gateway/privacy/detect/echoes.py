"""Where a cell's output repeats a value that the cell wrote as a token.

A town, a postcode or a name that is a common word is otherwise masked only beside a person. But a tool that quotes its
arguments, or code that prints what it filtered on, would tell the model what its token stands for.
"""

from collections.abc import Iterator, Mapping
from itertools import islice

from kernel_gateway.privacy.text import labels
from kernel_gateway.privacy.text.scanned import ScannedText, Span

_MAX_VALUES = 200  # each takes a pass over the text
_MIN_CHARS = 3


def find(scanned: ScannedText, kinds: Mapping[str, str]) -> Iterator[Span]:
    """Yields each place that has exactly one of the values. A number counts only in quotes, since it may be a count."""
    text = scanned.text
    for value, kind in islice(kinds.items(), _MAX_VALUES):
        end = 0
        while len(value) >= _MIN_CHARS and (start := text.find(value, end)) >= 0:
            end = start + len(value)
            is_quoted = text.endswith(("'", '"'), 0, start) and labels.is_cell(text, start, end)
            is_in_a_word = text[start - 1 : start].isalnum() or text[end : end + 1].isalnum()
            if is_quoted or not (value.isdigit() or is_in_a_word or not scanned.stands_alone(start, end)):
                yield Span(start, end, kind)
