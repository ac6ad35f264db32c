"""ReadFromS3Queue: wires the reader to the kind of runner at hand."""

import dataclasses
import threading
import uuid
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import apache_beam as beam
from apache_beam.runners.runner import PipelineState

from ..errors import ConfigError, SourceError
from ..options import create
from ..stages.barrier import behind_barrier, choose_barrier
from ..stages.base import report
from ..stages.runners import Runner
from ..storage.connection import S3Connection
from .cluster import RECEIPTS, DeleteFn, ReadQueueFn
from .polling import Feed, ReadFeed
from .reader import QueueReader, QueueSource, Receipt
from .settings import ReadSettings
from .sqs import check_url

# Local workers run in this process, and find their reader here.
_bounded_reads: dict[str, tuple[QueueReader, list[str]]] = {}
_stops: dict[str, threading.Event] = {}


class ReadFromS3Queue(beam.PTransform):
    """Reads the objects that S3 announces on an SQS queue, at least once.

    A message is deleted only when its records are safe: checkpointed on a cluster; locally, written by
    WriteToS3, or else when the run has succeeded.

    Args:
        queue_url: The queue's address.
        filetype: auto, json, csv, text, parquet or avro.
        json_field: The top-level array whose items are the records, such as ``"Records"``.
        until_empty: End once the queue has no more messages.
        envelope: Emit DSP's event, with the record's text in ``_raw``. If false, the record itself.
        connection: Where S3 is and who calls it and SQS.
        batched: Emit many records as one element, which WriteToS3 takes several times faster.
        workers: Readers on a cluster. Each fetches several objects at a time.
        barrier: As for WriteToS3.
        **settings: ``encoding`` and ``input_delimiter``.
    """

    def __init__(
        self,
        queue_url: str,
        filetype: str = "auto",
        json_field: str | None = None,
        until_empty: bool = False,
        envelope: bool = True,
        connection: S3Connection | dict[str, Any] | None = None,
        *,
        batched: bool = False,
        workers: int = 2,
        barrier: str = "auto",
        **settings: Any,
    ) -> None:
        super().__init__()
        check_url(queue_url)
        if not isinstance(workers, int) or workers < 1:
            raise ConfigError("workers must be a whole number from 1 up")
        if barrier not in ("auto", "none", "reshuffle", "stable_input"):
            raise ConfigError("barrier must be one of auto, none, reshuffle, stable_input")
        read = create(ReadSettings, {"filetype": filetype, "json_field": json_field, "envelope": envelope, **settings})
        if not isinstance(connection, S3Connection):
            connection = create(S3Connection, connection or {})
        self.source = QueueSource(queue_url, read, connection, until_empty)
        self._batched, self._workers, self._barrier = batched, workers, barrier
        self._id = uuid.uuid4().hex

    def stop(self) -> None:
        """Ends a local stream in good order: open objects are written, and their messages deleted."""
        _stops.setdefault(self._id, threading.Event()).set()

    def expand(self, begin: Any) -> Any:
        runner = Runner.of(begin.pipeline, self.source.until_empty)
        connection = self.source.connection.with_beam_options(runner.options)
        source = dataclasses.replace(self.source, connection=connection)
        if not runner.local:
            batches = self._on_cluster(begin, source)
        elif runner.streaming and runner.engine == "direct":
            batches = self._as_local_stream(begin, source)
        elif source.until_empty and runner.options.get("direct_running_mode") != "multi_processing":
            batches = self._as_local_batch(begin, source)
        else:
            raise ConfigError(f"ReadFromS3Queue cannot run this way on {runner.name}; use DirectRunner in one process")
        return batches if self._batched else batches | "Records" >> beam.FlatMap(_records)

    def display_data(self) -> dict[str, Any]:
        return {
            "queue_url": self.source.url,
            "until_empty": self.source.until_empty,
            "filetype": self.source.settings.filetype,
        }

    def _on_cluster(self, begin: Any, source: QueueSource) -> Any:
        runner = Runner.of(begin.pipeline, bounded=False)
        if not runner.options.get("streaming"):
            raise ConfigError(f"ReadFromS3Queue needs --streaming on {runner.name}, even with until_empty")
        barrier = choose_barrier(self._barrier, runner)
        read = ReadQueueFn(source, hold_secs=max(20, 10 * (runner.checkpoint_secs or 6)))
        outputs = (
            begin
            | "Workers" >> beam.Create(range(self._workers))
            | "Read" >> beam.ParDo(read).with_outputs(RECEIPTS, main="batches")
        )
        outputs[RECEIPTS].element_type = str
        behind_barrier(outputs[RECEIPTS], barrier, "Delete", DeleteFn(source))
        return outputs.batches

    def _as_local_stream(self, begin: Any, source: QueueSource) -> Any:
        reader, stop = QueueReader(source), _stops.setdefault(self._id, threading.Event())
        feed = Feed([reader.read_all(stop)], stop, reader.counts, reader.delete)

        def finish(succeeded: bool) -> None:
            stop.set()
            _finish(reader, feed.undeleted(), succeeded)
            if succeeded and feed.error:
                raise feed.error

        _after_run(begin.pipeline, finish)
        return begin | "Read" >> ReadFeed(feed)

    def _as_local_batch(self, begin: Any, source: QueueSource) -> Any:
        read_id = uuid.uuid4().hex
        _bounded_reads[read_id] = QueueReader(source), []
        _after_run(begin.pipeline, lambda succeeded: _finish(*_bounded_reads.pop(read_id), succeeded))
        return begin | "Start" >> beam.Impulse() | "Read" >> beam.FlatMap(_read_until_empty, read_id)


def _records(batch: Any) -> Any:
    return batch.records


def _read_until_empty(_: Any, read_id: str) -> Iterator[Any]:
    reader, receipts = _bounded_reads[read_id]
    if reader.has_received:
        # The runner is trying again. The messages of the failed try are still hidden, and would be missed.
        raise SourceError("reading the queue failed part of the way; no message was deleted")
    for item in reader.read_all(threading.Event()):
        if isinstance(item, Receipt):
            receipts.append(item.handle)
        else:
            yield item
    report(Counter(reader.counts))


def _finish(reader: QueueReader, receipts: list[str], succeeded: bool) -> None:
    try:
        if succeeded:
            reader.delete(receipts)
            reader.raise_failures()
    finally:
        reader.queue.close()


def _after_run(pipeline: Any, finish: Callable[[bool], None]) -> None:
    """Calls `finish` once the run has ended, with whether it succeeded. Beam has no hook for that."""
    run, pending = pipeline.run, [finish]

    def settle(succeeded: bool) -> None:
        while pending:
            pending.pop()(succeeded)

    def watch(call: Callable[..., Any], state: Callable[[Any], Any]) -> Callable[..., Any]:
        def watched(*arguments: Any, **keywords: Any) -> Any:
            try:
                answer = call(*arguments, **keywords)
            except BaseException:
                settle(False)
                raise
            if PipelineState.is_terminal(ended := state(answer)):
                settle(ended == PipelineState.DONE)
            return answer

        return watched

    def state_of(result: Any) -> Any:
        result.wait_until_finish = watch(result.wait_until_finish, lambda _: result.state)
        return result.state

    pipeline.run = watch(run, state_of)
