"""Streams generated events into an embedded S3 server, shows objects as they close, and queries them back."""

import json
import logging
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import boto3
import duckdb
from moto.server import ThreadedMotoServer

BUCKET, SECONDS = "demo", 10
WRITE = [
    *("write", "-", f"s3://{BUCKET}/tenant=#{{tenant}}/dt=#{{datetime:yyyy-MM-dd}}"),
    *("--compression=gzip", "--max-records=8000", "--rollover-secs=4", "--inactivity-secs=1.5"),
]


def events(second: float) -> list[dict[str, Any]]:
    """One tenant fills its objects, one trickles until they are too old, and one falls silent."""
    rates = {"busy": 400, "steady": 10, "brief": 10 if second < 3 else 0}
    return [
        {"tenant": tenant, "status": random.choice([200] * 9 + [500]), "ms": random.randrange(200)}
        for tenant, count in rates.items()
        for _ in range(count)
    ]


def show_new(s3: Any, seen: set[str], started: float) -> None:
    for entry in s3.list_objects_v2(Bucket=BUCKET).get("Contents", []):
        if entry["Key"] not in seen:
            seen.add(entry["Key"])
            print(f"{time.monotonic() - started:5.1f} s  {entry['Size']:7,} bytes  {entry['Key']}", flush=True)


def stream(s3: Any) -> tuple[int, set[str]]:
    print("$ generate-events | beam-s3sink", *WRITE, "\n", flush=True)
    seen: set[str] = set()
    sent, started = 0, time.monotonic()
    pipes: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-m", "beam_s3sink", *WRITE], text=True, **pipes) as sink:
        while (second := time.monotonic() - started) < SECONDS and sink.poll() is None:
            batch = events(second)
            print(*map(json.dumps, batch), sep="\n", file=sink.stdin, flush=True)
            sent += len(batch)
            show_new(s3, seen, started)
            time.sleep(0.1)
        summary, errors = sink.communicate()
    if sink.returncode:
        sys.exit(errors)
    show_new(s3, seen, started)
    print(f"\n{summary}")
    return sent, seen


def query(s3: Any, keys: set[str]) -> int:
    with tempfile.TemporaryDirectory() as folder:
        for key in keys:
            Path(folder, key).parent.mkdir(parents=True, exist_ok=True)
            s3.download_file(BUCKET, key, f"{folder}/{key}")
        table = duckdb.read_json(f"{folder}/*/*/*.json.gz", hive_partitioning=True)
        print("Read back by DuckDB:")
        table.aggregate("tenant, dt, count(*) AS events, countif(status = 500) AS errors").order("tenant").show()
        return len(table)


def main() -> None:
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
    server.start()
    for name in [name for name in os.environ if name.startswith("AWS_")]:  # so that no real account is touched
        del os.environ[name]
    os.environ.update(
        AWS_ENDPOINT_URL=f"http://127.0.0.1:{server.get_host_and_port()[1]}",
        AWS_ACCESS_KEY_ID="demo",
        AWS_SECRET_ACCESS_KEY="demo",
        AWS_CONFIG_FILE=os.devnull,
        AWS_EC2_METADATA_DISABLED="true",
    )
    s3 = boto3.client("s3")
    s3.create_bucket(Bucket=BUCKET)
    sent, keys = stream(s3)
    found = query(s3, keys)
    print(f"Sent {sent:,} events, and read back {found:,}.")
    sys.exit(sent != found)


if __name__ == "__main__":
    main()
