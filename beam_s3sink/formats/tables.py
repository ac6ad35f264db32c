"""Formats that encode when the object is written, since only then are its columns known."""

import functools
import os
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa

from ..chunks import Chunk, Load, Write
from ..columns.convert import Converter
from ..columns.inference import Shape
from ..columns.schemas import read_schema, table_type
from ..columns.types import Type
from ..columns.values import to_values
from ..settings import Settings
from .base import Buffer, Format
from .table_buffer import TableBuffer
from .table_chunks import RECORDS, RUN_BYTES, TABLE, Packer, Run, SpoolPacker

_MOST_CELLS = 2_000_000  # converted at once, so that wide and sparse records cannot swell without bound


@functools.cache
def _encoders(process: int) -> ThreadPoolExecutor:
    """Always the same few threads, since allocators keep memory for each thread that has used some."""
    return ThreadPoolExecutor(min(os.cpu_count() or 1, 3), "beam-s3sink-encoder")


class TableFormat(Format):
    legal_names = False

    def __init__(self, settings: Settings, spooled: bool) -> None:
        self.given = None if settings.schema is None else read_schema(settings.schema)[0]
        super().__init__(settings, self.given and str(self.given.arrow))
        self.packer = (SpoolPacker if spooled else Packer)(self.layout)

    @abstractmethod
    def write_batches(self, type: Type, batches: Iterator[pa.StructArray], write: Write) -> None: ...

    def buffer(self, counts: Counter[str]) -> Buffer:
        return TableBuffer(self, counts)

    def write(self, chunks: Sequence[Chunk], load: Load, write: Write) -> None:
        _encoders(os.getpid()).submit(self._encode, chunks, load, write).result()

    def _encode(self, chunks: Sequence[Chunk], load: Load, write: Write) -> None:
        raw_size = sum(chunk.raw_size for chunk in chunks)
        runs: Callable[[], Iterable[Run]] = functools.partial(self.packer.runs, chunks, load)
        if self.writer_bytes(chunks) == raw_size:
            runs = list(runs()).__iter__  # the writer will hold them all anyway, so they are unpacked once
        type = self.given or self._infer(runs)
        self.write_batches(type, self._batches(runs(), type), write)
        if raw_size > RUN_BYTES:
            del runs
            pa.default_memory_pool().release_unused()

    def _infer(self, runs: Callable[[], Iterable[Run]]) -> Type:
        shape = Shape()
        tables: dict[pa.StructType, None] = {}
        for origin, array in runs():
            if origin == TABLE:
                tables[array.type] = None
            else:
                shape.add_array(array)
        if not shape.kinds and (type := table_type(list(tables), self.legal_names)):
            return type
        for origin, array in runs() if tables else ():
            if origin == TABLE:  # tables whose types clash are inferred like any other records
                shape.add_values(to_values(array))
        return shape.resolve(self.legal_names)

    def _batches(self, runs: Iterable[Run], type: Type) -> Iterator[pa.StructArray]:
        step = max(1, _MOST_CELLS // type.columns)
        for origin, array in runs:
            for start in range(0, len(array), step):
                piece = array[start : start + step]
                yield piece if self.given else Converter.for_writer(origin == RECORDS).whole(piece, type)
