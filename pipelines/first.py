"""Lands generated events as gzipped JSON lines, by tenant and day.

python pipelines/first.py s3://my-bucket/events

Options not listed here go to Beam, so the same file runs on Flink and Dataflow.
"""

import argparse
import time
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions

from beam_s3sink import WriteToS3


def event(number: int) -> dict[str, Any]:
    return {"id": number, "time": time.time(), "tenant": ("acme", "globex", "initech")[number % 3]}


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("target", help="s3://bucket/prefix or file:///folder")
    parser.add_argument("--events", type=int, default=10_000)
    options, beam_options = parser.parse_known_args(argv)

    with beam.Pipeline(options=PipelineOptions(beam_options)) as pipeline:
        events = pipeline | beam.Create([options.events]) | beam.FlatMap(lambda count: map(event, range(count)))
        result = events | WriteToS3(
            options.target + "/tenant=#{tenant}/dt=#{datetime:yyyy-MM-dd}", timestamp_field="time", compression="gzip"
        )
        _ = result.objects | beam.Map(print)


if __name__ == "__main__":
    main()
