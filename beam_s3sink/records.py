"""What a record may be, and how it becomes plain Python values.

Plain values are None, bool, int, float, str, bytes, Decimal, datetime, date, time, and lists and
text-keyed dicts of them. Every format is defined on those alone.
"""

import dataclasses
import enum
import sys
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

import msgspec

from .errors import RecordError
from .results import Rejected

SCALARS = frozenset({type(None), bool, int, float, str, bytes, Decimal, datetime, date, time})

Faults = dict[int, str]
"""Why records cannot be written, by their position in a list."""


@dataclasses.dataclass
class Batch:
    """Many records as one element, which spares Beam's cost per element."""

    records: list[Any]
    origin: str = ""  # the file or object they were read from
    lines: Sequence[int] = ()  # the line of each, if the origin has lines
    unreadable: Sequence[Rejected] = ()  # lines that gave no record

    def __len__(self) -> int:
        return len(self.records)

    def first(self) -> Any:
        return self.records[0]

    def locate(self, position: int) -> str:
        """Says where a record came from, as the start of a message."""
        if self.lines:
            return f"{self.origin}, line {self.lines[position]}: "
        return f"{self.origin}: " if self.origin else ""


def simplify(value: Any) -> Any:
    """Takes a value one step towards plain. Raises TypeError if there is no such step."""
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return dict(zip(value._fields, value, strict=True))
    if hasattr(value, "_asdict"):  # beam.Row
        return dict(value._asdict())
    if isinstance(value, Mapping):
        return dict(value.items())
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, list | tuple | set | frozenset):
        return list(value)
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value)
    if isinstance(value, uuid.UUID):
        return str(value)
    if isinstance(value, timedelta):
        return msgspec.to_builtins(timedelta(value.days, value.seconds, value.microseconds))
    if hasattr(value, "to_utc_datetime"):  # Beam's Timestamp
        return value.to_utc_datetime(has_tz=True)
    if isinstance(value, datetime):  # pandas, whose NaT differs from itself
        return datetime.combine(value.date(), value.timetz()) if value == value else None
    if hasattr(value, "dtype") and hasattr(value, "tolist"):  # numpy, which lists nanoseconds as bare numbers
        unit = {"M": "datetime64[us]", "m": "timedelta64[us]"}.get(value.dtype.kind)
        listed = (value.astype(unit) if unit else value).tolist()
        if type(listed) is not type(value):
            return listed
    if isinstance(value, str):
        return str.__str__(value)
    for base in (int, float):
        if isinstance(value, base):
            return base(value)
    raise TypeError(f"a value of type {type(value).__name__} cannot be written")


def as_dict(record: Any) -> Any:
    """Returns the top level of a record as a dict, or the record itself if it has no fields."""
    if type(record) is dict or type(record) in SCALARS:
        return record
    try:
        return simplify(record)
    except TypeError:
        return record


def plain_record(record: Any, max_nesting: int) -> dict[str, Any]:
    """Copies a record as plain values, or raises RecordError naming the field."""
    if type(record) is not dict:
        hint = '; use format="text" for lines' if isinstance(record, str | bytes) else ""
        raise RecordError(f"a record must have named fields, but its type is {type(record).__name__}{hint}")

    def plain(value: Any, path: str, level: int) -> Any:
        try:
            while type(value) not in SCALARS and type(value) not in (dict, list):
                value = simplify(value)
            _check_scalar(value)
        except (TypeError, ValueError, OverflowError) as error:
            raise RecordError(describe(path, str(error))) from None
        if type(value) in SCALARS:
            return value
        if level > max_nesting:
            raise RecordError(describe(path, f"nested deeper than max_nesting={max_nesting}"))
        if type(value) is list:
            return [plain(item, f"{path}[{index}]", level + 1) for index, item in enumerate(value)]
        fields = {}
        for key, item in value.items():
            name = _key_text(plain(key, path, level + 1), path)
            inner = f"{path}.{name}" if path else name
            if name in fields:
                raise RecordError(describe(inner, "two keys have this name once written as text"))
            fields[name] = plain(item, inner, level + 1)
        return fields

    result: dict[str, Any] = plain(record, "", 0)
    return result


def select_keys(records: list[Any], include: Sequence[str] | None, exclude: Sequence[str] | None) -> list[Any]:
    """Copies of the records with only some of their top-level fields."""
    if include:
        return [{key: r[key] for key in include if key in r} if type(r) is dict else r for r in records]
    if exclude:
        records = [record.copy() if type(record) is dict else record for record in records]
        for key in exclude:
            for record in records:
                if type(record) is dict:
                    record.pop(key, None)
    return records


def describe(path: str, problem: str) -> str:
    """Words a fault in a field. Values are left out, since the message reaches logs."""
    shown = path if len(path) <= 200 else f"{path[:150]}...{path[-47:]}"
    return f"field {shown!r}: {problem}" if path else problem


def sift(function: Callable[[Any], Any], records: Iterable[Any]) -> tuple[list[Any], Faults]:
    """Applies a function to each record. Returns the results of the good and the faults of the rest."""
    results, faults = [], {}
    for position, record in enumerate(records):
        try:
            results.append(function(record))
        except RecordError as error:
            faults[position] = str(error)
    return results, faults


def without(items: list[Any], faults: Faults) -> list[Any]:
    """Leaves out the items at the positions of faults."""
    return [item for position, item in enumerate(items) if position not in faults] if faults else items


def _check_scalar(value: Any) -> None:
    if type(value) is str and not value.isascii():
        try:
            value.encode()
        except UnicodeEncodeError:
            raise ValueError("text holds half of a surrogate pair, which is not Unicode") from None
    elif type(value) is datetime and value.tzinfo and value.year in (1, 9999):
        value.astimezone(UTC)  # raises if that is beyond the calendar
    elif type(value) is int and 0 < sys.get_int_max_str_digits() * 3.32 < value.bit_length():
        raise ValueError(f"an integer is over Python's limit of {sys.get_int_max_str_digits()} digits")


def _key_text(key: Any, path: str) -> str:
    if type(key) is str:
        return key
    if key is None or type(key) in (bool, int, float):
        return msgspec.json.encode(key).decode()
    if isinstance(key, date | time):
        return key.isoformat()
    raise RecordError(describe(path, f"a key of type {type(key).__name__} cannot be written"))
