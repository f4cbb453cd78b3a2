"""Shows the images in a tool's result as images, where the result's text would be pages of base64."""

from typing import Any

from IPython.core.formatters import DisplayFormatter
from IPython.display import publish_display_data

from kernel_gateway.wire.cells import IMAGE_TYPES

_MAX_DEPTH = 4
_MAX_ITEMS = 100


class ToolImageFormatter(DisplayFormatter):
    """Displays the image blocks in a list or dict, and then formats the rest of it."""

    def format(self, obj: Any, include: Any = None, exclude: Any = None) -> Any:
        if type(obj) in (list, tuple, dict) and (text := show_images(obj)) is not None:
            return {"text/plain": text}, {}
        return super().format(obj, include, exclude)  # type: ignore[no-untyped-call]


def show_images(value: Any) -> str | None:
    """Displays the image blocks in a value, and returns its text without their data, or None if it has none."""
    blocks: list[tuple[str, str]] = []
    rest = _without_images(value, _MAX_DEPTH, blocks)
    for mime, data in blocks:
        if mime in IMAGE_TYPES:
            publish_display_data({mime: data})  # type: ignore[no-untyped-call]
    return repr(rest) if blocks else None


class _Omitted(str):
    """Stands for an image's data, and is shown without quotes so that it cannot pass for that data."""

    __slots__ = ()
    __repr__ = str.__str__


def _without_images(value: Any, depth: int, blocks: list[tuple[str, str]]) -> Any:
    if type(value) not in (list, tuple, dict) or not depth or len(value) > _MAX_ITEMS:
        return value
    if not isinstance(value, dict):
        return type(value)(_without_images(item, depth - 1, blocks) for item in value)
    mime, key = value.get("mimeType"), "data" if "data" in value else "blob"
    if isinstance(mime, str) and mime.startswith("image/") and isinstance(value.get(key), str):
        blocks.append((mime, value[key]))
        return {
            **value,
            key: _Omitted("<an image>" if mime in IMAGE_TYPES else "<base64; to see it, convert it to PNG>"),
        }
    return {name: _without_images(item, depth - 1, blocks) for name, item in value.items()}
