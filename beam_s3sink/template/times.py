"""Reading the time in a record's field."""

import contextlib
import re
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any

from ..errors import RecordError
from .patterns import TimePattern

# Epoch numbers are read between 1973 and 2286. In that span each unit has its own magnitude, and
# a count, a zero or a date written as digits does not pass for a time in 1970.
_EARLIEST, _LATEST = 10**8, 10**10
_EPOCH = datetime(1970, 1, 1)
_NUMBER = re.compile(r"\d{9,20}(\.\d*)?")
_YEAR_FIRST = re.compile(r"\d{4}([/.])\d\d\1\d\d")
_DIGITS_ONLY = re.compile(r"((?:19|20)\d{6})(\d{6})?")
_LOG_COLON = re.compile(r"(?<=/\d{4}):")  # 10/Oct/2000:13:55:36


class TimeReader:
    """Turns a field's value into epoch seconds, or None if it holds no time. Naive means UTC."""

    def __init__(self, pattern: str | None = None) -> None:
        self._directives = TimePattern(pattern).for_strptime() if pattern else None

    def read_all(self, values: list[Any]) -> list[float | None]:
        """Reads many values. Raises RecordError if any is ambiguous."""
        if not self._directives and set(map(type, values)) == {str} and (seconds := _read_iso(values)):
            return seconds
        return list(map(self.read, values))

    def read(self, value: Any) -> float | None:
        if type(value) is str:
            return self._read_text(value.strip())
        if isinstance(value, datetime):
            return _seconds(value)
        if isinstance(value, date):
            return _seconds(datetime(value.year, value.month, value.day))
        if isinstance(value, bool) or not isinstance(value, int | float | Decimal) or value != value:
            return None
        if self._directives:
            return self._read_text(str(value))
        for per_second in (1, 10**3, 10**6, 10**9):
            if _EARLIEST * per_second <= value < _LATEST * per_second:
                # Whole microseconds first: a float would round the last nanosecond of a day into the next.
                return int(value * 10**6 // per_second) / 1e6
        return None

    def _read_text(self, text: str) -> float | None:
        try:
            if self._directives:
                return _seconds(datetime.strptime(text, self._directives))
            if text.isdigit() and (digits := _DIGITS_ONLY.fullmatch(text)):
                text = f"{digits[1]}T{digits[2] or '00'}"
            elif _NUMBER.fullmatch(text):
                return self.read(Decimal(text))
            elif slashed := _YEAR_FIRST.match(text):
                text = text.replace(slashed[1], "-", 2)
            return _seconds(datetime.fromisoformat(text.removesuffix(" UTC")))
        except ValueError:
            return None if self._directives or not 6 <= len(text) <= 100 else _read_spelled(text)


def _read_iso(texts: list[str]) -> list[float | None] | None:
    """The quick way, if all are ISO 8601 with an offset. A property test holds it to `read`."""
    import pyarrow as pa

    with contextlib.suppress(ValueError):
        micros = pa.array(texts, pa.string()).cast(pa.timestamp("us", "UTC")).view(pa.int64()).to_numpy()
        if abs(micros).max() < 2**53:  # exact as floats
            return list((micros / 1e6).tolist())
    with contextlib.suppress(ValueError):  # Arrow refuses nanoseconds
        moments = list(map(datetime.fromisoformat, texts))
        if all(map(datetime.tzinfo.__get__, moments)):
            return list(map(datetime.timestamp, moments))
    return None


def _seconds(moment: datetime) -> float:
    return moment.timestamp() if moment.tzinfo else (moment - _EPOCH).total_seconds()


def _read_spelled(text: str) -> float | None:
    """Reads other spellings under opposite assumptions, and accepts what does not depend on them."""
    from dateutil import parser

    def zone(name: str | None, offset: int | None) -> Any:
        if name and offset is None:
            raise RecordError(f"the zone of {text!r} is ambiguous; write an offset such as +01:00")
        return offset or UTC

    # In "GMT+0100" dateutil follows POSIX, where the sign is the other way round from people's.
    spelled = re.sub(r"(?:GMT|UTC)(?=[+-]\d)| \(.*\)$", "", _LOG_COLON.sub(" ", text))
    day_may_lead = not re.match(r"\d{4}", spelled)
    try:
        first, other_default, day_first = (
            parser.parse(spelled, default=default, dayfirst=dayfirst, tzinfos=zone)
            for default, dayfirst in (
                (datetime(2000, 1, 1), False),
                (datetime(2004, 3, 3), False),
                (datetime(2000, 1, 1), day_may_lead),
            )
        )
        if first != other_default:  # part of the date is missing
            return None
        if first != day_first or not re.search(rf"{first.year}|[A-Za-z]{{3}}", spelled):
            raise RecordError(
                f"the order of day, month and year in {text!r} is ambiguous; "
                "give timestamp_format, such as dd/MM/yyyy HH:mm or MM/dd/yyyy HH:mm"
            )
        return _seconds(first)
    except (ValueError, ArithmeticError):
        return None
