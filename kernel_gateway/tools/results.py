"""Turns what a server answered into the value that the call returns in the cell."""

from typing import Any

import anyio
import msgspec
import pydantic_core
from mcp_types import CallToolResult, ContentBlock, TextContent

from kernel_gateway.errors import CallError
from kernel_gateway.tools import raw_json
from kernel_gateway.tools.upstreams.stdio.direct import TextBlock, TextResult

Result = CallToolResult | TextResult


async def value_of(result: Result, *, is_wrapped: bool) -> Any:
    """Returns what a tool's result is in the cell, or raises CallError if the tool failed.

    `is_wrapped` says that the output schema's only property is `result`.
    """
    if result.is_error:
        raise CallError(failure_of(result))
    if _size(result) > raw_json.HUGE_BYTES:
        return await anyio.to_thread.run_sync(_value, result, is_wrapped, abandon_on_cancel=True)
    return _value(result, is_wrapped)


def failure_of(result: Result) -> str:
    """Returns the reason that a failed result gives."""
    text = "\n".join(_texts(result))
    if not text and (structured := _structured(result)):
        text = raw_json.encode(structured).decode()
    return text or "the tool failed and did not say why"


def is_structured(result: Result) -> bool:
    return result.structured_content is not None


def block_value(block: ContentBlock | TextBlock) -> Any:
    if not isinstance(block, (TextBlock, TextContent)):
        return block.model_dump(mode="json", by_alias=True, exclude_none=True)
    return raw_json.parse(block.text) if block.text.lstrip().startswith(("{", "[")) else block.text


def _value(result: Result, is_wrapped: bool) -> Any:
    if (structured := _structured(result)) is not None:
        is_wrapper = is_wrapped and isinstance(structured, dict) and structured.keys() == {"result"}
        return structured["result"] if is_wrapper else structured
    values = [block_value(block) for block in result.content]
    return values if len(values) > 1 else values[0] if values else None


def _structured(result: Result) -> Any:
    if isinstance(result, TextResult) and result.structured_content:
        return {name: _member(member) for name, member in result.structured_content.items()}
    return result.structured_content


def _member(member: msgspec.Raw) -> Any:
    try:
        return raw_json.read(member)
    except (ValueError, msgspec.DecodeError, RecursionError):
        pass
    try:
        return pydantic_core.from_json(str(member, errors="replace"))  # as the SDK would, which is more lenient
    except ValueError:
        raise CallError("the call was made, but its structured content is not valid JSON.") from None


def _size(result: Result) -> int:
    if isinstance(result, TextResult) and result.structured_content:
        return sum(map(len, result.structured_content.values()))
    return sum(map(len, _texts(result)))


def _texts(result: Result) -> list[str]:
    return [block.text for block in result.content if isinstance(block, (TextBlock, TextContent))]
