"""ReadFromS3Queue beside ReadFromText, on the workloads of DSP's manual. Sizes are before compression."""

import csv
import gzip
import io
import time
from pathlib import Path
from typing import Any

import apache_beam as beam
from apache_beam.metrics import Metrics

from beam_s3sink import ReadFromS3Queue
from tests.support import servers
from tests.support.queues import Queue, created
from tests.support.running import counters

from . import data, writing
from .jobs import Job, Place, Result

_BUCKET = "inputs"


def ours(job: Job, place: Place) -> Result:
    keys, size, lines = _objects(job, place)
    with servers.moto() as endpoint:
        queue = Queue(endpoint, None, visibility=600)
        for key in keys:
            queue.send(created(_BUCKET, key))
        return _timed(job, place, size, lines, ReadFromS3Queue(queue.url, until_empty=True))


def read_from_text(job: Job, place: Place) -> Result:
    """It only splits lines. Ours also checks or parses them, and wraps each in DSP's event."""
    keys, size, lines = _objects(job, place)
    glob = f"s3://{_BUCKET}/{keys[0].partition('/')[0]}/*"
    return _timed(
        job, place, size, lines, beam.io.ReadFromText(glob, validate=False, skip_header_lines=job.format == "csv")
    )


class _Count(beam.DoFn):
    def start_bundle(self) -> None:
        self.count = 0

    def process(self, element: Any) -> None:
        self.count += 1

    def finish_bundle(self) -> None:
        Metrics.counter("benchmark", "read").inc(self.count)


def _timed(job: Job, place: Place, size: int, lines: int, read: beam.PTransform) -> Result:
    started, pipeline = time.perf_counter(), writing.pipeline(job, place)
    _ = pipeline | read | beam.ParDo(_Count())
    result = pipeline.run()
    result.wait_until_finish()
    seconds = time.perf_counter() - started
    assert counters(result)["read"] == lines
    return Result(seconds, job.records, size)


def _columns(event: dict[str, Any]) -> dict[str, Any]:
    http = event.pop("http")
    return event | http | {"tags": " ".join(event["tags"])}


def _objects(job: Job, place: Place) -> tuple[list[str], int, int]:
    """`prefixes` objects of `records` MiB in all, each made of one block of distinct records, repeated."""
    mib = job.records // job.prefixes
    events = data.Events(16).between(0, 6000)
    if job.format == "csv":
        rows = list(map(data.flat if job.shape == "quoted" else _columns, events))
        csv.writer(out := io.StringIO()).writerows(row.values() for row in rows)
        text, header = out.getvalue().encode(), ",".join(rows[0]).encode() + b"\n"
    else:
        text, header = data.Events(16).lines(0, 3500), b""
    block = text[: text.rindex(b"\n", 0, 2**20) + 1]
    folder = f"{job.shape}-{job.format}-{job.compression}-{job.prefixes}-{mib}"
    ending = {"text": "txt"}.get(job.format, job.format) + ".gz" * bool(job.compression)
    keys = [f"{folder}/{number}.{ending}" for number in range(job.prefixes)]
    if not (done := Path(place.folder, folder)).exists():
        s3 = servers.client("s3", place.endpoint)
        if _BUCKET not in [each["Name"] for each in s3.list_buckets()["Buckets"]]:
            s3.create_bucket(Bucket=_BUCKET)
        pack = gzip.compress if job.compression else bytes
        members = max(1, mib // 50)  # a very large object is several gzip members
        with (body := done.with_suffix(".body")).open("wb") as file:
            file.writelines([pack(header + block * (mib // members))] * members)
        for key in keys:
            s3.upload_file(str(body), _BUCKET, key)
        done.touch()
    return keys, len(block) * job.records, block.count(b"\n") * job.records
