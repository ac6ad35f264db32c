"""Splittable DoFns that pause on an element and are called again, while the runner checkpoints."""

import time
import uuid
from typing import Any, NamedTuple

import apache_beam as beam
from apache_beam.coders import Coder, FloatCoder, StrUtf8Coder, TupleCoder, VarIntCoder
from apache_beam.io.iobase import RestrictionProgress, RestrictionTracker
from apache_beam.utils.timestamp import Duration

FINISHING = 2
"""Once its input has ended or it is drained, Flink takes no more checkpoints and cuts every pause short.
This many in a row show that. One alone could be a step of the clock."""

_PROCESS = uuid.uuid4().hex


class Pause(NamedTuple):
    """What a paused element remembers. Saved in runner state."""

    step: int = 0
    process: str = ""
    since: float = 0.0  # by that process's monotonic clock
    seconds: int = 0
    cut_before: int = 0  # pauses in a row, before this one, that were cut short


def current(tracker: Any) -> Pause:
    return Pause(*tracker.current_restriction())


def pauses_cut_short(tracker: Any) -> int:
    """How many of the last pauses in a row ended early. Call it first thing, and give the answer to `pause`."""
    last = current(tracker)
    early = last.process == _PROCESS and time.monotonic() - last.since < last.seconds / 2
    return last.cut_before + 1 if early else 0


def pause(tracker: Any, seconds: int, step: int, cut_short: int) -> None:
    """Asks to be called again with this element. The DoFn must then return. 0 waits only for the bundle's end."""
    tracker.try_claim(Pause(step, _PROCESS, time.monotonic(), seconds, cut_short))
    # Beam takes off the time until the DoFn returns, and Flink rounds the rest down to whole seconds.
    tracker.defer_remainder(Duration(seconds and seconds + 0.5))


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
        return TupleCoder([VarIntCoder(), StrUtf8Coder(), FloatCoder(), VarIntCoder(), VarIntCoder()])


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
