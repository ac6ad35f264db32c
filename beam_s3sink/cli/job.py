"""Builds and runs the pipeline behind a command."""

import dataclasses
import signal
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import apache_beam as beam
from apache_beam.metrics.metric import MetricsFilter
from apache_beam.options.pipeline_options import PipelineOptions, StandardOptions
from apache_beam.runners.direct.direct_runner import BundleBasedDirectRunner
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from ..errors import ConfigError, RecordError, SourceError
from ..settings import FOLDER, Settings
from ..sink import WriteToS3
from ..sources.files import find_files, read_files
from ..sources.from_files import ReadFromFiles
from ..sources.from_queue import ReadFromS3Queue
from ..sources.live import open_followed, open_stdin
from ..sources.parse import read_batches
from ..sources.polling import Feed, ReadFeed
from ..stages.base import METRICS_NAMESPACE
from ..stages.runners import Runner
from ..storage.store import check_bucket
from . import progress
from .inputs import Inputs
from .terminal import counted, say

SOME_REJECTED = 3


def run_job(inputs: Inputs, sinks: Sequence[Settings | beam.PTransform], beam_options: list[str]) -> int:
    """Reads the inputs into each sink, prints a summary, and returns the exit status."""
    state = progress.CURRENT = progress.Progress()
    pipeline = _pipeline(beam_options, inputs)
    runner = Runner.of(pipeline)
    inputs = dataclasses.replace(inputs, connection=inputs.connection.with_beam_options(runner.options))
    written = [sink for sink in sinks if isinstance(sink, Settings)]
    goes_on = all(sink.rejects for sink in sinks)
    stop, feed, end_input = threading.Event(), None, None
    if inputs.queue:
        source = _queue_source(inputs, goes_on)
        batches, end_input = pipeline | source, source.stop if runner.engine == "direct" else None
    elif inputs.is_live:
        if runner.engine != "direct":
            raise ConfigError(f"standard input and --follow work only on the local runner, not on {runner.name}")
        feed = _live_feed(inputs, stop)
        batches, end_input = pipeline | "Read" >> ReadFeed(feed), stop.set
        # What a pipe gave cannot be read again. So a bad record ends the input, and the rest is still written.
        state.stop_on_rejection = None if goes_on else stop
    else:
        batches = pipeline | ReadFromFiles(inputs.patterns, True, inputs.connection, **vars(inputs.settings))
    batches |= "Count" >> beam.Map(_count)
    for number, sink in enumerate(sinks):
        if isinstance(sink, Settings):
            if end_input:
                connection = sink.connection.with_beam_options(runner.options)
                check_bucket(dataclasses.replace(sink, connection=connection), own_credentials=True)
            sink = WriteToS3(**(dataclasses.replace(sink, allow_dropping_events=True) if feed else sink).given())
        elif feed:
            sink.rejects = True
        outputs = batches | f"Sink {number}" >> sink
        for name in {"objects", "rejected"}.intersection(outputs._fields):
            _ = getattr(outputs, name) | f"Note {name} {number}" >> beam.ParDo(_Note())

    _on_signals(end_input)
    failure: Exception | None = None
    with state.shown():
        result = pipeline.run()
        try:
            result.wait_until_finish()
        except SourceError as error:  # raised after all that could be read was written
            failure = error
    counters = _counters(result)
    targets = (sink.bucket.removeprefix(FOLDER) if "://" in sink.bucket else f"s3://{sink.bucket}" for sink in written)
    print(state.summary(counters, ", ".join(dict.fromkeys(targets))), flush=True)
    if failure := failure or (feed.error if feed else None):
        raise failure
    if state.stop_on_rejection and state.first_rejection:
        raise RecordError(f"{state.first_rejection} (reading stopped there; --rejected-prefix goes on)")
    if rejected := counters["records_rejected"]:
        kept = "".join(f", kept under {sink.rejected_prefix}" for sink in written if sink.rejected_prefix)
        first = f"; the first: {state.first_rejection}" if state.first_rejection else ""
        say(f"{counted(rejected, 'record')} rejected{kept}{first}")
        return SOME_REJECTED
    return 0


def _pipeline(beam_options: list[str], inputs: Inputs) -> beam.Pipeline:
    try:
        options = PipelineOptions(beam_options)
        chosen = options.get_all_options(retain_unknown_options=True)
        if str(chosen["runner"] or "direct").lower().removesuffix("runner") != "direct":
            options.view_as(StandardOptions).streaming |= bool(inputs.queue and not inputs.until_empty)
            return beam.Pipeline(options=options)
    except (ValueError, SystemExit) as error:
        raise ConfigError(f"Beam options: {error}") from None
    if unknown := chosen.keys() - options.get_all_options().keys():
        raise ConfigError(f"Beam has no option --{min(unknown)}; this command's own options go before the --")
    streaming = options.view_as(StandardOptions).streaming = inputs.is_live or bool(inputs.queue)
    if chosen["streaming"] and not streaming:
        raise ConfigError("--streaming has no effect on files; use --follow for one that grows")
    # Naming the engine spares the download of another, which DirectRunner would try first.
    return beam.Pipeline(BundleBasedDirectRunner() if streaming else FnApiRunner(), options)


def _queue_source(inputs: Inputs, passes_bad_lines: bool) -> ReadFromS3Queue:
    source = ReadFromS3Queue(
        inputs.queue or "",
        until_empty=inputs.until_empty,
        connection=inputs.connection,
        batched=True,
        workers=inputs.workers,
        **dataclasses.asdict(inputs.settings),
    )
    source.source = dataclasses.replace(source.source, passes_bad_lines=passes_bad_lines)
    return source


def _live_feed(inputs: Inputs, stop: threading.Event) -> Feed:
    counts: Counter[str] = Counter()
    files = find_files(inputs.patterns, inputs.connection)
    opened = [open_followed(str(file), stop) for file in files] if inputs.follow else [open_stdin(stop)]
    readers = [read_batches(each, inputs.settings, counts) for each in opened]
    if not inputs.follow:
        readers.append(read_files(files, inputs.settings, inputs.connection, counts))
    return Feed(readers, stop, counts)


def _count(batch: Any) -> Any:
    progress.CURRENT.read += len(batch)
    return batch


class _Note(beam.DoFn):
    delivers_in_bundle = True

    def process(self, result: Any) -> None:
        progress.CURRENT.note(result)


def _counters(result: Any) -> Counter[str]:
    counters: Counter[str] = Counter()
    for counter in result.metrics().query(MetricsFilter().with_namespace(METRICS_NAMESPACE))["counters"]:
        counters[counter.key.metric.name] += counter.result or 0
    return counters


def _on_signals(end_input: Callable[[], None] | None) -> None:
    """The first signal ends a stream in good order. A second, or any during a batch, gives up."""
    pending = [end_input] if end_input else []

    def handle(*_: Any) -> None:
        if not pending:
            raise KeyboardInterrupt
        pending.pop()()

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, handle)
