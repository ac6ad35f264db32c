"""Formats that encode when the object is written, since only then are its columns known.

Their chunks are Arrow arrays, one element for each record, compressed for the wait.
"""

import functools
import os
import threading
from abc import abstractmethod
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count
from typing import Any

import numpy as np
import pyarrow as pa

from ..chunks import CHUNK_BYTES, Chunk, Load, Write
from ..columns import from_lines
from ..columns.convert import Converter
from ..columns.gather import Gatherer
from ..columns.inference import Shape
from ..columns.schemas import read_schema, table_type
from ..columns.types import Type
from ..columns.values import to_values
from ..lines import Lines
from ..policy import MAX_HELD_BYTES, MIB, STATE_VERSION
from ..records import Faults, without
from ..settings import Settings
from ..template.fields import Path
from ..template.prefix import Column
from . import codecs
from .base import BUFFER_BYTES, TOO_LARGE, Buffer, Format, Job

# The name of a chunk's one column says where it came from.
_RECORDS, _TABLE = "records", "table"
_Run = tuple[str, pa.Array]
_RUN_BYTES = 4 * MIB
_RUN_RECORDS = 2048  # each column has a fixed cost in each run, which wide records must share
_MOST_CELLS = 2_000_000  # converted at once, so that wide and sparse records cannot swell without bound
_ENCODERS = threading.Semaphore(min(os.cpu_count() or 1, 3))


class TableFormat(Format):
    legal_names = False

    def __init__(self, settings: Settings) -> None:
        self.given = None if settings.schema is None else read_schema(settings.schema)[0]
        super().__init__(settings, self.given and str(self.given.arrow))

    @abstractmethod
    def write_batches(self, type: Type, batches: Iterator[pa.StructArray], write: Write) -> None: ...

    def buffer(self, counts: Counter[str]) -> Buffer:
        return _TableBuffer(self, counts)

    def write(self, chunks: Sequence[Chunk], load: Load, write: Write) -> None:
        with _ENCODERS:
            runs: Callable[[], Iterable[_Run]] = functools.partial(_runs, chunks, load)
            if self.writer_bytes(chunks) == sum(chunk.raw_size for chunk in chunks):
                runs = list(runs()).__iter__  # the writer will hold them all anyway, so they are unpacked once
            type = self.given or self._infer(runs)
            self.write_batches(type, self._batches(runs(), type), write)
        if sum(chunk.raw_size for chunk in chunks) > _RUN_BYTES:
            del runs
            pa.default_memory_pool().release_unused()  # or each thread would keep its own for later

    def chunk(self, origin: str, array: pa.Array) -> Chunk:
        batch = pa.RecordBatch.from_arrays([array], [origin])
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, batch.schema) as writer:
            writer.write_batch(batch)
        raw = sink.getvalue()
        data = codecs.zstd(raw)
        return Chunk(STATE_VERSION, self.layout, len(array), len(raw), len(data), data)

    def cut(self, data: bytes, ends: Sequence[int]) -> list[Chunk]:
        """Cuts a chunk into one for each of these numbers of records, counted from its start."""
        origin, array = _open(data)
        return [self.chunk(origin, array[start:end]) for start, end in zip([0, *ends], ends, strict=False)]

    def _infer(self, runs: Callable[[], Iterable[_Run]]) -> Type:
        shape = Shape()
        tables: dict[pa.StructType, None] = {}
        for origin, array in runs():
            if origin == _TABLE:
                tables[array.type] = None
            else:
                shape.add_array(array)
        if not shape.kinds and (type := table_type(list(tables), self.legal_names)):
            return type
        for origin, array in runs() if tables else ():
            if origin == _TABLE:  # tables whose types clash are inferred like any other records
                shape.add_values(to_values(array))
        return shape.resolve(self.legal_names)

    def _batches(self, runs: Iterable[_Run], type: Type) -> Iterator[pa.StructArray]:
        step = max(1, _MOST_CELLS // type.columns)
        for origin, array in runs:
            for start in range(0, len(array), step):
                piece = array[start : start + step]
                yield piece if self.given else Converter.for_writer(origin == _RECORDS).whole(piece, type)


def _open(data: bytes) -> tuple[str, pa.Array]:
    batch = pa.ipc.open_stream(codecs.unzstd(data)).read_next_batch()
    return batch.schema.names[0], batch.column(0)


def _runs(chunks: Sequence[Chunk], load: Load) -> Iterator[_Run]:
    """Yields the chunks' arrays, with small neighbours of one type joined."""
    run: list[pa.Array] = []
    run_origin, size, records = "", 0, 0
    for chunk, data in zip(chunks, load(chunks), strict=True):
        origin, array = _open(data)
        enough = size >= 2 * _RUN_BYTES or (size >= CHUNK_BYTES // 2 and records >= _RUN_RECORDS)
        if run and (enough or origin != run_origin or array.type != run[0].type):
            yield run_origin, _joined(run)
            run, size, records = [], 0, 0
        run.append(array)
        run_origin, size, records = origin, size + chunk.raw_size, records + chunk.records
    yield run_origin, _joined(run)


def _joined(arrays: list[pa.Array]) -> pa.Array:
    return arrays[0] if len(arrays) == 1 else pa.concat_arrays(arrays)


class _TableBuffer(Buffer):
    """Converts records in arrival order, while they are in the CPU's cache, and partitions in Arrow."""

    def __init__(self, format: TableFormat, counts: Counter[str]) -> None:
        self._format, self._counts = format, counts
        self._converter = Converter(counts, format.settings.max_nesting)
        self._gatherer = Gatherer(format.settings.max_nesting)
        self._gathered: pa.DataType | None = None  # the type that the last records had
        self._reset()

    def add(self, records: list[Any], prefixes: list[str]) -> Faults:
        if self._format.given:
            array, faults = self._converter.records(records, self._format.given)
        else:
            array, faults = self._gatherer.gather(records, max(len(self._ids), len(set(prefixes))))
            self._gathered = array.type
        return self._add(_RECORDS, array, faults, prefixes)

    def add_table(self, table: pa.StructArray, prefixes: list[str]) -> Faults:
        type = self._format.given or table_type([table.type], self._format.legal_names, rename=False)
        if type is None or (not self._format.given and type.depth > self._format.settings.max_nesting + 1):
            return self.add(to_values(table, self._counts), prefixes)
        origin = _RECORDS if self._format.given else _TABLE
        return self._add(origin, *self._converter.table(table, type), prefixes)

    def line_paths(self) -> frozenset[Path] | None:
        return None if self._gathered is None else from_lines.paths_to_check(self._gathered)

    def add_lines(self, lines: Lines, column: Column, prefixes: list[str]) -> bool:
        array = from_lines.read(lines, column, self._gathered)
        return array is not None and not self._add(_RECORDS, array, {}, prefixes)

    def jobs(self, everything: bool) -> Iterator[Job]:
        enough = min(max(len(self._ids) * CHUNK_BYTES, _RUN_BYTES), BUFFER_BYTES // 2)
        if self._parts and (everything or self._size >= enough):
            job = Job(functools.partial(self._pack, self._parts, list(self._ids)), 2 * self._size)
            self._reset()
            yield job

    def _reset(self) -> None:
        self._parts: list[tuple[str, pa.Array, np.ndarray]] = []
        self._ids: dict[str, int] = defaultdict(count().__next__)
        self._size = 0

    def _add(self, origin: str, array: pa.Array, faults: Faults, prefixes: list[str]) -> Faults:
        size = array.nbytes
        if size > MAX_HELD_BYTES:
            small = [array[row : row + 1].nbytes <= MAX_HELD_BYTES for row in range(len(array))]
            positions = without(list(range(len(prefixes))), faults)
            faults |= {at: TOO_LARGE for at, fits in zip(positions, small, strict=True) if not fits}
            array = array.filter(small)
        if len(array):
            ids = np.fromiter(map(self._ids.__getitem__, without(prefixes, faults)), np.int32, len(array))
            self._parts.append((origin, array, ids))
        self._size += size + 4 * len(array)
        self.taken_in += size
        return faults

    def _pack(
        self, parts: list[tuple[str, pa.Array, np.ndarray]], prefixes: list[str], counts: Counter[str]
    ) -> list[tuple[str, Chunk]]:
        chunks = []
        for origin, array, ids in _unified(parts):
            if len(prefixes) > 1:
                array = array.take(np.argsort(ids.astype(np.min_scalar_type(len(prefixes))), kind="stable"))
            step = max(1, _RUN_BYTES * len(array) // max(array.nbytes, 1))
            end = 0
            for prefix, records in zip(prefixes, np.bincount(ids).tolist(), strict=False):
                first, end = end, end + records
                for start in range(first, end, step):
                    chunks.append((prefix, self._format.chunk(origin, array[start : min(start + step, end)])))
        return chunks


def _unified(parts: list[tuple[str, pa.Array, np.ndarray]]) -> Iterator[tuple[str, pa.Array, np.ndarray]]:
    """Joins neighbouring arrays whose types differ at most by fields that one of them lacks."""
    origins, arrays, ids = zip(*parts, strict=True)
    joined = None
    if len(set(origins)) == 1 and all(array.type == arrays[0].type for array in arrays):
        joined = _joined(list(arrays))
    elif set(origins) == {_RECORDS}:
        joined = Gatherer.join(arrays)
    if joined is not None:
        yield origins[0], joined, np.concatenate(ids)
    else:
        yield from _unified(parts[: len(parts) // 2])
        yield from _unified(parts[len(parts) // 2 :])
