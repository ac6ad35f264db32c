"""What the chunk stage leaves behind: its chunks, its spool, and Python's settings."""

import contextlib
import sys
from pathlib import Path

import pytest

from beam_s3sink import RecordError, StoreError
from beam_s3sink.chunking import Chunker
from beam_s3sink.chunks import CHUNK_BYTES
from beam_s3sink.formats import create_format
from beam_s3sink.records import Batch
from beam_s3sink.settings import Settings
from beam_s3sink.storage.staging import Staging

from .support.numbers import record
from .support.running import ENGINES, write


def chunked(records, batch=100, **settings):
    settings = Settings("bucket", **settings)
    staging = Staging.choose(settings, local=True)
    chunker = Chunker(made := create_format(settings, spooled=True), settings.template(), staging)
    for start in range(0, len(records), batch):
        chunker.add(Batch(records[start : start + batch]), [])
    chunker.finish()
    return made, staging, [chunk for _, chunk in chunker.chunks]


@pytest.mark.parametrize("count", [600, 1100, 1700, 2300, 5000])
def test_a_bundle_leaves_no_small_rest_to_compress_twice(count):
    *_, chunks = chunked([record(number, 1000) for number in range(count)], compression="gzip")
    assert sum(chunk.records for chunk in chunks) == count
    assert all(chunk.final and chunk.raw_size < 2 * CHUNK_BYTES for chunk in chunks)


def test_large_records_do_not_share_a_chunk():
    *_, chunks = chunked([record(number, 3 * CHUNK_BYTES) for number in range(4)], batch=1)
    assert [chunk.records for chunk in chunks] == [1] * 4


def test_a_damaged_spool_is_an_error():
    made, staging, chunks = chunked([record(number, 100) for number in range(100)], format="parquet")
    data = bytearray((path := Path(chunks[0].data.location)).read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)
    with pytest.raises(StoreError, match="damaged"):
        made.write(chunks, staging.load, len)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("fails", [False, True])
def test_threads_switch_quickly_only_during_a_run(tmp_path, engine, fails):
    def prefix(record):
        return f"{sys.getswitchinterval():.4f}"

    with pytest.raises(RecordError) if fails else contextlib.nullcontext():
        [written] = write([{"a": object() if fails else 1}], tmp_path, prefix, engine=engine).objects
        assert written.key.startswith("0.0001/")
    assert sys.getswitchinterval() == pytest.approx(0.005)
