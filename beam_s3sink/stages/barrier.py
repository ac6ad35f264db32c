"""The barrier: nothing is published until the runner has made the seal durable."""

from typing import Any

import apache_beam as beam
from apache_beam.portability import common_urns

from ..errors import ConfigError
from .runners import Runner


def choose_barrier(setting: str, runner: Runner) -> str:
    """Resolves `auto`, and refuses a barrier that cannot work on this runner."""
    barrier = setting
    if setting == "auto":
        if runner.engine is None:
            raise ConfigError(
                f"barrier cannot be chosen for {runner.name}; set it to stable_input for a stream on Flink, "
                "reshuffle where a shuffle is durable, or none to accept duplicates after a failure"
            )
        if runner.local:
            return "none"
        barrier = "stable_input" if runner.engine == "flink" and runner.streaming else "reshuffle"
    if barrier == "stable_input":
        if runner.engine not in ("flink", None) or not runner.streaming:
            raise ConfigError("barrier stable_input works only for a stream on Flink; use auto")
        mode = str(runner.options.get("checkpointing_mode") or "EXACTLY_ONCE")
        if not runner.checkpoint_secs or mode.upper() != "EXACTLY_ONCE":
            raise ConfigError(
                "a stream on Flink needs --checkpointing_interval=<ms> in EXACTLY_ONCE mode; "
                'or set barrier="none" to accept loss and duplicates after a failure'
            )
    return barrier


def behind_barrier(elements: Any, barrier: str, label: str, action: beam.DoFn) -> Any:
    """Applies a DoFn with side effects to elements that a failure cannot change any more."""
    if barrier != "none":
        # Flink buffers the input of a whole fused stage, so there too the stage must start here.
        elements = elements | f"Barrier before {label}" >> beam.Reshuffle()
    return elements | label >> (_StableParDo if barrier == "stable_input" else beam.ParDo)(action)


class _StableParDo(beam.ParDo):
    """Asks for Java's @RequiresStableInput, which the Python SDK has no name for."""

    def to_runner_api_parameter(self, context: Any, **arguments: Any) -> Any:
        urn, payload = super().to_runner_api_parameter(context, **arguments)
        payload.requires_stable_input = True
        context.add_requirement(common_urns.requirements.REQUIRES_STABLE_INPUT.urn)
        return urn, payload
