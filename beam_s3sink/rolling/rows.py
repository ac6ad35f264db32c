"""Filling an object of a row format up to its limits."""

from bisect import bisect_right
from itertools import accumulate

from ..chunks import CHUNK_BYTES, Chunk
from ..columns import MAX_COLUMNS
from ..formats.rows import RowFormat
from .base import OpenObject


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
