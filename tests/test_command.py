"""The installed command."""

import json
import os
import pty
import signal
import subprocess
import sys

import pytest

from .conftest import sample
from .support.queues import numbered_lines
from .support.running import COMMAND, command, files, ids, json_lines, parquet_rows, query
from .support.servers import wait_for


@pytest.fixture
def lines(tmp_path):
    (path := tmp_path / "in.jsonl").write_bytes(numbered_lines(0, 10))
    return path


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def published(folder):
    return {key: body for key, body in files(folder).items() if not key.startswith(".")}


def test_cloudtrail_by_service_and_day(bucket, tmp_path):
    source, target = sample("cloudtrail_events.jsonl"), "#{eventSource}/dt=#{datetime:yyyy-MM-dd}"
    done = command("write", source, f"s3://{bucket.name}/{target}", "--timestamp-field=eventTime", "--compression=gzip")
    assert (done.returncode, done.stderr) == (0, "") and "Wrote 840 records" in done.stdout
    found = query(
        f"SELECT json, filename FROM read_ndjson_objects('{bucket.download(tmp_path)}/**/*.gz', filename=true)"
    )
    events = [json.loads(row["json"]) for row in found]
    assert sorted(map(json.dumps, events)) == sorted(
        json.dumps(json.loads(line)) for line in source.read_bytes().splitlines()
    )
    assert all(
        f"/{e['eventSource']}/dt={e['eventTime'][:10]}/" in row["filename"]
        for e, row in zip(events, found, strict=True)
    )
    assert len({key.partition("/")[0] for key in bucket.keys()}) == 9


def test_a_csv_file_by_its_own_spelling_of_time(out):
    source = sample("earthquakes.csv")
    done = command("write", source, f"{out}/#{{datetime:yyyy}}", "--timestamp-field=DateTime", "--format=parquet")
    assert (done.returncode, done.stderr) == (0, "")
    found = query(f"SELECT DateTime, filename FROM read_parquet('{out}/*/*', filename=true)")
    assert len(found) == len(source.read_bytes().splitlines()) - 1
    assert all(f"/{row['DateTime'][:4]}/" in row["filename"] for row in found)


def test_a_field_in_another_letter_case_is_pointed_out(tmp_path, out):
    (tmp_path / "in.csv").write_text("ID,TENANT\n1,a\n")
    done = command("write", tmp_path / "in.csv", f"{out}/#{{tenant}}")
    assert done.stderr == "beam-s3sink: a record has 'TENANT' but not 'tenant', so its prefix shows 'unknown'\n"


def test_local_and_s3_globs(bucket, tmp_path, lines, out):
    for key, number in (("logs/a/1.json", 10), ("logs/b/2.json", 11), ("logs/b/3.txt", 99)):
        bucket.put(key, numbered_lines(number, number + 1))
    done = command("write", tmp_path / "*.jsonl", lines, f"s3://{bucket.name}/logs/*/*.json", out)
    assert done.returncode == 0 and ids(json_lines(files(out))) == list(range(12))


@pytest.mark.parametrize(
    ("arguments", "variables", "status", "said"),
    [
        (["IN", "OUT", "--format", "xml"], {}, 2, "format must be one of"),
        (["IN", "OUT", "--size", "1"], {}, 2, "unrecognized arguments: --size"),
        (["IN", "OUT/%{YYYY/MM}"], {}, 2, "use yyyy"),
        (["IN", "OUT", "--", "--runner=Nope"], {}, 2, "Nope"),
        (["missing\x1b[2J.json", "OUT"], {}, 1, r"missing\x1b[2J.json: no such file"),
        (["IN", "s3://no-such-bucket"], {}, 1, "the bucket does not exist"),
        (["-", "s3://no-such-bucket"], {}, 1, "the bucket does not exist"),
        (["IN", "s3://any"], {"AWS_ACCESS_KEY_ID": None, "AWS_SECRET_ACCESS_KEY": None}, 1, "no AWS credentials"),
    ],
)
def test_a_mistake_is_one_line(bucket, lines, out, arguments, variables, status, said):
    done = command("write", *(str(lines) if a == "IN" else a.replace("OUT", str(out)) for a in arguments), **variables)
    assert done.returncode == status and said in done.stderr and done.stderr.count("\n") == 1


@pytest.mark.parametrize("format", ["json", "parquet"])
def test_a_bad_line_is_named_and_can_be_kept_and_replayed(lines, out, format):
    lines.write_text('{"id":1}\n{"id":\n{"id":3,"a":[[1]]}\n')
    done = command("write", lines, out, "--format", format)
    assert done.returncode == 1 and f"{lines}, line 2: not valid JSON" in done.stderr and not files(out)
    done = command(
        "write", lines, f"{out}/good/#{{id}}", "--format", format, "--rejected-prefix=bad", "--max-nesting=1"
    )
    assert done.returncode == 3 and "2 records rejected" in done.stderr
    kept = json_lines(files(out / "good" / "bad"))
    assert [each["record"] for each in kept] == ['{"id":', {"id": 3, "a": [[1]]}] and "line 3" in kept[1]["reason"]
    command("write", out / "good" / "bad", out / "again", "--replay", "--allow-dropping-events")
    assert json_lines(files(out / "again")) == [{"id": 3, "a": [[1]]}]


def test_a_bad_line_on_a_pipe_loses_nothing_that_was_read(out):
    done = command("write", "-", out, stdin='{"id":1}\nnope\n{"id":3}\n')
    assert done.returncode == 1 and "standard input, line 2" in done.stderr
    assert ids(json_lines(files(out))) == [1, 3]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_pipe_streams_and_a_signal_writes_what_is_buffered(out, stop):
    with subprocess.Popen([COMMAND, "write", "-", out, "--max-records=4"], stdin=subprocess.PIPE, bufsize=0) as process:
        process.stdin.write(numbered_lines(0, 6))
        wait_for(lambda: published(out))
        process.stdin.write(numbered_lines(6, 7))
        process.send_signal(stop)
        assert process.wait(30) == 0
    assert ids(json_lines(files(out))) == list(range(7))


def test_follow_a_log_that_grows_and_rotates(lines, out):
    def wait_for_ids(count):
        wait_for(lambda: ids(json_lines(published(out))) == list(range(count)), 30)

    with subprocess.Popen([COMMAND, "write", lines, out, "--follow", "--inactivity-secs=0.2"]) as process:
        try:
            wait_for_ids(10)
            with lines.open("ab", 0) as log:
                log.write(b'{"id":10}\n{"id"')
                wait_for_ids(11)
                lines.rename(lines.with_suffix(".1"))
                log.write(b":11}\n")
            lines.write_bytes(numbered_lines(12, 15))
            wait_for_ids(15)
            lines.write_bytes(numbered_lines(15, 16))
            wait_for_ids(16)
        finally:
            process.terminate()
    assert process.returncode == 0


@pytest.mark.parametrize("line", ['{"a":1,"b":0,"a":2}', '{"o":{"a long key":1, "a long key" :2}}'])
def test_a_repeated_key_keeps_its_last_value_so_that_engines_read_the_object(lines, out, line):
    lines.write_text(line + "\n")
    assert command("write", lines, out).returncode == 0
    assert query(f"FROM read_json('{out}/*')") == [json.loads(line)]


def test_text_goes_out_as_it_came(lines, out):
    lines.write_text('{"a": 1.0}\nnot JSON\n')
    assert command("write", lines, out, "--format=text").returncode == 0
    assert list(files(out).values()) == [lines.read_bytes()]


def test_a_terminal_shows_progress(lines, out):
    screen, terminal = pty.openpty()
    subprocess.run([COMMAND, "write", lines, out], stderr=terminal, env=os.environ | {"TERM": "xterm"}, check=True)
    assert b"wrote" in os.read(screen, 65536)
    os.close(screen), os.close(terminal)


def test_the_printed_schema_can_be_passed_back(tmp_path, out):
    source, schema = sample("github_webhooks.jsonl"), tmp_path / "events.avsc"
    schema.write_text(command("schema", source).stdout)
    done = command("write", source, out, "--format=parquet", "--schema", schema, "--max-records=7")
    assert done.returncode == 0 and "left out" not in done.stdout
    assert (
        len(query(f"FROM read_parquet('{out}/*')")) == len(parquet_rows(out)) == len(source.read_bytes().splitlines())
    )


def test_an_athena_table():
    target = "s3://lake/logs/region=#{region}/dt=#{datetime:yyyy-MM-dd}"
    done = command("schema", "-", "--athena", target, stdin='{"region":"eu","a`b":{"n":[1]}}')
    assert done.stdout.split("\n")[:6] == [
        "CREATE EXTERNAL TABLE `events` (",
        "  `a``b` struct<`n`:array<bigint>>",
        ")",
        "PARTITIONED BY (`region` string, `dt` string)",
        "STORED AS PARQUET",
        "LOCATION 's3://lake/logs/';",
    ]


@pytest.mark.parametrize("arguments", [["--help"], ["write", "--help"], ["write", "a", "b", "--format=xml"]])
def test_help_and_wrong_options_import_nothing_heavy(arguments):
    done = subprocess.run([sys.executable, "-X", "importtime", "-m", "beam_s3sink", *arguments], capture_output=True)
    assert b"argparse" in done.stderr
    assert not [name for name in (b"apache_beam", b"pyarrow", b"botocore") if name in done.stderr]
