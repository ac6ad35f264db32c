"""The steps that Beam YAML lacks for the peers' pipelines."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import apache_beam as beam


class Http(NamedTuple):
    method: str
    path: str
    status: int
    ms: float


class Event(NamedTuple):
    id: int
    ts: str
    tenant: str
    host: str
    level: str
    http: Http
    trace: str
    agent: str
    message: str
    tags: Sequence[str]


def _event(row: Any) -> Event:
    fields = json.loads(row.line)
    return Event(**fields | {"http": Http(**fields["http"])})


def parse() -> beam.PTransform:
    return beam.Map(_event)


def write_lines(path: str) -> beam.PTransform:
    write = beam.Map(lambda row: row.line) | beam.io.WriteToText(path, ".json.gz")
    return write | beam.Map(lambda name: beam.Row(path=name))
