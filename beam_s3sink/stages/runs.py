"""Acting in the submitting process when a run starts and ends. Beam has no hook for that."""

import functools
from collections.abc import Callable
from typing import Any

from apache_beam.runners.runner import PipelineState

from ..interpreter import SWITCHING
from .runners import Runner


def tune_local_run(pipeline: Any, runner: Runner) -> None:
    """Has threads switch quickly for as long as this process runs the pipeline on one of them."""
    if runner.engine in ("direct", "fn") and (runner.options.get("direct_num_workers") or 1) == 1:
        run = pipeline.run

        def tuned(*arguments: Any, **keywords: Any) -> Any:
            SWITCHING.begin()
            return run(*arguments, **keywords)

        pipeline.run = tuned
        after_run(pipeline, lambda result: SWITCHING.end())


def after_run(pipeline: Any, finish: Callable[[Any], None], start: Callable[[Any], object] = id) -> None:
    """Calls `start` with the result of a run at once, and `finish` with it if the run succeeds, or else with None."""
    run, pending = pipeline.run, [finish]

    def watched(call: Callable[..., Any], result: Any, *arguments: Any, **keywords: Any) -> Any:
        try:
            answer = call(*arguments, **keywords)
        except BaseException:
            while pending:
                pending.pop()(None)
            raise
        if result is None:
            start(result := answer)
            result.wait_until_finish = functools.partial(watched, result.wait_until_finish, result)
        if pending and PipelineState.is_terminal(state := result.state):
            pending.pop()(result if state == PipelineState.DONE else None)
        return answer

    pipeline.run = functools.partial(watched, run, None)
