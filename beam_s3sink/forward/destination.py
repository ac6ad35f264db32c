"""What every destination has: checked settings, a way to encode records, and a way to send them."""

import dataclasses
import math
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, Self

from ..errors import ConfigError
from ..options import check_types, option
from ..policy import Policy
from ..stages.runners import Runner
from .rows import Rows, is_constant

Refusals = Iterator[tuple[int, str]]
"""The position of each item that can never be accepted, and why."""


@dataclasses.dataclass(frozen=True)
class Destination:
    """A setting typed `Any` is a per-record argument: a constant, a template or a function."""

    allow_dropping_events: bool = option("Reject records that cannot be sent, and go on.", False)

    def __post_init__(self) -> None:
        check_types(self)
        for field in dataclasses.fields(self):
            if field.type is Any:
                try:
                    is_constant(getattr(self, field.name))
                except ConfigError as error:
                    raise ConfigError(f"{field.name}: {error}") from None

    def on(self, runner: Runner) -> Self:
        """The settings, completed from where the pipeline is built."""
        return self

    def encode(self, rows: Rows) -> list[Any]:
        """An item for each record. Those of records at fault are never used."""
        return rows.records

    def _within(self, name: str, least: float, most: float = math.inf) -> None:
        if not least <= getattr(self, name) <= most:
            wanted = f"at least {least:,}" if most == math.inf else f"from {least:,} to {most:,}"
            raise ConfigError(f"{name} must be {wanted}, but is {getattr(self, name):,}")

    def _check_time(self, name: str) -> None:
        if is_constant(argument := getattr(self, name)):
            rows = Rows([{}], Counter())
            rows.millis(name, argument, required=True)
            if rows.faults:
                raise ConfigError(f"{rows.faults[0]}; name a field as #{{field}}")

    def _read_size(self, name: str, most: int) -> None:
        """Turns a size such as "2MB" into bytes."""
        if isinstance(text := getattr(self, name), str):
            if not (size := re.fullmatch(r"(\d+(?:\.\d+)?) *(?:([KM])I?B|B?)", text.strip().upper())):
                raise ConfigError(f"{name} must be a number of bytes or a size such as 2MB, not {text!r}")
            object.__setattr__(self, name, int(float(size[1]) * {"K": 2**10, "M": 2**20}.get(size[2], 1)))
        self._within(name, 1, most)


@dataclasses.dataclass(frozen=True)
class Sender(Destination):
    """A destination that takes batches."""

    batch_millis: float = option("Most time a batch waits for more records.", 10_000)
    max_in_flight: int = option("Most requests under way at once, for each worker thread.", 8)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._within("batch_millis", 1)
        self._within("max_in_flight", 1, 1000)

    def policy(self) -> Policy:
        raise NotImplementedError

    def sizes(self, items: list[Any]) -> list[int]:
        """What each item adds to a request."""
        raise NotImplementedError

    def check(self) -> None:
        """Raises StoreError if it is clear before the first batch that none will be accepted."""

    def send(self, items: list[Any]) -> Refusals:
        """Ends once each item is accepted or refused for good. Raises StoreError if that cannot be."""
        raise NotImplementedError
