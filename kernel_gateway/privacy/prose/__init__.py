"""Names and street addresses in running text, where no field says what they are."""

from kernel_gateway.privacy.prose import people, streets
from kernel_gateway.privacy.text.scanned import ScannedText, Span


def find(scanned: ScannedText, found: list[Span]) -> list[Span]:
    """Finds names and addresses. `found` is what the other detectors found, which is a sign of a person nearby."""
    # A capital that only starts the text, as in `Tools called: a.b.`, is a name's only beside a number: `Ann, age 7`.
    text = scanned.text if scanned.digit_count else scanned.text[1:]
    if not found and text == text.lower():
        return []
    addresses = streets.find(scanned, found)
    return addresses + people.find(scanned, found + addresses)
