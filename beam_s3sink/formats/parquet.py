"""Parquet, with version 1 data pages, dictionaries and statistics."""

import contextlib
import json
from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from ..chunks import Chunk, Write
from ..columns.schemas import check_for_parquet
from ..columns.types import Type
from ..policy import MIB
from ..settings import Settings
from . import codecs
from .tables import TableFormat

RENAMED_KEY = "beam_s3sink.renamed"


class _File:
    """The little of a file that Arrow needs."""

    closed = False

    def __init__(self, write: Write) -> None:
        self._write: Write | None = write

    def write(self, data: bytes) -> None:
        if self._write:
            self._write(data)

    def close(self) -> None:
        """Arrow flushes and adds a footer even after a failure. From now on, none of that is passed on."""
        self._write = None


class Parquet(TableFormat):
    extension, content_type = ".parquet", "application/vnd.apache.parquet"

    def __init__(self, settings: Settings, spooled: bool) -> None:
        super().__init__(settings, spooled)
        if self.given:
            check_for_parquet(self.given)

    def writer_bytes(self, chunks: Sequence[Chunk]) -> int:
        return min(sum(chunk.raw_size for chunk in chunks), int(self.settings.row_group_mb * MIB))

    def write_batches(self, type: Type, batches: Iterator[pa.StructArray], write: Write) -> None:
        settings, schema = self.settings, pa.schema(list(type.arrow))
        usual_level = {"gzip": 6, "zstd": codecs.ZSTD_LEVEL}.get(settings.compression or "")
        # Version 1 has no annotation for these two, and would change them.
        later_types = any(inner.arrow == pa.uint32() or getattr(inner.arrow, "unit", "") == "ns" for inner in type)
        # Each write into Python waits for the GIL, so pages are gathered first.
        file = _File(write)
        sink = pa.BufferedOutputStream(pa.PythonFile(file, "w"), 4 * MIB)
        writer = pq.ParquetWriter(
            sink,
            schema,
            version="2.6" if later_types else "1.0",
            data_page_version="1.0",
            compression=settings.compression or "none",
            compression_level=settings.compression_level or usual_level,
            dictionary_pagesize_limit=MIB,
            store_schema=False,
        )
        if self.given:
            batches = (_without_hidden_nulls(array, nullable=False) for array in batches)
        with contextlib.closing(file):
            for group in _row_groups(batches, int(settings.row_group_mb * MIB)):
                table = pa.Table.from_batches(group, schema)
                writer.write_table(table, row_group_size=len(table))
                group.clear()
                del table
            if renamed := type.renamed():
                writer.add_key_value_metadata({RENAMED_KEY: json.dumps(renamed)})
            writer.close()
            sink.close()


def _without_hidden_nulls(array: pa.Array, nullable: bool) -> pa.Array:
    """Arrow's writer refuses a null in a required column, even where its whole struct is null and is never written."""
    kind = array.type
    if pa.types.is_struct(kind):
        children = [_without_hidden_nulls(array.field(at), field.nullable) for at, field in enumerate(kind)]
        return pa.StructArray.from_arrays(children, fields=list(kind), mask=array.is_null() if nullable else None)
    if nullable and not kind.num_fields:
        return array
    children = [_without_hidden_nulls(array.values, kind.field(0).nullable)] if kind.num_fields else []
    validity, *data = array.buffers()[: kind.num_buffers]
    return pa.Array.from_buffers(kind, len(array), [validity if nullable else None, *data], -1, array.offset, children)


def _row_groups(batches: Iterator[pa.StructArray], limit: int) -> Iterator[list[pa.RecordBatch]]:
    group: list[pa.RecordBatch] = []
    room = float(limit)
    for array in batches:
        row_bytes = max(array.nbytes / len(array), 1)
        while len(array):
            rows = min(max(int(room // row_bytes), 0 if group else 1), len(array))
            if rows:
                group.append(pa.RecordBatch.from_struct_array(array[:rows]))
                array, room = array[rows:], room - rows * row_bytes
            if len(array):
                yield group
                group, room = [], limit
    yield group
