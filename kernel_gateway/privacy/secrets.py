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
_PASSWORD = r"(?:pass(?:word|wd|phrase|wort)|kennwort|wachtwoord|mot de passe|contrase.a|senha)"
_INTRODUCED = (
    rf"""(?i)(?:{_PASSWORD}|secret|key|token)["']? ?[:=] ?"""
    r"""(?:"[^"\s]{6,}"|'[^'\s]{6,}'|[\w+/~.!@#$%^*-]{8,}=*)"""
    r"|\b(?:bearer|basic) [\w+/~.-]{16,}=*|://[^\s/:@]*:[^\s/\"',]+@"
)
# Where the end of a value is plain to see, it may hold what would end it in a URL or a sentence.
_ENCLOSED = (
    rf"(?im)^(?:export )?\w*(?:{_PASSWORD}|secret|key|token)=[^\s=\"']*[;&?|,:()][^\s=\"']+\r?$"
    rf"""|{_PASSWORD}["']? ?[:=] ?(?:"[^"\n ]+ [^"\n]{{1,60}}"|'[^'\n ]+ [^'\n]{{1,60}}')"""
)
# In a sentence or a form, a password ends only at a space.
_TOLD = rf"(?i)\b{_PASSWORD}(?:(?: (?:for|to) \S+(?: \S+)?)? (?:is(?: now)?|was|ist|lautet|est|es|\?):?|:) \S{{6,}}"
_ANY = f"{_FORMATS}|-----END |{_INTRODUCED}|{_ENCLOSED}|{_TOLD}"
_TOLD_VALUE = re.compile(r"""(?P<quote>["'`])(\S{6,})(?P=quote)\W*|([^\s"'`]{6,}?)[.,;?)"']*""")
_IS_STRONG = re.compile(r"(?=.*[^\W\d_])(?=.*(?:\d|\w[&#$%@*!^+]\w))(?!.*://|\d+-[a-z]+$)").match
_DESCRIBES = re.compile(
    r"\b(?:the|an?|your|my|is|are|be|must|not|no|of|for|to|or|if|de|new|old|here|pass\w*|required|invalid|wrong)\b"
).search
_ENCLOSED_VALUE = re.compile(r"""[^:=]+[:=] ?["']?(.{8,}?)["']?\r?""")
_IS_MIXED = re.compile(r"(?=.*\d[A-Za-z]|.*[A-Za-z]\d)(?!.*(?: [a-z]+){3}|[\w.]+\(.*\)$)").match
_IS_PHRASE = re.compile(r"[a-z]+(?: [a-z]+){2,}").fullmatch
_SETTING = re.compile(r"^(?:export )?[A-Z\d_]+=\Z", re.MULTILINE)
_VALUE = re.compile(r"""://[^:]*:(.+)@|\w+ ([^:= ].*)|[^:=]+[:=] ?["']?(.*?)["']?""")
is_placeholder = re.compile(
    r"(?:[<{\[*]|\$[{(]|%\().*|\$(?:[A-Z_][A-Z\d_]*|[A-Za-z_.]+)|%\w+%|%s"
    r"|(.)\1*|(?:your|my|example)[_-].*|pass(?:word)?|[A-Z_]+|[a-z_]+\.[a-z_.]+"
).fullmatch
_MIN_CHARS, _MAX_CODE_CHARS = 12, 200

_TERM = r"(?i:base(?:32|58|64)(?:url)?|b64(?:[a-z]+)?|sha\d{1,3}|md5|ed25519|ed448|utf8|oauth[12]a?|x509|pkcs\d\d?|u?int\d\d?|[ehr]s\d{3}|[sv]\d)"
_WORD = rf"(?:{_TERM}|[a-z]{{2,}}+|[A-Z]{{2,}}(?![a-z]))"
_LATER_WORD = rf"(?:_++(?:{_WORD}|[A-Za-z\d](?![A-Za-z\d])|[A-Z][a-z]++)|(?=[A-Z]){_TERM}|[A-Z][a-z]{{2,}}+|Id|[A-Z]{{2,5}}(?![a-z]))"
_IDENTIFIER = rf"[_$#@]{{0,2}}(?>{_WORD}|[A-Z]{{1,2}}[a-z]{{2,}}+|[A-Za-z])(?>{_LATER_WORD})*+_*+"
_PATH = rf"{_IDENTIFIER}(?:\d?(?:[?!]?\.|::|->){_IDENTIFIER}\d?)*+"
_PREFIX = r"(?:(?:await|new|not|typeof|keyof|readonly|lambda|async|function|yield) |[!*&]{1,2}|\.\.\.)*+"
_OPERATOR = r" (?:[-+*/%|&?=<>]{1,3}|!==?|or|and|if|as|in|is|for) | +(?:#|//)"
_ARGUMENTS = r"""[(\[<](?:$|.*[)\]>](?:$|[ .,;:!?])|.*[ "'].*|.*[(\[{,]$)"""
_EXPRESSION = re.compile(rf"{_PREFIX}(?:{_PATH}(?:\d?{_ARGUMENTS}|{_OPERATOR}|[!?]?[,;:)\]}}]++(?:$| ))|[(\[{{](?:$|.*[ )\]}}]))")
_CONSTANT = r"(?:[A-Z][A-Z\d]*_)+(?:SECRET|KEY|TOKEN|PASSWORD)|0x[\dA-Fa-f]{1,8}"
_NAME = re.compile(rf"{_PREFIX}(?:{_PATH}|(?:{_PATH}\.)?(?:{_CONSTANT}))[!?]?")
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
        if match and _is_enclosed_secret(match[1]) and _is_named(subject, match.start(1)):
            yield Span(*match.span(1), "SECRET")
    for start, end in subject.scan(_TOLD):
        match = _TOLD_VALUE.fullmatch(text, text.rindex(" ", start, end) + 1, end)
        if match and (group := match.lastindex) and _IS_STRONG(match[group]) and not is_placeholder(match[group]):
            if match["quote"] or not _is_code_at(text, *match.span(group)):
                yield Span(*match.span(group), "SECRET")
    for start, end in subject.scan(_INTRODUCED):
        if not (match := _VALUE.fullmatch(text, start, end)) or not (group := match.lastindex):
            continue
        is_named = group < 3 or _is_named(subject, match.start(group))
        after = text[end : end + 1]
        if group == 3 and (after in ("(", "[") or (after == " " and match[group].isalpha())):
            continue  # code, or a sentence such as `api_key: OpenAI key to use`
        if group == 3 and match.end(group) == end and _is_code_at(text, *match.span(group)):
            continue
        if is_named and (could_be_secret(match[group]) or (group == 1 and not is_placeholder(match[group]))):
            yield Span(*match.span(group), "SECRET")


def _is_enclosed_secret(value: str) -> bool:
    """Several words in lower case are a passphrase, unless they describe one."""
    if _IS_PHRASE(value):
        return not _DESCRIBES(value)
    return bool(_IS_MIXED(value)) and could_be_secret(value)


def _is_code_at(text: str, start: int, end: int) -> bool:
    """In `NAME=value` on a line of its own, as in a .env file, only a dotted path is code."""
    value, line = text[start:end], text[start : start + _MAX_CODE_CHARS].partition("\n")[0]
    if _SETTING.search(text, max(0, start - _MAX_CODE_CHARS), start) and line.rstrip() == value and "." not in value:
        return False
    return is_code(value.rstrip(".")) or is_code(line)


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
