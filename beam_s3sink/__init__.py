"""An Apache Beam connector that lands streams of records in Amazon S3."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .errors import ConfigError, RecordError, S3SinkError, SourceError, StoreError
from .results import Rejected, WrittenObject
from .storage.connection import S3Connection

if TYPE_CHECKING:
    from .sink import WriteResult, WriteToS3
    from .sources.from_files import ReadFromFiles
    from .sources.from_queue import ReadFromS3Queue

__all__ = [
    "ConfigError",
    "ReadFromFiles",
    "ReadFromS3Queue",
    "RecordError",
    "Rejected",
    "S3Connection",
    "S3SinkError",
    "SourceError",
    "StoreError",
    "WriteResult",
    "WriteToS3",
    "WrittenObject",
]

# Beam takes a second to import, which `beam-s3sink --help` should not pay.
_NEED_BEAM = {
    "WriteToS3": ".sink",
    "WriteResult": ".sink",
    "ReadFromFiles": ".sources.from_files",
    "ReadFromS3Queue": ".sources.from_queue",
}


def __getattr__(name: str) -> Any:
    if name not in _NEED_BEAM:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_NEED_BEAM[name], __name__), name)
