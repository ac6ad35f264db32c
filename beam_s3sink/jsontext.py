"""Records to strict JSON, many at a time."""

import base64
import io
import math
import re
from collections import Counter
from datetime import date, time
from decimal import Decimal
from typing import Any

import msgspec
import orjson

from .errors import RecordError
from .records import Faults, plain_record, sift, simplify

_OPTIONS = orjson.OPT_PASSTHROUGH_DATETIME | orjson.OPT_PASSTHROUGH_DATACLASS
_BREAK = orjson.Fragment(b"\n")
_ORJSON_LEVELS = 254  # it refuses anything deeper
_NULL = re.compile(b"null")  # quicker than `in`
_PACKED_NON_FINITE = re.compile(rb"\xcb[\x7f\xff][\xf0\xf8]\0{6}")


def encode_records(records: list[Any], max_nesting: int, counts: Counter[str]) -> tuple[list[bytes], Faults]:
    """Returns the JSON of each good record, with no line end, and the faults of the rest."""
    if set(map(type, records)) == {dict} and (lines := _encode_together(records, max_nesting, counts)):
        return lines, {}

    def encode(record: Any) -> bytes:
        # Only the records that the quick way cannot take pay for the walk.
        lines = type(record) is dict and _encode_together([record], max_nesting, counts)
        return lines[0] if lines else encode_plain(plain_record(record, max_nesting), counts)

    return sift(encode, records)


def encode_plain(value: Any, counts: Counter[str] | None = None) -> bytes:
    """Encodes one plain value."""

    def exact(item: Any) -> Any:
        if type(item) is dict:
            return {key: exact(inner) for key, inner in item.items()}
        if type(item) is list:
            return [exact(inner) for inner in item]
        if type(item) is int and item.bit_length() > 63:
            return orjson.Fragment(str(item))
        if not is_finite(item):
            if counts is not None:
                counts["non_finite_numbers"] += 1
            return None
        return item

    try:
        return orjson.dumps(exact(value), _substitute, _OPTIONS)
    except orjson.JSONEncodeError as error:
        raise RecordError(str(error)) from None


def as_text(value: Any) -> str:
    """Spells a plain value for a text column or a key: text as it is, containers as JSON."""
    if type(value) is str:
        return value
    if isinstance(value, bytes | date | time):
        return str(_substitute(value))
    if not is_finite(value):
        return str(Decimal(value))
    return encode_plain(value).decode()


def is_finite(value: Any) -> bool:
    """False for NaN and the infinities, true for every other value."""
    if type(value) is float:
        return math.isfinite(value)
    return value.is_finite() if type(value) is Decimal else True


def is_plain_json(values: list[Any], levels: int) -> bool:
    """Whether the values hold only JSON's own types, nested no deeper than this."""
    try:
        return bool(orjson.dumps(_buried(values, levels), option=_OPTIONS))
    except TypeError:
        return False


def _buried(values: list[Any], levels: int) -> list[Any]:
    """The values inside so many lists that orjson's own limit leaves them these levels. That check is free."""
    for _ in range(_ORJSON_LEVELS - 1 - levels):
        values = [values]
    return values


def _encode_together(records: list[Any], max_nesting: int, counts: Counter[str]) -> list[bytes] | None:
    """Encodes all records in one call, or returns None if any of them needs a closer look."""
    spaced = [_BREAK] * (2 * len(records) + 1)  # orjson writes a line break nowhere else
    spaced[1::2] = records
    levels = max_nesting + 1  # the record is one too
    try:
        data = orjson.dumps(_buried(spaced, levels), _substitute, _OPTIONS)
        # orjson writes NaN as null without a word. In MessagePack it can be seen.
        packed = msgspec.msgpack.encode(records, enc_hook=simplify) if _NULL.search(data) else b""
    except (TypeError, ValueError, OverflowError):
        return None
    if lost := len(_PACKED_NON_FINITE.findall(packed)):
        counts["non_finite_numbers"] += lost
    return [line[1:-2] for line in io.BytesIO(data).readlines()[1:-1]]  # each has commas around it


def _substitute(value: Any) -> Any:
    if type(value) is bytes:
        return base64.b64encode(value).decode()
    if type(value) is Decimal and value.is_finite():
        return orjson.Fragment(str(value))
    if isinstance(value, date | time) and value == value:
        return value.isoformat()
    return simplify(value)
