"""From stored bytes to the files inside: magic bytes decide the compression."""

import bz2
import io
import lzma
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

from zlib_ng import gzip_ng, zlib_ng

from ..errors import SourceError
from . import BLOCK_BYTES

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

DAMAGE: tuple[Any, ...] = (
    OSError,
    EOFError,
    zlib.error,
    zlib_ng.error,
    zstd.ZstdError,
    lzma.LZMAError,
    zipfile.BadZipFile,
)

# All of these read every member or frame, and raise if the data is cut off.
_STREAMS: dict[bytes, Any] = {
    b"\x1f\x8b": gzip_ng.open,
    b"\x28\xb5\x2f\xfd": zstd.open,
    b"\xfd7zXZ": lzma.open,
    **{b"BZh%d1AY&SY" % level: bz2.open for level in range(1, 10)},
}
_MOST_LAYERS = 4


def members(stream: Any, name: str = "", layers: int = 0) -> Iterator[tuple[str, Any]]:
    """Yields each file in a buffered stream, with its name if it is in a zip archive."""
    head = stream.peek(16)[:16]
    opener = next((opener for magic, opener in _STREAMS.items() if head.startswith(magic)), None)
    if not opener and not head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        yield name, stream
    elif layers == _MOST_LAYERS:
        raise SourceError(f"it is compressed more than {_MOST_LAYERS} times over")
    elif opener:
        yield from members(io.BufferedReader(_Whole(opener(stream, "rb")), BLOCK_BYTES), name, layers + 1)
    else:
        with on_disk(stream) as file, zipfile.ZipFile(file) as archive:
            for entry in archive.infolist():
                if not entry.is_dir() and not _is_finder_litter(entry.filename):
                    yield from members(_open_entry(archive, entry), entry.filename, layers + 1)


@contextmanager
def on_disk(stream: Any) -> Iterator[IO[bytes]]:
    """A stream that can seek, for the formats whose index is at the end."""
    if stream.seekable():
        yield stream
    else:
        with tempfile.TemporaryFile() as file:
            shutil.copyfileobj(stream, file, BLOCK_BYTES)
            file.seek(0)
            yield file


class _Whole(io.RawIOBase):
    """Passes on whatever a decompressor has ready, and cannot seek, which would decompress again."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return int(self._stream.readinto1(buffer))


def _open_entry(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> Any:
    try:
        return io.BufferedReader(_Whole(archive.open(entry)), BLOCK_BYTES)
    except (RuntimeError, NotImplementedError) as error:  # a password, or a method that Python lacks
        raise SourceError(f"{entry.filename} cannot be opened: {error}") from None


def _is_finder_litter(name: str) -> bool:
    return name.startswith("__MACOSX/") or name.rpartition("/")[2] == ".DS_Store"
