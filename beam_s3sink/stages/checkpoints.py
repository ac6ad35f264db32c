"""Holding elements until a completed Flink checkpoint contains them.

Beam's own way, `requires_stable_input`, spins for ever if the job ends or is drained while it holds an
element. Here the element waits in state, and a small ticket for it waits in a DoFn that can pause.
"""

import functools
import uuid
from collections.abc import Iterator
from typing import Any

import apache_beam as beam
from apache_beam.coders import BytesCoder
from apache_beam.io.watermark_estimators import ManualWatermarkEstimator
from apache_beam.transforms.userstate import BagStateSpec
from apache_beam.utils.timestamp import Timestamp

from .pausing import FINISHING, Pauses, current, pause, pauses_cut_short

# A finalizer is called when the next checkpoint completes, but that one may have started before the
# bundle. The second starts after the first completes, though its barrier can overtake the news. So: three.
_ROUNDS = 3
_DURABLE, _NOT_DURABLE = b"D", b"N"
_ELEMENT = b"E"

_PAUSES, _MANUAL = Pauses(bounded=True), ManualWatermarkEstimator.default_provider()
_HELD = BagStateSpec("held", BytesCoder())

_rounds_done: dict[str, int] = {}


class AfterCheckpoint(beam.PTransform):
    """Passes on bytes once they are checkpointed. If Flink finishes first, `at_finish` says whether they go on."""

    def __init__(self, checkpoint_secs: float, overlapping: int, at_finish: bool) -> None:
        super().__init__()
        self._wait = _WaitFn(checkpoint_secs, _ROUNDS * overlapping)
        self._at_finish = at_finish

    def expand(self, elements: Any) -> Any:
        keyed = tuple[str, bytes]
        held = elements | "Issue tickets" >> beam.Map(_with_ticket).with_output_types(keyed)
        tickets = held | "Tickets" >> beam.Keys() | "Wait" >> beam.ParDo(self._wait).with_output_types(keyed)
        both = (held, tickets) | "Meet" >> beam.Flatten()
        return both | "Release" >> beam.ParDo(_ReleaseFn(self._at_finish)).with_output_types(bytes)


def _with_ticket(element: Any) -> Any:
    return uuid.uuid4().hex, _ELEMENT + element


def _note_round(ticket: str, number: int) -> None:
    if ticket in _rounds_done:
        _rounds_done[ticket] = max(_rounds_done[ticket], number)


class _WaitFn(beam.DoFn):
    """A checkpoint is one cut through the whole job, so one that holds the ticket holds its element too."""

    def __init__(self, checkpoint_secs: float, rounds: int) -> None:
        self._pause_secs, self._rounds = 1 if checkpoint_secs < 20 else 2, rounds

    def process(
        self,
        ticket: Any,
        timestamp: Any = beam.DoFn.TimestampParam,
        finalizer: Any = beam.DoFn.BundleFinalizerParam,
        tracker: Any = beam.DoFn.RestrictionParam(_PAUSES),
        watermark: Any = beam.DoFn.WatermarkEstimatorParam(_MANUAL),
    ) -> Iterator[Any]:
        cut_short = pauses_cut_short(tracker)
        polls, known = divmod(current(tracker).step, self._rounds + 1)
        done = _rounds_done[ticket] = max(known, _rounds_done.get(ticket, 0))
        if done >= self._rounds or cut_short >= FINISHING:
            del _rounds_done[ticket]
            yield ticket, _DURABLE if done >= self._rounds else _NOT_DURABLE
            return
        finalizer.register(functools.partial(_note_round, ticket, done + 1))
        if watermark.current_watermark() is None:  # held back, or the element's window could end without it
            watermark.set_watermark(min(timestamp, Timestamp.now()))
        # Pauses grow while no checkpoint comes, so that a cut one shows however slow the calls are.
        polls = polls + 1 if done == known else 0
        pause(tracker, self._pause_secs * (1 + polls // 20), polls * (self._rounds + 1) + done, cut_short)


class _ReleaseFn(beam.DoFn):
    """Keeps whichever comes first, the element or its ticket, until the other does."""

    def __init__(self, at_finish: bool) -> None:
        self._at_finish = at_finish

    def process(self, pair: Any, held: Any = beam.DoFn.StateParam(_HELD)) -> Iterator[Any]:
        if not (earlier := list(held.read())):
            held.add(pair[1])
            return
        held.clear()
        element, verdict = (pair[1], earlier[0]) if pair[1].startswith(_ELEMENT) else (earlier[0], pair[1])
        if verdict == _DURABLE or self._at_finish:
            yield element[1:]
