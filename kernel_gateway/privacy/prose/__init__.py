"""Names and street addresses in running text, where no field says what they are."""

from kernel_gateway.privacy.prose import people, streets
from kernel_gateway.privacy.spans import Span, Subject

_MIN_CHARS = 5


def find(subject: Subject, found: list[Span]) -> list[Span]:
    """Finds names and addresses. `found` is what the other detectors found, which is a sign of a person nearby."""
    text = subject.text
    if len(text) < _MIN_CHARS or not (subject.digit_count or found or not text[1:].islower()):
        return []
    addresses = streets.find(subject, found)
    return addresses + people.find(subject, found + addresses)
