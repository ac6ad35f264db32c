"""Chunks and sealed objects: the values that travel between stages and rest in runner state."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import msgspec

from .errors import S3SinkError
from .policy import MIB, STATE_VERSION, Summary

CHUNK_BYTES = MIB


class Staged(msgspec.Struct, frozen=True, array_like=True):
    """Where a chunk's data lies in a staging file."""

    location: str
    offset: int
    file_size: int
    file_chunks: int


class Chunk(msgspec.Struct, frozen=True, omit_defaults=True):
    """Encoded records of one destination."""

    version: int
    layout: str  # the format, compression and schema that made it
    records: int
    raw_size: int
    size: int
    data: bytes | Staged
    final: bool = False  # whether the data goes into the object as it is
    crc: int = 0  # of the raw bytes, for gzip's trailer; or of a table's data in a spool
    columns: tuple[str, ...] = ()  # the CSV header that its rows follow


class Sealed(msgspec.Struct, frozen=True):
    """An object whose key and content are fixed, so that writing it can be repeated."""

    version: int
    key: str
    closed_by: str
    chunks: list[Chunk]

    @property
    def records(self) -> int:
        return sum(chunk.records for chunk in self.chunks)


Load = Callable[[Iterable[Chunk]], Iterator[bytes]]
"""Yields the data of each chunk, from wherever it is kept."""

Write = Callable[[bytes], object]
"""Takes the next bytes of an object."""

Saved = TypeVar("Saved", Chunk, Sealed, Summary)


class _Versioned(msgspec.Struct):
    version: int


def to_bytes(value: Chunk | Sealed | Summary) -> bytes:
    return msgspec.msgpack.encode(value)


def from_bytes(data: bytes, kind: type[Saved]) -> Saved:
    version = msgspec.msgpack.decode(data, type=_Versioned).version
    if version != STATE_VERSION:
        raise S3SinkError(
            f"saved state has version {version}, but this release reads version {STATE_VERSION}; "
            "restore it with the release that saved it, or a later one"
        )
    return msgspec.msgpack.decode(data, type=kind)
