"""From queue messages to records. It says which messages are fully read, and deletes none itself."""

import dataclasses
import logging
import threading
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from ..errors import SourceError
from ..records import Batch
from ..storage.connection import S3Connection
from ..threads import ordered_map
from .notifications import announced
from .objects import ObjectName, VanishedError, open_object
from .parse import Opened, read_batches
from .settings import ReadSettings
from .sqs import Message, Queue

_LOG = logging.getLogger(__name__)
_MOST_FAILURES_KEPT = 100


@dataclasses.dataclass(frozen=True)
class QueueSource:
    url: str
    settings: ReadSettings
    connection: S3Connection
    until_empty: bool
    # Whether a sink rejects unreadable lines. If not, such a line makes its object unreadable.
    passes_bad_lines: bool = False


class Receipt(NamedTuple):
    """Follows the last record of a message, which may be deleted once those records are safe."""

    handle: str


class QueueReader:
    def __init__(self, source: QueueSource) -> None:
        self.source, self.queue = source, Queue(source.url, source.connection)
        self.counts: Counter[str] = Counter()
        self.failures: list[str] = []
        self._given_up: set[str] = set()

    def read_all(self, stop: threading.Event) -> Iterator[Batch | Receipt]:
        """Reads until told to stop or, with `until_empty`, until a long poll finds nothing."""

        def messages() -> Iterator[Message]:
            while not stop.is_set() and (received := self.receive(1)):
                yield from received

        while True:
            # The next objects are fetched while these are read, but only as long as messages keep coming.
            yield from self.read(messages())
            if self.source.until_empty or stop.is_set():
                return

    def receive(self, wait_secs: int) -> list[Message]:
        """New messages. One that was given up on stays hidden, and is not read again by this reader."""
        while received := self.queue.receive(wait_secs):
            if fresh := [message for message in received if message.id not in self._given_up]:
                return fresh
        return []

    def read(self, messages: Iterator[Message] | list[Message]) -> Iterator[Batch | Receipt]:
        errors: list[SourceError] = []
        for message, opened in ordered_map(self._open, self._steps(messages), 8):
            if opened is None:
                yield from self._conclude(message, errors)
                errors = []
                continue
            try:
                if isinstance(opened, SourceError):
                    raise opened
                yield from self._records(opened)
                self.counts["objects_read"] += 1
            except SourceError as error:
                _LOG.error("could not read %s", error)
                self.counts["objects_failed"] += 1
                self.failures = [*self.failures, str(error)][:_MOST_FAILURES_KEPT]
                errors.append(error)

    def delete(self, receipts: list[str]) -> None:
        self.counts["messages_deleted"] += self.queue.delete(receipts)

    def readable(self, messages: list[Message]) -> list[str]:
        """The receipts of the messages that were not given up on."""
        return [message.receipt for message in messages if message.id not in self._given_up]

    def raise_failures(self) -> None:
        if self.failures:
            shown = "; ".join(self.failures[:5])
            raise SourceError(f"{self.counts['objects_failed']} of the announced objects could not be read: {shown}")

    def _steps(self, messages: Iterator[Message] | list[Message]) -> Iterator[tuple[Message, ObjectName | None]]:
        """Each object of a message, then None for its end."""
        for message in messages:
            names = announced(message.body)
            if names is None:
                _LOG.warning("message %s is not an S3 notification; it stays in the queue", message.id)
                self.counts["messages_not_understood"] += 1
                self._given_up.add(message.id)
            else:
                yield from ((message, name) for name in [*names, None])

    def _open(self, step: tuple[Message, ObjectName | None]) -> tuple[Message, Opened | SourceError | None]:
        message, name = step
        try:
            return message, name and open_object(name, self.source.connection, self.queue.account)
        except SourceError as error:
            return message, error

    def _records(self, opened: Opened) -> Iterator[Batch]:
        first_bad_line = None
        for batch in read_batches(opened, self.source.settings, self.counts):
            if batch.unreadable and not self.source.passes_bad_lines:
                first_bad_line = first_bad_line or batch.unreadable[0].reason
                batch.unreadable = ()
            yield batch
        if first_bad_line:
            raise SourceError(first_bad_line)

    def _conclude(self, message: Message, errors: list[SourceError]) -> Iterator[Receipt]:
        if all(isinstance(error, VanishedError) for error in errors):
            yield Receipt(message.receipt)
        elif any(error.passing for error in errors) and not self.source.until_empty:
            self.queue.hold([message.receipt], 0)
        else:
            # Reading it again would only repeat its good records. The queue's redrive policy may take it.
            self._given_up.add(message.id)
