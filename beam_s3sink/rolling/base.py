"""What every open object does: keeps chunks, and seals them under a new key."""

import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Protocol

from ..chunks import Chunk, Sealed
from ..formats.base import Format
from ..policy import STATE_VERSION, Policy, Summary
from ..storage.staging import Staging


class Bag(Protocol):
    """Chunks in a list or in runner state."""

    def add(self, chunk: Chunk) -> None: ...
    def read(self) -> Iterable[Chunk]: ...
    def clear(self) -> None: ...


class ListBag(list[Chunk]):
    add = list.append

    def read(self) -> list[Chunk]:
        return self


class OpenObject(ABC):
    """The object that is open under one prefix and shard.

    What it seals gathers in `sealed`, and the chunks that it replaced with others in `spent`.
    """

    def __init__(
        self,
        prefix: str,
        format: Format,
        policy: Policy,
        staging: Staging,
        summary: Summary,
        kept: Bag,
        loose: Bag,
    ) -> None:
        self._prefix, self._format, self._policy, self._staging = prefix, format, policy, staging
        self.summary, self._kept, self._loose = summary, kept, loose
        self.sealed: list[Sealed] = []
        self.spent: list[Chunk] = []

    def add(self, chunk: Chunk, now: float) -> None:
        self._format.check([chunk])
        if not self.summary.is_open:
            self.summary.opened_at = now
        if not self.summary.loose_records:
            self.summary.loose_since = now
        self.summary.touched_at = now
        self._add(chunk)

    def close(self, reason: str) -> None:
        """Seals everything that is open."""
        if self.summary.records:
            self._seal(reason)

    @abstractmethod
    def _add(self, chunk: Chunk) -> None: ...

    def _keep(self, chunk: Chunk) -> None:
        if isinstance(chunk.data, bytes):
            [chunk] = self._staging.keep([chunk])
        self._kept.add(chunk)
        self.summary.records += chunk.records
        self.summary.raw_size += chunk.raw_size
        self.summary.held_size += chunk.size

    def _take_kept(self) -> list[Chunk]:
        chunks = list(self._kept.read()) if self.summary.records else []
        self._format.check(chunks)
        self._kept.clear()
        summary = self.summary
        summary.records = summary.size = summary.raw_size = summary.held_size = 0
        summary.ragged = False
        return chunks

    def _seal(self, reason: str) -> None:
        self._emit(self._take_kept(), reason)
        # What is left over for the next object has waited since then.
        self.summary.opened_at = self.summary.loose_since

    def _emit(self, chunks: list[Chunk], reason: str) -> None:
        name = f"part-{uuid.uuid4()}-{self.summary.number}{self._format.extension}"
        self.sealed.append(Sealed(STATE_VERSION, f"{self._prefix}/{name}" if self._prefix else name, reason, chunks))
        self.summary.number += 1
