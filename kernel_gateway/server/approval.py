"""The question that a person is asked about a tool call, and how their answer is read."""

import json
import re
import textwrap

from mcp_types import ElicitRequestFormParams, ElicitResult

from kernel_gateway.errors import CallError
from kernel_gateway.tools.origin import Approval

MAX_SHOWN_CHARS = 200_000

_SCHEMA = {
    "type": "object",
    "properties": {"approve": {"type": "boolean", "title": "Allow this call", "default": False}},
    "required": ["approve"],
}
_NOT_PLAIN_ASCII = re.compile(r"[^\n -~]")
# Python counts these as printable, but they draw nothing.
_INVISIBLE = re.compile(
    r"[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"
)


def question(approval: Approval) -> ElicitRequestFormParams:
    """All that a cell or a server wrote is inside JSON strings, indented so that Markdown too shows it as it is."""
    call = json.dumps({"tool": approval.tool, "arguments": approval.arguments}, indent=2, ensure_ascii=False)
    if len(call) > MAX_SHOWN_CHARS:
        raise CallError(
            f"it needs approval, and its arguments are too long to show in full ({MAX_SHOWN_CHARS:,} characters at "
            "most). Send them in parts."
        )
    shown = textwrap.indent(_NOT_PLAIN_ASCII.sub(_visible, call), "    ")
    return ElicitRequestFormParams(
        message=f"The agent's code is waiting to make this tool call. Allow it?\n\n{shown}", requested_schema=_SCHEMA
    )


def is_approved(answer: object) -> bool:
    return (
        isinstance(answer, ElicitResult) and answer.action == "accept" and (answer.content or {}).get("approve") is True
    )


def _visible(match: re.Match[str]) -> str:
    character = match[0]
    return character if character.isprintable() and not _INVISIBLE.match(character) else json.dumps(character)[1:-1]
