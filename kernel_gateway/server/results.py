"""The form of every reply: text, then images, then the gateway's notices."""

import base64
from typing import Any

from mcp_types import CallToolResult, ContentBlock, ImageContent, TextContent

from kernel_gateway.errors import GatewayError
from kernel_gateway.journal.records import Image
from kernel_gateway.sessions.live_slots import OverloadError
from kernel_gateway.wire.cells import METADATA_KEY


def failure(error: GatewayError, session: str | None = None) -> CallToolResult:
    meta: dict[str, Any] = {"session": session} if session else {}
    if isinstance(error, OverloadError):
        meta["retry_after"] = error.seconds
    return reply_with(str(error), is_error=True, **meta)


def outcome_of(meta: dict[str, Any], *, is_error: bool) -> str:
    """Returns the word that logs, metrics and spans have for a reply, given the gateway's part of its `_meta`."""
    return "overload" if "retry_after" in meta else str(meta.get("status", "failed" if is_error else "ok"))


def reply_with(
    text: str, *, images: tuple[Image, ...] = (), notices: str = "", is_error: bool = False, **meta: object
) -> CallToolResult:
    content: list[ContentBlock] = [TextContent(text=text or "(no output)")]
    content += [ImageContent(data=base64.b64encode(image.data).decode(), mime_type=image.mime_type) for image in images]
    if notices:
        content.append(TextContent(text=notices))
    return CallToolResult(content=content, is_error=is_error, _meta={METADATA_KEY: meta} if meta else None)


def add_notices(result: CallToolResult, notices: str, *, first: bool = False) -> None:
    """Adds notices to a reply, after those that it has or before them."""
    if notices:
        content = result.content
        last = content.pop() if len(content) > 1 and isinstance(content[-1], TextContent) else None
        parts = [last.text, notices] if isinstance(last, TextContent) else [notices]
        content.append(TextContent(text="\n".join(reversed(parts) if first else parts)))
