"""What the documentation says of the results seen so far."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mcp_types import Tool

from kernel_gateway.tools.binding import Binding
from kernel_gateway.tools.result_shapes import Shapes
from kernel_gateway.tools.schemas.notation import PYTHON

WORDS = "name email phone street city region country company title notes status owner source".split()


def noted(*values):
    shapes = Shapes()
    for value in values:
        shapes.note("t", value)
    return shapes


@pytest.mark.parametrize(
    ("values", "text"),
    [
        (["text", None], "str | None"),
        ([[1, 2.5]], "list[float]"),
        ([[], [True]], "list[bool]"),
        (
            [[{"id": 1, "tags": []}, {"id": 2, "tags": ["x"], "note": None}]],
            "list[{id: int, tags: list[str], note?: None}]",
        ),
        ([{"id": 1, "a": ""}, {"id": 2}], "{id: int, a?: str}"),
        ([[{"id": n} if n % 2 else {"id": n, "x": 0} for n in range(10_001)]], "list[{id: int, x?: int}]"),
        ([[{"First Name": "Ann", "Last Name": "Lee"}]], "list[{'First Name': str, 'Last Name': str}]"),
        (
            [{"sha256": "", "line_2": "", "ipv4Address": "", "e2e": 1}],
            "{sha256: str, line_2: str, ipv4Address: str, e2e: int}",
        ),
        ([dict.fromkeys(WORDS, "")], "{" + ", ".join(f"{word}: str" for word in WORDS) + "}"),
        ([{"ann@example.com": {"n": 1}}], "dict[str, {n: int}]"),
        ([{"[EMAIL_1]": 1}], "dict[str, int]"),
        ([{"1001": "a", "cus_9f8A7b6c": "b", "2024-01-01": "c", "src/a.py": "d", "U024BE7LH": ""}], "dict[str, str]"),
        ([{"alice": {"age": 1}, "bob": {"age": 2}}], "dict[str, {age: int}]"),
        ([{"Ann Lee": "admin"}], "dict[str, str]"),
        ([{"Alice": 1, "Bob": 2.5}], "dict[str, float]"),
        ([{"alice": 1, "bob": 2}, {"carol": 1, "dan": 2}], "dict[str, int]"),
        ([{"total": 1, "ok": True, "ann@example.com": []}], "{total: int, ok: bool, [str]: list}"),
        ([{f"k{n}": n for n in range(100_000)}], "dict[str, int]"),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "",
)
def test_keys_and_types_are_kept_and_data_is_not(values, text):
    assert PYTHON.text(noted(*values).seen("t"), 1000) == text


def test_a_large_part_does_not_hide_the_rest():
    row = {name: [{"x": [1]}] * 9 for name in WORDS} | {"id": 1}
    assert "page: {next: str}" in PYTHON.text(noted({"rows": [row] * 99, "page": {"next": ""}}).seen("t"), 3000)


@pytest.mark.parametrize(
    ("output", "is_shown"),
    [(None, True), ({"type": "object"}, True), ({"properties": {"id": {"type": "integer"}}}, False)],
)
def test_results_are_shown_where_the_output_schema_leaves_a_guess(output, is_shown):
    binding = Binding(Tool(name="t", input_schema={}, output_schema=output), "t")
    assert binding.documentation(noted({"id": 1}).seen("t")).endswith("\nResults so far: {id: int}") == is_shown
    assert "Results" not in binding.documentation(Shapes().seen("t"))


_KEYS = st.sampled_from(["a", "b", "c", "secret@example.com", "secret-12345"])
_VALUES = st.recursive(
    st.sampled_from([None, True, 1, 1.5, "secret"]),
    lambda inner: st.lists(inner, max_size=8) | st.dictionaries(_KEYS, inner),
    max_leaves=12,
)


@settings(derandomize=True, deadline=None)
@given(st.lists(_VALUES, min_size=1, max_size=4))
def test_a_dump_holds_no_data_and_is_stale_only_when_it_says_so(values):
    shapes = Shapes()
    for value in values:
        before = shapes.dump()
        shapes.note("t", value)
        assert shapes.changed == (shapes.dump() != before)
    assert b"secret" not in shapes.dump()
    assert Shapes(shapes.dump()).seen("t") == shapes.seen("t")
