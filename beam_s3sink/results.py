"""The elements of the sink's two outputs."""

from typing import Any, NamedTuple


class WrittenObject(NamedTuple):
    """An object that is complete in the store."""

    bucket: str
    key: str
    records: int
    size_bytes: int
    closed_by: str  # size, records, rollover, inactivity, checkpoint or end


class Rejected(NamedTuple):
    """A record that was set aside, as it arrived, and why."""

    record: Any
    reason: str
