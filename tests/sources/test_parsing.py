"""Files as people bring them."""

import bz2
import gzip
import io
import json
import random
import threading
import zipfile
from collections import Counter
from decimal import Decimal

import pytest
import zstandard

from beam_s3sink import SourceError
from beam_s3sink.sources import BLOCK_BYTES, MAX_RECORD_CHARS, csv
from beam_s3sink.sources.parse import Opened, read_batches
from beam_s3sink.sources.settings import ReadSettings

from ..support.running import files, write


def batches(name, data, content_type="", counts=None, **settings):
    stream = io.BufferedReader(io.BytesIO(data.encode() if isinstance(data, str) else data), BLOCK_BYTES)
    counts = Counter() if counts is None else counts
    return list(read_batches(Opened(name, stream, content_type), ReadSettings(**settings), counts))


def read(*arguments, **settings):
    found = batches(*arguments, **settings)
    assert not [line for batch in found for line in batch.unreadable]
    return [record for batch in found for record in batch.records]


def bad_lines(*arguments, **settings):
    return [line.reason for batch in batches(*arguments, **settings) for line in batch.unreadable]


def zipped(entries):
    with zipfile.ZipFile(out := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in entries.items():
            archive.writestr(name, text)
    return out.getvalue()


@pytest.mark.parametrize(
    "data",
    [
        b"a\nb\nc",
        b"\xef\xbb\xbfa\r\n\r\nb\r\nc\r\n",
        gzip.compress(b"a\nb\n") + gzip.compress(b"c\n"),
        zstandard.compress(b"a\nb\n") + zstandard.compress(b"c\n"),
        bz2.compress(b"a\nb\nc\n"),
        zipped({"dir/": "", "dir/1.log": "a\nb\n", "2.log.gz": gzip.compress(b"c"), "__MACOSX/._1.log": "\0"}),
    ],
    ids=["plain", "windows", "gzip members", "zstd frames", "bzip2", "zip"],
)
def test_c36_every_member_is_read_whatever_the_name(data):
    assert read("any.log", data) == [{"message": line} for line in "abc"]


@pytest.mark.parametrize("pack", [gzip.compress, zstandard.compress, lambda data: zipped({"a.txt": data})])
def test_c36_a_cut_file_is_an_error(pack):
    whole = pack("".join(f"line {number}\n" for number in range(1000)).encode())
    with pytest.raises(SourceError, match=r"^cut\.log: "):
        read("cut.log", whole[: len(whole) // 2])


@pytest.mark.parametrize(
    "text",
    [
        '{"a":1}\n{"a":2}\n',
        '{"a":1}{"a":2}',
        '\ufeff{"a":1}\r\n\r\n  \r\n{"a":2}',
        '[\n  {\n    "a": 1\n  },\n  {\n    "a": 2\n  }\n]\n',
        '{\n "a": 1\n}\n{\n "a": 2\n}',
    ],
)
@pytest.mark.parametrize("name", ["x.json", "X.JSONL", "x.ndjson.1"])
def test_c37_json_in_any_layout(name, text):
    assert read(name, text) == read(f"{name}.gz", gzip.compress(text.encode())) == [{"a": 1}, {"a": 2}]


def test_c37_json_field():
    counts = Counter()
    text = '{"before":[0],"Records":[{"a":1},{"a":2}],"after":{}}{"Records":{}}{"Records":[]}'
    assert read("x", text, counts=counts, json_field="Records") == [{"a": 1}, {"a": 2}]
    assert counts == {"documents_without_array": 1}


@pytest.mark.parametrize("seed", range(4))
def test_json_across_block_boundaries(seed):
    chance = random.Random(seed)
    records = [{"id": n, "v": [chance.random(), 'é"\n' * chance.randrange(60)]} for n in range(5000)]
    lines = "".join(
        json.dumps(record, ensure_ascii=False) + chance.choice(["\n", "\r\n", "\n\n"]) for record in records
    )
    assert read("a.json", lines) == read("a.json", json.dumps(records, indent=seed or None)) == records
    assert read("a.json", json.dumps({"Records": records}), json_field="Records") == records


def test_json_numbers_keep_their_digits():
    text = '{"big":123456789012345678901234567890,"fine":0.12345678901234567890123,"plain":0.1}\n'
    assert read("a.json", text) == [json.loads(text) | {"fine": Decimal("0.12345678901234567890123")}]


def test_a_bad_line_is_named_and_the_rest_are_read():
    data = b'{"a":1}\n\n{"a":\n{"a":"\xff"}\n[INFO] started\n{"a":2}\n{"a"'
    assert [reason.split(": ")[0] for reason in bad_lines("a.json", data)] == [
        f"a.json, line {n}" for n in (3, 4, 5, 7)
    ]
    assert [record for batch in batches("a.json", data) for record in batch.records] == [{"a": 1}, {"a": 2}]


def test_content_type_comes_before_the_extension():
    assert read("a.csv", '{"a":1}', "application/json; charset=utf-8") == [{"a": 1}]
    assert read("a.csv", "a\n1", "binary/octet-stream") == [{"a": "1"}]
    assert read("a.csv", "a\n1", "application/json", filetype="text") == [{"message": "a"}, {"message": "1"}]


@pytest.mark.parametrize(
    "text",
    [
        'id,note\n007,"a,\nb"\n8,é\n',
        '\ufeffid;note\r\n007;"a,\nb"\r\n\r\n;\r\n8;é',
        'id\tnote\n007\t"a,\nb"\n8\té\n',
        'Export of 9 March\n\nid,note\n007,"a,\nb"\n8,é\n',
        'Export,\n,\nid,note\n007,"a,\nb"\nid,note\n8,é\n',
        'id, note\n007, "a,\nb"\n8, é\n',
        'sep=|\nid|note\n007|"a,\nb"\n8|é\n',
    ],
)
def test_csv_as_spreadsheets_save_it(text):
    assert read("A.CSV", text) == [{"id": "007", "note": "a,\nb"}, {"id": "8", "note": "é"}]


@pytest.mark.parametrize("seed", range(40))
def test_the_quick_way_through_csv_gives_what_the_usual_one_does(monkeypatch, seed):
    chance = random.Random(seed)
    gap, end = chance.choice(",;\t|"), chance.choice(["\n", "\r\n"])
    usual = ["007", "é", "NULL", " x ", "a\\b", f'"a{gap}b"', '"say ""x"""', '""""', '"\\"']
    odd = ["", '""', '"two\nlines"', 'a"b', '"a"b', "\x01", "\r", "\n", gap, "a", "\ufeffx", "\udcff", "\xa0"]
    odd += ['"', '"""', ' "a"', '"a" ', '"a""', '"\r"', '"a"', "\t", "\x85"]

    def row():
        return gap.join(chance.choice(odd if chance.random() < 0.02 else usual) for _ in range(3)) + end

    blocks = [gap.join("abc") + end + f"1{gap}2{gap}3{end}" * 5, *(row() + row() + row() for _ in range(30))]

    def outcome():
        found, kinds = [], set()
        try:
            for batch in csv.read_csv(iter(blocks), "in", gap):
                found += [*zip(batch.lines, batch.records, strict=True), *batch.unreadable]
                kinds.add(type(batch))
        except SourceError as error:
            found.append(str(error))
        return found, len(kinds)

    quick, ways = outcome()
    monkeypatch.setattr(csv, "as_lines", lambda *arguments: None)
    assert quick == outcome()[0] and (ways == 2 or isinstance(quick[-1], str))


def test_csv_fields_may_be_very_long():
    cell = "x\n" * BLOCK_BYTES
    assert read("a.csv", f'a,b\n1,"{cell}"\n2,3\n') == [{"a": "1", "b": cell}, {"a": "2", "b": "3"}]


def test_another_encoding_is_an_option():
    assert "give its encoding" in bad_lines("a.csv", "a\né".encode("cp1252"))[0]
    for encoding in ("cp1252", "utf-16"):
        assert read("a.csv", "a\né".encode(encoding), encoding=encoding) == [{"a": "é"}]


@pytest.mark.parametrize(
    ("name", "make", "message"),
    [
        ("a.csv", lambda: "a,a\n1,2", "line 1: the header names the column 'a' 2 times"),
        ("a.csv", lambda: 'a,b\n1,"2\n3,4\n', "line 2: a quote is never closed"),
        ("a.csv", lambda: "a;b,c\n1;2,3", "give input_delimiter"),
        ("a.csv", lambda: "a\n1".encode("utf-16"), "give the encoding utf-16"),
        ("a.json", lambda: '[{"a":1},', "cut off"),
        ("a.json", lambda: "[" * 100_000, "nested too deeply"),
        ("a.json", lambda: '{"a":"' + "x" * 3 * MAX_RECORD_CHARS, "over the limit of 64 MiB"),
        ("a.txt", lambda: "x" * 2 * MAX_RECORD_CHARS, "over the limit of 64 MiB"),
        ("a.parquet", lambda: "PAR1 and no more", "not valid Parquet"),
    ],
)
def test_what_cannot_be_read_names_the_cause(name, make, message):
    with pytest.raises(SourceError, match=f"^{name}.*{message}"):
        read(name, make())


@pytest.mark.parametrize(
    ("format", "compression"),
    [
        ("json", "zstd"),
        ("json_array", "gzip"),
        ("csv", None),
        ("parquet", "snappy"),
        ("avro", "snappy"),
        ("avro", "zstd"),
    ],
)
def test_what_the_sink_writes_reads_back_equal(tmp_path, format, compression):
    records = [{"id": str(n), "user-agent": 'a,"é"\n', "Id": "x"} for n in range(3000)]
    write(records, tmp_path, format=format, compression=compression)
    [(key, body)] = files(tmp_path).items()
    assert read(key, body, json_field="events" if format == "json_array" else None) == records


def test_a_reader_that_is_dropped_leaves_no_thread_and_closes_its_file():
    before = set(threading.enumerate())
    stream = io.BufferedReader(io.BytesIO(gzip.compress(b"a line\n" * 5_000_000, 1)), BLOCK_BYTES)
    reading = read_batches(Opened("a.log", stream), ReadSettings(), Counter())
    assert next(reading).records[0] == {"message": "a line"}
    assert set(threading.enumerate()) - before
    reading.close()
    assert stream.closed and not set(threading.enumerate()) - before


def test_a_read_that_failed_is_not_made_again():
    class Failing(io.RawIOBase):
        reads = 0

        def readable(self):
            return True

        def readinto(self, buffer):
            self.reads += 1
            if self.reads > 1:
                raise SourceError("out of reach")
            buffer[:2] = b"a\n"
            return 2

    with pytest.raises(SourceError, match="out of reach"):
        list(read_batches(Opened("a.log", io.BufferedReader(raw := Failing())), ReadSettings(), Counter()))
    assert raw.reads == 2
