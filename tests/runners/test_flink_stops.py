"""A fault that no restart can mend stops a Flink stream, on clusters that would restart it forty times."""

import json
import sys

import apache_beam as beam
import pytest

from beam_s3sink import S3Connection, S3SinkError, StoreError, WriteToS3
from beam_s3sink.forward import WriteToSignalFx

from ..support import flink as cluster
from ..support import tools
from ..support.numbers import Numbers
from ..support.proxy import DENIED, SLOW_DOWN
from ..support.receivers import SignalFx
from ..support.servers import wait_for
from .test_flink import landed, wait_until_landed

pytestmark = [pytest.mark.flink, pytest.mark.xdist_group("flink")]


@pytest.fixture(scope="module")
def standalone(flink):
    with cluster.flink(embedded=False) as running:
        yield running


def stream(flink, bucket, connection=None, **options):
    pipeline = flink.pipeline(**options)
    pipeline | Numbers(turns=3, each=30) | WriteToS3(bucket.name, "t=all", max_records=30, connection=connection)
    return pipeline


def test_a_missing_bucket_stops_the_job_before_it_starts(flink, bucket):
    with pytest.raises(StoreError, match="the bucket does not exist"):
        flink.pipeline() | Numbers(1, 1) | WriteToS3("no-such-bucket")


def test_a_refusal_stops_the_job_and_its_checkpoint_loses_nothing(standalone, bucket, proxy):
    proxy.rule = lambda request: DENIED
    with pytest.raises(S3SinkError, match=r"the job was stopped: could not write .*AccessDenied"):
        stream(standalone, bucket, flink_master=standalone.master).run().wait_until_finish(60_000)
    [job] = standalone.jobs("CANCELED")
    assert standalone.rest(f"/jobs/{job}/checkpoints")["counts"]["restored"] <= 3  # Flink caches its answers
    proxy.rule = lambda request: None
    [checkpoint] = standalone.folder.glob(f"checkpoints/{job}/chk-*/_metadata")
    with standalone.running(stream(standalone, bucket, savepoint_path=checkpoint.parent)):
        wait_until_landed(standalone, bucket, 90)
    assert landed(bucket) == list(range(90))


def test_a_worker_of_its_own_stops_its_job_and_no_other(standalone, bucket, proxy):
    proxy.rule = lambda request: DENIED
    boot = {"command": str(standalone.folder / "boot")}
    script = f'#!/bin/sh\ncd "{tools.ROOT}"\nexec "{sys.executable}" -m tests.support.boot "$@"\n'
    (standalone.folder / "boot").write_text(script)
    (standalone.folder / "boot").chmod(0o700)
    options = {"environment_type": "PROCESS", "environment_config": json.dumps(boot), "sdk_location": "container"}
    other, cancelled = standalone.pipeline(parallelism=1), len(standalone.jobs("CANCELED"))
    other | Numbers(1, 1)
    with standalone.running(other):
        bystander = standalone.job()
        refused = stream(standalone, bucket, S3Connection(endpoint_url=proxy.endpoint), parallelism=1, **options)
        with pytest.raises(RuntimeError):
            refused.run().wait_until_finish(90_000)
        assert len(standalone.jobs("CANCELED")) == cancelled + 1
        assert standalone.jobs("RUNNING") == [bystander]


@pytest.mark.parametrize("cause", ["AccessDenied", "field 'when'", "check the token"])
def test_an_embedded_cluster_stops_at_the_first_failure(flink, bucket, proxy, cause):
    proxy.rule = lambda request: DENIED
    kept = set(flink.folder.glob("checkpoints/*/chk-*/_metadata"))
    with SignalFx() as receiver:
        pipeline = flink.pipeline()
        records = pipeline | Numbers(turns=1, each=30)
        if "token" in cause:
            records | WriteToSignalFx(receiver.url, token="wrong", metric_name="id", metric_value="#{id}")
        else:
            records |= beam.Map(lambda record: record | {"when": object()} if "field" in cause else record)
            records | WriteToS3(bucket.name, "t=all", max_records=30)
        with pytest.raises(S3SinkError, match=f"the job was stopped: .*{cause}"):
            pipeline.run().wait_until_finish(60_000)
    wait_for(lambda: not flink.is_up(), 20, "the cluster to end")
    assert cause != "AccessDenied" or set(flink.folder.glob("checkpoints/*/chk-*/_metadata")) > kept


def test_an_outage_that_outlasts_the_retries_is_left_to_a_restart(flink, bucket, proxy):
    proxy.fail("put", SLOW_DOWN)
    with flink.running(stream(flink, bucket, S3Connection(max_retries=0))):
        wait_until_landed(flink, bucket, 90)
        assert flink.checkpoints()["counts"]["restored"] == 1
    assert landed(bucket) == list(range(90))
