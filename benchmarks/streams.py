"""Endless input: a paced local stream, and what the barrier costs on Flink."""

import contextlib
import gzip
import json
import statistics
import subprocess
import tempfile
import threading
import time
from pathlib import Path

import apache_beam as beam

from tests.support import servers
from tests.support.numbers import Numbers
from tests.support.running import COMMAND, collect

from . import data, writing
from .commands import memory_mib
from .jobs import Job, Place, Result

RATE = 200_000
_IDLE_SECS = 5


def paced(job: Job, place: Place) -> Result:
    """Pipes records into the command at a fixed rate. Now and then, a lone record shows how late a timer is."""
    events, s3 = data.Events(job.prefixes), servers.client("s3", place.endpoint)
    blocks = [events.lines(*share) for share in data.shares(RATE)]  # making each anew would take a core
    late, memory, spooled = [], [], []

    def watch(tenant: str, sent: float) -> None:
        time.sleep(_IDLE_SECS)
        servers.wait_for(lambda: s3.list_objects_v2(Bucket=place.bucket, Prefix=f"tenant={tenant}/")["KeyCount"])
        late.append(time.perf_counter() - sent - _IDLE_SECS)

    with tempfile.TemporaryDirectory() as spool:
        options = ["--compression=gzip", f"--inactivity-secs={_IDLE_SECS}", f"--staging-location={spool}"]
        command = [COMMAND, "write", "-", f"s3://{place.bucket}/{job.prefix}", *options, "--rollover-secs=30"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, bufsize=0) as sink:
            assert sink.stdin
            sink.stdin.write(blocks[0])  # returns once the command is reading
            started, threads = time.perf_counter(), []
            for turn in range(1, job.records // data.SHARE):
                time.sleep(max(0, started + turn * data.SHARE / RATE - time.perf_counter()))
                block = blocks[turn % len(blocks)]
                if turn % 97 == 0 and (turn * data.SHARE + 2 * _IDLE_SECS * RATE) < job.records:
                    block = block.replace(b'"tenant":"t', b'"tenant":"lone%d-' % turn, 1)
                    tenant = block.partition(b'"tenant":"')[2].partition(b'"')[0].decode()
                    threads.append(threading.Thread(target=watch, args=(tenant, time.perf_counter())))
                    threads[-1].start()
                sink.stdin.write(block)
                if turn % 20 == 0:
                    memory.append(memory_mib(sink.pid, "VmRSS"))
                    spooled.append(_size(spool) / 2**20)
            seconds, peak = time.perf_counter() - started, memory_mib(sink.pid, "VmHWM")
    minute = min(60, len(memory) // 3)
    levels = (f"{max(level[minute : 2 * minute]):.0f} and {max(level[-minute:]):.0f}" for level in (memory, spooled))
    note = "second and last minute: memory {} MiB, spool {} MiB; ".format(*levels)
    note += f"idle objects landed {statistics.median(late):.2f} s late, at worst {max(late):.2f} s"
    return Result(seconds, peak_mib=peak, note=note)


def _size(folder: str) -> int:
    size = 0
    for path in Path(folder).glob("*/*"):
        with contextlib.suppress(FileNotFoundError):
            size += path.stat().st_size
    return size


def on_flink(job: Job, place: Place) -> Result:
    """A checkpointed stream, timed until its last object has landed."""
    pipeline = writing.pipeline(job, place)
    shares = pipeline | Numbers(job.records // data.SHARE // 10, 10, ends=True)
    records = shares | beam.FlatMap(lambda n: writing.generate(job, (n["id"] * data.SHARE, (n["id"] + 1) * data.SHARE)))
    written = collect((records | writing.sink(job, place)).objects)
    started, result = time.perf_counter(), pipeline.run()
    servers.wait_for(lambda: sum(each.records for each in written) >= job.records, 600)
    seconds = time.perf_counter() - started
    result.cancel()
    return Result(seconds)


def delay_on_flink(job: Job, place: Place) -> Result:
    """The median time from a record that fills an object to that object's landing."""
    pipeline = writing.pipeline(job, place)
    records = pipeline | Numbers(job.records, 1) | beam.Map(lambda record: record | {"at": time.time()})
    landed = collect((records | writing.sink(job, place)).objects | beam.Map(lambda each: (each.key, time.time())))
    result = pipeline.run()
    servers.wait_for(lambda: len(landed) >= job.records, 600)
    result.cancel()
    s3 = servers.client("s3", place.endpoint)
    bodies = ((gzip.decompress(s3.get_object(Bucket=place.bucket, Key=key)["Body"].read()), at) for key, at in landed)
    return Result(statistics.median(at - json.loads(body)["at"] for body, at in bodies))
