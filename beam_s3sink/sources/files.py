"""Reading a fixed set of local files and S3 objects."""

import glob
import os
from collections import Counter
from collections.abc import Iterator, Sequence

from ..errors import SourceError
from ..records import Batch
from ..storage.connection import S3Connection
from ..threads import ordered_map
from . import BLOCK_BYTES
from .objects import ObjectName, list_objects, open_object
from .parse import Opened, read_batches
from .settings import ReadSettings

File = str | ObjectName


def find_files(patterns: Sequence[str], connection: S3Connection) -> list[File]:
    """Expands globs and folders. Each file is listed once, and a pattern that finds none is an error."""
    files: dict[File, File] = {}
    for pattern in patterns:
        found: list[File] = [*(list_objects(pattern, connection) if pattern.startswith("s3://") else _local(pattern))]
        if not found:
            raise SourceError(f"{pattern}: no such file or object")
        for file in found:
            files.setdefault(os.path.realpath(file) if isinstance(file, str) else file, file)
    return list(files.values())


def read_files(
    files: Sequence[File], settings: ReadSettings, connection: S3Connection, counts: Counter[str]
) -> Iterator[Batch]:
    """Reads in order, with the next few objects already being fetched."""

    def open_file(file: File) -> Opened:
        if isinstance(file, ObjectName):
            return open_object(file, connection)
        try:
            facts = {"lastModified": int(os.stat(file).st_mtime)}
            return Opened(file, open(file, "rb", BLOCK_BYTES), facts=facts, live=not os.path.isfile(file))
        except OSError as error:
            raise SourceError(f"{file}: {error.strerror}") from None

    for opened in ordered_map(open_file, files, 8):
        yield from read_batches(opened, settings, counts)


def _local(pattern: str) -> Iterator[str]:
    for path in [pattern] if os.path.exists(pattern) else sorted(glob.glob(pattern, recursive=True)):
        if os.path.isdir(path):
            inside = sorted(glob.glob(os.path.join(glob.escape(path), "**"), recursive=True))
            yield from filter(os.path.isfile, inside)
        else:
            yield path
