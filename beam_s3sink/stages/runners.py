"""The one place that knows runners apart."""

from dataclasses import dataclass
from typing import Any

from apache_beam.options.pipeline_options import PortableOptions, StandardOptions

_ENGINES = {
    "SwitchingDirectRunner": "direct",
    "BundleBasedDirectRunner": "direct",
    "FnApiRunner": "fn",
    "PrismRunner": "prism",
    "FlinkRunner": "flink",
    "DataflowRunner": "dataflow",
}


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
