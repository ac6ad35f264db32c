"""The type of a column: an Arrow type, with what Arrow does not say about it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pyarrow as pa

NO_DEFAULT: Any = object()
TIMESTAMP = pa.timestamp("us", "UTC")
WHOLE_RECORD = "\0record"  # as the source of a field


@dataclass(frozen=True)
class Field:
    name: str
    type: "Type"
    source: str  # the key in the record, which the name may have had to differ from
    default: Any = NO_DEFAULT


@dataclass(frozen=True)
class Type:
    """`kind` is scalar, enum, uuid, null, any (every value, as text), list, map, struct or union."""

    kind: str
    arrow: pa.DataType
    fields: tuple[Field, ...] = ()  # of a struct; the members of a union; the item of a list; key and value
    nullable: bool = False
    null_branch: int = 0  # where null stands in the Avro union
    symbols: tuple[str, ...] = ()
    fixed_size: int = 0  # of an Avro decimal that is not stored as bytes

    def __iter__(self) -> Iterator["Type"]:
        """This type and all inside it."""
        yield self
        for field in self.fields:
            yield from field.type

    @cached_property
    def columns(self) -> int:
        return sum(field.type.columns for field in self.fields) or 1

    @cached_property
    def depth(self) -> int:
        inner = max((field.type.depth for field in self.fields), default=0)
        return inner + (self.kind in ("list", "map", "struct"))

    @cached_property
    def sources(self) -> frozenset[str]:
        return frozenset(field.source for field in self.fields)

    def or_null(self, nullable: bool = True) -> "Type":
        return replace(self, nullable=nullable or self.kind == "null")

    def renamed(self) -> dict[str, str]:
        """The key that each renamed field came from."""
        structs = (inner for inner in self if inner.kind == "struct")
        return {f.name: f.source for struct in structs for f in struct.fields if f.name != f.source}


ANY = Type("any", pa.string())
NULL = Type("null", pa.string(), nullable=True)  # engines disagree on columns of the null type


def scalar(arrow: pa.DataType) -> Type:
    return Type("scalar", arrow)


def list_of(item: Type) -> Type:
    field = Field("element", item, "")
    return Type("list", pa.list_(_arrow_field(field)), (field,))


def map_of(key: Type, value: Type) -> Type:
    fields = Field("key", key, ""), Field("value", value, "")
    return Type("map", pa.map_(key.arrow, _arrow_field(fields[1])), fields)


def struct_of(fields: Iterable[Field]) -> Type:
    fields = tuple(fields)
    return Type("struct", pa.struct(map(_arrow_field, fields)), fields)


def union_of(members: Iterable[Type]) -> Type:
    """Parquet has no unions, so each member is a column, and one of them has the value."""
    fields = tuple(Field(f"member{index}", member, "") for index, member in enumerate(members))
    return Type("union", pa.struct((field.name, field.type.arrow) for field in fields), fields)


def _arrow_field(field: Field) -> pa.Field:
    return pa.field(field.name, field.type.arrow, field.type.nullable)
