"""Exactly once on a real Flink, through restarts."""

import io
import itertools
import random
import time

import apache_beam as beam
import pyarrow.parquet as pq
import pytest

from beam_s3sink import ReadFromS3Queue, WriteToS3
from beam_s3sink.rolling import OpenObject
from beam_s3sink.storage.s3 import Bucket

from ..support import flink as cluster
from ..support.numbers import Numbers, record
from ..support.queues import Queue, numbered_lines
from ..support.running import collect, example, ids, json_lines
from ..support.servers import wait_for

pytestmark = [pytest.mark.flink, pytest.mark.xdist_group("flink")]


def landed(bucket, prefix="t="):
    """Every id in the bucket. Each object is parsed whole, so a partial one fails the test."""
    found = []
    for key, body in bucket.objects(prefix).items():
        parquet = key.endswith(".parquet")
        found += ids(pq.read_table(io.BytesIO(body)).to_pylist() if parquet else json_lines({key: body}))
    return sorted(found)


def wait_until_landed(flink, bucket, count, prefix="t="):
    wait_for(lambda: len(set(landed(bucket, prefix))) >= count or time.sleep(0.5), 200, f"{count} records")
    flink.wait_for_checkpoints(5)  # time for a duplicate to show


def nth_call(number):
    calls = itertools.count(1)
    return lambda *arguments, **keywords: next(calls) >= number


def batch(flink, bucket):
    pipeline = flink.pipeline(streaming=False)
    records = pipeline | beam.Create(range(4)) | beam.FlatMap(lambda n: map(record, range(n * 500, n * 500 + 500)))
    records | "JSON" >> WriteToS3(bucket.name, "t=#{tenant}", compression="gzip", max_records=300)
    records | "Parquet" >> WriteToS3(bucket.name, "p=#{tenant}", format="parquet")
    pipeline.run().wait_until_finish()


def test_batch(flink, bucket):
    batch(flink, bucket)
    assert landed(bucket) == landed(bucket, "p=") == list(range(2000))


def test_the_first_example_runs_unchanged(flink, bucket):
    example("first.py", f"s3://{bucket.name}", "--runner=FlinkRunner", *flink.flags(streaming=False))
    assert landed(bucket, "tenant=") == list(range(10_000))


def test_a_failed_batch_stops_where_a_restart_would_write_twice(flink, bucket, fail_once):
    fail_once(Bucket, "put", nth_call(2), after=True)
    with pytest.raises(RuntimeError, match="injected fault"):
        batch(flink, bucket)
    assert all(len(found) == len(set(found)) for found in (landed(bucket), landed(bucket, "p=")))


def test_stream_is_exactly_once_through_a_failure_at_each_step(flink, bucket, fail_once):
    fail_once(OpenObject, "add", nth_call(8))  # before a seal
    fail_once(Bucket, "put", nth_call(1))  # between seal and upload
    fail_once(Bucket, "request", lambda *a, **request: request.get("PartNumber") == 2)  # in mid-upload
    fail_once(Bucket, "put", nth_call(3), after=True)  # just after an upload
    pipeline = flink.pipeline()
    records = pipeline | Numbers(turns=12, each=100, padding=20_000)
    records | "JSON" >> WriteToS3(bucket.name, "t=all", compression="gzip", size_mb=9, inactivity_secs=8)
    records | "Parquet" >> WriteToS3(bucket.name, "p=#{tenant}", format="parquet", include_keys=["id"])
    with flink.running(pipeline):
        wait_until_landed(flink, bucket, 1200)
    assert landed(bucket) == landed(bucket, "p=") == list(range(1200))


@pytest.mark.parametrize(("barrier", "exactly_once"), [("none", False), ("auto", True), ("stable_input", True)])
def test_only_a_barrier_prevents_duplicates(flink, bucket, fail_once, barrier, exactly_once):
    fail_once(Bucket, "put", nth_call(1), after=True)
    pipeline = flink.pipeline()
    pipeline | Numbers(turns=3, each=30) | WriteToS3(bucket.name, "t=all", max_records=30, barrier=barrier)
    with flink.running(pipeline):
        wait_until_landed(flink, bucket, 90)
    assert set(landed(bucket)) == set(range(90))
    assert (len(landed(bucket)) == 90) is exactly_once


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_twenty_restarts_at_random_moments(flink, bucket, monkeypatch):
    chance, restarts, last = random.Random(20), [], [time.monotonic()]

    def unreliable(original):
        def failing(*arguments, **keywords):
            for after in (False, True):
                answer = original(*arguments, **keywords) if after else None
                if len(restarts) < 20 and time.monotonic() > last[0] and chance.random() < 0.2:
                    restarts.append(original.__name__)
                    last[0] = time.monotonic() + chance.uniform(2, 6)
                    raise RuntimeError("injected fault")
            return answer

        return failing

    for kind, name in ((OpenObject, "add"), (OpenObject, "_emit"), (Bucket, "put"), (Bucket, "request")):
        monkeypatch.setattr(kind, name, unreliable(getattr(kind, name)))
    pipeline = flink.pipeline()
    sink = WriteToS3(bucket.name, "t=#{tenant}", compression="gzip", max_records=70, rollover_secs=1)
    pipeline | Numbers(turns=400, each=100) | sink
    with flink.running(pipeline):
        wait_for(lambda: len(restarts) == 20, 300, "twenty faults")
        wait_until_landed(flink, bucket, 40_000)
        assert flink.checkpoints()["counts"]["restored"] >= 20
    assert landed(bucket) == list(range(40_000))


def test_parquet_closes_once_for_each_checkpoint(flink, bucket):
    pipeline = flink.pipeline(checkpoint_ms=1500)
    written = collect((pipeline | Numbers(10**6, 10) | WriteToS3(bucket.name, "t=all", format="parquet")).objects)
    with flink.running(pipeline):
        wait_for(lambda: written)
        before = len(written)
        flink.wait_for_checkpoints(8)
        assert 6 <= len(written) - before <= 10
    assert {each.closed_by for each in written} == {"checkpoint"}


@pytest.mark.parametrize("options", [{}, {"shutdown_sources_after_idle_ms": 0}], ids=["stays up", "shuts down"])
def test_end_of_input_writes_the_open_objects(flink, bucket, options):
    pipeline = flink.pipeline(**options)
    records = pipeline | beam.Create(range(500)) | beam.Map(record)
    records | WriteToS3(bucket.name, "t=#{tenant}", max_records=100, rollover_secs=3600, inactivity_secs=3600)
    with flink.running(pipeline) as result:
        if options:
            assert result.wait_until_finish(60_000) == "DONE"
        else:
            wait_until_landed(flink, bucket, 500)
    assert landed(bucket) == list(range(500))


def test_the_last_objects_survive_a_restart_after_the_end_of_input(flink, bucket, fail_once):
    fail_once(Bucket, "put", nth_call(1))
    pipeline = flink.pipeline()
    sink = WriteToS3(bucket.name, "t=all", max_records=100, rollover_secs=3600, inactivity_secs=3600)
    pipeline | Numbers(turns=5, each=25, ends=True) | sink
    with flink.running(pipeline):
        wait_until_landed(flink, bucket, 125)
    assert landed(bucket) == list(range(125))


def held_open(flink, bucket, seen, **options):
    """A job with 200 records written, and 50 in an object that no timer will close."""
    pipeline = flink.pipeline(**options)
    records = pipeline | Numbers(turns=5, each=50)
    seen.append(collect(records))
    records | WriteToS3(bucket.name, "t=all", max_records=100, rollover_secs=3600, inactivity_secs=3600)
    return pipeline


def test_drain_writes_open_and_sealed_objects(flink, bucket):
    seen = []
    with flink.running(held_open(flink, bucket, seen, checkpoint_ms=60_000)) as result:
        wait_for(lambda: len(seen[0]) == 250)
        assert landed(bucket) == []
        flink.stop(drain=True)
        assert result.wait_until_finish(60_000) == "DONE"
    assert landed(bucket) == list(range(250))


def test_open_objects_outlive_a_cancel_and_a_stop_with_savepoint(bucket, flink):
    with cluster.flink(embedded=False) as standalone:
        with standalone.running(held_open(standalone, bucket, [])):
            wait_until_landed(standalone, bucket, 200)
        [checkpoint] = standalone.folder.glob("checkpoints/*/chk-*/_metadata")
        with standalone.running(held_open(standalone, bucket, [], savepoint_path=checkpoint.parent)) as result:
            standalone.wait_for_checkpoints(1)
            savepoint = standalone.stop(drain=False)
            result.wait_until_finish(60_000)
        assert landed(bucket) == list(range(200))
        with standalone.running(held_open(standalone, bucket, [], savepoint_path=savepoint)) as result:
            standalone.wait_for_checkpoints(1)
            standalone.stop(drain=True)
            result.wait_until_finish(60_000)
    assert landed(bucket) == list(range(250))


def test_large_objects_are_staged_and_shards_share_a_prefix(flink, bucket):
    pipeline = flink.pipeline()
    staging = f"s3://{bucket.name}/staged"
    sink = WriteToS3(bucket.name, "t=all", size_mb=1024, num_shards=2, staging_location=staging)
    pipeline | Numbers(turns=5, each=300, padding=100_000, ends=True) | sink
    with flink.running(pipeline):
        wait_for(lambda: len(bucket.keys("t=")) == 2, 120)
        largest_state = max(each["state_size"] for each in flink.checkpoints()["history"])
    assert max(bucket.head(key)["ContentLength"] for key in bucket.keys("t=")) > 64 * 2**20 > 10 * largest_state
    assert landed(bucket) == list(range(1500))
    assert bucket.keys("staged/")


def test_queue_loses_nothing_through_a_restart(flink, bucket, moto_endpoint, fail_once):
    fail_once(OpenObject, "add", nth_call(1))
    queue = Queue(moto_endpoint, bucket, visibility=3)
    for number in range(20):
        queue.announce(f"in/{number}.json", numbered_lines(number * 10, number * 10 + 10))
    pipeline = flink.pipeline()
    pipeline | ReadFromS3Queue(queue.url, envelope=False) | WriteToS3(bucket.name, "t=all", inactivity_secs=1)
    with flink.running(pipeline) as result:
        wait_for(lambda: queue.size() == 0, 120, "an empty queue")
        flink.stop(drain=True)
        assert result.wait_until_finish(60_000) == "DONE"
    assert set(landed(bucket)) == set(range(200))


def test_queue_until_empty_is_a_batch(flink, bucket, moto_endpoint):
    queue = Queue(moto_endpoint, bucket)
    for number in range(20):
        queue.announce(f"in/{number}.json", numbered_lines(number * 10, number * 10 + 10))
    with flink.pipeline(streaming=False) as pipeline:
        pipeline | ReadFromS3Queue(queue.url, envelope=False, until_empty=True) | WriteToS3(bucket.name, "t=all")
    assert landed(bucket) == list(range(200))
    assert queue.size() == 0
