"""Whether one value fits a column exactly. Arrow and fastavro would round, truncate or coerce it."""

import math
import re
import struct
import uuid
from datetime import UTC, date, datetime, time, timedelta
from decimal import Context, Decimal, DecimalException, Inexact, InvalidOperation
from typing import Any

import numpy as np
import pyarrow as pa

from ..jsontext import is_finite
from .types import Type
from .values import in_utc

_is = pa.types
_PER_SECOND = {"ms": 10**3, "us": 10**6, "ns": 10**9}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_TOO_FINE = "the value is finer than the column's {}"


def native_kind(arrow: pa.DataType) -> type:
    """The Python type whose values a column is for."""
    tests = {
        bool: _is.is_boolean, int: _is.is_integer, float: _is.is_floating, str: _is.is_string,
        Decimal: _is.is_decimal, datetime: _is.is_timestamp, date: _is.is_date, time: _is.is_time,
    }  # fmt: skip
    return next((kind for kind, test in tests.items() if test(arrow)), bytes)


def fit(value: Any, type_: Type, wanted: type) -> Any:
    """Returns a plain value as Arrow takes it for this column, or raises ValueError saying why not."""
    arrow, kind = type_.arrow, type(value)
    if wanted in (int, float, Decimal) and kind in (int, float, Decimal):
        return {int: _integer, float: _float, Decimal: _decimal}[wanted](value, arrow)
    if wanted in (datetime, date, time) and kind in (wanted, int, str):
        return _temporal(value, arrow, wanted)
    if kind is not wanted or type_.kind == "null":
        raise ValueError(f"expected {spell(type_)}, not {kind.__name__}")
    if type_.kind == "enum" and value not in type_.symbols:
        raise ValueError("the value is not one of the enum's symbols")
    if type_.kind == "uuid" and str(uuid.UUID(value)) != value.lower():
        raise ValueError("expected a UUID with its hyphens")
    if _is.is_fixed_size_binary(arrow) and len(value) != arrow.byte_width:
        raise ValueError(f"expected {arrow.byte_width} bytes, not {len(value)}")
    return value


def spell(type_: Type) -> str:
    return str(type_.arrow) if type_.kind == "scalar" else {"struct": "record"}.get(type_.kind, type_.kind)


def _integer(value: Any, arrow: pa.DataType) -> int:
    bits = arrow.bit_width
    low, high = (0, 2**bits) if _is.is_unsigned_integer(arrow) else (-(2 ** (bits - 1)), 2 ** (bits - 1))
    if not is_finite(value) or not low <= value < high:
        raise ValueError(f"the number is out of range for {arrow}")
    if value != int(value):
        raise ValueError(f"expected {arrow}, but the number has a fraction")
    return int(value)


def _float(value: Any, arrow: pa.DataType) -> float:
    """A number fits if the column gives back the same digits: 0.1 fits a float, and 2**53 + 1 no double."""
    number = float(value)
    if arrow == pa.float32() and math.isfinite(number):
        [single] = struct.unpack("f", struct.pack("f", number))
        if single != number and (type(value) is int or not _reads_back(single, number)):
            raise ValueError("the number has more digits than a float holds; use double")
    if type(value) is int and number != value:
        raise ValueError(f"the integer has more digits than a {arrow} holds")
    if type(value) is Decimal and value.is_finite() and value not in (Decimal(repr(number)), number):
        raise ValueError(f"the number has more digits than a {arrow} holds")
    return number


def _reads_back(single: float, number: float) -> bool:
    return float(str(np.float32(single))) == number


def _decimal(value: Any, arrow: pa.DataType) -> Decimal:
    try:
        if is_finite(value):
            exact = Context(arrow.precision, traps=[Inexact, InvalidOperation])
            return Decimal(repr(value) if type(value) is float else value).quantize(
                Decimal(f"1e-{arrow.scale}"), context=exact
            )
    except DecimalException:
        pass
    raise ValueError(f"the number does not fit {arrow}")


def _temporal(value: Any, arrow: pa.DataType, wanted: Any) -> int:
    """Returns the count of the column's units. An integer is such a count already, and text is ISO 8601."""
    per_second = _PER_SECOND.get(getattr(arrow, "unit", ""), 0)
    nanos = 0
    if type(value) is str:
        text = value
        try:
            value = wanted.fromisoformat(text)
        except ValueError:
            raise ValueError(f"expected {arrow}, but the text is not ISO 8601") from None
        nanos = _nanoseconds(text, arrow)
    if type(value) is date:
        value = (value - _EPOCH.date()).days
    elif type(value) is not int:
        if type(value) is time and value.tzinfo:
            raise ValueError("a time of day cannot keep its zone")
        moment = in_utc(value if type(value) is datetime else datetime.combine(_EPOCH.date(), value))
        value, rest = divmod(((moment - _EPOCH) // timedelta(microseconds=1) * 1000 + nanos) * per_second, 10**9)
        if rest:
            raise ValueError(_TOO_FINE.format(arrow))
    low, high = {
        date: (-719162, 2932897),  # the years 1 to 9999
        time: (0, 86400 * per_second),
        datetime: (max(-62135596800 * per_second, -(2**63)), min(253402300800 * per_second, 2**63)),
    }[wanted]
    if not low <= value < high:
        raise ValueError(f"the value is out of range for {arrow}")
    return int(value)


def _nanoseconds(text: str, arrow: pa.DataType) -> int:
    """The digits past microseconds, which `fromisoformat` drops."""
    extra = re.search(r"[.,]\d{6}(\d+)", text)
    if extra and int(extra[1][3:] or 0):
        raise ValueError(_TOO_FINE.format(arrow))
    return int(extra[1][:3].ljust(3, "0")) if extra else 0
