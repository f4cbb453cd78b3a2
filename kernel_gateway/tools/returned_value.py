"""Settles the value that a call returns, by what its session has seen, and tells the model what the value hides."""

from typing import Any

from kernel_gateway.tools import extra_content, lost_bytes, raw_json
from kernel_gateway.tools.context import CallContext
from kernel_gateway.tools.results import Result, is_structured

_REPR_STARTS = ("{'", "[{'", "['", "[(")
_LOST_BYTES = (
    "Hint: a result of {} has U+FFFD, which stands for bytes that could not be decoded. "
    "Writing that text back would lose them, and so may a tool that edits the same file."
)


def take_result(result: Result, value: Any, label: str, python_name: str, context: CallContext) -> Any:
    """Returns a call's value for the kernel, and notes its shape. `value` is what the result alone gives."""
    shapes, calls, blocks = context.shapes, context.calls, result.content
    is_first = shapes.is_new(label)
    if is_first and any(block.type == "image" for block in blocks) and not is_structured(result):
        calls.image_from = label
    if is_structured(result):
        encoded = raw_json.encode(value)
        if lost_bytes.is_in_json(encoded):
            calls.warn(f"bytes from {label}", advice=_LOST_BYTES.format(label))
        if extra := extra_content.beside(blocks, encoded):
            context.extra_content.keep(label, extra)
            calls.warn(f"beside {label}", advice=context.vault.admit_text(extra_content.about(extra, python_name)))
        shapes.note(label, value)
        return raw_json.RawJson(encoded, None)
    if any(block.type == "text" and lost_bytes.is_in_text(block.text) for block in blocks):
        calls.warn(f"bytes from {label}", advice=_LOST_BYTES.format(label))
    if all(block.type == "text" for block in blocks):
        rows = shapes.as_rows(label, value if len(blocks) > 1 else [value] * len(blocks))
        value = value if rows is None else rows
    is_repr = isinstance(value, str) and value.startswith(_REPR_STARTS) and value.endswith(("]", "}"))
    if is_first and is_repr and context.language == "python":  # it prints as rows would
        hint = f"Hint: {label} returns a string in Python's notation; ast.literal_eval(str(result)) makes data of it."
        calls.warn(f"text from {label}", advice=hint)
    shapes.note(label, value)
    return value
