"""How schemas are shown, and how arguments are checked against them."""

import socket

import jsonschema_rs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mcp_types import Tool

from kernel_gateway.tools.binding import Binding, ToolParameter

INT, STR, NULL = {"type": "integer"}, {"type": "string"}, {"type": "null"}
NODE = {"type": "object", "properties": {"n": INT, "kids": {"type": "array", "items": {"$ref": "#/$defs/Node"}}}}
ROW = {"type": "object", "properties": {"id": INT, "tag": STR}, "required": ["id"], "additionalProperties": False}
DEFS = {"Node": NODE, "Row": ROW, "a/b c": INT, "Loop": {"$ref": "#/$defs/Loop"}}
ROWS = {"type": "array", "items": {"$ref": "#/$defs/Row"}}
SHAPES = {"oneOf": [{"properties": {"is": {"const": name}, "size": size}} for name, size in (("a", INT), ("b", STR))]}


def bind(properties, description=None, output=None, **more):
    schema = {"type": "object", "properties": properties, "$defs": DEFS, **more}
    return Binding(Tool(name="t", description=description, input_schema=schema, output_schema=output), "t")


@pytest.mark.parametrize(
    ("schema", "python", "typescript"),
    [
        ({"anyOf": [INT, NULL]}, "int | None", "number | null"),
        ({"type": ["null", "string"]}, "str | None", "string | null"),
        ({**STR, "nullable": True}, "str | None", "string | null"),
        ({"anyOf": [{"not": {}}, INT]}, "int", "number"),
        ({}, "Any", "any"),
        (True, "Any", "any"),
        ({"type": "text", "items": 3, "enum": "x"}, "list", "any[]"),
        ({"enum": ["a", 1, True, None]}, "'a' | 1 | True | None", '"a" | 1 | true | null'),
        ({"const": "it's"}, '"it\'s"', '"it\'s"'),
        ({**STR, "enum": ["x" * 500]}, "str", "string"),
        ({"$ref": "#/$defs/Nothing"}, "Any", "any"),
        ({"$ref": "#/$defs/Loop"}, "Any", "any"),
        ({"$ref": "#/$defs/a~1b%20c"}, "int", "number"),
        ({"$ref": "#/$defs/Node"}, "{n?: int, kids?: list[dict]}", "{ n?: number; kids?: Record<string, any>[] }"),
        (ROWS, "list[{id: int, tag?: str}]", "{ id: number; tag?: string }[]"),
        ({"items": {"type": ["string", "null"]}}, "list[str | None]", "Array<string | null>"),
        ({"allOf": [ROW, {"required": ["tag"]}]}, "{id: int, tag: str}", "{ id: number; tag: string }"),
        ({"type": "array", "prefixItems": [INT, STR]}, "tuple[int, str]", "[number, string]"),
        ({"type": "array", "items": [INT, STR]}, "tuple[int, str]", "[number, string]"),
        ({"additionalProperties": INT}, "dict[str, int]", "Record<string, number>"),
        ({"patternProperties": {"^x": INT}, "additionalProperties": False}, "dict[str, int]", "Record<string, number>"),
        ({"properties": {"a-b": INT}}, "{'a-b'?: int}", '{ "a-b"?: number }'),
    ],
)
def test_types(schema, python, typescript):
    binding = bind({"p": schema}, required=["p"])
    assert binding.signature() == f"t(p: {python})"
    assert binding.signature("typescript") == f"t(args: {{ p: {typescript} }}): Promise<any>"


def test_parameters_have_python_names_and_the_required_come_first():
    binding = bind(
        {"from": {**INT, "default": 1}, "a-b": STR, "description": STR}, "Does it.", required=["description"]
    )
    assert binding.summary() == "t(description: str, from_: int = 1, a_b: str = ...)  # Does it."
    assert binding.parameters() == [
        ToolParameter("description", "str", True, None),
        ToolParameter("from_", "int", False, "1"),
        ToolParameter("a_b", "str", False, None),
    ]
    assert binding.with_original_names({"from_": 2, "a-b": ""}) == {"from": 2, "a-b": ""}
    assert '{ description: string; from?: number; "a-b"?: string }' in binding.signature("typescript")


@pytest.mark.parametrize("schema", [{"$ref": "#/$defs/Row"}, {"allOf": [ROW]}, {"anyOf": [ROW, {**ROW, "title": "x"}]}])
def test_parameters_are_found_behind_references_and_combinations(schema):
    binding = Binding(Tool(name="t", input_schema={**schema, "$defs": DEFS}), "t")
    assert binding.signature() == "t(id: int, tag: str = ...)"
    assert binding.problems({"id": 1}) == []
    assert binding.problems({}) == ["id is missing"]


def test_documentation_describes_nested_fields_and_the_result():
    row = {"properties": {"id": {**INT, "description": "Its\n number.", "minimum": 1, "maximum": 2**53}}}
    output = {"properties": {"result": {"items": {"$ref": "#/$defs/R"}}}, "$defs": {"R": row}}
    binding = bind({"rows": {"items": row, "description": "To add."}}, "Adds */ rows.", output)
    assert binding.documentation().splitlines() == [
        "t(rows: list[{id?: int}] = ...) -> list[{id?: int}]",
        "Adds */ rows.",
        "  rows: To add.",
        "  rows[].id: Its number. (>= 1)",
        "  result[].id: Its number. (>= 1)",
    ]
    comment, declaration = binding.documentation(language="typescript").split("*/")
    assert comment.startswith("/** Adds")
    assert declaration == "\nt(args?: { rows?: { id?: number }[] }): Promise<{ id?: number }[]>"


def test_a_summary_shortens_what_the_documentation_gives_whole():
    binding = bind({"zone": {"enum": [f"zone-{n}" for n in range(100)]}}, "word " * 100)
    assert len(binding.summary()) < 320 and "'zone-0' | " in binding.summary() and " more" in binding.summary()
    assert "'zone-99'" in binding.documentation()


@pytest.mark.parametrize(
    ("schema", "value", "problem"),
    [
        (INT, "secret", "p must be int, not str"),
        (INT, True, "p must be int, not bool"),
        ({"anyOf": [INT, NULL]}, [], "p must be int | None, not list"),
        ({"enum": ["a", "b"]}, "secret", "p must be 'a' | 'b'"),
        ({**INT, "maximum": 5}, 10**30, "p must be at most 5"),
        ({"pattern": "^a+$"}, "secret", "p must match ^a+$"),
        ({"anyOf": [ROWS, NULL]}, [{"id": 1}, {}], "p[1].id is missing"),
        (ROWS, [{"id": 1, "x": 1}], "p[0].x is not allowed"),
        (ROWS, [{"id": 1, "x" * 100: 1}], "p[0].(a long name) is not allowed"),
        (ROWS, [{"id": 1}] * 50_000 + [{"id": None}], "p[50000].id must be int, not None"),
        ({"$ref": "#/$defs/Node"}, {"kids": [{"kids": [{"n": ""}]}]}, "p.kids[0].kids[0].n must be int, not str"),
        (SHAPES, {"is": "b", "size": 1}, "p.size must be str, not int"),
        (False, 1, "p is not allowed"),
        ({**INT, "minimum": "one", "required": True, "pattern": "("}, "", "p must be int, not str"),
        (INT, 1.0, None),
        (INT, 10**30, None),
        ({**STR, "nullable": True}, None, None),
        ({**STR, "format": "email"}, "nobody", None),
        ({"multipleOf": 0.01}, 19.99, None),
        ({"oneOf": [INT, {"type": "number"}]}, 1, None),
        ({"$ref": "#/$defs/Loop"}, 1, None),
        ({"pattern": "^(?=a)(a+)+$"}, "a" * 100 + "!", None),
        ({"pattern": "^(a+)+$"}, "a" * 5000 + "!", "p must match ^(a+)+$"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_problems(schema, value, problem):
    assert bind({"p": schema}).problems({"p": value}) == ([problem] if problem else [])


def test_unknown_and_missing_parameters():
    assert bind({"q": STR}, required=["q"]).problems({"colour": "red"}) == [
        "there is no parameter colour",
        "q is missing",
    ]
    assert bind({"q": STR}, additionalProperties=True).problems({"colour": "red"}) == []
    assert bind({}, additionalProperties=INT).problems({"colour": "red"}) == ["colour must be int, not str"]
    either = bind({"a": INT, "b": INT}, anyOf=[{"required": ["a"]}, {"required": ["b"]}])
    assert either.problems({}) == ["a is missing or b is missing"]


def test_no_reference_is_fetched(tmp_path):
    (tmp_path / "s.json").write_text('{"type": "integer"}')
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/s.json"
        references = {"a": {"$ref": url}, "b": {"$ref": (tmp_path / "s.json").as_uri()}}
        binding = bind(references, **{"$schema": url, "$id": url})
        assert binding.documentation() == "t(a: Any = ..., b: Any = ...)"
        assert binding.problems({"a": "", "b": ""}) == []
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def _doubling(wrap):
    return {f"d{n}": wrap({"$ref": f"#/$defs/d{n + 1}"}) for n in range(200)} | {"d200": INT}


def _nested(value, wrap, levels=150):
    for _ in range(levels):
        value = wrap(value)
    return value


HOSTILE = {
    "unions": _doubling(lambda ref: {"anyOf": [ref, ref, {"items": ref}]}),
    "intersections": _doubling(lambda ref: {"allOf": [ref, ref]}),
    "objects": _doubling(lambda ref: {"properties": dict.fromkeys("abcdefgh", ref), "description": "x " * 100_000}),
    "chain": _doubling(lambda ref: ref),
    "deep": {"d0": _nested(INT, lambda inner: {"items": inner})},
    "wide": {"d0": {"properties": {f"f{n}": INT for n in range(20_000)}}},
    "choices": _doubling(lambda ref: {"enum": list(range(10_000)), "prefixItems": [ref] * 50}),
    "names": _doubling(lambda ref: {"properties": {"n" * 100_000: ref, "m": ref}}),
}


@pytest.mark.parametrize("name", HOSTILE)
def test_a_hostile_schema_is_cut_short_and_spoils_nothing_else(name):
    binding = bind({"n": INT, "p": {"$ref": "#/$defs/d0"}}, **{"$defs": HOSTILE[name]})
    assert binding.summary().startswith("t(n: int = ..., p: ") and len(binding.summary()) < 300
    assert len(binding.documentation()) < 20_000
    assert binding.problems({"n": "", "p": _nested("", lambda inner: [inner])})[0] == "n must be int, not str"


_NAMES = st.sampled_from(["a", "0", "", "then"])
_VALUES = st.recursive(
    st.sampled_from([None, True, 0, 1, 2.5, "", "a", "object", "array", "#"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_NAMES, inner, max_size=3),
    max_leaves=6,
)
_VALID = st.recursive(
    st.sampled_from([True, False, INT, STR, NULL, {"enum": [1, "a"]}, {"const": 0}, {"minimum": 1}, {"pattern": "a"}]),
    lambda inner: st.fixed_dictionaries(
        {},
        optional={
            "type": st.sampled_from(["object", "array", ["object", "null"]]),
            "properties": st.dictionaries(_NAMES, inner, max_size=2),
            "required": st.lists(_NAMES, unique=True, max_size=1),
            "minItems": st.just(1),
            **dict.fromkeys(["items", "additionalProperties"], inner),
            **dict.fromkeys(["anyOf", "allOf", "prefixItems"], st.lists(inner, min_size=1, max_size=2)),
        },
    ),
    max_leaves=6,
)
_KEYWORDS = """type anyOf oneOf allOf enum const items prefixItems properties required default $ref description a not
    additionalProperties patternProperties pattern nullable minimum maxItems format uniqueItems""".split()
_ANY = st.recursive(
    _VALUES,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(_KEYWORDS), inner, max_size=4),
    max_leaves=10,
)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(_VALID, _VALUES)
def test_problems_agree_with_a_validator_given_the_schema_as_it_is(schema, value):
    assert (bind({"p": schema}).problems({"p": value}) == []) == jsonschema_rs.is_valid(schema, value)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.dictionaries(st.sampled_from(_KEYWORDS), _ANY, max_size=4), _ANY, _VALUES)
def test_any_schema_binds(schema, parameter, value):
    binding = Binding(
        Tool(name="t", input_schema={**schema, "properties": {"p": parameter}}, output_schema=schema), "t"
    )
    assert binding.documentation().startswith("t(")
    assert "Promise<" in binding.documentation(language="typescript")
    assert all(len(problem) < 1000 for problem in binding.problems({"p": value}))
