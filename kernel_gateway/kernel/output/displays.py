"""Last expressions and `display()` calls, kept within the size of one message."""

import ast
import gc
import re
import sys
from typing import Any

import msgspec
from ipykernel.displayhook import ZMQShellDisplayHook

from kernel_gateway.kernel.inventory import variables
from kernel_gateway.kernel.output.html_text import html_table, html_text
from kernel_gateway.kernel.output.pictures import Pictures
from kernel_gateway.wire.cells import IMAGE_TYPES, REVEALED_TYPE, TABLE_TYPE

MAX_DISPLAY_CHARS = 2**20

_FITTED = (*IMAGE_TYPES, REVEALED_TYPE)  # these have limits of their own
_RESULTS = ("_", "__", "___")
_NOT_KEPT = object()
MAY_FREE = re.compile(r"\bdel\b|= *None\b")
_SMALL_RESULT_BYTES = 2**20
_MAX_TABLE_HTML_CHARS = 200_000
_PLAIN = frozenset({list, tuple, dict, set, frozenset, str, bytes, int, float, bool, type(None)})
_ADDRESS = re.compile(r"<[\w.<>]+ (?:object )?at 0x[0-9a-fA-F]+>")
_PLOTLY = "application/vnd.plotly.v1+json"
_UNSEEN = "(A Plotly figure cannot be shown here. Draw it with matplotlib to see it, or keep it with write_html.)"


class ResultHook(ZMQShellDisplayHook):
    """Keeps the last three results as `_`, `__` and `___`, and no history that would hold every one in memory."""

    source = ""
    _is_freeing = False

    def quiet(self) -> bool:
        return ";" in self.source and bool(self.semicolon_at_end_of_expression(self.source))

    def compute_format_data(self, result: Any) -> Any:
        # IPython would try a dozen formats, and put each item on its own line, which costs a model more to read.
        if type(result) in (list, tuple, dict, str, int, bool):
            try:
                if "'mimeType': 'image/" not in (text := repr(result)) or type(result) is str:
                    return {"text/plain": text}, {}
            except Exception:
                pass  # IPython shows the error
        return super().compute_format_data(result)

    def log_output(self, format_dict: Any) -> None:
        pass

    def prepare_for(self, cell: ast.AST) -> None:
        """Lets go of earlier results if the cell means to free memory: before it runs, unless it reads them."""
        if MAY_FREE.search(self.source):
            nodes = list(ast.walk(cell))
            self._is_freeing = any(map(_frees, nodes))
            reads = (node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load))
            if self._is_freeing and set(_RESULTS).isdisjoint(reads):
                self.finish_freeing()

    def update_user_ns(self, result: Any) -> None:
        self.finish_freeing()
        super().update_user_ns(result)
        self._hide_missing()

    def results(self) -> dict[str, Any]:
        """Returns the values of `_`, `__` and `___`, for those that are defined."""
        shell: Any = self.shell
        return {name: shell.user_ns[name] for name in _RESULTS if name in shell.user_ns}

    def restore(self, results: dict[str, Any]) -> None:
        """Sets the last results. One that is not among them is left undefined, so that using it is an error."""
        shell: Any = self.shell
        for name in _RESULTS:
            setattr(self, name, result := results.get(name, _NOT_KEPT))
            if name not in variables():
                shell.push({name: result}, interactive=False)
        self._hide_missing()

    def _hide_missing(self) -> None:
        shell: Any = self.shell
        for name in _RESULTS:
            if shell.user_ns.get(name) is _NOT_KEPT:
                del shell.user_ns[name]

    def finish_freeing(self) -> None:
        """Lets go of the last results, if the cell means to free memory.

        A result may be a view of the value that was deleted, or hold it, so only small plain ones are kept.
        """
        if not self._is_freeing:
            return
        shell: Any = self.shell
        self._is_freeing, shell.last_execution_result = False, None
        for name in _RESULTS:
            if not is_small_plain(result := getattr(self, name), _SMALL_RESULT_BYTES) and result is not _NOT_KEPT:
                setattr(self, name, "")
                for names in (shell.user_ns, shell.user_ns_hidden):
                    if names.get(name) is result:
                        names[name] = ""


def _frees(node: ast.AST) -> bool:
    if isinstance(node, ast.Assign):
        return isinstance(node.value, ast.Constant) and node.value.value is None
    return isinstance(node, ast.Delete)


def is_small_plain(value: Any, most_bytes: int) -> bool:
    """Tells whether a value is made only of built-in containers, text and numbers, and takes at most `most_bytes`."""
    level, room = [value], most_bytes
    while level:
        if not _PLAIN.issuperset(map(type, level)) or (room := room - sum(map(sys.getsizeof, level))) < 0:
            return False
        level = gc.get_referents(*level)
    return True


def fit(message: dict[str, Any], pictures: Pictures) -> dict[str, Any] | None:
    """Fits a display message within the size limits, and returns it, or None if its text was printed instead.

    It is one of ipykernel's display hooks.
    """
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
    elif _ADDRESS.fullmatch(plain := str(data.get("text/plain", ""))):
        data["text/plain"] = data.get("text/markdown") or html_text(str(data.get("text/html", ""))) or plain
    if len(text := str(data.get("text/plain", ""))) > MAX_DISPLAY_CHARS:
        print(text, file=sys.__stdout__)
        return None
    content["data"] = {
        mime: value for mime, value in data.items() if mime in _FITTED or len(str(value)) <= MAX_DISPLAY_CHARS
    }
    if text:
        content["data"]["text/plain"] = text.encode(errors="backslashreplace").decode()
    return message


def with_table(message: dict[str, Any]) -> dict[str, Any]:
    """Adds its cells to a display whose HTML is one table. It is one of ipykernel's display hooks."""
    data = message["content"].get("data", {})
    html = data.get("text/html")
    if isinstance(html, str) and len(html) <= _MAX_TABLE_HTML_CHARS and (table := html_table(html)):
        data[TABLE_TYPE] = msgspec.json.encode(table).decode()
    return message
