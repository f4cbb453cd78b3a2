"""Makes progress bars live in a notebook, which neither a widget nor a terminal's cursor can reach."""

import sys
from collections.abc import Callable
from functools import partial, wraps
from typing import Any

from IPython.display import display

from kernel_gateway.kernel.install.after_import import after_import

_WIDGET_METHODS = ("__iter__", "update", "display", "close", "clear", "reset")


def install(is_for_notebook: Callable[[], bool]) -> None:
    """Patches tqdm and rich once they are imported. `is_for_notebook` tells whether a notebook's cell is running."""
    after_import("tqdm.notebook", partial(_patch_tqdm, is_for_notebook))
    after_import("rich.live", partial(_patch_rich, is_for_notebook))


def _patch_tqdm(is_for_notebook: Callable[[], bool]) -> None:
    """Has tqdm's widget draw text, as its plain bar does."""
    widget: Any = sys.modules["tqdm.notebook"].tqdm_notebook
    start = widget.__init__

    @wraps(start)
    def start_as_text(bar: Any, *args: Any, **options: Any) -> None:
        if not is_for_notebook():
            start(bar, *args, **options)
            return
        options.pop("display", None)
        as_text: Any = super(widget, bar)
        bar._is_text, bar.status_printer = True, as_text.status_printer
        as_text.__init__(*args, **options)

    def choosing(name: str, as_widget: Any) -> Any:
        @wraps(as_widget)
        def method(bar: Any, *args: Any, **options: Any) -> Any:
            if hasattr(bar, "_is_text"):
                return getattr(super(widget, bar), name)(*args, **options)
            return as_widget(bar, *args, **options)

        return method

    widget.__init__ = start_as_text
    for name in _WIDGET_METHODS:
        setattr(widget, name, choosing(name, getattr(widget, name)))


def _patch_rich(is_for_notebook: Callable[[], bool]) -> None:
    """Has rich's live text be a display that is updated. Where it has no terminal, rich draws only the last state."""
    live_class = sys.modules["rich.live"].Live
    refresh = live_class.refresh

    @wraps(refresh)
    def refresh_display(live: Any) -> None:
        console = live.console
        is_inner = getattr(live, "_nested", False)  # the outer one draws it
        if is_inner or not is_for_notebook() or console.is_terminal or console.file not in (sys.stdout, sys.stderr):
            refresh(live)
            return
        with live._lock:
            lines = console.render_lines(live.renderable, pad=False) if live.is_started or not live.transient else []
            data = {"text/plain": "\n".join("".join(part.text for part in line).rstrip() for line in lines)}
            handle, shown = vars(live).pop("_display", (None, None))
            if handle is None:
                handle = display(data, raw=True, display_id=True)  # type: ignore[no-untyped-call]
            elif data != shown:
                handle.update(data, raw=True)
            if live.is_started:
                live._display = handle, data

    live_class.refresh = refresh_display
