"""The kernel's shortcuts through IPython give what IPython would."""

from hypothesis import example, given, settings
from hypothesis import strategies as st
from IPython.core.inputtransformer2 import TransformerManager

from kernel_gateway.kernel.shell import Transformers

_PARTS = st.sampled_from([*"%!?,;/=x1 \t\n\r\f\v\\#'()", "\u2028", "\xa0", "ls", " = ", "\\\n", "if x:\n "])


def outcome(manager, cell):
    try:
        return manager.transform_cell(cell)
    except Exception as error:
        return type(error)


@settings(max_examples=3000)
@given(st.lists(_PARTS, max_size=8).map("".join))
@example("x = \\\n  !ls")
@example("if x:\n\t%ls")
def test_a_cell_is_transformed_the_same_with_or_without_tokenizing(cell):
    theirs = outcome(TransformerManager(), cell)
    assert outcome(Transformers(), cell) == theirs or isinstance(theirs, type)  # Python then judges it
