"""Python values in and out of Arrow arrays.

A *packed* column holds each value as MessagePack. It keeps values that no one Arrow type would give
back as they were, such as integers beside floats, until the object's schema is known.
"""

from collections import Counter
from datetime import UTC, date, datetime, time
from decimal import Decimal
from itertools import pairwise
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import RecordError

PACKED = pa.large_binary()

# Types that MessagePack lacks, by their extension code. Each is saved as text.
_EXTENSIONS: list[tuple[type, Any]] = [
    (int, int),
    (Decimal, Decimal),
    (date, date.fromisoformat),
    (time, time.fromisoformat),
    (datetime, datetime.fromisoformat),
]
_CODES = {kind: code for code, (kind, _) in enumerate(_EXTENSIONS)}
_DECODER = msgspec.msgpack.Decoder(ext_hook=lambda code, data: _EXTENSIONS[code][1](str(data, "ascii")))
_ENCODER = msgspec.msgpack.Encoder()


def pack(values: list[Any], only_json: bool) -> pa.Array:
    """Packs plain values. `only_json` promises that none needs an extension."""
    encodable = values if only_json else map(_extended, values)
    return pa.array([None if value is None else _ENCODER.encode(value) for value in encodable], PACKED)


def in_utc(moment: datetime) -> datetime:
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def to_values(array: pa.Array, counts: Counter[str] | None = None, gathered: bool = False) -> list[Any]:
    """The Python values of an array. In a gathered one, a null field is a missing field."""
    kind, is_ = array.type, pa.types
    if array.null_count == len(array):
        return [None] * len(array)
    if gathered and kind == PACKED:
        return [data and _DECODER.decode(data) for data in array.to_numpy(zero_copy_only=False)]
    if is_.is_dictionary(kind):
        return to_values(array.dictionary_decode(), counts)
    if is_.is_map(kind):
        entries = array.view(pa.list_(pa.field("entries", pa.struct([kind.key_field, kind.item_field]), False)))
        return [pairs if pairs is None else _map(pairs) for pairs in to_values(entries, counts)]
    if is_.is_struct(kind):
        names = [field.name for field in kind]
        if len(set(names)) < len(names):
            raise RecordError("an Arrow table has two columns of one name")
        rows = zip(*(to_values(child, counts, gathered) for child in array.flatten()), strict=True)
        if not names:
            made: list[Any] = [{} for _ in range(len(array))]
        elif gathered:
            made = [{name: v for name, v in zip(names, row, strict=True) if v is not None} for row in rows]
        else:
            made = [dict(zip(names, row)) for row in rows]  # noqa: B905 (strict doubles the cost)
    elif is_.is_list(kind) or is_.is_large_list(kind) or is_.is_fixed_size_list(kind):
        items = to_values(array.flatten(), counts, gathered)
        made = [items[start:end] for start, end in pairwise(list_offsets(array).tolist())]
    else:
        return _scalars(array, counts)
    if array.null_count:
        made = [value if valid else None for value, valid in zip(made, _listed(array.is_valid()), strict=True)]
    return made


def list_offsets(lists: pa.Array) -> Any:
    """Where each list starts in `lists.flatten()`, and where the last one ends, as a numpy array."""
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    return np.concatenate([[0], lengths.cumsum()]).astype(np.int32)


def to_microseconds(array: pa.Array, counts: Counter[str] | None) -> pa.Array:
    """Drops nanoseconds, which Python and Spark cannot hold, and counts the values that had some."""
    kind = array.type
    if getattr(kind, "unit", "") != "ns":
        return array
    nanos = array.view(pa.int64())
    micros = pc.divide(nanos, 1000)
    if lost := pc.sum(pc.not_equal(pc.multiply(micros, 1000), nanos)).as_py():
        micros = pc.subtract(micros, pc.greater(pc.multiply(micros, 1000), nanos).cast(pa.int64()))
        if counts is not None:
            counts["nanoseconds_dropped"] += lost
    if pa.types.is_timestamp(kind):
        return micros.view(pa.timestamp("us", kind.tz))
    return micros.view(pa.time64("us") if pa.types.is_time(kind) else pa.duration("us"))


def _scalars(array: pa.Array, counts: Counter[str] | None) -> list[Any]:
    kind, is_ = array.type, pa.types
    if is_.is_string(kind) or is_.is_large_string(kind):
        return _listed(array)
    if not array.null_count and (is_.is_integer(kind) or is_.is_boolean(kind) or is_.is_float64(kind)):
        return _listed(array)
    if is_.is_float32(kind):  # 0.1 stays 0.1
        array = array.cast(pa.string()).cast(pa.float64())
    try:
        return list(to_microseconds(array, counts).to_pylist())
    except OverflowError:  # a year beyond 9999
        return list(array.cast(pa.string()).to_pylist())


def _listed(array: pa.Array) -> list[Any]:
    return list(array.to_numpy(zero_copy_only=False).tolist())


def _map(pairs: list[dict[str, Any]]) -> Any:
    """A dict where text keys allow it; otherwise the entries themselves, so that none is lost."""
    entries = [tuple(pair.values()) for pair in pairs]
    if all(type(key) is str for key, _ in entries) and len(made := dict(entries)) == len(entries):
        return made
    return pairs


def _extended(value: Any) -> Any:
    kind = type(value)
    if kind is dict:
        return {key: _extended(item) for key, item in value.items()}
    if kind is list:
        return [_extended(item) for item in value]
    if kind not in _CODES or (kind is int and value.bit_length() < 64):
        return value
    return msgspec.msgpack.Ext(_CODES[kind], str(in_utc(value) if kind is datetime else value).encode())
