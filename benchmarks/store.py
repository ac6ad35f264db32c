"""The store that jobs write to: a slow way into it, and a count of what landed."""

import asyncio
import contextlib
import io
import json
import re
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote, urlsplit

import fastavro
import pyarrow.parquet as pq
import urllib3
from zlib_ng import gzip_ng

from tests.support import servers
from tests.support.running import unpacked

DELAY_SECS = 0.03


@contextlib.contextmanager
def slowed(endpoint: str) -> Iterator[str]:
    """Another endpoint for the same store, which holds back each request."""
    port = servers.free_port()
    with servers.serving([sys.executable, "-m", __name__, str(port), str(urlsplit(endpoint).port)], port):
        yield f"http://127.0.0.1:{port}"


def landed(bucket: servers.Bucket) -> tuple[int, int]:
    """The records and the bytes in a bucket, which is then emptied."""
    anyone = {
        "Effect": "Allow",
        "Principal": "*",
        "Action": "s3:GetObject",
        "Resource": f"arn:aws:s3:::{bucket.name}/*",
    }
    bucket.s3.put_bucket_policy(Bucket=bucket.name, Policy=json.dumps({"Version": "2012-10-17", "Statement": [anyone]}))
    http = urllib3.PoolManager(maxsize=4)

    def measure(key: str) -> tuple[int, int]:
        body = http.request("GET", f"{bucket.endpoint}/{bucket.name}/{quote(key)}").data
        return _count(key, body), len(body)

    with ThreadPoolExecutor(4) as threads:
        found = list(threads.map(measure, bucket.keys()))
    if len(found) < 2000:
        for key in bucket.keys():
            bucket.s3.delete_object(Bucket=bucket.name, Key=key)
    return sum(records for records, _ in found), sum(size for _, size in found)


def _count(key: str, body: bytes) -> int:
    if key.endswith(".parquet"):
        return int(pq.read_metadata(io.BytesIO(body)).num_rows)
    if key.endswith(".avro"):
        return sum(block.num_records for block in fastavro.block_reader(io.BytesIO(body)))
    text = gzip_ng.decompress(body) if key.endswith(".gz") else unpacked(key, body)
    return text.count(b"\n") - (2 if text.startswith(b'{"events":[') else ".csv" in key)


async def _serve(port: int, upstream: int) -> None:
    async def copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.suppress(OSError), contextlib.closing(writer):
            while data := await reader.read(2**20):
                if re.match(rb"(GET|PUT|POST|HEAD|DELETE) /", data):
                    await asyncio.sleep(DELAY_SECS)
                writer.write(data)
                await writer.drain()

    async def connect(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        answers, requests = await asyncio.open_connection("127.0.0.1", upstream)
        await asyncio.gather(copy(reader, requests), copy(answers, writer))

    await (await asyncio.start_server(connect, "127.0.0.1", port, limit=2**20)).serve_forever()


if __name__ == "__main__":
    asyncio.run(_serve(*map(int, sys.argv[1:])))
