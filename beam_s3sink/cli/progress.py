"""What a run has done so far: a live line on a terminal, and a summary at the end."""

import contextlib
import sys
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from ..results import Rejected, WrittenObject
from .terminal import counted, printable, size

_MOST_LINES, _MOST_PREFIXES = 10, 100_000
_NOTES = {
    "unknown_times": "had no readable time, and went under 'unknown'",
    "non_finite_numbers": "NaN or infinite numbers became null",
    "fields_left_out": "fields were not in the schema, and were left out",
    "cells_guarded": "cells got a leading ' so that no spreadsheet runs them",
    "nanoseconds_dropped": "times lost their nanoseconds",
    "documents_without_array": "JSON documents had no array in the named field",
    "messages_not_understood": "messages were not S3 notifications, and stay in the queue",
    "records_sent": "records were sent",
    "records_discarded": "records were discarded, as asked",
}


class Progress:
    """Local workers run in this process, and report here."""

    def __init__(self) -> None:
        self.started = time.monotonic()
        self.read = 0
        self.total: Counter[str] = Counter()
        self.by_prefix: dict[str, Counter[str]] = defaultdict(Counter)
        self.first_rejection: str | None = None
        self.stop_on_rejection: threading.Event | None = None

    def note(self, result: WrittenObject | Rejected) -> None:
        if isinstance(result, Rejected):
            self.total["rejected"] += 1
            self.first_rejection = self.first_rejection or result.reason
            if self.stop_on_rejection:
                self.stop_on_rejection.set()
            return
        amounts = {"records": result.records, "objects": 1, "bytes": result.size_bytes}
        self.total.update(amounts)
        if len(self.by_prefix) < _MOST_PREFIXES:
            self.by_prefix[result.key.rpartition("/")[0]].update(amounts)

    @contextlib.contextmanager
    def shown(self) -> Iterator[None]:
        if not sys.stderr.isatty():
            yield
            return
        from rich.console import Console
        from rich.live import Live
        from rich.spinner import Spinner

        spinner = Spinner("dots")

        def render() -> Any:
            rate = self.read / max(time.monotonic() - self.started, 0.1)
            spinner.update(text=f"read {self.read:,} ({rate:,.0f}/s), wrote {_amounts(self.total)}")
            return spinner

        with Live(console=Console(stderr=True), get_renderable=render, transient=True, refresh_per_second=8):
            yield

    def summary(self, counters: Counter[str], target: str | None) -> str:
        """`counters` are Beam's, which also hold what workers on other machines did."""
        lines = []
        if target:
            total = Counter({name: counters[f"{name}_written"] for name in ("records", "objects", "bytes")})
            lines.append(f"Wrote {_amounts(total)} to {target} in {time.monotonic() - self.started:.1f} s")
        largest = sorted(self.by_prefix, key=lambda prefix: -self.by_prefix[prefix]["records"])[:_MOST_LINES]
        if largest != [""]:
            width = max(map(len, largest), default=0) + 1
            lines += [f"  {prefix + '/':{width}}  {_amounts(self.by_prefix[prefix])}" for prefix in sorted(largest)]
        if more := len(self.by_prefix) - len(largest):
            lines.append(f"  and {counted(more, 'more prefix')}")
        lines += [f"{counters[name]:,} {note}" for name, note in _NOTES.items() if counters[name]]
        return "\n".join(map(printable, lines))


def _amounts(total: Counter[str]) -> str:
    return f"{counted(total['records'], 'record')} in {counted(total['objects'], 'object')} ({size(total['bytes'])})"


CURRENT = Progress()
