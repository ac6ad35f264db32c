"""`run` and `convert`, and what `convert` prints, against moto."""

import gc
import io
import json
import runpy
import signal
import subprocess
import sys
from datetime import UTC, datetime

import fastavro
import pyarrow.parquet as pq
import pytest
from apache_beam.yaml import main as beam_yaml

from beam_s3sink.cli import main

from ..support import receivers, servers
from ..support.running import files, json_lines, unpacked
from .samples import ROLE, SECRET, collect_job, nested_prepper, prepper

LOCAL = "--runner=apache_beam.runners.portability.fn_api_runner.FnApiRunner"
RECORDS = [{"id": n, "tenant": "ab"[n % 2], "message": f"line {n}"} for n in range(6)]
SCHEMA = json.dumps({"type": "record", "name": "E", "fields": [{"name": "id", "type": "long"}]})


@pytest.fixture
def s3_endpoint(moto_endpoint):
    return moto_endpoint


@pytest.fixture
def events(saved):
    return saved("events.jsonl", "".join(json.dumps(record) + "\n" for record in RECORDS))


@pytest.fixture
def cli(capsys, monkeypatch):
    """The command in this process, which keeps its signal handlers and its collector."""
    for module, name in ((signal, "signal"), (gc, "freeze"), (gc, "set_threshold")):
        monkeypatch.setattr(module, name, lambda *_: None)

    def call(*words, status=0):
        capsys.readouterr()
        ended, said = main.run(list(map(str, words))), capsys.readouterr()
        assert ended == status, said.err
        assert SECRET not in said.out + said.err
        return said

    return call


@pytest.fixture(params=["run", "python", "yaml"])
def execute(request, cli, saved, monkeypatch):
    """Runs a configuration: itself, or what it converts to."""

    def call(config, *options):
        if request.param == "run":
            cli("run", config, *options)
            return
        printed = saved(f"converted.{request.param}", cli("convert", config, "--only", request.param, *options).out)
        if request.param == "yaml":
            beam_yaml.run([f"--yaml_pipeline_file={printed}", LOCAL])
        else:
            monkeypatch.setattr(sys, "argv", [str(printed), LOCAL])
            runpy.run_path(str(printed))

    return call


def announce(bucket, key, body):
    """Stores an object, and returns a queue that tells of it with a function that counts its messages."""
    sqs = servers.client("sqs", bucket.endpoint)
    url = sqs.create_queue(QueueName=bucket.name)["QueueUrl"]
    bucket.put(key, body)
    event = {"eventName": "ObjectCreated:Put", "s3": {"bucket": {"name": bucket.name}, "object": {"key": key}}}
    sqs.send_message(QueueUrl=url, MessageBody=json.dumps({"Records": [event]}))

    def waiting():
        found = sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["All"])["Attributes"]
        return int(found["ApproximateNumberOfMessages"]) + int(found["ApproximateNumberOfMessagesNotVisible"])

    return url, waiting


def by_id(records):
    return sorted(records, key=lambda record: record["id"])


def test_a_dsp_call_writes_through_its_profile(execute, saved, events, bucket, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    profile = "[profile lake]\naws_access_key_id=a\naws_secret_access_key=b\n"
    monkeypatch.setenv("AWS_CONFIG_FILE", str(saved("aws", profile)))
    call = f'...| into s3("lake", "{bucket.name}", "t=#{{tenant}}", 1024, 60, "JSON", 0, "AES-256", "", "gzip");'
    execute(saved("a.spl2", call), "--input", events)
    keys = bucket.keys()
    assert [(key[:9], key[-8:]) for key in keys] == [("t=a/part-", ".json.gz"), ("t=b/part-", ".json.gz")]
    assert bucket.head(keys[0])["ServerSideEncryption"] == "AES256"
    assert by_id(json_lines(bucket.objects())) == RECORDS


def test_a_missing_profile_is_named_and_can_be_replaced(cli, saved, events, bucket):
    config = saved("a.spl2", f'into s3("gone", "{bucket.name}", "", 0, 0, "parquet", 0, "", "", "snappy", 256, true)')
    assert "gone" in cli("run", config, "--input", events, status=1).err.splitlines()[-1]
    cli("run", config, "--input", events, "--profile", "")
    assert pq.read_table(io.BytesIO(bucket.get(*bucket.keys()))).to_pylist() == RECORDS


def test_data_prepper_in_its_nested_layout(execute, saved, events, bucket, monkeypatch):
    monkeypatch.setenv("SINK_1_EXTERNAL_ID", SECRET)
    monkeypatch.setenv("SINK_1_STS_HEADERS_1", SECRET)
    secrets = f"sts_external_id: {SECRET}\n          sts_header_overrides: {{x-pass: {SECRET}}}"
    text = nested_prepper(bucket.name).replace("sts_header_overrides:", secrets)
    execute(saved("a.yaml", text + "        object_metadata: {number_of_events_key: n}\n"), "--input", events)
    folders = [key.rpartition("/")[0] for key in bucket.keys() if key.endswith(".ndjson")]
    assert folders == [f"web/{datetime.now(UTC).year}/{tenant}" for tenant in "aabb"]
    assert sorted(bucket.head(key)["Metadata"]["n"] for key in bucket.keys()) == ["1", "1", "2", "2"]
    assert by_id(json_lines(bucket.objects())) == RECORDS


def parquet(body):
    return pq.read_table(io.BytesIO(body)).to_pylist()


def avro(body):
    return list(fastavro.reader(io.BytesIO(body)))


@pytest.mark.parametrize(
    ("codec", "ending", "parse", "expected"),
    [
        ("ndjson: {extension: jsonl}", ".jsonl.gz", lambda body: [*map(json.loads, body.splitlines())], RECORDS),
        ("json: {key_name: all}", ".json.gz", json.loads, {"all": RECORDS}),
        ("newline:", ".txt.gz", lambda body: body.decode().splitlines(), [r["message"] for r in RECORDS]),
        (
            "csv: {delimiter: ';', header: [tenant, id]}",
            ".csv.gz",
            lambda body: body.decode().split(),
            ["tenant;id", *(f"{r['tenant']};{r['id']}" for r in RECORDS)],
        ),
        ("avro: {auto_schema: true}", ".avro", avro, RECORDS),
        (f"avro: {{schema: '{SCHEMA}'}}", ".avro", avro, [{"id": n} for n in range(6)]),
        ("parquet: {auto_schema: true}", ".parquet", parquet, RECORDS),
        (f"parquet: {{schema: '{SCHEMA}'}}", ".parquet", parquet, [{"id": n} for n in range(6)]),
    ],
    ids=["ndjson", "json", "newline", "csv", "avro", "avro schema", "parquet", "parquet schema"],
)
def test_codecs(cli, saved, events, bucket, codec, ending, parse, expected):
    cli("run", saved("a.yaml", prepper("compression: gzip", codec, bucket.name)), "--input", events)
    ((key, body),) = bucket.objects().items()
    assert key.endswith(ending)
    assert parse(unpacked(key, body)) == expected


def test_data_prepper_reads_its_queue(cli, saved, bucket):
    queue, waiting = announce(bucket, "in/a.log", b"one\ntwo\n")
    source = f"source:\n  s3:\n    codec: newline\n    sqs:\n      queue_url: {queue}\n"
    config = saved("a.yaml", prepper("object_key: {path_prefix: out}", bucket=bucket.name, before=source))
    assert "streaming=True" in cli("convert", config).out
    cli("run", config, "--until-empty")
    assert (json_lines(bucket.objects("out")), waiting()) == ([{"message": "one"}, {"message": "two"}], 0)


def test_a_collect_job_empties_its_queue(execute, saved, bucket, monkeypatch):
    monkeypatch.setenv("SOURCE_ACCESS_KEY_ID", "reader-key-id")
    monkeypatch.setenv("SOURCE_SECRET_ACCESS_KEY", SECRET)
    queue, waiting = announce(bucket, "in/trail", json.dumps({"Records": RECORDS}).encode())
    execute(saved("job.json", collect_job(queue)), "--to", f"s3://{bucket.name}/out", "--compression", "zstd")
    assert [key[-9:] for key in bucket.keys("out")] == [".json.zst"]
    assert (json_lines(bucket.objects("out")), waiting()) == (RECORDS, 0)


def test_the_crontab_line_runs_the_job(cli, saved, bucket, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    queue, _ = announce(bucket, "trail", json.dumps({"Records": RECORDS}).encode())
    config, target = saved("it's $(a) job.json", collect_job(queue)), "o ut;/%{yyyy}"
    line = cli("convert", config.name, "--to", target, "--no-conditional-writes", "--only", "crontab").out
    assert line.startswith("*/10 2 * * 1-5 cd ")
    assert line.count("%") == line.count("\\%") == 1
    subprocess.run(["sh", "-c", line.split(" ", 5)[5].replace("\\%", "%")], check=True, cwd="/")
    assert json_lines(files(tmp_path / "o ut;" / str(datetime.now(UTC).year))) == RECORDS


def test_text_stays_text(execute, saved, events, bucket):
    name = "{{ 7*7 }}{% x %}{# '\"\\ \n\x1b[31m é"
    execute(
        saved("a.yaml", prepper(codec=f"json: {{key_name: {json.dumps(name)}}}", bucket=bucket.name)), "--input", events
    )
    assert json.loads(bucket.get(*bucket.keys())) == {name: RECORDS}


def test_several_calls_each_get_every_record(execute, saved, events, bucket, monkeypatch):
    calls = f"""
        ...| into s3("", "{bucket.name}", "", 0, 0, "json");
        ...| into splunk_enterprise_indexes("c", tenant, "", {{"hec-gzip-compression": "true"}}, "200B");
        ...| into signalfx("d", "seen", id, "COUNTER", 1700000000000L, {{"by": tenant}});
        ...| into write_kinesis("e", "{bucket.name}", to_bytes(message));
        ...| into write_null();
    """
    kinesis = servers.client("kinesis", bucket.endpoint)
    kinesis.create_stream(StreamName=bucket.name, ShardCount=1)
    with receivers.Hec() as hec, receivers.SignalFx() as signalfx:
        for name, server in (("SPLUNK_HEC", hec), ("SIGNALFX", signalfx)):
            monkeypatch.setenv(f"{name}_URL", server.url)
            monkeypatch.setenv(f"{name}_TOKEN", receivers.TOKEN)
        execute(saved("a.spl2", calls), "--input", events)
    pairs = [(record["id"], record["tenant"]) for record in RECORDS]
    assert sorted((event["event"]["id"], event["index"]) for event in hec.accepted) == pairs
    assert sorted((point["value"], point["dimensions"]["by"]) for point in signalfx.accepted) == pairs
    start = {"ShardId": "shardId-000000000000", "ShardIteratorType": "TRIM_HORIZON"}
    shard = kinesis.get_shard_iterator(StreamName=bucket.name, **start)["ShardIterator"]
    sent = [record["Data"].decode() for record in kinesis.get_records(ShardIterator=shard)["Records"]]
    assert sent == [record["message"] for record in RECORDS]
    assert json_lines(bucket.objects()) == RECORDS


def test_convert_hides_kafka_secrets(cli, saved):
    call = f'into write_kafka("c", "t", null, value, {{"linger.ms": 77, "sasl.jaas.config": "{SECRET}"}})'
    printed = cli("convert", saved("a.spl2", call)).out
    assert "'linger.ms': '77', 'sasl.jaas.config': os.environ['SINK_1_SASL_JAAS_CONFIG']" in printed
    assert "from_env: SINK_1_SASL_JAAS_CONFIG" in printed


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.spl2", 'into s3("c", "b", "", 0, 0, "parquet"); into write_index("", "main")'),
        ("a.yaml", prepper(f"aws: {{sts_role_arn: '{ROLE}'}}")),
        ("a.json", collect_job()),
    ],
    ids=["dsp", "data prepper", "collect"],
)
def test_convert_prints_every_part_without_beam(saved, name, text):
    code = (
        "import sys; from beam_s3sink.cli.main import run; sys.exit(run(sys.argv[1:]) or 'apache_beam' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", code, "convert", saved(name, text)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    titles = [line[2:] for line in done.stdout.splitlines() if line.startswith("# ")]
    assert titles == ["Python", "Beam YAML", *["Crontab"] * name.endswith(".json"), "Differences"]


@pytest.mark.parametrize(
    ("name", "text", "words", "said"),
    [
        ("a.spl2", "into write_null()", ["run"], "name the records with --input"),
        ("a.spl2", "into write_null()", ["run", "--size-mb=1"], "--size-mb has no effect without an S3 sink"),
        ("a.spl2", "into write_null()", ["convert", "--only=crontab"], "no crontab line"),
        ("a.spl2", "into write_null()", ["convert", "--input=-"], "are for beam-s3sink run"),
        ("a.spl2", 'into signalfx("c", "m", 1,\n"SUM")', ["run", "--input=-"], "line 2: metric_type"),
        ("a.yaml", prepper(), ["run", "--to=s3://b"], "leave out --to"),
        ("a.yaml", prepper(codec="avro: {schema: '{'}"), ["convert"], "line 6: schema: schema is not valid JSON"),
        ("a.json", collect_job(), ["run"], "give one with --to"),
        ("a.json", collect_job(), ["convert", "--to=s3://b", "--key-id=a\nb", "--algorithm=KMS"], "control character"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_wrong_use_gets_one_line(cli, saved, name, text, words, said):
    printed = cli(words[0], saved(name, text), *words[1:], status=2)
    assert said in printed.err
    assert (printed.out, printed.err.count("\n")) == ("", 1)
