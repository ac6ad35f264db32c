"""Saved state opens in every later release. Never make state_version_1.json again: add a file for a new version."""

import base64
import json
from pathlib import Path

import pytest

from beam_s3sink import S3SinkError
from beam_s3sink.chunks import Chunk, Sealed, Staged, from_bytes, to_bytes
from beam_s3sink.formats import create_format
from beam_s3sink.policy import Summary
from beam_s3sink.rolling import ListBag, open_object
from beam_s3sink.settings import Settings
from beam_s3sink.stages.pausing import Pause, Pauses
from beam_s3sink.storage.staging import Staging

from .support.running import files, json_lines, query
from .support.typed import rows

SAVED = json.loads(Path(__file__).with_name("state_version_1.json").read_text())


def restore(saved, settings):
    def read(text, kind):
        return from_bytes(base64.b64decode(text), kind)

    kept, loose = (ListBag(read(text, Chunk) for text in saved[name]) for name in ("kept", "loose"))
    made, summary = create_format(settings), read(saved["summary"], Summary)
    rolling = open_object("logs", made, settings.policy(), Staging(settings), summary, kept, loose)
    rolling.close("end")
    return made, [read(text, Sealed) for text in saved["sealed"]] + rolling.sealed


@pytest.mark.parametrize("format", SAVED)
def test_version_1_gives_whole_objects(tmp_path, format):
    settings = Settings("bucket", format=format, compression=SAVED[format]["compression"])
    made, sealed = restore(SAVED[format], settings)
    for each in sealed:
        with (tmp_path / Path(each.key).name).open("wb") as file:
            made.write(each.chunks, Staging(settings).load, file.write)
    readers = {"json": lambda: json_lines(files(tmp_path)), "csv": lambda: query(f"FROM '{tmp_path}/*.csv'")}
    found = readers[format]() if format in readers else rows(tmp_path, format)
    assert [each.records for each in sealed] == [70, 31]
    assert sorted((row["id"], str(row["v"])) for row in found) == [(n, "1a"[n % 2]) for n in range(101)]


def test_version_1_of_staged_chunks_and_pauses():
    staged = (
        b"\x86\xa7version\x01\xa6layout\xa1x\xa7records\x02\xa8raw_size\x03\xa4size\x04\xa4data\x94\xa1f\x05\x06\x07"
    )
    assert from_bytes(staged, Chunk) == Chunk(1, "x", 2, 3, 4, Staged("f", 5, 6, 7))
    assert Pause(*Pauses(True).restriction_coder().decode(b"\x05\x01p@" + bytes(7) + b"\x01\x00")) == (5, "p", 2, 1, 0)


def test_state_from_other_settings_or_a_later_release_is_refused():
    with pytest.raises(S3SinkError, match="restore it with the same format"):
        restore(SAVED["json"], Settings("bucket", compression="zstd"))
    with pytest.raises(S3SinkError, match="saved state has version 2"):
        from_bytes(to_bytes(Summary(2)), Summary)
