"""Street addresses by their shape, with the flat, postcode and town that follow them.

The patterns are matched on text without accents, in which ß is one s and `?` is any other letter outside ASCII.
"""

import re

from kernel_gateway.privacy.prose.lexicon import look_up
from kernel_gateway.privacy.text.patterns import any_of, local, scan, unaccented
from kernel_gateway.privacy.text.scanned import ScannedText, Span
from kernel_gateway.privacy.text.words import PLAIN

_LETTERS = r"(?:\??[a-z])+"
_WORD = rf"(?:[ODLdl]')?[A-Z?]{_LETTERS}(?:[-']?[A-Z?]{_LETTERS}|[-'][a-z]+)*"
_PARTICLES = any_of(
    "de del dell' della delle dei degli di du des la le les las los da do das dos e y van der den am im"
)
_NAME = rf"(?:{_PARTICLES} ?){{0,2}}{_WORD}(?: (?:{_PARTICLES} ){{0,2}}(?:{_WORD}|[IVX]+\b)){{0,3}}"
_HOUSE = r"\d{1,5}(?:[A-Za-z]|[-/]\d{1,4}[A-Za-z]?)?\b"
_COMPASS = r"(?:(?:North|South)(?:east|west)?\b|East\b|West\b|[NS][EW]?\b|[EW]\b)"
_ENGLISH_NAME = rf"(?:{_COMPASS}\.? )?(?:(?:St\.|[A-Z]\.|{_WORD}|\d{{1,3}}(?:st|nd|rd|th)) ){{1,4}}"

_ENGLISH_TYPES = any_of(
    "Street St Road Rd Avenue Ave Lane Ln Boulevard Blvd Terrace Crescent Parkway Pkwy Highway Hwy Mews"
)
# These end the names of products, courts and landmarks too.
_DOUBTFUL_ENGLISH_TYPES = any_of(
    """
    Alley Annex Arcade Bay Bend Bluff Branch Bridge Brook Burg Bypass Camp Canyon Cape Causeway Center Centre Chase Cir
    Circle Cliff Close Club Common Corner Course Court Cove Creek Crest Crossing Crossroad Ct Curve Dale Dam Divide Dr
    Drive Estate Expressway Extension Fall Ferry Field Flat Ford Forest Forge Fork Fort Freeway Garden Gate Gateway Glen
    Green Grove Harbor Harbour Haven Height Hill Hollow Inlet Island Isle Junction Key Knoll Lake Landing Light Loaf
    Lock Lodge Loop Mall Manor Meadow Mill Mission Motorway Mount Mountain Neck Orchard Oval Overpass Parade Park Pass
    Passage Path Pike Pine Pl Place Plain Plaza Point Port Prairie Quay Radial Ramp Ranch Rapid Rest Ridge Rise River
    Route Row Run Shoal Shore Skyway Spring Spur Sq Square Station Stream Summit Throughway Trace Track Trafficway Trail
    Tunnel Turnpike Underpass Union Vale Valley Viaduct View Village Ville Vista Walk Wall Way Well Wharf Yard
    """
)
_CAPITAL_TYPES = any_of("STREET ST ROAD RD AVENUE AVE LANE LN BLVD")
_FRENCH_TYPES = any_of("rue avenue av. boulevard bd bd. chemin impasse allee quai faubourg", capitals=True)
_DOUBTFUL_FRENCH_TYPES = any_of("place route cours square passage", capitals=True)
_LEADING_TYPES = any_of(
    """
    Calle calle C/ Avenida avenida Avda. Av. Plaza Paseo Camino Carrer Carretera Ronda Rambla Pasaje Via Viale viale
    Piazza piazza Piazzale Corso Vicolo Largo Strada Rua rua Travessa Praca Alameda Estrada Rodovia Rue ul. Ulica Aleja
    """
)
_DOUBTFUL_LEADING_TYPES = any_of("via corso plaza Am An Auf Im In Unter Zum Zur")
_ENDINGS = any_of(
    "strasse strase str. weg gasse platz allee damm ufer chaussee straat laan plein gracht kade singel dreef gatan"
    " vagen vej veien vegen katu",
    capitals=True,
)
_DOUBTFUL_ENDINGS = any_of("ring markt hof berg steig pfad graben dijk gade gata gate tie", capitals=True)
_STEM = rf"(?:(?:{_WORD}er|Alte|Neue|Grosse|Grose|Kleine|Lange) |(?:{_WORD}\.?-){{1,3}}|{_WORD})"
_BOX = r"(?:P\.? ?O\.? Box|Postfach|Postbus|Apartado|Boite [Pp]ostale|Casella [Pp]ostale) \d{1,6}\b"

_BREAK = r"(?:, ?|,? ?\r?\n *)"
_UNIT = (
    rf"(?:{any_of('apt apartment suite ste unit flat floor room building bldg piso apto', capitals=True)}\.? ?#?|#)"
    r"(?:[A-Z]?\d{1,5}[A-Z]?|[A-Z])\b"
)
_STOREY = r"\d\d?o(?: ?(?:\da|[A-Z]))?\b"  # as in 3º 2ª
_TOWN = rf"(?:St\.? )?{_WORD}(?: (?:(?:{_PARTICLES}|upon|on|sur) )?{_WORD}){{0,2}}"
_CODE_AFTER_TOWN = r"(?:\d{5}(?:-\d{4})?|[A-Z]{1,2}\d[A-Z\d]? ?\d[A-Z]{2}|[A-Z]\d[A-Z] ?\d[A-Z]\d)\b"
_CODE_BEFORE_TOWN = r"(?:(?:[A-Z]{1,2}-)?\d{4,5}(?:-\d{3}| ?[A-Z]{2})?|\d{3} \d\d|\d\d-\d{3})"
_TOWN_AND_CODE = (
    rf"(?:{_TOWN}{_BREAK}){{0,2}}(?:(?:{_TOWN}|[A-Z]{{3,}}(?: [A-Z]{{3,}})?)(?: [A-Z]{{2}})? {_CODE_AFTER_TOWN}"
    rf"|(?:{_TOWN} )?[A-Z]{{2,3}},? (?:{_CODE_AFTER_TOWN}|\d{{4}}\b)|{_TOWN}{_BREAK}{_CODE_AFTER_TOWN})"
)
_PLACE = rf"{_BREAK}(?:{_TOWN_AND_CODE}|(?:{_CODE_BEFORE_TOWN}|{_CODE_AFTER_TOWN}),? {_TOWN})"

_NUMBER_FIRST = rf"{_HOUSE},? {_ENGLISH_NAME}"
_FRENCH_HOUSE = rf"{_HOUSE}(?: bis| ter)?,? "
_NUMBER_LAST = rf",? (?:(?:[Nn][.o]{{1,2}}|[Nn]r\.?) ?)?{_HOUSE}"
# Its shape is enough.
_SURE = "|".join(
    (
        rf"{_NUMBER_FIRST}{_ENGLISH_TYPES}s?\b",
        rf"{_HOUSE} (?:(?:[A-Z]+|\d+(?:ST|ND|RD|TH)) ){{1,3}}{_CAPITAL_TYPES}\b",
        rf"{_FRENCH_HOUSE}{_FRENCH_TYPES} {_NAME}",
        rf"{_LEADING_TYPES} {_NAME}{_NUMBER_LAST}",
        rf"{_STEM}{_ENDINGS} ?{_HOUSE}",
        _BOX,
    )
)
# It needs a word such as `at` before it, or a town after it.
_LIKELY = "|".join(
    (
        rf"{_NUMBER_FIRST}{_DOUBTFUL_ENGLISH_TYPES}s?\b",
        rf"{_FRENCH_HOUSE}(?:{_DOUBTFUL_FRENCH_TYPES}|{_LEADING_TYPES}) {_NAME}",
        rf"{_HOUSE} {_STEM}{_ENDINGS}\b",
    )
)
# It needs a word such as `address` before it, or a postcode after it.
_NUMBERED_WORDS = rf"{_NUMBER_FIRST}{_WORD}"
_DOUBTFUL = "|".join(
    (
        rf"{_DOUBTFUL_LEADING_TYPES} {_NAME}{_NUMBER_LAST}",
        rf"{_STEM}{_DOUBTFUL_ENDINGS} {_HOUSE}",
    )
)
_ADDRESS_WORDS = (
    r"(?i:(?:add?ress?e?|anschrift|direccion|indirizzo|endereco)(?: is| to| ist| est| es)?"
    r"|(?:liv(?:e|es|ed|ing)|resid(?:e|es|ing)|located|property) at|(?:ship|shipped|deliver|delivered|moved) to"
    r"|wohnt?e?(?: in)?|habite(?: au)?|abito in|vivo en)[:*]* "
)
_POSSIBLE = f"{_NUMBERED_WORDS}|{_DOUBTFUL}"
# After `1040 Blue Widget`, `1041 Red Widget` is the next item and not a postcode with its town.
_WITH_PLACE = rf"{_NUMBERED_WORDS}(?:{_BREAK}{_TOWN_AND_CODE}|,? {_UNIT})|(?:{_DOUBTFUL})(?:{_PLACE}|,? {_UNIT})"
_ANY = rf"\b(?:{_SURE}|{_LIKELY}|{_WITH_PLACE}|{_ADDRESS_WORDS}(?:{_POSSIBLE}))"
_AT = r"\b(?:at|au|(?i:location|where):\**) $"
_PREPOSITION = r"\b(?:to|on|in|from|for|is|of|en|a) $"
_YEAR = r"\b(?:19|20)\d\d\b(?! ?[A-Z]{2}\b)"
_TAIL = (
    rf"(?: {_COMPASS}(?! [A-Z][a-z]))?(?P<unit>\.?(?:,? |{_BREAK})(?:{_UNIT}|{_STOREY})){{0,2}}"
    rf"(?:\.?(?P<place>{_PLACE}| {_TOWN},? [A-Z]{{2}} {_CODE_AFTER_TOWN}| \d{{5}} {_TOWN})(?!\w|:\S|[.,]\d)"
    rf"""|(?P<town>, {_TOWN}(?:, [A-Z]{{2}})?)(?=[,;)"'\r\n]|\.(?!\w)|$))?"""
)
_UNIT_BEFORE = rf"\b{_UNIT},? $"
_LICENCE = r"(?i)software\W+foundation|creative\W+commons|public\W+licen[cs]e|(?:copyright|\(c\))[-\d ,]*$"
_NO_HOUSE = re.compile(r"(?:\d:|[$€£%]|\b(?:[Tt]he|[Tt]op) )$")  # before a time, an amount, a year or a count
_ALSO_ENGLISH = (b"Via ", b"Plaza ")
_CONTINUATIONS = (",", ".", " ", "\r", "\n")
_WORD_START = re.compile(r"[\w#]")
_REACH, _LICENCE_REACH = 40, 160


def find(scanned: ScannedText, found: list[Span]) -> list[Span]:
    """Returns the street addresses in a text.

    An address that is in `found` keeps its own token, and only what follows it is added.
    """
    if not scanned.digit_count:
        return []
    letters, done, spans = unaccented(scanned), 0, []
    known = {span.start: span.end for span in found if span.kind == "ADDRESS"}
    ends = set(known.values())
    for start, end in scan(_ANY, letters):
        if start in known and not scanned.text.startswith(_CONTINUATIONS, known[start]):
            continue
        if start >= done and (span := _address(scanned, letters, start, end)):
            last_word = scanned.text.rfind(" ", start, end) + 1
            if last_word > span.start and known.get(last_word, 0) > span.end and "," not in scanned.text[start:end]:
                continue  # its last word starts a known one, as in `450 Ann Lee Ave. 5 de Mayo`
            done = span.end
            if span.start not in known:
                spans.append(span)
            elif done not in ends and (rest := _WORD_START.search(scanned.text, known[span.start], done)):
                spans.append(span._replace(start=rest.start()))
    return spans


def _address(scanned: ScannedText, letters: bytes, start: int, end: int) -> Span | None:
    introduction = local(_ADDRESS_WORDS).match(letters, start, end)
    start = introduction.end() if introduction else start
    street = local(f"(?P<sure>{_SURE})|(?P<likely>{_LIKELY})|{_POSSIBLE}").match(letters, start, end)
    if not street or not (tail := local(_TAIL).match(letters, street.end())):
        return None
    before = letters[max(0, start - _REACH) : start]
    if not scanned.stands_alone(start, street.end()) or _NO_HOUSE.search(scanned.text, max(0, start - 8), start):
        return None
    if not (introduction or _is_street(before, street, tail)):
        return None
    if local(_LICENCE).search(letters, max(0, start - _LICENCE_REACH), start):
        return None
    unit = local(_UNIT_BEFORE).search(before)
    return Span(start - len(unit[0]) if unit else start, tail.end(), "ADDRESS")


def _is_street(before: bytes, street: re.Match[bytes], tail: re.Match[bytes]) -> bool:
    """Tells whether there is enough evidence that a match is a street address.

    `4 Wheel Drive` and `Via Slack 2` have a street's shape, so everyday words need more evidence than others.
    """
    if tail["unit"] or (tail["place"] and not local(_YEAR).search(tail["place"])):
        return True
    if not (street["sure"] or street["likely"]):
        return False
    words = [word for word in street[0].decode().split() if word.isalpha()]
    is_everyday = all(look_up(word).is_common for word in words)
    if street["sure"]:
        return not (is_everyday and street[0].startswith(_ALSO_ENGLISH))
    if words[:-1] and PLAIN.issuperset(map(str.lower, words[:-1])):  # a message, such as `at 3 Invalid Input Path`
        return False
    return bool(tail["town"] or local(_AT).search(before) or (local(_PREPOSITION).search(before) and not is_everyday))
