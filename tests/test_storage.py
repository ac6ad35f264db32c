"""Uploads through faults, and what S3 is asked."""

import json
import random
import subprocess
import time
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from urllib.parse import parse_qs

import botocore.credentials
import pytest

from beam_s3sink import S3Connection, StoreError
from beam_s3sink.storage.parts import part_size

from .conftest import need
from .support import proxy as faults
from .support import servers, tools
from .support.running import ids, json_lines, write

FEW = [{"id": number} for number in range(5)]
LARGE = [{"id": number, "pad": f"{number:0100000}"} for number in range(180)]  # three parts
PASSING = [
    faults.SLOW_DOWN,
    faults.INTERNAL_ERROR,
    faults.CONFLICT,
    faults.RESET,
    faults.LOSE_ANSWER,
    faults.FAIL_AFTER,
]


def unfinished(bucket):
    return bucket.s3.list_multipart_uploads(Bucket=bucket.name).get("Uploads", [])


@pytest.mark.parametrize("fault", PASSING, ids=str)
@pytest.mark.parametrize("operation", ["put", "part", "complete"])
def test_c03_a_retry_gives_one_whole_object(bucket, proxy, delays, operation, fault):
    records = FEW if operation == "put" else LARGE
    proxy.fail(operation, fault, fault)
    outcome = write(records, bucket)
    assert delays
    assert bucket.keys() == [each.key for each in outcome.objects] and len(outcome.objects) == 1
    assert json_lines(bucket.objects()) == records
    assert unfinished(bucket) == []


def test_an_error_inside_a_200_answer_to_a_completion_is_retried(bucket, proxy, delays):
    proxy.fail("complete", (200, "InternalError"))
    write(LARGE, bucket)
    assert json_lines(bucket.objects()) == LARGE


@pytest.mark.parametrize(("operation", "records"), [("put", FEW), ("complete", LARGE)])
def test_c04_delays_grow_and_the_last_failure_names_the_object(bucket, proxy, delays, operation, records):
    proxy.fail(operation, *[faults.SLOW_DOWN] * 100)
    with pytest.raises(StoreError, match=f"s3://{bucket.name}/logs/part-.*SlowDown"):
        write(records, bucket, "logs", connection=S3Connection(max_retries=5))
    assert len(delays) == 5 and all(earlier < later for earlier, later in pairwise(delays))
    assert len({request.body for request in proxy.seen(operation)}) == 1
    assert bucket.keys() == unfinished(bucket) == []


def test_defaults_outlast_a_store_that_is_down_for_a_minute(bucket, proxy, delays):
    proxy.rule = lambda request: faults.RESET if sum(delays) < 60 else None
    write(FEW, bucket)
    assert json_lines(bucket.objects()) == FEW


@pytest.mark.slow
def test_the_same_on_the_wall_clock(bucket, proxy):
    back = time.monotonic() + 60
    proxy.rule = lambda request: faults.RESET if request.time < back else None
    write(FEW + LARGE, bucket, "#{id}")
    assert ids(json_lines(bucket.objects())) == ids(FEW + LARGE)


def test_defaults_survive_three_requests_in_eight_failing(bucket, proxy, delays):
    chance = random.Random(8)
    proxy.rule = lambda request: chance.choice(PASSING) if chance.random() < 3 / 8 else None
    records = LARGE + [{"id": number, "t": number} for number in range(180, 380)]
    write(records, bucket, "#{t}", compression=None)
    assert ids(json_lines(bucket.objects())) == list(range(380)) and len(delays) > 50


def test_a_refusal_or_a_missing_bucket_stops_the_job_at_once(bucket, proxy, delays):
    with pytest.raises(StoreError, match="the bucket does not exist"):
        write(FEW, "no-such-bucket")
    proxy.fail("put", faults.DENIED)
    with pytest.raises(StoreError, match="AccessDenied"):
        write(FEW, bucket)
    assert delays == []


def test_a_store_without_conditional_writes(bucket, proxy):
    proxy.rule = lambda request: (501, "NotImplemented") if "If-None-Match" in request.headers else None
    write(FEW, bucket)
    write(LARGE, bucket)
    assert len(json_lines(bucket.objects())) == 185
    assert sum("If-None-Match" in request.headers for request in proxy.requests) == 1


def test_c30_another_store_gets_the_bare_bytes(bucket, proxy):
    write(FEW, bucket, compression="gzip")
    [request] = proxy.requests
    assert [request.body] == list(bucket.objects().values())
    assert request.headers["If-None-Match"] == "*" and request.headers["Content-MD5"]
    assert not {"content-encoding", "x-amz-trailer"} & set(map(str.lower, request.headers))


@pytest.mark.parametrize("trailers", [False, True])
def test_tls(tmp_path, trailers):
    need(tools.minio, "MinIO")
    certificate = tmp_path / "public.crt"
    names = ["-subj", "/CN=127.0.0.1", "-addext", "subjectAltName=IP:127.0.0.1"]
    made = ["-keyout", tmp_path / "private.key", "-out", certificate]
    subprocess.run(
        ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", *names, *made], check=True, capture_output=True
    )
    with servers.minio(tmp_path) as endpoint:
        bucket = servers.Bucket(endpoint, verify=str(certificate))
        with pytest.raises(StoreError, match="CERTIFICATE_VERIFY_FAILED"):
            write(FEW, bucket, connection=S3Connection(endpoint_url=endpoint))
        connection = S3Connection(endpoint_url=endpoint, verify=str(certificate), trailing_checksums=trailers)
        write(FEW, bucket, "a", connection=connection)
        write(LARGE, bucket, "b", connection=connection)
        assert json_lines(bucket.objects()) == FEW + LARGE


@pytest.mark.parametrize(
    ("algorithm", "sent"), [("AES-256", "AES256"), ("KMS", "aws:kms"), ("DSSE-KMS", "aws:kms:dsse")]
)
def test_c29_attributes_reach_both_kinds_of_upload(moto_endpoint, algorithm, sent):
    bucket, key_id = servers.Bucket(moto_endpoint), None if sent == "AES256" else "alias/logs"
    settings = {"storage_class": "standard_ia", "tags": {"team": "a b+c=d"}, "metadata": {"source": "test"}}
    settings |= {"acl": "bucket-owner-full-control", "expected_bucket_owner": "123456789012", "count_metadata_key": "n"}
    with faults.Proxy(moto_endpoint) as proxy:
        for records in (FEW, LARGE):
            connection = S3Connection(endpoint_url=proxy.endpoint)
            [written] = write(
                records, bucket, algorithm=algorithm, key_id=key_id, connection=connection, **settings
            ).objects
            found = bucket.head(written.key)
            assert found["ServerSideEncryption"] == sent
            assert (found["StorageClass"], found["Metadata"]) == (
                "STANDARD_IA",
                {"source": "test", "n": str(len(records))},
            )
    for request in proxy.seen("put") + proxy.seen("create"):
        assert request.headers["x-amz-server-side-encryption-aws-kms-key-id"] == key_id
        assert request.headers["x-amz-acl"] == settings["acl"]
        assert parse_qs(request.headers["x-amz-tagging"]) == {"team": ["a b+c=d"]}
    assert {request.headers["x-amz-expected-bucket-owner"] for request in proxy.requests} == {"123456789012"}


def test_c29_the_policy_in_the_docs_is_enough(minio_bucket):
    page = (tools.ROOT / "docs" / "s3.md").read_text()
    policy = json.loads(page.partition("```json")[2].partition("```")[0].replace("my-bucket", minio_bucket.name))
    sts = servers.client("sts", minio_bucket.endpoint)
    keys = sts.assume_role(RoleArn="arn:aws:iam::0:role/any", RoleSessionName="test", Policy=json.dumps(policy))
    names = {"access_key_id": "AccessKeyId", "secret_access_key": "SecretAccessKey", "session_token": "SessionToken"}
    connection = S3Connection(**{ours: keys["Credentials"][theirs] for ours, theirs in names.items()})
    for records in (FEW, LARGE):
        write(records, minio_bucket, "logs", connection=connection, algorithm="KMS", key_id=servers.KMS_KEY)
    with pytest.raises(StoreError, match="AccessDenied"):
        write(FEW, minio_bucket, "elsewhere", connection=connection)
    assert len(json_lines(minio_bucket.objects())) == 185
    assert {minio_bucket.head(key)["ServerSideEncryption"] for key in minio_bucket.keys()} == {"aws:kms"}


def test_c28_a_role_is_assumed_once_and_again_before_it_expires(moto_endpoint, monkeypatch, caplog):
    bucket = servers.Bucket(moto_endpoint)
    with faults.Proxy(moto_endpoint) as proxy:
        role = {"role_arn": "arn:aws:iam::123456789012:role/logs", "external_id": "shared-secret"}
        connection = S3Connection(endpoint_url=proxy.endpoint, sts_headers={"x-amz-source-arn": "arn"}, **role)
        write(FEW, bucket, "#{id}", connection=connection)
        [assumed] = proxy.seen("post")
        later = datetime.now(UTC) + timedelta(minutes=61)
        monkeypatch.setattr(botocore.credentials, "_local_now", lambda: later)
        monkeypatch.setattr(
            botocore.credentials.DeferredRefreshableCredentials,
            "_seconds_remaining",
            lambda self: (self._expiry_time - later).total_seconds(),
        )
        monkeypatch.setattr(proxy, "rule", lambda request: monkeypatch.undo())  # the new credentials are fresh
        write(FEW, bucket, connection=connection)
    assert parse_qs(assumed.body.decode())["ExternalId"] == ["shared-secret"]
    assert assumed.headers["x-amz-source-arn"] == "arn"
    tokens = [request.headers["X-Amz-Security-Token"] for request in proxy.seen("put")]
    assert len(set(tokens[:5])) == 1 and tokens[0] != tokens[5]
    assert len(bucket.keys()) == 6 and tokens[0] not in caplog.text


def test_a_named_profile(minio_bucket, tmp_path, monkeypatch):
    (tmp_path / "keys").write_text(
        f"[logs]\naws_access_key_id={servers.ACCESS_KEY}\naws_secret_access_key={servers.SECRET_KEY}"
    )
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "keys"))
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    write(FEW, minio_bucket, connection=S3Connection(profile="logs"))
    assert json_lines(minio_bucket.objects()) == FEW
    with pytest.raises(StoreError, match=r"profile \(other\) could not be found"):
        write(FEW, minio_bucket, connection=S3Connection(profile="other"))


def test_parts_are_equal_and_grow_to_fit_the_largest_object(bucket, proxy):
    write(LARGE, bucket)
    assert sorted(len(request.body) for request in proxy.seen("part"))[1:] == [8 * 2**20] * 2
    assert 5 * 2**40 / 10_000 < part_size(5 * 2**40) < 5 * 2**30


@pytest.mark.parametrize("format", ["json", "parquet"])
def test_staging_on_s3(bucket, format):
    records = [{"id": number, "pad": random.Random(number).randbytes(5000).hex()} for number in range(180)]
    outcome = write(records, bucket, "logs", format=format, staging_location=f"s3://{bucket.name}/staged")
    assert [each.records for each in outcome.objects] == [180] and bucket.keys("staged/")
