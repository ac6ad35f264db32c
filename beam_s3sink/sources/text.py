"""From bytes to text, and from text to lines."""

import codecs
import contextlib
import functools
import re
from collections.abc import Generator, Iterator
from typing import Any

from ..errors import SourceError
from ..policy import MIB
from ..records import Batch
from ..results import Rejected
from ..threads import ahead
from . import BLOCK_BYTES, MAX_RECORD_CHARS

NOT_UTF8 = "the text is not UTF-8; give its encoding, such as cp1252"
TOO_LONG = f"is over the limit of {MAX_RECORD_CHARS // MIB} MiB"

_READ_BYTES = 4 * MIB  # in shorter calls, a thread that decompresses would mostly wait for the GIL
_UNDECODED = re.compile("[\udc80-\udcff]")


def text_blocks(stream: Any, encoding: str, live: bool) -> Generator[str, None, None]:
    """Yields text as it arrives. Bytes that are not UTF-8 are marked, so that only their line is lost."""
    utf8 = codecs.lookup(encoding).name in ("utf-8", "utf-8-sig")
    if utf8 and b"\0" in (head := stream.peek(64)[:64]):
        wide = head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        raise SourceError("the text is UTF-16; give the encoding utf-16" if wide else "it is not UTF-8 text")
    decoder = codecs.getincrementaldecoder("utf-8-sig" if utf8 else encoding)("surrogateescape" if utf8 else "strict")
    reads = iter(functools.partial(stream.read1, _READ_BYTES), b"")
    try:
        with contextlib.nullcontext(reads) if live else ahead(reads, 3) as arriving:
            for data in arriving:
                for start in range(0, len(data), BLOCK_BYTES):
                    yield decoder.decode(data[start : start + BLOCK_BYTES])
        yield decoder.decode(b"", final=True)
    except UnicodeError as error:
        raise SourceError(f"the text is not {encoding}: {getattr(error, 'reason', error)}") from None


def line_blocks(blocks: Iterator[str], ends: str = "\n") -> Iterator[str]:
    """Yields whole lines, many at a time. A line ends with one of `ends`, or with the text."""
    rest: list[str] = []
    waiting = 0
    for block in blocks:
        # A last \r may be half of \r\n.
        cut = max(block.rfind(end, 0, len(block) - (end == "\r")) for end in ends) + 1
        if cut:
            yield "".join([*rest, block[:cut]])
            rest, waiting = [], 0
        rest.append(block[cut:])
        waiting += len(rest[-1])
        if waiting > MAX_RECORD_CHARS:
            raise SourceError(f"a line {TOO_LONG}")
    if waiting:
        yield "".join(rest)


def is_damaged(text: str) -> bool:
    """Whether the text holds bytes that were not UTF-8."""
    if text.isascii():
        return False
    try:
        text.encode()
    except UnicodeEncodeError:
        return True
    return False


def unreadable(text: str, origin: str, line: int, problem: str) -> Rejected:
    """A line that gave no record. It is kept as bytes if it is not text."""
    kept = text.encode(errors="surrogateescape") if _UNDECODED.search(text) else text
    return Rejected(kept, f"{origin}, line {line}: {problem}")


def read_text(blocks: Iterator[str], origin: str) -> Iterator[Batch]:
    """Each line that is not blank is a record: the line itself."""
    first = 1
    for block in line_blocks(blocks):
        lines = (block.replace("\r\n", "\n") if "\r" in block else block).removesuffix("\n").split("\n")
        numbers = range(first, first + len(lines))
        first = numbers.stop
        if all(map(str.strip, lines)) and not is_damaged(block):
            yield Batch(lines, origin, numbers)
            continue
        numbered = [(number, line) for number, line in zip(numbers, lines, strict=True) if line.strip()]
        good = [(number, line) for number, line in numbered if not is_damaged(line)]
        bad = [unreadable(line, origin, number, NOT_UTF8) for number, line in numbered if is_damaged(line)]
        yield Batch([line for _, line in good], origin, [number for number, _ in good], bad)
