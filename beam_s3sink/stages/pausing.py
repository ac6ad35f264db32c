"""Splittable DoFns that pause on an element and are called again, while the runner checkpoints."""

import time
import uuid
from typing import Any, NamedTuple

import apache_beam as beam
from apache_beam.coders import Coder, FloatCoder, StrUtf8Coder, TupleCoder, VarIntCoder
from apache_beam.io.iobase import RestrictionProgress, RestrictionTracker
from apache_beam.utils.timestamp import Duration

_PROCESS = uuid.uuid4().hex


class Pause(NamedTuple):
    """What a paused element remembers. Saved in runner state."""

    step: int = 0
    process: str = ""
    since: float = 0.0  # by that process's monotonic clock
    seconds: float = 0.0


def current(tracker: Any) -> Pause:
    return Pause(*tracker.current_restriction())


def pause(tracker: Any, seconds: float, step: int = 0) -> None:
    """Asks to be called again with this element. The DoFn must then return."""
    tracker.try_claim(Pause(step, _PROCESS, time.monotonic(), seconds))
    tracker.defer_remainder(Duration(seconds))


def flink_is_finishing(tracker: Any) -> bool:
    """When its input has ended or it is drained, Flink takes no more checkpoints and cuts every pause short."""
    last = current(tracker)
    return last.process == _PROCESS and time.monotonic() - last.since < last.seconds / 2


class Pauses(beam.RestrictionProvider):
    def __init__(self, bounded: bool) -> None:
        self._bounded = bounded

    def initial_restriction(self, element: Any) -> Pause:
        return Pause()

    def create_tracker(self, restriction: Pause) -> "_Tracker":
        return _Tracker(restriction, self._bounded)

    def restriction_size(self, element: Any, restriction: Pause) -> int:
        return 1

    def restriction_coder(self) -> Coder:
        return TupleCoder([VarIntCoder(), StrUtf8Coder(), FloatCoder(), FloatCoder()])


class _Tracker(RestrictionTracker):
    """Splits only where the DoFn pauses."""

    def __init__(self, restriction: Pause, bounded: bool) -> None:
        self._restriction, self._bounded = restriction, bounded
        self._next: Pause | None = None

    def current_restriction(self) -> Pause:
        return self._restriction

    def current_progress(self) -> Any:
        return RestrictionProgress(completed=0, remaining=1)

    def try_claim(self, position: Pause) -> bool:
        self._next = position
        return True

    def try_split(self, fraction_of_remainder: float) -> tuple[Pause, Pause] | None:
        residual, self._next = self._next, None
        return residual and (self._restriction, residual)

    def check_done(self) -> None:
        pass

    def is_bounded(self) -> bool:
        return self._bounded
