"""The chunk stage: stateless, and empty at the end of each bundle."""

import random
import time
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import TaggedOutput
from apache_beam.transforms.window import GlobalWindows
from apache_beam.utils.timestamp import MIN_TIMESTAMP

from ..chunking import Chunker
from ..chunks import to_bytes
from ..interpreter import make_room_for_batches
from ..records import Batch, as_dict
from ..storage.staging import Staging
from .base import MANY_RECORDS, REJECTED, SinkFn, report
from .halt import Halt, halting


class ChunkFn(SinkFn):
    """Emits `(shard/prefix, chunk)` pairs."""

    def __init__(self, staging: Staging, halt: Halt, holds_watermark: bool) -> None:
        super().__init__(staging, halt)
        self.holds_watermark = holds_watermark

    def setup(self) -> None:
        make_room_for_batches()
        self._template = vars(self).get("_template") or self.settings.template()
        self._timed = self._template.shows_time and not self.settings.timestamp_field
        self._appetite = vars(self).get("_appetite", 64)

    def start_bundle(self) -> None:
        self._chunker = Chunker(self.format, self._template, self.staging)
        self._chunker.appetite = self._appetite
        self._records: list[Any] = []
        self._times: list[float | None] = []
        self._timestamp = MIN_TIMESTAMP

    def process(self, element: Any) -> Any:
        if type(element) is not dict and isinstance(element, MANY_RECORDS):
            return self._add_many(element)
        records = self._records
        records.append(element)
        if self._timed:
            self._times.append(self._time())
        return self._add_records() if len(records) >= self._appetite else None

    @halting
    def finish_bundle(self) -> Any:
        outputs = self._add_records()
        self._chunker.finish()
        return outputs + self._outputs()

    def _time(self) -> float | None:
        return self._timestamp.micros / 1e6 if self.settings.use_element_timestamp else time.time()

    @halting
    def _add_records(self) -> list[Any]:
        batch, times = Batch(self._records), self._times
        self._records, self._times = [], []
        self._add(batch, times)
        return self._outputs()

    @halting
    def _add_many(self, element: Any) -> list[Any]:
        outputs = self._add_records() if self._records else []
        if isinstance(element, Batch):
            self._add(element, [self._time()] * len(element) if self._timed else [])
        else:
            self._chunker.add_table(element, self._time())
        return outputs + self._outputs()

    def _add(self, batch: Batch, times: list[float | None]) -> None:
        if len(batch) and not vars(self).get("_seen_a_record"):
            self._seen_a_record = True
            self._template.warn_of_near_misses(as_dict(batch.first()))
        self._chunker.add(batch, times)

    def _outputs(self) -> list[Any]:
        chunker = self._chunker
        # A timer holds the watermark at its element's time. Local runners hold none, and one of them
        # crashes on a timer set by an element from the future.
        timestamp = self._timestamp if self.holds_watermark else MIN_TIMESTAMP
        outputs = [TaggedOutput(REJECTED, GlobalWindows.windowed_value(r, timestamp)) for r in chunker.rejected]
        for prefix, chunk in chunker.chunks:
            key = f"{random.randrange(self.settings.num_shards)}/{prefix}"
            outputs.append(GlobalWindows.windowed_value((key, to_bytes(chunk)), timestamp))
        chunker.chunks, chunker.rejected, self._appetite = [], [], chunker.appetite
        report(chunker.counts)
        return outputs


class StampedChunkFn(ChunkFn):
    """The same with each element's timestamp, which Beam charges for."""

    def process(self, element: Any, timestamp: Any = beam.DoFn.TimestampParam) -> Any:
        self._timestamp = timestamp
        return ChunkFn.process(self, element)
