"""What all destinations share."""

import dataclasses
import itertools
import json
import re
import subprocess
import sys
from collections import Counter, namedtuple
from datetime import UTC, datetime

import apache_beam as beam
import pyarrow as pa
import pytest

from beam_s3sink import RecordError, Rejected
from beam_s3sink.forward import WriteToNull, WriteToSplunkHec, hec, kafka, kinesis, signalfx, stage
from beam_s3sink.forward.rows import Rows
from beam_s3sink.records import Batch
from benchmarks import forwarding
from pipelines import archive_and_forward

from ..support import running, tools
from ..support.receivers import TOKEN
from .running import forward

Pair = namedtuple("Pair", "id")


@dataclasses.dataclass
class Plain:
    id: int


@pytest.mark.parametrize("engine", running.ENGINES)
def test_every_kind_of_record_on_every_local_engine(hec, engine):
    unreadable = Rejected("{", "a.json, line 2: not JSON")
    batch = Batch([{"id": 4}, {}], "a.json", [1, 3], [unreadable])
    records = [{"id": 0}, Pair(1), Plain(2), beam.Row(id=3), batch, pa.table({"id": [5, 6]})]
    sink = WriteToSplunkHec(hec.url, token=TOKEN, source="#{id}")
    sink.rejects = True
    outcome = forward(records, sink, engine)
    assert hec.accepted == [{"event": {"id": n}, "source": str(n)} for n in range(7)]
    assert outcome.rejected[0] == unreadable
    assert outcome.rejected[1].reason.startswith("a.json, line 3: event: ")
    assert (outcome.counters["records_sent"], outcome.counters["records_rejected"]) == (7, 2)


def test_windowed_input(hec):
    windowed = beam.Map(lambda n: beam.window.TimestampedValue({"id": n}, n)) | beam.WindowInto(
        beam.window.FixedWindows(1)
    )
    with running.pipeline() as job:
        _ = job | beam.Create(range(3)) | windowed | WriteToSplunkHec(hec.url, token=TOKEN)
    assert running.ids(event["event"] for event in hec.accepted) == [0, 1, 2]


@pytest.mark.parametrize("wrap", [lambda record: record, lambda record: Batch([record])])
def test_a_batch_leaves_when_its_time_is_up(hec, monkeypatch, wrap):
    monkeypatch.setattr(stage, "monotonic", itertools.count().__next__)  # a record each second
    sink = WriteToSplunkHec(hec.url, token=TOKEN, batch_millis=3000, max_in_flight=1)
    forward([wrap({"id": n}) for n in range(10)], sink)
    assert [len(batch.body.splitlines()) for batch in hec.batches] == [4, 4, 2]


def test_a_function_that_raises_rejects_its_record(hec):
    sink = WriteToSplunkHec(hec.url, token=TOKEN, index=lambda record: record["to"], allow_dropping_events=True)
    outcome = forward([{"id": 1}, {"to": "main"}], sink)
    assert outcome.rejected == [Rejected({"id": 1}, "index: the function raised KeyError: 'to'")]
    assert hec.accepted == [{"event": {"to": "main"}, "index": "main"}]


def test_a_template_shows_the_time_of_arrival():
    before = datetime.now(UTC).year
    (shown,) = Rows([{"n": 0}], Counter()).get("index", "logs-#{n}-#{datetime:yyyy}")
    assert shown in (f"logs-0-{before}", f"logs-0-{datetime.now(UTC).year}")


def test_null_counts_and_discards():
    assert forward([{"id": 1}, object(), Batch(["a"] * 700)], WriteToNull()).counters["records_discarded"] == 702
    with pytest.raises(RecordError, match="line 2: not JSON"):
        forward([Batch([], unreadable=[Rejected("{", "line 2: not JSON")])], WriteToNull())


def test_the_s3_sink_imports_none_of_it():
    code = "import sys; from beam_s3sink import WriteToS3; sys.exit('beam_s3sink.forward' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_the_docs_name_every_setting():
    named = set(re.findall(r"`(\w+)`", (tools.ROOT / "docs" / "forwarding.md").read_text()))
    kinds = (hec.Hec, signalfx.SignalFx, kinesis.Kinesis, kafka.Kafka)
    assert {field.name for kind in kinds for field in dataclasses.fields(kind)} - named == set()


def test_the_example_archives_and_forwards(hec, bucket, tmp_path, monkeypatch):
    monkeypatch.setenv("SPLUNK_HEC_URL", hec.url)
    monkeypatch.setenv("SPLUNK_HEC_TOKEN", TOKEN)
    records = [{"id": n, "body": f"line {n}", "timestamp": 1709978400000} for n in range(3)]
    records[0]["attributes"], hec.indexes = {"index": "gone"}, {"main"}
    (tmp_path / "in.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    archive_and_forward.main([str(tmp_path / "in.jsonl"), bucket.name, "--runner=FnApiRunner"])
    assert running.json_lines(bucket.objects("archive/dt=2024-03-09/")) == records
    assert [(event["event"], event["index"]) for event in hec.accepted] == [("line 1", "main"), ("line 2", "main")]
    assert [kept["record"] for kept in running.json_lines(bucket.objects("not-forwarded/"))] == records[:1]


def test_each_benchmark_case_delivers_every_record():
    record = {"id": 1, "ts": "2024-03-09T10:00:00.123Z", "tenant": "t1", "host": "web-3", "http": {"ms": 1.5}}
    cases = (forwarding.hec, forwarding.signalfx, forwarding.plain_hec, forwarding.plain_signalfx)
    with forwarding.serve() as url:
        for number, case in enumerate(cases, 1):
            with running.pipeline() as job:
                case(running.source(job, [record] * 5), url)
            assert forwarding.received(url) == 5 * number
