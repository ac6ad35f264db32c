"""The roll stage: holds each open object, and emits it sealed when the policy closes it."""

import math
import os
import time
from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
from apache_beam.coders import BytesCoder
from apache_beam.transforms.timeutil import TimeDomain
from apache_beam.transforms.userstate import BagStateSpec, ReadModifyWriteStateSpec, TimerSpec, on_timer
from apache_beam.transforms.window import GlobalWindow, GlobalWindows
from apache_beam.utils.timestamp import Timestamp

from ..chunks import Chunk, from_bytes, to_bytes
from ..policy import STATE_VERSION, Summary
from ..rolling import Bag, ListBag, OpenObject, open_object
from ..storage.staging import Staging
from ..threads import InFlight
from .base import SinkFn
from .halt import Halt, halting

_SUMMARY = ReadModifyWriteStateSpec("summary", BytesCoder())
_KEPT = BagStateSpec("kept", BytesCoder())
_LOOSE = BagStateSpec("loose", BytesCoder())
_DEADLINE = TimerSpec("deadline", TimeDomain.REAL_TIME)
_END = TimerSpec("end", TimeDomain.WATERMARK)


class _Rolling(SinkFn):
    def __init__(self, staging: Staging, halt: Halt, checkpoint_secs: float | None = None) -> None:
        super().__init__(staging, halt)
        self.checkpoint_secs = checkpoint_secs
        self.policy = self.settings.policy(checkpoint_secs)

    def start_bundle(self) -> None:
        self._spent: list[Chunk] = []

    def _open(self, key: str, summary: Summary, kept: Bag, loose: Bag) -> OpenObject:
        return open_object(key.partition("/")[2], self.format, self.policy, self.staging, summary, kept, loose)

    def _harvest(self, rolling: OpenObject) -> list[bytes]:
        if self.staging.private:
            self._spent += rolling.spent
        sealed, rolling.sealed, rolling.spent = rolling.sealed, [], []
        return list(map(to_bytes, sealed))


class RollGroupFn(_Rolling):
    """For bounded input: all chunks of a key are at hand, so it needs no state and no timers."""

    def start_bundle(self) -> None:
        super().start_bundle()
        self._keys: InFlight[list[bytes]] = InFlight(min(2 * (os.cpu_count() or 1), 8))

    def process(self, element: Any) -> Any:
        key, chunks = element
        if not self.staging.private:
            return self._roll(key, chunks)
        # In a spool, chunks are only references. So whole keys fit in memory, and can roll in threads.
        done = self._keys.submit(list, self._roll(key, list(chunks)))
        return [sealed for group in done for sealed in group]

    def finish_bundle(self) -> Any:
        done = self._keys.finish()
        self._keys.close()
        self.staging.release(self._spent)
        return [GlobalWindows.windowed_value_at_end_of_window(sealed) for group in done for sealed in group]

    def _roll(self, key: str, chunks: Iterable[bytes]) -> Iterator[bytes]:
        rolling = self._open(key, Summary(STATE_VERSION), ListBag(), ListBag())
        for chunk in chunks:
            rolling.add(from_bytes(chunk, Chunk), 0)
            yield from self._harvest(rolling)
        rolling.close("end")
        yield from self._harvest(rolling)


class _StateBag:
    def __init__(self, state: Any) -> None:
        self._state, self.clear = state, state.clear

    def add(self, chunk: Chunk) -> None:
        self._state.add(to_bytes(chunk))

    def read(self) -> list[Chunk]:
        return [from_bytes(data, Chunk) for data in self._state.read()]


class _Checkpoints:
    """When this worker last heard of a checkpoint. It is only a signal: a lost or early one costs nothing."""

    last = asked = -math.inf

    @classmethod
    def signal(cls) -> None:
        cls.last, cls.asked = time.time(), -math.inf


class RollFn(_Rolling):
    """For streams. One timer stands for the nearer of the two deadlines; another for the end of input."""

    clock = staticmethod(time.time)

    def __init__(self, staging: Staging, halt: Halt, checkpoint_secs: float | None, rearms: bool) -> None:
        super().__init__(staging, halt, checkpoint_secs)
        self.rearms = rearms  # FnApiRunner crashes on a timer that a timer set

    @halting
    def process(
        self,
        element: Any,
        summary: Any = beam.DoFn.StateParam(_SUMMARY),
        kept: Any = beam.DoFn.StateParam(_KEPT),
        loose: Any = beam.DoFn.StateParam(_LOOSE),
        deadline: Any = beam.DoFn.TimerParam(_DEADLINE),
        end: Any = beam.DoFn.TimerParam(_END),
        finalizer: Any = beam.DoFn.BundleFinalizerParam,
    ) -> Any:
        key, chunk = element
        now, saved = self.clock(), summary.read()
        rolling = self._restore(key, saved, kept, loose)
        if not saved:
            end.set(GlobalWindow().max_timestamp())
        elif reason := self.policy.due(rolling.summary, now):
            rolling.close(reason)
        if self.checkpoint_secs and self.settings.closes_at_checkpoints:
            if rolling.summary.opened_at < _Checkpoints.last:
                rolling.close("checkpoint")
            # Each pending call pins a bundle's resources, so one is enough, until it seems lost.
            if now - _Checkpoints.asked > 3 * self.checkpoint_secs:
                _Checkpoints.asked = now
                finalizer.register(_Checkpoints.signal)
        rolling.add(from_bytes(chunk, Chunk), now)
        self._save(rolling.summary, summary, deadline)
        return self._harvest(rolling)

    @on_timer(_DEADLINE)
    @halting
    def on_deadline(
        self,
        key: Any = beam.DoFn.KeyParam,
        fired_at: Any = beam.DoFn.TimestampParam,
        summary: Any = beam.DoFn.StateParam(_SUMMARY),
        kept: Any = beam.DoFn.StateParam(_KEPT),
        loose: Any = beam.DoFn.StateParam(_LOOSE),
        deadline: Any = beam.DoFn.TimerParam(_DEADLINE),
        end: Any = beam.DoFn.TimerParam(_END),
    ) -> Any:
        if not (saved := summary.read()):
            return []
        rolling = self._restore(key, saved, kept, loose)
        if reason := self.policy.due(rolling.summary, max(self.clock(), fired_at.micros / 1e6)):
            rolling.close(reason)
            if reason == "inactivity" or not self.rearms:
                return self._forget(rolling, summary, deadline, end)
        self._save(rolling.summary, summary, deadline)
        return self._harvest(rolling)

    @on_timer(_END)
    @halting
    def on_end(
        self,
        key: Any = beam.DoFn.KeyParam,
        summary: Any = beam.DoFn.StateParam(_SUMMARY),
        kept: Any = beam.DoFn.StateParam(_KEPT),
        loose: Any = beam.DoFn.StateParam(_LOOSE),
        deadline: Any = beam.DoFn.TimerParam(_DEADLINE),
        end: Any = beam.DoFn.TimerParam(_END),
    ) -> Any:
        rolling = self._restore(key, summary.read(), kept, loose)
        rolling.close("end")
        return self._forget(rolling, summary, deadline, end)

    def finish_bundle(self) -> None:
        self.staging.release(self._spent)

    def _restore(self, key: str, saved: bytes | None, kept: Any, loose: Any) -> OpenObject:
        summary = from_bytes(saved, Summary) if saved else Summary(STATE_VERSION)
        return self._open(key, summary, _StateBag(kept), _StateBag(loose))

    def _save(self, value: Summary, summary: Any, deadline: Any) -> None:
        summary.write(to_bytes(value))
        # Clusters keep timers in milliseconds. Rounding up keeps this one from firing before it is due.
        deadline.set(Timestamp(micros=math.ceil(self.policy.deadline(value)[0] * 1000) * 1000))

    def _forget(self, rolling: OpenObject, summary: Any, deadline: Any, end: Any) -> list[bytes]:
        """Leaves no state, and no timer for a drain to wait on."""
        for cell in (summary, deadline, end):
            cell.clear()
        return self._harvest(rolling)
