"""Running work in threads while its results keep their order and its memory stays capped."""

import contextlib
import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Generic, TypeVar

Result = TypeVar("Result")


class InFlight(Generic[Result]):
    """Work under way. `max_weight` caps its memory; one piece of work may be heavier on its own."""

    def __init__(self, threads: int, max_weight: float = math.inf, waiting: int | None = None) -> None:
        self._pool = ThreadPoolExecutor(threads, "beam-s3sink")
        self._most, self._max_weight = threads + (waiting or threads), max_weight
        self._running: deque[tuple[Future[Result], float]] = deque()
        self._weight = 0.0

    def submit(self, work: Callable[..., Result], *arguments: Any, weight: float = 0) -> list[Result]:
        """Starts work once there is room. Returns the results that are ready, or raises a failure."""
        ready = []
        while self._running and (
            self._running[0][0].done() or len(self._running) >= self._most or self._weight + weight > self._max_weight
        ):
            ready.append(self._oldest())
        self._running.append((self._pool.submit(work, *arguments), weight))
        self._weight += weight
        return ready

    def finish(self) -> list[Result]:
        """Waits for all work. Returns the remaining results, or raises a failure."""
        return [self._oldest() for _ in range(len(self._running))]

    def close(self) -> None:
        """Drops work that has not started, and lets the threads end."""
        self._pool.shutdown(wait=False, cancel_futures=True)

    def _oldest(self) -> Result:
        future, weight = self._running.popleft()
        self._weight -= weight
        try:
            return future.result()
        except BaseException:
            self.close()
            raise


@contextlib.contextmanager
def ahead(items: Iterator[Result], most: int) -> Iterator[Iterator[Result]]:
    """The same items, made in a thread while earlier ones are used. On leaving, that thread has let go of them."""
    end: Any = object()
    pool = ThreadPoolExecutor(1, "beam-s3sink")
    items = (item for item in items)  # a generator ends with its first failure, so that none is tried again

    def made() -> Iterator[Result]:
        coming = deque(pool.submit(next, items, end) for _ in range(most))
        while (item := coming.popleft().result()) is not end:
            coming.append(pool.submit(next, items, end))
            yield item

    try:
        yield made()
    finally:
        pool.shutdown(cancel_futures=True)


def ordered_map(work: Callable[[Any], Result], items: Iterable[Any], threads: int) -> Iterator[Result]:
    """Like `map`, a few items ahead of the reader."""
    running: InFlight[Result] = InFlight(threads)
    try:
        for item in items:
            yield from running.submit(work, item)
        yield from running.finish()
    finally:
        running.close()
