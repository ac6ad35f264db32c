"""WriteToS3: wires the stages."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import apache_beam as beam
from apache_beam.typehints.decorators import IOTypeHints

from . import rejects
from .errors import ConfigError
from .formats import create_format
from .options import create
from .policy import MAX_HELD_BYTES, MIB
from .results import WrittenObject
from .settings import Settings
from .stages import local
from .stages.barrier import behind_barrier, choose_barrier
from .stages.base import REJECTED, in_global_window
from .stages.chunk import ChunkFn, StampedChunkFn
from .stages.halt import Halt
from .stages.roll import RollFn, RollGroupFn
from .stages.runners import Runner
from .stages.runs import tune_local_run
from .stages.write import WriteFn
from .storage.staging import Staging
from .storage.store import check_bucket


class WriteResult(NamedTuple):
    """The sink's outputs, both in the global window."""

    objects: beam.PCollection  # of WrittenObject
    rejected: beam.PCollection  # of Rejected


class WriteToS3(beam.PTransform):
    """Writes bounded or unbounded records to S3, in objects that close by size, count, age and inactivity.

    Every record is written or rejected, an object appears whole or not at all, and none is ever replaced.
    Delivery is exactly once where the runner has durable state and the source can replay.

    Args:
        bucket: A bucket, ``"s3://bucket/prefix"``, or ``"file:///folder/prefix"``.
        prefix: A template such as ``"logs/#{tenant}/dt=#{datetime:yyyy-MM-dd}"``, or a function of the
            record. Each distinct prefix keeps an object open, so avoid ids.
        **settings: The fields of `beam_s3sink.settings.Settings`, listed in docs/reference.md.

    Raises:
        ConfigError: If a setting is wrong, or would be ignored.
    """

    def __init__(self, bucket: str, prefix: str | Callable[[Any], str] | None = "", **settings: Any) -> None:
        super().__init__()
        self.settings = create(Settings, {"bucket": bucket, "prefix": prefix, **settings})
        create_format(self.settings)

    def expand(self, records: beam.PCollection) -> WriteResult:
        runner = Runner.of(records.pipeline, records.is_bounded)
        connection = self.settings.connection.with_beam_options(runner.options)
        settings = dataclasses.replace(self.settings, connection=connection)
        if settings.size_mb * MIB > MAX_HELD_BYTES and not (runner.local or settings.staging_location):
            raise ConfigError(
                f"size_mb above {MAX_HELD_BYTES // MIB} needs a staging_location on {runner.name}, "
                "since the runner's state cannot hold such an object"
            )
        halt = Halt.of(records.pipeline, runner)
        result = _write(in_global_window(records), settings, runner, halt, "")
        runner.set_safe_defaults(records.pipeline)
        tune_local_run(records.pipeline, runner)
        if runner.checkpoint_secs:
            check_bucket(settings, own_credentials=False)
        if settings.rejected_prefix:
            kept = result.rejected | "Describe rejected" >> beam.Map(rejects.as_record)
            _write(kept, settings.for_rejected(), runner, halt, " rejected")
        return result

    def default_type_hints(self) -> Any:
        return IOTypeHints.empty()  # Beam warns about an `expand` that returns two outputs

    def display_data(self) -> dict[str, Any]:
        shown = {name: getattr(self.settings, name) for name in ("format", "size_mb", "inactivity_secs")}
        shown |= self.settings.given()
        hidden = ("tags", "metadata", "schema")
        return {
            name: "given" if name in hidden else getattr(value, "__name__", None) or str(value)
            for name, value in shown.items()
        }


def _write(records: beam.PCollection, settings: Settings, runner: Runner, halt: Halt, of: str) -> WriteResult:
    barrier = choose_barrier(settings.barrier, runner)
    staging = Staging.choose(settings, runner.local)
    if runner.engine == "direct":
        local.install()
    holds_watermark = runner.streaming and runner.engine not in ("direct", "fn")
    chunk_fn = StampedChunkFn if holds_watermark or settings.use_element_timestamp else ChunkFn
    chunk = beam.ParDo(chunk_fn(staging, halt, holds_watermark)).with_output_types(tuple[str, bytes])
    chunked = records | f"Chunk{of}" >> chunk.with_outputs(REJECTED, main="chunks")
    if runner.streaming:
        roll = beam.ParDo(RollFn(staging, halt, runner.checkpoint_secs, rearms=runner.engine != "fn"))
        sealed = chunked.chunks | f"Roll{of}" >> roll.with_output_types(bytes)
    else:
        grouped = chunked.chunks | f"Group{of}" >> beam.GroupByKey()
        sealed = grouped | f"Roll{of}" >> beam.ParDo(RollGroupFn(staging, halt)).with_output_types(bytes)
    write = WriteFn(staging, halt, "rejected_" if of else "")
    objects = behind_barrier(sealed, barrier, runner, f"Write{of}", write, needed=True)
    objects.element_type = WrittenObject
    return WriteResult(objects, chunked[REJECTED])
