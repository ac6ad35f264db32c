"""Filling an object of a table format to about its size."""

import math
from typing import TYPE_CHECKING

from ..chunks import Chunk
from ..policy import MAX_HELD_BYTES, MIB
from .base import OpenObject

if TYPE_CHECKING:
    from ..formats.tables import TableFormat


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
