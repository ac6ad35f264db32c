"""Formats whose object is a header, one row of bytes for each record, and a footer.

Their chunks are compressed as they will be stored, so an object's size is known to the byte.
"""

import functools
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from ..chunks import Chunk, Load, Write
from ..policy import STATE_VERSION
from ..records import Faults
from ..settings import Settings
from . import codecs
from .base import Buffer, Format
from .row_buffer import RowBuffer

if TYPE_CHECKING:
    import pyarrow as pa

Columns = tuple[str, ...]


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
        return RowBuffer(self, counts)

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
