"""The barrier: no side effect until the runner has made its cause durable."""

from typing import Any

import apache_beam as beam
from apache_beam.portability import common_urns

from ..errors import ConfigError
from .checkpoints import AfterCheckpoint
from .runners import Runner


def choose_barrier(setting: str, runner: Runner) -> str:
    """Resolves `auto`, and refuses a barrier that cannot work on this runner."""
    barrier = setting
    if setting == "auto":
        if runner.engine is None:
            raise ConfigError(
                f"barrier cannot be chosen for {runner.name}; set it to checkpoint for a stream on Flink, "
                "reshuffle where a shuffle is durable, or none to accept duplicates after a failure"
            )
        if runner.local:
            return "none"
        barrier = "checkpoint" if runner.engine == "flink" and runner.streaming else "reshuffle"
    if barrier in ("checkpoint", "stable_input"):
        if runner.engine not in ("flink", None) or not runner.streaming:
            raise ConfigError(f"barrier {barrier} works only for a stream on Flink; use auto")
        mode = str(runner.options.get("checkpointing_mode") or "EXACTLY_ONCE")
        if not runner.checkpoint_secs or mode.upper() != "EXACTLY_ONCE":
            raise ConfigError(
                "a stream on Flink needs --checkpointing_interval=<ms> in EXACTLY_ONCE mode; "
                'or set barrier="none" to accept loss and duplicates after a failure'
            )
        if str(runner.options.get("finish_bundle_before_checkpointing")).lower() == "false":
            raise ConfigError("--finish_bundle_before_checkpointing=false can lose the last objects; leave it out")
    if barrier == "stable_input" and runner.sources_shut_down:
        raise ConfigError("barrier stable_input would hang with --shutdown_sources_after_idle_ms; use checkpoint")
    return barrier


def behind_barrier(elements: Any, barrier: str, runner: Runner, label: str, action: beam.DoFn, needed: bool) -> Any:
    """Applies a DoFn with side effects to bytes that a failure cannot change any more.

    A Flink job that is finishing takes no more checkpoints. The action then runs only if it is `needed`.
    """
    name = f"Barrier before {label}"
    if barrier == "checkpoint":
        overlapping = max(int(runner.options.get("num_concurrent_checkpoints") or 1), 1)
        elements = elements | name >> AfterCheckpoint(runner.checkpoint_secs or 0, overlapping, needed)
    elif barrier != "none":
        # Flink buffers the stable input of a whole fused stage, so there too the stage must start here.
        elements = elements | name >> beam.Reshuffle()
    return elements | label >> (_StableParDo if barrier == "stable_input" else beam.ParDo)(action)


class _StableParDo(beam.ParDo):
    """Asks for Java's @RequiresStableInput, which the Python SDK has no name for."""

    def to_runner_api_parameter(self, context: Any, **arguments: Any) -> Any:
        urn, payload = super().to_runner_api_parameter(context, **arguments)
        payload.requires_stable_input = True
        context.add_requirement(common_urns.requirements.REQUIRES_STABLE_INPUT.urn)
        return urn, payload
