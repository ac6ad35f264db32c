"""Running a destination on a list of records."""

import pickle
from typing import NamedTuple

from ..support import running


class Outcome(NamedTuple):
    rejected: list
    counters: dict


def forward(records, destination, engine="fn"):
    job = running.pipeline(engine)
    rejected = running.collect((running.source(job, records) | destination).rejected)
    result = job.run()
    result.wait_until_finish()
    return Outcome(rejected, running.counters(result))


def graph(destination):
    """All that a runner is given: the job graph, and the DoFns in it before Beam compresses them."""
    job = running.pipeline()
    rejected = (running.source(job, []) | destination).rejected
    dofn = rejected.producer.transform.dofn
    return job.to_runner_api().SerializeToString() + pickle.dumps(dofn)
