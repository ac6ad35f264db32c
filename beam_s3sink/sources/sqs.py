"""An SQS queue whose received messages stay hidden until they are deleted or let go."""

import dataclasses
import logging
import math
import re
import threading
import time
from collections.abc import Iterable
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from ..errors import ConfigError, SourceError, UnreachableError
from ..retry import retry
from ..storage import aws
from ..storage.connection import S3Connection

_LOG = logging.getLogger(__name__)
_BATCH = 10
_SHORTEST_VISIBILITY_SECS = 2


class Message(NamedTuple):
    id: str
    receipt: str
    body: str


class _SomeFailedError(Exception):
    pass


def check_url(url: str) -> None:
    parts = urlsplit(url) if isinstance(url, str) else None
    if not parts or parts.scheme not in ("http", "https") or not parts.path.strip("/") or "@" in parts.netloc:
        raise ConfigError("queue_url must look like https://sqs.<region>.amazonaws.com/<account>/<queue>")


class Queue:
    def __init__(self, url: str, connection: S3Connection) -> None:
        self.url, self._connection = url, connection
        parts = urlsplit(url)
        self.account = next((step for step in parts.path.split("/") if re.fullmatch("[0-9]{12}", step)), "")
        # The queue's address says where SQS is. The connection's endpoint is that of S3.
        region = re.search(r"\b([a-z]{2}(?:-[a-z]+)+-\d)\b", parts.netloc)
        self._region = region[1] if region else connection.region
        self._endpoint = f"{parts.scheme}://{parts.netloc}"
        self._held: dict[str, float] = {}  # until when each receipt is extended
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._visibility = 0

    def receive(self, wait_secs: int) -> list[Message]:
        if not self._visibility:
            attributes = self._call("get_queue_attributes", AttributeNames=["VisibilityTimeout"])["Attributes"]
            self._visibility = max(int(float(attributes["VisibilityTimeout"])), _SHORTEST_VISIBILITY_SECS)
            threading.Thread(target=self._keep_hidden, daemon=True).start()
        answer = self._call(
            "receive_message",
            MaxNumberOfMessages=_BATCH,
            WaitTimeSeconds=wait_secs,
            VisibilityTimeout=self._visibility,
        )
        messages = [Message(m["MessageId"], m["ReceiptHandle"], m["Body"]) for m in answer.get("Messages", [])]
        self.hold([message.receipt for message in messages], math.inf)
        return messages

    def hold(self, receipts: Iterable[str], seconds: float) -> None:
        """Keeps messages hidden for this long. After that they return to the queue."""
        with self._lock:
            self._held.update(dict.fromkeys(receipts, time.monotonic() + seconds))

    def delete(self, receipts: list[str]) -> int:
        """Returns how many were deleted. The rest have expired receipts, and will be delivered again."""
        refused = self._for_each("delete_message_batch", receipts)
        self.hold(receipts, 0)
        if refused:
            _LOG.warning("%d messages could not be deleted from %s, and will be read again", len(refused), self.url)
        return len(receipts) - len(refused)

    def close(self) -> None:
        self._closed.set()

    def _keep_hidden(self) -> None:
        while not self._closed.wait(self._visibility / 4):
            with self._lock:
                now = time.monotonic()
                self._held = {receipt: until for receipt, until in self._held.items() if until > now}
                receipts = list(self._held)
            try:
                refused = self._for_each(
                    "change_message_visibility_batch", receipts, VisibilityTimeout=self._visibility
                )
                self.hold(refused, 0)
            except SourceError as error:
                _LOG.warning("messages may be read twice: %s", error)

    def _for_each(self, operation: str, receipts: list[str], **extra: Any) -> list[str]:
        """A batch call answers 200 even if entries fail. Repeats those it may, and returns those refused."""
        refused: list[str] = []
        for start in range(0, len(receipts), _BATCH):
            waiting = receipts[start : start + _BATCH]

            def attempt(waiting: list[str] = waiting) -> None:
                entries = [{"Id": str(at), "ReceiptHandle": receipt, **extra} for at, receipt in enumerate(waiting)]
                failed = self._call(operation, Entries=entries).get("Failed", [])
                refused.extend(waiting[int(entry["Id"])] for entry in failed if entry["SenderFault"])
                waiting[:] = [waiting[int(entry["Id"])] for entry in failed if not entry["SenderFault"]]
                if waiting:
                    raise _SomeFailedError(failed[0]["Code"])

            try:
                retry(
                    attempt,
                    lambda error: isinstance(error, _SomeFailedError),
                    self._connection.retries,
                    operation,
                )
            except _SomeFailedError as error:
                raise UnreachableError(f"{self.url}: {operation} keeps failing with {error}") from None
        return refused

    def _call(self, operation: str, **arguments: Any) -> Any:
        connection = dataclasses.replace(self._connection, region=self._region)
        method = getattr(aws.client("sqs", connection, self._endpoint), operation)
        try:
            return aws.call(lambda: method(QueueUrl=self.url, **arguments), connection, f"reach {self.url}")
        except aws.AWS_ERRORS as error:
            kind = UnreachableError if aws.is_passing(error) else SourceError
            raise kind(f"{self.url}: {aws.explain(error)}") from None
