"""Whether a word that is someone's name is being used as one."""

import re
from collections import defaultdict
from collections.abc import Container, Iterator, Mapping
from functools import lru_cache
from itertools import compress

from kernel_gateway.privacy.prose.lexicon import look_up
from kernel_gateway.privacy.text import labels, wrapped_rows
from kernel_gateway.privacy.text.field_roles import BARE_NAME, CITY, OTHER, PERSON, normal
from kernel_gateway.privacy.text.scanned import ScannedText, Span
from kernel_gateway.privacy.text.words import ALSO_NAMES, ORDINARY, PLAIN

SURE, LIKELY, UNLIKELY = 2, 1, 0
LONG_WORD_CHARS = 7
WORD_START = re.compile(r"(?<=[a-z])(?=[A-Z])")

Found = tuple[int, int, int]  # a start, an end and a likelihood

_PHRASE = re.compile(r"[^\W_]++(?:(?:[ _+'\u2019.-]|[.,] |\.-|\.? ?\r?\n *|[^\w\x00-\x7f]{1,2} ?)[^\W_]++)+\.?")
_TITLE = re.compile(r"\b(?:Mrs?|Ms|Miss|Dr|Prof|Dear|Hi|Hello|Herr|Frau|Mme)\.? $|\n *-- \n?\Z")
_IN_SENTENCE = re.compile(r"(?<=[a-z] )\w+\b(?! [A-Z])|\w+['\u2019]s\b")
_BESIDE = re.compile(r"""[ \t,'"|_.+-]*|</td>\s*<td>""")
_BELOW = re.compile(r"""[\d\s,'"|:.()\[\]]*""")
_IS_KEY = re.compile(r"""["']:|=""")
_NEAR, _NEAR_CHARS = re.compile(r"(?:[^\w\n]*[\w.]+){0,2}"), 40
_CELL = re.compile(r"""(?:'[^'\n]*+'|"[^"\n]*+"|[\w.-]++),?\s++""")
_ROW_SO_FAR, _ROW_CHARS = re.compile(rf"""[(\[](?:{_CELL.pattern})*+["']\Z"""), 200
_VARYING = re.compile(r"\b[^\Wa-z][\w.]*")
_BEFORE_CONTACT = re.compile(r",? +[<(]?")
_TWO_WORDS = r"\b[A-Z][a-z]+[A-Z][a-z]+\b"
_STARTS_PLACE = ("Saint ", "San ", "Santa ", "São ", "Puerto ", "Sri ", "El ", "Los ", "Las ")
_ENDS_PLACE = (" Island", " Republic", " County", " Rica", " Leone", " Kong", " Guiana", " Polynesia", " Faso")
_TOWN_FIELD = r"(?i)cit[yt?]|town|local|\b(?:wohn)?ort\b|stadt|ville|ciudad|cidade|plaats|miasto|m.sto|\?\?"
_THINGS = "company|business|organi[sz]ation|product|store|shop|brand|firma|soci.t.|empresa|azienda|bedrijf"
_THING_FIELD = f"(?i){_THINGS}"
_IS_OF_A_THING = re.compile(rf"(?:\w+_)?(?:{_THINGS})(?:_?name)?").fullmatch
_MONTH_AND_DATE = re.compile(r"(?:Jan|Mar|March|April|May|June|July|August),? \d").match
_DATED = re.compile(r",? \d")
_ENDING = r"\.(?i:txt|md|pdf|docx?|xlsx?|pptx|csv|json|html?|eml|vcf|png|jpe?g|svg|zip)\b"
_FILE_ENDING = re.compile(rf"(?:[ _-]\w+){{0,3}}{_ENDING}")
FILE_NAME = rf"[\w?'-]{{6,}}{_ENDING}"
_LONG_WORD = re.compile(r"[^\W\d_](?:[^\W\d_]|'(?=\w)){5,39}")
_JOINTS = (" ", "+", "_", ".", "-")
_WITHIN_NAME = (" ", ", ", ",", "_", "-", "+", "/", " / ", " - ")
_ENDS_LABEL = re.compile(r" [(<\[#-]|:").match
_ROW_CELL = re.compile(wrapped_rows.CELL)
_MAX_WORDS_IN_COLUMN = 2  # among more people than this, one would have a name that is no common word
_MAX_PARTS = 4
_ENCODED = re.compile(r"[A-Za-z0-9+/_-]*")
_ENCODED_CHARS = 60


def likelihood(scanned: ScannedText, start: int, end: int, words: list[str]) -> int | None:
    """Returns how likely these words are to be a name, by their spelling and case alone. None if they are no name."""
    if len(words) > 1:
        return SURE if _is_phrase(scanned, start, end, words) else None
    word, shown = words[0], scanned.text[start:end]
    if word in PLAIN or len(word) < 2 or word.isdigit() or _is_encoded(scanned.text, start, end):
        return None
    if scanned.text.endswith(_STARTS_PLACE, 0, start) or scanned.text.startswith(_ENDS_PLACE, end):
        return UNLIKELY
    if word in ORDINARY:
        return UNLIKELY
    if shown.islower():
        return UNLIKELY if word in ALSO_NAMES or len(word) < 5 else SURE if len(word) >= LONG_WORD_CHARS else LIKELY
    size = len(word) - shown.isupper()
    return UNLIKELY if size < 2 else LIKELY if size < 3 or word in ALSO_NAMES else SURE


def _is_phrase(scanned: ScannedText, start: int, end: int, words: list[str]) -> bool:
    """Tells whether several words read as one name.

    A first name in one column and a surname in the next are two values, and `to ny` is not Tony.
    """
    shown = scanned.text[start:end]
    if not _PHRASE.fullmatch(shown) or PLAIN.issuperset(words) or max(map(len, words)) < 2:
        return False
    if shown.istitle() or shown.isupper() or labels.is_cell(scanned.text, start, end):
        return True
    if " " not in shown and _is_in_a_path(scanned, start, end):
        return True
    return any(
        len(word) > 2 and word not in ORDINARY and word not in ALSO_NAMES and word not in PLAIN for word in words
    )


def _is_in_a_path(scanned: ScannedText, start: int, end: int) -> bool:
    return scanned.before(start, 1) in ("/", "\\") or bool(_FILE_ENDING.match(scanned.text, end))


def _is_encoded(text: str, start: int, end: int) -> bool:
    """Tells whether a word lies within encoded data. Base64 spells every short name sooner or later."""
    if text[start - 1 : start] not in "+/_-" or text[end : end + 1] not in "+/_-":
        return False
    sides = _ENCODED.match(text[max(0, start - _ENCODED_CHARS) : start][::-1]), _ENCODED.match(text, end, end + 200)
    run = "".join(side[0] for side in sides if side)
    return len(run) >= _ENCODED_CHARS and sum(map(str.isupper, run)) > len(run) / 4


def resolve(
    scanned: ScannedText, found: list[Found], personal_lines: Container[int], others: list[Span]
) -> Iterator[Span]:
    """Yields the possible names that their context confirms. `found` is in the order of the text."""
    verdicts = [_verdict(scanned, *item, personal_lines) for item in found]
    if None in verdicts:
        _follow_contacts(scanned.text, found, verdicts, others)
        _follow_columns(scanned.text, found, verdicts)
        forwards = [(index, index - 1) for index in range(1, len(found))]
        for index, other in forwards + [(other, index) for index, other in reversed(forwards)]:
            if verdicts[index] is None and _vouches(
                scanned, found[other], verdicts[other], found[index], personal_lines
            ):
                verdicts[index] = True
    if None in verdicts and True in verdicts:
        _follow_templates(scanned, found, verdicts)
    return (Span(start, end, "NAME") for (start, end, _), verdict in zip(found, verdicts, strict=True) if verdict)


def run_together(scanned: ScannedText, kinds: Mapping[str, str]) -> Iterator[Span]:
    """Yields the pairs of seen names that are written as one word, such as AlexandraRichardson but not MaxPrice.

    In a file's name, they need no capitals.
    """
    for place in scanned.scan(FILE_NAME):
        for word in _LONG_WORD.finditer(scanned.text, *place):
            parts = _as_names(key := word[0].lower().replace("'", ""), kinds, _MAX_PARTS)
            if len(parts) > 1 and not ORDINARY.issuperset(parts) and not look_up(key).is_common:
                yield Span(*word.span(), "NAME")
    for start, end in scanned.scan(_TWO_WORDS):
        first, last = words = _halves(scanned.text[start:end])
        if kinds.get(first) == "NAME" == kinds.get(last) and PLAIN.isdisjoint(words) and not ORDINARY.issuperset(words):
            yield Span(start, end, "NAME")


def _as_names(word: str, kinds: Mapping[str, str], most: int) -> list[str]:
    """Splits a word into at most that many seen names, or returns none if it cannot."""
    if kinds.get(word) == "NAME":
        return [word]
    for cut in range(len(word) - 2, 2, -1) if most > 1 else ():
        if kinds.get(first := word[:cut]) == "NAME" and (rest := _as_names(word[cut:], kinds, most - 1)):
            return [first, *rest]
    return []


@lru_cache(256)
def _halves(word: str) -> list[str]:
    return WORD_START.sub(" ", word).lower().split()


def _follow_contacts(text: str, found: list[Found], verdicts: list[bool | None], others: list[Span]) -> None:
    """Confirms each undecided name that stands just before contact details, as in `Brown <wb@example.net>`."""
    starts = {span.start for span in others if span.kind in ("EMAIL", "PHONE", "ADDRESS", "SSN")}
    for index, (start, end, _) in enumerate(found) if starts else ():
        if verdicts[index] is None and not text[start:end].islower() and (gap := _BEFORE_CONTACT.match(text, end)):
            verdicts[index] = gap.end() in starts or gap.end() - 1 in starts or None


def _follow_columns(text: str, found: list[Found], verdicts: list[bool | None]) -> None:
    """Confirms each undecided name that is a string in a row with no headings, if its column has only seen names.

    So `[16 'Park']` has a name, and `['Red', 'Brown']`, which is one column, has none.
    """
    doubtful = {
        start: index
        for index, (start, end, _) in enumerate(found)
        if verdicts[index] is None and text.startswith(("'", '"'), end) and text[start:end].istitle()
    }
    names = {text[start:end] for start, end, _ in found} if doubtful else set()
    for column in _string_columns(text) if doubtful else ():
        if len(values := set(column.values())) <= _MAX_WORDS_IN_COLUMN and values <= names:
            for start in column.keys() & doubtful.keys():
                verdicts[doubtful[start]] = True


def _string_columns(text: str) -> list[dict[int, str]]:
    """Returns the strings of the bracketed rows in a text, by column and then by where they start.

    A row that has only strings is one column. A subscript or a call's arguments are no row.
    """
    columns = defaultdict[tuple[int, int], dict[int, str]](dict)
    for row in wrapped_rows.BRACKETED_ROW.finditer(text):
        if (before := text[row.start() - 1 : row.start()]).isalnum() or before in ("_", "]", ")"):
            continue
        cells = list(_ROW_CELL.finditer(text, *row.span()))
        strings = [(place, cell) for place, cell in enumerate(cells) if cell[0][0] in "'\""]
        for place, cell in strings:
            columns[len(cells), place if len(strings) < len(cells) else -1][cell.start() + 1] = cell[0][1:-1]
    return list(columns.values())


def _follow_templates(scanned: ScannedText, found: list[Found], verdicts: list[bool | None]) -> None:
    """Confirms each undecided name that has the same words around it as a confirmed one.

    Lines from one format string have their names in the same places: `Richardson owes 3`, then `Brown owes 5`.
    """
    text = scanned.text
    doubtful = {
        index: _template(scanned, start, end)
        for index, (start, end, _) in enumerate(found)
        if verdicts[index] is None and not text[start:end].islower()
    }
    if any(doubtful.values()):
        sure = {_template(scanned, start, end) for start, end, _ in compress(found, verdicts)}
        for index, template in doubtful.items():
            verdicts[index] = bool(template) and template in sure


def _template(scanned: ScannedText, start: int, end: int) -> str:
    """Returns the text around a word, without the parts that vary. It is empty if it has no words of its own.

    For a string in a row of cells, it is the string's place in the row.
    """
    if scanned.text[end : end + 1] in "'\"" and (row := _ROW_SO_FAR.search(scanned.before(start, _ROW_CHARS))):
        return str(len(_CELL.findall(row[0], 1)))
    left, right = (
        _NEAR.match(scanned.before(start, _NEAR_CHARS)[::-1]),
        _NEAR.match(scanned.text[end : end + _NEAR_CHARS]),
    )
    template = _VARYING.sub("_", f"{left[0][::-1]}\0{right[0]}") if left and right else ""
    return template if sum(map(str.isalpha, template)) > 2 else ""


def _verdict(scanned: ScannedText, start: int, end: int, level: int, personal_lines: Container[int]) -> bool | None:
    """Tells whether a match is used as a name, or returns None to leave that to the names near it."""
    if level == SURE:
        is_one_word = scanned.text[start:end].isalpha()
        return not (_is_in_a_town(scanned, start, end) or (is_one_word and _is_in_a_things_name(scanned, start, end)))
    text = scanned.text
    if "product" in _thing_named(scanned, start, end):
        return False
    is_cell, is_lower = labels.is_cell(text, start, end), text[start:end].islower()
    if is_lower and (not is_cell or text.startswith(('":', "':"), end)):
        return None
    role = scanned.role(start, end)
    if role in ("NAME", PERSON) and is_cell:
        return True
    if role in (OTHER, CITY) and is_cell:
        return False
    if text[start:end].isupper() and not is_cell and _is_abbreviation(scanned, start, personal_lines):
        return None
    if level == LIKELY and (is_cell or _IN_SENTENCE.match(text, start)):
        return True
    if is_cell and start == 1 and len(text) <= end + 2 and text[0] in "'\"" and text[start:end].istitle():
        return True  # the repr of one value, as in a listing of variables
    if is_lower:
        return None
    if scanned.asked.lists_people and text[start:end].istitle() and _is_a_label(scanned, start, end):
        return True
    is_in_record = is_cell and (role == BARE_NAME or not scanned.heading(start, end))
    return (
        bool((is_in_record and scanned.line(start) in personal_lines) or _TITLE.search(scanned.before(start, 8)))
        or None
    )


def _is_a_label(scanned: ScannedText, start: int, end: int) -> bool:
    """Tells whether a word has no field and no other word on its line, as in `Park`, `['Park']` and `4 Park: 9.50`."""
    before, after = scanned.before(start, _NEAR_CHARS), scanned.text[end : end + _NEAR_CHARS]
    rest = before.rpartition("\n")[2] + after.partition("\n")[0]
    return not (any(map(str.isalpha, rest)) or scanned.heading(start, end) or _MONTH_AND_DATE(scanned.text, start))


def _is_in_a_town(scanned: ScannedText, start: int, end: int) -> bool:
    """Tells whether this is in the cell of a town, such as `Sao Paulo`, which is called after someone."""
    cell = scanned.has(_TOWN_FIELD) and labels.cell_around(scanned.text, start, end)
    return bool(cell and scanned.role(*cell) == CITY)


def names_a_thing(scanned: ScannedText, start: int, end: int) -> bool:
    """Tells whether this is in the name of a company or a product, such as `Split Rail Beer & Ale`."""
    return bool(_thing_named(scanned, start, end))


def _thing_named(scanned: ScannedText, start: int, end: int) -> str:
    """Returns the name of the field that this is in, if that holds the names of things."""
    if scanned.has(_THING_FIELD):
        for cell in labels.cell_around(scanned.text, start, end), labels.field_around(scanned.text, start, end):
            if cell and _IS_OF_A_THING(field := normal(scanned.heading(*cell) or scanned.label(cell[0]))):
                return field
    return ""


def _is_in_a_things_name(scanned: ScannedText, start: int, end: int) -> bool:
    """Tells whether a seen name is only a word in a thing's. A surname in a company's may well be its owner's."""
    field = _thing_named(scanned, start, end)
    return "product" in field or bool(field and look_up(scanned.text[start:end]).is_given)


def _is_abbreviation(scanned: ScannedText, start: int, personal_lines: Container[int]) -> bool:
    """Tells whether a short word in capitals within a sentence is an abbreviation, as in `holding the GIL`."""
    return scanned.line(start) not in personal_lines and not _TITLE.search(scanned.before(start, 8))


def _vouches(
    scanned: ScannedText, other: Found, is_name: bool | None, doubtful: Found, personal_lines: Container[int]
) -> bool:
    """Tells whether a neighbouring match shows an undecided one to be a name."""
    text, (start, end, level) = scanned.text, doubtful
    shown, neighbour = text[start:end], text[other[0] : other[1]]
    gap = text[other[1] : start] if other[0] < start else text[end : other[0]]
    if len(gap) > 60:
        return False
    is_key = _IS_KEY.match(text, end) and not _IS_KEY.match(text, other[1])
    if level == UNLIKELY and _DATED.match(text, end) and other[0] < start and gap != " ":
        return False
    if gap in _WITHIN_NAME and is_name is not False and not (is_key and text[end] == "="):
        first, last = sorted([other, doubtful])
        if _is_one_name(text, first, last, is_half_sure=bool(is_name)):
            return True
    if is_key or (shown.islower(), shown.isupper()) != (neighbour.islower(), neighbour.isupper()):
        return False
    if not is_name:  # as in Will Brown
        if is_name is None and gap in _JOINTS and _is_joined_name(scanned, *sorted([other, doubtful])):
            return True
        if shown.islower():
            return is_name is None and gap in _JOINTS and level == LIKELY == other[2]
        is_pair = is_name is None and gap in (" ", "+")
        return is_pair and (LIKELY in (level, other[2]) or scanned.line(start) in personal_lines)
    return bool(_BESIDE.fullmatch(gap) or (labels.is_cell(text, start, end) and _is_listed(gap, other[0] < start)))


def _is_one_name(text: str, first: Found, last: Found, *, is_half_sure: bool) -> bool:
    """Tells whether two seen names side by side are one person's, in any order and case: `GRAY, Ann` or `ann gray`.

    A word in lower case counts only if the two are a whole label, since `Okonkwo will call` is a sentence.
    """
    start, end = first[0], last[1]
    shown, has_comma = [text[start : first[1]], text[last[0] : end]], text[first[1] : last[0]] == ", "
    words = [word.lower() for word in shown]
    if any(map(str.islower, shown)):
        ends = labels.is_cell(text, start, end) or (_ENDS_LABEL(text, end) and labels.starts_cell(text, start))
        if not ends or is_half_sure:
            return bool(ends)
        needed = 1 if has_comma else 2
    elif is_half_sure or (has_comma and shown[0].isupper() != shown[1].isupper()):
        return True
    else:
        needed = 1
    return _name_signs(words) >= needed and any(it.is_given or not it.is_common for it in map(look_up, words))


def _name_signs(words: list[str]) -> int:
    """Returns how much these words look like names: 0 for each common word, and 2 for each that is only a name."""
    return sum(0 if word in ORDINARY else 1 if word in ALSO_NAMES or len(word) < 4 else 2 for word in words)


def _is_joined_name(scanned: ScannedText, first: Found, last: Found) -> bool:
    """Tells whether two seen names are one person's, as code joins them to name a file or a folder: `frank_harris`."""
    words = [scanned.text[start:end].lower() for start, end, _ in (first, last)]
    if _is_in_a_path(scanned, first[0], last[1]):
        return not ORDINARY.issuperset(words) or look_up(words[0]).is_given
    needed = 2 if scanned.text[first[1]] in "_-" else 3  # a space or a full stop joins words far more often
    return _name_signs(words) >= needed and look_up(words[0]).is_given


def _is_listed(gap: str, is_later: bool) -> bool:
    """Tells whether a word is listed after a name.

    The word above a column of names may be its heading, so only those below count.
    """
    return is_later and bool(_BELOW.fullmatch(gap))
