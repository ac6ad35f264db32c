"""CSV with a header in every object. Values are spelled as in JSON, and containers are JSON text."""

import json
import re
from collections import Counter
from typing import Any

import msgspec

from ..chunks import Chunk
from ..columns import EMPTY_COLUMN, MAX_COLUMNS, RECORD_COLUMN
from ..errors import ConfigError
from ..jsontext import encode_records
from ..records import Faults
from ..settings import Settings
from .rows import Columns, RowFormat

_ROW = re.compile(rb'((?:[^"\n]++|"[^"]*+")*+)\n')
_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_NUMBER = re.compile(r"[+-](\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_DECODER = msgspec.json.Decoder(float_hook=msgspec.Raw)  # numbers keep their digits


class Csv(RowFormat):
    """Rows wait as JSON lines, and become cells once a chunk's columns are known."""

    extension, content_type = ".csv", "text/csv; charset=utf-8"

    def __init__(self, settings: Settings) -> None:
        self._given = _column_names(settings.schema)
        super().__init__(settings, self._given)
        self._delimiter = settings.delimiter
        delimiter = re.escape(settings.delimiter)
        # A spreadsheet may split on another separator than ours, so those are quoted as well.
        self._needs_quotes = re.compile(f'[{delimiter}",;\t\r\n]')
        self._needs_care = re.compile(f'[{delimiter}",;\t\r\n]|\0[\0\\s=+\\-@\uff1d\uff0b\uff0d\uff20]')
        self._cells = re.compile(f'((?:[^"{delimiter}]++|"[^"]*+")*+){delimiter}'.encode())

    def encode(self, records: list[Any], counts: Counter[str]) -> tuple[list[bytes], Faults]:
        if self._given:
            names = set(self._given)
            if extra := sum(len(record.keys() - names) for record in records if type(record) is dict):
                counts["fields_left_out"] += extra
                records = [{key: r[key] for key in names & r.keys()} if type(r) is dict else r for r in records]
        return encode_records(records, self.settings.max_nesting, counts)

    def arrange(self, raw: bytes, counts: Counter[str]) -> tuple[bytes, Columns]:
        records = _DECODER.decode_lines(raw)
        columns = self._given or tuple(sorted(set().union(*records)))
        if len(columns) > MAX_COLUMNS and not self._given:
            records, columns = [{RECORD_COLUMN: record} for record in records], (RECORD_COLUMN,)
        cells = [self._column([record.get(name) for record in records], counts) for name in columns]
        rows = list(map(self._delimiter.join, zip(*cells, strict=True))) if cells else [""] * len(records)
        if len(columns) < 2:  # readers skip an empty line
            rows = [row or '""' for row in rows]
        return ("\n".join(rows) + "\n").encode(), columns

    def split(self, raw: bytes, chunk: Chunk, columns: Columns) -> list[bytes]:
        rows: list[bytes] = _ROW.findall(raw)
        if chunk.columns == columns:
            return rows
        delimiter = self._delimiter.encode()
        places = {name: place for place, name in enumerate(chunk.columns)}
        order = [places.get(name, -1) for name in columns]
        found = (self._cells.findall(row + delimiter * 2) for row in rows)  # with an empty cell at -1
        return [delimiter.join([cells[place] for place in order]) or b'""' for cells in found]

    def header(self, columns: Columns) -> bytes:
        return (self._delimiter.join(self._column(list(columns or [EMPTY_COLUMN]), Counter())) + "\n").encode()

    def _column(self, values: list[Any], counts: Counter[str]) -> list[str]:
        kinds = set(map(type, values))
        if kinds == {str} and not self._needs_care.search("\0" + "\0".join(values) + "\0"):
            return values
        if kinds <= {int, msgspec.Raw} and self._delimiter not in "0123456789+-.eE":
            return msgspec.json.encode(values).decode()[1:-1].split(",")
        return [self._cell(value, counts) for value in values]

    def _cell(self, value: Any, counts: Counter[str]) -> str:
        if value is None:
            return ""
        if type(value) is not str:
            value = msgspec.json.encode(value).decode()
        elif _FORMULA.match(value) and not self.settings.raw_cells and not _NUMBER.fullmatch(value):
            counts["cells_guarded"] += 1
            value = "'" + value
        return '"' + value.replace('"', '""') + '"' if not value or self._needs_quotes.search(value) else value


def _column_names(schema: Any) -> Columns:
    if schema is None:
        return ()
    if isinstance(schema, str):
        try:
            schema = json.loads(schema)
        except ValueError:
            schema = [name.strip() for name in schema.split(",")]
    if not isinstance(schema, list | tuple) or not schema or not all(isinstance(n, str) for n in schema):
        raise ConfigError('schema for CSV must be a list of column names, such as ["id", "name"]')
    if len(set(schema)) < len(schema):
        raise ConfigError("schema names a column twice")
    return tuple(schema)
