"""Whether some text is source code, as what follows `password =` in a program is."""

import re
from functools import cache

MAX_CODE_CHARS = 200

# An identifier is made of words. A password has digits and capitals where no word would.
_TERMS = (
    r"(?i:base(?:32|58|64)(?:url)?|b64[a-z]*|sha\d{1,3}|md5|ed25519|ed448|utf8|oauth[12]a?|x509|pkcs\d\d?|u?int\d\d?"
    r"|[ehr]s\d{3}|[sv]\d|password[12]\b)"
)
_WORD = rf"(?:{_TERMS}|[a-z]{{2,}}+|[A-Z]{{2,}}\d\d?(?=_[A-Z]{{3}})|[A-Z]{{2,}}(?![a-z]))"
_SNAKE_WORD = rf"_++(?:{_WORD}|[A-Za-z\d](?![A-Za-z\d])|[A-Z][a-z]++)"
_LINK_WORD = r"(?:By|To|Of|In|On|At|Is|As|Or)(?=[A-Z][a-z]{2})"
_CAMEL_WORD = rf"(?=[A-Z]){_TERMS}|[A-Z][a-z]{{2,}}+|Id|{_LINK_WORD}|T\b|[A-Z]{{2,5}}(?![a-z])"
_IDENTIFIER = rf"[_$#@]{{0,2}}(?>{_WORD}|[A-Z]{{1,2}}[a-z]{{2,}}+|[A-Za-z])(?>{_SNAKE_WORD}|{_CAMEL_WORD})*+_*+"
_PATH = rf"{_IDENTIFIER}(?:\d?(?:[?!]?\.|::|->){_IDENTIFIER}\d?)*+"

_PREFIX = r"(?:(?:await|new|not|typeof|keyof|readonly|lambda|async|function|yield) |[!*&]{1,2}|\.\.\.)*+"
_ARGUMENTS = r"""\d?[(\[<](?:$|.*[)\]>](?:$|[ .,;:!?])|.*[ "']|.*[(\[{,]$)"""
_OPERATOR = r" (?:[-+*/%|&?=<>]{1,3}|!==?|or|and|if|as|in|is|for) | +(?:#|//)"
_END = r"[!?]?(?:$|[,;:)\]}]++(?:$| ))"
_BRACKETED = r"[(\[{](?:$|.*[ )\]}])"
_FLAGS = r"0x[\dA-Fa-f]{1,8}$"
_CODE = rf"{_PREFIX}(?:{_PATH}(?:{_ARGUMENTS}|{_OPERATOR}|{_END})|{_BRACKETED}|{_FLAGS})"

_PLAIN_WORD = re.compile(r"[A-Za-z][a-z]*[!?]?")
_CODE_WORDS = frozenset(
    """
    any bool boolean buffer bytes dict false int never nil none null number object optional str string text true
    undefined unknown void key pass passphrase passwd password pwd secret token value
    """.split()
)


def is_code(value: str) -> bool:
    """Tells whether what follows a secret's label, with no quotes around it, is an expression, type or identifier.

    `value` may run to the end of its line. One plain word could as well be a password, so it is code only if it is a
    type or another name for a secret.
    """
    value = value[:MAX_CODE_CHARS].strip()
    if _PLAIN_WORD.fullmatch(value):
        return value.lower() in _CODE_WORDS
    return bool(_code().match(value))


@cache
def _code() -> re.Pattern[str]:
    return re.compile(_CODE)
