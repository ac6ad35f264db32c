"""The chunks of a table format: Arrow arrays, one element for each record, compressed for the wait."""

from collections.abc import Iterator, Sequence

import pyarrow as pa
from zlib_ng import zlib_ng

from ..chunks import CHUNK_BYTES, Chunk, Load
from ..errors import StoreError
from ..policy import MIB, STATE_VERSION
from . import codecs

# The name of a chunk's one column says where it came from.
RECORDS, TABLE = "records", "table"
Run = tuple[str, pa.Array]
RUN_BYTES = 4 * MIB
_RUN_RECORDS = 2048  # each column has a fixed cost in each run, which wide records must share


class Packer:
    """Makes and opens chunks. They are zstd, since room in runner state is short."""

    def __init__(self, layout: str) -> None:
        self._layout = layout

    def pack(self, origin: str, array: pa.Array) -> Chunk:
        batch = pa.RecordBatch.from_arrays([array], [origin])
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, batch.schema) as writer:
            writer.write_batch(batch)
        raw = sink.getvalue()
        data, crc = self._compress(raw)
        return Chunk(STATE_VERSION, self._layout, len(array), len(raw), len(data), data, crc=crc)

    def cut(self, chunk: Chunk, load: Load, ends: Sequence[int]) -> list[Chunk]:
        """Cuts a chunk into one for each of these numbers of records, counted from its start."""
        [(origin, array)] = self.runs([chunk], load)
        return [self.pack(origin, array[start:end]) for start, end in zip([0, *ends], ends, strict=False)]

    def runs(self, chunks: Sequence[Chunk], load: Load) -> Iterator[Run]:
        """Yields the chunks' arrays, with small neighbours of one type joined."""
        run: list[pa.Array] = []
        run_origin, size, records = "", 0, 0
        for chunk, data in zip(chunks, load(chunks), strict=True):
            batch = pa.ipc.open_stream(self._decompress(chunk, data)).read_next_batch()
            origin, array = batch.schema.names[0], batch.column(0)
            enough = size >= 2 * RUN_BYTES or (size >= CHUNK_BYTES // 2 and records >= _RUN_RECORDS)
            if run and (enough or origin != run_origin or array.type != run[0].type):
                yield run_origin, joined(run)
                run, size, records = [], 0, 0
            run.append(array)
            run_origin, size, records = origin, size + chunk.raw_size, records + chunk.records
        yield run_origin, joined(run)

    def _compress(self, raw: pa.Buffer) -> tuple[bytes, int]:
        return codecs.zstd(raw), 0  # a frame has its own checksum

    def _decompress(self, chunk: Chunk, data: bytes) -> bytes | pa.Buffer:
        return codecs.unzstd(data)


class SpoolPacker(Packer):
    """For a spool, which no later job reads. LZ4 takes half as much room again, and under half the time."""

    def _compress(self, raw: pa.Buffer) -> tuple[bytes, int]:
        data = pa.compress(raw, "lz4_raw", asbytes=True)
        return data, zlib_ng.crc32(data)

    def _decompress(self, chunk: Chunk, data: bytes) -> bytes | pa.Buffer:
        if zlib_ng.crc32(data) != chunk.crc:
            raise StoreError("a chunk was damaged while it waited in the spool")
        return pa.decompress(data, chunk.raw_size, "lz4_raw")


def joined(arrays: list[pa.Array]) -> pa.Array:
    return arrays[0] if len(arrays) == 1 else pa.concat_arrays(arrays)
