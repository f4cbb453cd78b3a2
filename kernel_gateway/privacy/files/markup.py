"""HTML, XML and SVG, in which a value's escapes depend on where it stands."""

import re
from collections.abc import Callable
from typing import NamedTuple

from kernel_gateway.privacy.files.values import PLAIN, Escape, Values, as_ascii, never

_DECLARED = re.compile(r"""(?:<meta[^>]*charset|<\?xml[^>]*encoding)\s*=\s*["']?([\w-]+)""", re.IGNORECASE)
_HEAD_CHARS = 1024
_UNWRITABLE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_IN_TEXT = re.compile(r"[&<>\r]")
_IN_QUOTES = re.compile(r"""[&<>"'\r\n\t]""")
_OUTSIDE_QUOTES = re.compile(r"[^\w@.+-]")
_IN_SCRIPT = re.compile(r"[^\w @.+\x80-\U0010ffff-]|[\u2028\u2029]")
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;"}
_RUNS_AS_LINK = re.compile(r"(?i)script:|^data:")
_ONLY_TEXT = ("title", "textarea")  # HTML reads no tags in these

_NAME = r"""[^\s/<>="'\[\\]{1,100}"""
# A tag with no attributes changes nothing, unless its element is one of these. `<[` would make a tag of a value.
_OPENING = re.compile(
    rf"<(?:!--|!\[CDATA\[|/?(?=\[\w{{1,60}}\])|(?P<tag>(?i:(?:\w{{1,20}}:)?script|style|{'|'.join(_ONLY_TEXT)})(?=[\s/>])"
    rf"|[A-Za-z_](?:{_NAME})?(?=[\s\[])))"
)
_IN_TAG = re.compile(
    rf"""/?>|(?<![^\s/"'])(?P<attribute>{_NAME})\s{{0,40}}=\s{{0,40}}(?P<quote>["']?)(?P<script>(?i:javascript:))?"""
)
_VALUE_ENDS = {'"': re.compile('"'), "'": re.compile("'"), "": re.compile(r"(?=[\s>])")}
_COMMENT_END, _CDATA_END, _TOKEN_END = re.compile("-->"), re.compile(r"\]\]>"), re.compile(r"(?<=\])")


class _Place(NamedTuple):
    """A kind of place in a document: how a value is written there, what ends it, and which place comes then."""

    escape: Escape
    end: re.Pattern[str]
    following: Callable[[re.Match[str]], "_Place"]


class Markup:
    """Follows a document's tags, to escape each value for text, an attribute or a script.

    Tokens stay in names, styles and comments. An SVG from matplotlib has its labels as outlines, beside comments.
    """

    def __init__(self, values: Values, head: str, *, is_html: bool, is_unicode: bool) -> None:
        declared = _DECLARED.search(head[:_HEAD_CHARS])
        is_known = declared[1].lower().startswith("utf") if declared else not is_html
        self._keeps_letters = is_unicode and (is_known or head.startswith("\ufeff"))  # or a browser would have to guess
        self._values = values
        self._is_html = is_html
        self._place = self._text = _Place(self._in_text, _OPENING, self._after_opening)
        self._in_tag = _Place(never, _IN_TAG, self._after_sign_in_tag)
        self._tag = ""

    def restore(self, text: str, start: int, stop: int) -> tuple[str, int]:
        parts: list[str] = []
        while (sign := self._place.end.search(text, start)) and sign.start() < stop:
            restored, _ = self._values.replace(text, start, sign.start(), self._place.escape, PLAIN, sign.start())
            parts += restored, sign[0]
            start, self._place = sign.end(), self._place.following(sign)
        rest, end = self._values.replace(text, start, stop, self._place.escape, PLAIN, sign.start() if sign else None)
        return "".join([*parts, rest]), end

    def _after_opening(self, sign: re.Match[str]) -> _Place:
        if sign["tag"]:
            self._tag = sign["tag"].lower()
            return self._in_tag
        if sign[0] == "<!--":
            return self._until(_COMMENT_END, never)
        return self._until(_CDATA_END, self._in_cdata) if sign[0] == "<![CDATA[" else self._until(_TOKEN_END, never)

    def _after_sign_in_tag(self, sign: re.Match[str]) -> _Place:
        if name := sign["attribute"]:
            escape = self._for_attribute(name.lower(), is_quoted=bool(sign["quote"]), is_script=bool(sign["script"]))
            return _Place(escape, _VALUE_ENDS[sign["quote"]], lambda _: self._in_tag)
        escapes: dict[str, Escape] = {"script": self._in_script, "style": never}
        escapes |= dict.fromkeys(_ONLY_TEXT * self._is_html, self._in_text)
        if sign[0] == "/>" or not (inside := escapes.get(self._tag.rpartition(":")[2])):
            return self._text
        return self._until(re.compile(rf"</{re.escape(self._tag)}[\s/>]", re.IGNORECASE), inside)

    def _until(self, end: re.Pattern[str], escape: Escape) -> _Place:
        return _Place(escape, end, lambda _: self._text)

    def _for_attribute(self, name: str, *, is_quoted: bool, is_script: bool) -> Escape:
        def escape(value: str) -> str | None:
            if name in ("style", "srcdoc") or _RUNS_AS_LINK.search(re.sub(r"\s", "", value)):
                return None
            if is_script or (name.startswith("on") and self._is_html) or name in ("onclick", "onload"):
                value = self._in_script(value)
            return self._with_references(value, _IN_QUOTES if is_quoted else _OUTSIDE_QUOTES)

        return escape

    def _in_text(self, value: str) -> str | None:
        return self._with_references(value, _IN_TEXT)

    def _in_cdata(self, value: str) -> str | None:
        escaped = self._in_text(value)
        return escaped if escaped is None or (escaped == value and "]" not in value) else f"]]>{escaped}<![CDATA["

    def _in_script(self, value: str) -> str:
        """Escapes a value for any string of JavaScript or JSON. Outside a string, it can then call nothing."""
        escaped = _IN_SCRIPT.sub(lambda sign: f"\\u{ord(sign[0]):04x}", value)
        return escaped if self._keeps_letters else as_ascii(escaped)

    def _with_references(self, value: str, signs: re.Pattern[str]) -> str | None:
        if _UNWRITABLE.search(value):
            return None
        escaped = signs.sub(lambda sign: _ENTITIES.get(sign[0]) or f"&#{ord(sign[0])};", value)
        return escaped if self._keeps_letters else escaped.encode("ascii", "xmlcharrefreplace").decode()
