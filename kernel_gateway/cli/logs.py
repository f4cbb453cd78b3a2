"""`--log-format json`: one object a line, and a line for each call that a remote caller makes."""

import json
import logging
from datetime import UTC, datetime


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line)


def log_as_json() -> None:
    for handler in logging.getLogger().handlers:
        handler.setFormatter(_Json())
    logging.captureWarnings(True)
    logging.getLogger("kernel_gateway.calls").setLevel(logging.INFO)
