"""The notebook or console that sent a request, as the code that answers the request sees it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol


class Prompt(Protocol):
    async def __call__(self, text: str, *, is_password: bool = False) -> str | None:
        """Asks the person for a line, and returns it, or None if they end the input."""


@dataclass(frozen=True)
class Frontend:
    """The front end, for the length of one request. It has no `prompt` if it cannot take input."""

    publish: Callable[[str, dict[str, Any]], None]
    prompt: Prompt | None

    def say(self, text: str, stream: str = "stdout") -> None:
        self.publish("stream", {"name": stream, "text": f"{text}\n"})
