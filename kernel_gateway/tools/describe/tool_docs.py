"""What a reader is shown of one tool: its signature and documentation, in either language."""

from collections.abc import Iterator
from dataclasses import dataclass

from kernel_gateway.tools.schemas.model import (
    Array,
    Field,
    Literal,
    Object,
    Scalar,
    Tuple,
    Type,
    Union,
    is_vague,
    literal,
)
from kernel_gateway.tools.schemas.notation import PYTHON, TYPESCRIPT, Notation

_MAX_SUMMARY_CHARS = 160
_MAX_DESCRIPTION_CHARS = 8000
_MAX_PATH_CHARS = 200
_MAX_NOTE_CHARS = 1000
_MAX_NOTES_CHARS = 12_000
_BOUNDS = {
    "format": "{:.40}",
    "minimum": ">= {}",
    "exclusiveMinimum": "> {}",
    "maximum": "<= {}",
    "exclusiveMaximum": "< {}",
    "maxLength": "up to {} characters",
    "maxItems": "up to {} items",
}


@dataclass(frozen=True)
class CharBudget:
    """The most characters that a signature may spend on one type, and on all the parameters."""

    type: int
    parameters: int


SHORT = CharBudget(type=120, parameters=800)
FULL = CharBudget(type=3000, parameters=12_000)


@dataclass(frozen=True)
class ToolDocs:
    """Writes one tool's summary, signature and documentation, in Python or TypeScript."""

    name: str
    description: str
    parameters: tuple[Field, ...]
    python_names: dict[str, str]
    result: Type | None

    def purpose(self) -> str:
        """Returns the start of the description, on one line."""
        return clip(" ".join(self.description[:_MAX_NOTE_CHARS].split()), _MAX_SUMMARY_CHARS)

    def summary(self, language: str, hints: str) -> str:
        signature, description = self.signature(language, SHORT), self.purpose()
        description = f"[{hints}] {description}".rstrip() if hints else description
        return f"{signature}  {'#' if language == 'python' else '//'} {description}" if description else signature

    def signature(self, language: str, room: CharBudget) -> str:
        notation = _notation(language)
        shown: list[str] = []
        left = room.parameters
        for one in self.parameters:
            text = self._parameter(one, notation, room.type)
            if (left := left - len(text) - 2) < 0:
                more = f"... {len(self.parameters) - len(shown)} more"
                shown.append(more if notation is PYTHON else f"/* {more} */")
                break
            shown.append(text)
        result = self.result and notation.text(self.result, room.type)
        if notation is PYTHON:
            return f"{self.name}({', '.join(shown)})" + (f" -> {result}" if result else "")
        optional = "" if any(one.required for one in self.parameters) else "?"
        arguments = f"args{optional}: {{ {'; '.join(shown)} }}" if shown else ""
        return f"{self.name}({arguments}): Promise<{result or 'any'}>"

    def documentation(self, language: str, seen: Type | None) -> str:
        notation = _notation(language)
        lines = [clip(self.description.strip(), _MAX_DESCRIPTION_CHARS)]
        notes: dict[str, None] = {}  # the variants of a union often repeat a field
        for one in self.parameters:
            name = self.python_names[one.name] if notation is PYTHON else notation.key(one.name)
            notes |= dict.fromkeys(_notes(name, one, notation, with_default=notation is not PYTHON))
        if self.result:
            notes |= dict.fromkeys(_inner_notes("result", self.result, notation))
        lines += _fitted(list(notes))
        if seen and (self.result is None or is_vague(self.result)):
            lines.append(f"Results so far: {notation.text(seen, FULL.type)}")
        body, signature = "\n".join(filter(None, lines)), self.signature(language, FULL)
        if not body:
            return signature
        return (
            f"{signature}\n{body}"
            if notation is PYTHON
            else "/** {} */\n{}".format(body.replace("*/", "*\\/"), signature)
        )

    def _parameter(self, one: Field, notation: Notation, max_chars: int) -> str:
        type_ = notation.text(one.type, max_chars)
        if notation is not PYTHON:
            return f"{notation.key(one.name)}{'' if one.required else '?'}: {type_}"
        return f"{self.python_names[one.name]}: {type_}" + ("" if one.required else f" = {default(one) or '...'}")


def default(field: Field, notation: Notation = PYTHON) -> str | None:
    """Returns a field's default as source code, or None if it has none that is short enough to show."""
    value = literal(field.schema["default"]) if "default" in field.schema else None
    return notation.text(value, FULL.type) if isinstance(value, Literal | Scalar) else None


def clip(text: str, max_chars: int) -> str:
    if len(text) <= max_chars:
        return text
    return (
        text[:max_chars].rpartition(" ")[0] if " " in text[max_chars // 2 : max_chars] else text[:max_chars]
    ) + " ..."


def _fitted(notes: list[str]) -> list[str]:
    """Returns the notes that fit the budget of characters. The most deeply nested are dropped first."""
    left = _MAX_NOTES_CHARS
    kept: set[str] = set()
    for note in sorted(notes, key=lambda note: note.partition(":")[0].count(".")):
        if (left := left - len(note)) < 0:
            return [*(note for note in notes if note in kept), f"  ... {len(notes) - len(kept)} more fields"]
        kept.add(note)
    return notes


def _notation(language: str) -> Notation:
    return PYTHON if language == "python" else TYPESCRIPT


def _notes(path: str, field: Field, notation: Notation, with_default: bool = True) -> Iterator[str]:
    if len(path) > _MAX_PATH_CHARS:
        return
    schema = field.schema
    variants = (schema, *schema.get("anyOf", ()), schema.get("items", {}))
    description = next((one["description"] for one in variants if one.get("description")), "")
    facts = [form.format(schema[name]) for name, form in _BOUNDS.items() if name in schema and _says_much(schema[name])]
    if with_default and (value := default(field, notation)):
        facts.append(f"default {value}")
    if schema.get("deprecated"):
        facts.append("deprecated")
    text = clip(" ".join(description[: 2 * _MAX_NOTE_CHARS].split()), _MAX_NOTE_CHARS)
    if text := f"{text} ({', '.join(facts)})".lstrip() if facts else text:
        yield f"  {path}: {text}"
    yield from _inner_notes(path, field.type, notation)


def _says_much(bound: float | str) -> bool:
    """Tells whether a bound is worth showing. Generators state the range of a machine integer as if it were a rule."""
    return isinstance(bound, str) or abs(bound) < 2**31 - 1


def _inner_notes(path: str, type_: Type, notation: Notation) -> Iterator[str]:
    match type_:
        case Union(parts) | Tuple(parts):
            for part in parts:
                yield from _inner_notes(path, part, notation)
        case Array(item):
            yield from _inner_notes(f"{path}[]", item, notation)
        case Object(fields, rest):
            for one in fields:
                yield from _notes(f"{path}.{notation.key(one.name)}", one, notation)
            if rest:
                yield from _inner_notes(f"{path}.*", rest, notation)
