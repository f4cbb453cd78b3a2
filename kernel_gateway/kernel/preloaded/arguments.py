"""Encodes a tool's arguments as JSON."""

import dataclasses
import datetime
import decimal
import enum
import json
import os
import uuid
from collections.abc import Iterator, Mapping, Set, ValuesView
from typing import Any

_HINTS = {
    "DataFrame": '; pass .to_dict("records")',
    "bytes": "; pass .decode(), or base64.b64encode(data).decode()",
}


def encode(arguments: Mapping[str, Any]) -> bytes:
    """Returns the arguments as JSON. Raises TypeError or ValueError for what has no JSON form."""
    try:
        return _ENCODER.encode(dict(arguments)).encode()
    except ValueError as error:
        if str(error).startswith("Out of range float"):
            raise ValueError(
                "JSON has no NaN or infinity. Use None: df.astype(object).where(df.notna(), None)"
            ) from None
        raise


def _simplify(value: Any) -> Any:
    if type(value).__name__ in ("NAType", "NaTType"):  # pandas' missing values
        return None
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, decimal.Decimal):
        if value.is_finite() and value == value.to_integral_value():
            return int(value)
        if decimal.Decimal(repr(float(value))) != value:
            raise ValueError(f"Decimal('{value}') would be rounded as a JSON number; pass str() or float() of it")
        return float(value)
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, uuid.UUID | os.PathLike):
        return str(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Set | ValuesView | Iterator | range):
        return list(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    if type(value).__name__ == "Series" and (value.index.dtype.kind != "i" or value.index.name is not None):
        return value.to_dict()  # its labels are data
    if hasattr(value, "tolist"):  # NumPy's arrays and scalars, and pandas' series
        # Left to itself, NumPy turns a time in nanoseconds into an integer.
        return (
            value.astype("datetime64[us]") if str(getattr(value, "dtype", "")) == "datetime64[ns]" else value
        ).tolist()
    kind = type(value).__name__
    raise TypeError(f"the type {kind} has no JSON form{_HINTS.get(kind, '')}")


_ENCODER = json.JSONEncoder(default=_simplify, allow_nan=False, ensure_ascii=False, separators=(",", ":"))
