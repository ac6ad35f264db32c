"""An SQS queue on moto, and the notifications that S3 sends."""

import json
import uuid
from urllib.parse import quote_plus

from . import servers


def created(bucket, *keys, event="ObjectCreated:Put", **details):
    records = [
        {"eventName": event, "s3": {"bucket": {"name": bucket}, "object": {"key": quote_plus(key, "/"), **details}}}
        for key in keys
    ]
    return {"Records": records}


class Queue:
    def __init__(self, endpoint, bucket, visibility=30):
        self.sqs, self.bucket = servers.client("sqs", endpoint), bucket
        attributes = {"VisibilityTimeout": str(visibility)}
        self.url = self.sqs.create_queue(QueueName=uuid.uuid4().hex, Attributes=attributes)["QueueUrl"]

    def send(self, body):
        self.sqs.send_message(QueueUrl=self.url, MessageBody=body if isinstance(body, str) else json.dumps(body))

    def announce(self, key, body, **arguments):
        self.bucket.put(key, body, **arguments)
        self.send(created(self.bucket.name, key))

    def counts(self):
        """The messages that are visible, and those that are hidden."""
        found = self.sqs.get_queue_attributes(QueueUrl=self.url, AttributeNames=["All"])["Attributes"]
        return int(found["ApproximateNumberOfMessages"]), int(found["ApproximateNumberOfMessagesNotVisible"])

    def size(self):
        return sum(self.counts())


def numbered_lines(start, stop):
    return "".join(f'{{"id":{number}}}\n' for number in range(start, stop)).encode()
