"""The form in which seen values are compared with text: words in lower case, with no punctuation."""

import re
import unicodedata

# Scripts that put no space between words, or between a name and its particle. A pattern with these is slow to
# compile, so that is left until it is used.
UNSPACED = r"\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff"

_TABLE = bytes(
    code if code > 127 or code == ord("\n") else ord(chr(code).lower() if chr(code).isalnum() else " ")
    for code in range(256)
)
_UNSPACED_RUN = f"[{UNSPACED}][{UNSPACED}]*"  # `re` skips quickly to a class, but not to a repeat
_OTHER_BREAKS = r"[^\w\x00-\x7f]"
_ASCII = bytes(range(128))
_FEW_BREAKS = 50
_ACCENTS = re.compile(r"[\u0300-\u036f]")
# Latin letters that are no plain letter with an accent. Code that wants ASCII respells them, or drops them.
_OWN_LETTERS = dict(zip("ßæœøłđðþ\u0131", "ss ae oe o l d d th i".split(), strict=True))
_OWN_LETTERS |= {letter.upper(): plain for letter, plain in _OWN_LETTERS.items() if not letter.upper().isascii()}
_RESPELLED, _DROPPED = str.maketrans(_OWN_LETTERS), str.maketrans(dict.fromkeys(_OWN_LETTERS, ""))
_HAS_OWN_LETTER = re.compile(f"[{''.join(_OWN_LETTERS)}]").search


def fold(text: str) -> str:
    """Returns the text in lower case, with spaces in place of punctuation. It keeps each offset and line break."""
    if not text.isascii():
        text = text.replace("İ", "I").lower()
        if re.search(_UNSPACED_RUN, others := outside_ascii(text)):
            others = outside_ascii(text := re.sub(_UNSPACED_RUN, lambda run: " " * len(run[0]), text))
        breaks = set() if others.isalpha() else set(re.findall(_OTHER_BREAKS, others))
        if len(breaks) > _FEW_BREAKS:
            text = re.sub(_OTHER_BREAKS, " ", text)
        else:
            for character in breaks:
                text = text.replace(character, " ")
    return text.encode().translate(_TABLE).decode()


def outside_ascii(text: str) -> str:
    """Returns the text without its ASCII characters, which leaves little of most texts to search."""
    return text.encode(errors="surrogatepass").translate(None, _ASCII).decode(errors="surrogatepass")


def without_accents(text: str) -> str:
    return _ACCENTS.sub("", unicodedata.normalize("NFD", text))


def with_variants(lines: str) -> str:
    """Adds the spellings that folding does not cover: STRASSE for Straße, Jose for José, Bjorn and Bjrn for Bjørn."""
    if lines.isascii():
        return lines
    special = "\n".join(line for line in lines.split("\n") if not line.isascii())
    plain = without_accents(special)
    rest = "\n".join(filter(_HAS_OWN_LETTER, plain.split("\n"))) if _HAS_OWN_LETTER(plain) else ""
    return "\n".join((lines, special.upper(), plain, rest.translate(_RESPELLED), rest.translate(_DROPPED)))
