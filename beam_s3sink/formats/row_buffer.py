"""Gathering encoded rows by prefix, until they make the chunks of a row format."""

import functools
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from ..chunks import CHUNK_BYTES, Chunk
from ..lines import Lines
from ..policy import MAX_HELD_BYTES
from ..records import Faults, without
from ..template.prefix import Column
from .base import BUFFER_BYTES, TOO_LARGE, Buffer, Job, QuickWay
from .unchanged import may_stay_unchanged

if TYPE_CHECKING:
    import pyarrow as pa

    from .rows import RowFormat

# Each piece starts with no history to refer to, so pieces under this size compress noticeably worse.
_SMALLEST_FINAL_BYTES = CHUNK_BYTES // 2
_BYTES_FOR_EACH_PIECE = 100  # what Python spends on keeping one


@dataclass(slots=True)
class _Group:
    prefix: str
    pieces: list[bytes] = field(default_factory=list)
    records: int = 0
    size: int = 0
    full: "_Group | None" = None  # its first pieces, once they are enough for a chunk

    def take_full(self) -> "_Group | None":
        """Gives up a chunk's worth, but only once the rest could make a chunk of its own."""
        full = self.full = self.full or replace(self, pieces=self.pieces.copy())
        if self.size - full.size < _SMALLEST_FINAL_BYTES * 1.1:
            return None
        del self.pieces[: len(full.pieces)]
        self.records, self.size, self.full = self.records - full.records, self.size - full.size, None
        return full


class RowBuffer(Buffer):
    def __init__(self, format: "RowFormat", counts: Counter[str]) -> None:
        self._format, self._counts = format, counts
        self._policy = format.settings.policy()
        self._groups: dict[str, _Group] = {}
        self._ready: list[_Group] = []
        self._size = 0

    def add(self, records: list[Any], prefixes: list[str]) -> Faults:
        return self._add(*self._format.encode(records, self._counts), prefixes)

    def add_table(self, table: "pa.StructArray", prefixes: list[str]) -> Faults:
        return self._add(*self._format.encode_table(table, self._counts), prefixes)

    def quick_way(self, lines: Lines) -> QuickWay | None:
        def add(prepared: bool, column: Column, prefixes: list[str]) -> bool:
            return not self._add(lines.rows, {}, prefixes)

        check = functools.partial(may_stay_unchanged, lines.data, self._format.settings.max_nesting)
        return QuickWay(check, frozenset(), add) if self._format.rows_are_json else None

    def jobs(self, everything: bool) -> Iterator[Job]:
        groups, self._ready = self._ready, []
        if everything or self._size >= BUFFER_BYTES:
            groups += self._groups.values()
            self._groups, self._size = {}, 0
        groups.reverse()
        while groups:
            share, size = [], 0
            while groups and size < CHUNK_BYTES:
                share.append(groups.pop())
                size += share[-1].size
            yield Job(functools.partial(self._pack, share), size)

    def _add(self, rows: list[bytes], faults: Faults, prefixes: list[str]) -> Faults:
        if max(map(len, rows), default=0) > MAX_HELD_BYTES:
            positions = without(list(range(len(prefixes))), faults)
            faults |= {at: TOO_LARGE for at, row in zip(positions, rows, strict=True) if len(row) > MAX_HELD_BYTES}
            rows = [row for row in rows if len(row) <= MAX_HELD_BYTES]
        by_prefix: dict[str, list[bytes]] = defaultdict(list)
        for prefix, row in zip(without(prefixes, faults), rows, strict=True):
            by_prefix[prefix].append(row)
        groups, join, added = self._groups, self._format.separator.join, 0
        for prefix, own in by_prefix.items():
            group = groups.get(prefix) or groups.setdefault(prefix, _Group(prefix))
            piece = join(own)
            size = len(piece) + _BYTES_FOR_EACH_PIECE
            group.pieces.append(piece)
            group.records += len(own)
            group.size += size
            added += size
            if group.size < CHUNK_BYTES:
                continue
            if full := groups.pop(prefix) if group.size >= 2 * CHUNK_BYTES else group.take_full():
                self._ready.append(full)
                self._size -= full.size
        self._size += added
        self.taken_in += added
        return faults

    def _pack(self, groups: list[_Group], counts: Counter[str]) -> list[tuple[str, Chunk]]:
        chunks = []
        for group in groups:
            raw, columns = self._format.arrange(self._format.join(group.pieces), counts)
            # A chunk that is small, or sure to be split, gets its final compression in the roll stage.
            final = len(raw) >= _SMALLEST_FINAL_BYTES and self._policy.fits(group.records, len(raw))
            chunks.append((group.prefix, self._format.chunk(raw, group.records, columns, final)))
        return chunks
