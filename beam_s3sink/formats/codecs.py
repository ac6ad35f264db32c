"""Compression whose pieces, made apart, join into one valid file."""

import struct
import threading
import zlib
from collections.abc import Sequence

import zstandard
from zlib_ng import zlib_ng

from ..chunks import Chunk

ZSTD_LEVEL = 3
_QUICK_LEVEL, _SURE_LEVEL = 5, 7
_SAMPLE_BYTES = 32 * 1024

_per_thread = threading.local()


class Codec:
    """No compression."""

    suffix = content_type = ""
    compresses = False
    start = b""

    def pack(self, raw: bytes, records: int) -> bytes:
        return raw

    def unpack(self, data: bytes) -> bytes:
        return data

    def checksum(self, raw: bytes) -> int:
        return 0

    def end(self, pieces: Sequence[Chunk]) -> bytes:
        return b""


class Gzip(Codec):
    """One gzip member, since some readers silently stop after the first."""

    suffix, content_type, compresses = ".gz", "application/gzip", True
    start = b"\x1f\x8b\x08" + bytes(6) + b"\xff"  # no time in it, so that a retry sends the same bytes

    def __init__(self, level: int | None) -> None:
        self._level = level

    def pack(self, raw: bytes, records: int) -> bytes:
        # A sync flush ends on a byte boundary and leaves the stream open for the next piece.
        return deflate(raw, self._level, zlib_ng.Z_SYNC_FLUSH)

    def unpack(self, data: bytes) -> bytes:
        return inflate(data)

    def checksum(self, raw: bytes) -> int:
        return zlib_ng.crc32(raw)

    def end(self, pieces: Sequence[Chunk]) -> bytes:
        crc = 0
        for piece in pieces:
            crc = zlib_ng.crc32_combine(crc, piece.crc, piece.raw_size)
        last_block = b"\x03\x00"
        return last_block + struct.pack("<II", crc, sum(piece.raw_size for piece in pieces) % 2**32)


class Zstd(Codec):
    """One frame for each piece."""

    suffix, content_type, compresses = ".zst", "application/zstd", True

    def __init__(self, level: int | None) -> None:
        self._level = level or ZSTD_LEVEL

    def pack(self, raw: bytes, records: int) -> bytes:
        return zstd(raw, self._level)

    def unpack(self, data: bytes) -> bytes:
        return unzstd(data)


def deflate(raw: bytes, level: int | None, ending: int = zlib_ng.Z_FINISH) -> bytes:
    compressor = zlib_ng.compressobj(level or _level_for(raw), zlib_ng.DEFLATED, -15)
    return compressor.compress(raw) + compressor.flush(ending)


def _level_for(raw: bytes) -> int:
    """The quicker of two levels that is as small as gzip -6.

    zlib-ng's level 7 is on all data. Its level 5 is twice as quick, but half as large again on some.
    """
    if len(raw) < 8 * _SAMPLE_BYTES:
        return _SURE_LEVEL
    sample = memoryview(raw)[len(raw) // 2 :][:_SAMPLE_BYTES]
    as_small = len(zlib_ng.compress(sample, _QUICK_LEVEL)) <= len(zlib.compress(sample, 6))
    return _QUICK_LEVEL if as_small else _SURE_LEVEL


def inflate(data: bytes) -> bytes:
    return zlib_ng.decompressobj(-15).decompress(data)


def zstd(raw: bytes, level: int = 1) -> bytes:
    """At its default level, this is how data waits for its final encoding."""
    made = vars(_per_thread)  # making a compressor costs more than compressing a small chunk
    if str(level) not in made:
        made[str(level)] = zstandard.ZstdCompressor(level, write_checksum=True)
    # The result keeps its worst-case allocation unless it is copied.
    return bytes(memoryview(made[str(level)].compress(raw)))


def unzstd(data: bytes) -> bytes:
    made = vars(_per_thread)
    if "reader" not in made:
        made["reader"] = zstandard.ZstdDecompressor()
    return bytes(made["reader"].decompress(data))
