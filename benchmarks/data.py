"""Distinct records, made from a seed that is new for each run."""

import json
import os
import random
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import cycle
from pathlib import Path
from typing import Any

import orjson
import pyarrow as pa

from tests.support import tools

SEED = int(os.environ.setdefault("BENCHMARK_SEED", str(random.randrange(10**6))))
SAMPLES = Path(os.environ.get("BEAM_S3SINK_SAMPLES", tools.ROOT.parent / "shared" / "data"))
SAMPLE_NAMES = ("cloudtrail_events", "github_webhooks")
SHARE = 10_000
"""Records that one input element stands for."""

ARROW = pa.schema(
    {
        **{"id": pa.int64(), "ts": pa.string(), "tenant": pa.string(), "host": pa.string(), "level": pa.string()},
        "http": pa.struct({"method": pa.string(), "path": pa.string(), "status": pa.int64(), "ms": pa.float64()}),
        **{"trace": pa.string(), "agent": pa.string(), "message": pa.string(), "tags": pa.list_(pa.string())},
    }
)
_AVRO_TYPES = {"int64": "long", "list<item: string>": {"type": "array", "items": "string"}}


def avro_schema(fields: Any = ARROW, name: str = "Event") -> dict[str, Any]:
    def spell(field: pa.Field) -> Any:
        kind = str(field.type)
        return avro_schema(field.type, field.name) if kind.startswith("struct") else _AVRO_TYPES.get(kind, kind)

    return {"type": "record", "name": name, "fields": [{"name": field.name, "type": spell(field)} for field in fields]}


class Events:
    """Log events of about 350 bytes. Most of each is drawn beforehand, so that the sinks are what is timed."""

    def __init__(self, prefixes: int, shape: str = "narrow") -> None:
        chance, self._shape = random.Random(SEED), shape
        words = [chance.randbytes(chance.randint(1, 4)).hex() for _ in range(400)]
        agents = [f"Mozilla/5.0 (X11; Linux x86_64) Chrome/{n}.0" for n in range(110, 125)]

        def pool(size: int, make: Any) -> list[Any]:
            return [make() for _ in range(size)]

        # The sizes are primes, so that no combination repeats.
        self._pools = (
            chance.sample([f"t{n % prefixes}" for n in range(max(prefixes, 4999))], max(prefixes, 4999)),
            pool(1009, lambda: f"web-{chance.randrange(200):03}"),
            pool(1013, lambda: chance.choice(["INFO"] * 8 + ["WARN", "ERROR"])),
            pool(1019, lambda: chance.choice(["GET"] * 3 + ["POST", "PUT"])),
            pool(20011, lambda: f"/api/v1/{chance.choice(words)}/{chance.randrange(10**5)}"),
            pool(1021, lambda: chance.choice([200] * 8 + [404, 500])),
            pool(10007, lambda: round(chance.expovariate(0.02), 2)),
            pool(1031, lambda: chance.choice(agents)),
            pool(30011, lambda: " ".join(chance.choices(words, k=10))),
        )
        self._words = words

    def between(self, start: int, stop: int) -> Iterator[dict[str, Any]]:
        if self._shape == "narrow":
            return self._narrow(start, stop)
        narrow, chance = self._narrow(start, stop), random.Random(SEED + start)
        if self._shape == "large":
            text = " ".join(chance.choices(self._words, k=400_000))
            return (event | {"message": text[(at := chance.randrange(2**20)) : at + 10**6]} for event in narrow)
        lines = (SAMPLES / f"{self._shape}.jsonl").read_bytes().splitlines()
        own = ("id", "ts", "tenant", "trace")
        return (orjson.loads(chance.choice(lines)) | {key: event[key] for key in own} for event in narrow)

    def _narrow(self, start: int, stop: int) -> Iterator[dict[str, Any]]:
        drawn = zip(
            *(cycle(pool[start % len(pool) :] + pool[: start % len(pool)]) for pool in self._pools), strict=True
        )
        for first in range(start, stop, 1000):
            second = (datetime(2025, 3, 1, tzinfo=UTC) + timedelta(seconds=first // 1000)).isoformat()[:19]
            noise = random.Random(SEED * 2**32 + first).randbytes(8000).hex(" ", 8).split()
            numbers = range(first, min(first + 1000, stop))
            for number, millis, trace, fields in zip(numbers, _MILLIS, noise, drawn, strict=False):
                tenant, host, level, method, path, status, ms, agent, message = fields
                yield {
                    "id": number,
                    "ts": second + millis,
                    "tenant": tenant,
                    "host": host,
                    "level": level,
                    "http": {"method": method, "path": path, "status": status, "ms": ms},
                    "trace": trace,
                    "agent": agent,
                    "message": message,
                    "tags": ["prod", host],
                }

    def lines(self, start: int, stop: int) -> bytes:
        return b"".join(orjson.dumps(event) + b"\n" for event in self.between(start, stop))

    def save(self, path: Path, count: int) -> Path:
        with path.open("wb") as file:
            file.writelines(self.lines(start, stop) for start, stop in shares(count))
        return path


_MILLIS = [f".{number:03}Z" for number in range(1000)]


def shares(count: int) -> list[tuple[int, int]]:
    return [(start, min(start + SHARE, count)) for start in range(0, count, SHARE)]


def flat(event: dict[str, Any]) -> dict[str, Any]:
    """With containers as JSON, as a CSV cell holds them."""
    return {key: json.dumps(value) if isinstance(value, dict | list) else value for key, value in event.items()}
