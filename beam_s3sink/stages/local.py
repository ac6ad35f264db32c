"""Mends what the local streaming runner gets wrong for our stages.

This module and sources/polling.py use that runner's internals, which is why Beam's version is pinned.
Pipelines that do not hold the sink run as before.
"""

import math
from typing import Any

import apache_beam as beam
from apache_beam.coders import BytesCoder
from apache_beam.metrics.execution import MetricsEnvironment
from apache_beam.runners.direct.transform_evaluator import TransformEvaluatorRegistry, _ParDoEvaluator
from apache_beam.transforms.window import GlobalWindow

from ..chunks import from_bytes
from ..policy import Summary
from .base import SinkFn
from .roll import RollFn


def commit_metrics(context: Any, bundle: Any) -> None:
    """The runner reads a step's metrics after its first bundle only, so ours are handed over after each."""
    container = MetricsEnvironment.current_container()
    updates = container.get_cumulative()
    container.reset()
    context.metrics().commit_logical(bundle, updates)
    context.metrics().commit_physical(bundle, updates)


class _CountingEvaluator(_ParDoEvaluator):
    def start_bundle(self) -> None:
        MetricsEnvironment.current_container().reset()  # of what a failed attempt counted
        super().start_bundle()

    def finish_bundle(self) -> Any:
        result = super().finish_bundle()
        commit_metrics(self._evaluation_context, self._input_committed_bundle)
        return result


class _RollEvaluator(_ParDoEvaluator):
    def start_bundle(self) -> None:
        # Timers follow the runner's clock, which under a TestStream is not the wall clock.
        self._applied_ptransform.transform.dofn.clock = self._evaluation_context._watermark_manager._clock.time
        self._keys: set[bytes] = set()
        super().start_bundle()

    def process_timer(self, timer_firing: Any) -> None:
        self._keys.add(timer_firing.encoded_key)
        super().process_timer(timer_firing)

    def finish_bundle(self) -> Any:
        result = super().finish_bundle()
        # The runner keeps the state of every key that it ever saw, and scans them all in each loop.
        states, changed = self._execution_context.keyed_states, result.partial_keyed_state
        for key in self._keys:
            if not any(changed[key].timers.values()):
                del changed[key]
                states.pop(key, None)
        # Its timers hold no watermark, so a later GroupByKey would finish before the last objects reach it.
        waiting = bool(states or changed)
        result.keyed_watermark_holds = {None: GlobalWindow().max_timestamp() - 1 if waiting else None}
        return result


def _evaluator(context: Any, applied: Any, bundle: Any, side_inputs: Any) -> Any:
    dofn = applied.transform.dofn
    ours = type(dofn).__module__.startswith("beam_s3sink.")
    kind = _RollEvaluator if isinstance(dofn, RollFn) else _CountingEvaluator if ours else _ParDoEvaluator
    # The runner pickles each DoFn for each bundle. Ours need no fresh copy.
    return kind(context, applied, bundle, side_inputs, perform_dofn_pickle_test=not isinstance(dofn, SinkFn))


def oldest_open_object(context: Any, roll: Any) -> float:
    """When the oldest object that a roll stage holds was opened, or infinity."""
    states = context.get_execution_context(roll).keyed_states.values()
    cells = (cell for state in states for cell in state.state.values())
    saved = (BytesCoder().decode(cell["user/summary"][-1]) for cell in cells if cell.get("user/summary"))
    summaries = (from_bytes(data, Summary) for data in saved)
    return min((summary.opened_at for summary in summaries if summary.is_open), default=math.inf)


def install() -> None:
    TransformEvaluatorRegistry._test_evaluators_overrides[beam.ParDo] = _evaluator
