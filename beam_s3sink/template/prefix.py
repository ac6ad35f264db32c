"""Rendering the prefix of each record."""

import logging
import re
from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime, tzinfo
from typing import Any

from ..errors import ConfigError, RecordError
from ..jsontext import as_text
from ..records import SCALARS, Faults, describe, plain_record, sift, simplify
from . import keys
from .fields import Path, parse_path
from .parse import parse_template
from .patterns import TimePattern
from .times import TimeReader

Column = Callable[[Path], list[Any]]
"""Gives the value of one field in each record."""

_LOG = logging.getLogger(__name__)
_MOST_REMEMBERED = 50_000


class _Memo(dict[Any, Any]):
    """Remembers what a function returned, and starts over when it has grown large."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self._function = function

    def __missing__(self, key: Any) -> Any:
        value = self._function(key)
        if len(self) >= _MOST_REMEMBERED:
            self.clear()
        if not isinstance(key, str | tuple) or len(str(key)) <= keys.MAX_PREFIX_BYTES:
            self[key] = value
        return value


class Prefix:
    """A prefix template. It renders many records at a time, one placeholder after another."""

    def __init__(
        self, text: str, time_field: str | None = None, time_format: str | None = None, zone: tzinfo = UTC
    ) -> None:
        self._arguments = (text, time_field, time_format, zone)
        self.parts = parse_template(text)
        self.slots = [part for part in self.parts if not isinstance(part, str)]
        self.time_path = parse_path(time_field) if time_field else None
        self.paths = frozenset(path for path in [*self.slots, self.time_path] if isinstance(path, tuple))
        self._reader, self._zone = TimeReader(time_format), zone
        braces = {ord("{"): "{{", ord("}"): "}}"}
        layout = "".join(part.translate(braces) if isinstance(part, str) else "{}" for part in self.parts)
        self._layout = "/".join(filter(None, layout.split("/")))
        steps = [slot.step_secs for slot in self.slots if isinstance(slot, TimePattern)]
        self.shows_time = bool(steps)
        # Times within one step render alike. Since 1980 every zone is whole quarter hours from UTC.
        self.step_secs = min([*steps, 86400 if zone is UTC else 900])
        self._shown = _Memo(self._show_step)
        self._filled = _Memo(self._fill)
        self._check(text)

    def __reduce__(self) -> tuple[Any, ...]:
        return Prefix, self._arguments

    def render(
        self, column: Column, size: int, times: list[float | None], counts: Counter[str]
    ) -> tuple[list[str], Faults]:
        """Returns a prefix for each of `size` records, and the faults of those whose time is ambiguous.

        `times` are used unless the time comes from a field.
        """
        if not self.slots:
            return [self._filled[()]] * size, {}
        shown, faults = self._show_times(column, times, counts) if self.shows_time else ([], {})
        texts, patterns = [], 0
        for slot in self.slots:
            if isinstance(slot, TimePattern):
                texts.append([row[patterns] for row in shown])
                patterns += 1
            else:
                values = column(slot)
                texts.append(values if set(map(type, values)) == {str} else list(map(_value_text, values)))
        return list(map(self._filled.__getitem__, zip(*texts, strict=True) if texts[1:] else texts[0])), faults

    def warn_of_near_misses(self, record: Any) -> None:
        """Says so if the record lacks a field of the template, but has one that is spelled much like it."""
        if type(record) is dict:
            alike = {_letters(key): key for key in record if type(key) is str}
            for wanted in {path[0] for path in self.paths} - record.keys():
                if found := alike.get(_letters(wanted)):
                    _LOG.warning("a record has %r but not %r, so its prefix shows %r", found, wanted, keys.UNKNOWN)

    def _fill(self, texts: str | tuple[str, ...]) -> str | None:
        """The prefix for these texts of the placeholders. A lone one comes bare, which is quicker to look up."""
        slots = zip(self.slots, [texts] if isinstance(texts, str) else texts, strict=True)
        escaped = (text if isinstance(slot, TimePattern) else keys.escape_value(text) for slot, text in slots)
        return keys.fill(self._layout, tuple(escaped))

    def _show_times(
        self, column: Column, times: list[float | None], counts: Counter[str]
    ) -> tuple[list[tuple[str, ...]], Faults]:
        faults: Faults = {}
        if self.time_path:
            values = column(self.time_path)
            if not set(map(type, values)) <= SCALARS:
                values = list(map(_plain_or_none, values))
            try:
                times = self._reader.read_all(values)
            except RecordError:
                found, faults = sift(self._reader.read, values)
                good = iter(found)
                times = [0.0 if position in faults else next(good) for position in range(len(values))]
                faults = {at: describe(".".join(self.time_path), why) for at, why in faults.items()}
        step, memo = self.step_secs, self._shown
        if step < 1:
            shown = list(map(self._show, times))
        else:
            shown = [memo[None] if at is None else memo[at // step] or self._show(at) for at in times]
        if unknown := shown.count(self._show(None)):
            counts["unknown_times"] += unknown
        return shown, faults

    def _show_step(self, step: float | None) -> tuple[str, ...] | None:
        """How every time within a step renders, or None if they differ, as in zones with odd offsets."""
        if step is None:
            return self._show(None)
        first = self._show(step * self.step_secs)
        return first if first == self._show((step + 1) * self.step_secs - 0.001) else None

    def _show(self, seconds: float | None) -> tuple[str, ...]:
        patterns = [slot for slot in self.slots if isinstance(slot, TimePattern)]
        try:
            if seconds is not None:
                moment = datetime.fromtimestamp(seconds, self._zone)
                return tuple(pattern.format(moment).strip("/") for pattern in patterns)
        except (OverflowError, ValueError, OSError):
            pass
        return (keys.UNKNOWN,) * len(patterns)

    def _check(self, text: str) -> None:
        # A Wednesday in September has the longest names.
        times = iter(self._show(datetime(2025, 9, 24, 12, 34, 56, tzinfo=UTC).timestamp()))
        value = "x" * keys.SHORTEST_VALUE_BYTES
        sample = self._layout.format(*(next(times) if isinstance(s, TimePattern) else value for s in self.slots))
        if sample and any(not s or keys.escape_segment(s) != s for s in sample.split("/")):
            raise ConfigError(f"prefix {text!r} has a control character, a backslash, or a . or .. segment")
        if not keys.fits(sample):
            raise ConfigError(
                f"prefix {text[:40]!r}... is too long: keep it to {keys.MAX_PREFIX_BYTES} bytes, "
                f"and each segment to {keys.MAX_SEGMENT_BYTES}"
            )


def call_prefix(function: Callable[[Any], Any], record: Any) -> str:
    """Calls the user's prefix function, and makes its answer a valid start of a key."""
    try:
        text = function(record)
    except Exception as error:
        raise RecordError(f"the prefix function raised {type(error).__name__}: {error}") from error
    if text is not None and not isinstance(text, str):
        raise RecordError(f"the prefix function returned a {type(text).__name__}, not text")
    prefix: str | None = _CLEANED[keys.UNKNOWN if text is None else text]
    if prefix is None:
        raise RecordError(f"the prefix function returned more than {keys.MAX_PREFIX_BYTES} bytes")
    return prefix


def _clean(text: str) -> str | None:
    segments = tuple(map(keys.escape_segment, re.findall("[^/]+", text)))
    return keys.fill("/".join(["{}"] * len(segments)), segments)


_CLEANED = _Memo(_clean)


def _letters(key: str) -> str:
    return re.sub(r"[\W_]", "", key).casefold()


def _plain_or_none(value: Any) -> Any:
    try:
        return value if type(value) in SCALARS else simplify(value)
    except (TypeError, ValueError, OverflowError):
        return None


def _value_text(value: Any) -> str:
    if type(value) is str:
        return value
    if type(value) is int and value.bit_length() < 64:
        return str(value)
    if value is None:
        return ""
    try:
        value = plain_record({"": value}, 64)[""]
    except RecordError:  # the format rejects the record, unless the field is left out
        return ""
    return "" if value is None or value in ([], {}) else as_text(value)
