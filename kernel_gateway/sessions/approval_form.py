"""The question that a person is asked about a tool call, and how their answer is read."""

import json
import re
import textwrap
from typing import Any

from mcp_types import ElicitRequestFormParams, ElicitResult

from kernel_gateway.errors import CallError
from kernel_gateway.tools.context import MAX_SHOWN_CHARS, CallToApprove, Decision

_APPROVE = {"approve": {"type": "boolean", "title": "Allow this call", "default": False}}
_REMEMBER = {"remember": {"type": "boolean", "title": "Allow this tool for the rest of the session", "default": False}}
_NOT_PLAIN_ASCII = re.compile(r"[^\n -~]")
# Python counts these as printable, but they draw nothing.
_INVISIBLE = re.compile(
    r"[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"
)


def question(call: CallToApprove) -> ElicitRequestFormParams:
    """Returns the form that asks about a call. Raises CallError if the call is too long to show.

    All that a cell or a server wrote is inside JSON strings, indented so that Markdown too shows it as it is.
    """
    shown = textwrap.indent(visible_json({"tool": call.tool, "arguments": call.arguments}), "    ")
    fields: dict[str, Any] = _APPROVE | (_REMEMBER if call.can_be_remembered else {})
    return ElicitRequestFormParams(
        message=f"{call.question}\n\n{shown}",
        requested_schema={"type": "object", "properties": fields, "required": ["approve"]},
    )


def decision_in(answer: ElicitResult) -> Decision:
    given = (answer.content or {}) if answer.action == "accept" else {}
    return Decision.of(approve=given.get("approve") is True, remember=given.get("remember") is True)


def visible_json(data: object) -> str:
    """Returns the data as JSON, whole, with every character that cannot be seen written as an escape."""
    text = json.dumps(data, indent=2, ensure_ascii=False)
    if len(text) > MAX_SHOWN_CHARS:
        raise CallError(
            f"it needs approval, and its arguments are too long to show in full ({MAX_SHOWN_CHARS:,} characters at "
            "most). Send them in parts."
        )
    return _NOT_PLAIN_ASCII.sub(_visible, text)


def _visible(match: re.Match[str]) -> str:
    character = match[0]
    return character if character.isprintable() and not _INVISIBLE.match(character) else json.dumps(character)[1:-1]
