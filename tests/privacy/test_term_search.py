"""The search for many terms at once finds each of them, whatever they have in common."""

import math

import pytest

from kernel_gateway.kernel.chores.term_search import ANYWHERE, TermSearch, in_column

VALUES = {
    "ann": "Ann",
    "anna": "ANNA",
    "annab*": "Annabelle",
    "ann 12": "Ann 0012",
    "ann 123": "Ann  --  123",
    "änne": "Änne",
    "12 long acre": "12\u00a0Long Acre",
    "12 long acres": "12 Long\u2013Acres",
    "featherstonehaugh": "Featherstonehaugh",
    "featherstonehall": "Featherstonehall",
}
OTHERS = ["Annex", "Joanna", "13 Long Acre", "Featherstoneha"]


@pytest.mark.parametrize("place", [ANYWHERE, in_column(1, ",")])
@pytest.mark.parametrize("without", [None, "ann"])
def test_terms_that_start_alike_are_all_found(place, without):
    wanted = {term: value for term, value in VALUES.items() if term != without}
    lines = [f"x,{value}".encode() for value in (*wanted.values(), *OTHERS)]
    hits = TermSearch({"name": (place, wanted)}, math.inf).hits(b"\n".join(lines))
    assert [hit.line for hit in hits] == lines[: len(wanted)]


def test_terms_that_are_each_the_start_of_the_next_are_found():
    terms = ["a" * size for size in range(3, 300)]
    assert TermSearch({"name": (ANYWHERE, terms)}, math.inf).has_any(b"b " + b"a" * 20 + b" c")
