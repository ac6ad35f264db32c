"""ReadFromFiles: shares a fixed set of files and objects among workers."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import apache_beam as beam

from ..errors import SourceError
from ..options import create
from ..stages.base import report
from ..stages.runners import Runner
from ..stages.runs import tune_local_run
from ..storage.connection import S3Connection
from .files import find_files, read_files
from .settings import ReadSettings

_MOST_SHARES = 1000


class ReadFromFiles(beam.PTransform):
    """Reads the records of files, folders and globs, local or on S3, as the command does.

    Args:
        patterns: One or several. They are expanded when the pipeline is built.
        batched: Emit many records as one element, which WriteToS3 takes several times faster.
        connection: Where S3 is and who calls it.
        **settings: The fields of `beam_s3sink.sources.settings.ReadSettings`, listed in docs/reading.md.
    """

    def __init__(
        self,
        patterns: str | Sequence[str],
        batched: bool = False,
        connection: S3Connection | dict[str, Any] | None = None,
        **settings: Any,
    ) -> None:
        super().__init__()
        self._patterns = [patterns] if isinstance(patterns, str) else patterns
        self._settings, self._batched = create(ReadSettings, settings), batched
        self._connection = S3Connection.of(connection)

    def expand(self, begin: Any) -> Any:
        runner = Runner.of(begin.pipeline)
        tune_local_run(begin.pipeline, runner)
        connection = self._connection.with_beam_options(runner.options)
        files = find_files(self._patterns, connection)
        shares = min(len(files), (runner.options.get("direct_num_workers") or 1) if runner.local else _MOST_SHARES)
        groups = begin | "Files" >> beam.Create([files[share::shares] for share in range(shares)])
        batches = groups | "Read" >> beam.FlatMap(_read, self._settings, connection)
        return batches if self._batched else batches | "Records" >> beam.FlatMap(records_of)


def records_of(batch: Any) -> Any:
    if batch.unreadable:
        raise SourceError(batch.unreadable[0].reason)
    return batch.records


def _read(files: Any, settings: Any, connection: Any) -> Iterator[Any]:
    counts: Counter[str] = Counter()
    yield from read_files(files, settings, connection, counts)
    report(counts)
