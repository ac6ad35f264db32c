"""The Beam stage behind every destination."""

import dataclasses
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from time import monotonic
from typing import Any, NamedTuple

import apache_beam as beam
from apache_beam.pvalue import TaggedOutput
from apache_beam.transforms import window
from apache_beam.typehints.decorators import IOTypeHints

from ..columns import tables
from ..errors import RecordError
from ..interpreter import make_room_for_batches
from ..options import create
from ..records import Batch, without
from ..results import Rejected
from ..stages import local
from ..stages.base import MANY_RECORDS, REJECTED, in_global_window, report
from ..stages.halt import Halt, halting
from ..stages.runners import Runner
from ..stages.runs import tune_local_run
from .batching import Batcher
from .destination import Destination, Sender
from .rows import Rows

_RECORDS_A_CALL = 500  # enough to spread the cost of each call, and few enough to stay in the CPU's cache


class ForwardResult(NamedTuple):
    """A destination's output, in the global window."""

    rejected: beam.PCollection  # of Rejected


class EncodeFn(beam.DoFn):
    """Encodes records many at a time, and sets the bad ones aside. It starts each bundle afresh."""

    delivers_in_bundle = True

    def __init__(self, settings: Any, halt: Halt) -> None:
        self.settings, self.halt = settings, halt

    def __getstate__(self) -> dict[str, Any]:
        return {"settings": self.settings, "halt": self.halt}

    def setup(self) -> None:
        make_room_for_batches()

    def start_bundle(self) -> None:
        self._records: list[Any] = []
        self._outputs: list[Any] = []
        self._counts: Counter[str] = Counter()

    def process(self, element: Any) -> Any:
        if type(element) is dict or not isinstance(element, MANY_RECORDS):
            self._records.append(element)
            return self._drain() if len(self._records) >= _RECORDS_A_CALL else None
        self._add_waiting()
        if isinstance(element, Batch):
            self._add(element)
        else:
            for rows in tables.slices(element):
                self._add(Batch(tables.to_values(rows)))
        return self._drain()

    def finish_bundle(self) -> Any:
        return self._drain()

    def deliver(self, items: list[Any], origin: Batch, positions: Sequence[int]) -> None:
        """Takes the items made from the records at these positions."""
        raise NotImplementedError

    def _add_waiting(self) -> None:
        records, self._records = self._records, []
        self._add(Batch(records))

    @halting
    def _add(self, batch: Batch) -> None:
        self._reject(batch.unreadable)
        for start in range(0, len(batch.records), _RECORDS_A_CALL):
            rows = Rows(batch.records[start : start + _RECORDS_A_CALL], self._counts)
            items, faults = self.settings.encode(rows), rows.faults
            self._reject(Rejected(rows.records[at], batch.locate(start + at) + faults[at]) for at in sorted(faults))
            positions = range(start, start + len(items))
            self.deliver(without(items, faults), batch, without(list(positions), faults) if faults else positions)

    def _reject(self, records: Iterable[Rejected]) -> None:
        for rejected in records:
            if not self.settings.allow_dropping_events:
                raise RecordError(f"{rejected.reason} (set allow_dropping_events to go on)")
            self._counts["records_rejected"] += 1
            self._outputs.append(TaggedOutput(REJECTED, window.GlobalWindows.windowed_value(rejected)))

    def _drain(self) -> list[Any]:
        self._add_waiting()
        report(self._counts)
        outputs, self._outputs = self._outputs, []
        return outputs


class SendFn(EncodeFn):
    """Ends a bundle only when all of its batches are accepted."""

    settings: Sender

    @halting
    def start_bundle(self) -> None:
        self.teardown()
        super().start_bundle()
        self.settings.check()
        self._batcher = Batcher(self.settings, self._counts)
        self._due = math.inf

    def process(self, element: Any) -> Any:
        now, waiting = monotonic(), self._records
        if type(element) is dict and 0 < len(waiting) < _RECORDS_A_CALL - 1 and now < self._due:
            waiting.append(element)  # the usual case, which a second call would slow
            return None
        if not waiting:
            self._arrived = now
            self._due = min(self._batcher.deadline, now + self.settings.batch_millis / 1000)
        outputs = EncodeFn.process(self, element)
        if now < self._due:
            return outputs
        return (outputs or []) + self._flush()

    @halting
    def finish_bundle(self) -> Any:
        self._add_waiting()
        self._reject(self._batcher.finish())
        return self._drain()

    def teardown(self) -> None:
        if "_batcher" in vars(self):
            self._batcher.close()

    def deliver(self, items: list[Any], origin: Batch, positions: Sequence[int]) -> None:
        self._reject(self._batcher.add(items, origin, positions, self._arrived))

    @halting
    def _flush(self) -> list[Any]:
        self._add_waiting()
        self._reject(self._batcher.flush())
        return self._drain()


class _DiscardFn(EncodeFn):
    def deliver(self, items: list[Any], origin: Batch, positions: Sequence[int]) -> None:
        self._counts["records_discarded"] += len(items)


class Forward(beam.PTransform):
    """A destination as a transform. `rejects` says whether a bad record is set aside, or fails the job."""

    def __init__(self, kind: type[Destination], values: dict[str, Any], fn: type[EncodeFn] = SendFn) -> None:
        super().__init__()
        self.settings: Any = create(kind, values)
        self.rejects: bool = self.settings.allow_dropping_events
        self._fn = fn

    def expand(self, records: beam.PCollection) -> ForwardResult:
        runner = Runner.of(records.pipeline, records.is_bounded)
        settings = dataclasses.replace(self.settings, allow_dropping_events=self.rejects).on(runner)
        if runner.engine == "direct":
            local.install()
        tune_local_run(records.pipeline, runner)
        records = in_global_window(records)
        if runner.keeps_cancelled_state:
            runner.set_safe_defaults(records.pipeline)
        fn = self._fn(settings, Halt.of(records.pipeline, runner))
        outputs = records | "Forward" >> beam.ParDo(fn).with_outputs(REJECTED, main="items")
        self.hand_on(outputs.items)
        return ForwardResult(outputs[REJECTED])

    def hand_on(self, items: beam.PCollection) -> None:
        """For a destination that another transform writes to."""

    def default_type_hints(self) -> Any:
        return IOTypeHints.empty()  # Beam warns about an `expand` that returns a named tuple

    def display_data(self) -> dict[str, Any]:
        shown = {
            field.name: getattr(self.settings, field.name) for field in dataclasses.fields(self.settings) if field.repr
        }
        return {
            name: getattr(value, "__name__", None) or str(value) for name, value in shown.items() if value is not None
        }


class WriteToNull(Forward):
    """Counts records as `records_discarded`, and discards them."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(Destination, settings, _DiscardFn)
