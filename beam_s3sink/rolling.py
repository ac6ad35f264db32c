"""Filling an open object with chunks, and sealing it where the policy says. No Beam in it."""

import math
import uuid
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Iterable
from itertools import accumulate
from typing import TYPE_CHECKING, Protocol

from .chunks import CHUNK_BYTES, Chunk, Sealed
from .columns import MAX_COLUMNS
from .formats.base import Format
from .formats.rows import RowFormat
from .policy import MAX_HELD_BYTES, MIB, STATE_VERSION, Policy, Summary
from .storage.staging import Staging

if TYPE_CHECKING:
    from .formats.tables import TableFormat


class Bag(Protocol):
    """Chunks in a list or in runner state."""

    def add(self, chunk: Chunk) -> None: ...
    def read(self) -> Iterable[Chunk]: ...
    def clear(self) -> None: ...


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


class OpenRows(OpenObject):
    """An object whose stored size is known to the byte, so it is cut exactly at its limits."""

    _format: RowFormat
    _FULL_ENOUGH = 0.97  # compressing again to fill the rest is not worth it

    def close(self, reason: str) -> None:
        self._settle()
        self._realign()
        super().close(reason)

    def _add(self, chunk: Chunk) -> None:
        summary = self.summary
        self._widen(chunk.columns)
        if chunk.final and chunk.columns == summary.columns:
            self._settle()  # first, so that records keep their order
            if self._policy.fits(summary.records + chunk.records, self._size() + chunk.size + self._format.gap):
                if not summary.is_open:
                    summary.opened_at = summary.touched_at
                self._keep(chunk)
                self._seal_if(self._policy.full(summary.records, self._size()))
                return
        self._loose.add(chunk)
        summary.loose_records += chunk.records
        summary.loose_raw_size += chunk.raw_size
        likely_size = self._size() + summary.loose_raw_size * summary.raw_ratio
        if summary.loose_raw_size >= CHUNK_BYTES or self._policy.full(
            summary.records + summary.loose_records, likely_size
        ):
            self._settle()

    def _size(self) -> int:
        return self.summary.size + self._format.overhead(self.summary.columns)

    def _keep(self, chunk: Chunk) -> None:
        super()._keep(chunk)
        self.summary.size += chunk.size + self._format.gap

    def _widen(self, columns: tuple[str, ...]) -> None:
        summary = self.summary
        if not summary.is_open:
            summary.columns = columns
        elif columns != summary.columns and not set(columns) <= set(summary.columns):
            wider = tuple(sorted({*columns, *summary.columns}))
            if len(wider) > MAX_COLUMNS:
                self.close("size")
            summary.columns = wider if summary.is_open else columns
            summary.ragged = summary.records > 0

    def _settle(self) -> None:
        """Gives the loose chunks their final compression, together."""
        if self.summary.loose_records:
            chunks = list(self._loose.read())
            self._format.check(chunks)
            self._loose.clear()
            self.summary.loose_records = self.summary.loose_raw_size = 0
            self._fill(chunks)

    def _realign(self) -> bool:
        """Rewrites the rows that lack columns which came later. Returns whether there were any."""
        if not self.summary.ragged:
            return False
        self.summary.loose_since = self.summary.opened_at
        for chunk in self._take_kept():
            self._fill([chunk])
        return True

    def _seal_if(self, reason: str | None) -> None:
        # Realigning makes rows longer, and seals by itself at the limit.
        if reason and not self._realign():
            self._seal(reason)

    def _fill(self, chunks: list[Chunk]) -> None:
        summary, format, policy = self.summary, self._format, self._policy
        self.spent += chunks
        if self._fill_whole(chunks):
            return
        loaded = zip(chunks, self._staging.load(chunks), strict=True)
        rows = [row for chunk, data in loaded for row in format.rows(chunk, data, summary.columns)]
        ends = list(accumulate((len(row) + len(format.separator) for row in rows), initial=0))
        start = 0
        while start < len(rows):
            if piece := self._most_that_fit(rows, ends, start):
                self._keep(piece)
                start += piece.records
            reason = policy.full(summary.records, self._size())
            if not reason and start < len(rows):
                alone = format.chunk(format.join([rows[start]]), 1, summary.columns)
                if policy.fits(1, format.overhead(summary.columns) + format.gap + alone.size):
                    reason = "size"
                else:  # it gets an object of its own, and the open one stays open
                    self._emit(self._staging.keep([alone]), "size")
                    start += 1
            self._seal_if(reason)

    def _fill_whole(self, chunks: list[Chunk]) -> bool:
        """Joins chunks without finding their rows, if they are likely to fit. Returns whether they did."""
        summary, format = self.summary, self._format
        records = sum(chunk.records for chunk in chunks)
        likely_size = self._size() + sum(chunk.raw_size for chunk in chunks) * summary.raw_ratio
        same_columns = all(chunk.columns == summary.columns for chunk in chunks)
        if not same_columns or not self._policy.fits(summary.records + records, likely_size):
            return False
        joined = format.chunk(format.rejoin(chunks, self._staging.load(chunks)), records, summary.columns)
        summary.raw_ratio = joined.size / max(joined.raw_size, 1)
        if not self._policy.fits(0, self._size() + format.gap + joined.size):
            return False
        self._keep(joined)
        self._seal_if(self._policy.full(summary.records, self._size()))
        return True

    def _most_that_fit(self, rows: list[bytes], ends: list[int], start: int) -> Chunk | None:
        """Searches for the most rows that the object has room for, guessing from the compression so far."""
        summary, format, limit = self.summary, self._format, self._policy.max_bytes
        room = limit - self._size() - format.gap
        slack = limit * (1 - self._FULL_ENOUGH) if format.codec.compresses else 0
        fitting, too_many = 0, int(min(len(rows) - start, self._policy.max_records - summary.records)) + 1
        best, tries = None, 0
        while fitting + 1 < too_many and not (best and room - best.size < slack):
            guess = bisect_right(ends, ends[start] + (room - slack / 2) / summary.raw_ratio) - 1 - start
            count = min(max(guess, fitting + 1), too_many - 1) if tries < 4 else (fitting + too_many) // 2
            piece = format.chunk(format.join(rows[start : start + count]), count, summary.columns)
            summary.raw_ratio = piece.size / max(piece.raw_size, 1) or 1.0
            tries += 1
            if piece.size <= room:
                fitting, best = count, piece
            else:
                too_many = count
        return best


class OpenTable(OpenObject):
    """An object that is encoded when written. Its size is estimated, and measured before it closes."""

    _format: "TableFormat"
    _FULL_ENOUGH, _TOO_FULL = 0.87, 1.2
    _SMALLEST_CUT_BYTES, _SMALL_SAMPLE_BYTES = 16 * 1024, 4 * MIB

    def _add(self, chunk: Chunk) -> None:
        summary, policy = self.summary, self._policy
        waiting, redone = [chunk], False
        while waiting:
            chunk = waiting.pop()
            if ends := self._cuts(chunk):
                self.spent.append(chunk)
                waiting += reversed(self._format.packer.cut(chunk, self._staging.load, ends))
                continue
            if not self._staging.location and summary.records and summary.held_size + chunk.size > MAX_HELD_BYTES:
                self._seal("size")
            self._keep(chunk)
            if summary.records >= policy.max_records:
                self._seal("records")
            elif self._estimate(summary.raw_size, summary.held_size) >= policy.max_bytes:
                fullness = self._fullness()
                if fullness > self._TOO_FULL and not redone:
                    waiting += reversed(self._take_kept())  # again, now that their size is known
                    redone = True
                elif fullness >= self._FULL_ENOUGH:
                    self._seal("size")

    def _estimate(self, raw_size: int, held_size: int) -> float:
        # The held size follows how well the data compresses, should that change between measurements.
        return max(raw_size * self.summary.raw_ratio, held_size * self.summary.held_ratio)

    def _cuts(self, chunk: Chunk) -> list[int]:
        """Where to cut a chunk that would take the object past a limit."""
        room = self._policy.max_records - self.summary.records
        if chunk.records > room:
            return [*range(int(room), chunk.records, int(self._policy.max_records)), chunk.records]
        share = self._estimate(chunk.raw_size, chunk.size) / max(self._policy.max_bytes, 1)
        if share > 0.2 and chunk.records > 1 and chunk.raw_size > self._SMALLEST_CUT_BYTES:
            step = math.ceil(chunk.records / min(share * 10, 16))
            return [*range(step, chunk.records, step), chunk.records]
        return []

    def _fullness(self) -> float:
        # The first estimate is the raw size, and a small sample is enough to show that it is far too high.
        if not self.summary.held_ratio and self.summary.raw_size >= 2 * self._SMALL_SAMPLE_BYTES:
            fullness = self._measure(self._SMALL_SAMPLE_BYTES) / self._policy.max_bytes
            if fullness < self._FULL_ENOUGH:
                return fullness
        return self._measure(self._format.settings.row_group_mb * MIB) / self._policy.max_bytes

    def _measure(self, sample_bytes: float) -> float:
        """Encodes the object, or so many raw bytes spread over it, to learn its stored size."""
        summary, sizes = self.summary, []
        stride = max(1, int(summary.raw_size // sample_bytes))
        sample = list(self._kept.read())[::stride]
        self._format.write(sample, self._staging.load, lambda data: sizes.append(len(data)))
        size = sum(sizes) * summary.held_size / sum(chunk.size for chunk in sample)
        summary.raw_ratio, summary.held_ratio = size / summary.raw_size, size / summary.held_size
        return size


def open_object(
    prefix: str, format: Format, policy: Policy, staging: Staging, summary: Summary, kept: Bag, loose: Bag
) -> OpenObject:
    kind = OpenRows if isinstance(format, RowFormat) else OpenTable
    return kind(prefix, format, policy, staging, summary, kept, loose)
