"""What of a confined kernel's display may reach a browser.

Jupyter trusts the output of a cell that a person ran, and an agent's object chooses how it is shown. A script could
open a terminal, and a remote image or a style sheet could carry data out of a kernel that has no network.
"""

import base64
import re
from typing import Any

import nh3
from markdown_it import MarkdownIt

_AS_THEY_ARE = ("text/plain", "application/json")
_PICTURES = ("image/png", "image/jpeg")
_BASE64 = re.compile(r"[A-Za-z0-9+/=\s]*")
_TAGS = set(
    "b blockquote br caption code col colgroup dd del details div dl dt em h1 h2 h3 h4 h5 h6 hr i ins kbd li mark ol p "
    "pre q s samp small span strong sub summary sup table tbody td tfoot th thead tr u ul var".split()
)
_ATTRIBUTES = {"*": set(), "td": {"colspan", "rowspan"}, "th": {"colspan", "rowspan"}, "ol": {"start"}}
_CLEANER = nh3.Cleaner(tags=_TAGS, attributes=_ATTRIBUTES, clean_content_tags={"script", "style"})
_MARKDOWN = MarkdownIt().enable(["table", "strikethrough"])


def safe_output(output: dict[str, Any]) -> dict[str, Any]:
    """Returns an output with its data made safe.

    An untrusted output needs this too: Lab's own sanitiser would let it load a remote image.
    """
    return output | {"data": safe_data(output["data"])} if "data" in output else output


def safe_data(data: dict[str, Any]) -> dict[str, Any]:
    """Keeps only plain text, JSON, pictures, and HTML with nothing but structure.

    Markdown becomes such HTML, and SVG an image.
    """
    safe = {mime: data[mime] for mime in _AS_THEY_ARE if mime in data}
    safe |= {mime: data[mime] for mime in _PICTURES if _BASE64.fullmatch(str(data.get(mime, "?")))}
    html: str | None
    if isinstance(svg := data.get("image/svg+xml"), str):
        # A browser runs no script of an SVG that is an image, and loads nothing for it.
        html = f'<img src="data:image/svg+xml;base64,{base64.b64encode(svg.encode(errors="replace")).decode()}">'
    elif isinstance(html := data.get("text/html"), str):
        html = _CLEANER.clean(html)
    elif isinstance(markdown := data.get("text/markdown"), str):
        html = _CLEANER.clean(_MARKDOWN.render(markdown))
    if isinstance(html, str) and html.strip() and not any(mime in safe for mime in _PICTURES):
        # Lab typesets what looks like TeX in trusted HTML, and TeX has links and styles of its own.
        safe["text/html"] = f'<div class="mathjax_ignore tex2jax_ignore">{html}</div>'
    return safe
