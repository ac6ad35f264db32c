"""What the stages need from a format."""

import zlib
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from ..chunks import Chunk, Load, Write
from ..errors import S3SinkError
from ..lines import Lines
from ..policy import MAX_HELD_BYTES, MIB
from ..records import Faults
from ..settings import Settings
from ..template.fields import Path
from ..template.prefix import Column

if TYPE_CHECKING:
    import pyarrow as pa

BUFFER_BYTES = 64 * MIB
TOO_LARGE = f"the record is over the limit of {MAX_HELD_BYTES // MIB} MiB"


class Job(NamedTuple):
    """The work of making chunks, which runs in a thread. It returns each with its prefix."""

    run: Callable[[Counter[str]], list[tuple[str, Chunk]]]
    size: int


class QuickWay(NamedTuple):
    """A way to take in a batch of JSON lines whole."""

    prepare: Callable[[], Any]  # runs in a thread. Its result is false if any line needs a closer look
    paths: frozenset[Path]  # the fields that `add` needs decoded
    add: Callable[[Any, Column, list[str]], bool]  # given that result and the prefixes, it takes all lines or none


class Buffer(ABC):
    """Checks and encodes records, and gathers them by prefix until they make chunks."""

    taken_in = 0  # encoded bytes so far

    @abstractmethod
    def add(self, records: list[Any], prefixes: list[str]) -> Faults:
        """Takes in the good records, and returns the faults of the rest."""

    @abstractmethod
    def add_table(self, table: "pa.StructArray", prefixes: list[str]) -> Faults:
        """The same for the rows of an Arrow table."""

    @abstractmethod
    def quick_way(self, lines: Lines) -> QuickWay | None:
        """How these lines may be taken in without becoming dicts, if there is a way."""

    @abstractmethod
    def jobs(self, everything: bool) -> Iterator[Job]:
        """Hands over what is large enough for a chunk or must go to stay in the cap; or everything."""


class Format(ABC):
    extension: str
    content_type = "application/octet-stream"

    def __init__(self, settings: Settings, schema: object = None) -> None:
        self.settings = settings
        details = repr((settings.key_name, settings.delimiter, schema))
        self.layout = f"{settings.format}/{settings.compression or 'none'}/{zlib.crc32(details.encode()):08x}"

    @abstractmethod
    def buffer(self, counts: Counter[str]) -> Buffer: ...

    @abstractmethod
    def write(self, chunks: Sequence[Chunk], load: Load, write: Write) -> None:
        """Writes the object that holds these chunks: the same bytes each time."""

    def writer_bytes(self, chunks: Sequence[Chunk]) -> int:
        """The memory that `write` needs."""
        return 0

    def check(self, chunks: Sequence[Chunk]) -> None:
        """Refuses chunks from saved state that other settings made, which would spoil the object."""
        for chunk in chunks:
            if chunk.layout != self.layout:
                raise S3SinkError(
                    f"saved state holds records as {chunk.layout}, but the job now writes {self.layout}; "
                    "restore it with the same format, compression and schema"
                )
