"""The one place that knows runners apart."""

import logging
from dataclasses import dataclass
from typing import Any

from apache_beam.options.pipeline_options import PortableOptions, StandardOptions

_LOG = logging.getLogger(__name__)
_ENGINES = {
    "SwitchingDirectRunner": "direct",
    "BundleBasedDirectRunner": "direct",
    "FnApiRunner": "fn",
    "PrismRunner": "prism",
    "FlinkRunner": "flink",
    "DataflowRunner": "dataflow",
}
_RETENTION = ("externalized_checkpoints_enabled", "retain_externalized_checkpoints_on_cancellation")


@dataclass(frozen=True)
class Runner:
    name: str
    engine: str | None  # None if it is not one that we know
    local: bool  # its workers share this machine's disk, and it saves no state
    streaming: bool
    checkpoint_secs: float | None  # if it checkpoints at intervals
    options: dict[str, Any]

    @classmethod
    def of(cls, pipeline: Any, bounded: bool = True) -> "Runner":
        runner = getattr(pipeline.runner, "_underlying_runner", pipeline.runner)  # in a notebook
        names = [kind.__name__ for kind in type(runner).__mro__]
        engine = next((_ENGINES[name] for name in names if name in _ENGINES), None)
        options = pipeline.options.get_all_options(retain_unknown_options=True)
        loopback = pipeline.options.view_as(PortableOptions).environment_type in (None, "LOOPBACK")
        local = engine in ("direct", "fn") or (engine == "prism" and loopback)
        # FnApiRunner fires every timer at once, so for input that ends, timers would only mislabel objects.
        streaming = not bounded or (pipeline.options.view_as(StandardOptions).streaming and engine != "fn")
        interval = float(options.get("checkpointing_interval") or 0) / 1000
        checkpoint_secs = interval if interval > 0 and engine in ("flink", None) else None
        return cls(names[0], engine, local, bool(streaming), checkpoint_secs, options)

    @property
    def sources_shut_down(self) -> bool:
        """Whether Flink was told to end sources, after which it takes no checkpoints."""
        return int(self.options.get("shutdown_sources_after_idle_ms") or -1) >= 0

    @property
    def keeps_cancelled_state(self) -> bool:
        """Whether this is a checkpointed stream on Flink whose last checkpoint would outlast a cancel."""
        unset = all(str(self.options.get(name)).lower() != "false" for name in _RETENTION)
        return bool(self.streaming and self.checkpoint_secs and unset)

    def set_safe_defaults(self, pipeline: Any) -> None:
        """Sets the Flink options that the user left unset, and whose own defaults do harm."""
        defaults: dict[str, Any] = {}
        if self.engine == "flink" and not self.streaming:
            # Flink restarts a batch from its beginning, which would write its objects again under new names.
            defaults["number_of_execution_retries"] = 0
            if int(self.options.get("number_of_execution_retries") or 0) > 0:
                _LOG.warning("with --number_of_execution_retries, a batch on Flink is written at least once")
        elif self.checkpoint_secs:
            # Output of a bundle that ends inside a checkpoint is held back while the watermark goes ahead,
            # and at the end of input it is then dropped as late.
            defaults["finish_bundle_before_checkpointing"] = True
            # Open objects exist only in checkpoints, which Flink would delete when the job is cancelled or fails.
            defaults |= dict.fromkeys(_RETENTION, True)
            has_own_policy = self.options.get("job_endpoint") or self.options.get("flink_conf_dir")
            if self.options.get("flink_master") in ("[auto]", "[local]") and not has_own_policy:
                defaults["number_of_execution_retries"] = 3  # an embedded cluster would restart for ever
        # This is where PipelineOptions keeps keyword arguments, the only way in for the job server's options.
        pipeline.options._all_options.update({name: defaults[name] for name in defaults.keys() - self.options.keys()})
