"""A quicker way through regular CSV: to JSON lines, in Arrow. A property test holds it to the usual way."""

import contextlib
import json
import re
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ..lines import DECODING_ERRORS, Lines

_LONE_RETURN = re.compile(rb"\r(?!\n)")


def as_lines(text: str, names: Sequence[str], delimiter: str, origin: str, first_line: int) -> Lines | None:
    """The records of whole lines. None if any is blank, a header, of another width, or has a quote out of place."""
    count = text.count("\n")
    with contextlib.suppress(pa.ArrowException, *DECODING_ERRORS):
        data = text.encode()
        if _LONE_RETURN.search(data) or (b'"' in data and not _is_well_quoted(data, delimiter)):
            return None
        table = pyarrow.csv.read_csv(
            pa.py_buffer(data),
            pyarrow.csv.ReadOptions(column_names=names, block_size=len(data) + 1, use_threads=False),
            pyarrow.csv.ParseOptions(delimiter=delimiter),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
        firsts = pc.utf8_trim_whitespace(table.column(0))
        irregular = pc.any(pc.is_in(firsts, pa.array(["", names[0]]))).as_py()
        if irregular or len(table) != count or text[0] == "\ufeff" or text[-1] != "\n":
            return None
        pieces: list[str | pa.ChunkedArray] = []
        specials = [special for special in '\\"' if special in text]
        for name, cells in zip(names, table.columns, strict=True):
            for special in specials:
                cells = pc.replace_substring(cells, special, "\\" + special)
            pieces += [('",' if pieces else "{") + json.dumps(name, ensure_ascii=False) + ':"', cells]
        rows = pc.binary_join_element_wise(*pieces, '"}', "").cast(pa.binary()).to_numpy().tolist()
        # Lines refuses a control character, which would have needed an escape.
        return Lines(rows, b"\n".join([*rows, b""]), origin, range(first_line, first_line + count))
    return None


def _is_well_quoted(data: bytes, delimiter: str) -> bool:
    gap = f"\\x{ord(delimiter):02x}"
    cell = f'(?:"(?:[^"\\r\\n]|"")*"|[^"\\r\\n{gap}]*)'
    return bool(pc.match_substring_regex(pa.scalar(data), f"^(?:{cell}(?:{gap}|\\r?\\n))*$").as_py())
