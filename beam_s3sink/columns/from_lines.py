"""JSON lines straight to the array that gathering their records would give. A property test holds it to that."""

import contextlib
import functools
from itertools import chain
from typing import Any

import pyarrow as pa
import pyarrow.json

from ..lines import Lines
from ..template.fields import Path, pluck
from ..template.prefix import Column
from .gather import NONE
from .values import PACKED


def paths_to_check(kind: pa.DataType) -> frozenset[Path] | None:
    """Arrow takes any number for a double, so these fields must be seen in Python too. None if it cannot read them."""
    return None if PACKED in _leaves(kind) else frozenset(_with_doubles(kind))


def parse(lines: Lines, kind: pa.StructType) -> pa.Array | None:
    """Returns None unless every value has a column in this type. Mostly it does not hold the GIL."""
    block = pyarrow.json.ReadOptions(use_threads=False, block_size=len(lines.data) + 1)
    columns = pyarrow.json.ParseOptions(pa.schema(list(kind)), unexpected_field_behavior="error")
    with contextlib.suppress(pa.ArrowException):
        table = pyarrow.json.read_json(pa.py_buffer(lines.data), block, columns)
        return table.combine_chunks().to_batches()[0].to_struct_array()
    return None


def is_exact(parsed: pa.Array, column: Column) -> bool:
    """Whether each double was a float, with no digit lost."""
    return all(_only_floats(column(path), inner) for path, inner in _with_doubles(parsed.type).items())


@functools.lru_cache(1024)
def _leaves(kind: pa.DataType) -> set[pa.DataType]:
    return {leaf for at in range(kind.num_fields) for leaf in _leaves(kind.field(at).type)} or {kind}


@functools.lru_cache(1024)
def _with_doubles(kind: pa.DataType) -> dict[Path, pa.DataType]:
    """The doubles, and the lists that hold some, by their paths through structs."""
    if pa.types.is_struct(kind):
        return {(field.name, *path): inner for field in kind for path, inner in _with_doubles(field.type).items()}
    return {(): kind} if pa.float64() in _leaves(kind) else {}


def _only_floats(values: list[Any], kind: pa.DataType) -> bool:
    if not pa.types.is_list(kind):
        return set(map(type, values)) <= {float, NONE}
    items = list(chain.from_iterable(filter(None, values)))
    return all(_only_floats(pluck(items, path), inner) for path, inner in _with_doubles(kind.value_type).items())
