"""What is wrong with a call's arguments."""

from typing import Any

from kernel_gateway.tools.schemas.flatten import flatten
from kernel_gateway.tools.schemas.model import merged
from kernel_gateway.tools.schemas.rule import Rule, can_match, key

_MAX_PROBLEMS = 5
_REPEATS = 3  # the levels of a recursive schema that are checked


class Checker:
    """Checks a call's arguments against a tool's input schema, and says what is wrong with them."""

    def __init__(self, schema: Any) -> None:
        # The parameters are checked one by one, so that a problem with each can be reported.
        whole = merged(flatten(schema, _REPEATS, can_match))
        self._required = whole.get("required", [])
        self._whole = Rule(whole)
        self._forms = Rule({"anyOf": whole["anyOf"]}) if "anyOf" in whole else None

    def problems(self, arguments: dict[str, Any], unknown: list[str]) -> list[str]:
        found = [f"there is no parameter {', '.join(map(key, unknown[:_MAX_PROBLEMS]))}"] if unknown else []
        found += [f"{key(name)} is missing" for name in self._required if name not in arguments]
        try:
            for name, value in arguments.items():
                if (part := self._whole.field(name)) and not part.accepts(value):
                    found.append(part.explain(value, key(name)))
                    if len(found) >= _MAX_PROBLEMS:
                        break
            if not found and self._forms and not self._forms.accepts(arguments):
                found.append(self._forms.explain(arguments, ""))
        except ValueError:  # its message could quote the value
            found.append("the arguments could not be checked")
        return found[:_MAX_PROBLEMS]
