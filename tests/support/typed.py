"""Reading Parquet and Avro back, and judging whether a value survived its column."""

import base64
import io
import json
import subprocess
from datetime import date, time
from decimal import Decimal
from pathlib import Path

import fastavro

from . import tools
from .running import files, parquet_rows


def avro_rows(folder):
    """Read by fastavro, under the keys that the records had."""
    readers = [fastavro.reader(io.BytesIO(body)) for body in files(folder).values()]
    return [_keyed(row, json.loads(reader.metadata["avro.schema"])) for reader in readers for row in reader]


def java_avro_rows(folder):
    """Read by Apache's Java library, which refuses files that fastavro accepts."""
    program = Path(__file__).with_name("AvroToJson.java")
    command = ["java", "-XX:TieredStopAtLevel=1", "-cp", tools.jars(tools.AVRO), program]
    done = subprocess.run([*command, *sorted(folder.rglob("*.avro"))], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    parsed = [list(map(json.loads, text.split(b"\n"))) for text in done.stdout.split(b"\n\n")[:-1]]
    return [_keyed(row, schema) for schema, *rows in parsed for row in rows]


def rows(folder, format):
    return parquet_rows(folder) if format == "parquet" else avro_rows(folder)


def _keyed(value, schema):
    if isinstance(schema, list):
        schema = schema[-1]
    if isinstance(value, dict) and isinstance(schema, dict) and "fields" in schema:
        return {f.get("sourceName", f["name"]): _keyed(value[f["name"]], f["type"]) for f in schema["fields"]}
    if isinstance(value, list) and isinstance(schema, dict) and "items" in schema:
        return [_keyed(item, schema["items"]) for item in value]
    return value


def survived(read, written):
    """Whether a value that was read is the one written. Null and missing are one; text may spell anything."""
    if isinstance(read, str) and not isinstance(written, str):
        if isinstance(written, bytes):
            return read == base64.b64encode(written).decode()
        if isinstance(written, date | time):
            return type(written).fromisoformat(read) == written
        return survived(json.loads(read, parse_float=Decimal), written)
    if isinstance(written, dict):
        return isinstance(read, dict) and all(survived(read.get(key), written.get(key)) for key in {*read, *written})
    if isinstance(written, list):
        return isinstance(read, list) and len(read) == len(written) and all(map(survived, read, written))
    if isinstance(written, float) and isinstance(read, Decimal):
        return float(read) == written
    return read == written and isinstance(read, bool) == isinstance(written, bool)


def assert_all_survived(read, written):
    """Records are matched by `id`."""
    assert sorted(row["id"] for row in read) == sorted(record["id"] for record in written)
    by_id = {row["id"]: row for row in read}
    for record in written:
        assert survived(by_id[record["id"]], record), (by_id[record["id"]], record)
