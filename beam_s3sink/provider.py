"""The transforms as Beam YAML calls them: plain arguments in, rows with a schema out. See docs/yaml.md."""

import operator
import os
from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple

import apache_beam as beam

from . import rejects
from .errors import ConfigError
from .jsontext import as_text
from .records import plain_record
from .results import Rejected
from .sources import from_files, from_queue


class EventRow(NamedTuple):
    """DSP's event. A row's fields cannot start with an underscore, so `_raw` and `_time` lose theirs."""

    raw: str
    time: str
    source: str
    sourcetype: str
    host: str
    index: str  # type: ignore[assignment]
    bucket: str
    key: str
    etag: str
    accountID: str
    lastModified: int | None
    line: int | None


class RejectedRow(NamedTuple):
    record: str  # as JSON, or as Python writes it where JSON cannot
    reason: str


class ReadFromS3Queue(beam.PTransform):
    """Reads the objects that S3 announces on an SQS queue."""

    _yaml_requires_inputs = False

    def __init__(self, batched: bool = False, **config: Any) -> None:
        super().__init__()
        self._read = from_queue.ReadFromS3Queue(batched=True, **_from_environment(config))
        self._batched = batched

    def expand(self, begin: Any) -> Any:
        batches = begin | self._read
        if self._batched:
            return batches
        if self._read.source.settings.envelope:
            return batches | "Rows" >> beam.FlatMap(_event_rows).with_output_types(EventRow)
        return batches | "Records" >> beam.FlatMap(from_files.records_of)


class ReadFromFiles(from_files.ReadFromFiles):
    _yaml_requires_inputs = False

    def __init__(self, **config: Any) -> None:
        super().__init__(**_from_environment(config))


class _Write(beam.PTransform):
    """A sink with one output or none, as a chain needs. `error_handling` names another for rejected records."""

    def __init__(self, make: Callable[..., beam.PTransform], config: dict[str, Any]) -> None:
        super().__init__()
        self._errors = None
        if (handling := config.pop("error_handling", None)) is not None:
            if not isinstance(handling, dict) or list(handling) != ["output"]:
                raise ConfigError("error_handling takes only output, the name of the rejected records")
            self._errors, config["allow_dropping_events"] = handling["output"], True
        self._sink = make(**_from_environment(config))

    def expand(self, records: Any) -> Any:
        result = records | self._sink
        outputs = {"objects": result.objects} if "objects" in result._fields else {}
        if self._errors:
            rows = beam.Map(_rejected_row).with_output_types(RejectedRow)
            outputs[self._errors] = result.rejected | "Rejected rows" >> rows
        return outputs


def _sink(module: str, name: str) -> Callable[..., beam.PTransform]:
    return lambda **config: _Write(getattr(import_module(module, __package__), name), config)


WriteToS3 = _sink(".sink", "WriteToS3")
WriteToSplunkHec = _sink(".forward", "WriteToSplunkHec")
WriteToSignalFx = _sink(".forward", "WriteToSignalFx")
WriteToKinesis = _sink(".forward", "WriteToKinesis")
WriteToKafka = _sink(".forward", "WriteToKafka")
WriteToEventHubs = _sink(".forward", "WriteToEventHubs")
WriteToNull = _sink(".forward", "WriteToNull")


def _from_environment(value: Any) -> Any:
    """Replaces each `{from_env: NAME}`. Beam shows a YAML pipeline's text with the job, so secrets stay out of it."""
    if not isinstance(value, dict):
        return value
    if list(value) == ["from_env"]:
        if not (found := os.environ.get(str(value["from_env"]))):
            raise ConfigError(f"the environment variable {value['from_env']} must be set")
        return found
    return {key: _from_environment(inner) for key, inner in value.items()}


_EVENT_FIELDS = operator.itemgetter("_raw", "_time", *EventRow._fields[2:])


def _event_rows(batch: Any) -> Any:
    return list(map(EventRow._make, map(_EVENT_FIELDS, batch.records)))


def _rejected_row(rejected: Rejected) -> RejectedRow:
    kept = rejects.as_record(rejected)
    text = as_text(plain_record(kept["record"], 100)) if "record" in kept else kept.get("repr", "")
    return RejectedRow(text, kept["reason"])
