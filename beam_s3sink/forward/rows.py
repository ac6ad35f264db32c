"""Per-record arguments, worked out for many records at a time."""

import contextlib
import functools
import io
from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import msgspec
import numpy as np

from ..errors import RecordError
from ..jsontext import as_text, encode_records
from ..records import Faults, as_dict, plain_record, sift
from ..template.fields import pluck
from ..template.keys import UNKNOWN
from ..template.parse import Part, parse_template
from ..template.patterns import TimePattern
from ..template.times import TimeReader

_MAX_NESTING = 64
_TIMES, _ENCODER = TimeReader(), msgspec.json.Encoder()
_parts = functools.cache(parse_template)


def is_constant(argument: Any) -> bool:
    """Whether an argument is the same for every record. Raises ConfigError for a wrong template."""
    if isinstance(argument, str):
        return all(isinstance(part, str) for part in _parts(argument))
    return not callable(argument)


class Rows:
    """Some records. Each method gives one value for each of them, and notes those that are at fault."""

    def __init__(self, records: list[Any], counts: Counter[str]) -> None:
        self.records, self.counts = records, counts
        self.fields = records if set(map(type, records)) == {dict} else list(map(as_dict, records))
        self.faults: Faults = {}

    def get(self, name: str, argument: Any) -> list[Any]:
        """The values of a constant, a template or a function."""
        if is_constant(argument):
            return [argument] * len(self.records)
        if callable(argument):
            return self.convert(name, functools.partial(_call, argument), self.records)
        parts = _parts(argument)
        if len(parts) == 1 and isinstance(parts[0], tuple):
            return pluck(self.fields, parts[0])
        return list(map("".join, zip(*(self._show(name, part) for part in parts), strict=True)))

    def convert(self, name: str, function: Callable[[Any], Any], values: list[Any]) -> list[Any]:
        """Applies a function. Where it raises RecordError, the result is None."""
        return self._note(f"{name}: ", *sift(function, values), None)

    def texts(self, name: str, argument: Any) -> list[Any]:
        """The values as text, or None where there is none."""
        values = self.get(name, argument)
        return values if type(argument) is str and is_constant(argument) else self._texts(name, values)

    def data(self, name: str, argument: Any) -> list[Any]:
        """The values as bytes: text in UTF-8, and all else as JSON. With no argument, the records themselves."""
        values = self.fields if argument is None else self.get(name, argument)
        kinds = set(map(type, values))
        if kinds == {dict}:
            return self.json(values)
        return values if kinds == {bytes} else self.convert(name, _as_bytes, values)

    def millis(self, name: str, argument: Any, required: bool) -> list[Any]:
        """The values as epoch milliseconds. One that is no time is a fault if `required`, and else counted."""

        def read(value: Any) -> int | None:
            if type(value) is int and value < 10**8:  # too small for its size to tell the unit
                return value if value >= 0 else None
            try:
                if (seconds := _TIMES.read(_plain(value))) is not None:
                    return round(seconds * 1e6) // 1000
            except RecordError:
                pass
            if value is not None and value != "":
                if required:
                    raise RecordError("not a time; give epoch milliseconds, ISO 8601 or a datetime")
                self.counts["times_left_out"] += 1
            return None

        values = self.get(name, argument)
        kinds = set(map(type, values))
        if kinds == {type(None)} or (kinds == {int} and min(values) >= 10**11 and max(values) < 10**13):
            return values
        if kinds == {str}:
            with contextlib.suppress(RecordError):
                if np.isfinite(times := np.array(_TIMES.read_all(values), float)).all():
                    return list((np.rint(times * 1e6).astype(np.int64) // 1000).tolist())
        return self.convert(name, read, values)

    def require(self, values: list[Any], fault: str) -> None:
        """Notes a fault wherever a value is missing or empty."""
        for position, value in enumerate(values):
            if not value:
                self.faults.setdefault(position, fault)

    def json(self, objects: list[dict[str, Any]]) -> list[bytes]:
        return self._note("", *encode_records(objects, _MAX_NESTING, self.counts), b"")

    def structs(self, structs: list[Any]) -> list[bytes]:
        """A line of JSON for each of these msgspec structs, which are quicker than dicts. Check their values first."""
        try:
            return io.BytesIO(_ENCODER.encode_lines(structs)).readlines()
        except UnicodeEncodeError:
            return self.json(msgspec.to_builtins(structs))

    def _texts(self, name: str, values: list[Any]) -> list[Any]:
        kinds = set(map(type, values))
        return values if kinds <= {str, type(None)} else self.convert(name, text_of, values)

    def _show(self, name: str, part: Part) -> list[str]:
        if isinstance(part, tuple):
            return [text or UNKNOWN for text in self._texts(name, pluck(self.fields, part))]
        return [part.format(datetime.now(UTC)) if isinstance(part, TimePattern) else part] * len(self.records)

    def _note(self, start: str, results: list[Any], faults: Faults, filler: Any) -> list[Any]:
        for position, fault in sorted(faults.items()):
            results.insert(position, filler)
            self.faults.setdefault(position, start + fault)
        return results


def text_of(value: Any) -> str | None:
    """Spells a value: bytes as the UTF-8 text they hold, containers as JSON."""
    if type(value) is int and value.bit_length() < 64:
        return str(value)
    value = _plain(value)
    try:
        return None if value is None else value.decode() if type(value) is bytes else as_text(value)
    except UnicodeDecodeError:
        raise RecordError("the bytes are not UTF-8 text") from None


def put(objects: list[dict[str, Any]], name: str, values: list[Any]) -> None:
    """Sets a key in each object, unless its value is missing or empty."""
    if values.count(None) < len(values):
        for each, value in zip(objects, values, strict=True):
            if value or value == 0:
                each[name] = value


def _plain(value: Any) -> Any:
    if value is None or (type(value) is str and value.isascii()):
        return value
    return plain_record({"": value}, _MAX_NESTING)[""]


def _as_bytes(value: Any) -> bytes | None:
    value = _plain(value)
    return value if value is None or type(value) is bytes else as_text(value).encode()


def _call(function: Callable[[Any], Any], record: Any) -> Any:
    try:
        return function(record)
    except Exception as error:
        raise RecordError(f"the function raised {type(error).__name__}: {error}") from error
