"""CSV, JSON arrays and lines of text."""

import csv
import io
import json

import pytest

from ..support.running import files, query, unpacked, write


def tables(folder, delimiter=","):
    texts = (unpacked(key, body).decode() for key, body in files(folder).items())
    return [list(csv.reader(io.StringIO(text, newline=""), delimiter=delimiter)) for text in texts]


@pytest.mark.parametrize("compression", [None, "gzip", "zstd"])
def test_a_json_array_is_one_document_under_its_key(tmp_path, compression):
    records = [{"id": n, "text": "x" * 300} for n in range(9000)]
    write(records, tmp_path, format="json_array", key_name='my "key"', compression=compression, max_records=8000)
    documents = [json.loads(unpacked(key, body)) for key, body in files(tmp_path).items()]
    assert sorted(documents, key=lambda found: len(found['my "key"'])) == [
        {'my "key"': records[8000:]},
        {'my "key"': records[:8000]},
    ]


def test_text_takes_str_bytes_and_single_fields(tmp_path):
    records = ["é", b"\xff", "ended\n", {"message": "m"}, "", "two\nlines", 5, {"a": "1", "b": "2"}]
    outcome = write(records, tmp_path, format="text", allow_dropping_events=True)
    [(key, body)] = files(tmp_path).items()
    assert key.endswith(".txt") and body == "é\n".encode() + b"\xff\nended\nm\n\n"
    assert [each.record for each in outcome.rejected] == records[-3:]


def test_csv_has_a_header_in_every_object_and_duckdb_agrees(tmp_path):
    records = [{"id": n, "text": text} for n, text in enumerate(["a,b", 'say "x"', "two\nlines", "é", "", None])]
    write(records, tmp_path, format="csv", max_records=4, compression="gzip")
    assert [table[0] for table in tables(tmp_path)] == [["id", "text"]] * 2
    assert query(f"FROM read_csv('{tmp_path}/*', allow_quoted_nulls=false) ORDER BY id") == records


def test_csv_takes_columns_that_come_late(tmp_path):
    records = [{"id": n, "pad": "x" * 200} for n in range(20_000)] + [{"id": -1, "late": {"a": [1.5, True]}}]
    write(records, tmp_path, format="csv", delimiter=";")
    [table] = tables(tmp_path, ";")
    assert table[:2] == [["id", "late", "pad"], ["0", "", "x" * 200]]
    assert table[-1] == ["-1", '{"a":[1.5,true]}', ""] and len(table) == 20_002


def test_csv_with_given_columns(tmp_path):
    outcome = write([{"a": 1, "b": 2, "c": 3}, {"a": 4}], tmp_path, format="csv", schema=["b", "a"])
    assert tables(tmp_path) == [[["b", "a"], ["2", "1"], ["", "4"]]]
    assert outcome.counters["fields_left_out"] == 1


@pytest.mark.parametrize("raw", [False, True])
def test_no_cell_runs_as_a_formula_unless_asked(tmp_path, raw):
    formulas, harmless = ["=1+1", "+A1", "-A1", "@SUM(A1)", "\t=1", " =1"], ["-1.5", "a=b"]
    write([{"=h": text} for text in formulas + harmless] + [{"=h": -2}], tmp_path, format="csv", raw_cells=raw)
    guard = "" if raw else "'"
    assert tables(tmp_path) == [[[guard + text] for text in ["=h", *formulas]] + [[text] for text in [*harmless, "-2"]]]
