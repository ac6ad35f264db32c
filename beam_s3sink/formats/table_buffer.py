"""Gathering records in Arrow, until they make the chunks of a table format."""

import functools
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import count
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from ..chunks import CHUNK_BYTES, Chunk
from ..columns import from_lines
from ..columns.convert import Converter
from ..columns.gather import Gatherer
from ..columns.schemas import table_type
from ..columns.values import to_values
from ..lines import Lines
from ..policy import MAX_HELD_BYTES
from ..records import Faults, without
from ..template.prefix import Column
from .base import BUFFER_BYTES, TOO_LARGE, Buffer, Job, QuickWay
from .table_chunks import RECORDS, RUN_BYTES, TABLE, joined

if TYPE_CHECKING:
    from .tables import TableFormat


class TableBuffer(Buffer):
    """Converts records in arrival order, while they are in the CPU's cache, and partitions in Arrow."""

    def __init__(self, format: "TableFormat", counts: Counter[str]) -> None:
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
        return self._add(RECORDS, array, faults, prefixes)

    def add_table(self, table: pa.StructArray, prefixes: list[str]) -> Faults:
        type = self._format.given or table_type([table.type], self._format.legal_names, rename=False)
        if type is None or (not self._format.given and type.depth > self._format.settings.max_nesting + 1):
            return self.add(to_values(table, self._counts), prefixes)
        origin = RECORDS if self._format.given else TABLE
        return self._add(origin, *self._converter.table(table, type), prefixes)

    def quick_way(self, lines: Lines) -> QuickWay | None:
        def add(parsed: pa.Array, column: Column, prefixes: list[str]) -> bool:
            return from_lines.is_exact(parsed, column) and not self._add(RECORDS, parsed, {}, prefixes)

        if self._gathered is None or (paths := from_lines.paths_to_check(self._gathered)) is None:
            return None
        return QuickWay(functools.partial(from_lines.parse, lines, self._gathered), paths, add)

    def jobs(self, everything: bool) -> Iterator[Job]:
        enough = min(max(len(self._ids) * CHUNK_BYTES, RUN_BYTES), BUFFER_BYTES // 2)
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
            step = max(1, RUN_BYTES * len(array) // max(array.nbytes, 1))
            end = 0
            for prefix, records in zip(prefixes, np.bincount(ids).tolist(), strict=False):
                first, end = end, end + records
                for start in range(first, end, step):
                    chunks.append((prefix, self._format.packer.pack(origin, array[start : min(start + step, end)])))
        return chunks


def _unified(parts: list[tuple[str, pa.Array, np.ndarray]]) -> Iterator[tuple[str, pa.Array, np.ndarray]]:
    """Joins neighbouring arrays whose types differ at most by fields that one of them lacks."""
    origins, arrays, ids = zip(*parts, strict=True)
    whole = None
    if len(set(origins)) == 1 and all(array.type == arrays[0].type for array in arrays):
        whole = joined(list(arrays))
    elif set(origins) == {RECORDS}:
        whole = Gatherer.join(arrays)
    if whole is not None:
        yield origins[0], whole, np.concatenate(ids)
    else:
        yield from _unified(parts[: len(parts) // 2])
        yield from _unified(parts[len(parts) // 2 :])
