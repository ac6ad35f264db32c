"""Reading a queue until it is empty, as a batch on any runner.

The submitting process takes the messages, keeps them hidden, and deletes them when the run has
succeeded. Workers only read objects, so they can be retried.
"""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import apache_beam as beam
from apache_beam.metrics import Metrics

from ..errors import SourceError
from ..stages.base import report
from .reader import QueueReader, QueueSource, Receipt
from .sqs import Message

MOST_MESSAGES = 50_000  # SQS lets about 120,000 be hidden at once, and they travel in the job graph


class Backlog:
    """The messages that were in the queue when the pipeline was built."""

    def __init__(self, source: QueueSource, name: str) -> None:
        self._reader, self._namespace = QueueReader(source), f"beam_s3sink {name}"
        self._messages: dict[str, Message] = {}
        while len(self._messages) < MOST_MESSAGES and (received := self._reader.receive(1)):
            known = len(self._messages)
            self._messages |= {message.id: message for message in received}
            if len(self._messages) == known:  # they come round faster than they can be kept hidden
                break

    def read(self, begin: Any, shares: int) -> Any:
        # A receipt is a long string, and only this process needs it. The id stands in for it.
        messages = [(message.id, message.id, message.body) for message in self._messages.values()]
        groups = [group for share in range(shares) if (group := messages[share::shares])]
        read = beam.FlatMap(_read, self._reader.source, self._namespace)
        return begin | "Messages" >> beam.Create(groups).with_output_types(Any) | "Read" >> read

    def finish(self, result: Any) -> None:
        """Deletes the messages that a successful run read, and raises if it could not read all objects."""
        try:
            if result is not None:
                self._delete(result)
        finally:
            self._reader.queue.close()

    def _delete(self, result: Any) -> None:
        notes: Counter[str] = Counter()
        for counter in result.metrics().query()["counters"]:
            if counter.key.metric.namespace == self._namespace:
                notes[counter.key.metric.name] += counter.result or 0
        if notes["handled"] < len(self._messages):
            raise SourceError("the runner's metrics do not say that every message was read, so none was deleted")
        self._reader.delete([message.receipt for id, message in self._messages.items() if not notes[f"keep {id}"]])
        self._reader.failures = [note.removeprefix("failed ") for note in notes if note.startswith("failed ")]
        self._reader.counts["objects_failed"] = notes["failures"]
        self._reader.raise_failures()
        if len(self._messages) >= MOST_MESSAGES:
            raise SourceError(f"one run takes {MOST_MESSAGES} messages, and the queue may hold more; run again")


def _read(group: Any, source: Any, namespace: Any) -> Iterator[Any]:
    reader, messages = QueueReader(source), [Message(*fields) for fields in group]
    unread = {message.id for message in messages}
    for item in reader.read(messages):
        if isinstance(item, Receipt):
            unread.remove(item.handle)
        else:
            yield item
    # Counters are the one way back to the submitting process that every runner has.
    notes = Counter([*(f"keep {id}" for id in unread), *(f"failed {failure}" for failure in reader.failures)])
    notes.update(handled=len(messages), failures=reader.counts["objects_failed"])
    for name, count in notes.items():
        Metrics.counter(namespace, name).inc(count)
    report(reader.counts)
