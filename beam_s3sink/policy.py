"""When an object closes: pure functions of its summary and a time passed in."""

import math
from dataclasses import dataclass

import msgspec

MIB = 2**20
STATE_VERSION = 1
MAX_HELD_BYTES = 64 * MIB
"""The most that one runner state cell or element is trusted to hold."""


class Summary(msgspec.Struct, omit_defaults=True):
    """What is known of an open object without reading its chunks. Saved in runner state."""

    version: int
    number: int = 0  # objects closed before this one, under its prefix and shard
    opened_at: float = 0.0
    touched_at: float = 0.0
    records: int = 0
    size: int = 0  # stored bytes: exact, or an estimate for formats that encode at the end
    raw_size: int = 0
    held_size: int = 0  # bytes of its chunks as they wait
    # Small chunks wait apart, to be compressed together. They are not counted above.
    loose_since: float = 0.0
    loose_records: int = 0
    loose_raw_size: int = 0
    # Stored bytes for each raw and each held byte, when last measured.
    raw_ratio: float = 1.0
    held_ratio: float = 0.0
    # CSV: the object's header, and whether some chunks were written under a narrower one.
    columns: tuple[str, ...] = ()
    ragged: bool = False

    @property
    def is_open(self) -> bool:
        return bool(self.records or self.loose_records)


@dataclass(frozen=True)
class Policy:
    """The limits of one object. A limit that is off is infinite."""

    max_bytes: int
    max_records: float = math.inf
    max_age_secs: float = math.inf
    max_idle_secs: float = math.inf
    age_reason: str = "rollover"

    def deadline(self, summary: Summary) -> tuple[float, str]:
        """When time alone closes the object, and why. With none open: when to forget the prefix."""
        idle = summary.touched_at + self.max_idle_secs
        aged = summary.opened_at + self.max_age_secs if summary.is_open else math.inf
        return (aged, self.age_reason) if aged <= idle else (idle, "inactivity")

    def due(self, summary: Summary, now: float) -> str | None:
        """The reason to close the object at this time, if there is one."""
        deadline, reason = self.deadline(summary)
        return reason if now >= deadline else None

    def fits(self, records: int, size: float) -> bool:
        """Whether an object of this many records and bytes is within the limits."""
        return records <= self.max_records and size <= self.max_bytes

    def full(self, records: int, size: float) -> str | None:
        """The limit that an object of this many records and bytes has reached, if any."""
        if records >= self.max_records:
            return "records"
        return "size" if size >= self.max_bytes else None
