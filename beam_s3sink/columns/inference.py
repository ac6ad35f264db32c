"""Inferring a schema from all of an object's records, the same whatever their order."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import time
from decimal import Decimal
from itertools import chain
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from . import EMPTY_COLUMN, MAX_COLUMNS, RECORD_COLUMN, types
from .gather import ARROW_TYPES, NONE, dense_columns, plain_kinds
from .names import column_names
from .types import Field, Type
from .values import PACKED, to_values

_PYTHON_TYPES = {arrow: kind for kind, arrow in ARROW_TYPES.items()}
_DECIMAL_DIGITS = 38
_DEEPEST_PARQUET_LEVEL = 90  # Arrow's reader stops at 100, and a list takes two


class Shape:
    """What has been seen at one place in the records. Seeing more only ever adds to it."""

    __slots__ = ("as_text", "digits", "fields", "high", "item", "kinds", "low", "scale")

    def __init__(self) -> None:
        self.kinds: set[type] = set()
        self.as_text = False
        self.low = self.high = 0  # of integers
        self.digits = self.scale = 0  # of decimals, before and after the point
        self.fields: dict[str, Shape] = defaultdict(Shape)
        self.item: Shape | None = None

    def add_values(self, values: list[Any]) -> None:
        values, kinds = plain_kinds(values)
        if not self._admit(kinds - {NONE}):
            return
        for kind in kinds & {dict, list, int, Decimal, time}:
            own: list[Any] = values if len(kinds) == 1 else [value for value in values if type(value) is kind]
            if kind is dict:
                self._add_dicts(own)
            elif kind is list:
                self._item().add_values(list(chain.from_iterable(own)))
            elif kind is int:
                self._add_range(min(own), max(own))
            elif kind is Decimal and all(value.is_finite() for value in own):
                self.digits = max(self.digits, *(value.adjusted() + 1 for value in own))
                self.scale = max(self.scale, *(-value.as_tuple().exponent for value in own))
            elif kind is Decimal or any(value.tzinfo for value in own):
                self._give_up()

    def add_array(self, array: pa.Array) -> None:
        """Adds the values of a gathered array."""
        if array.null_count == len(array):
            return
        if array.type == PACKED:
            self.add_values(to_values(array, gathered=True))
        elif pa.types.is_struct(array.type):
            if self._admit({dict}):
                for field, child in zip(array.type, array.flatten(), strict=True):
                    if child.null_count < len(child):
                        self.fields[field.name].add_array(child)
                if len(self.fields) > MAX_COLUMNS:
                    self._give_up()
        elif pa.types.is_list(array.type):
            if self._admit({list}):
                self._item().add_array(array.flatten())
        elif self._admit({_PYTHON_TYPES[array.type]}) and array.type == pa.int64():
            self._add_range(*pc.min_max(array).as_py().values())

    def resolve(self, legal: bool) -> Type:
        """The type of the records. `legal` asks for names that Avro allows."""
        # Widest first, and by path among equals, so that the outcome does not depend on the order of arrival.
        widest = sorted(self._structs(()), key=lambda found: (-len(found[1].fields), found[0]))
        columns = self._columns()
        for _, shape in widest:
            if columns <= MAX_COLUMNS:
                break
            if shape is not self and shape.fields:
                columns -= shape._columns() - 1
                for _, inner in list(shape._structs(())):
                    inner._give_up()
        if self.as_text:
            return types.struct_of([Field(RECORD_COLUMN, types.ANY.or_null(), types.WHOLE_RECORD)])
        if not self.fields:
            return types.struct_of([Field(EMPTY_COLUMN, types.scalar(pa.string()).or_null(), EMPTY_COLUMN)])
        return self._type(legal, 0)

    def _admit(self, kinds: set[type]) -> bool:
        """Notes these types. Returns False once nothing but text can hold what was seen."""
        self.kinds |= kinds
        if len(self.kinds) > 1 and self.kinds not in ({int, float}, {int, Decimal}):
            self._give_up()
        return not self.as_text

    def _give_up(self) -> None:
        self.as_text, self.item = True, None
        self.fields.clear()

    def _item(self) -> "Shape":
        self.item = self.item or Shape()
        return self.item

    def _add_range(self, low: int, high: int) -> None:
        self.low, self.high = min(self.low, low), max(self.high, high)

    def _add_dicts(self, dicts: list[dict[str, Any]]) -> None:
        columns = dense_columns(dicts)
        if columns is None:
            columns = defaultdict(list)
            for key, value in chain.from_iterable(map(dict.items, dicts)):
                columns[key].append(value)
        for key, values in columns.items():
            # A field that is only ever null gets no column: any type chosen could clash with the next object's.
            if values[0] is not None or values.count(None) < len(values):
                self.fields[key].add_values(values)
            if len(self.fields) > MAX_COLUMNS:
                return self._give_up()

    def _structs(self, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], "Shape"]]:
        if self.fields:
            yield path, self
        for key, shape in [("", self.item)] if self.item else self.fields.items():
            yield from shape._structs((*path, key))

    def _columns(self) -> int:
        return self.item._columns() if self.item else sum(shape._columns() for shape in self.fields.values()) or 1

    def _type(self, legal: bool, level: int) -> Type:
        if self.as_text or (self.kinds == {dict} and not self.fields):
            return types.ANY
        if self.kinds & {dict, list} and level >= _DEEPEST_PARQUET_LEVEL:
            return types.ANY
        if self.item:
            return types.list_of(self.item._type(legal, level + 2).or_null())
        if self.fields:
            names = column_names(self.fields, legal)
            inner = {key: shape._type(legal, level + 1).or_null() for key, shape in self.fields.items()}
            return types.struct_of(Field(names[key], inner[key], key) for key in sorted(inner))
        largest = max(-self.low, self.high)
        if self.kinds == {int, float}:
            return types.scalar(pa.float64()) if largest <= 2**53 else types.ANY
        if Decimal in self.kinds or not -(2**63) <= self.low <= self.high < 2**63:
            whole_digits = _DECIMAL_DIGITS - self.scale
            fits = self.digits <= whole_digits and largest < 10**whole_digits
            return types.scalar(pa.decimal128(_DECIMAL_DIGITS, self.scale)) if fits else types.ANY
        return types.scalar(ARROW_TYPES[next(iter(self.kinds), str)])
