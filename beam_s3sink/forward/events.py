"""From a record to a Splunk event, as DSP maps it."""

import dataclasses
from typing import Any

from ..errors import ConfigError, RecordError
from ..options import option
from ..records import as_dict
from .destination import Destination
from .rows import Rows, put, text_of

_ENVELOPE = frozenset(
    {"body", "attributes", "timestamp", "nanos", "id", "host", "source", "source_type", "sourcetype", "kind"}
)


@dataclasses.dataclass(frozen=True)
class EventMapping(Destination):
    index: Any = option("The event's index.")
    default_index: Any = option("Its index where `index` gives none. Default: the token's own.")
    event: Any = option("The event. Default: the field body, or the whole of a record that has none.")
    time: Any = option("The event's time. Default: the field timestamp.")
    host: Any = option("Default: the field host.")
    source: Any = option("Default: the field source.")
    sourcetype: Any = option("Default: the field sourcetype, or else source_type.")
    keep_attributes: bool = option("Send the attributes beside a body as indexed fields.", False)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_time("time")
        if self.keep_attributes and self.event is not None:
            raise ConfigError("keep_attributes has no effect with event, which replaces the body and its fields")

    def events(self, rows: Rows) -> list[dict[str, Any]]:
        if self.event is not None:
            events = rows.convert("event", _event, rows.get("event", self.event))
        elif all(type(record) is dict and record and "body" not in record for record in rows.fields):
            events = [{"event": record} for record in rows.fields]
        else:
            events = rows.convert("event", self._from_record, rows.fields)
        if rows.faults:
            events = [event or {} for event in events]
        # The later of two arguments wins wherever it gives a value.
        for name, *arguments in (
            ("sourcetype", *([self.sourcetype] if self.sourcetype else ["#{source_type}", "#{sourcetype}"])),
            ("source", self.source or "#{source}"),
            ("host", self.host or "#{host}"),
            ("index", self.default_index, self.index),
        ):
            for argument in filter(None, arguments):
                put(events, name, rows.texts(name, argument))
        times = rows.millis("time", self.time or "#{timestamp}", required=bool(self.time))
        put(events, "time", [None if at is None else f"{at / 1000:.3f}" for at in times])
        return events

    def _from_record(self, record: Any) -> dict[str, Any]:
        if type(record) is not dict or "body" not in record:
            return _event(record)
        custom = {} if record.keys() <= _ENVELOPE else {k: v for k, v in record.items() if k not in _ENVELOPE}
        if self.keep_attributes and type(attributes := as_dict(record.get("attributes"))) is dict:
            custom = attributes | custom
        if not custom:
            return _event(record["body"])
        # HEC takes only flat fields, and keeps names that start with _ for itself.
        fields = {k: text_of(v) for k, v in custom.items() if v is not None and not str(k).startswith("_")}
        if not fields:
            return _event(record["body"])
        return _event(record) if _is_blank(record["body"]) else _event(record["body"]) | {"fields": fields}


def _is_blank(value: Any) -> bool:
    return value is None or type(value) is bool or (isinstance(value, str | bytes | dict | list) and not value)


def _event(value: Any) -> dict[str, Any]:
    if _is_blank(value):
        raise RecordError("it is missing, empty or a boolean, and Splunk takes no blank event")
    return {"event": text_of(value) if isinstance(value, bytes | bytearray) else value}
