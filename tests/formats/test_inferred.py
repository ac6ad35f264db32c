"""Parquet and Avro with no schema."""

import io
import json
import math
import random
import re
from datetime import UTC, date, datetime, time
from decimal import Decimal

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from beam_s3sink.columns import MAX_COLUMNS

from ..conftest import need, sample
from ..support import tools
from ..support.running import files, parquet_rows, write
from ..support.typed import assert_all_survived, avro_rows, java_avro_rows, rows

both_formats = pytest.mark.parametrize("format", ["parquet", "avro"])
# A few records wait as they are, and many wait as columns.
few_and_many = pytest.mark.parametrize("copies", [1, 100])


def numbered(records, copies=1):
    return [{"id": at, **record} for at, record in enumerate(r for r in records for _ in range(copies))]


def schemas(folder):
    return [
        pq.read_schema(io.BytesIO(body)) if key.endswith("parquet") else fastavro.reader(io.BytesIO(body)).writer_schema
        for key, body in files(folder).items()
    ]


@pytest.mark.parametrize("name", ["cloudtrail_events.jsonl", "github_webhooks.jsonl", "nginx_plus_status.jsonl"])
@both_formats
def test_every_value_of_the_samples_comes_back(tmp_path, name, format):
    records = [{"id": at, "event": json.loads(line)} for at, line in enumerate(sample(name).read_bytes().splitlines())]
    write(records, tmp_path, format=format, compression="snappy")
    if format == "avro":
        need(lambda: tools.jars(tools.AVRO), "Apache Avro")
    assert_all_survived(java_avro_rows(tmp_path) if format == "avro" else parquet_rows(tmp_path), records)


@both_formats
@few_and_many
def test_c17_c20_the_schema_comes_from_every_record_in_any_order(tmp_path, format, copies):
    values = [
        {"s": 200, "n": 0.5, "wide": 1, "l": [1, "a", None], "big": 2**53 + 1},
        {"s": "OK", "n": True, "wide": 1.5, "err": "x", "big": 0.5},
        {"s": {"c": 1}},
    ]
    records = numbered(values, copies)
    write(records, tmp_path / "a", format=format)
    write(records[::-1], tmp_path / "b", format=format)
    assert schemas(tmp_path / "a") == schemas(tmp_path / "b")
    assert (
        rows(tmp_path / "a", format)[::copies]
        == numbered(
            [
                {"s": "200", "n": "0.5", "wide": 1.0, "l": ["1", "a", None], "err": None, "big": str(2**53 + 1)},
                {"s": "OK", "n": "true", "wide": 1.5, "l": None, "err": "x", "big": "0.5"},
                {"s": '{"c":1}', "n": None, "wide": None, "l": None, "err": None, "big": None},
            ],
            copies,
        )[::copies]
    )


def test_c18_objects_with_gaps_read_as_one_table(tmp_path):
    write(
        [{"u": None, "tags": [], "v": 1}, {"u": "ann", "tags": ["a"], "v": 1.5}],
        tmp_path,
        format="parquet",
        max_records=1,
    )
    assert "null" not in re.sub("not null", "", str(schemas(tmp_path)))
    found = sorted(parquet_rows(tmp_path), key=lambda row: row["v"])
    assert found == [{"u": None, "tags": [], "v": 1}, {"u": "ann", "tags": ["a"], "v": 1.5}]


@both_formats
@few_and_many
def test_c19_empty_objects(tmp_path, format, copies):
    write([{"id": 1, "m": {}, "l": [{}]}] * copies, tmp_path / "inside", format=format)
    write([{}] * copies, tmp_path / "alone", format=format)
    assert rows(tmp_path / "inside", format) == [{"id": 1, "m": "{}", "l": ["{}"]}] * copies
    assert rows(tmp_path / "alone", format) == [{"_empty": None}] * copies


@pytest.mark.parametrize("codec", [None, "deflate", "snappy", "zstd"])
def test_c23_avro_names_are_legal_and_steady(tmp_path, codec):
    need(lambda: tools.jars(tools.AVRO), "Apache Avro")
    record = {"@timestamp": "t", "user-agent": "a", "user_agent": "b", "2xx": 1, "+1": 2, "-1": 3, "": 4, "é": 5}
    write([record, {"user-agent": "c"}], tmp_path, format="avro", max_records=1, compression=codec)
    narrow, wide = sorted(({f["name"] for f in schema["fields"]} for schema in schemas(tmp_path)), key=len)
    assert len(wide) == 8 and narrow < wide and all(re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) for name in wide)
    assert sorted(java_avro_rows(tmp_path), key=len) == [{"user-agent": "c"}, record]


def test_keys_that_differ_by_case_get_distinct_columns(tmp_path):
    write([{"name": 1, "Name": 2, "NAME": 3}], tmp_path, format="parquet")
    [row] = parquet_rows(tmp_path)
    assert row["name"] == 1 and sorted(row.values()) == [1, 2, 3]
    assert len({name.lower() for name in schemas(tmp_path)[0].names}) == 3


@both_formats
@few_and_many
def test_c24_c25_values_that_json_lacks_keep_their_types(tmp_path, format, copies):
    record = {
        "bytes": b"\xff",
        "day": date(2024, 2, 29),
        "time": time(1, 2, 3, 4),
        "moment": datetime(2024, 3, 9, 1, 2, 3, 4, UTC),
        "decimal": Decimal("1.10"),
        "huge": 2**70,
        "infinite": [math.inf, -math.inf],
    }
    write([record | {"enormous": 10**50, "nan": math.nan}] * copies, tmp_path, format=format)
    row = rows(tmp_path, format)[-1]
    assert math.isnan(row.pop("nan"))
    assert row == record | {"enormous": str(10**50)}


@both_formats
def test_maps_keyed_by_ids_become_json_past_the_cap(tmp_path, format):
    records = [{"id": n, "user": {"name": "x"}, "seen": {f"k{n}": n}} for n in range(MAX_COLUMNS + 100)]
    write(records, tmp_path, format=format)
    assert rows(tmp_path, format)[7] == {"id": 7, "user": {"name": "x"}, "seen": '{"k7":7}'}


@both_formats
@few_and_many
def test_the_nesting_limit_of_dsp(tmp_path, format, copies):
    valid = [{"body": {"f1": "v1"}, "attributes": {"a": {"b": ["c"]}}}, {"body": {"myarray": [["v11", "v12"]]}}]
    invalid = {"body": {"myarray": [[["v11", "v12"]]]}}
    records = numbered([*valid, invalid], copies)
    outcome = write(records, tmp_path, format=format, max_nesting=3, allow_dropping_events=True)
    assert_all_survived(rows(tmp_path, format), records[:-copies])
    assert [each.record for each in outcome.rejected] == records[-copies:]
    assert outcome.rejected[0].reason == "field 'body.myarray[0][0]': nested deeper than max_nesting=3"


@both_formats
def test_records_as_deep_as_the_default_limit_can_be_read(tmp_path, format):
    in_lists = in_dicts = 1
    for _ in range(64):
        in_lists, in_dicts = [in_lists], {"a": in_dicts}
    records = numbered([{"lists": in_lists, "dicts": in_dicts}], 70)
    write(records, tmp_path, format=format)
    assert_all_survived(avro_rows(tmp_path) if format == "avro" else pq.read_table(tmp_path).to_pylist(), records)


@pytest.mark.parametrize("codec", [None, "snappy", "gzip", "zstd"])
def test_c26_parquet_layout(bucket, codec):
    write(
        [{"id": n, "text": f"{n:0200}"} for n in range(15_000)],
        bucket,
        format="parquet",
        compression=codec,
        row_group_mb=1,
    )
    [(key, body)] = bucket.objects().items()
    facts = pq.read_metadata(io.BytesIO(body))
    column = facts.row_group(0).column(0)
    assert key.endswith(".parquet") and body.startswith(b"PAR1") and "ContentEncoding" not in bucket.head(key)
    assert (facts.format_version, facts.num_rows, facts.num_row_groups) == ("1.0", 15_000, 4)
    assert column.compression == (codec or "uncompressed").upper()
    assert column.has_dictionary_page and column.statistics.min == 0


@pytest.mark.parametrize(
    ("format", "codec"), [("parquet", None), ("parquet", "snappy"), ("parquet", "zstd"), ("avro", "snappy")]
)
def test_objects_closed_by_size_are_near_the_aim_as_the_data_changes(tmp_path, format, codec):
    chance = random.Random(1)
    dense = ({"id": n, "text": chance.randbytes(300).hex()} for n in range(50_000))
    repetitive = ({"id": -n, "text": "steady " * 80 + chance.randbytes(40).hex()} for n in range(1, 150_000))
    outcome = write([*dense, *repetitive], tmp_path, format=format, compression=codec, size_mb=8)
    sizes = [each.size_bytes / 2**23 for each in outcome.objects if each.closed_by == "size"]
    assert len(sizes) >= 2 and all(0.75 < size < 1.25 for size in sizes), sizes
    assert sum(each.records for each in outcome.objects) == 199_999


@pytest.mark.parametrize("format", ["json", "csv", "parquet", "avro"])
def test_arrow_tables_are_partitioned_like_records(tmp_path, format):
    moments = [datetime(2024, 3, 9 + n % 2, tzinfo=UTC) for n in range(300)]
    records = [{"id": n, "at": at, "u": {"t": f"t{n % 3}"}, "l": [n, None]} for n, at in enumerate(moments)]
    table = pa.Table.from_pylist(records)
    settings = {"format": format, "timestamp_field": "at", "exclude_keys": ["at"]}
    write([table[:100], *table[100:].to_batches(150)], tmp_path / "a", "#{u.t}/#{datetime:dd}", **settings)
    write(records, tmp_path / "b", "#{u.t}/#{datetime:dd}", **settings)
    for prefix in (f"t{tenant}/{day}" for tenant in range(3) for day in ("09", "10")):
        read = (
            (lambda folder: rows(folder, format)) if format in ("parquet", "avro") else lambda f: [*files(f).values()]
        )
        assert read(tmp_path / "a" / prefix) == read(tmp_path / "b" / prefix) != []


@both_formats
def test_arrow_tables_of_different_types_and_records_share_an_object(tmp_path, format):
    narrow = pa.table({"id": pa.array([1], pa.int8()), "v": pa.array(["a"]).dictionary_encode()})
    write([narrow, pa.table({"id": [2], "v": [1.5]}), {"id": 3, "w": True}], tmp_path, format=format)
    assert_all_survived(rows(tmp_path, format), [{"id": 1, "v": "a"}, {"id": 2, "v": 1.5}, {"id": 3, "w": True}])
    assert len(files(tmp_path)) == 1
