"""Where chunks wait for their object: in the elements themselves, in a private spool, or in a store."""

import atexit
import dataclasses
import os
import shutil
import tempfile
import uuid
from collections import Counter
from collections.abc import Iterable, Iterator

import msgspec

from ..chunks import Chunk, Staged
from ..errors import ConfigError, StoreError
from ..settings import FOLDER, Settings
from ..threads import ordered_map
from .folder import Folder
from .store import Store, open_store

_SMALLEST_STAGED_BYTES = 4096
_SPOOL_BUFFER_BYTES = 64 * 1024


@dataclasses.dataclass(frozen=True)
class Staging:
    """Keeps chunk data in immutable files with unique names, so that only references travel.

    With no location, chunks keep their data. A private location is a local spool, whose files are
    removed once their chunks are written. Any other is never cleaned, since a write may be replayed.
    """

    settings: Settings
    location: str = ""
    private: bool = False

    @classmethod
    def choose(cls, settings: Settings, local: bool) -> "Staging":
        location = (settings.staging_location or "").removeprefix(FOLDER)
        if location.startswith("s3://"):
            return cls(settings, location.rstrip("/"))
        if not local:
            return cls(settings, location and os.path.abspath(location))
        try:
            if location:
                os.makedirs(location, exist_ok=True)
            spool = tempfile.mkdtemp(prefix="beam-s3sink-", dir=location or None)
        except OSError as error:
            raise ConfigError(f"staging_location {location!r} cannot be used: {error.strerror}") from None
        atexit.register(shutil.rmtree, os.path.abspath(spool), ignore_errors=True)
        return cls(settings, os.path.abspath(spool), private=True)

    def keep(self, chunks: list[Chunk]) -> list[Chunk]:
        """Moves the data of new chunks into one file."""
        size = sum(chunk.size for chunk in chunks)
        if not self.location or not chunks or (size < _SMALLEST_STAGED_BYTES and not self.private):
            return chunks
        location = f"{self.location}/{uuid.uuid4().hex}.chunks"
        pieces = [chunk.data for chunk in chunks if isinstance(chunk.data, bytes)]
        if self.private:
            try:
                with open(location, "wb", _SPOOL_BUFFER_BYTES) as file:
                    file.writelines(pieces)
            except OSError as error:
                raise StoreError(
                    f"could not spool to {self.location}: {error.strerror}; set staging_location to another folder"
                ) from error
        else:
            store, key = self._open(location)
            store.put(key, lambda write: write(b"".join(pieces)), size, "application/octet-stream")
        kept, offset = [], 0
        for chunk in chunks:
            kept.append(msgspec.structs.replace(chunk, data=Staged(location, offset, size, len(chunks))))
            offset += chunk.size
        return kept

    def load(self, chunks: Iterable[Chunk]) -> Iterator[bytes]:
        """Yields the data of each chunk."""
        remote = self.location.startswith("s3://")
        return ordered_map(self._load, chunks, 4) if remote else map(self._load, chunks)

    def release(self, chunks: Iterable[Chunk]) -> None:
        """Removes spool files whose chunks are all done with. Call it when no retry can need them."""
        if not self.private:
            return
        places = [chunk.data for chunk in chunks if isinstance(chunk.data, Staged)]
        done = Counter((place.location, place.file_size + place.file_chunks) for place in places)
        for (location, finished_size), count in done.items():
            # A byte appended for each chunk is a count that holds across worker processes.
            with open(location, "ab", buffering=0) as file:
                file.write(bytes(count))
                if file.tell() == finished_size:
                    os.unlink(location)

    def _load(self, chunk: Chunk) -> bytes:
        if isinstance(chunk.data, bytes):
            return chunk.data
        store, key = self._open(chunk.data.location)
        data = store.get(key, chunk.data.offset, chunk.size) if chunk.size else b""
        if len(data) != chunk.size:
            raise StoreError(f"staged file {chunk.data.location} is cut short")
        return data

    def _open(self, location: str) -> tuple[Store, str]:
        if not location.startswith("s3://"):
            return Folder(os.path.dirname(location)), os.path.basename(location)
        bucket, _, key = location.removeprefix("s3://").partition("/")
        same = ("connection", "algorithm", "key_id", "bucket_key", "expected_bucket_owner")
        return open_store(Settings(bucket, **{name: getattr(self.settings, name) for name in same})), key
