"""Avro container files."""

import hashlib
import io
import json
import struct
import zlib
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import cramjam
import fastavro
import numpy as np
import pyarrow as pa

from ..chunks import CHUNK_BYTES, Chunk, Write
from ..columns.avro_binary import encode_rows
from ..columns.avro_schema import to_avro
from ..columns.convert import Converter
from ..columns.schemas import read_schema
from ..columns.types import Type
from ..records import Faults
from ..settings import Settings
from . import codecs
from .rows import Columns, RowFormat
from .tables import TableFormat

_HEADER = {
    "type": "record",
    "name": "Header",
    "fields": [{"name": "meta", "type": {"type": "map", "values": "string"}}],
}


class _Blocks(codecs.Codec):
    """Blocks under one schema share a sync marker, so that they join into one file."""

    def __init__(self, schema: dict[str, Any], settings: Settings) -> None:
        self._name, self._level = settings.compression, settings.compression_level
        self.compresses = bool(self._name)
        text = json.dumps(schema, separators=(",", ":"))
        self._marker = hashlib.sha256(text.encode()).digest()[:16]
        codec = {None: "null", "zstd": "zstandard"}.get(self._name, self._name)
        self.start = b"Obj\x01" + _encode(_HEADER, {"meta": {"avro.schema": text, "avro.codec": codec}})
        self.start += self._marker

    def pack(self, raw: bytes, records: int) -> bytes:
        if self._name == "deflate":
            raw = codecs.deflate(raw, self._level)
        elif self._name == "snappy":
            raw = bytes(cramjam.snappy.compress_raw(raw)) + struct.pack(">I", zlib.crc32(raw))
        elif self._name == "zstd":
            raw = codecs.zstd(raw, self._level or codecs.ZSTD_LEVEL)
        return b"".join([_encode("long", records), _encode("long", len(raw)), raw, self._marker])

    def unpack(self, data: bytes) -> bytes:
        block = io.BytesIO(data)
        fastavro.schemaless_reader(block, "long")
        body: Any = fastavro.schemaless_reader(block, "bytes")
        if self._name == "snappy":
            return bytes(cramjam.snappy.decompress_raw(body[:-4]))
        unpack = {"deflate": codecs.inflate, "zstd": codecs.unzstd}.get(self._name or "", bytes)
        return unpack(body)


class GivenAvro(RowFormat):
    extension, content_type = ".avro", "application/avro"
    separator = terminator = b""

    def __init__(self, settings: Settings) -> None:
        self._type, schema = read_schema(settings.schema)
        schema = schema or to_avro(self._type)
        super().__init__(settings, schema, _Blocks(schema, settings))
        self._parsed: Any = fastavro.parse_schema(schema)

    def encode(self, records: list[Any], counts: Counter[str]) -> tuple[list[bytes], Faults]:
        return self._rows(*Converter(counts, self.settings.max_nesting).records(records, self._type))

    def encode_table(self, table: pa.StructArray, counts: Counter[str]) -> tuple[list[bytes], Faults]:
        return self._rows(*Converter(counts, self.settings.max_nesting).table(table, self._type))

    def split(self, raw: bytes, chunk: Chunk, columns: Columns) -> list[bytes]:
        rows, ends = io.BytesIO(raw), [0]
        nothing = {"type": "record", "name": self._parsed["name"], "fields": []}
        for _ in range(chunk.records):
            fastavro.schemaless_reader(rows, self._parsed, nothing)
            ends.append(rows.tell())
        return [raw[start:end] for start, end in pairwise(ends)]

    def _rows(self, array: pa.StructArray, faults: Faults) -> tuple[list[bytes], Faults]:
        return encode_rows(array, self._type).to_numpy(zero_copy_only=False).tolist(), faults


class InferredAvro(TableFormat):
    extension, content_type = GivenAvro.extension, GivenAvro.content_type
    legal_names = True

    def write_batches(self, type: Type, batches: Iterator[pa.StructArray], write: Write) -> None:
        blocks = _Blocks(to_avro(type), self.settings)
        write(blocks.start)
        for array in batches:
            rows = encode_rows(array, type)
            ends = np.frombuffer(rows.buffers()[1], np.int32, len(rows) + 1, 4 * rows.offset).tolist()
            step = max(1, CHUNK_BYTES * len(rows) // max(ends[-1], 1))
            for start in range(0, len(rows), step):
                stop = min(start + step, len(rows))
                write(blocks.pack(rows.buffers()[2][ends[start] : ends[stop]].to_pybytes(), stop - start))


def _encode(schema: Any, value: Any) -> bytes:
    out = io.BytesIO()
    fastavro.schemaless_writer(out, schema, value)
    return out.getvalue()
