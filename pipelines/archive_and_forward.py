"""Archives events in S3 and forwards them to Splunk. What Splunk refuses is kept in S3, with the reason.

SPLUNK_HEC_URL=https://splunk:8088 SPLUNK_HEC_TOKEN=... python pipelines/archive_and_forward.py 'events/*.jsonl' bucket

The input may also be an SQS queue URL, with --streaming. Options not listed here go to Beam.
"""

import argparse

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions

from beam_s3sink import ReadFromFiles, ReadFromS3Queue, WriteToS3
from beam_s3sink.forward import WriteToSplunkHec
from beam_s3sink.rejects import as_record


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("input", help="a file, folder or glob of JSON events, or an SQS queue URL")
    parser.add_argument("bucket")
    parser.add_argument("--default-index", default="main", help="for events with no attributes.index")
    parser.add_argument("--no-ack", action="store_true", help="for a token without indexer acknowledgement")
    options, beam_options = parser.parse_known_args(argv)

    if options.input.startswith(("https://", "http://")):
        read = ReadFromS3Queue(options.input, filetype="json", envelope=False, batched=True)
    else:
        read = ReadFromFiles(options.input, filetype="json", batched=True)
    archive = WriteToS3(
        options.bucket, "archive/dt=#{datetime:yyyy-MM-dd}", timestamp_field="timestamp", compression="gzip"
    )
    splunk = WriteToSplunkHec(
        index="#{attributes.index}",
        default_index=options.default_index,
        ack=not options.no_ack,
        allow_dropping_events=True,
    )
    with beam.Pipeline(options=PipelineOptions(beam_options)) as pipeline:
        events = pipeline | read
        _ = events | "Archive" >> archive
        refused = (events | "Forward" >> splunk).rejected | "Describe" >> beam.Map(as_record)
        _ = refused | "Keep refused" >> WriteToS3(options.bucket, "not-forwarded")


if __name__ == "__main__":
    main()
