"""CSV as people save it: any usual separator, a title above the header, empty rows. Cells stay text."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import chain, islice, repeat

from ..errors import SourceError
from ..records import Batch
from . import MAX_RECORD_CHARS
from .csv_lines import as_lines
from .text import NOT_UTF8, TOO_LONG, is_damaged, line_blocks, unreadable

_DELIMITERS = ",\t;|"
_SAMPLE_ROWS, _FEWEST_SAMPLE_LINES = 100, 5

Rows = tuple[list[list[str]], "range | list[int]"]


def read_csv(blocks: Iterator[str], origin: str, delimiter: str | None) -> Iterator[Batch]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_CHARS))
    texts, sample = line_blocks(blocks, "\n\r"), ""
    for text in texts:
        sample += text
        if sample.count("\n") + sample.count("\r") >= _FEWEST_SAMPLE_LINES:
            break
    if hint := re.match(r"sep=(.)(?=[\r\n])", sample):  # Excel's own way to say it
        delimiter, sample = delimiter or hint[1], sample[hint.end() :]
    delimiter = delimiter or _find_delimiter(sample)
    first_rows = _sample_rows(sample, delimiter)
    titles = _count_titles(first_rows)
    # If the header has a space after each separator, that space is part of the separator.
    spaced = any(len(row) > 1 and all(cell[:1] == " " for cell in row[1:]) for row in first_rows[titles : titles + 1])
    header: _Header | None = None

    def regular(text: str, line: int) -> Batch | None:
        return as_lines(text, header.names, delimiter, origin, line) if header and delimiter and not spaced else None

    for found in _rows(chain([sample], texts), delimiter, spaced, regular):
        if isinstance(found, Batch):
            yield found
            continue
        (rows, numbers), damaged = found
        if header is None:
            skipped = min(titles, len(rows))
            rows, numbers, titles = rows[skipped:], numbers[skipped:], titles - skipped
            if not rows:
                continue
            header, rows, numbers = _Header(rows[0], numbers[0]), rows[1:], numbers[1:]
        yield header.records(rows, numbers, damaged, origin, delimiter)


class _Header:
    def __init__(self, cells: list[str], line: int) -> None:
        if is_damaged("".join(cells)):
            raise SourceError(f"line {line}: {NOT_UTF8}")
        self._cells, self._line = cells, line
        self.names = [cell.strip() or f"column{place + 1}" for place, cell in enumerate(_trimmed(cells))]
        for name, count in Counter(self.names).items():
            if count > 1:
                raise SourceError(f"line {line}: the header names the column {name!r} {count} times")

    def records(
        self, rows: list[list[str]], numbers: range | list[int], damaged: bool, origin: str, delimiter: str
    ) -> Batch:
        names, bad = self.names, []
        firsts = [row[0].strip() for row in rows] if set(map(len, rows)) == {len(names)} else [""]
        if damaged or not all(firsts) or names[0] in firsts:
            kept = []
            for row, number in zip(rows, numbers, strict=True):
                # Joined files repeat their header.
                if not _trimmed(row) or (len(names) > 1 and row == self._cells):
                    continue
                text = delimiter.join(row)
                if len(row) < len(names) or len(_trimmed(row)) > len(names):
                    problem = f"{len(row)} cells, where the header on line {self._line} has {len(names)}"
                    bad.append(unreadable(text, origin, number, problem))
                elif is_damaged(text):
                    bad.append(unreadable(text, origin, number, NOT_UTF8))
                else:
                    kept.append((row, number))
            rows, numbers = [row for row, _ in kept], [number for _, number in kept]
        return Batch(list(map(dict, map(zip, repeat(names), rows))), origin, numbers, bad)


def _rows(
    texts: Iterator[str], delimiter: str, spaced: bool, regular: Callable[[str, int], Batch | None]
) -> Iterator[Batch | tuple[Rows, bool]]:
    """Yields rows with their line numbers, and whether any of them may hold bytes that were not UTF-8.

    Text that `regular` can read is yielded as its batch instead.
    """
    first, waiting, tried = 1, "", 0
    for text in chain(texts, [None]):
        if text and not waiting and (batch := regular(text, first)):
            yield batch
            first += len(batch)
            continue
        waiting += text or ""
        if len(waiting) > 2 * MAX_RECORD_CHARS:
            raise SourceError(f"line {first}: a row {TOO_LONG}; is a quote never closed?")
        if not waiting or (text is not None and len(waiting) < 2 * tried and tried > 2**16):
            continue
        text, final, damaged = waiting, text is None, is_damaged(waiting)
        if '"' not in text and not spaced:
            lines = (text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text).split("\n")
            rows = [line.split(delimiter) for line in (lines if lines[-1] else lines[:-1])]
            yield (rows, range(first, first + len(rows))), damaged
            first, waiting = first + len(rows), ""
            continue
        lines = io.StringIO(text, newline="").readlines()
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=spaced, strict=True)
        rows, numbers, done = [], [], 0
        try:
            for row in reader:
                rows.append(row)
                numbers.append(first + done)
                done = reader.line_num
        except csv.Error as error:
            open_quote = "end of data" in str(error)
            if final or not open_quote:
                yield (rows, numbers), damaged
                problem = "a quote is never closed" if open_quote else f"a quote is out of place ({error})"
                raise SourceError(f"line {first + done}: {problem}") from None
        yield (rows, numbers), damaged
        first, waiting = first + done, "".join(lines[done:])
        tried = len(waiting)


def _sample_rows(sample: str, delimiter: str) -> list[list[str]]:
    return list(islice(csv.reader(io.StringIO(sample, newline=""), delimiter=delimiter), _SAMPLE_ROWS))


def _usual_width(rows: list[list[str]]) -> tuple[int, float]:
    """The most common number of cells, and the share of rows that have it."""
    widths = Counter(len(row) for row in rows if _trimmed(row))
    width = max(widths, key=lambda width: (widths[width], width), default=1)
    return width, widths[width] / max(widths.total(), 1)


def _find_delimiter(sample: str) -> str:
    """The separator that gives most rows the same several cells, the header among them."""
    scores = {}
    for delimiter in _DELIMITERS:
        rows = _sample_rows(sample, delimiter) if delimiter in sample else []
        width, share = _usual_width(rows)
        quoted_well = not any(cell.endswith('"') and not cell.startswith('"') for row in rows[:5] for cell in row)
        if width > 1 and share >= 0.4:
            scores[delimiter] = (share, quoted_well, width)
    best = [delimiter for delimiter, score in scores.items() if score == max(scores.values())]
    if len(best) > 1:
        raise SourceError(f"its cells may be separated by {best[0]!r} or {best[1]!r}; give input_delimiter")
    if best:
        return best[0]
    first_line = sample.lstrip().partition("\n")[0]
    return max(
        _DELIMITERS,
        key=lambda delimiter: len(next(csv.reader([first_line.strip()], delimiter=delimiter), [])),
    )


def _count_titles(rows: list[list[str]]) -> int:
    """How many rows stand above the header. A row that could be the header is never skipped."""
    width, _ = _usual_width(rows)
    widest = max((sum(bool(cell.strip()) for cell in row) for row in rows), default=0)
    for index, row in enumerate(rows):
        filled = sum(bool(cell.strip()) for cell in row)
        narrow = width > 1 and widest > 1 and len(_trimmed(row)) < width
        gap_below = any(not _trimmed(later) for later in rows[index + 1 : index + 4])
        if filled and not (narrow and (filled == 1 or (filled < widest and (2 * filled < widest or gap_below)))):
            return index
    return len(rows)


def _trimmed(row: list[str]) -> list[str]:
    end = len(row)
    while end and not row[end - 1].strip():
        end -= 1
    return row[:end]
