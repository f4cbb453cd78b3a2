"""Nothing that a kernel displays can run in the browser, or make it load anything."""

from html.parser import HTMLParser

from hypothesis import given
from hypothesis import strategies as st

from kernel_gateway.journal.sanitize import safe_data

PIECES = [
    *"<script> </script> <style> </style> <svg> <math> <table> <td> </div>".split(),
    *("<!--", "-->", "<noscript>", "<textarea>", "<", ">", '"', "'"),
    *("<img src=//x>", "<a href=javascript:1>", "<p style='background:url(//x)'>", "<td onclick=a background=//x>"),
    *("<span data-commandlinker-command=a>", "<iframe src=//x>", "<form action=//x>", "![](//x)", "[a](//x)", "text\n"),
]


class Tags(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.found = []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.found.append((tag, attributes))


@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join), st.sampled_from(["text/html", "text/markdown"]))
def test_markup_keeps_only_its_structure(text, mime):
    safe = safe_data({mime: text})
    assert set(safe) <= {"text/html"}
    for tag, attributes in Tags(safe.get("text/html", "")).found[1:]:  # the first is the wrapper
        assert tag in {"table", "tbody", "tr", "td", "p", "span", "div", "blockquote"} and not attributes


def test_an_svg_is_an_image_and_other_forms_are_dropped():
    _, (tag, [(name, source)]) = Tags(safe_data({"image/svg+xml": '"><script>a()</script>'})["text/html"]).found
    assert (tag, name) == ("img", "src") and source.startswith("data:image/svg+xml;base64,")
    forms = {"application/javascript": "a()", "text/latex": "$x$", "image/png": '" onerror="a()', "text/plain": "<b>"}
    assert safe_data(forms) == {"text/plain": "<b>"}
