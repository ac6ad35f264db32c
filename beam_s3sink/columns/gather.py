"""Records to Arrow with no schema, in a way that gives every value back."""

from collections.abc import Sequence
from datetime import date, datetime, time
from itertools import accumulate, chain
from operator import itemgetter
from typing import Any

import pyarrow as pa

from ..errors import RecordError
from ..jsontext import is_plain_json
from ..records import SCALARS, Faults, plain_record, sift, simplify
from .types import TIMESTAMP
from .values import in_utc, pack

NONE = type(None)
ARROW_TYPES: dict[type, pa.DataType] = {
    bool: pa.bool_(),
    int: pa.int64(),
    float: pa.float64(),
    str: pa.string(),
    bytes: pa.binary(),
    date: pa.date32(),
    time: pa.time64("us"),
    datetime: TIMESTAMP,
}
PLAIN = SCALARS | {dict, list}

# A column has a fixed cost in each batch and each chunk. Past these bounds, packing is cheaper.
_FEWEST_RECORDS = 64
_MOST_FIELDS = 64
_MOST_COLUMNS = 200
_MOST_COLUMNS_IN_ALL_CHUNKS = 50_000
_DEEPEST_LEVEL = 16


class _TooWideError(Exception):
    pass


class Gatherer:
    """Makes one Arrow column for each field that has one type, and packs the other fields."""

    def __init__(self, max_nesting: int) -> None:
        self._max_nesting = max_nesting
        self._packed: set[tuple[str, ...]] = set()  # stays so, which keeps later batches of one type
        self._seen = self._columns_left = 0

    def gather(self, records: list[Any], prefixes: int) -> tuple[pa.Array, Faults]:
        """Returns an array of the good records, and the faults of the rest."""
        if set(map(type, records)) == {dict}:
            try:
                return self._records(records, prefixes), {}
            except (RecordError, TypeError, ValueError, OverflowError):
                pass
        records, faults = sift(lambda record: plain_record(record, self._max_nesting), records)
        return self._records(records, prefixes), faults

    @staticmethod
    def join(arrays: Sequence[pa.Array]) -> pa.Array | None:
        """Joins gathered arrays, or returns None if a field's type differs among them."""
        try:
            tables = [pa.table([array], ["records"]) for array in arrays]
            return pa.concat_tables(tables, promote_options="default").column(0).combine_chunks()
        except pa.ArrowException:
            return None

    def _records(self, records: list[Any], prefixes: int) -> pa.Array:
        self._seen += len(records)
        if self._seen >= _FEWEST_RECORDS:
            self._columns_left = min(_MOST_COLUMNS, _MOST_COLUMNS_IN_ALL_CHUNKS // prefixes)
            try:
                return self._column(records, ())
            except _TooWideError:
                self._packed.add(())
        return self._pack(records, 0)

    def _column(self, values: list[Any], path: tuple[str, ...]) -> pa.Array:
        self._columns_left -= 1
        if self._columns_left < 0:
            raise _TooWideError
        if path not in self._packed:
            values, kinds = plain_kinds(values)
            if (array := self._typed(values, kinds, path)) is not None:
                return array
            self._packed.add(path)
        return self._pack(values, len(path))

    def _typed(self, values: list[Any], kinds: set[type], path: tuple[str, ...]) -> pa.Array | None:
        if kinds <= {NONE}:
            return pa.nulls(len(values))
        kind, *others = kinds - {NONE}
        if others:
            return None
        if kind in (dict, list):
            if len(path) > min(self._max_nesting, _DEEPEST_LEVEL):
                return None
            present = [value for value in values if value is not None] if NONE in kinds else values
            array = self._struct(present, path) if kind is dict else self._list(present, path)
            return spread(array, values) if array is not None and NONE in kinds else array
        if kind is datetime:
            values = [value and in_utc(value) for value in values]
        if kind not in ARROW_TYPES or (kind is time and any(value and value.tzinfo for value in values)):
            return None
        try:
            return pa.array(values, ARROW_TYPES[kind], from_pandas=False)
        except OverflowError:
            return None

    def _struct(self, dicts: list[dict[Any, Any]], path: tuple[str, ...]) -> pa.Array | None:
        columns = dense_columns(dicts)
        keys = sorted(set().union(*dicts) if columns is None else columns)
        if not set(map(type, keys)) <= {str}:
            raise TypeError("a key is not text")
        if not keys or len(keys) > (_MOST_FIELDS if path else _MOST_COLUMNS) or "\0" in "".join(keys):
            return None
        found = (columns[key] if columns else [item.get(key) for item in dicts] for key in keys)
        arrays = [self._column(values, (*path, key)) for key, values in zip(keys, found, strict=True)]
        return pa.StructArray.from_arrays(arrays, keys)

    def _list(self, lists: list[list[Any]], path: tuple[str, ...]) -> pa.Array:
        items = self._column(list(chain.from_iterable(lists)), (*path, "\0"))
        return pa.ListArray.from_arrays(offsets_of(lists), items)

    def _pack(self, values: list[Any], level: int) -> pa.Array:
        if is_plain_json(values, self._max_nesting + 1 - level):
            return pack(values, only_json=True)
        levels = self._max_nesting + 1 - level
        return pack([plain_record({"": value}, levels)[""] for value in values], only_json=False)


def plain_kinds(values: list[Any]) -> tuple[list[Any], set[type]]:
    """The values with their top level made plain, and their types. Raises TypeError if one has no plain form."""
    kinds = set(map(type, values))
    while not kinds <= PLAIN:
        values = [value if type(value) in PLAIN else simplify(value) for value in values]
        kinds = set(map(type, values))
    return values, kinds


def dense_columns(dicts: list[dict[Any, Any]]) -> dict[Any, list[Any]] | None:
    """The values of each key, if every dict has the same keys."""
    if not dicts or sum(map(len, dicts)) != len(dicts) * len(dicts[0]):
        return None
    try:
        return {key: list(map(itemgetter(key), dicts)) for key in dicts[0]}
    except KeyError:
        return None


def offsets_of(containers: list[Any]) -> pa.Array:
    return pa.array(list(accumulate(map(len, containers), initial=0)), pa.int32())


def spread(present: pa.Array, values: list[Any]) -> pa.Array:
    """Puts nulls back into an array that was made of the values that are not None."""
    places = iter(range(len(present)))
    return present.take(pa.array([None if value is None else next(places) for value in values], pa.int32()))
