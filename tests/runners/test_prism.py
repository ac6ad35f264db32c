"""Prism, which DirectRunner picks for bounded jobs wherever it can be had."""

import logging

import apache_beam as beam
import pytest

from beam_s3sink import ReadFromS3Queue, WriteToS3

from ..conftest import need
from ..support import tools
from ..support.numbers import record
from ..support.queues import Queue, numbered_lines
from ..support.running import collect, ids, json_lines, parquet_rows

pytestmark = [pytest.mark.prism, pytest.mark.xdist_group("prism")]


@pytest.fixture
def prism(caplog):
    """Makes pipelines, and checks that Beam did not fall back to another engine."""
    location = need(tools.prism, "Prism")
    caplog.set_level(logging.INFO)
    yield lambda runner, *flags: beam.Pipeline(runner, argv=[f"--prism_location={location}", *flags])
    logged = "\n".join(each.getMessage() for each in caplog.get_records("call"))
    assert "Job state changed to" in logged and "Falling back" not in logged


@pytest.mark.parametrize("flags", [["DirectRunner"], ["PrismRunner"], ["PrismRunner", "--streaming"]], ids=" ".join)
def test_json_parquet_and_rejected_records(prism, bucket, tmp_path, flags):
    with prism(*flags) as job:
        records = job | beam.Create(range(3000)) | beam.Map(record)
        mixed = (records, job | "Bad" >> beam.Create([5])) | beam.Flatten()
        limits = {"max_records": 400, "rollover_secs": 3600, "inactivity_secs": 3600}
        result = mixed | WriteToS3(bucket.name, "t=#{tenant}", compression="gzip", rejected_prefix="bad", **limits)
        records | "Parquet" >> WriteToS3(f"file://{tmp_path}", "#{tenant}", format="parquet")
        written = collect(result.objects)
    assert ids(json_lines(bucket.objects("t="))) == ids(parquet_rows(tmp_path)) == list(range(3000))
    assert sorted(each.records for each in written) == [200] * 3 + [400] * 6
    assert [each["record"] for each in json_lines(bucket.objects("bad"))] == [5]


def test_a_queue_until_it_is_empty(prism, bucket, moto_endpoint):
    queue = Queue(moto_endpoint, bucket)
    for number in range(5):
        queue.announce(f"in/{number}.json", numbered_lines(number * 10, number * 10 + 10))
    with prism("DirectRunner") as job:
        job | ReadFromS3Queue(queue.url, envelope=False, until_empty=True) | WriteToS3(bucket.name, "out")
    assert ids(json_lines(bucket.objects("out"))) == list(range(50)) and queue.size() == 0
