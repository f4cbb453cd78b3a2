"""Masking for the gateway's own log."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from kernel_gateway.config.pii import Pii
from kernel_gateway.privacy.credentials import Credentials


class _MaskingFormatter(logging.Formatter):
    """A formatter that masks each line, and remembers nothing.

    Tokens belong to sessions, so a log has only the kind: `[EMAIL]`.
    """

    def __init__(self, inner: logging.Formatter | None, settings: Pii, credentials: Credentials) -> None:
        self._inner = inner or logging.Formatter()
        # A log outlives the choice to show a model everything, so it never has secrets.
        self._settings = settings.model_copy(
            update={"mode": "outputs", "kinds": settings.masked_kinds | {"SECRET"}}
            | ({"fields": {}, "patterns": {}} if settings.mode == "off" else {})
        )
        self._credentials = credentials

    def format(self, record: logging.LogRecord) -> str:
        # Imported at the first line, since most runs log nothing and start faster without.
        from kernel_gateway.privacy.detect.detector import mask_for_all

        try:
            return mask_for_all(self._inner.format(record), self._settings, self._credentials)
        except Exception as error:  # logging would print the record's arguments
            return f"A line from {record.name} was withheld, because masking it failed with {type(error).__name__}."


@contextmanager
def masked_logs(settings: Pii, credentials: Credentials) -> Iterator[None]:
    """Masks all that the root logger's handlers write, tracebacks included."""
    formatters = {handler: handler.formatter for handler in logging.getLogger().handlers}
    for handler, formatter in formatters.items():
        handler.setFormatter(_MaskingFormatter(formatter, settings, credentials))
    try:
        yield
    finally:
        for handler, formatter in formatters.items():
            handler.setFormatter(formatter)
