"""The question that a person is asked about a tool call, and how their answer is read."""

import textwrap

from mcp_types import ElicitRequestFormParams, ElicitResult

from kernel_gateway.sessions.approvals import visible_json
from kernel_gateway.tools.context import CallToApprove

_SCHEMA = {
    "type": "object",
    "properties": {"approve": {"type": "boolean", "title": "Allow this call", "default": False}},
    "required": ["approve"],
}


def question(call: CallToApprove) -> ElicitRequestFormParams:
    """Returns the form that asks about a call. Raises CallError if the call is too long to show.

    All that a cell or a server wrote is inside JSON strings, indented so that Markdown too shows it as it is.
    """
    shown = textwrap.indent(visible_json({"tool": call.tool, "arguments": call.arguments}), "    ")
    return ElicitRequestFormParams(
        message=f"The agent's code is waiting to make this tool call. Allow it?\n\n{shown}", requested_schema=_SCHEMA
    )


def is_approved(answer: object) -> bool:
    return (
        isinstance(answer, ElicitResult) and answer.action == "accept" and (answer.content or {}).get("approve") is True
    )
