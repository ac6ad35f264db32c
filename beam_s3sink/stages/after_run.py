"""Acting in the submitting process when a run starts and ends. Beam has no hook for that."""

import functools
from collections.abc import Callable
from typing import Any

from apache_beam.runners.runner import PipelineState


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
