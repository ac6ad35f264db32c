"""A live source for the local streaming runner, which cannot run an endless DoFn.

It is modelled on that runner's own Pub/Sub source, and like stages/local.py it uses internals.
"""

import contextlib
import math
import queue
import threading
import time
import uuid
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import apache_beam as beam
from apache_beam import pvalue
from apache_beam.runners.direct.transform_evaluator import TransformEvaluatorRegistry, _TransformEvaluator
from apache_beam.runners.direct.util import TransformResult
from apache_beam.transforms.timeutil import TimeDomain
from apache_beam.transforms.userstate import TimerSpec, is_stateful_dofn, on_timer
from apache_beam.transforms.window import GlobalWindows
from apache_beam.utils.timestamp import Timestamp

from ..records import Batch
from ..stages.base import report
from ..stages.local import commit_metrics, oldest_open_object
from ..stages.roll import RollFn
from .reader import Receipt

_feeds: dict[str, "Feed"] = {}
# A bundle gathers for a moment, since chunks from a small one have to be compressed again.
_MOST_BATCHES, _GATHER_SECS, _DELETE_EVERY_SECS = 64, 0.25, 0.5


class Feed:
    """Reads each input in a thread of its own, a few batches ahead of the pipeline."""

    def __init__(
        self,
        inputs: Iterable[Iterator[Batch | Receipt]],
        stop: threading.Event,
        counts: Counter[str],
        delete: Callable[[list[str]], object] = len,
    ) -> None:
        self.counts, self.delete = counts, delete
        self.error: Exception | None = None  # what ended an input early
        self.stop = stop
        self.waiting: deque[tuple[float, list[str]]] = deque()  # receipts, by when their records had arrived
        self.fresh: list[str] = []
        self.checked_at = 0.0
        self.reported: Counter[str] = Counter()
        self._inputs, self._running = list(inputs), -1
        self._polled_at = 0.0
        self._items: queue.Queue[Batch | Receipt | None] = queue.Queue(_MOST_BATCHES)

    def poll(self) -> list[Batch] | None:
        """What has been read, or None once every input has ended."""
        if self._running < 0:
            self._running = len(self._inputs)
            for items in self._inputs:
                threading.Thread(target=self._pump, args=(items,), daemon=True).start()
        if not self._running:
            return None
        batches: list[Batch] = []
        with contextlib.suppress(queue.Empty):
            while self._running and len(batches) < _MOST_BATCHES:
                item = self._items.get(timeout=max(self._polled_at + _GATHER_SECS - time.monotonic(), 0))
                if item is None:
                    self._running -= 1
                elif isinstance(item, Receipt):
                    self.fresh.append(item.handle)
                else:
                    batches.append(item)
        self._polled_at = time.monotonic()
        return batches

    def undeleted(self) -> list[str]:
        return [receipt for _, receipts in self.waiting for receipt in receipts] + self.fresh

    def _pump(self, items: Iterator[Batch | Receipt]) -> None:
        try:
            for item in items:
                self._items.put(item)
        except Exception as error:
            # The input ends in good order, so that what was read is still written.
            self.error = self.error or error
            self.stop.set()
        self._items.put(None)


class ReadFeed(beam.PTransform):
    """Emits a feed's batches as they come."""

    def __init__(self, feed: Feed) -> None:
        super().__init__()
        self._id = uuid.uuid4().hex
        _feeds[self._id] = feed
        TransformEvaluatorRegistry._test_evaluators_overrides[_Poll] = _PollEvaluator

    def expand(self, begin: Any) -> Any:
        never = (
            begin
            | "Nothing" >> beam.Impulse()
            | "No keys" >> beam.FlatMap(lambda _: []).with_output_types(tuple[str, str])
        )
        _ = never | "Choose the streaming engine" >> beam.ParDo(_HasTimer())
        return begin | "Poll" >> _Poll(self._id)


class _HasTimer(beam.DoFn):
    """DirectRunner picks among three engines, and a processing-time timer makes it pick this one."""

    TIMER = TimerSpec("never", TimeDomain.REAL_TIME)

    def process(self, element: Any) -> None:
        pass

    @on_timer(TIMER)
    def never(self) -> None:
        pass


class _Poll(beam.PTransform):
    def __init__(self, feed_id: str) -> None:
        super().__init__()
        self.feed_id = feed_id

    def expand(self, begin: Any) -> Any:
        return pvalue.PCollection(begin.pipeline, is_bounded=False)

    def get_windowing(self, inputs: Any) -> Any:
        return beam.Windowing(GlobalWindows())


class _PollEvaluator(_TransformEvaluator):
    def process_element(self, element: Any) -> None:
        pass

    def finish_bundle(self) -> Any:
        context, applied = self._evaluation_context, self._applied_ptransform
        feed = _feeds[applied.transform.feed_id]
        self._delete_safe_messages(feed)
        batches, now = feed.poll(), Timestamp.now()
        counts = Counter(dict(feed.counts))
        report(counts - feed.reported)
        commit_metrics(context, self._input_committed_bundle)
        feed.reported = counts
        if batches is None:
            del _feeds[applied.transform.feed_id]
            return TransformResult(self, [], [], None, {None: None})
        [output] = self._outputs
        bundle = context.create_bundle(output)
        for batch in batches:
            bundle.output(GlobalWindows.windowed_value(batch, now))
        again = context.create_bundle(pvalue.PBegin(applied.transform.pipeline))
        return TransformResult(self, [bundle] if batches else [], [again], None, {None: now})

    def _delete_safe_messages(self, feed: Feed) -> None:
        """The runner polls only when all else is idle. Records read so far are then written or in open objects."""
        context, now = self._evaluation_context, time.time()
        if feed.fresh:
            feed.waiting.append((now, feed.fresh))
            feed.fresh = []
        if not feed.waiting or now - feed.checked_at < _DELETE_EVERY_SECS:
            return
        feed.checked_at = now
        rolls = _rolls_after(self._applied_ptransform, context)
        if rolls is None or _has_failed(context, self._applied_ptransform):
            return
        oldest, safe = min((oldest_open_object(context, roll) for roll in rolls), default=math.inf), []
        while feed.waiting and feed.waiting[0][0] < oldest:
            safe += feed.waiting.popleft()[1]
        if safe:
            feed.delete(safe)


def _rolls_after(applied: Any, context: Any) -> list[Any] | None:
    """The sink's roll stages that records reach from here, or None if they may rest anywhere else."""
    outputs = list(applied.outputs.values())
    if any(view.pvalue in outputs for view in context._side_inputs_container._views):
        return None
    consumers = [consumer for output in outputs for consumer in context._value_to_consumers.get(output, [])]
    if not consumers:
        return [] if getattr(getattr(applied.transform, "dofn", None), "delivers_in_bundle", False) else None
    rolls = []
    for consumer in consumers:
        step = consumer.transform
        if isinstance(getattr(step, "dofn", None), RollFn):
            rolls.append(consumer)
            continue
        passes_on = isinstance(step, beam.Flatten) or (isinstance(step, beam.ParDo) and not is_stateful_dofn(step.dofn))
        if not passes_on or (further := _rolls_after(consumer, context)) is None:
            return None
        rolls += further
    return rolls


def _has_failed(context: Any, source: Any) -> bool:
    """After a failure the runner may poll once more. The bundle that failed is then still pending."""
    watermarks = context._watermark_manager._transform_to_watermarks
    return any(marks._pending or marks._fired_timers for step, marks in watermarks.items() if step is not source)
