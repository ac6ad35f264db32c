"""Arrow tables as elements: cutting them up, and reading the columns that a prefix needs."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import RecordError
from ..policy import MIB
from ..settings import Settings
from ..template.fields import Path, pluck
from ..template.prefix import Prefix
from .values import to_values

__all__ = ["column", "select", "slices", "to_values"]

_SLICE_BYTES, _SLICE_ROWS = 4 * MIB, 32768


def slices(table: pa.Table | pa.RecordBatch) -> Iterator[pa.StructArray]:
    """The rows of a table, a few MiB at a time."""
    if len(set(table.schema.names)) < table.num_columns:
        raise RecordError("an Arrow table has two columns of one name")
    step = max(1, min(_SLICE_ROWS, _SLICE_BYTES * len(table) // max(table.nbytes, 1)))
    for start in range(0, len(table), step):
        piece = table.slice(start, step)
        for batch in piece.combine_chunks().to_batches() if isinstance(piece, pa.Table) else [piece]:
            yield batch.to_struct_array()


def select(rows: pa.StructArray, settings: Settings) -> pa.StructArray:
    """Applies include_keys or exclude_keys."""
    if not settings.include_keys and not settings.exclude_keys:
        return rows
    names = [field.name for field in rows.type]
    wanted = [name for name in settings.include_keys or names if name in names]
    kept = [name for name in wanted if name not in (settings.exclude_keys or ())]
    if not kept:
        return pa.array([{}] * len(rows), pa.struct([]))
    return pa.StructArray.from_arrays([rows.field(name) for name in kept], kept)


def column(rows: pa.StructArray, template: Prefix, path: Path) -> list[Any]:
    """The value at a path in each row. Only distinct values become Python objects."""
    array, rest = rows, path
    while rest and pa.types.is_struct(array.type):
        if (index := array.type.get_field_index(rest[0])) < 0:
            return [None] * len(rows)
        array, rest = pc.struct_field(array, [index]), rest[1:]
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    if rest or array.type.num_fields:
        return pluck(to_values(array), rest)
    only_a_time = path == template.time_path and path not in template.slots
    if only_a_time and pa.types.is_timestamp(array.type) and template.step_secs >= 1:
        array = array.cast(pa.timestamp(array.type.unit, "UTC"))
        array = pc.floor_temporal(array, unit="second" if template.step_secs < 60 else "minute")
    try:
        encoded = pc.dictionary_encode(array, null_encoding="encode")
    except pa.ArrowNotImplementedError:
        return to_values(array)
    distinct = np.array([*to_values(encoded.dictionary), None], object)
    return list(distinct[encoded.indices.fill_null(-1).to_numpy()].tolist())
