"""Turns JSON or CSV files into Parquet by day, with no schema. What cannot be written is kept, with the reason.

python pipelines/to_parquet.py 'events/*.jsonl' my-bucket --timestamp-field time

Options not listed here go to Beam.
"""

import argparse

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions

from beam_s3sink import ReadFromFiles, WriteToS3


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("input", help="a file, folder or glob, local or on S3")
    parser.add_argument("bucket")
    parser.add_argument("--timestamp-field", help="the field that holds the event's time. Default: arrival time")
    options, beam_options = parser.parse_known_args(argv)

    write = WriteToS3(
        options.bucket,
        "events/dt=#{datetime:yyyy-MM-dd}",
        timestamp_field=options.timestamp_field,
        format="parquet",
        compression="zstd",
        rejected_prefix="rejected",
    )
    with beam.Pipeline(options=PipelineOptions(beam_options)) as pipeline:
        _ = pipeline | ReadFromFiles(options.input, batched=True) | write


if __name__ == "__main__":
    main()
