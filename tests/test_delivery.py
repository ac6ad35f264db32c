"""What is shipped: packages, examples and the compose file."""

import gzip
import json
import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from .conftest import need
from .support import tools
from .support.queues import Queue
from .support.running import example, ids, json_lines, parquet_rows

FN = "--runner=apache_beam.runners.portability.fn_api_runner.FnApiRunner"


def run(*command, **arguments):
    done = subprocess.run(command, capture_output=True, text=True, **arguments)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_first_example(bucket):
    example("first.py", f"s3://{bucket.name}/events", "--events=30", FN)
    assert ids(json_lines(bucket.objects("events/tenant="))) == list(range(30))


def test_the_parquet_example(bucket, tmp_path):
    (tmp_path / "in.jsonl").write_text('{"id":1,"time":"2024-03-09T00:00:00Z"}\nnope\n')
    example("to_parquet.py", tmp_path / "in.jsonl", bucket.name, "--timestamp-field=time", FN)
    assert ids(parquet_rows(bucket.download(tmp_path, "events/dt=2024-03-09/"))) == [1]
    assert [each["record"] for each in json_lines(bucket.objects("rejected"))] == ["nope"]


def test_the_cloudtrail_example(bucket, moto_endpoint, tmp_path):
    queue, events = Queue(moto_endpoint, bucket), [{"id": 1, "eventSource": "s3.amazonaws.com"}]
    queue.announce("in/a.json.gz", gzip.compress(json.dumps({"Records": events}).encode()))
    example("cloudtrail.py", queue.url, bucket.name, "--until-empty", FN)
    assert parquet_rows(bucket.download(tmp_path, "cloudtrail/s3.amazonaws.com/")) == events and queue.size() == 0


def test_the_demo_shows_objects_closing_while_it_runs():
    shown = run(sys.executable, tools.ROOT / "pipelines" / "demo.py")
    assert shown.count("bytes  tenant=") > 3 and "Read back by DuckDB" in shown


@pytest.mark.parametrize("way", ["sdist", "git", "setup_file"])
def test_each_way_of_installing_gives_the_whole_package(tmp_path, way):
    project = tmp_path / "project"
    shutil.copytree(tools.ROOT / "beam_s3sink", project / "beam_s3sink", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "setup.py", "README.md"):
        shutil.copy(tools.ROOT / name, project)
    if way == "git":
        for step in (["init"], ["add", "."], ["-c", "user.name=test", "-c", "user.email=", "commit", "-m", "test"]):
            run("git", *step, cwd=project)
        source = f"git+file://{project}"
    elif way == "sdist":
        run(sys.executable, "-m", "build", "--sdist", "-o", tmp_path, project)
        [source] = tmp_path.glob("*.tar.gz")
    else:
        from apache_beam.options.pipeline_options import PipelineOptions
        from apache_beam.runners.portability.stager import Stager

        Stager.create_job_resources(PipelineOptions([f"--setup_file={project}/setup.py"]), str(tmp_path))
        [source] = tmp_path.glob("*.tar.gz")
    pip = [sys.executable, "-m", "pip"]
    run(*pip, "wheel", "--no-deps", "-w", tmp_path, source)
    [wheel] = tmp_path.glob("*.whl")
    wanted = {str(path.relative_to(project)) for path in (project / "beam_s3sink").rglob("*.*")}
    assert set(zipfile.ZipFile(wheel).namelist()) >= wanted
    run(*pip, "install", "--no-deps", "--target", tmp_path / "site", wheel)
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    assert "write" in run(tmp_path / "site" / "bin" / "beam-s3sink", "--help", env=environment)


def test_the_compose_file_is_valid_pinned_and_on_loopback():
    compose = need(lambda: tools.conda_program(tools.COMPOSE, "docker-compose"), "docker-compose")
    services = json.loads(run(compose, "config", "--format=json", cwd=tools.ROOT))["services"]
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", [])} == {"127.0.0.1"}
    assert all(
        service["image"].partition(":")[2] not in ("", "latest") for service in services.values() if "image" in service
    )
