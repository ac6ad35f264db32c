"""Configurations in the shapes that each product's users write."""

import json
import textwrap

SECRET = "hunter2-do-not-show"
QUEUE = "https://sqs.eu-west-1.amazonaws.com/210987654321/arrivals"
ROLE = "arn:aws:iam::210987654321:role/archiver"


def prepper(options="", codec="ndjson:", bucket="logs", before=""):
    sink = textwrap.indent(f"bucket: {bucket}\ncodec:\n  {codec}\n{textwrap.dedent(options)}", " " * 8)
    return f"archive:\n{textwrap.indent(textwrap.dedent(before), '  ')}  sink:\n    - s3:\n{sink}\n"


def nested_prepper(bucket):
    return f"""\
archive:
  ...
  sink:
    - s3:
        aws:
          region: us-east-1
          sts_role_arn: {ROLE}
          sts_header_overrides:
        max_retries: 3
        bucket:
          name: {bucket}
          object_key:
            path_prefix: web/%{{yyyy}}/${{/tenant}}/
        threshold:
          event_count: 2
          maximum_size: 8mb
          event_collect_timeout: 90s
        codec:
          ndjson:
        buffer_type: local_file
"""


def collect_job(queue=QUEUE, inside=False, **changes):
    keys = {"aws_access_key_id": "reader-key-id", "aws_secret_access_key": SECRET}
    reading = {"filetype": "json", "json": {"field": "Records"}}
    parameters = {"sqs_queue_url": queue, "aws_credential": {"access_key": keys}}
    job = {"name": "trail", "connectorID": "aws-s3", "schedule": "*/10 2 * * 1-5", "parameters": parameters}
    (parameters if inside else job).update(reading)
    return json.dumps(job | {"scalePolicy": {"static": {"workers": 3}}} | changes, indent="\t")
