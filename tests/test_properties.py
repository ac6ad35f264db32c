"""Seeded: any records, limits and bundle cuts, and what another library reads back is what went in."""

import io
import json
import random
from collections import Counter
from datetime import UTC, date, datetime
from decimal import Decimal

import fastavro
import pyarrow.parquet as pq
import pytest
from apache_beam.testing.test_stream import TestStream as Stream

from beam_s3sink.chunking import Chunker
from beam_s3sink.columns.avro_binary import encode_rows
from beam_s3sink.columns.convert import Converter
from beam_s3sink.columns.schemas import read_schema
from beam_s3sink.records import Batch
from beam_s3sink.sources.json import JsonReader

from .support.running import files, query, write
from .support.typed import assert_all_survived, rows

TEXTS = ["", "a", "é☃𝄞", "two\nlines", '"quoted"\\', "{[", ",\n,", "null", "7", "\x00"]
NUMBERS = [0, -1, 2**31, 2**53 + 1, -(2**63), 2**63, 10**40, 0.5, -1e300, 1.0, 5e-324]
NOT_JSON = [b"\x00\xff", date(2024, 2, 29), datetime(2024, 3, 9, 1, 2, 3, 4, UTC), Decimal("1.25"), Decimal("-7")]


def any_value(chance, scalars, depth):
    kind = chance.random()
    if depth and kind < 0.25:
        return {
            key: any_value(chance, scalars, depth - 1)
            for key in chance.sample(["a", "b", "c d", "@é"], chance.randrange(4))
        }
    if depth and kind < 0.4:
        return [any_value(chance, scalars, depth - 1) for _ in range(chance.randrange(4))]
    return chance.choice(scalars)


def any_records(chance, scalars):
    """Each field draws on a few values, so that some keep one type and others clash, early or late."""
    pools = {f"f{n}": [any_value(chance, scalars, 3) for _ in range(chance.randint(1, 3))] for n in range(8)}
    records = []
    for number in range(chance.choice([5, 200, 1500])):
        if chance.random() < 0.005:
            chance.choice(list(pools.values())).append(any_value(chance, scalars, 3))
        fields = {key: chance.choice(pool) for key, pool in pools.items() if key < "f4" or chance.random() < 0.8}
        records.append({"id": number, "t": chance.randrange(3), "pad": chance.randbytes(30).hex(), **fields})
    return records


def write_in_any_way(chance, records, folder, **settings):
    """Cuts the input into bundles, or leaves it whole, under random limits. Returns them and the outcome."""
    settings |= {"size_mb": chance.choice([0.01, 0.05, 64]), "max_records": chance.choice([0, 97, 400])}
    settings |= {"num_shards": chance.choice([1, 1, 2])}
    if chance.random() < 0.5:
        return settings, write(records, folder, "t#{t}", **settings)
    stream, start = Stream(), 0
    while start < len(records):
        stop = start + chance.choice([1, 30, 500])
        stream.add_elements(records[start:stop]).advance_processing_time(chance.choice([1, 1, 100]))
        start = stop
    return settings, write(stream, folder, "t#{t}", "bundle-streaming", **settings)


@pytest.mark.parametrize("seed", range(12))
def test_json_lines(tmp_path, seed):
    chance = random.Random(seed)
    records = any_records(chance, [*TEXTS, *NUMBERS, None, True, False])
    limits, outcome = write_in_any_way(chance, records, tmp_path, compression=chance.choice([None, "gzip", "zstd"]))
    found = query(f"SELECT json, filename FROM read_ndjson_objects('{tmp_path}/*/*', filename=true)")
    assert sorted((json.loads(row["json"]) for row in found), key=lambda record: record["id"]) == records
    assert all(f"/t{json.loads(row['json'])['t']}/" in row["filename"] for row in found)
    assert {each.key: each.size_bytes for each in outcome.objects} == {k: len(v) for k, v in files(tmp_path).items()}
    for each in outcome.objects:
        assert each.size_bytes <= limits["size_mb"] * 2**20 + 1 and each.records <= (limits["max_records"] or 10**6)
        assert each.closed_by != "size" or each.size_bytes >= 0.9 * limits["size_mb"] * 2**20
        assert each.closed_by != "records" or each.records == limits["max_records"]


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("format", ["parquet", "avro"])
def test_inferred_columns(tmp_path, seed, format):
    chance = random.Random(seed)
    records = any_records(chance, [*TEXTS, *NUMBERS, *NOT_JSON, None, True, False])
    limits, outcome = write_in_any_way(chance, records, tmp_path, format=format)
    # Each object alone, since types may differ between them.
    read = [row for each in outcome.objects for row in rows(tmp_path / each.key, format)]
    assert_all_survived(read, records)
    assert max(each.records for each in outcome.objects) <= (limits["max_records"] or 10**6)


def any_avro(chance, depth, names):
    """A schema, and a function that makes a value for it."""
    scalars = {
        "long": lambda: chance.choice([0, -1, 63, 64, -65, 2**63 - 1, -(2**63), chance.getrandbits(40)]),
        "double": lambda: chance.uniform(-1, 1),
        "string": lambda: chance.choice(TEXTS) * chance.choice([1, 100]),
        "bytes": lambda: chance.randbytes(chance.randrange(3)),
        "boolean": lambda: chance.random() < 0.5,
    }
    kind = chance.choice([*scalars, *(["record", "array", "map", "nullable", "union"] if depth else [])])
    if kind in scalars:
        return kind, scalars[kind]
    if kind == "union":
        members = chance.sample(["long", "string", "boolean", "null"], 3)
        return members, lambda: scalars.get(chance.choice(members), lambda: None)()
    if kind == "record":
        return any_avro_record(chance, depth - 1, names)
    inner, make = any_avro(chance, depth - 1, names)
    if kind == "array":
        return {"type": kind, "items": inner}, lambda: [make() for _ in range(chance.choice([0, 1, 3]))]
    if kind == "map":
        return {"type": kind, "values": inner}, lambda: {key: make() for key in TEXTS[: chance.randrange(3)]}
    if isinstance(inner, list):
        return inner, make
    return chance.sample(["null", inner], 2), lambda: chance.choice([None, make()])


def any_avro_record(chance, depth, names):
    fields = {f"f{n}": any_avro(chance, depth, names) for n in range(chance.randint(1, 5))}
    listed = [{"name": name, "type": kind} for name, (kind, _) in fields.items()]
    schema = {"type": "record", "name": f"R{next(names)}", "fields": listed}
    return schema, lambda: {name: make() for name, (_, make) in fields.items()}


@pytest.mark.parametrize("seed", range(25))
def test_parquet_under_any_given_schema(tmp_path, seed):
    schema, make = any_avro_record(random.Random(seed), 3, iter(range(10**6)))
    records = [make() for _ in range(40)]
    write(records, tmp_path, format="parquet", schema=schema)

    def without_members(value):
        if isinstance(value, dict) and "member0" in value:
            return next(member for member in value.values() if member is not None)
        if isinstance(value, dict):
            return {key: without_members(item) for key, item in value.items()}
        return list(map(without_members, value)) if isinstance(value, list) else value

    assert without_members(rows(tmp_path, "parquet")) == records


@pytest.mark.parametrize("seed", range(60))
def test_avro_rows_are_the_bytes_that_fastavro_writes(seed):
    schema, make = any_avro_record(random.Random(seed), 3, iter(range(10**6)))
    records, expected = [make() for _ in range(40)], []
    for record in records:
        fastavro.schemaless_writer(out := io.BytesIO(), schema, record)
        expected.append(out.getvalue())
    kind, _ = read_schema(schema)
    array, faults = Converter(Counter()).records(records, kind)
    assert not faults
    assert encode_rows(array, kind).to_pylist() == expected
    assert encode_rows(array[7:], kind).to_pylist() == expected[7:]


def _pairs(path):
    """Shows a repeated key, which a dict would hide."""
    return [json.loads(line, object_pairs_hook=list) for line in path.read_bytes().splitlines()]


ODD_JSON = [
    *('1,"n":6', '{"a long key":1, "a long key" :2}', '{"":1,"b":"\\":","":2}'),
    *("1", "-0", "1.0", "1e2", "0.1234567890123456789012", "9007199254740993", "9223372036854775808", "1e999"),
    *('"2024-03-09"', r'"\u00e9\n"', r'"\udc00"', "true", "null", "{}", "[]", "[null]", '{"new":1}', "[[[[[1]]]]]"),
]


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("format", ["json", "parquet"])
def test_lines_that_never_become_dicts_give_what_their_records_give(tmp_path, monkeypatch, seed, format):
    chance = random.Random(seed)
    usual = {"t": '"a"', "n": "5", "f": "0.5", "s": '"x"', "b": "false", "l": "1.5", "in": "2.5", "none": "null"}
    layout = '{{"id":{id},"u":{{"t":{t}}}, "n":{n},"f":{f},"s":{s},"b":{b},"l":[{l}],"o":[{{"in":{in}}}],"z":{none}}}\n'
    blocks = []
    for block in range(8):
        fields = [usual | {"id": 100 * block + number} for number in range(100)]
        if block > 1 and chance.random() < 0.4:
            chance.choice(fields)[chance.choice(list(usual))] = chance.choice(ODD_JSON)
        blocks.append("".join(layout.format(**each) for each in fields))

    def written(folder, batches):
        limits = {"max_nesting": 4, "allow_dropping_events": True}
        outcome = write(batches, folder, "#{u.t}", format=format, **limits)
        read = (lambda path: pq.read_table(path).to_pylist()) if format == "parquet" else _pairs
        found = {each.key.rpartition("/")[0]: read(folder / each.key) for each in outcome.objects}
        return repr(sorted(found.items())), [each.reason for each in outcome.rejected]

    quick, add_lines = [], Chunker._add_lines
    monkeypatch.setattr(Chunker, "_add_lines", lambda *given: quick.append(add_lines(*given)) or quick[-1])
    batches = list(JsonReader(iter(blocks), "in", None, Counter()))
    plain = [Batch(batch.records, batch.origin, batch.lines, batch.unreadable) for batch in batches]
    assert written(tmp_path / "quick", batches) == written(tmp_path / "plain", plain)
    assert any(quick)
