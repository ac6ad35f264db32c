"""Records to JSON lines, on each local engine."""

import dataclasses
import enum
import gzip
import json
import os
import random
import re
import resource
import tempfile
import uuid
import zlib
from collections import OrderedDict
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, time
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pytest
from apache_beam.testing.util import assert_that, equal_to
from apache_beam.transforms import window

from beam_s3sink import ReadFromFiles, RecordError, WriteToS3
from beam_s3sink.records import Batch

from .conftest import sample
from .support.running import ENGINES, files, ids, json_lines, pipeline, query, source, unpacked, write

NAME = r"part-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}-(\d+)"


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(("compression", "ending"), [(None, ".json"), ("gzip", ".json.gz"), ("zstd", ".json.zst")])
def test_c05_records_land_under_their_prefixes_when_input_ends(bucket, engine, compression, ending):
    records = [{"id": number, "t": number % 3} for number in range(100)]
    limits = {"size_mb": 1024, "rollover_secs": 3600, "inactivity_secs": 3600}
    outcome = write(records, bucket, "logs/t=#{t}", engine, compression=compression, **limits)
    objects = bucket.objects()
    assert [bool(re.fullmatch(f"logs/t={t}/{NAME}{ending}", key)) for t, key in enumerate(objects)] == [True] * 3
    assert json_lines(objects) == records[0::3] + records[1::3] + records[2::3]
    assert sorted(outcome.objects) == [
        (bucket.name, key, len(json_lines({key: body})), len(body), "end") for key, body in objects.items()
    ]
    size = sum(map(len, objects.values()))
    assert outcome.counters == {
        "records_written": 100,
        "bytes_written": size,
        "objects_written": 3,
        "objects_closed_by_end": 3,
    }


@pytest.mark.parametrize("engine", ENGINES)
def test_c05_empty_input_writes_nothing(bucket, engine):
    assert write([], bucket, engine=engine).objects == bucket.keys() == []


@pytest.mark.parametrize("engine", ENGINES)
def test_results_reach_a_later_group_by_key(tmp_path, engine):
    with pipeline(engine) as job:
        result = source(job, [{"t": n % 2} for n in range(5)]) | WriteToS3(f"file://{tmp_path}", "#{t}")
        assert_that(result.objects | beam.Map(lambda written: written.records), equal_to([3, 2]))


def test_c01_parallel_jobs_never_share_a_key_and_never_look(bucket, proxy):
    def job(start):
        write([{"id": n} for n in range(start, start + 400)], bucket, "logs", max_records=10, num_shards=4)

    with ThreadPoolExecutor() as threads:
        list(threads.map(job, (0, 400)))
    assert ids(json_lines(bucket.objects())) == list(range(800))
    assert {request.method for request in proxy.requests} == {"PUT"}
    assert len({request.path for request in proxy.requests}) == len(proxy.requests) == 80


def test_c02_two_sinks_and_a_rerun_replace_nothing(bucket):
    for _ in range(2):
        with pipeline() as job:
            records = source(job, [{"id": 1}])
            records | "One" >> WriteToS3(bucket.name, "logs")
            records | "Two" >> WriteToS3(bucket.name, "logs")
    assert json_lines(bucket.objects()) == [{"id": 1}] * 4


@pytest.mark.parametrize("engine", ["fn", "bundle-streaming"])
def test_c07_size_counts_stored_bytes(tmp_path, engine):
    outcome = write([{"m": "é" * 495 + "x"}] * 2500, tmp_path, engine=engine, size_mb=1_000_000 / 2**20)
    by_number = sorted(outcome.objects, key=lambda written: re.search(NAME, written.key)[2])
    assert [written[2:] for written in by_number] == [(1000, 10**6, "size")] * 2 + [(500, 500_000, "end")]


@pytest.mark.parametrize("compression", ["gzip", "zstd"])
def test_c07_compressed_objects_are_nearly_full_and_never_over(tmp_path, compression):
    chance = random.Random(7)
    records = [{"id": n, "text": chance.randbytes(200 if n // 9000 % 2 else 5).hex() + "x" * 99} for n in range(40_000)]
    outcome = write(records, tmp_path, compression=compression, size_mb=0.5)
    sizes = [written.size_bytes for written in outcome.objects if written.closed_by == "size"]
    assert len(sizes) == len(outcome.objects) - 1 > 5
    assert 0.9 * 2**19 <= min(sizes) <= max(sizes) <= 2**19
    assert ids(json_lines(files(tmp_path))) == list(range(40_000))


def test_a_record_over_the_limit_gets_an_object_of_its_own(tmp_path):
    outcome = write([{"id": 0}, {"id": 1, "m": "x" * 5000}, {"id": 2}], tmp_path, size_mb=0.001)
    assert sorted((written.records, written.closed_by) for written in outcome.objects) == [(1, "size"), (2, "end")]


def test_c26_gzip_is_one_member_with_no_content_encoding(bucket):
    records = [{"id": n, "pad": "x" * 100} for n in range(40_000)]
    write(records, bucket, compression="gzip")
    [(key, body)] = bucket.objects().items()
    assert zlib.decompress(body, 31).count(b"\n") == 40_000  # this call stops after one member
    assert "ContentEncoding" not in bucket.head(key) and bucket.head(key)["ContentType"] == "application/gzip"


@pytest.mark.parametrize("name", ["cloudtrail_events.jsonl", "github_webhooks.jsonl", "nginx_plus_status.jsonl"])
def test_samples_are_about_as_small_as_gzip_6_makes_them(tmp_path, name):
    write(json_lines({name: sample(name).read_bytes()}), tmp_path, compression="gzip")
    [(key, body)] = files(tmp_path).items()
    assert len(body) <= 1.05 * len(gzip.compress(unpacked(key, body), 6))


def test_c27_objects_can_be_joined(tmp_path):
    write([{"m": "a\nb\u2028"}, {"m": "c"}], tmp_path, max_records=1)
    assert len(json_lines({"joined": b"".join(files(tmp_path).values())})) == 2


class Point(NamedTuple):
    x: int


@dataclasses.dataclass
class Event:
    id: int
    _at: Point


class Level(enum.Enum):
    HIGH = "high"


def test_every_record_type(tmp_path):
    table = pa.table({"id": [4, 5], "_at": [{"x": 1}] * 2})
    records = [
        {"id": 0, "_at": Point(1)},
        beam.Row(id=1, _at=beam.Row(x=1)),
        Event(2, Point(1)),
        OrderedDict(id=3, _at={"x": np.int64(1)}),
        table.slice(0, 1),
        table.slice(1).to_batches()[0],
    ]
    write(records, tmp_path, "x=#{_at.x}")
    [key] = files(tmp_path)
    assert key.startswith("x=1/")
    assert json_lines(files(tmp_path)) == [{"id": n, "_at": {"x": 1}} for n in range(6)]


@pytest.mark.parametrize("neighbour", [{}, {"huge": 10**30}], ids=["encoded together", "encoded alone"])
def test_c24_c25_json_values(tmp_path, neighbour):
    record = {
        "nan": [float("nan"), float("inf"), -float("inf")],
        "bytes": b"\xff",
        "decimal": Decimal("1.10"),
        "times": (datetime(2024, 3, 9, 1, 2, 3, 4, UTC), date(2024, 3, 9), time(1, 2)),
        "others": [Level.HIGH, uuid.UUID(int=1), {7}, np.array([1.5]), np.datetime64("2024-03-09T00:00:00", "ns")],
        **neighbour,
    }
    outcome = write([record], tmp_path)
    assert next(iter(files(tmp_path).values())).decode() == (
        '{"nan":[null,null,null],"bytes":"/w==","decimal":1.10,'
        '"times":["2024-03-09T01:02:03.000004+00:00","2024-03-09","01:02:00"],'
        '"others":["high","00000000-0000-0000-0000-000000000001",[7],[1.5],"2024-03-09T00:00:00"]'
        + "".join(f',"{key}":{value}' for key, value in neighbour.items())
        + "}\n"
    )
    assert outcome.counters["non_finite_numbers"] == 3


def nested(levels, text="x"):
    return text if levels == 0 else {"a": nested(levels - 1, text)}


BAD_RECORDS = [
    ({"m": {"deep": ["ok", "\ud83d"]}}, r"field 'm\.deep\[1\]': .*surrogate"),
    ({"m": {1: "a", "1": "b"}}, "field 'm.1': two keys"),
    ({"m": 1j}, "field 'm': a value of type complex"),
    ({"m": nested(65)}, "max_nesting=64"),
    ({"m": 10**5000}, "digits"),
    (42, "must have named fields"),
    ("a line", 'format="text"'),
]


@pytest.mark.parametrize("format", ["json", "csv", "parquet", "avro"])
def test_c25_bad_records_are_rejected_and_the_rest_untouched(tmp_path, format):
    records = [{"id": n} for n in range(100)]
    records[10:80:10] = [record for record, _ in BAD_RECORDS]
    outcome = write([Batch(records)], tmp_path, format=format, allow_dropping_events=True)  # Beam cannot size some
    assert [rejected.record for rejected in outcome.rejected] == records[10:80:10]
    for rejected, (_, reason) in zip(outcome.rejected, BAD_RECORDS, strict=True):
        assert re.search(reason, rejected.reason)
    assert (outcome.counters["records_written"], outcome.counters["records_rejected"]) == (93, 7)


@pytest.mark.parametrize("engine", ["fn", "bundle-streaming"])
def test_a_bad_record_fails_the_job_by_default(tmp_path, engine):
    with pytest.raises(Exception, match="field 'm': a value of type complex") as caught:
        write([{"id": 1}, {"m": 1j}], tmp_path, engine=engine)
    assert RecordError.__name__ in repr(caught.value)


@pytest.mark.parametrize("engine", ENGINES)
def test_rejected_records_are_kept_with_their_reasons(bucket, engine):
    records = [{"id": 1}, {"id": 2, "m": nested(3)}, {"id": 3, "m": "\ud83d"}]
    outcome = write([Batch(records)], bucket, "good", engine, rejected_prefix="bad", max_nesting=2)
    assert json_lines(bucket.objects("good/")) == [{"id": 1}]
    too_deep, no_json = json_lines(bucket.objects("bad/"))
    assert too_deep == {"reason": "field 'm.a.a': nested deeper than max_nesting=2", "record": records[1]}
    assert no_json["repr"] == ascii(records[2])
    assert len(outcome.objects) == 1 and len(outcome.rejected) == 2


def test_brackets_in_text_are_not_nesting(tmp_path):
    tricky = '[{"\\' * 100
    records = [{"m": nested(3, tricky)}, {"closers": "]}" * 9, "m": nested(4, tricky)}]
    outcome = write(records, tmp_path, max_nesting=3, allow_dropping_events=True)
    assert json_lines(files(tmp_path)) == records[:1] and len(outcome.rejected) == 1


@pytest.mark.parametrize("choice", [{"exclude_keys": ["region"]}, {"include_keys": ["n", "absent"]}])
def test_c16_keys_are_chosen_after_the_prefix_is_rendered(tmp_path, choice):
    record = {"region": "eu", "n": 1}
    write([record, pa.table({"region": ["eu"], "n": [2]})], tmp_path, "region=#{region}", format="parquet", **choice)
    assert query(f"FROM read_parquet('{tmp_path}/region=eu/*', hive_partitioning=false)") == [{"n": 1}, {"n": 2}]
    assert record == {"region": "eu", "n": 1}


def test_a_prefix_function_sees_the_record_and_its_failure_rejects_it(tmp_path):
    outcome = write([Point(0), Point(2)], tmp_path, lambda point: f"half/{2 // point.x}", allow_dropping_events=True)
    assert [written.key[:7] for written in outcome.objects] == ["half/1/"]
    assert "ZeroDivisionError" in outcome.rejected[0].reason


def test_c10_arrival_time_and_element_time(tmp_path):
    days = {datetime.now(UTC).date().isoformat()}
    with pipeline() as job:
        records = job | beam.Create([{"id": 1}])
        stamped = records | beam.Map(lambda record: window.TimestampedValue(record, 1710028800))
        for name, elements, setting in (("arrival", stamped, False), ("own", stamped, True), ("none", records, True)):
            target = f"file://{tmp_path}/{name}/#{{datetime:yyyy-MM-dd}}"
            elements | name >> WriteToS3(target, use_element_timestamp=setting)
    days.add(datetime.now(UTC).date().isoformat())
    arrival, none, own = (key.split("/")[1] for key in files(tmp_path))
    assert arrival in days and (none, own) == ("unknown", "2024-03-10")


@pytest.mark.parametrize("format", ["json", "text", "csv", "parquet", "avro"])
def test_c08_many_prefixes_need_few_file_descriptors(tmp_path, format, few_descriptors):
    outcome = write([{"t": str(n)} for n in range(1000)], tmp_path, "#{t}", format=format)
    assert len(outcome.objects) == len(files(tmp_path)) == 1000


@pytest.fixture
def few_descriptors():
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (len(os.listdir("/dev/fd")) + 100, limits[1]))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, limits)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("format", ["json", "parquet"])
def test_the_spool_is_private_and_empty_after_a_run(tmp_path, monkeypatch, engine, format):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    records = [{"id": n, "t": n % 5} for n in range(3000)]
    write(records, tmp_path / "out", "#{t}", engine, format=format, max_records=250)
    [spool] = Path(tmp_path).glob("beam-s3sink-*")
    assert spool.stat().st_mode & 0o777 == 0o700 and files(spool) == {}


@pytest.mark.parametrize("engine", ["fn", "bundle"])
def test_two_sinks_share_the_lines_of_a_file(tmp_path, engine):
    records = [{"id": n, "a": f"a{n % 2}", "b": {"c": f"c{n % 3}"}, "pad": "x" * 100} for n in range(20_000)]
    (tmp_path / "in.json").write_text("".join(json.dumps(record) + "\n" for record in records))
    with pipeline(engine) as job:
        lines = job | ReadFromFiles(str(tmp_path / "in.json"), batched=True)
        lines | "A" >> WriteToS3(f"file://{tmp_path}", "#{a}")
        lines | "C" >> WriteToS3(f"file://{tmp_path}", "#{b.c}", format="parquet")
    assert json_lines(files(tmp_path / "a1")) == records[1::2]
    assert query(f"FROM '{tmp_path}/c2/*.parquet'") == records[2::3]


def test_workers_in_other_processes(tmp_path):
    with pipeline("fn", "--direct_num_workers=2", "--direct_running_mode=multi_processing") as job:
        records = job | beam.Create(range(200)) | beam.Map(lambda n: {"id": n, "t": n % 3})
        records | WriteToS3(f"file://{tmp_path}", "#{t}", compression="gzip")
    assert ids(json_lines(files(tmp_path))) == list(range(200)) and len(files(tmp_path)) == 3
