"""Reading a queue without end, on a runner with durable state. Receipts leave in their records' bundle."""

import time
from collections import Counter
from collections.abc import Iterator
from typing import Any

import apache_beam as beam
from apache_beam.io.watermark_estimators import WalltimeWatermarkEstimator
from apache_beam.transforms.window import TimestampedValue
from apache_beam.utils.timestamp import Timestamp

from ..stages.base import report
from ..stages.halt import Halt, halting
from ..stages.pausing import FINISHING, Pauses, current, pause, pauses_cut_short
from .reader import QueueReader, QueueSource, Receipt
from .sqs import Message, Queue

RECEIPTS = "receipts"

_PAUSES, _WALL_CLOCK = Pauses(bounded=False), WalltimeWatermarkEstimator.default_provider()
_TURN_SECS, _TURNS_BETWEEN_PAUSES = 2, 4


class ReadQueueFn(beam.DoFn):
    """Reads for a moment, then hands control back so that the runner can checkpoint."""

    def __init__(self, source: QueueSource, checkpoint_secs: float | None, halt: Halt) -> None:
        self._source, self._checkpoint_secs, self.halt = source, checkpoint_secs, halt

    @halting
    def setup(self) -> None:
        self._reader = QueueReader(self._source)

    @beam.DoFn.unbounded_per_element()
    def process(
        self,
        element: Any,
        tracker: Any = beam.DoFn.RestrictionParam(_PAUSES),
        watermark: Any = beam.DoFn.WatermarkEstimatorParam(_WALL_CLOCK),
    ) -> Iterator[Any]:
        cut_short = pauses_cut_short(tracker) if self._checkpoint_secs else 0
        if cut_short >= FINISHING:
            return
        reader, ends = self._reader, time.monotonic() + _TURN_SECS
        taken: list[Message] = []

        def messages() -> Iterator[Message]:
            while time.monotonic() < ends and (received := self._receive(0 if taken else 1)):
                taken.extend(received)
                yield from received

        try:
            for item in reader.read(messages()):
                if isinstance(item, Receipt):
                    yield beam.TaggedOutput(RECEIPTS, TimestampedValue(item.handle.encode(), Timestamp.now()))
                else:
                    yield TimestampedValue(item, Timestamp.now())
        finally:
            # Another worker deletes them, or a restart forgets them. Neither tells us, so the hold has an end.
            reader.queue.hold(reader.readable(taken), 20 + 10 * (self._checkpoint_secs or 10))
            report(reader.counts)
        # Only a real pause shows that the job is being drained, so even a busy reader takes one now and then.
        turn = (current(tracker).step + 1) % _TURNS_BETWEEN_PAUSES
        pause(tracker, 0 if taken and turn and not cut_short else 1, turn, cut_short)

    def teardown(self) -> None:
        self._reader.queue.close()

    @halting
    def _receive(self, wait_secs: int) -> list[Message]:
        return self._reader.receive(wait_secs)


class DeleteFn(beam.DoFn):
    def __init__(self, source: QueueSource, halt: Halt) -> None:
        self._source, self.halt = source, halt

    def start_bundle(self) -> None:
        self._receipts: list[str] = []

    def process(self, receipt: bytes) -> None:
        self._receipts.append(receipt.decode())

    @halting
    def finish_bundle(self) -> None:
        if self._receipts:
            deleted = Queue(self._source.url, self._source.connection).delete(self._receipts)
            report(Counter(messages_deleted=deleted))
