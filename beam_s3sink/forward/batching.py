"""Gathering encoded records into batches by count, bytes and time, and sending those in threads."""

import bisect
import itertools
import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

from ..policy import MIB, STATE_VERSION, Summary
from ..records import Batch
from ..results import Rejected
from ..threads import InFlight
from .destination import Sender

_MOST_BYTES_IN_FLIGHT = 32 * MIB

_Origins = list[tuple[Batch, Sequence[int]]]
"""For each run of items in a batch: the records they were made from, and their positions among those."""


class Batcher:
    """Sends the items of one bundle. Each method returns the records found refused since the last call."""

    def __init__(self, sender: Sender, counts: Counter[str]) -> None:
        self._sender, self._policy, self._counts = sender, sender.policy(), counts
        self._requests: InFlight[tuple[int, list[Rejected]]] = InFlight(sender.max_in_flight, _MOST_BYTES_IN_FLIGHT)
        self._reset()

    @property
    def deadline(self) -> float:
        """When the open batch is due, by the clock that `add` is given."""
        return self._policy.deadline(self._open)[0] if self._open.is_open else math.inf

    def add(self, items: list[Any], origin: Batch, positions: Sequence[int], arrived: float) -> list[Rejected]:
        if not self._sender.allow_dropping_events:  # a refusal then needs only the record's place
            origin = Batch([], origin.origin, origin.lines)
        ends = [0, *itertools.accumulate(self._sender.sizes(items))]
        refused, start = [], 0
        while start < len(items):
            room = bisect.bisect(range(start + 1, len(ends)), False, key=self._overflow(ends, start))
            stop = start + max(room, not self._items)  # an item over the limit goes alone
            if not self._items:
                self._open.opened_at = arrived
            self._items += items[start:stop]
            self._origins.append((origin, positions[start:stop]))
            self._open.records += stop - start
            self._open.size += ends[stop] - ends[start]
            if stop < len(items) or self._policy.full(self._open.records, self._open.size):
                refused += self.flush()
            start = stop
        return refused

    def flush(self) -> list[Rejected]:
        """Starts to send the open batch."""
        items, origins, size = self._items, self._origins, self._open.size
        self._reset()
        return self._collect(self._requests.submit(self._send, items, origins, weight=size)) if items else []

    def finish(self) -> list[Rejected]:
        """Waits until every item is accepted or refused."""
        refused = self.flush() + self._collect(self._requests.finish())
        self.close()
        return refused

    def close(self) -> None:
        self._requests.close()

    def _reset(self) -> None:
        self._open = Summary(STATE_VERSION)
        self._items: list[Any] = []
        self._origins: _Origins = []

    def _overflow(self, ends: list[int], start: int) -> Any:
        records, size = self._open.records - start, self._open.size - ends[start]
        return lambda stop: not self._policy.fits(records + stop, size + ends[stop])

    def _send(self, items: list[Any], origins: _Origins) -> tuple[int, list[Rejected]]:
        goes_on = self._sender.allow_dropping_events
        refusals = list(itertools.islice(self._sender.send(items), None if goes_on else 1))
        places = [(origin, at) for origin, positions in origins for at in positions] if refusals else []
        refused = []
        for position, reason in refusals:
            origin, at = places[position]
            refused.append(Rejected(origin.records[at] if goes_on else None, origin.locate(at) + reason))
        return len(items) - len(refused) if goes_on or not refused else 0, refused

    def _collect(self, results: list[tuple[int, list[Rejected]]]) -> list[Rejected]:
        self._counts["records_sent"] += sum(sent for sent, _ in results)
        return [rejected for _, refused in results for rejected in refused]
