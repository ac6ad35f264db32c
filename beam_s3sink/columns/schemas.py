"""Types from the schemas that users give, and from the Arrow tables that they send."""

import functools
import json
from collections import Counter
from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from ..errors import ConfigError
from . import types
from .avro_schema import from_avro, to_avro
from .convert import Converter
from .names import column_names
from .types import NO_DEFAULT, Field, Type

MAX_SCHEMA_DEPTH = 40  # Arrow's own serialization stops at 64 levels, and a map takes two

_SAME_VALUES = {
    **dict.fromkeys((pa.large_string(), pa.string_view()), pa.string()),
    **dict.fromkeys((pa.large_binary(), pa.binary_view()), pa.binary()),
    pa.float16(): pa.float32(),
    pa.date64(): pa.date32(),
    pa.time32("s"): pa.time32("ms"),
    pa.time64("ns"): pa.time64("us"),
}
_is = pa.types
_SCALAR_TESTS = (
    *(
        _is.is_boolean,
        _is.is_integer,
        _is.is_floating,
        _is.is_string,
        _is.is_binary,
        _is.is_fixed_size_binary,
    ),
    *(_is.is_date, _is.is_time, _is.is_timestamp, _is.is_decimal128, _is.is_decimal256),
)


def read_schema(schema: Any) -> tuple[Type, dict[str, Any] | None]:
    """Returns the type of a given schema, and the schema itself if it is Avro."""
    if isinstance(schema, str):
        try:
            schema = json.loads(schema)
        except ValueError as error:
            raise ConfigError(f"schema is not valid JSON: {error}") from None
    if isinstance(schema, pa.Schema):
        type, avro = _from_arrow(pa.struct(schema), given=True), None
    elif isinstance(schema, Mapping):
        type, avro = from_avro(dict(schema)), dict(schema)
    else:
        raise ConfigError("schema must be an Avro record schema, as a dict or JSON text, or a pyarrow.Schema")
    if type.depth > MAX_SCHEMA_DEPTH:
        raise ConfigError(f"schema is nested deeper than {MAX_SCHEMA_DEPTH} levels")
    for field in (field for inner in type for field in inner.fields if field.default is not NO_DEFAULT):
        if field.default is not None or not field.type.nullable:
            for fault in Converter(Counter()).values([field.default], field.type, field.name)[1].values():
                raise ConfigError(f"schema: the default of {fault}")
    return type, avro


def check_for_parquet(type: Type) -> None:
    for struct in (inner for inner in type if inner.kind == "struct"):
        if not struct.fields:
            raise ConfigError("schema: Parquet cannot hold a record with no fields")
        if len({field.name.lower() for field in struct.fields}) < len(struct.fields):
            raise ConfigError("schema: two fields differ only by case, and Spark and Athena refuse such files")


def table_type(structs: list[pa.StructType], legal: bool, rename: bool = True) -> Type | None:
    """The type that holds the rows of these tables as they are, or None if there is none."""
    return _table_type(tuple(structs), legal, rename)


@functools.lru_cache(64)
def _table_type(structs: tuple[pa.StructType, ...], legal: bool, rename: bool) -> Type | None:
    try:
        schema = pa.unify_schemas([pa.schema(struct) for struct in sorted(structs, key=str)])
        type = _from_arrow(pa.struct(schema), given=False, legal=legal if rename else None)
        if legal:
            to_avro(type)
    except (ConfigError, pa.ArrowException):
        return None
    return type if type.depth <= MAX_SCHEMA_DEPTH else None


def _from_arrow(arrow: pa.DataType, given: bool, legal: bool | None = None) -> Type:
    """With `legal` true or false, names are made distinct. A table's own fields may all be null."""

    def inner(field: pa.Field) -> Type:
        return _from_arrow(field.type, given, legal).or_null(field.nullable or not given)

    if _is.is_dictionary(arrow):
        return _from_arrow(arrow.value_type, given, legal)
    if _is.is_null(arrow):
        return types.NULL if given else types.scalar(pa.string())
    if _is.is_struct(arrow):
        keys = [field.name for field in arrow]
        if len(set(keys)) < len(keys) or not keys:
            raise ConfigError("schema: a struct needs fields, each with its own name")
        names = {key: key for key in keys} if legal is None else column_names(keys, legal)
        return types.struct_of(Field(names[field.name], inner(field), field.name) for field in arrow)
    if _is.is_map(arrow):
        return types.map_of(_from_arrow(arrow.key_type, given), inner(arrow.item_field))
    if _is.is_list(arrow) or _is.is_large_list(arrow) or _is.is_fixed_size_list(arrow):
        return types.list_of(inner(arrow.value_field))
    if _is.is_union(arrow) and given:
        return types.union_of(_from_arrow(field.type, given) for field in arrow if not _is.is_null(field.type))
    if _is.is_timestamp(arrow):
        unit = "us" if not given else "ms" if arrow.unit == "s" else arrow.unit
        return types.scalar(pa.timestamp(unit, arrow.tz and "UTC"))
    arrow = _SAME_VALUES.get(arrow, arrow)
    if not any(test(arrow) for test in _SCALAR_TESTS) or getattr(arrow, "scale", 0) < 0:
        raise ConfigError(f"schema: the Arrow type {arrow} is not supported")
    return types.scalar(arrow)
