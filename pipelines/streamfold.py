"""Streamfold's S3 destination: gzipped JSON lines under <prefix>/YYYY/MM/DD/, by each event's own time.

python pipelines/streamfold.py 'events/*.jsonl' my-bucket --prefix archive --role-arn arn:aws:iam::123456789012:role/x

The input may also be an SQS queue URL, with --streaming. Options not listed here go to Beam.
"""

import argparse

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions

from beam_s3sink import ReadFromFiles, ReadFromS3Queue, S3Connection, WriteToS3


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("input", help="a file, folder or glob of JSON events, or an SQS queue URL")
    parser.add_argument("bucket")
    parser.add_argument("--prefix", default="")
    parser.add_argument("--aws-region")
    parser.add_argument("--role-arn", help="the role to assume for writing")
    parser.add_argument("--compression", choices=("gzip", "none"), default="gzip")
    parser.add_argument("--timestamp-field", default="timestamp", help="the field that holds the event's time")
    parser.add_argument("--max-idle-secs", type=float, default=60)
    parser.add_argument("--max-open-secs", type=float, default=300)
    options, beam_options = parser.parse_known_args(argv)

    if options.input.startswith(("https://", "http://")):
        read = ReadFromS3Queue(options.input, filetype="json", envelope=False, batched=True)
    else:
        read = ReadFromFiles(options.input, filetype="json", batched=True)
    write = WriteToS3(
        options.bucket,
        options.prefix + "/#{datetime:yyyy/MM/dd}",
        timestamp_field=options.timestamp_field,
        compression=options.compression,
        inactivity_secs=options.max_idle_secs,
        rollover_secs=options.max_open_secs,
        connection=S3Connection(region=options.aws_region, role_arn=options.role_arn),
    )
    with beam.Pipeline(options=PipelineOptions(beam_options)) as pipeline:
        _ = pipeline | read | write


if __name__ == "__main__":
    main()
