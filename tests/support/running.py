"""Running the sink and the command, and reading back with other libraries."""

import gzip
import io
import json
import os
import runpy
import subprocess
import sys
import uuid
from collections import Counter, UserDict
from dataclasses import dataclass, field
from pathlib import Path

import apache_beam as beam
import duckdb
import zstandard
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.direct.direct_runner import BundleBasedDirectRunner
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from beam_s3sink import WriteToS3

from . import tools

COMMAND = str(Path(sys.executable).with_name("beam-s3sink"))
ENGINES = ("fn", "fn-streaming", "bundle", "bundle-streaming")

# Lets a pipeline's functions reach lists in this process, with nothing pickled. Beam's type inference
# would walk every value of a plain dict.
_boxes = UserDict()


def pipeline(engine="fn", *flags):
    runner = FnApiRunner() if engine.startswith("fn") else BundleBasedDirectRunner()
    return beam.Pipeline(runner, PipelineOptions(list(flags), streaming=engine.endswith("streaming")))


def box(value):
    name = uuid.uuid4().hex
    _boxes[name] = value
    return name


def unbox(name):
    return _boxes[name]


def source(begin, records):
    """Emits the records in order, as one bundle."""
    name = box(records)
    return begin | f"Start {name}" >> beam.Impulse() | name >> beam.FlatMap(lambda _: unbox(name))


def collect(elements):
    """A list that fills when the pipeline runs."""
    name = box([])
    _ = elements | name >> beam.Map(lambda element: unbox(name).append(element))
    return unbox(name)


def counters(result):
    found = Counter()
    for counter in result.metrics().query()["counters"]:
        found[counter.key.metric.name] += counter.result
    return found


@dataclass
class Outcome:
    objects: list
    rejected: list
    counters: Counter = field(default_factory=Counter)


def write(records, target, prefix="", engine="fn", **settings):
    """Writes a list, or the output of a transform, to a bucket or a folder."""
    job = pipeline(engine)
    elements = job | records if isinstance(records, beam.PTransform) else source(job, records)
    address = f"file://{target}" if isinstance(target, Path) else getattr(target, "name", target)
    result = elements | WriteToS3(address, prefix, **settings)
    outcome = Outcome(collect(result.objects), collect(result.rejected))
    run = job.run()
    run.wait_until_finish()
    outcome.counters = counters(run)
    return outcome


def command(*arguments, stdin=None, **variables):
    environment = {name: value for name, value in (os.environ | variables).items() if value is not None}
    return subprocess.run(
        [COMMAND, *map(str, arguments)],
        input=stdin or "",
        capture_output=True,
        text=True,
        env=environment,
        timeout=200,
    )


def example(name, *arguments):
    runpy.run_path(str(tools.ROOT / "pipelines" / name))["main"](list(map(str, arguments)))


def files(folder):
    """The bytes of each file under a folder, or of one file."""
    found = (path for path in sorted([folder, *folder.rglob("*")]) if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in found}


def unpacked(key, body):
    if key.endswith(".zst"):
        return zstandard.ZstdDecompressor().stream_reader(io.BytesIO(body), read_across_frames=True).read()
    return gzip.decompress(body) if key.endswith(".gz") else body


def _refuse(constant):
    raise ValueError(f"{constant} is not JSON")


def json_lines(objects):
    """The records of `{key: body}`, through a parser that takes only strict JSON."""
    texts = [unpacked(key, body).decode() for key, body in objects.items()]
    assert all(text.endswith("\n") for text in texts)
    return [json.loads(line, parse_constant=_refuse) for text in texts for line in text[:-1].split("\n")]


def query(sql):
    with duckdb.connect() as database:
        database.execute("SET TimeZone = 'UTC'")
        cursor = database.execute(sql)
        names = [column[0] for column in cursor.description]
        return [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]


def parquet_rows(folder):
    glob = folder if folder.is_file() else folder / "**/*.parquet"
    return query(f"FROM read_parquet('{glob}', union_by_name=true, hive_partitioning=false)")


def ids(records):
    return sorted(record["id"] for record in records)
