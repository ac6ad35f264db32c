"""How a rejected record is kept under `rejected_prefix`."""

from collections import Counter
from typing import Any

from .jsontext import encode_records
from .policy import MAX_HELD_BYTES
from .records import as_dict
from .results import Rejected

_LONGEST_TEXT = MAX_HELD_BYTES // 8


def as_record(rejected: Rejected) -> dict[str, Any]:
    """`reason` and `record`; or, for a record that JSON cannot hold, `reason` and its Python `repr`."""
    reason = rejected.reason.encode(errors="backslashreplace").decode()
    kept = {"reason": reason, "record": as_dict(rejected.record)}
    lines, faults = encode_records([kept], 100, Counter())
    if not faults and len(lines[0]) <= MAX_HELD_BYTES:
        return kept
    try:
        return {"reason": reason, "repr": ascii(rejected.record)[:_LONGEST_TEXT]}
    except (RecursionError, ValueError):
        return {"reason": reason}
