import keyword
import unicodedata

from hypothesis import given
from hypothesis import strategies as st

from kernel_gateway.tools.identifiers import PythonNames


@given(st.sets(st.text("ab-._ 1é天²٣\uff41\u0301", max_size=4) | st.sampled_from(["if", "if_", "None"])))
def test_names_are_valid_distinct_and_independent_of_order(originals):
    names = PythonNames(sorted(originals))
    assert names.python == PythonNames(sorted(originals, reverse=True)).python
    for original, name in names.python.items():
        assert name.isidentifier() and not keyword.iskeyword(name) and not name.startswith("__")
        assert unicodedata.normalize("NFKC", name) == name  # or Python would ask for another
        assert names.original(name) == names.original(original) == original


def test_tools_whose_names_collide_each_keep_one():
    names = PythonNames(["get-row", "get_row", "get.row", "2fa", "import"]).python
    assert (names["get_row"], names["2fa"], names["import"]) == ("get_row", "_2fa", "import_")
    assert len(set(names.values())) == 5
    assert PythonNames(["get-row", "get_row"]).python["get-row"] == names["get-row"]


def test_a_misspelt_name_gets_the_nearest():
    assert PythonNames(["list-customers", "echo"]).suggest("list_costumers") == "Did you mean list_customers?"


def test_names_in_other_scripts_stay_readable():
    assert list(PythonNames(["天气", "café-crème"]).python.values()) == ["天气", "café_crème"]
