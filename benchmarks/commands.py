"""The command and Beam YAML beside other programs. The clock covers the whole process, start-up included."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import duckdb

from tests.support import tools
from tests.support.running import COMMAND

from . import data
from .jobs import Job, Place, Result

_PYFLINK = "apache-flink==2.3.0"
_FLINK_SQL = """
import sys
from pyflink.table import EnvironmentSettings, TableEnvironment
flink = TableEnvironment.create(EnvironmentSettings.in_streaming_mode())
flink.get_config().set("parallelism.default", "2").set("rest.bind-address", "127.0.0.1")
columns = '''(id BIGINT, ts STRING, tenant STRING, host STRING, level STRING,
    http ROW<`method` STRING, path STRING, status BIGINT, ms DOUBLE>,
    trace STRING, agent STRING, message STRING, tags ARRAY<STRING>)'''
stored = "WITH ('connector' = 'filesystem', 'format' = 'json', 'path' = 'file://{}')".format
flink.execute_sql(f"CREATE TABLE source {columns} {stored(sys.argv[1])}")
flink.execute_sql(f"CREATE TABLE sink {columns} PARTITIONED BY (tenant) {stored(sys.argv[2])}")
flink.execute_sql("INSERT INTO sink SELECT * FROM source").wait()
"""


def input_file(job: Job, place: Place) -> Path:
    path = Path(place.folder, f"{job.shape}-{job.records}-{job.prefixes}.jsonl")
    return path if path.exists() else data.Events(job.prefixes, job.shape).save(path, job.records)


def timed(*command: Any) -> Result:
    started = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    peak = 0.0
    while process.poll() is None:
        peak = memory_mib(process.pid, "VmHWM") or peak
        time.sleep(0.01)
    if process.returncode:
        raise RuntimeError(f"{command[0]} failed")
    return Result(time.perf_counter() - started, peak_mib=peak)


def memory_mib(process: int | str, kind: str) -> float:
    lines = Path(f"/proc/{process}/status").read_text().splitlines()
    return next((int(line.split()[1]) / 1024 for line in lines if line.startswith(kind)), 0)


def ours(job: Job, place: Place) -> Result:
    options = [f"--format={job.format}", f"--compression={job.compression}"]
    return timed(COMMAND, "write", input_file(job, place), f"s3://{place.bucket}/{job.prefix}", *options)


def usage(job: Job, place: Place) -> Result:
    return Result(min(timed(COMMAND, "write", "--help").seconds for _ in range(5)), 0)


def duck(job: Job, place: Place) -> Result:
    """In this process and to local disk, so with no start-up and no upload."""
    source = input_file(job, place)
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        duckdb.sql(f"COPY (FROM read_json('{source}')) TO '{folder}/out' (FORMAT parquet, PARTITION_BY tenant)")
        seconds = time.perf_counter() - started
        return Result(seconds, len(duckdb.read_parquet(f"{folder}/out/*/*")))


def pyflink(job: Job, place: Place) -> Result:
    """To local disk and uncompressed, which is all that its JSON format offers."""
    python = tools.python_with(_PYFLINK)
    os.environ["PATH"] = f"{python.parent}:{os.environ['PATH']}"
    with tempfile.TemporaryDirectory() as folder:
        seconds = timed(python, "-c", _FLINK_SQL, input_file(job, place), folder).seconds
        return Result(seconds, sum(part.read_bytes().count(b"\n") for part in Path(folder).glob("*/part-*")))


def ours_in_yaml(job: Job, place: Place) -> Result:
    read = {"type": "ReadFromFiles", "config": {"patterns": str(input_file(job, place)), "batched": True}}
    settings = {"bucket": place.bucket, "prefix": job.prefix, "format": job.format, "compression": job.compression}
    return _yaml(place, read, {"type": "WriteToS3", "config": settings})


def beam_in_yaml(job: Job, place: Place) -> Result:
    """Lines go to WriteToText unparsed. For Parquet they are parsed into rows of a given schema."""
    read = {"type": "ReadFromText", "config": {"path": str(input_file(job, place))}}
    if job.format == "json":
        write = {"type": "PyTransform", "config": {"constructor": "benchmarks.rows.write_lines"}}
        write["config"]["args"] = [f"s3://{place.bucket}/out"]
        return _yaml(place, read, write)
    parse = {"type": "PyTransform", "config": {"constructor": "benchmarks.rows.parse"}}
    write = {"type": "WriteToParquet", "config": {"path": f"s3://{place.bucket}/out", "file_name_suffix": ".parquet"}}
    return _yaml(place, read, parse, write)


def _yaml(place: Place, *transforms: dict[str, Any]) -> Result:
    provider = {"include": str(tools.ROOT / "beam_s3sink" / "provider.yaml")}
    text = json.dumps({"pipeline": {"type": "chain", "transforms": transforms}, "providers": [provider]})
    flags = [
        "--runner=apache_beam.runners.portability.fn_api_runner.FnApiRunner",
        f"--s3_endpoint_url={place.endpoint}",
    ]
    return timed(sys.executable, "-m", "apache_beam.yaml.main", f"--yaml_pipeline={text}", *flags)
