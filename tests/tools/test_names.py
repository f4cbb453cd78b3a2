import keyword

from hypothesis import given
from hypothesis import strategies as st
from mcp_types import Tool

from kernel_gateway.tools.binding import Binding
from kernel_gateway.tools.names import Names

_KEYS = ["type", "anyOf", "oneOf", "enum", "items", "properties", "required", "default", "$ref", "description", "a"]
_SCHEMAS = st.recursive(
    st.sampled_from([None, True, 1, "object", "array", "string", "null", "#"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(_KEYS), inner, max_size=4),
)


@given(st.sets(st.text("ab-._ 1é", max_size=4) | st.sampled_from(["if", "if_", "None"])))
def test_names_are_valid_distinct_and_independent_of_order(originals):
    names = Names(sorted(originals))
    assert names.python == Names(sorted(originals, reverse=True)).python
    for original, name in names.python.items():
        assert name.isidentifier() and not keyword.iskeyword(name) and not name.startswith("__")
        assert names.original(name) == names.original(original) == original


@given(st.dictionaries(st.sampled_from(_KEYS), _SCHEMAS), _SCHEMAS)
def test_any_schema_gives_a_signature(schema, parameter):
    tool = Tool(name="t", input_schema={**schema, "properties": {"p": parameter}}, output_schema=schema)
    assert Binding(tool, "t").documentation().startswith("t(p: ")
