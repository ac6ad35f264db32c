"""SignalFx data points."""

import dataclasses
import functools
import math
import re
from collections import defaultdict
from collections.abc import Mapping
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import msgspec

from ..errors import ConfigError, RecordError, StoreError
from ..options import option
from ..policy import MIB, Policy
from ..records import as_dict
from .http import HttpSender, Line, RefusedError
from .rows import Rows, is_constant, text_of
from .stage import Forward

_TYPES = {"GAUGE": b"gauge", "COUNTER": b"counter", "CUMULATIVE_COUNTER": b"cumulative_counter"}
# SignalFx can drop a point beyond these limits and still answer 200, so they are checked here.
_MOST_DIMENSIONS, _LONGEST_TEXT = 36, 256
_DIMENSION = re.compile(r'[A-Za-z][^"\\\x00-\x1f]{0,127}')


@dataclasses.dataclass(frozen=True)
class SignalFx(HttpSender):
    service, variables, path = "SignalFx", "SIGNALFX", re.compile("/v2/datapoint$")

    metric_name: Any = option("The metric's name. Required.")
    metric_value: Any = option("Its value, a finite number. Required.")
    metric_type: Any = option("GAUGE, COUNTER or CUMULATIVE_COUNTER.", "GAUGE")
    metric_timestamp: Any = option("Its time. Default: when SignalFx receives it.")
    metric_dimensions: Any = option("A mapping of names to per-record arguments, or one argument that gives a mapping.")
    batch_size: int = option("Most points in a request.", 2000)
    batch_millis: float = option("Most time a batch waits for more records.", 2000)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._within("batch_size", 50, 10_000)
        self._within("batch_millis", 50, 100_000)
        self._check_time("metric_timestamp")
        checks = {"metric_name": _name, "metric_value": _number, "metric_type": _type, "metric_dimensions": _dimensions}
        for name, check in checks.items():
            value = getattr(self, name)
            try:
                if isinstance(value, Mapping):
                    value = {key: (is_constant(inner) and inner) or "any" for key, inner in value.items()}
                if is_constant(value):
                    check(value)
            except (RecordError, ConfigError) as error:
                raise ConfigError(f"{name}: {error}") from None

    def policy(self) -> Policy:
        return Policy(10 * MIB, self.batch_size, self.batch_millis / 1000)

    def encode(self, rows: Rows) -> list[Any]:
        names = rows.texts("metric_name", self.metric_name)
        if not all(names) or _any_too_long(names):
            rows.convert("metric_name", _name, names)
        values = rows.get("metric_value", self.metric_value)
        if not (set(map(type, values)) <= {int, float} and _are_small(values)):
            values = rows.convert("metric_value", _number, values)
        times = rows.millis("metric_timestamp", self.metric_timestamp, required=True)
        points = rows.structs(list(map(_Point, names, values, times, self._dimensions(rows))))
        kinds = list(map(_TYPES.get, texts := rows.texts("metric_type", self.metric_type)))
        if not all(kinds):
            rows.convert("metric_type", _type, texts)
        return list(zip(kinds, points, strict=True))

    def sizes(self, items: list[Any]) -> list[int]:
        return [len(point) + 1 for _, point in items]

    def headers(self, line: Line) -> dict[str, str]:
        return {"X-SF-Token": self.secret()}

    def deliver(self, line: Line, items: list[Any]) -> None:
        points = defaultdict(list)
        for kind, point in items:
            points[kind].append(point)
        body = b"{%b}" % b",".join(b'"%b":[%b]' % (kind, b",".join(each)) for kind, each in points.items())
        answer = self.post(line, "/v2/datapoint", body, self.gzip)
        if answer.status_code != 200:
            raise RefusedError(self.describe(answer))
        if b"<html" in answer.content.lower():
            raise StoreError(f"{self.url} answered with a web page; give the ingest address")

    def _dimensions(self, rows: Rows) -> list[Any]:
        name = "metric_dimensions"
        if not isinstance(self.metric_dimensions, Mapping):
            return rows.convert(name, _dimensions, rows.get(name, self.metric_dimensions))
        columns = []
        for key, argument in self.metric_dimensions.items():
            texts = rows.texts(name, argument)
            if _any_too_long(texts):
                rows.convert(name, _dimensions, [{key: text} for text in texts])
            columns.append(texts if all(texts) else [text or None for text in texts])
        if not columns:
            return [None] * len(rows.records)
        return list(map(_dimensions_type(*self.metric_dimensions), *columns))


class _Point(msgspec.Struct, omit_defaults=True, gc=False):
    metric: str
    value: int | float
    timestamp: int | None = None
    dimensions: Any = None


@functools.cache
def _dimensions_type(*keys: str) -> Any:
    names = {f"key{place}": key for place, key in enumerate(keys)}
    fields = [(name, Any, None) for name in names]
    return msgspec.defstruct("Dimensions", fields, rename=names, omit_defaults=True, gc=False)


def _any_too_long(texts: list[Any]) -> bool:
    return max(map(len, filter(None, texts)), default=0) > _LONGEST_TEXT


def _are_small(numbers: list[Any]) -> bool:
    """Whether all are sure to be finite and within 64 bits."""
    try:
        return math.hypot(*numbers) < 2**62
    except OverflowError:
        return False


def _name(name: Any) -> None:
    if not isinstance(name, str) or not 0 < len(name) <= _LONGEST_TEXT:
        raise RecordError(f"it must be text of 1 to {_LONGEST_TEXT} characters")


def _type(kind: Any) -> None:
    if not isinstance(kind, str) or kind not in _TYPES:
        raise RecordError("it must be GAUGE, COUNTER or CUMULATIVE_COUNTER")


def _number(value: Any) -> int | float:
    if isinstance(value, Integral):
        if not isinstance(value, bool) and -(2**63) <= int(value) < 2**63:
            return int(value)
    elif (isinstance(value, Real) or (isinstance(value, Decimal) and value.is_finite())) and math.isfinite(value):
        return float(value)
    raise RecordError("it must be a finite number, or an integer within 64 bits")


def _dimensions(value: Any) -> dict[str, str] | None:
    if value is None:
        return None
    if type(value := as_dict(value)) is not dict:
        raise RecordError("it must be a mapping of names to values")
    found = {key: text for key, inner in value.items() if (text := inner if type(inner) is str else text_of(inner))}
    if len(found) > _MOST_DIMENSIONS:
        raise RecordError(f"a point may have {_MOST_DIMENSIONS} dimensions at most")
    for key, text in found.items():
        if type(key) is not str or not _DIMENSION.fullmatch(key):
            rule = "start with a letter and have at most 128 characters, with no quote or backslash"
            raise RecordError(f"the name {str(key)[:130]!r} must {rule}")
        if len(text) > _LONGEST_TEXT:
            raise RecordError(f"the value of {key!r} has over {_LONGEST_TEXT} characters")
    return found or None


class WriteToSignalFx(Forward):
    """Sends one data point for each record, at least once.

    Args:
        url: Such as ``"https://ingest.us1.signalfx.com"``. Default: ``SIGNALFX_URL``.
        **settings: The fields of `SignalFx`, listed in docs/forwarding.md. ``metric_name`` and
            ``metric_value`` are required. The token defaults to ``SIGNALFX_TOKEN`` on each worker.
    """

    def __init__(self, url: str | None = None, **settings: Any) -> None:
        super().__init__(SignalFx, {"url": url, **settings})
