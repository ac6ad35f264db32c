"""From records to chunks: the only work that sees single records. No Beam in it."""

import functools
import math
import os
from collections import Counter, deque
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

from .chunks import CHUNK_BYTES, Chunk
from .errors import RecordError
from .formats.base import BUFFER_BYTES, Format, Job, QuickWay
from .interpreter import SWITCHING
from .lines import Lines
from .policy import MAX_HELD_BYTES
from .records import Batch, Faults, as_dict, select_keys, sift, without
from .results import Rejected
from .storage.staging import Staging
from .template.fields import pluck
from .template.prefix import Column, Prefix, call_prefix
from .threads import InFlight

if TYPE_CHECKING:
    import pyarrow as pa

# Records are handled a few at a time: enough to spread the cost of each call, and few enough to stay in
# the CPU's cache.
_MOST_RECORDS, _MOST_BYTES = 1024, 2 * CHUNK_BYTES
_BATCHES_AHEAD, _PREPARERS = 8, 2
_WAITING_JOBS = 96  # they come in bursts, as when many prefixes fill together

_Made = tuple[list[tuple[str, Chunk]], Counter[str]]


class Chunker:
    """Gathers the records of one bundle. Finished chunks collect in `chunks`, with their prefixes."""

    def __init__(self, format: Format, template: Prefix, staging: Staging) -> None:
        self._settings, self._template, self._staging = format.settings, template, staging
        self.counts: Counter[str] = Counter()
        self.chunks: list[tuple[str, Chunk]] = []
        self.rejected: list[Rejected] = []
        self.appetite = 64  # how many records to give `add` at a time
        self._misses = 0
        self._ahead: deque[tuple[Any, list[float | None], QuickWay | None, Any]] = deque()
        self._preparers = ThreadPoolExecutor(_PREPARERS, "beam-s3sink")
        self._buffer = format.buffer(self.counts)
        # Where each thread waits long for the GIL between two calls into a compressor, it takes more than the cores.
        cores = os.cpu_count() or 1
        threads = min(cores if SWITCHING.is_quick else 2 * cores + 2, 12)
        self._jobs: InFlight[_Made] = InFlight(threads, BUFFER_BYTES, _WAITING_JOBS)

    def add(self, batch: Batch, times: list[float | None]) -> None:
        """Takes in records, with the time that the prefix shows for each unless a field gives it."""
        way = self._quick_way(batch) if isinstance(batch, Lines) else None
        self._ahead.append((batch, times, way, way and self._preparers.submit(way.prepare)))
        # Lines are prepared in threads while the next ones are read.
        self._catch_up(_BATCHES_AHEAD if way else 0)

    def add_table(self, table: "pa.Table | pa.RecordBatch", time: float | None) -> None:
        from .columns import tables

        self._catch_up(0)
        for rows in tables.slices(table):
            size = len(rows)
            if callable(self._settings.prefix):
                prefixes, faults = self._call(tables.to_values(rows))
            else:
                column: Column = functools.partial(tables.column, rows, self._template)
                prefixes, faults = self._template.render(column, size, [time] * size, self.counts)
            positions = without(list(range(size)), faults) if faults else range(size)
            good = tables.select(rows.take(positions) if faults and positions else rows, self._settings)
            if positions:
                misfits = self._buffer.add_table(good, without(prefixes, faults))
                faults |= {positions[at]: fault for at, fault in misfits.items()}
            for position, fault in sorted(faults.items()):
                self._reject(Rejected(tables.to_values(rows[position : position + 1])[0], fault))
            self._start_jobs(everything=False)

    def finish(self) -> None:
        """Turns all that is buffered into chunks."""
        self._catch_up(0)
        self._preparers.shutdown()
        self._start_jobs(everything=True)
        self._collect(self._jobs.finish())
        self._jobs.close()

    def _catch_up(self, most_left: int) -> None:
        while len(self._ahead) > most_left:
            batch, times, way, preparing = self._ahead.popleft()
            if way and self._add_lines(batch, times, way, preparing.result()):
                self._misses = 0
                self._start_jobs(everything=False)
            else:
                self._add_records(batch, times)

    def _add_records(self, batch: Batch, times: list[float | None]) -> None:
        for line in batch.unreadable:
            self._reject(line)
        start = 0
        while start < len(batch.records):
            left, before = len(batch.records) - start, self._buffer.taken_in
            stop = start + math.ceil(left / max(1, round(left / self.appetite)))  # even shares, with no small rest
            records = batch.records[start:stop]
            for position, fault in sorted(self._add(records, times[start:stop]).items()):
                self._reject(Rejected(records[position], batch.locate(start + position) + fault))
            record_bytes = (self._buffer.taken_in - before) // len(records) + 1
            self.appetite = max(1, min(_MOST_RECORDS, _MOST_BYTES // record_bytes))
            self._start_jobs(everything=False)
            start = stop

    def _add(self, records: list[Any], times: list[float | None]) -> Faults:
        fields = records if set(map(type, records)) == {dict} else list(map(as_dict, records))
        if callable(self._settings.prefix):
            prefixes, faults = self._call(records)
        else:
            column = functools.partial(pluck, fields)
            prefixes, faults = self._template.render(column, len(fields), times, self.counts)
        if len(faults) == len(records):
            return faults
        chosen = select_keys(without(fields, faults), self._settings.include_keys, self._settings.exclude_keys)
        misfits = self._buffer.add(chosen, without(prefixes, faults))
        if not faults:
            return misfits
        positions = without(list(range(len(records))), faults)
        return faults | {positions[at]: fault for at, fault in misfits.items()}

    def _quick_way(self, lines: Lines) -> QuickWay | None:
        settings = self._settings
        needs_records = callable(settings.prefix) or settings.include_keys or settings.exclude_keys
        self._misses += 1
        # Where it keeps failing, it is tried less and less often.
        worth_trying = self._misses <= 2 * _BATCHES_AHEAD or self._misses.bit_count() == 1 or self._misses % 32 == 0
        if needs_records or not worth_trying or len(lines.data) > MAX_HELD_BYTES // 16:
            return None
        return self._buffer.quick_way(lines)

    def _add_lines(self, lines: Lines, times: list[float | None], way: QuickWay, prepared: Any) -> bool:
        """Takes in all the lines without making dicts of them, or returns False if any needs a closer look."""
        if not prepared:
            return False
        column, counts = lines.columns(way.paths | self._template.paths), Counter[str]()
        prefixes, faults = self._template.render(column, len(lines), times, counts)
        if faults or not way.add(prepared, column, prefixes):
            return False
        self.counts.update(counts)
        return True

    def _call(self, records: list[Any]) -> tuple[list[str], Faults]:
        found, faults = sift(functools.partial(call_prefix, self._settings.prefix), records)  # type: ignore[arg-type]
        for position in sorted(faults):
            found.insert(position, "")
        return found, faults

    def _reject(self, rejected: Rejected) -> None:
        if not self._settings.rejects:
            self._jobs.close()
            raise RecordError(f"{rejected.reason} (set rejected_prefix or allow_dropping_events to go on)")
        self.counts["records_rejected"] += 1
        self.rejected.append(rejected)

    def _start_jobs(self, everything: bool) -> None:
        for job in self._buffer.jobs(everything):
            self._collect(self._jobs.submit(self._run, job, weight=job.size))

    def _run(self, job: Job) -> _Made:
        counts: Counter[str] = Counter()
        prefixes, chunks = zip(*job.run(counts), strict=True)
        return list(zip(prefixes, self._staging.keep(list(chunks)), strict=True)), counts

    def _collect(self, results: list[_Made]) -> None:
        for chunks, counts in results:
            self.chunks += chunks
            self.counts.update(counts)
