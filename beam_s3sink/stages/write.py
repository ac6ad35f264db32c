"""The write stage: a repeatable function of the sealed object, several objects at a time."""

import time
from collections import Counter
from typing import Any

from apache_beam.metrics import Metrics
from apache_beam.transforms.window import GlobalWindows
from apache_beam.utils.timestamp import MIN_TIMESTAMP

from ..chunks import Chunk, Sealed, from_bytes
from ..formats.rows import RowFormat
from ..interpreter import SWITCHING
from ..policy import MIB
from ..results import WrittenObject
from ..settings import FOLDER
from ..storage.parts import PARTS_AT_ONCE, part_size
from ..storage.staging import Staging
from ..storage.store import open_store
from ..threads import InFlight
from .base import METRICS_NAMESPACE, SinkFn, report
from .halt import Halt, halting

_THREADS, _MEMORY_BYTES = 32, 200 * MIB


class WriteFn(SinkFn):
    def __init__(self, staging: Staging, halt: Halt, metric_prefix: str = "") -> None:
        super().__init__(staging, halt)
        self.metric_prefix = metric_prefix

    @halting
    def start_bundle(self) -> None:
        self._uploads: InFlight[tuple[WrittenObject, float]] = InFlight(_THREADS, _MEMORY_BYTES)
        self._spent: list[Chunk] = []
        self._store = vars(self).get("_store") or open_store(self.settings)
        self._timestamp = MIN_TIMESTAMP
        SWITCHING.pause()

    @halting
    def process(self, element: Any, timestamp: Any = SinkFn.TimestampParam) -> Any:
        sealed = from_bytes(element, Sealed)
        self.format.check(sealed.chunks)
        self._timestamp = timestamp
        if self.staging.private:
            self._spent += sealed.chunks
        exact = isinstance(self.format, RowFormat)
        size = sum(chunk.size if exact else chunk.raw_size for chunk in sealed.chunks)
        size = min(size, int(2 * self.settings.size_mb * MIB)) if len(sealed.chunks) > 1 else size
        memory = len(element) + min(2 * size, (PARTS_AT_ONCE + 2) * part_size(size))
        memory += self.format.writer_bytes(sealed.chunks)
        return self._report(self._uploads.submit(self._write, sealed, size, weight=memory))

    @halting
    def finish_bundle(self) -> Any:
        written = self._report(self._uploads.finish())
        self._uploads.close()
        SWITCHING.resume()
        self.staging.release(self._spent)
        return [GlobalWindows.windowed_value(result, self._timestamp) for result in written]

    def _write(self, sealed: Sealed, size_hint: int) -> tuple[WrittenObject, float]:
        started = time.monotonic()
        size = self._store.put(
            sealed.key,
            lambda write: self.format.write(sealed.chunks, self.staging.load, write),
            size_hint,
            self.format.content_type,
            sealed.records,
        )
        bucket = self.settings.bucket.removeprefix(FOLDER)
        return WrittenObject(bucket, sealed.key, sealed.records, size, sealed.closed_by), time.monotonic() - started

    def _report(self, results: list[tuple[WrittenObject, float]]) -> list[WrittenObject]:
        counts: Counter[str] = Counter()
        for written, seconds in results:
            counts.update(records_written=written.records, bytes_written=written.size_bytes, objects_written=1)
            counts[f"objects_closed_by_{written.closed_by}"] += 1
            Metrics.distribution(METRICS_NAMESPACE, f"{self.metric_prefix}upload_ms").update(round(seconds * 1000))
        report(Counter({self.metric_prefix + name: count for name, count in counts.items()}))
        return [written for written, _ in results]
