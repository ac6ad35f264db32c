"""Reading a queue on a runner with durable state. Receipts leave in their records' bundle."""

import sys
from collections import Counter
from collections.abc import Iterator
from typing import Any

import apache_beam as beam
from apache_beam.io.restriction_trackers import OffsetRange, OffsetRestrictionTracker
from apache_beam.io.watermark_estimators import WalltimeWatermarkEstimator
from apache_beam.transforms.window import TimestampedValue
from apache_beam.utils.timestamp import Timestamp

from ..stages.base import report
from .reader import QueueReader, QueueSource, Receipt
from .sqs import Queue

RECEIPTS = "receipts"


class _Endless(OffsetRestrictionTracker):
    def is_bounded(self) -> bool:
        return False


class _Polls(beam.RestrictionProvider):
    """One offset for each poll."""

    def initial_restriction(self, element: Any) -> OffsetRange:
        return OffsetRange(0, sys.maxsize)

    def create_tracker(self, restriction: OffsetRange) -> _Endless:
        return _Endless(restriction)

    def restriction_size(self, element: Any, restriction: OffsetRange) -> int:
        return 1


_POLLS, _WALL_CLOCK = _Polls(), WalltimeWatermarkEstimator.default_provider()


class ReadQueueFn(beam.DoFn):
    """Reads one round of messages, then hands control back so that the runner can checkpoint."""

    def __init__(self, source: QueueSource, hold_secs: float) -> None:
        self._source, self._hold_secs = source, hold_secs

    def setup(self) -> None:
        self._reader = QueueReader(self._source)

    @beam.DoFn.unbounded_per_element()
    def process(
        self,
        element: Any,
        polls: Any = beam.DoFn.RestrictionParam(_POLLS),
        watermark: Any = beam.DoFn.WatermarkEstimatorParam(_WALL_CLOCK),
    ) -> Iterator[Any]:
        if not polls.try_claim(polls.current_restriction().start):
            return
        reader = self._reader
        messages = reader.receive(1)
        try:
            for item in reader.read(messages):
                if isinstance(item, Receipt):
                    yield beam.TaggedOutput(RECEIPTS, TimestampedValue(item.handle, Timestamp.now()))
                else:
                    yield TimestampedValue(item, Timestamp.now())
        finally:
            # Another worker deletes them, or a restart forgets them. Neither tells us, so the hold has an end.
            reader.queue.hold(reader.readable(messages), self._hold_secs)
            report(reader.counts)
        if messages or not self._source.until_empty:
            polls.defer_remainder()
        else:
            polls.try_claim(sys.maxsize)

    def teardown(self) -> None:
        self._reader.queue.close()


class DeleteFn(beam.DoFn):
    def __init__(self, source: QueueSource) -> None:
        self._source = source

    def start_bundle(self) -> None:
        self._receipts: list[str] = []

    def process(self, receipt: str) -> None:
        self._receipts.append(receipt)

    def finish_bundle(self) -> None:
        if self._receipts:
            deleted = Queue(self._source.url, self._source.connection).delete(self._receipts)
            report(Counter(messages_deleted=deleted))
