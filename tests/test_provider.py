"""The Beam YAML provider, and the examples that come with it, run as real pipelines."""

import json
import runpy
from importlib import import_module

import pytest
import yaml
from apache_beam.yaml import main as beam_yaml

from beam_s3sink import provider

from .migrate.test_commands import LOCAL, announce
from .support import receivers, servers
from .support.running import files, ids, json_lines, parquet_rows
from .support.tools import ROOT

PROVIDER = ROOT / "beam_s3sink" / "provider.yaml"
ROWS = [{"id": 1, "user": {"name": "ann"}, "tags": ["a"]}, {"id": 2, "user": {"name": "bo"}, "tags": ["b", "c"]}]


@pytest.fixture
def s3_endpoint(moto_endpoint):
    return moto_endpoint


@pytest.fixture
def run(tmp_path):
    def run_yaml(*transforms, kind="chain"):
        document = {"pipeline": {"type": kind, "transforms": [*transforms]}, "providers": [{"include": str(PROVIDER)}]}
        (tmp_path / "job.yaml").write_text(yaml.safe_dump(document))
        beam_yaml.run([f"--yaml_pipeline_file={tmp_path / 'job.yaml'}", LOCAL])

    return run_yaml


def step(kind, input=None, name=None, **config):
    return {"type": kind, "config": config, "name": name or kind} | ({"input": input} if input else {})


def test_the_provider_file_lists_every_transform():
    (listed,) = yaml.safe_load(PROVIDER.read_text())
    module, forward = import_module("beam_s3sink.provider"), import_module("beam_s3sink.forward")
    names = {name for name in vars(module) if name.startswith(("WriteTo", "ReadFrom"))}
    assert listed["transforms"] == {name: f"beam_s3sink.provider.{name}" for name in names}
    assert {name for name in forward.__all__ if name.startswith("WriteTo")} < names


def test_nested_rows_are_written_and_objects_are_rows(run, tmp_path):
    run(
        step("Create", elements=ROWS),
        step("WriteToS3", bucket=f"file://{tmp_path}/out", prefix="#{user.name}", format="parquet"),
        step("MapToFields", language="python", fields={"who": "key.split('/')[0]", "id": "records"}),
        step("WriteToS3", name="Manifest", bucket=f"file://{tmp_path}/manifest"),
    )
    assert sorted(parquet_rows(tmp_path / "out"), key=lambda row: row["id"]) == ROWS
    assert sorted(line["who"] for line in json_lines(files(tmp_path / "manifest"))) == ["ann", "bo"]


def test_error_handling_gives_rejected_rows(run, tmp_path):
    handling = {"format": "text", "error_handling": {"output": "bad"}}
    run(
        step("Create", elements=[{"line": "fine"}, {"line": "two\nlines"}]),
        step("WriteToS3", "Create", "Write", bucket=f"file://{tmp_path}/out", **handling),
        step("Filter", "Write.bad", language="python", keep="'line break' in reason"),
        step("WriteToS3", "Filter", "Keep", bucket=f"file://{tmp_path}/bad"),
        kind="composite",
    )
    assert list(files(tmp_path / "out").values()) == [b"fine\n"]
    assert [json.loads(row["record"]) for row in json_lines(files(tmp_path / "bad"))] == [{"line": "two\nlines"}]


def test_the_queue_gives_event_rows(run, bucket):
    queue, waiting = announce(bucket, "in/a.log", b"keep\nskip\n")
    run(
        step("ReadFromS3Queue", queue_url=queue, until_empty=True),
        step("Filter", language="python", keep="raw == 'keep'"),
        step("WriteToS3", bucket=bucket.name, prefix="out", include_keys=["raw", "key", "line"]),
    )
    assert (json_lines(bucket.objects("out")), waiting()) == ([{"raw": "keep", "key": "in/a.log", "line": 1}], 0)


def test_an_unreadable_line_fails_the_job(run, tmp_path):
    (tmp_path / "in.jsonl").write_text('{"id": 1}\n{"id": oops}\n{"id": 3}\n')
    with pytest.raises(Exception, match="line 2"):
        run(step("ReadFromFiles", patterns=str(tmp_path / "in.jsonl")), step("WriteToNull"))


def test_rows_are_forwarded_with_a_token_from_the_environment(run, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", receivers.TOKEN)
    with receivers.Hec() as hec:
        forward = step("WriteToSplunkHec", url=hec.url, token={"from_env": "MY_TOKEN"}, index="#{user.name}")
        run(step("Create", elements=ROWS), forward)
    assert {event["index"]: event["event"] for event in hec.accepted} == {"ann": ROWS[0], "bo": ROWS[1]}


@pytest.mark.parametrize(
    ("config", "said"),
    [
        ({"size": 1}, "no setting 'size'"),
        ({"prefix": {"from_env": "NOT_SET_HERE"}}, "NOT_SET_HERE must be set"),
    ],
)
def test_wrong_settings_are_named(run, config, said):
    with pytest.raises(ValueError, match=said):
        run(step("Create", elements=ROWS), step("WriteToS3", bucket="b", **config))


def test_error_handling_takes_no_threshold():
    with pytest.raises(ValueError, match="takes only output"):
        provider.WriteToS3(bucket="b", error_handling={"output": "bad", "threshold": 0.1})


def test_the_yaml_example(bucket, monkeypatch):
    monkeypatch.setenv("TARGET", f"s3://{bucket.name}")
    beam_yaml.run([f"--yaml_pipeline_file={ROOT / 'pipelines' / 'events.yaml'}", LOCAL])
    assert {key.rpartition("/")[0]: ids(json_lines({key: body})) for key, body in bucket.objects().items()} == {
        "failures/tenant=acme/dt=2025-03-01": [2],
        "failures/tenant=acme/dt=2025-03-02": [3],
        "failures/tenant=globex/dt=2025-03-02": [4],
    }


def test_the_streamfold_example(bucket, proxy, tmp_path, monkeypatch):
    times = ["2024-12-31T23:59:59Z", "2025-01-01T00:30:00+01:00", 1735689600000]
    (tmp_path / "in").write_text("".join(json.dumps({"id": n, "timestamp": at}) + "\n" for n, at in enumerate(times)))
    example = runpy.run_path(str(ROOT / "pipelines" / "streamfold.py"))["main"]
    role = "--role-arn=arn:aws:iam::123456789012:role/archiver"
    example([str(tmp_path / "in"), bucket.name, "--prefix=old/events", role, "--max-idle-secs=5", LOCAL])
    assert all(key.endswith(".json.gz") for key in bucket.keys())
    assert {key.rpartition("/")[0]: ids(json_lines({key: body})) for key, body in bucket.objects().items()} == {
        "old/events/2024/12/31": [0, 1],
        "old/events/2025/01/01": [2],
    }
    signatures = [request.headers["Authorization"] for request in proxy.requests if request.method == "PUT"]
    assert len(signatures) == 2
    assert not any(servers.ACCESS_KEY in signature for signature in signatures)  # the role's keys signed them
