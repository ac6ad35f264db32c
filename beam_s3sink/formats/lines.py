"""JSON lines, a JSON array, and lines of text."""

from collections import Counter
from typing import Any

from ..errors import RecordError
from ..jsontext import encode_plain, encode_records
from ..records import Faults, sift
from .rows import Columns, RowFormat


class JsonLines(RowFormat):
    extension, content_type = ".json", "application/x-ndjson"
    rows_are_json = True

    def encode(self, records: list[Any], counts: Counter[str]) -> tuple[list[bytes], Faults]:
        return encode_records(records, self.settings.max_nesting, counts)


class JsonArray(JsonLines):
    content_type = "application/json"
    separator, terminator, footer = b",\n", b"", b"\n]}\n"

    def header(self, columns: Columns) -> bytes:
        return b"{" + encode_plain(self.settings.key_name) + b":[\n"


class Text(RowFormat):
    extension, content_type = ".txt", "text/plain; charset=utf-8"

    def encode(self, records: list[Any], counts: Counter[str]) -> tuple[list[bytes], Faults]:
        try:
            rows = "\n".join(records).encode().split(b"\n")
            if len(rows) == len(records):
                return rows, {}
        except (TypeError, UnicodeEncodeError):
            pass
        return sift(_line, records)


def _line(record: Any) -> bytes:
    value = next(iter(record.values())) if type(record) is dict and len(record) == 1 else record
    if not isinstance(value, str | bytes):
        raise RecordError("a text record must be str, bytes, or one field of those; choose it with include_keys")
    try:
        line = (value.encode() if isinstance(value, str) else value).removesuffix(b"\n")
    except UnicodeEncodeError:
        raise RecordError("text holds half of a surrogate pair, which is not Unicode") from None
    if b"\n" in line:
        raise RecordError('text holds a line break, so it would read back as two records; use format="json"')
    return line
