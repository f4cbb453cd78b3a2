"""Last expressions and `display()` calls, kept within the size of one message."""

import sys
from typing import Any

from ipykernel.displayhook import ZMQShellDisplayHook

from kernel_gateway.kernel.pictures import Pictures

MAX_DISPLAY_CHARS = 2**20

_PLOTLY = "application/vnd.plotly.v1+json"
_UNSEEN = "(A Plotly figure cannot be shown here. Draw it with matplotlib to see it, or keep it with write_html.)"


class ResultHook(ZMQShellDisplayHook):
    """Keeps the last three results as `_`, `__` and `___`, and no history that would hold every one in memory."""

    source = ""

    def quiet(self) -> bool:
        return ";" in self.source and bool(self.semicolon_at_end_of_expression(self.source))

    def compute_format_data(self, result: Any) -> Any:
        # IPython would try a dozen formats, and put each item on its own line, which costs a model more to read.
        if type(result) in (list, tuple, dict, str, int, bool):
            try:
                return {"text/plain": repr(result)}, {}
            except Exception:
                pass  # IPython shows the error
        return super().compute_format_data(result)

    def log_output(self, format_dict: Any) -> None:
        pass


def fit(message: dict[str, Any], pictures: Pictures) -> dict[str, Any] | None:
    """One of ipykernel's display hooks: returns the message to send, if any."""
    content = message["content"]
    if message["msg_type"] == "clear_output":
        content["wait"] = bool(content["wait"])
        pictures.clear()
        return message
    if (display_id := content.get("transient", {}).get("display_id")) is not None:
        display_id = content["transient"]["display_id"] = str(display_id)
    pictures.fit(content, display_id)
    data = content["data"]
    if _PLOTLY in data:  # its text would be a page of script
        data["text/plain"] = _UNSEEN
    if len(text := str(data.get("text/plain", ""))) > MAX_DISPLAY_CHARS:
        print(text, file=sys.__stdout__)
        return None
    content["data"] = {mime: value for mime, value in data.items() if len(str(value)) <= MAX_DISPLAY_CHARS}
    if text:
        content["data"]["text/plain"] = text.encode(errors="backslashreplace").decode()
    return message
