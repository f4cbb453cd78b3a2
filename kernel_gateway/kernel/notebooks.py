"""What a person's cell in a notebook has that a model's does not: history, `input`, and output as it is written."""

import re
import sys
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from IPython.core.history import HistoryManager

from kernel_gateway.kernel.channel import Channel, ToolError
from kernel_gateway.kernel.output import progress_bars
from kernel_gateway.kernel.output.displays import MAY_FREE
from kernel_gateway.kernel.proxy import request
from kernel_gateway.wire.cells import NotebookCell

_MAX_RESULTS = 100
_HISTORY_NAME = re.compile(r"In|Out|_ih|_oh|_i{1,3}|_i?\d+")
_NO_INPUT = "Nobody can type input here. Put the value in the code, or pass it in `context`."


class Notebooks:
    """Makes the kernel behave as Jupyter's does while a notebook's cell runs, and as before once it has ended."""

    def __init__(self, channel: Channel, shell: Any) -> None:
        self._channel = channel
        self._shell = shell
        self._cell: NotebookCell | None = None
        self._results = OrderedDict[tuple[str, int], Any]()
        self._has_patched_bars = False

    def read_line(self, prompt: object, is_password: bool) -> str:
        if self._cell is None:
            raise EOFError(_NO_INPUT)
        try:
            return str(request(self._channel, "input", prompt=str(prompt), is_password=is_password))
        except ToolError as error:
            raise EOFError(str(error)) from None

    @contextmanager
    def running(self, cell: NotebookCell) -> Iterator[None]:
        if not self._has_patched_bars:
            self._has_patched_bars = True
            progress_bars.install(lambda: self._cell is not None)
        self._cell = cell
        try:
            with self._history(cell), _unbuffered(sys.__stdout__), _unbuffered(sys.__stderr__):
                yield
        finally:
            self._cell = None

    def keep_result(self, result: Any) -> None:
        if self._cell is not None and self._cell.count and result is not None:
            self._results[self._cell.notebook, self._cell.count] = result
            if len(self._results) > _MAX_RESULTS:
                self._results.popitem(last=False)

    def before_agents_cell(self, code: str) -> None:
        """Lets go of the results if the cell means to free memory, which they could be holding."""
        if self._results and MAY_FREE.search(code):
            self._results.clear()

    @contextmanager
    def _history(self, cell: NotebookCell) -> Iterator[None]:
        """Gives `In`, `Out`, `%history` and the like this notebook's cells. A variable of such a name is left."""
        shell, usual = self._shell, self._shell.history_manager
        names, hidden = shell.user_ns, shell.user_ns_hidden
        before = {name: (names[name], name in hidden and hidden[name] is names[name]) for name in _history_names(names)}
        results = {count: result for (notebook, count), result in self._results.items() if notebook == cell.notebook}
        given: dict[str, Any] = {"Out": results, "_oh": results} | {
            f"_{count}": result for count, result in results.items()
        }
        if cell.inputs:
            shell.history_manager = history = HistoryManager(shell=shell, hist_file=":memory:")
            for count in range(1, max(cell.inputs) + 1):
                source = cell.inputs.get(count, "")
                history.store_inputs(count, shell.input_transformer_manager.transform_cell(source), source)
            given["In"] = given["_ih"] = history.input_hist_parsed
        usual_results, shell.history_manager.output_hist = usual.output_hist, results
        shell.push(given, interactive=False)
        counts = set(results)
        for name, (value, was_hidden) in before.items():
            if not was_hidden:
                names[name] = value
                hidden.pop(name, None)
        try:
            yield
        finally:
            for count in counts - results.keys():  # as by %reset
                self._results.pop((cell.notebook, count), None)
            if shell.history_manager is not usual:
                shell.history_manager.db.close()
                shell.history_manager = usual
            usual.output_hist = usual_results
            for name in _history_names(hidden):
                if names.get(name) is hidden.pop(name):
                    names.pop(name, None)
            shell.push(
                {it: value for it, (value, hide) in before.items() if hide and it not in names}, interactive=False
            )


def _history_names(names: dict[Any, Any]) -> list[str]:
    return [name for name in list(names) if isinstance(name, str) and _HISTORY_NAME.fullmatch(name)]


@contextmanager
def _unbuffered(stream: Any) -> Iterator[None]:
    """Sends on each write at once during the block, where the stream would wait for the end of the line."""
    write = stream.write

    def write_and_flush(text: str) -> Any:
        count = write(text)
        stream.flush()
        return count

    stream.write = write_and_flush
    try:
        yield
    finally:
        vars(stream).pop("write", None)
