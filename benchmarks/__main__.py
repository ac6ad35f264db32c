"""Runs each case beside its peer, checks that every record arrived, and writes the tables and the chart."""

import argparse
import contextlib
import functools
import pickle
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support import flink, servers, tools

from . import data, report, store
from .cases import GRID
from .jobs import Job, Place, Result

_WARM_UP = Job("writing.ours", 100_000, engine="flink")  # so that no job pays for the start of the JVM
_KEPT = tools.TOOLS / "benchmark.pickle"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", help="regular expressions: run only the cases or groups that match")
    parser.add_argument("--alone", action="store_true", help="for tuning: run no peer, and write nothing")
    options = parser.parse_args()
    results = pickle.loads(_KEPT.read_bytes()) if options.patterns and _KEPT.exists() else {}
    with contextlib.ExitStack() as stack:
        endpoint, folder = stack.enter_context(servers.minio()), stack.enter_context(tempfile.TemporaryDirectory())
        slow = stack.enter_context(store.slowed(endpoint))
        measure = functools.cache(lambda job: _measure(job, endpoint, slow if job.slow_store else endpoint, folder))
        print(f"BENCHMARK_SEED={data.SEED}")
        for title, cases in GRID.items():
            for case in cases:
                if not re.search("|".join(options.patterns), f"{title}: {case.name}"):
                    continue
                if case.ours.shape in data.SAMPLE_NAMES and not data.SAMPLES.exists():
                    print(f"{case.name}: skipped; set BEAM_S3SINK_SAMPLES to the folder of the samples")
                else:
                    ours = measure(case.ours)
                    results[case.name] = ours, measure(case.peer) if case.peer and not options.alone else None
                    print(report.row(case, *results[case.name]), ours.note, flush=True)
                    if not options.alone:
                        _KEPT.write_bytes(pickle.dumps(results))
    if not options.alone and all(case.name in results for cases in GRID.values() for case in cases):
        groups = {title: [(case, *results[case.name]) for case in cases] for title, cases in GRID.items()}
        report.publish(groups, tools.ROOT / "docs" / "performance.md")


def _measure(job: Job, endpoint: str, way_in: str, folder: str) -> Result:
    servers.isolate_aws(way_in)
    if not job.engine.startswith("flink"):
        return _run(job, endpoint, Place("", way_in, folder, []))
    with flink.flink() as cluster:
        _run(_WARM_UP, endpoint, Place("", way_in, folder, cluster.flags(streaming=False)))
        flags = cluster.flags(job.engine.endswith("streaming"), checkpoint_ms=2000)
        return _run(job, endpoint, Place("", way_in, folder, flags))


def _run(job: Job, endpoint: str, place: Place) -> Result:
    bucket, path = servers.Bucket(endpoint), Path(place.folder, "job.pickle")
    place.bucket = bucket.name
    path.write_bytes(pickle.dumps((job, place)))
    done = subprocess.run([sys.executable, "-m", "benchmarks.one", path], stderr=subprocess.PIPE, text=True)
    if done.returncode:
        sys.exit(f"{job} failed:\n{done.stderr[-3000:]}")
    result: Result = pickle.loads(path.read_bytes())
    if result.records is None:
        result.records, result.stored_bytes = store.landed(bucket)
    if result.records != job.records:
        sys.exit(f"{job}: {result.records} records arrived")
    return result


if __name__ == "__main__":
    main()
