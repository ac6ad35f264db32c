"""Formats whose object is a header, one row of bytes for each record, and a footer.

Their chunks are compressed as they will be stored, so an object's size is known to the byte.
"""

import functools
from abc import abstractmethod
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from ..chunks import CHUNK_BYTES, Chunk, Load, Write
from ..lines import Lines
from ..policy import MAX_HELD_BYTES, STATE_VERSION
from ..records import Faults, without
from ..settings import Settings
from ..template.prefix import Column
from . import codecs
from .base import BUFFER_BYTES, TOO_LARGE, Buffer, Format, Job, QuickWay
from .unchanged import may_stay_unchanged

if TYPE_CHECKING:
    import pyarrow as pa

Columns = tuple[str, ...]

# Each piece starts with no history to refer to, so pieces under this size compress noticeably worse.
_SMALLEST_FINAL_BYTES = CHUNK_BYTES // 2
_BYTES_FOR_EACH_PIECE = 100  # what Python spends on keeping one


class RowFormat(Format):
    separator = terminator = b"\n"
    footer = b""
    rows_are_json = False

    def __init__(self, settings: Settings, schema: object = None, codec: codecs.Codec | None = None) -> None:
        super().__init__(settings, schema)
        level = settings.compression_level
        by_name = {"gzip": codecs.Gzip(level), "zstd": codecs.Zstd(level)}
        self.codec = codec or by_name.get(settings.compression or "", codecs.Codec())
        self.extension = (f".{settings.extension}" if settings.extension else self.extension) + self.codec.suffix
        self.content_type = self.codec.content_type or self.content_type
        self._between = self._pieces(b"" if self.terminator else self.separator)
        self.gap = sum(piece.size for piece in self._between)
        self.overhead = functools.lru_cache(8)(self._overhead)

    @abstractmethod
    def encode(self, records: list[Any], counts: Counter[str]) -> tuple[list[bytes], Faults]:
        """Returns a row for each good record, and the faults of the rest."""

    def encode_table(self, table: "pa.StructArray", counts: Counter[str]) -> tuple[list[bytes], Faults]:
        from ..columns.values import to_values

        return self.encode(to_values(table, counts), counts)

    def arrange(self, raw: bytes, counts: Counter[str]) -> tuple[bytes, Columns]:
        """A last step over the rows of a whole chunk, for a format that needs their columns."""
        return raw, ()

    def split(self, raw: bytes, chunk: Chunk, columns: Columns) -> list[bytes]:
        """The rows of a chunk, as an object with these columns holds them."""
        return raw.removesuffix(self.terminator).split(self.separator)

    def header(self, columns: Columns) -> bytes:
        return b""

    def buffer(self, counts: Counter[str]) -> Buffer:
        return _RowBuffer(self, counts)

    def join(self, rows: list[bytes]) -> bytes:
        return self.separator.join([*rows, b""] if self.terminator else rows)

    def chunk(self, raw: bytes, records: int, columns: Columns = (), final: bool = True) -> Chunk:
        data = self.codec.pack(raw, records) if final else codecs.zstd(raw)
        crc = self.codec.checksum(raw) if final else 0
        return Chunk(STATE_VERSION, self.layout, records, len(raw), len(data), data, final, crc, columns)

    def rows(self, chunk: Chunk, data: bytes, columns: Columns) -> list[bytes]:
        return self.split(self._raw(chunk, data), chunk, columns)

    def rejoin(self, chunks: Sequence[Chunk], data: Iterator[bytes]) -> bytes:
        """The raw bytes of several chunks as one."""
        return (b"" if self.terminator else self.separator).join(map(self._raw, chunks, data))

    def write(self, chunks: Sequence[Chunk], load: Load, write: Write) -> None:
        pieces = self._pieces(self.header(chunks[0].columns))
        for index, chunk in enumerate(chunks):
            pieces += [*self._between, chunk] if index else [chunk]
        pieces += self._pieces(self.footer)
        write(self.codec.start)
        for data in load(pieces):
            write(data)
        write(self.codec.end(pieces))

    def _raw(self, chunk: Chunk, data: bytes) -> bytes:
        return self.codec.unpack(data) if chunk.final else codecs.unzstd(data)

    def _pieces(self, raw: bytes) -> list[Chunk]:
        return [self.chunk(raw, 0)] if raw else []

    def _overhead(self, columns: Columns) -> int:
        """The stored size of an object, less the size and the gap of each chunk."""
        fixed = self._pieces(self.header(columns)) + self._pieces(self.footer)
        return len(self.codec.start) + sum(piece.size for piece in fixed) + len(self.codec.end([])) - self.gap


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


class _RowBuffer(Buffer):
    def __init__(self, format: RowFormat, counts: Counter[str]) -> None:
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
