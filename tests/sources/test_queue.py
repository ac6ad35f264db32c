"""ReadFromS3Queue on the local runners."""

import gzip
import json
import random
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import apache_beam as beam
import pytest

from beam_s3sink import ReadFromS3Queue, S3Connection, SourceError, WriteToS3

from ..conftest import sample
from ..support import proxy as faults
from ..support import servers
from ..support.queues import Queue, created, numbered_lines
from ..support.running import COMMAND, collect, command, ids, json_lines, pipeline, query
from ..support.servers import wait_for

both_engines = pytest.mark.parametrize("engine", ["fn", "bundle-streaming"])


@pytest.fixture
def queue(moto_endpoint, bucket):
    return Queue(moto_endpoint, bucket, visibility=2)


def drain(url, engine="fn", into=None, **settings):
    with pipeline(engine) as job:
        found = collect(job | ReadFromS3Queue(url, **{"until_empty": True, "envelope": False} | settings))
        if into is not None:
            into.append(found)
    return found


def in_sns(message):
    return {"Type": "Notification", "Message": json.dumps(message)}


def test_c31_keys_are_decoded_once_and_events_say_where_they_came_from(queue, bucket):
    key = "dt=2024-01-01/a b+c%20é.log"
    etag = bucket.put(key, b"\nhello\n")["ETag"].strip('"')
    message = created(bucket.name, "KEY")
    queue.send(json.dumps(message).replace("KEY", "dt%3D2024-01-01/a+b%2Bc%2520%C3%A9.log"))
    [event] = drain(queue.url, envelope=True)
    expected = {"_raw": "hello", "line": 2, "bucket": bucket.name, "key": key, "etag": etag, "index": "main"}
    assert event.items() >= (expected | {"accountID": "123456789012", "sourcetype": "aws:s3:plaintext"}).items()
    assert abs(event["lastModified"] - time.time()) < 60 and queue.size() == 0


@both_engines
def test_c32_c33_every_kind_of_message(queue, bucket, proxy, engine, caplog):
    for number in range(4):
        bucket.put(f"{number} .json", numbered_lines(number, number + 1))
    bucket.put("empty.log.gz", b"")
    detail = {"bucket": {"name": bucket.name}, "object": {"key": "3 .json"}}
    for message in (
        {"Event": "s3:TestEvent"},
        in_sns({"Event": "s3:TestEvent"}),
        created(bucket.name, "gone", event="ObjectRemoved:Delete"),
        created(bucket.name, "dir/", "empty.log.gz"),
        "hello",
        created(bucket.name, "0 .json", "1 .json"),
        in_sns(created(bucket.name, "2 .json")),
        {"source": "aws.s3", "detail-type": "Object Created", "detail": detail},
    ):
        queue.send(message)
    assert ids(drain(queue.url, engine)) == [0, 1, 2, 3]
    assert len(proxy.requests) == 5 and queue.size() == 1
    assert "is not an S3 notification" in caplog.text


def test_notifications_that_s3_and_sns_really_send(moto_endpoint, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", moto_endpoint)
    bucket, sns = servers.Bucket(moto_endpoint), servers.client("sns", moto_endpoint)
    queue, topic = Queue(moto_endpoint, bucket), sns.create_topic(Name=bucket.name)["TopicArn"]
    arn = queue.sqs.get_queue_attributes(QueueUrl=queue.url, AttributeNames=["QueueArn"])["Attributes"]["QueueArn"]
    sns.subscribe(TopicArn=topic, Protocol="sqs", Endpoint=arn)
    notify = {"TopicConfigurations": [{"TopicArn": topic, "Events": ["s3:ObjectCreated:*"]}]}
    bucket.s3.put_bucket_notification_configuration(Bucket=bucket.name, NotificationConfiguration=notify)
    bucket.put("a.json", numbered_lines(0, 3))
    assert ids(drain(queue.url)) == [0, 1, 2] and queue.size() == 0


def test_the_announced_version_is_read(queue, bucket):
    bucket.s3.put_bucket_versioning(Bucket=bucket.name, VersioningConfiguration={"Status": "Enabled"})
    first = bucket.put("a.json", numbered_lines(0, 1))["VersionId"]
    bucket.put("a.json", numbered_lines(1, 2))
    queue.send(created(bucket.name, "a.json", versionId=first))
    assert drain(queue.url) == [{"id": 0}]


@both_engines
def test_c33_unreadable_objects_are_named_and_block_nothing(queue, bucket, engine):
    queue.send(created(bucket.name, "vanished.json"))
    queue.announce("cut.json.gz", gzip.compress(numbered_lines(100, 101))[:15])
    queue.announce("good.json", numbered_lines(0, 2))
    with pytest.raises(SourceError, match="2 of the announced objects") as raised:
        drain(queue.url, engine, found := [])
    assert str(raised.value).count("vanished.json") == str(raised.value).count("cut.json.gz") == 1
    assert ids(found[0]) == [0, 1] and queue.size() == 1


@both_engines
def test_c34_a_message_stays_until_all_its_objects_are_read(queue, bucket, proxy, engine, delays):
    for number in range(2):
        bucket.put(f"{number}.json", numbered_lines(number, number + 1))
    queue.send(created(bucket.name, "0.json", "1.json"))
    proxy.rule = lambda request: faults.INTERNAL_ERROR if "1.json" in request.path else None
    with pytest.raises(SourceError, match=r"1\.json"):
        drain(queue.url, engine, connection=S3Connection(max_retries=2))
    proxy.rule = lambda request: None
    wait_for(lambda: queue.counts() == (1, 0))
    assert ids(drain(queue.url, engine)) == [0, 1] and queue.size() == 0


@both_engines
def test_c34_a_failure_downstream_deletes_nothing(queue, engine):
    queue.announce("a.json", numbered_lines(0, 2))
    with pytest.raises(Exception, match="division by zero"), pipeline(engine) as job:
        job | ReadFromS3Queue(queue.url, until_empty=True) | beam.Map(lambda event: 1 / 0)
    assert queue.size() == 1


def test_c35_slow_objects_are_read_once_by_two_readers(queue, proxy):
    for number in range(10):
        queue.announce(f"{number}.json", numbered_lines(number, number + 1))
    proxy.rule = lambda request: time.sleep(3)

    def second_reader():
        time.sleep(3)  # past the visibility timeout
        return drain(queue.url)

    with ThreadPoolExecutor() as threads:
        second = threads.submit(second_reader)
        assert ids(drain(queue.url, "bundle-streaming") + second.result()) == list(range(10))
    assert len(proxy.requests) == 10 and queue.size() == 0


def test_a_broken_download_goes_on_where_it_stopped(queue, proxy, delays):
    queue.announce("a.json", numbered_lines(0, 500_000))
    proxy.fail("get", faults.CUT_ANSWER, faults.CUT_ANSWER, faults.RESET)
    assert [record["id"] for record in drain(queue.url)] == list(range(500_000))
    assert proxy.requests[-1].headers["Range"] and proxy.requests[-1].headers["If-Match"]


def test_a_partly_failed_delete_is_retried(queue, moto_endpoint, delays):
    queue.announce("a.json", numbered_lines(0, 1))
    answer = {"Successful": [], "Failed": [{"Id": "0", "SenderFault": False, "Code": "InternalError"}]}
    with faults.Proxy(moto_endpoint) as proxy:
        proxy.fail("DeleteMessageBatch", (200, "", json.dumps(answer).encode()))
        drain(queue.url.replace(moto_endpoint, proxy.endpoint))
    assert len(proxy.seen("DeleteMessageBatch")) == 2 and queue.size() == 0


def test_an_endless_read_deletes_a_message_once_its_object_is_written(queue, bucket):
    queue.announce("in/a.json", numbered_lines(0, 3))
    source = ReadFromS3Queue(queue.url, envelope=False)
    job = beam.Pipeline("DirectRunner")
    job | source | WriteToS3(bucket.name, "out", max_records=4)
    with ThreadPoolExecutor() as threads:
        running = threads.submit(lambda: job.run().wait_until_finish())
        try:
            wait_for(lambda: queue.counts() == (0, 1))
            time.sleep(3)
            assert queue.counts() == (0, 1) and not bucket.keys("out/")
            queue.announce("in/b.json", numbered_lines(3, 4))
            wait_for(lambda: queue.size() == 0)
            assert ids(json_lines(bucket.objects("out/"))) == list(range(4))
            queue.announce("in/c.json", numbered_lines(4, 6))
            wait_for(lambda: queue.counts() == (0, 1))
        finally:
            source.stop()
        running.result()
    assert ids(json_lines(bucket.objects("out/"))) == list(range(6)) and queue.size() == 0


def test_sigkill_at_any_moment_loses_nothing(queue, bucket):
    chance, count = random.Random(5), 0
    arguments = ["write", queue.url, f"s3://{bucket.name}/out", "--max-records", "70", "--inactivity-secs", "0.3"]
    for _ in range(4):
        written = len(bucket.keys("out/"))
        with subprocess.Popen([COMMAND, *arguments]) as process:
            deadline = None
            while not deadline or time.monotonic() < deadline:
                queue.announce(f"in/{count}.json", numbered_lines(count, count := count + 50))
                time.sleep(0.1)
                if not deadline and len(bucket.keys("out/")) > written:
                    deadline = time.monotonic() + chance.uniform(0, 1.5)
            process.send_signal(signal.SIGKILL)
    wait_for(lambda: queue.counts()[1] == 0)
    assert queue.size() < count / 50
    assert command(*arguments, "--until-empty").returncode == 0
    assert set(ids(json_lines(bucket.objects("out/")))) == set(range(count)) and queue.size() == 0


def test_cloudtrail_files_become_parquet_with_one_command(queue, bucket, tmp_path):
    events = [json.loads(line) for line in sample("cloudtrail_events.jsonl").read_bytes().splitlines()]
    for start in range(0, len(events), 100):
        queue.announce(f"in/{start}.json.gz", gzip.compress(json.dumps({"Records": events[start:][:100]}).encode()))
    target = f"s3://{bucket.name}/out/#{{eventSource}}"
    done = command("write", queue.url, target, "--until-empty", "--json-field", "Records", "--format", "parquet")
    assert (done.returncode, done.stderr, queue.size()) == (0, "", 0)
    found = query(f"SELECT eventID FROM '{bucket.download(tmp_path, 'out/')}/**/*.parquet'")
    assert sorted(row["eventID"] for row in found) == sorted(event["eventID"] for event in events)
    assert len(found) == 840 and len(bucket.keys("out/")) == 9
