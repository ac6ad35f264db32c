"""Stopping a Flink stream on a fault that no restart can mend, such as a refusal or a bad record.

Flink restarts a checkpointed job after every failure, and Python cannot tell it not to. So the job is cancelled,
which keeps its last checkpoint.
"""

import dataclasses
import functools
import logging
import re
import uuid
from collections.abc import Callable
from typing import Any

import requests
from apache_beam.options.value_provider import RuntimeValueProvider

from ..errors import S3SinkError
from .runners import Runner
from .runs import after_run

_LOG = logging.getLogger(__name__)
_TIMEOUT_SECS = 10

# What loopback workers share with the process that submitted their job, by its mark.
_results: dict[str, Any] = {}
_causes: dict[str, str] = {}


@dataclasses.dataclass(frozen=True)
class Halt:
    """Stops one job. Its mark goes into the job's failures, so that no other job is taken for it."""

    mark: str = ""  # none where the runner stops by itself
    master: str | None = None

    @classmethod
    def of(cls, pipeline: Any, runner: Runner) -> "Halt":
        if not runner.keeps_cancelled_state:
            return cls()
        halt = cls(f"beam_s3sink stop {uuid.uuid4().hex}", _address(runner.options.get("flink_master")))
        after_run(pipeline, halt._raise_cause, functools.partial(_results.__setitem__, halt.mark))
        return halt

    def after(self, error: S3SinkError) -> None:
        """Called on the worker, before the error fails its task."""
        cause = " ".join(str(error).split())
        note = f"{self.mark}: {cause}"
        # An error may leave through several guarded methods, and the first has noted it.
        if error.passing or not self.mark or note in getattr(error, "__notes__", ()):
            return
        error.add_note(note)
        # A job server tells its workers which cluster it uses.
        master = self.master or _address((RuntimeValueProvider.runtime_options or {}).get("flink_master"))
        if master:
            # The first failure is left to Flink, which records its cause. A cancelled job would show none.
            for job in self._failures(master):
                _LOG.error("stopping the job, since a restart did not mend this: %s", cause)
                _call(master, "PATCH", f"/jobs/{job}?mode=cancel")
        elif result := _results.pop(self.mark, None):
            _causes[self.mark] = cause
            _LOG.error("stopping the job, since no restart would mend this: %s", cause)
            result.cancel()

    def _failures(self, master: str) -> dict[str, str]:
        """The cause that Flink has on record for this job, by the job's id."""
        found = {}
        for job in _call(master, "GET", "/jobs").get("jobs", []):
            history = _call(master, "GET", f"/jobs/{job['id']}/exceptions").get("exceptionHistory", {})
            for entry in reversed(history.get("entries", [])):
                if cause := re.search(f"{self.mark}: (.*)", entry["stacktrace"]):
                    found[job["id"]] = cause[1]
        return found

    def _raise_cause(self, result: Any) -> None:
        _results.pop(self.mark, None)
        recorded = self._failures(self.master).values() if result is None and self.master else ()
        if cause := _causes.pop(self.mark, None) or next(iter(recorded), None):
            raise S3SinkError(f"the job was stopped: {cause}")


def halting(method: Callable[..., Any]) -> Callable[..., Any]:
    """Lets the errors of a DoFn's method stop the job, by the DoFn's `halt`."""

    @functools.wraps(method)
    def guarded(self: Any, *arguments: Any, **keywords: Any) -> Any:
        try:
            return method(self, *arguments, **keywords)
        except S3SinkError as error:
            self.halt.after(error)
            raise

    return guarded


def _address(master: str | None) -> str | None:
    """Flink's REST address. One in brackets, such as [auto], stands for an embedded cluster."""
    if not master or re.fullmatch(r"\[\w+\]", master):
        return None
    return (master if "://" in master else f"http://{master}").rstrip("/")


def _call(master: str, method: str, path: str) -> Any:
    try:
        answer = requests.request(method, master + path, timeout=_TIMEOUT_SECS)
        answer.raise_for_status()
        return answer.json()
    except requests.RequestException as error:
        _LOG.warning("could not ask Flink to stop the job: %s", type(error).__name__)
        return {}
