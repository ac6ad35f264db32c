"""From one file or object to batches of records."""

import contextlib
import dataclasses
import json
import logging
import re
from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from datetime import UTC, datetime
from itertools import repeat
from typing import Any

import msgspec

from ..errors import SourceError
from ..lines import Lines
from ..records import Batch
from ..results import Rejected
from .csv import read_csv
from .json import JsonReader
from .settings import ReadSettings
from .text import read_text, text_blocks
from .unpack import DAMAGE, members

_LOG = logging.getLogger(__name__)
_BY_CONTENT_TYPE = {
    **dict.fromkeys(("application/json", "application/x-ndjson", "application/jsonl", "text/json"), "json"),
    **dict.fromkeys(("text/csv", "text/tab-separated-values"), "csv"),
    "text/plain": "text",
}
_BY_EXTENSION = {
    **dict.fromkeys(("json", "jsonl", "ndjson"), "json"),
    **dict.fromkeys(("csv", "tsv"), "csv"),
    "parquet": "parquet",
    "avro": "avro",
}
_LAYERS = re.compile(r"(?:\.(?:gz|gzip|zst|zstd|zip|bz2|xz)|[.-][\d-]+)+$")
_RAW = msgspec.json.Encoder(decimal_format="number")


@dataclasses.dataclass
class Opened:
    """A file or object that is ready to be read."""

    name: str
    stream: Any  # buffered bytes
    content_type: str = ""
    facts: dict[str, Any] = dataclasses.field(default_factory=dict)  # for the envelope
    live: bool = False  # a read may wait for ever, so none is made before it is needed


def read_batches(opened: Opened, settings: ReadSettings, counts: Counter[str]) -> Iterator[Batch]:
    """Yields the records of every file inside. Raises SourceError, naming it, where one cannot be read on."""
    origin = opened.name
    try:
        with opened.stream:
            for member, stream in members(opened.stream):
                origin = f"{opened.name} ({member})" if member else opened.name
                filetype = _filetype(opened, member, stream.peek(4)[:4], settings)
                without_array = counts["documents_without_array"]
                with contextlib.closing(_parse(stream, origin, filetype, settings, opened.live, counts)) as batches:
                    for batch in batches:
                        if len(batch) or batch.unreadable:
                            yield _dress(batch, opened, filetype, settings)
                if counts["documents_without_array"] > without_array:
                    _LOG.warning("%s: a JSON document has no array under %r", origin, settings.json_field)
    except SourceError as error:
        raise type(error)(f"{origin}{', ' if str(error).startswith('line ') else ': '}{error}") from None
    except DAMAGE as error:
        cause = "it is cut off" if isinstance(error, EOFError) else getattr(error, "strerror", None) or error
        raise SourceError(f"{origin}: {cause}") from None


def _filetype(opened: Opened, member: str, head: bytes, settings: ReadSettings) -> str:
    if not head:
        return "text"
    if settings.filetype != "auto":
        return settings.filetype
    if head in (b"PAR1", b"Obj\x01"):
        return "parquet" if head == b"PAR1" else "avro"
    if settings.json_field or settings.replay:
        return "json"
    if settings.input_delimiter:
        return "csv"
    declared = _BY_CONTENT_TYPE.get(opened.content_type.partition(";")[0].strip().lower())
    extension = _LAYERS.sub("", (member or opened.name).lower()).rpartition(".")[2]
    return declared or _BY_EXTENSION.get(extension, "text")


def _parse(
    stream: Any, origin: str, filetype: str, settings: ReadSettings, live: bool, counts: Counter[str]
) -> Generator[Batch, None, None]:
    if filetype in ("parquet", "avro"):
        from .typed import read_avro, read_parquet

        yield from read_avro(stream, origin) if filetype == "avro" else read_parquet(stream, origin, counts)
        return
    with contextlib.closing(text_blocks(stream, settings.encoding, live)) as blocks:
        if filetype == "json":
            yield from JsonReader(blocks, origin, settings.json_field, counts)
        elif filetype == "csv":
            yield from read_csv(blocks, origin, settings.input_delimiter)
        else:
            yield from read_text(blocks, origin)


def _dress(batch: Batch, opened: Opened, filetype: str, settings: ReadSettings) -> Batch:
    if settings.replay:
        batch = _unwrapped(batch)
    if settings.envelope:
        event = {
            "_time": datetime.now(UTC).isoformat(timespec="milliseconds"),
            "source": opened.name,
            "sourcetype": f"aws:s3:{'plaintext' if filetype == 'text' else filetype}",
            "host": "beam-s3sink",
            "index": "main",
            **opened.facts,
            "line": None,
            "_raw": None,
        }
        if isinstance(batch, Lines):
            texts: Iterable[str] = map(bytes.decode, batch.rows)
        else:
            texts = batch.records if filetype == "text" else map(_as_raw, batch.records)
        events = list(map(dict.copy, repeat(event, len(batch))))
        for made, text, line in zip(events, texts, batch.lines or repeat(None), strict=False):
            made["_raw"], made["line"] = text, line
        return Batch(events, batch.origin, batch.lines, batch.unreadable)
    if filetype == "text":
        batch.records = [{"message": line} for line in batch.records]
    return batch


def _as_raw(record: Any) -> str:
    try:
        return _RAW.encode(record).decode()
    except UnicodeEncodeError:  # half of a surrogate pair, which only an escape can spell
        return json.dumps(record, default=str)


def _unwrapped(batch: Batch) -> Batch:
    kept = [(at, line["record"]) for at, line in enumerate(batch.records) if _holds_record(line)]
    lost = [
        Rejected(line, f"{batch.locate(at)}it holds no record to replay")
        for at, line in enumerate(batch.records)
        if not _holds_record(line)
    ]
    lines = [batch.lines[at] for at, _ in kept]
    return Batch([record for _, record in kept], batch.origin, lines, [*batch.unreadable, *lost])


def _holds_record(line: Any) -> bool:
    return type(line) is dict and "record" in line
