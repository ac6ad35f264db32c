"""Parquet and Avro under a schema that the user gives."""

import io
import json
import random
import uuid
from datetime import UTC, date, datetime, time
from decimal import Decimal

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from beam_s3sink import ConfigError, WriteToS3

from ..conftest import need
from ..support import tools
from ..support.running import files, ids, parquet_rows, write
from ..support.typed import avro_rows, java_avro_rows, rows

both_formats = pytest.mark.parametrize("format", ["parquet", "avro"])


def avro(name="Event", /, **fields):
    listed = [{"name": key, **(kind[0] if isinstance(kind, tuple) else {"type": kind})} for key, kind in fields.items()]
    return {"type": "record", "name": name, "fields": listed}


def logical(kind, name, **details):
    return {"type": kind, "logicalType": name, **details}


@both_formats
@pytest.mark.parametrize("spell", [dict, json.dumps, None], ids=["dict", "text", "arrow"])
def test_c21_nothing_is_coerced(tmp_path, format, spell):
    schema = avro(n="long", ok="boolean", tags={"type": "array", "items": "string"})
    arrow = pa.schema({"n": pa.int64(), "ok": pa.bool_(), "tags": pa.list_(pa.string())})
    good = {"n": 1, "ok": True, "tags": ["a"]}
    changes = [{"n": 1.9}, {"ok": "false"}, {"tags": "abc"}, {"tags": [1]}, {"n": True}, {"n": 2**63}, {"n": "1"}]
    records = [good | change for change in [*changes, {"n": 2.0}, {"extra": 1}]]
    outcome = write(
        records, tmp_path, format=format, schema=spell(schema) if spell else arrow, allow_dropping_events=True
    )
    assert rows(tmp_path, format) == [good | {"n": 2}, good]
    assert [each.record for each in outcome.rejected] == records[:-2]
    assert [each.reason.split("'")[1] for each in outcome.rejected] == ["n", "ok", "tags", "tags[]", "n", "n", "n"]
    assert outcome.counters["fields_left_out"] == 1


@both_formats
@pytest.mark.parametrize("as_table", [False, True])
def test_c22_a_bad_record_leaves_its_neighbours_alone(tmp_path, format, as_table):
    records = [
        {"id": 1, "n": 10.0},
        {"id": 2, "n": 0.5},
        {"id": 3, "n": 30.0},
        {"id": 4, "n": None},
        {"id": 5, "n": 5.0},
    ]
    elements = [pa.Table.from_pylist(records)] if as_table else records
    outcome = write(elements, tmp_path, format=format, schema=avro(id="long", n="long"), allow_dropping_events=True)
    assert rows(tmp_path, format) == records[::2]
    assert [each.record for each in outcome.rejected] == records[1::2]


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        (avro(a="Missing"), "not valid Avro.*Missing"),
        (avro(**{"user-agent": "string"}), "not a legal Avro name"),
        (avro(a=["long", "long"]), "none twice"),
        (avro(next=["null", "Event"]), "contains itself"),
        (avro(a=({"type": "long", "default": "x"},)), "[Dd]efault"),
        ('{"type": "record",', "not valid JSON"),
        ({"type": "string"}, "must be an Avro record"),
        (pa.schema({"a": pa.month_day_nano_interval()}), "not supported"),
    ],
)
@both_formats
def test_c22_a_bad_schema_fails_when_the_transform_is_built(format, schema, message):
    with pytest.raises(ConfigError, match=message):
        WriteToS3("bucket", format=format, schema=schema)


RICH = avro(
    id="int",
    note=({"type": ["null", "string"], "default": None},),
    level=({"type": {"type": "enum", "name": "Level", "symbols": ["LOW", "HIGH"]}, "default": "LOW"},),
    at=logical("long", "timestamp-millis"),
    day=logical("int", "date"),
    clock=logical("long", "time-micros"),
    price=logical("bytes", "decimal", precision=6, scale=2),
    token=logical("string", "uuid"),
    digest={"type": "fixed", "name": "Digest", "size": 2},
    labels={"type": "map", "values": ["long", "null"]},
    owner=["null", avro("Owner", name="string", ratio="float")],
)
FULL = {
    "id": 1,
    "note": "é",
    "level": "HIGH",
    "at": datetime(2024, 3, 9, 1, 2, 3, 4000, UTC),
    "day": date(1969, 12, 31),
    "clock": time(23, 59, 59, 999999),
    "price": Decimal("-1234.50"),
    "token": uuid.UUID(int=7),
    "digest": b"\x00\xff",
    "labels": {"a": 1, "b": None},
    "owner": {"name": "x", "ratio": 0.5},
}


@both_formats
def test_defaults_logical_types_enums_and_maps(tmp_path, format):
    spelled = {"id": 2, "at": "2024-03-09T10:02:03.004+09:00", "day": -1, "price": -1234.5, "labels": {}}
    sparse = {key: value for key, value in (FULL | spelled).items() if key not in ("note", "level", "owner")}
    misfits = {
        "level": "NONE",
        "at": "2024-03-09T00:00:00.0001Z",
        "price": Decimal("0.001"),
        "token": "x",
        "digest": b"1",
    }
    misfits |= {"labels": {1: 1}, "owner": {"name": "x"}, "id": 2**31, "day": "tomorrow"}
    records = [FULL, sparse, *(FULL | {key: value} for key, value in misfits.items())]
    outcome = write(records, tmp_path, format=format, schema=RICH, allow_dropping_events=True)
    assert [each.reason.split("'")[1].startswith(key) for each, key in zip(outcome.rejected, misfits, strict=True)] == [
        True
    ] * 9
    full = FULL | {"token": str(FULL["token"]) if format == "parquet" else FULL["token"]}
    assert rows(tmp_path, format) == [full, full | {"id": 2, "note": None, "level": "LOW", "owner": None, "labels": {}}]


def test_unions_become_members_in_parquet(tmp_path):
    schema = avro(v=["long", "null", "string", avro("Point", x="long")], w=["double", "long"])
    records = [{"v": 1, "w": 2}, {"v": "a", "w": 2.5}, {"v": {"x": 3}, "w": 0}, {"w": 0}, {"v": [], "w": 0}]
    outcome = write(records, tmp_path, format="parquet", schema=schema, allow_dropping_events=True)
    none = dict.fromkeys(("member0", "member1", "member2"))
    found = parquet_rows(tmp_path)
    assert [row["v"] for row in found] == [
        none | {"member0": 1},
        none | {"member1": "a"},
        none | {"member2": {"x": 3}},
        None,
    ]
    assert [row["w"] for row in found[:2]] == [{"member0": None, "member1": 2}, {"member0": 2.5, "member1": None}]
    assert "fits no member" in outcome.rejected[0].reason


def test_an_arrow_schema_defines_the_parquet_file(tmp_path):
    schema = pa.schema(
        [pa.field("z", pa.uint32(), False), ("at", pa.timestamp("ns", "UTC")), ("m", pa.map_(pa.int8(), pa.string()))]
    )
    write(
        [{"z": 2**32 - 1, "at": "1970-01-01T00:00:00.000000001Z", "m": {1: "a"}}],
        tmp_path,
        format="parquet",
        schema=schema,
    )
    table = pq.read_table(tmp_path)
    assert table.schema == schema
    assert (table["z"][0].as_py(), table["at"][0].value, table["m"][0].as_py()) == (2**32 - 1, 1, [(1, "a")])


@pytest.mark.parametrize("codec", [None, "deflate", "snappy", "zstd"])
def test_avro_is_cut_to_the_byte_and_java_reads_it(tmp_path, codec):
    need(lambda: tools.jars(tools.AVRO), "Apache Avro")
    chance = random.Random(2)
    records = [FULL | {"id": n, "note": chance.randbytes(200).hex()} for n in range(6000)]
    outcome = write(records, tmp_path, format="avro", schema=RICH, compression=codec, size_mb=0.5)
    sizes = [each.size_bytes / 2**19 for each in outcome.objects if each.closed_by == "size"]
    assert len(sizes) >= 2 and all(0.9 <= size <= 1 for size in sizes)
    assert sorted(avro_rows(tmp_path), key=lambda row: row["id"]) == records
    assert ids(java_avro_rows(tmp_path)) == list(range(6000))
    assert {fastavro.reader(io.BytesIO(body)).codec for body in files(tmp_path).values()} == {
        {None: "null", "zstd": "zstandard"}.get(codec, codec)
    }
