"""Text with its JSON, Python, URL and HTML escapes undone, so that each detector has one spelling to know."""

import html
import re
from bisect import bisect_right
from functools import lru_cache
from urllib.parse import unquote

_HEX = "[0-9a-fA-F]"
_PERCENT = "%(?:25)?"
_TAIL = f"[89abAB]{_HEX}"
# One character, by its code.
CHARACTER = (
    rf"\\(?:\\{{0,3}}u[dD][89abAB]{_HEX}{{2}}\\{{1,4}}u[dD][c-fC-F]{_HEX}{{2}}|\\{{0,3}}u{_HEX}{{4}}"
    rf"|x[c-eC-E]{_HEX}(?:\\x{_TAIL}){{1,2}}|x{_HEX}{{2}})"
)
_ESCAPE = re.compile(
    rf"""{CHARACTER}|\\(?:\\n(?=[A-Z0-9+(])|[\\ntr/'"])"""  # the second is a line break in the repr of JSON
    rf"|{_PERCENT}(?:[cdCD]{_HEX}{_PERCENT}{_TAIL}|[eE]{_HEX}(?:{_PERCENT}{_TAIL}){{2}}|0[9aAdD]|[2-7]{_HEX})"
    rf"|&(?:amp;)?(?:#\d{{2,6}}|#[xX]{_HEX}{{2,5}}|[a-zA-Z]{{2,8}});"
    r"|'\n {1,200}b'"
    r"""|'(?:(?<= ')|(?<=\\n'))\n {1,200}['"]|"(?:(?<= ")|(?<=\\n"))\n {1,200}['"]"""  # where pprint wraps a string
)
_SIGNS = ("\\", "%", "&", "'\n ", ' "\n')
_CONTROLS = {"n": "\n", "t": "\t", "r": "\r"}


class Unescaped:
    def __init__(self, raw: str) -> None:
        self.text = raw
        # The places just after each escape, in both texts.
        self._ends, self._raw_ends = [0], [0]
        if any(map(raw.__contains__, _SIGNS)):
            self.text = _ESCAPE.sub(self._replace, raw)

    def raw_offset(self, offset: int) -> int:
        index = bisect_right(self._ends, offset) - 1
        return self._raw_ends[index] + offset - self._ends[index]

    def _replace(self, match: re.Match[str]) -> str:
        plain = meaning(match[0])
        if plain != match[0]:
            self._ends.append(self._ends[-1] + match.start() - self._raw_ends[-1] + len(plain))
            self._raw_ends.append(match.end())
        return plain


@lru_cache(4096)
def meaning(escape: str) -> str:
    if escape[0] == "%":
        return unquote(unquote(escape) if len(escape) > 3 and escape.startswith("%25") else escape)
    if escape[0] == "&":
        return html.unescape(escape.replace("&amp;", "&") if escape != "&amp;" else escape)
    if escape[0] != "\\":
        return ""
    code = escape.lstrip("\\")
    if len(code) < 2:
        return _CONTROLS.get(code, escape[-1])
    data = bytes.fromhex(re.sub(r"[\\ux]", "", code))
    if code[0] == "u":
        return data.decode("utf-16-be", "replace")
    return data.decode("utf-8" if len(data) > 1 else "latin-1", "replace")
