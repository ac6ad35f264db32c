"""What the stages share."""

from collections import Counter
from functools import cached_property
from typing import Any

import apache_beam as beam
import pyarrow as pa
from apache_beam.metrics import Metrics
from apache_beam.transforms import trigger, window

from ..formats import create_format
from ..formats.base import Format
from ..records import Batch
from ..storage.staging import Staging
from .halt import Halt

METRICS_NAMESPACE = "beam_s3sink"
REJECTED = "rejected"
MANY_RECORDS = (Batch, pa.Table, pa.RecordBatch)


class SinkFn(beam.DoFn):
    """A stage of the sink. It starts each bundle afresh, so a failed bundle leaves nothing behind."""

    def __init__(self, staging: Staging, halt: Halt) -> None:
        self.settings, self.staging, self.halt = staging.settings, staging, halt

    @cached_property
    def format(self) -> Format:
        return create_format(self.settings, self.staging.private)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "format" and name[0] != "_"}


def in_global_window(records: beam.PCollection) -> beam.PCollection:
    if records.windowing.is_default():
        return records
    return records | "Global window" >> beam.WindowInto(
        window.GlobalWindows(), trigger.DefaultTrigger(), trigger.AccumulationMode.DISCARDING
    )


def report(counts: Counter[str]) -> None:
    """Moves counts into Beam's counters, which only the bundle's own thread may touch."""
    for name, count in counts.items():
        Metrics.counter(METRICS_NAMESPACE, name).inc(count)
    counts.clear()
