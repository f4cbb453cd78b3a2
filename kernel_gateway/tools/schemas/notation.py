"""Types as compact text, in Python's notation or TypeScript's."""

import json
from abc import ABC, abstractmethod

from kernel_gateway.tools.schemas.model import ANY, Array, Literal, Object, Scalar, Tuple, Type, Union

_DEPTHS = (8, 5, 4, 3, 2, 1, 0)


class Notation(ABC):
    """A way to write types as text. A subclass supplies one language's syntax."""

    scalars: dict[str, str]

    def text(self, type_: Type, max_chars: int) -> str:
        """Returns a type as text, with as many levels of nesting as fit in `max_chars`."""
        for depth in _DEPTHS:
            if len(text := self._text(type_, depth, max_chars)) <= max_chars:
                break
        return text

    def key(self, name: str) -> str:
        return name if name.isidentifier() else self.literal(json.dumps(name, ensure_ascii=False))

    @abstractmethod
    def literal(self, text: str) -> str: ...

    @abstractmethod
    def _array(self, item: str | None) -> str: ...

    @abstractmethod
    def _tuple(self, items: str) -> str: ...

    @abstractmethod
    def _object(self, fields: list[str], rest: str | None) -> str: ...

    @abstractmethod
    def _more(self, options: str, count: int) -> str: ...

    def _text(self, type_: Type, depth: int, max_chars: int) -> str:
        def inner(part: Type, levels: int = 1) -> str:
            return self._text(part, depth - levels, max_chars)

        match type_:
            case Scalar(name):
                return self.scalars[name]
            case Literal(text):
                return self.literal(text)
            case Union(options):
                texts = list(dict.fromkeys(inner(option, 0) for option in options))
                return " | ".join(texts) if depth else self._some(texts, max_chars)
            case Array(item):
                return self._array(None if item == ANY else inner(item, 0))
            case Tuple(items):
                return self._tuple(", ".join(map(inner, items))) if depth else self._array(None)
            case Object(fields, rest) if depth:
                texts = [f"{self.key(one.name)}{'' if one.required else '?'}: {inner(one.type)}" for one in fields]
                return self._object(texts, inner(rest, 1 if fields else 0) if rest else None)
        return self._object([], None)

    def _some(self, options: list[str], max_chars: int) -> str:
        if len(whole := " | ".join(options)) <= max_chars:
            return whole
        room, kept = max_chars - 20, 1
        while kept < len(options) - 1 and (room := room - len(options[kept - 1]) - 3) > len(options[kept]):
            kept += 1
        return self._more(" | ".join(options[:kept]), len(options) - kept) if kept < len(options) else whole


class Python(Notation):
    """Types as Python's annotations, with an object's fields in braces."""

    scalars = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None", "any": "Any"}

    def literal(self, text: str) -> str:
        return repr(json.loads(text))

    def _array(self, item: str | None) -> str:
        return f"list[{item}]" if item else "list"

    def _tuple(self, items: str) -> str:
        return f"tuple[{items}]"

    def _object(self, fields: list[str], rest: str | None) -> str:
        if not fields:
            return f"dict[str, {rest}]" if rest else "dict"
        return "{" + ", ".join([*fields, f"[str]: {rest}"] if rest else fields) + "}"

    def _more(self, options: str, count: int) -> str:
        return f"{options} | ... {count} more"


class TypeScript(Notation):
    """Types in TypeScript's syntax."""

    scalars = {name: name for name in ("string", "number", "boolean", "null", "any")} | {"integer": "number"}

    def literal(self, text: str) -> str:
        return text

    def _array(self, item: str | None) -> str:
        return f"Array<{item}>" if item and " | " in item else f"{item or 'any'}[]"

    def _tuple(self, items: str) -> str:
        return f"[{items}]"

    def _object(self, fields: list[str], rest: str | None) -> str:
        if not fields:
            return f"Record<string, {rest or 'any'}>"
        return "{ " + "; ".join(fields) + " }" + (f" & Record<string, {rest}>" if rest else "")

    def _more(self, options: str, count: int) -> str:
        return f"{options} /* and {count} more */"


PYTHON = Python()
TYPESCRIPT = TypeScript()
