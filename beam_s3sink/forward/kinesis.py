"""Amazon Kinesis Data Streams."""

import dataclasses
import hashlib
import re
from typing import Any, Self

from ..errors import BusyError, ConfigError, RecordError
from ..options import option
from ..policy import MIB, Policy
from ..retry import retry
from ..stages.runners import Runner
from ..storage import aws
from ..storage.connection import S3Connection
from .destination import Refusals, Sender
from .rows import Rows, is_constant
from .stage import Forward

_MOST_RECORDS, _MOST_BYTES, _LONGEST_KEY = 500, 10 * MIB, 256
_STREAM = re.compile(r"(arn:[^:]+:kinesis:[^:]+:\d{12}:stream/)?[\w.-]{1,128}", re.ASCII)


@dataclasses.dataclass(frozen=True)
class Kinesis(Sender):
    stream: str = ""
    body: Any = option("The data. Default: the whole record.")
    partition_key: Any = option("Default, and where it gives none: a hash of the data.")
    batch_size: int | str = option("Most bytes in a request, keys included, up to 10MB.", 5 * MIB)
    max_record_size: int | str = option("The stream's limit for a record with its key, up to 10MB.", MIB)
    connection: S3Connection = option("Where Kinesis is and who calls it.", S3Connection())

    def __post_init__(self) -> None:
        object.__setattr__(self, "connection", S3Connection.of(self.connection))
        super().__post_init__()
        self._read_size("batch_size", _MOST_BYTES)
        self._read_size("max_record_size", _MOST_BYTES)
        if not _STREAM.fullmatch(self.stream):
            raise ConfigError(f"stream must be the name or the ARN of one stream, not {self.stream!r}")
        if is_constant(self.partition_key) and len(str(self.partition_key)) > _LONGEST_KEY:
            raise ConfigError(f"partition_key may have {_LONGEST_KEY} characters at most")

    def on(self, runner: Runner) -> Self:
        # An address given for S3 is not that of Kinesis.
        options = runner.options | {"s3_endpoint_url": None}
        return dataclasses.replace(self, connection=self.connection.with_beam_options(options))

    def policy(self) -> Policy:
        return Policy(int(self.batch_size), _MOST_RECORDS, self.batch_millis / 1000)

    def encode(self, rows: Rows) -> list[Any]:
        pairs = zip(rows.data("body", self.body), rows.texts("partition_key", self.partition_key), strict=True)
        return rows.convert("Kinesis", self._entry, list(pairs))

    def sizes(self, items: list[Any]) -> list[int]:
        return list(map(_size, items))

    def send(self, items: list[Any]) -> Refusals:
        kinesis, left = aws.client("kinesis", self.connection), list(items)
        stream = {"StreamARN" if self.stream.startswith("arn:") else "StreamName": self.stream}

        def put_the_rest() -> None:
            answers = zip(left, kinesis.put_records(Records=left, **stream)["Records"], strict=True)
            failed = [(entry, answer["ErrorCode"]) for entry, answer in answers if answer.get("ErrorCode")]
            left[:] = [entry for entry, _ in failed]
            if failed:
                raise BusyError(f"Kinesis stream {self.stream} did not take {len(failed)} records: {failed[0][1]}")

        def is_passing(error: Exception) -> bool:
            return isinstance(error, BusyError) or aws.is_passing(error)

        try:
            retry(put_the_rest, is_passing, self.connection.retries, f"write to Kinesis stream {self.stream}")
        except aws.AWS_ERRORS as error:
            raise aws.failure(f"cannot write to Kinesis stream {self.stream}", error) from None
        return iter(())

    def _entry(self, pair: tuple[bytes | None, str | None]) -> dict[str, Any]:
        data, key = pair
        if data is None:
            raise RecordError("body is missing")
        entry = {"Data": data, "PartitionKey": key or hashlib.md5(data, usedforsecurity=False).hexdigest()}
        if len(entry["PartitionKey"]) > _LONGEST_KEY:
            raise RecordError(f"partition_key has over {_LONGEST_KEY} characters")
        if (size := _size(entry)) > int(self.max_record_size):
            raise RecordError(f"the record has {size:,} bytes, over max_record_size={self.max_record_size}")
        return entry


def _size(entry: dict[str, Any]) -> int:
    return len(entry["Data"]) + len(entry["PartitionKey"].encode(errors="surrogatepass"))


class WriteToKinesis(Forward):
    """Puts records on a Kinesis stream, at least once and in no set order.

    Args:
        stream: Its name or ARN.
        **settings: The fields of `Kinesis`, listed in docs/forwarding.md.
    """

    def __init__(self, stream: str, **settings: Any) -> None:
        super().__init__(Kinesis, {"stream": stream, **settings})
