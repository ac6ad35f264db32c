"""Turns the CloudTrail files that a queue announces into Parquet, by service.

python pipelines/cloudtrail.py https://sqs.us-east-1.amazonaws.com/123456789012/trail my-bucket --until-empty

Without --until-empty it runs until it is stopped. Options not listed here go to Beam.
"""

import argparse

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions

from beam_s3sink import ReadFromS3Queue, WriteToS3


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("queue_url")
    parser.add_argument("bucket")
    parser.add_argument("--until-empty", action="store_true")
    options, beam_options = parser.parse_known_args(argv)

    read = ReadFromS3Queue(
        options.queue_url, json_field="Records", envelope=False, batched=True, until_empty=options.until_empty
    )
    write = WriteToS3(options.bucket, "cloudtrail/#{eventSource}", format="parquet", compression="zstd")
    with beam.Pipeline(options=PipelineOptions(beam_options, streaming=not options.until_empty)) as pipeline:
        _ = pipeline | read | write


if __name__ == "__main__":
    main()
