"""WriteToS3 beside Beam's own sinks. The clock covers building and running the pipeline."""

import csv
import functools
import gzip
import io
import json
import time
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import apache_beam as beam
import boto3
import pyarrow as pa
from apache_beam.io import fileio
from apache_beam.io.filesystem import CompressionTypes
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.direct.direct_runner import BundleBasedDirectRunner
from apache_beam.runners.portability.flink_runner import FlinkRunner
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from beam_s3sink import WriteToS3
from tests.support import servers

from . import data
from .jobs import Job, Place, Result

_ENDINGS = {"": "", "gzip": ".gz", "zstd": ".zst"}
_events = functools.cache(data.Events)


def pipeline(job: Job, place: Place) -> beam.Pipeline:
    runner = {"batch": FnApiRunner, "streaming": BundleBasedDirectRunner}.get(job.engine, FlinkRunner)
    flags = [*place.flags, f"--s3_endpoint_url={place.endpoint}", *["--streaming"] * (job.engine == "streaming")]
    return beam.Pipeline(runner(), PipelineOptions(flags))


def generate(job: Job, share: Any) -> Any:
    events = _events(job.prefixes, job.shape).between(*share)
    return (f"{e['ts']} {e['trace']} {e['agent']} {e['message']}" for e in events) if job.format == "text" else events


def timed(job: Job, place: Place, sink: Callable[[Any], Any], source: Callable[..., Any] = generate) -> Result:
    _events(job.prefixes, job.shape)
    started = time.perf_counter()
    with pipeline(job, place) as running:
        sink(running | beam.Create(data.shares(job.records)) | beam.FlatMap(lambda share: source(job, share)))
    return Result(time.perf_counter() - started)


def sink(job: Job, place: Place) -> WriteToS3:
    settings = {"format": job.format, "compression": job.compression, **dict(job.settings)}
    if settings.get("schema"):
        settings["schema"] = data.avro_schema()
    if settings.get("staging_location"):
        settings["staging_location"] = f"s3://{servers.Bucket(place.endpoint).name}/staged"
    return WriteToS3(place.bucket, job.prefix, **settings)


def ours(job: Job, place: Place) -> Result:
    return timed(job, place, lambda records: records | sink(job, place))


def ours_from_arrow(job: Job, place: Place) -> Result:
    """The tables are made beforehand, and read from a file."""
    path = str(Path(place.folder, "tables.arrow"))
    with pa.ipc.new_file(path, data.ARROW) as file:
        for share in data.shares(job.records):
            file.write_batch(pa.RecordBatch.from_pylist(list(generate(job, share)), data.ARROW))

    def tables(job: Job, share: Any) -> Iterator[Any]:
        yield pa.ipc.open_file(pa.OSFile(path)).get_batch(share[0] // data.SHARE)

    return timed(job, place, lambda records: records | sink(job, place), tables)


def write_to_text(job: Job, place: Place) -> Result:
    encode = {"text": None, "csv": _csv_line}.get(job.format, json.dumps)
    ending = (".json" if encode is json.dumps else ".txt") + _ENDINGS[job.compression]
    write = beam.io.WriteToText(f"s3://{place.bucket}/out", ending, compression_type=CompressionTypes.AUTO)
    return timed(job, place, lambda records: (records | beam.Map(encode) if encode else records) | write)


def write_to_parquet(job: Job, place: Place) -> Result:
    target = f"s3://{place.bucket}/out"
    write = beam.io.WriteToParquet(target, data.ARROW, codec=job.compression, file_name_suffix=".parquet")
    return timed(job, place, lambda records: records | write)


def write_to_avro(job: Job, place: Place) -> Result:
    write = beam.io.WriteToAvro(f"s3://{place.bucket}/out", data.avro_schema(), job.compression, ".avro")
    return timed(job, place, lambda records: records | write)


def write_to_files(job: Job, place: Place) -> Result:
    write = fileio.WriteToFiles(
        f"s3://{place.bucket}/out",
        lambda window, pane, shard, shards, compression, destination: f"{destination}/{uuid.uuid4()}.json.gz",
        destination=lambda record: record["tenant"],
        sink=lambda destination: _GzipLines(),
    )
    return timed(job, place, lambda records: records | write)


def group_into_batches(job: Job, place: Place) -> Result:
    def put(tenant: str, records: Any) -> None:
        body = gzip.compress("".join(json.dumps(record) + "\n" for record in records).encode(), 6)
        _client().put_object(Bucket=place.bucket, Key=f"{tenant}/{uuid.uuid4()}.json.gz", Body=body)

    def write(records: Any) -> Any:
        keyed = records | beam.Map(lambda record: (record["tenant"], record)).with_output_types(tuple[str, Any])
        return keyed | beam.GroupIntoBatches(10_000, 300) | beam.MapTuple(put)

    return timed(job, place, write)


@functools.cache
def _client() -> Any:
    return boto3.client("s3")


def _csv_line(event: dict[str, Any]) -> str:
    csv.writer(line := io.StringIO(), lineterminator="").writerow(data.flat(event).values())
    return line.getvalue()


class _GzipLines(fileio.FileSink):
    def open(self, file: Any) -> None:
        self._file = gzip.GzipFile(fileobj=file, mode="wb", compresslevel=6)

    def write(self, record: Any) -> None:
        self._file.write(json.dumps(record).encode() + b"\n")

    def flush(self) -> None:
        self._file.close()
