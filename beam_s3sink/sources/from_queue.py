"""ReadFromS3Queue: wires the reader to the kind of runner at hand."""

import contextlib
import dataclasses
import threading
import uuid
from typing import Any

import apache_beam as beam

from ..errors import ConfigError
from ..options import create
from ..settings import BARRIERS
from ..stages.barrier import behind_barrier, choose_barrier
from ..stages.halt import Halt
from ..stages.runners import Runner
from ..stages.runs import after_run, tune_local_run
from ..storage.connection import S3Connection
from .bounded import Backlog
from .cluster import RECEIPTS, DeleteFn, ReadQueueFn
from .from_files import records_of
from .polling import Feed, ReadFeed
from .reader import QueueReader, QueueSource
from .settings import ReadSettings
from .sqs import check_url

# Kept apart from the transform, which Beam may pickle.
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
        if barrier not in BARRIERS:
            raise ConfigError(f"barrier must be one of {', '.join(BARRIERS)}")
        read = create(ReadSettings, {"filetype": filetype, "json_field": json_field, "envelope": envelope, **settings})
        self.source = QueueSource(queue_url, read, S3Connection.of(connection), until_empty)
        self._batched, self._workers, self._barrier = batched, workers, barrier
        self._id = uuid.uuid4().hex

    def stop(self) -> None:
        """Ends a local stream in good order: open objects are written, and their messages deleted."""
        _stops.setdefault(self._id, threading.Event()).set()

    def expand(self, begin: Any) -> Any:
        runner = Runner.of(begin.pipeline, self.source.until_empty)
        tune_local_run(begin.pipeline, runner)
        source = dataclasses.replace(self.source, connection=self.source.connection.with_beam_options(runner.options))
        if runner.engine == "direct" and runner.streaming:
            batches = self._as_local_stream(begin, source)
        elif source.until_empty:
            backlog = Backlog(source, self._id)
            after_run(begin.pipeline, backlog.finish)
            batches = backlog.read(begin, 1 if runner.engine in ("direct", "fn") else 8 * self._workers)
        elif runner.local:
            raise ConfigError(f"{runner.name} cannot run an endless source; use DirectRunner, or until_empty")
        else:
            batches = self._on_cluster(begin, source, runner)
        return batches if self._batched else batches | "Records" >> beam.FlatMap(records_of)

    def display_data(self) -> dict[str, Any]:
        return {
            "queue_url": self.source.url,
            "until_empty": self.source.until_empty,
            "filetype": self.source.settings.filetype,
        }

    def _on_cluster(self, begin: Any, source: QueueSource, runner: Runner) -> Any:
        if runner.sources_shut_down:
            raise ConfigError("--shutdown_sources_after_idle_ms would end ReadFromS3Queue; leave it out")
        barrier = choose_barrier(self._barrier, runner)
        runner.set_safe_defaults(begin.pipeline)
        halt = Halt.of(begin.pipeline, runner)
        read = beam.ParDo(ReadQueueFn(source, runner.checkpoint_secs, halt)).with_outputs(RECEIPTS, main="batches")
        outputs = begin | "Workers" >> beam.Create(range(self._workers)) | "Read" >> read
        outputs[RECEIPTS].element_type = bytes
        behind_barrier(outputs[RECEIPTS], barrier, runner, "Delete", DeleteFn(source, halt), needed=False)
        return outputs.batches

    def _as_local_stream(self, begin: Any, source: QueueSource) -> Any:
        reader, stop = QueueReader(source), _stops.setdefault(self._id, threading.Event())
        feed = Feed([reader.read_all(stop)], stop, reader.counts, reader.delete)

        def finish(result: Any) -> None:
            stop.set()
            with contextlib.closing(reader.queue):
                if result is not None:
                    reader.delete(feed.undeleted())
                    if feed.error:
                        raise feed.error
                    reader.raise_failures()

        after_run(begin.pipeline, finish)
        return begin | "Read" >> ReadFeed(feed)
