"""Parquet and Avro files, with the keys that the sink had to rename given back."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import Any

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq

from ..columns import EMPTY_COLUMN, RECORD_COLUMN
from ..columns.avro_schema import SOURCE
from ..columns.values import to_values
from ..errors import SourceError
from ..formats.parquet import RENAMED_KEY
from ..records import Batch
from . import BLOCK_BYTES
from .unpack import on_disk

_MOST_RECORDS = 4096


def read_parquet(stream: Any, origin: str, counts: Counter[str]) -> Iterator[Batch]:
    with on_disk(stream) as file:
        try:
            parquet = pq.ParquetFile(file, pre_buffer=False, buffer_size=BLOCK_BYTES)
            facts = parquet.metadata
            renamed = json.loads((facts.metadata or {}).get(RENAMED_KEY.encode(), "{}"))
            size = sum(facts.row_group(group).total_byte_size for group in range(facts.num_row_groups))
            step = min(_MOST_RECORDS, 2**20 // facts.num_columns, 4 * BLOCK_BYTES * facts.num_rows // (size or 1))
            for rows in parquet.iter_batches(max(step, 1), use_threads=False):
                yield Batch(_restored(to_values(rows.to_struct_array(), counts), renamed), origin)
        except (pa.ArrowException, ValueError) as error:
            raise SourceError(f"not valid Parquet: {error}") from None


def read_avro(stream: Any, origin: str) -> Iterator[Batch]:
    try:
        blocks = fastavro.block_reader(stream)
        renamed = dict(_renamed(json.loads(blocks.metadata["avro.schema"])))
        for block in blocks:
            yield Batch(_restored(list(block), renamed), origin)
    except SourceError:
        raise
    except Exception as error:  # fastavro raises many kinds for a damaged file
        raise SourceError(f"not valid Avro: {error or 'it is cut off'}") from None


def _renamed(schema: Any) -> Iterator[tuple[str, str]]:
    if isinstance(schema, dict) and SOURCE in schema:
        yield schema["name"], schema[SOURCE]
    for inner in schema.values() if isinstance(schema, dict) else schema if isinstance(schema, list) else ():
        yield from _renamed(inner)


def _restored(records: list[Any], renamed: dict[str, str]) -> list[Any]:
    def restore(value: Any) -> Any:
        if type(value) is dict:
            return {renamed.get(key, key): restore(item) for key, item in value.items()}
        return list(map(restore, value)) if type(value) is list else value

    if RECORD_COLUMN in renamed:
        return [json.loads(record[RECORD_COLUMN]) for record in records]
    if records and records[0] == {EMPTY_COLUMN: None}:
        return [{} if record == {EMPTY_COLUMN: None} else record for record in records]
    return list(map(restore, records)) if renamed else records
