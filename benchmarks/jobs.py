"""What one timed process does, and what it measured."""

import dataclasses
from typing import Any


@dataclasses.dataclass(frozen=True)
class Job:
    run: str  # a function, as module.name
    records: int = 2_000_000
    prefixes: int = 16
    shape: str = "narrow"
    format: str = "json"
    compression: str = "gzip"
    prefix: str = "tenant=#{tenant}"
    engine: str = "batch"  # or streaming, flink, flink-streaming
    slow_store: bool = False
    settings: tuple[tuple[str, Any], ...] = ()

    def but(self, **changes: Any) -> "Job":
        return dataclasses.replace(self, **changes)

    def by(self, run: str) -> "Job":
        """The same work, done by a peer."""
        return self.but(run=run, settings=())


@dataclasses.dataclass
class Place:
    """Where a job runs."""

    bucket: str
    endpoint: str
    folder: str  # for inputs, which last the whole run
    flags: list[str]  # Beam's


@dataclasses.dataclass
class Result:
    seconds: float
    records: int | None = None  # as the job counted them, if it wrote no objects to count
    input_bytes: int = 0
    stored_bytes: int = 0
    peak_mib: float = 0
    note: str = ""
