"""Keys, tokens and passwords: by their well-known formats, or by what introduces them."""

import re
from collections.abc import Iterator

from kernel_gateway.privacy.spans import Span, Subject

_KEYS = (
    r"(?:AKIA|ASIA)[0-9A-Z]{16}\b",
    r"gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{22,}|glpat-[\w-]{20,}",
    r"xox[abeprs]-[A-Za-z0-9-]{10,}|xapp-\d-[A-Za-z0-9-]{10,}|hooks\.slack\.com/services/[\w/]{20,}",
    r"[sr]k_(?:live|test)_[A-Za-z0-9]{10,}|whsec_[A-Za-z0-9+/=]{20,}",
    r"sk-(?:(?:ant|proj|svcacct|admin|or)-[\w-]{20,}|[A-Za-z0-9]{20,})",
    r"AIza[\w-]{35}|ya29\.[\w-]{20,}|GOCSPX-[\w-]{20,}",
    r"(?:npm|hf|gsk|ntn|secret|lin_api|shpat|shpss|dop_v1|sbp)_[A-Za-z0-9]{30,}|pypi-AgE[\w-]{30,}",
    r"SG\.[\w-]{16,}\.[\w-]{16,}|AGE-SECRET-KEY-1[0-9A-Z]{50,}",
    r"eyJ[\w-]{8,}\.[\w-]{2,}\.[\w-]*",
)
_PRIVATE_KEY = "[A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----"
_KEY_LINES = r"(?:\s+(?:[A-Za-z0-9+/=]{16,}|[A-Za-z-]+: .*))*"
_FORMATS = (
    rf"\b(?:{'|'.join(_KEYS)})"
    rf"|-----BEGIN {_PRIVATE_KEY}{_KEY_LINES}(?:(?:\s+[A-Za-z0-9+/=]+)*\s*-----END {_PRIVATE_KEY})?"
    r"|\b(?:eyJ|gh[pousr]_|github_pat_|sk-(?:ant|proj)-|AIza|AKIA)[\w.-]{8,}\.\.\."
)
_KEY_END = rf"(?:[A-Za-z0-9+/=]{{16,}}\s+)+(?:[A-Za-z0-9+/=]+\s+){{0,2}}-----END {_PRIVATE_KEY}"
_INTRODUCED = (
    r"""(?i)(?:pass(?:word|wd|phrase)|secret|key|token)["']? ?[:=] ?"""
    r"""(?:"[^"\s]{6,}"|'[^'\s]{6,}'|[\w+/~.!@#$%^*-]{8,}=*)"""
    r"|\b(?:bearer|basic) [\w+/~.-]{16,}=*|://[^\s/:@]*:[^\s/\"',]+@"
)
# Where the end of a value is plain to see, it may hold what would end it in a URL or a sentence.
_ENCLOSED = (
    r"(?im)^(?:export )?\w*(?:pass(?:word|wd|phrase)|secret|key|token)=[^\s=\"']*[;&?|,:()][^\s=\"']+\r?$"
    r"""|pass(?:word|wd|phrase)["']? ?[:=] ?(?:"[^"\n ]+ [^"\n]{1,60}"|'[^'\n ]+ [^'\n]{1,60}')"""
)
_ANY = f"{_FORMATS}|-----END |{_INTRODUCED}|{_ENCLOSED}"
_ENCLOSED_VALUE = re.compile(r"""[^:=]+[:=] ?["']?(.{8,}?)["']?\r?""")
_IS_MIXED = re.compile(r"(?=.*\d[A-Za-z]|.*[A-Za-z]\d)(?!.*(?: [a-z]+){3}|[\w.]+\(.*\)$)").match
_VALUE = re.compile(r"""://[^:]*:(.+)@|\w+ ([^:= ].*)|[^:=]+[:=] ?["']?(.*?)["']?""")
is_placeholder = re.compile(
    r"(?:[<{\[*]|\$[{(]|%\().*|\$(?:[A-Z_][A-Z\d_]*|[A-Za-z_.]+)|%\w+%|%s"
    r"|(.)\1*|(?:your|my|example)[_-].*|pass(?:word)?|[A-Z_]+|[a-z_]+\.[a-z_.]+"
).fullmatch
_MIN_CHARS, _MAX_CODE_CHARS = 12, 200

_TERM = r"(?i:base(?:32|58|64)(?:url)?|b64(?:[a-z]+)?|sha\d{1,3}|md5|utf8|oauth[12]a?|x509|pkcs\d\d?|u?int\d\d?|[ehr]s\d{3}|[sv]\d)"
_WORD = rf"(?:{_TERM}|[a-z]{{2,}}+|[A-Z]{{2,}}(?![a-z]))"
_LATER_WORD = rf"(?:_++(?:{_WORD}|[A-Za-z\d](?![A-Za-z\d])|[A-Z][a-z]++)|(?=[A-Z]){_TERM}|[A-Z][a-z]{{2,}}+|Id|[A-Z]{{2,5}}(?![a-z]))"
_IDENTIFIER = rf"[_$#@]{{0,2}}(?>{_WORD}|[A-Z]{{1,2}}[a-z]{{2,}}+|[A-Za-z])(?>{_LATER_WORD})*+_*+"
_PATH = rf"{_IDENTIFIER}(?:\d?(?:[?!]?\.|::|->){_IDENTIFIER}\d?)*+"
_PREFIX = r"(?:(?:await|new|not|typeof|keyof|readonly|lambda|async|function|yield) |[!*&]{1,2}|\.\.\.)*+"
_OPERATOR = r" (?:[-+*/%|&?=<>]{1,3}|!==?|or|and|if|as|in|is|for) | +(?:#|//)"
_ARGUMENTS = r"""[(\[<](?:$|.*[)\]>](?:$|[ .,;:!?])|.*[ "'].*|.*[(\[{,]$)"""
_EXPRESSION = re.compile(rf"{_PREFIX}(?:{_PATH}(?:\d?{_ARGUMENTS}|{_OPERATOR}|[!?]?[,;:)\]}}]++(?:$| ))|[(\[{{](?:$|.*[ )\]}}]))")
_NAME = re.compile(rf"{_PREFIX}{_PATH}[!?]?")
_PLAIN_WORD = re.compile(r"[A-Za-z][a-z]*[!?]?")
_CODE_WORDS = frozenset(
    """
    any bool boolean buffer bytes dict false int never nil none null number object optional str string text true
    undefined unknown void key pass passphrase passwd password pwd secret token value
    """.split()
)


def find(subject: Subject) -> Iterator[Span]:
    text = subject.text
    if len(text) < _MIN_CHARS or not subject.has(_ANY):
        return
    for start, end in subject.scan(_FORMATS):
        yield Span(start, end, "SECRET", whole="..." not in text[end - 3 : end + 3])
    if "PRIVATE KEY" in text:
        yield from (Span(start, end, "SECRET") for start, end in subject.scan(_KEY_END))
    for place in subject.scan(_ENCLOSED):
        match = _ENCLOSED_VALUE.fullmatch(text, *place)
        if match and _IS_MIXED(match[1]) and could_be_secret(match[1]) and _is_named(subject, match.start(1)):
            yield Span(*match.span(1), "SECRET")
    for start, end in subject.scan(_INTRODUCED):
        if not (match := _VALUE.fullmatch(text, start, end)) or not (group := match.lastindex):
            continue
        is_named = group < 3 or _is_named(subject, match.start(group))
        after = text[end : end + 1]
        if group == 3 and (after in ("(", "[") or (after == " " and match[group].isalpha())):
            continue  # code, or a sentence such as `api_key: OpenAI key to use`
        if is_named and (could_be_secret(match[group]) or (group == 1 and not is_placeholder(match[group]))):
            yield Span(*match.span(group), "SECRET")


def _is_named(subject: Subject, start: int) -> bool:
    return subject.fields.role(subject.label(start)) == "SECRET"


def could_be_secret(value: str) -> bool:
    """Not a word such as `required`, nor a name that stands for the secret."""
    is_words = re.fullmatch(r"_?[A-Za-z][a-z]*(?:[ _-][a-z]+|[A-Z][a-z]{2,}(?![a-z]))*\.?", value)
    return not (is_words or is_placeholder(value))


def is_code(value: str) -> bool:
    """Whether what follows a secret's label, with no quotes around it, is an expression, a type or an identifier.

    `value` may run to the end of its line. One plain word could as well be a password, so it is code only if it is a
    type or another name for a secret.
    """
    value = value[:_MAX_CODE_CHARS].strip()
    if _PLAIN_WORD.fullmatch(value):
        return value.lower() in _CODE_WORDS
    return bool(_NAME.fullmatch(value) or _EXPRESSION.match(value))
