"""JSON lines that have been checked, and become dicts only if someone asks."""

import functools
import math
from collections.abc import Callable, Collection, Sequence
from decimal import Decimal
from itertools import repeat
from typing import Any, ClassVar

import msgspec

from .records import Batch
from .template.fields import Path, pluck

DECODING_ERRORS = (msgspec.MsgspecError, ValueError, ArithmeticError, RecursionError)


def exact_number(text: str) -> float | Decimal:
    """A float, unless that would change the digits."""
    value = float(text)
    if (len(text) < 16 and 1e-300 < abs(value) < 1e300) or repr(value) == text:
        return value
    exact = Decimal(text)
    return value if math.isfinite(value) and exact in (Decimal(repr(value)), Decimal(f"{value:.17g}")) else exact


_EVERYTHING: frozenset[Path] = frozenset({()})


class Lines(Batch):
    """A batch whose records are each one line of JSON, holding one object."""

    # Checking a line costs nearly as much as picking fields from it. So the check picks those last asked for.
    _likely_paths: ClassVar[frozenset[Path]] = frozenset()

    def __init__(self, rows: list[bytes], origin: str, lines: Sequence[int]) -> None:
        self.rows, self.origin, self.lines = rows, origin, lines
        self._picked: tuple[frozenset[Path] | None, list[Any]] = None, []

    def check(self) -> None:
        """Raises one of DECODING_ERRORS unless every row is such a line."""
        try:
            self._pick(self._likely_paths)
        except msgspec.ValidationError:
            self._pick(frozenset())

    def __len__(self) -> int:
        return len(self.rows)

    @functools.cached_property
    def data(self) -> bytes:
        """The rows with their line ends."""
        return b"\n".join([*self.rows, b""])

    @functools.cached_property
    def records(self) -> list[Any]:  # type: ignore[override]
        try:
            return self._ask_for(_EVERYTHING)
        except DECODING_ERRORS:
            return list(map(_decoded_or_text, self.rows))

    def first(self) -> Any:
        return _decoded_or_text(self.rows[0])

    def columns(self, paths: frozenset[Path]) -> Callable[[Path], list[Any]]:
        """Returns what gives each record's value at one of these paths."""
        try:
            return functools.partial(_column, self._ask_for(paths), paths)
        except DECODING_ERRORS:  # a path leads through something other than an object, or msgspec refuses its name
            return functools.partial(pluck, self.records)

    def _ask_for(self, paths: frozenset[Path]) -> list[Any]:
        known, picked = self._picked  # read as one, since two sinks may share this batch in their threads
        picked = picked if paths == known else self._pick(paths)
        Lines._likely_paths = paths
        return picked

    def _pick(self, paths: frozenset[Path]) -> list[Any]:
        picked = list(map(_decoder_of(paths).decode, self.rows))
        self._picked = paths, picked
        return picked

    def __reduce__(self) -> tuple[Any, ...]:
        return Lines, (self.rows, self.origin, self.lines)


def _column(values: list[Any], paths: frozenset[Path], path: Path) -> list[Any]:
    for depth, key in enumerate(path):
        if path[:depth] in paths:  # picked whole
            return pluck(values, path[depth:])
        values = list(map(getattr, values, repeat(_name(key)), repeat(None)))
    return values


@functools.lru_cache(32)
def _decoder_of(paths: frozenset[Path]) -> Any:
    return msgspec.json.Decoder(dict if paths == _EVERYTHING else _struct_of(paths), float_hook=exact_number)


def _struct_of(paths: Collection[Path]) -> Any:
    """A type that keeps these paths of an object, and skips the rest."""
    if () in paths:
        return Any
    inner = {key: _struct_of([path[1:] for path in paths if path[0] == key]) for key, *_ in paths}
    fields = [(_name(key), kind if kind is Any else kind | None, None) for key, kind in inner.items()]
    return msgspec.defstruct("Picked", fields, rename={_name(key): key for key in inner}, gc=False)


def _name(key: str) -> str:
    return f"f{key.encode().hex()}"


def _decoded_or_text(row: bytes) -> Any:
    """A number can be valid JSON and too large for Python. The sink then rejects its line."""
    try:
        return _decoder_of(_EVERYTHING).decode(row)
    except DECODING_ERRORS:
        return row.decode()
