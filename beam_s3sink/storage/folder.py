"""A local folder in place of a bucket."""

import os
import uuid
from pathlib import Path

from ..errors import BusyError, StoreError
from .store import Content


class Folder:
    def __init__(self, root: str) -> None:
        self._root = Path(root)

    def put(self, key: str, content: Content, size_hint: int, content_type: str, records: int = 0) -> int:
        path = self._root / key
        partial = path.with_name(f".{uuid.uuid4().hex}.partial")  # query engines skip dot files
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                with partial.open("xb") as file:
                    content(file.write)
                    file.flush()
                    os.fsync(file.fileno())
                    size = file.tell()
                partial.replace(path)
            finally:
                partial.unlink(missing_ok=True)
        except OSError as error:
            raise _failure(f"could not write {path}", error) from error
        return size

    def get(self, key: str, offset: int, size: int) -> bytes:
        try:
            with (self._root / key).open("rb") as file:
                file.seek(offset)
                return file.read(size)
        except OSError as error:
            raise _failure(f"could not read {self._root / key}", error) from error


def _failure(doing: str, error: OSError) -> StoreError:
    refused = isinstance(error, PermissionError | NotADirectoryError | FileExistsError)
    return (StoreError if refused else BusyError)(f"{doing}: {error.strerror}")
