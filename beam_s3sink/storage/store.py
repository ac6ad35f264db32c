"""What the stages need from a place that keeps objects."""

from collections.abc import Callable
from typing import Protocol

from ..chunks import Write
from ..settings import FOLDER, Settings

Content = Callable[[Write], object]
"""Writes an object's bytes. It may be called again, and then writes the same bytes."""


class Store(Protocol):
    def put(self, key: str, content: Content, size_hint: int, content_type: str, records: int = 0) -> int:
        """Makes an object appear whole, or not at all, and returns its size. Safe to repeat."""

    def get(self, key: str, offset: int, size: int) -> bytes:
        """Reads part of an object."""


def check_bucket(settings: Settings, own_credentials: bool) -> None:
    """Raises StoreError for what is sure to fail a stream's first write, which may be minutes away.

    Without `own_credentials`, workers may have others than this process, so only a missing bucket counts.
    """
    if not settings.bucket.startswith(FOLDER):
        from .s3 import check

        check(settings, own_credentials)


def open_store(settings: Settings) -> Store:
    if settings.bucket.startswith(FOLDER):
        from .folder import Folder

        return Folder(settings.bucket.removeprefix(FOLDER))
    from .s3 import Bucket

    return Bucket(settings)
