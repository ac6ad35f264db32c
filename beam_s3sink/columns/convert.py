"""Python values or Arrow arrays to an Arrow array of a known type, with every value checked.

The work goes a column at a time. A value that does not fit leaves a null and a fault at its position,
and its record is dropped at the end, so it cannot disturb its neighbours.
"""

import contextlib
from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from ..errors import RecordError, S3SinkError
from ..jsontext import as_text
from ..records import Faults, as_dict, describe, plain_record, sift, without
from .gather import NONE, PLAIN, dense_columns, offsets_of, spread
from .scalars import fit, native_kind, spell
from .types import NO_DEFAULT, TIMESTAMP, WHOLE_RECORD, Field, Type
from .values import PACKED, list_offsets, to_microseconds, to_values

Converted = tuple[pa.Array, Faults]

_is = pa.types
# The Python types that Arrow converts to these exactly, or else refuses.
_TRUSTED: dict[pa.DataType, set[type]] = {
    **{arrow(): {int} for arrow in (pa.int8, pa.int16, pa.int32, pa.int64)},
    **{arrow(): {int} for arrow in (pa.uint8, pa.uint16, pa.uint32, pa.uint64)},
    pa.float64(): {int, float},
    pa.bool_(): {bool},
    pa.string(): {str},
    pa.binary(): {bytes},
    TIMESTAMP: {datetime},
}


class Converter:
    def __init__(self, counts: Counter[str], max_nesting: int = 100, gathered: bool = False) -> None:
        self._counts, self._max_nesting, self._gathered = counts, max_nesting, gathered

    @classmethod
    def for_writer(cls, gathered: bool) -> "Converter":
        return cls(Counter(), gathered=gathered)

    def records(self, records: list[Any], type: Type) -> Converted:
        """Returns an array of the records that fit, and the faults of the rest."""
        faults: Faults = {}
        positions = list(range(len(records)))
        if type.depth > self._max_nesting + 1 or set(map(_type_of, records)) != {dict}:
            records, faults = sift(lambda record: plain_record(record, self._max_nesting), records)
            positions = without(positions, faults)
        array, misfits = self.values(records, type, "")
        return _without(array, misfits), faults | _moved(misfits, positions)

    def table(self, table: pa.StructArray, type: Type) -> Converted:
        """The same for the rows of a table."""
        if type.depth > self._max_nesting + 1:
            return self.records(to_values(table, self._counts), type)
        array, faults = self.array(table, type, "")
        return _without(array, faults), faults

    def whole(self, array: pa.Array, type: Type) -> pa.Array:
        """Converts an array to the type that was inferred from it."""
        converted, faults = self.array(array, type, "")
        for fault in faults.values():
            raise S3SinkError(f"a record does not fit the schema inferred from it: {fault}")
        return converted

    def values(self, values: list[Any], type: Type, path: str) -> Converted:
        faults: Faults = {}
        kinds = set(map(_type_of, values))
        if NONE in kinds and not type.nullable:
            missing = describe(path, "is missing or null, which the schema does not allow")
            faults = {position: missing for position, value in enumerate(values) if value is None}
        if not kinds <= PLAIN:
            values = [value if _type_of(value) in PLAIN else as_dict(value) for value in values]
            kinds = set(map(_type_of, values))
        if kinds <= {NONE}:
            return pa.nulls(len(values), type.arrow), faults
        if type.kind == "union":
            array, misfits = self._union(values, type, path)
        elif type.kind in ("list", "map", "struct"):
            array, misfits = self._containers(values, kinds, type, path)
        else:
            array, misfits = self._scalars(values, kinds, type, path)
        return array, faults | misfits

    def array(self, array: pa.Array, type: Type, path: str) -> Converted:
        """Stays in Arrow where that is sure to be exact, and goes through Python values elsewhere."""
        if _is.is_dictionary(array.type):
            array = array.dictionary_decode()
        kind = array.type
        if self._gathered and kind == type.arrow and WHOLE_RECORD not in type.sources:
            return array, {}  # an inferred type has no limits beyond Arrow's
        if array.null_count == len(array) and type.nullable:
            return pa.nulls(len(array), type.arrow), {}
        if (type.nullable or not array.null_count) and not (self._gathered and kind == PACKED):
            if type.kind == "struct" and _is.is_struct(kind) and WHOLE_RECORD not in type.sources:
                return self._struct_array(array, type, path)
            if type.kind == "list" and (_is.is_list(kind) or _is.is_large_list(kind)):
                offsets = list_offsets(array)
                items, faults = self.array(array.flatten(), type.fields[0].type, f"{path}[]")
                mask = array.is_null() if array.null_count else None
                return pa.ListArray.from_arrays(offsets, items, type.arrow, mask=mask), _of_lists(faults, offsets)
            if type.kind == "map" and kind == type.arrow and type.fields[1].type.kind == "scalar":
                return array, {}
            if type.kind == "scalar" or (type.kind == "any" and kind == pa.string()):
                with contextlib.suppress(pa.ArrowException):
                    if _casts_exactly(kind, type.arrow):
                        finer = getattr(type.arrow, "unit", "") == "ns"
                        return (array if finer else to_microseconds(array, self._counts)).cast(type.arrow), {}
        if self._gathered and type.nullable and 2 * array.null_count > len(array):
            return _with_nulls_of(array, *self.array(array.drop_null(), type, path))
        return self.values(to_values(array, self._counts, self._gathered), type, path)

    def _struct_array(self, array: pa.StructArray, type: Type, path: str) -> Converted:
        # Under a null, each field reads as null. Only a field that does not take that makes it worth dropping them.
        takes_nulls = all(field.type.nullable and _default(field) is None for field in type.fields)
        present = array.drop_null() if array.null_count and not (takes_nulls and type.fields) else array
        children = {field.name: child for field, child in zip(present.type, present.flatten(), strict=True)}
        extra = (child for key, child in children.items() if key not in type.sources)
        if left_out := sum(len(child) - child.null_count for child in extra):
            self._counts["fields_left_out"] += left_out

        def column(field: Field) -> Converted:
            if field.source in children:
                return self.array(children[field.source], field.type, _inside(path, field))
            if field.type.nullable and field.default in (None, NO_DEFAULT):
                return pa.nulls(len(present), field.type.arrow), {}
            return self.values([_default(field)] * len(present), field.type, _inside(path, field))

        mask = present.is_null() if present.null_count else None
        converted, faults = _struct_of(list(map(column, type.fields)), type, len(present), mask)
        return (converted, faults) if present is array else _with_nulls_of(array, converted, faults)

    def _scalars(self, values: list[Any], kinds: set[type], type: Type, path: str) -> Converted:
        if type.kind in ("scalar", "any") and kinds - {NONE} <= _TRUSTED.get(type.arrow, set()):
            with contextlib.suppress(ValueError, OverflowError, pa.ArrowException):
                return pa.array(values, type.arrow, from_pandas=False), {}
        wanted, fitted, faults = native_kind(type.arrow), [], {}
        for position, value in enumerate(values):
            try:
                if type.kind == "any" or _type_of(value) not in (NONE, int, float, bool):
                    value = plain_record({path: value}, self._max_nesting + (not path))[path]
                if value is not None:
                    value = as_text(value) if type.kind == "any" else fit(value, type, wanted)
            except (RecordError, ValueError, OverflowError) as error:
                faults[position] = str(error) if isinstance(error, RecordError) else describe(path, str(error))
                value = None
            fitted.append(value)
        return pa.array(fitted, type.arrow, from_pandas=False), faults

    def _containers(self, values: list[Any], kinds: set[type], type: Type, path: str) -> Converted:
        wanted = list if type.kind == "list" else dict
        present, faults = values, {}
        if kinds != {wanted}:
            if type.kind == "map" and list in kinds:
                values = list(map(_entries_as_dict, values))
            for position, value in enumerate(values):
                if value is not None and _type_of(value) is not wanted:
                    faults[position] = describe(path, f"expected a {spell(type)}, not {_type_of(value).__name__}")
            values = [None if position in faults else value for position, value in enumerate(values)]
            present = [value for value in values if value is not None]
        build: Any = {"list": self._lists, "map": self._maps, "struct": self._structs}[type.kind]
        array, misfits = build(present, type, path)
        if present is values or len(present) == len(values):
            return array, misfits
        positions = [position for position, value in enumerate(values) if value is not None] if misfits else []
        return spread(array, values), faults | _moved(misfits, positions)

    def _structs(self, dicts: list[dict[str, Any]], type: Type, path: str) -> Converted:
        dense = dense_columns(dicts) if dicts and type.sources >= dicts[0].keys() else None
        keys = dense.keys() if dense is not None else set().union(*dicts)
        if (extra := keys - type.sources) and WHOLE_RECORD not in type.sources:
            self._counts["fields_left_out"] += sum(item[k] is not None for item in dicts for k in item.keys() & extra)

        def column(field: Field) -> Converted:
            key, default = field.source, _default(field)
            if key == WHOLE_RECORD:
                return self.values(dicts, field.type, path)
            if key not in keys and default is None and field.type.nullable:
                return pa.nulls(len(dicts), field.type.arrow), {}
            values = dense[key] if dense and key in dense else [item.get(key, default) for item in dicts]
            return self.values(values, field.type, _inside(path, field))

        return _struct_of(list(map(column, type.fields)), type, len(dicts))

    def _lists(self, lists: list[list[Any]], type: Type, path: str) -> Converted:
        offsets = offsets_of(lists)
        items, faults = self.values(list(chain.from_iterable(lists)), type.fields[0].type, f"{path}[]")
        return pa.ListArray.from_arrays(offsets, items, type.arrow), _of_lists(faults, offsets.to_numpy())

    def _maps(self, dicts: list[dict[Any, Any]], type: Type, path: str) -> Converted:
        offsets = offsets_of(dicts)
        keys, bad_keys = self.values(list(chain.from_iterable(dicts)), type.fields[0].type, f"{path}{{key}}")
        if bad_keys:  # Arrow refuses a null key, even in a record that will be dropped
            faults = _of_lists(bad_keys, offsets.to_numpy())
            array, others = self._maps([{} if at in faults else item for at, item in enumerate(dicts)], type, path)
            return array, faults | others
        values = list(chain.from_iterable(map(dict.values, dicts)))
        items, faults = self.values(values, type.fields[1].type, f"{path}{{}}")
        return pa.MapArray.from_arrays(offsets, keys, items, type.arrow), _of_lists(faults, offsets.to_numpy())

    def _union(self, values: list[Any], type: Type, path: str) -> Converted:
        """Each value goes to the first member made for its kind that it fits, or else to the first that it fits."""
        trial = Converter(Counter(), self._max_nesting)
        left = {position for position, value in enumerate(values) if value is not None}
        chosen: list[set[int]] = [set() for _ in type.fields]
        for natives_only in (True, False):
            for member, taken in zip(type.fields, chosen, strict=True):
                if tried := [at for at in left if not natives_only or _is_native(values[at], member.type)]:
                    taken.update(without(tried, trial.values([values[at] for at in tried], member.type, path)[1]))
                    left -= taken
        members = [
            self.values([v if at in taken else None for at, v in enumerate(values)], member.type.or_null(), path)[0]
            for member, taken in zip(type.fields, chosen, strict=True)
        ]
        mask = pa.array([value is None for value in values])
        names = " or ".join(spell(member.type) for member in type.fields)
        faults = dict.fromkeys(left, describe(path, f"the value fits no member of its union: {names}"))
        return pa.StructArray.from_arrays(members, fields=list(type.arrow), mask=mask), faults


_type_of = type


def _inside(path: str, field: Field) -> str:
    return f"{path}.{field.source}" if path else field.source


def _default(field: Field) -> Any:
    return None if field.default is NO_DEFAULT else field.default


def _is_native(value: Any, member: Type) -> bool:
    if member.kind == "struct":
        return type(value) is dict and member.sources >= value.keys()
    return type(value) is ({"list": list, "map": dict}.get(member.kind) or native_kind(member.arrow))


def _entries_as_dict(value: Any) -> Any:
    """Arrow spells a map as a list of entries."""
    with contextlib.suppress(TypeError, ValueError, KeyError):
        if type(value) is list and all(isinstance(entry, tuple | dict) for entry in value):
            made: dict[Any, Any] = dict(
                entry if isinstance(entry, tuple) else (entry["key"], entry["value"]) for entry in value
            )
            return made if len(made) == len(value) else value
    return value


def _casts_exactly(source: pa.DataType, target: pa.DataType) -> bool:
    """Whether Arrow's safe cast either keeps every value or raises."""
    if _is.is_integer(source):
        return bool(_is.is_integer(target) or target == pa.float64() or _is.is_decimal(target))
    if _is.is_floating(source):
        return bool(_is.is_floating(target) and target.bit_width == max(source.bit_width, 32))
    families = (
        lambda kind: kind in (pa.string(), pa.large_string(), pa.string_view()),
        lambda kind: kind in (pa.binary(), pa.large_binary(), pa.binary_view()),
        *(_is.is_timestamp, _is.is_date, _is.is_time, _is.is_decimal),
    )
    return source == target or any(family(source) and family(target) for family in families)


def _struct_of(columns: list[Converted], type: Type, size: int, mask: pa.Array | None = None) -> Converted:
    if not columns:
        return pa.array([{}] * size, type.arrow), {}
    faults = {position: fault for _, found in reversed(columns) for position, fault in found.items()}
    return pa.StructArray.from_arrays([array for array, _ in columns], fields=list(type.arrow), mask=mask), faults


def _with_nulls_of(array: pa.Array, converted: pa.Array, faults: Faults) -> Converted:
    """Puts the nulls of an array back into what was made of the rest."""
    valid = array.is_valid().to_numpy(zero_copy_only=False)
    places = pa.array(valid.cumsum() - 1, mask=~valid)
    return converted.take(places), _moved(faults, np.flatnonzero(valid).tolist() if faults else [])


def _moved(faults: Faults, positions: Sequence[int]) -> Faults:
    return {positions[at]: fault for at, fault in faults.items()}


def _of_lists(faults: Faults, offsets: Any) -> Faults:
    return {bisect_right(offsets, at) - 1: fault for at, fault in faults.items()}


def _without(array: pa.Array, faults: Faults) -> pa.Array:
    return array.take(np.delete(np.arange(len(array)), list(faults))) if faults else array
