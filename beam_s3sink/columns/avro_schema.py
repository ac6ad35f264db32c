"""Avro schemas to types, and back."""

from dataclasses import replace
from decimal import Decimal
from typing import Any

import fastavro
import pyarrow as pa

from ..errors import ConfigError
from . import types
from .names import LEGAL, column_names
from .types import NO_DEFAULT, Field, Type

SOURCE = "sourceName"  # on a field: the key it is read from
ANY_VALUE = "anyValue"  # on a string: it takes every value, as text

_SCALARS: dict[tuple[str, str | None], pa.DataType] = {
    ("boolean", None): pa.bool_(),
    ("int", None): pa.int32(),
    ("long", None): pa.int64(),
    ("float", None): pa.float32(),
    ("double", None): pa.float64(),
    ("bytes", None): pa.binary(),
    ("string", None): pa.string(),
    ("int", "date"): pa.date32(),
    ("int", "time-millis"): pa.time32("ms"),
    ("long", "time-micros"): pa.time64("us"),
    **{
        ("long", f"{local}timestamp-{word}"): pa.timestamp(unit, None if local else "UTC")
        for local in ("", "local-")
        for word, unit in (("millis", "ms"), ("micros", "us"), ("nanos", "ns"))
    },
}
_AVRO_NAMES = {arrow: name for name, arrow in _SCALARS.items()}
_MOST_TYPES = 100_000  # named types that refer to each other can unfold into very many


def from_avro(schema: Any) -> Type:
    """Reads a schema, with the checks that Java makes and fastavro does not."""
    named: dict[str, Any] = {}
    try:
        parsed = fastavro.parse_schema(schema, named)
    except Exception as error:  # fastavro raises many kinds for a malformed schema
        raise ConfigError(f"schema is not valid Avro: {error}") from None
    if not isinstance(parsed, dict) or parsed["type"] != "record":
        raise ConfigError('schema must be an Avro record: {"type": "record", "name": ..., "fields": [...]}')
    return _Reader(named).read(parsed, ())


class _Reader:
    def __init__(self, named: dict[str, Any]) -> None:
        self._named, self._seen = named, 0

    def read(self, schema: Any, inside: tuple[str, ...]) -> Type:
        self._seen += 1
        if self._seen > _MOST_TYPES:
            raise ConfigError(f"schema unfolds into more than {_MOST_TYPES} fields")
        if isinstance(schema, list):
            return self._union(schema, inside)
        if isinstance(schema, str):
            schema = self._named.get(schema, {"type": schema})
        kind, logical = schema["type"], schema.get("logicalType")
        if "name" in schema and kind in ("record", "enum", "fixed"):
            _check_names(schema["name"].split("."), distinct=False)
        if kind == "record":
            return self._record(schema, inside)
        if kind == "array":
            return types.list_of(self.read(schema["items"], inside))
        if kind == "map":
            return types.map_of(types.scalar(pa.string()), self.read(schema["values"], inside))
        if kind == "enum":
            return Type("enum", pa.string(), symbols=tuple(schema["symbols"]))
        if logical == "decimal" and kind in ("bytes", "fixed"):
            if not 0 < schema.get("precision", 0) <= 76:
                raise ConfigError("schema: a decimal needs a precision from 1 to 76")
            decimal = pa.decimal128 if schema["precision"] <= 38 else pa.decimal256
            arrow = decimal(schema["precision"], schema.get("scale", 0))
            return Type("scalar", arrow, fixed_size=schema.get("size", 0))
        if kind == "fixed":
            return types.scalar(pa.binary(schema["size"]))
        if kind == "string" and (logical == "uuid" or schema.get(ANY_VALUE)):
            return Type("uuid", pa.string()) if logical == "uuid" else types.ANY
        if kind == "null":
            return types.NULL
        if (kind, None) not in _SCALARS:
            raise ConfigError(f"schema: the type {kind!r} is not supported")
        return types.scalar(_SCALARS.get((kind, logical), _SCALARS[kind, None]))

    def _union(self, schemas: list[Any], inside: tuple[str, ...]) -> Type:
        names = [s.get("name", s["type"]) if isinstance(s, dict) else s for s in schemas]
        if any(isinstance(name, list) for name in names) or len(set(names)) < len(names) or not set(names) - {"null"}:
            raise ConfigError("schema: a union needs a member other than null, none twice, and no union in it")
        members = [self.read(s, inside) for s, name in zip(schemas, names, strict=True) if name != "null"]
        if "null" not in names:
            return types.union_of(members)
        union = members[0] if len(members) == 1 else types.union_of(members)
        return replace(union, nullable=True, null_branch=names.index("null"))

    def _record(self, schema: dict[str, Any], inside: tuple[str, ...]) -> Type:
        if schema["name"] in inside:
            raise ConfigError(f"schema: {schema['name']} contains itself, and recursive types are not supported")
        _check_names([field["name"] for field in schema["fields"]], distinct=True)
        fields = []
        for field in schema["fields"]:
            type = self.read(field["type"], (*inside, schema["name"]))
            default = _default(field["default"], type) if "default" in field else NO_DEFAULT
            fields.append(Field(field["name"], type, field.get(SOURCE, field["name"]), default))
        return types.struct_of(fields)


def _check_names(names: list[str], distinct: bool) -> None:
    for name in names:
        if not LEGAL.fullmatch(name):
            raise ConfigError(f'schema: {name!r} is not a legal Avro name; rename it, and add "{SOURCE}": "{name}"')
    if distinct and len(set(names)) < len(names):
        raise ConfigError("schema: a record has two fields of one name")


def _default(value: Any, type: Type) -> Any:
    """A default as a record would hold it. Avro spells bytes as text, one character for each."""
    if value is None:
        return None
    if type.kind == "union":
        return _default(value, type.fields[0].type)
    if type.kind == "list" and isinstance(value, list):
        return [_default(item, type.fields[0].type) for item in value]
    if type.kind == "map" and isinstance(value, dict):
        return {key: _default(item, type.fields[1].type) for key, item in value.items()}
    if type.kind == "struct" and isinstance(value, dict):
        return {f.source: _default(value[f.name], f.type) for f in type.fields if f.name in value}
    if isinstance(value, str) and pa.types.is_decimal(type.arrow):
        return Decimal(f"{int.from_bytes(value.encode('latin-1'), signed=True)}e-{type.arrow.scale}")
    is_bytes = pa.types.is_binary(type.arrow) or pa.types.is_fixed_size_binary(type.arrow)
    return value.encode("latin-1") if is_bytes and isinstance(value, str) else value


def to_avro(root: Type) -> dict[str, Any]:
    """The Avro schema of a type that was inferred or came from Arrow."""
    taken: set[str] = set()

    def unique(path: str) -> str:
        while path in taken:
            path += "_"
        taken.add(path)
        return path

    def write(type: Type, path: str) -> Any:
        if type.kind == "null":
            return "null"
        if type.kind == "union":
            members = [write(field.type, f"{path}_{field.name}") for field in type.fields]
        else:
            members = [bare(type, path)]
        return ["null", *members] if type.nullable else members if type.kind == "union" else members[0]

    def bare(type: Type, path: str) -> Any:
        if type.kind == "struct":
            names = column_names([field.name for field in type.fields], legal=True)
            return {
                "type": "record",
                "name": unique(path),
                "fields": [entry(f, names, path) for f in type.fields],
            }
        if type.kind == "list":
            return {"type": "array", "items": write(type.fields[0].type, path)}
        if type.kind == "map":
            if type.arrow.key_type != pa.string():
                raise ConfigError("schema: the keys of an Avro map must be text")
            return {"type": "map", "values": write(type.fields[1].type, path)}
        if type.kind == "any":
            return {"type": "string", ANY_VALUE: True}
        if pa.types.is_fixed_size_binary(type.arrow):
            return {"type": "fixed", "name": unique(path), "size": type.arrow.byte_width}
        return _scalar_schema(avro_equal(type.arrow))

    def entry(field: Field, names: dict[str, str], path: str) -> dict[str, Any]:
        name = names[field.name]
        made = {"name": name, "type": write(field.type, f"{path}_{name}")}
        return (
            made
            | ({"default": None} if field.type.nullable else {})
            | ({SOURCE: field.source} if name != field.source else {})
        )

    schema: dict[str, Any] = bare(root, "Event")
    return schema


def avro_equal(arrow: pa.DataType) -> pa.DataType:
    """The nearest Arrow type that Avro has, and that holds every value of this one."""
    if arrow == pa.uint64():
        return pa.decimal128(20, 0)
    if pa.types.is_integer(arrow):
        return pa.int32() if arrow.bit_width < 32 or arrow == pa.int32() else pa.int64()
    return pa.timestamp(arrow.unit, arrow.tz and "UTC") if pa.types.is_timestamp(arrow) else arrow


def _scalar_schema(arrow: pa.DataType) -> Any:
    if pa.types.is_decimal(arrow):
        return {"type": "bytes", "logicalType": "decimal", "precision": arrow.precision, "scale": arrow.scale}
    kind, logical = _AVRO_NAMES[arrow]
    return {"type": kind, "logicalType": logical} if logical else kind
