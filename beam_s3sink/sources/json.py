"""JSON lines, values back to back, and arrays of records, all as a stream."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from itertools import compress
from typing import Any

from ..errors import SourceError
from ..lines import DECODING_ERRORS, Lines, exact_number
from ..records import Batch
from ..results import Rejected
from . import BLOCK_BYTES, MAX_RECORD_CHARS
from .text import NOT_UTF8, TOO_LONG, is_damaged, unreadable

_CAREFUL = json.JSONDecoder(parse_float=exact_number)
_NEXT = re.compile(r"[^ \t\r\n\ufeff\x1e]")  # joined files bring marks along; RFC 7464 adds separators
_MAY_GO_ON = re.compile(r"[-+.eE]{0,2}\Z")  # after a number, at the end of what has been read
_ARRAY_START = re.compile(r'\[\s*(?:[][{"]|\Z)')  # of records, unlike a stray log line such as [INFO]


class _BadValueError(Exception):
    def __init__(self, problem: str, position: int) -> None:
        self.problem, self.position = problem, position


class JsonReader:
    """Takes whole blocks of JSON lines in one call. Where that fails, it scans value by value."""

    def __init__(self, blocks: Iterator[str], origin: str, field: str | None, counts: Counter[str]) -> None:
        self._blocks, self._origin, self._field, self._counts = blocks, origin, field, counts
        self._text, self._at, self._ended = "", 0, False
        self._line, self._counted_to = 1, 0
        self._start_batch()

    def __iter__(self) -> Iterator[Batch]:
        while self._skip_space():
            end = self._text.rfind("\n") + 1
            if end <= self._at and len(self._text) - self._at < BLOCK_BYTES and self._more():
                continue  # the rest of a line
            if batch := self._whole_lines(end):
                yield batch
                continue
            # Value by value through these lines, or through the one value that runs into the next block.
            scanned = self._text
            yield from self._document()
            while self._text is scanned and _NEXT.search(scanned, self._at, end or len(scanned)):
                yield from self._document()
            yield self._take()

    def _whole_lines(self, end: int) -> Batch | None:
        if end <= self._at or self._field:
            return None
        try:
            data = self._text[self._at : end].encode()
            data = data.replace(b"\r\n", b"\n") if b"\r" in data else data
            if b"\r" in data:  # some readers would end a line there
                return None
            *rows, _ = data.split(b"\n")
            first, count = self._line_at(self._at), len(rows)
            numbers: Any = range(first, first + count)
            if not all(rows):
                numbers, rows = list(compress(numbers, rows)), list(filter(None, rows))
            batch = Lines(rows, self._origin, numbers)
            batch.data = data
            batch.check()
        except DECODING_ERRORS:
            return None
        self._at, self._counted_to, self._line = end, end, first + count
        return batch

    def _document(self) -> Iterator[Batch]:
        start = self._skip_space()
        try:
            if start == "[" and _ARRAY_START.match(self._text, self._at):
                yield from self._array()
            elif start == "{" and self._field:
                yield from self._fields()
            else:
                self._value_or_bad_line()
        except _BadValueError as error:
            yield self._take()
            raise SourceError(f"line {self._line_at(error.position)}: {error.problem}") from None

    def _value_or_bad_line(self) -> None:
        try:
            self._record()
        except _BadValueError as error:
            while (end := self._text.find("\n", self._at)) < 0 and self._more():
                pass
            end = len(self._text) if end < 0 else end
            if self._text[self._at : end].strip() == "{":  # a value spread over lines has no line to skip to
                raise
            self._set_aside(self._text[self._at : end].rstrip("\r"), error.problem)
            self._at = end

    def _array(self) -> Iterator[Batch]:
        for _ in self._items("]"):
            self._record()
            if self._batch_chars >= BLOCK_BYTES:
                yield self._take()

    def _fields(self) -> Iterator[Batch]:
        found = False
        for _ in self._items("}"):
            key, _ = self._value()
            self._expect(":")
            if key == self._field and self._skip_space() == "[":
                found = True
                yield from self._array()
            else:
                self._value()
        if not found:
            self._counts["documents_without_array"] += 1

    def _items(self, closer: str) -> Iterator[None]:
        """Steps through an array or an object, stopping before each item."""
        self._at += 1
        if self._skip_space() == closer:
            self._at += 1
            return
        yield
        while self._expect("," + closer) == ",":
            yield

    def _expect(self, characters: str) -> str:
        found = self._skip_space()
        if not found or found not in characters:
            problem = f"expected {' or '.join(characters)}" if found else "it is cut off"
            raise _BadValueError(f"not valid JSON: {problem}", self._at)
        self._at += 1
        return found

    def _record(self) -> None:
        value, start = self._value()
        text, self._at, end = self._text[start : self._at], start, self._at
        if is_damaged(text):
            self._set_aside(text, NOT_UTF8)
        else:
            self._records.append(value)
            self._lines.append(self._line_at(start))
        self._at = end
        self._batch_chars += len(text)

    def _value(self) -> tuple[Any, int]:
        """Decodes the next value, reading on while it may be incomplete. Returns it and where it starts."""
        self._skip_space()
        while True:
            try:
                value, end = _CAREFUL.raw_decode(self._text, self._at)
                bare = not isinstance(value, dict | list | str)
                if not (bare and _MAY_GO_ON.match(self._text, end) and self._more()):
                    start, self._at = self._at, end
                    return value, start
            except json.JSONDecodeError as error:
                # No token spans lines, so a fault with a line end after it is no matter of missing input.
                if self._text.find("\n", error.pos) >= 0 or not self._more():
                    problem = "it is cut off" if not self._text[error.pos :].strip() else error.msg.lower()
                    problem = problem.removesuffix(" at").removesuffix(" starting")
                    raise _BadValueError(f"not valid JSON: {problem}", error.pos) from None
            except RecursionError:
                raise _BadValueError("the JSON is nested too deeply", self._at) from None
            except (ValueError, ArithmeticError):
                raise _BadValueError("a number has too many digits", self._at) from None

    def _skip_space(self) -> str:
        """Moves to the next character that matters and returns it, or nothing at the end."""
        while not (found := _NEXT.search(self._text, self._at)):
            self._at = len(self._text)
            if not self._more():
                return ""
        self._at = found.start()
        return found[0]

    def _more(self) -> bool:
        """Reads on. A long value at least doubles, so that decoding it again stays linear."""
        pieces = [self._text[self._at :]]
        waiting, added = len(pieces[0]), 0
        if waiting > MAX_RECORD_CHARS:
            hint = "" if self._field else "; if it holds an array of records, name that in json_field"
            raise SourceError(f"line {self._line_at(self._at)}: a JSON document {TOO_LONG}{hint}")
        while not self._ended and added < (waiting if waiting > BLOCK_BYTES else 1):
            block = next(self._blocks, None)
            self._ended = block is None
            pieces.append(block or "")
            added += len(pieces[-1])
        if added:
            self._line_at(self._at)
            self._text, self._at, self._counted_to = "".join(pieces), 0, 0
        return bool(added)

    def _line_at(self, position: int) -> int:
        if position > self._counted_to:
            self._line += self._text.count("\n", self._counted_to, position)
            self._counted_to = position
        return self._line

    def _set_aside(self, text: str, problem: str) -> None:
        line = unreadable(text, self._origin, self._line_at(self._at), problem)
        self._unreadable.append(line)

    def _take(self) -> Batch:
        batch = Batch(self._records, self._origin, self._lines, self._unreadable)
        self._start_batch()
        return batch

    def _start_batch(self) -> None:
        self._records: list[Any] = []
        self._lines: list[int] = []
        self._unreadable: list[Rejected] = []
        self._batch_chars = 0
