"""A large result is passed on as text, and must mean what a small one would."""

import json
from unittest.mock import patch

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernel_gateway.privacy import json_pieces
from kernel_gateway.tools import raw_json
from kernel_gateway.tools.result_shapes import Shapes

_SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text()
_JSON = st.recursive(
    _SCALARS,
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["id", "name", "é"]), inner),
    max_leaves=20,
)


@given(st.lists(_JSON), st.sampled_from([None, 2]), st.booleans(), st.sampled_from([7, 2**21]))
def test_value_and_shape_do_not_depend_on_size(value, indent, ensure_ascii, huge):
    text = " " + json.dumps(value, indent=indent, ensure_ascii=ensure_ascii)
    small, large = Shapes(), Shapes()
    small.note("t", raw_json.parse(text))
    with patch.multiple(raw_json, _LARGE_BYTES=2, HUGE_BYTES=huge), patch.object(json_pieces, "PIECE_BYTES", 8):
        large.note("t", parsed := raw_json.parse(text))
    assert msgspec.json.decode(raw_json.encode([parsed, 1])) == [value, 1] and large.dump() == small.dump()


@pytest.mark.parametrize("odd", ["1e999", "1E+400", "9" * 5000, "NaN", '"\\ud800"', "1,"], ids=lambda odd: odd[:8])
@pytest.mark.parametrize("count", [50_000, raw_json.HUGE_BYTES // 2 - 2])
def test_what_a_kernel_could_not_parse_stays_text(odd, count):
    text = f"[{'0,' * count}{odd}]"
    assert raw_json.parse(text) == text


@pytest.mark.anyio
@pytest.mark.parametrize("ensure_ascii", [False, True])
async def test_its_names_are_learned(agent, ensure_ascii):
    shown = await agent.ok(f"""
        import json
        rows = [dict(id=n, first_name="Zoë" + "q" * (n == 2500), email=f"p{{n}}@example.com") for n in range(5000)]
        text = json.dumps(dict(rows=rows), indent=2, ensure_ascii={ensure_ascii})
        print(tools.fx.echo(text=text)["rows"][2500]["first_name"], describe_tools("fx.echo"))
    """)
    assert shown.startswith("[NAME_") and "first_name: str" in shown


@pytest.mark.anyio
async def test_it_can_be_one_of_several_blocks(agent):
    await agent.ok("""
        import json
        rows = list(range(20_000))
        blocks = [dict(type="text", text=text) for text in ("first", json.dumps(rows), json.dumps(dict(rows=rows)))]
        assert tools.fx.reply(content=blocks) == ["first", rows, dict(rows=rows)]
    """)
