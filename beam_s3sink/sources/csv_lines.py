"""A quicker way through regular CSV: to JSON lines, a block at a time. A property test holds it to the usual way.

The text is cut into cells where it lies, and the cells are gathered with the JSON that goes between them.
"""

import json
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..lines import Lines
from .text import is_damaged

_QUOTE, _BACKSLASH, _RETURN, _NEWLINE = b'"\\\r\n'


def as_lines(text: str, names: Sequence[str], delimiter: str, origin: str, first_line: int) -> Lines | None:
    """The records of whole lines. None if any is blank, a header, of another width, or has a quote out of place."""
    if text[-1] != "\n" or is_damaged(text) or not delimiter.isascii() or delimiter == "\\":
        return None
    keys = [json.dumps(name, ensure_ascii=False) for name in names]
    glue = [f'{{{keys[0]}:"'.encode(), *(f'",{key}:"'.encode() for key in keys[1:]), b'"}']
    data = text.encode().replace(b"\\", b"\\\\")
    buffer = bytearray().join([data, *glue])
    bounds = _cell_bounds(np.frombuffer(buffer, np.uint8, len(data)), ord(delimiter), len(names), b'"' in data)
    if bounds is None:
        return None
    # Even pieces are cells and odd ones separators. The glue comes last.
    offsets = np.concatenate([bounds, np.cumsum([len(data), *map(len, glue)])])
    pieces = _cut(offsets, pa.py_buffer(buffer))
    count, step = len(bounds) // (2 * len(names)), 2 * len(names) + 1
    order = np.empty((count, step), np.int64)
    order[:, 0::2] = np.arange(len(glue)) + len(bounds)
    order[:, 1::2] = np.arange(0, len(bounds), 2).reshape(count, -1)
    firsts = pc.utf8_trim_whitespace(pieces.take(order[:, 1]).view(pa.large_string()))
    if pc.is_in(firsts, pa.array(["", keys[0][1:-1]])).true_count:
        return None
    _, ends, gathered = pieces.take(order.ravel()).buffers()
    ends = np.frombuffer(ends, np.int64, order.size + 1)[::step]
    if np.frombuffer(gathered, np.uint8, ends[-1]).min() < ord(" "):  # it would need an escape
        return None
    rows = _cut(ends, gathered).to_numpy(zero_copy_only=False).tolist()
    return Lines(rows, origin, range(first_line, first_line + count))


def _cell_bounds(text: np.ndarray, delimiter: int, width: int, has_quotes: bool) -> np.ndarray | None:
    """Where each cell starts and stops, in turn, or None unless every line has this many."""
    marks = (text == delimiter) | (text == _NEWLINE)
    gaps = np.flatnonzero(marks | (text == _QUOTE) if has_quotes else marks)
    if has_quotes:
        is_quote = text.take(gaps) == _QUOTE
        quotes, gaps = gaps.compress(is_quote), gaps.compress(~(is_quote | np.logical_xor.accumulate(is_quote)))
    line_ends = np.flatnonzero(text.take(gaps) == _NEWLINE)
    if len(text) - 1 not in gaps[-1:] or not np.array_equal(line_ends, np.arange(width - 1, len(gaps), width)):
        return None
    bounds = np.zeros(2 * len(gaps), np.int64)
    starts, stops = bounds[0::2], bounds[1::2]
    starts[1:], stops[:] = gaps[:-1] + 1, gaps
    stops[line_ends] -= text[gaps[line_ends] - 1] == _RETURN
    return bounds if not has_quotes or _unquote(text, quotes, starts, stops) else None


def _unquote(text: np.ndarray, quotes: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> bool:
    """Moves the bounds inside quotes, and turns each "" into \\". Returns False if a quote is out of place."""
    opening, closing = quotes[0::2], quotes[1::2]
    doubled = closing[:-1] + 1 == opening[1:]
    quoted = np.flatnonzero(text.take(starts) == _QUOTE)
    first, last = opening[np.append(True, ~doubled)], closing[np.append(~doubled, True)]
    if not (np.array_equal(starts[quoted], first) and np.array_equal(stops[quoted] - 1, last)):
        return False
    text[closing[:-1][doubled]] = _BACKSLASH
    starts[quoted], stops[quoted] = first + 1, last
    return True


def _cut(offsets: np.ndarray, data: pa.Buffer) -> pa.Array:
    buffers = [None, pa.py_buffer(np.ascontiguousarray(offsets, np.int64)), data]
    return pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers)
