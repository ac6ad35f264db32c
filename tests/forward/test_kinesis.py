import base64
import hashlib
import json
import uuid

import pytest

from beam_s3sink import ConfigError, S3Connection, StoreError
from beam_s3sink.forward import WriteToKinesis

from ..support import servers
from ..support.proxy import RESET, Proxy
from .running import forward

pytestmark = pytest.mark.xdist_group("kinesis")


class Stream:
    def __init__(self, proxy, client):
        self.proxy, self.client, self.name = proxy, client, uuid.uuid4().hex
        client.create_stream(StreamName=self.name, ShardCount=1)

    def sink(self, name=None, retries=None, **settings):
        connection = S3Connection(endpoint_url=self.proxy.endpoint, max_retries=retries)
        return WriteToKinesis(name or self.name, connection=connection, **settings)

    def read(self):
        shard = {"ShardId": "shardId-000000000000", "ShardIteratorType": "TRIM_HORIZON"}
        start = self.client.get_shard_iterator(StreamName=self.name, **shard)["ShardIterator"]
        records = self.client.get_records(ShardIterator=start, Limit=10_000)["Records"]
        return [(record["PartitionKey"], record["Data"]) for record in records]

    def requests(self):
        bodies = [json.loads(request.body)["Records"] for request in self.proxy.seen("PutRecords")]
        return [[base64.b64decode(entry["Data"]) for entry in body] for body in bodies]


@pytest.fixture
def stream(moto_endpoint):
    with Proxy(moto_endpoint) as proxy:
        yield Stream(proxy, servers.client("kinesis", moto_endpoint))


def partly(*codes):
    entries = [{"ErrorCode": code} if code else {"SequenceNumber": "1", "ShardId": "s"} for code in codes]
    return 200, "", json.dumps({"FailedRecordCount": sum(map(bool, codes)), "Records": entries}).encode()


def test_a_key_for_each_record_or_a_hash(stream):
    arn = stream.client.describe_stream(StreamName=stream.name)["StreamDescription"]["StreamARN"]
    forward([{"k": 5, "b": b"\xff"}, {"b": "é"}], stream.sink(arn, body="#{b}", partition_key="#{k}"))
    assert stream.read() == [("5", b"\xff"), (hashlib.md5("é".encode()).hexdigest(), "é".encode())]


def test_requests_keep_to_500_records(stream):
    outcome = forward([{"id": n} for n in range(1100)], stream.sink(max_in_flight=1))
    assert [json.loads(data)["id"] for _, data in stream.read()] == list(range(1100))
    assert (list(map(len, stream.requests())), outcome.counters["records_sent"]) == ([500, 500, 100], 1100)


def test_keys_count_towards_the_size_of_a_request(stream):
    forward([b"x" * 40] * 5, stream.sink(partition_key="k" * 10, batch_size=149, max_in_flight=1))
    assert list(map(len, stream.requests())) == [2, 2, 1]


def test_only_failed_entries_are_sent_again(stream, delays):
    throttled = "ProvisionedThroughputExceededException"
    stream.proxy.fail("PutRecords", partly("", throttled, "", "InternalFailure"), RESET, partly("", throttled))
    forward([b"a", b"b", b"c", b"d"], stream.sink())
    assert stream.requests() == [[b"a", b"b", b"c", b"d"], [b"b", b"d"], [b"b", b"d"], [b"d"]]
    assert len(delays) == 3


def test_entries_that_keep_failing_fail_the_job(stream, delays):
    stream.proxy.rule = lambda request: partly("InternalFailure")
    with pytest.raises(StoreError, match="InternalFailure"):
        forward([b"a"], stream.sink(retries=2))
    assert len(stream.requests()) == 3


def test_records_beyond_the_limits_are_rejected(stream):
    records = [{"k": "k", "b": b"x" * (2**20 - 1)}, {"k": "k", "b": b"x" * 2**20}, {"k": "k" * 257, "b": b"x"}, {}]
    outcome = forward(records, stream.sink(body="#{b}", partition_key="#{k}", allow_dropping_events=True))
    assert stream.read() == [("k", records[0]["b"])]
    assert [rejected.record for rejected in outcome.rejected] == records[1:]


def test_a_missing_stream_stops_the_job_at_once(stream):
    with pytest.raises(StoreError, match=r"stream absent.*ResourceNotFound"):
        forward([b"a"], stream.sink("absent"))
    assert len(stream.requests()) == 1


@pytest.mark.parametrize("setting", [{"stream": "#{a}"}, {"batch_size": "11MB"}, {"partition_key": "k" * 257}])
def test_wrong_settings(setting):
    with pytest.raises(ConfigError, match=next(iter(setting))):
        WriteToKinesis(**{"stream": "s"} | setting)
