"""Reading objects from S3, as a stream that picks up where a broken connection left it."""

import fnmatch
import io
import re
from collections.abc import Iterator
from typing import Any, NamedTuple
from urllib.parse import quote

from ..errors import SourceError, UnreachableError
from ..policy import MIB
from ..settings import split_target
from ..storage import aws
from ..storage.connection import S3Connection
from . import BLOCK_BYTES
from .parse import Opened

_HEAD_BYTES, _FETCH_BYTES = 2 * MIB, 4 * MIB


class ObjectName(NamedTuple):
    bucket: str
    key: str
    version: str | None = None
    other_key: str | None = None  # another reading of the key, to try if the first is missing

    def __str__(self) -> str:
        return f"s3://{self.bucket}/{self.key}"


class VanishedError(SourceError):
    """The object is not there, and trying again will not help."""


def open_object(name: ObjectName, connection: S3Connection, account: str = "") -> Opened:
    """Fetches the start of an object, which for a small one is all of it."""
    try:
        stream = _ObjectStream(name, connection)
    except VanishedError as error:
        if name.other_key:
            return open_object(ObjectName(name.bucket, name.other_key, name.version), connection, account)
        raise VanishedError(f"{name}: {error}") from None
    except SourceError as error:
        raise type(error)(f"{name}: {error}") from None
    answer = stream.answer
    facts = {
        "source": f"{aws.client('s3', connection).meta.endpoint_url}/{name.bucket}/{quote(name.key)}",
        "etag": answer.get("ETag", "").strip('"'),
        "lastModified": int(answer["LastModified"].timestamp()) if "LastModified" in answer else None,
        "accountID": account,
        "bucket": name.bucket,
        "key": name.key,
    }
    return Opened(str(name), io.BufferedReader(stream, BLOCK_BYTES), answer.get("ContentType", ""), facts)


def list_objects(pattern: str, connection: S3Connection) -> Iterator[ObjectName]:
    """The objects that `s3://bucket/glob` names: those that match, or one key, or all under a folder."""
    bucket, glob = split_target(pattern)
    literal = re.split(r"[*?[]", glob, maxsplit=1)[0]
    client = aws.client("s3", connection)
    page: dict[str, Any] = {"NextContinuationToken": ""}
    while "NextContinuationToken" in page:
        token = {"ContinuationToken": page["NextContinuationToken"]} if page["NextContinuationToken"] else {}
        try:
            arguments = {"Bucket": bucket, "Prefix": literal, **token}
            page = aws.call(lambda: client.list_objects_v2(**arguments), connection, f"list {pattern}")  # noqa: B023
        except aws.AWS_ERRORS as error:
            if glob and literal == glob and aws.error_code(error) == "AccessDenied":
                yield ObjectName(bucket, glob)  # reading one key needs no permission to list
                return
            raise SourceError(f"{pattern}: {aws.explain(error)}") from None
        for entry in page.get("Contents", []):
            key = entry["Key"]
            if not key.endswith("/") and (key == glob or _matches(key.split("/"), glob.rstrip("/").split("/"))):
                yield ObjectName(bucket, key)


def _matches(key: list[str], glob: list[str]) -> bool:
    """`*` stays within a segment and `**` spans any number. A folder that matches brings all under it."""
    if not glob or glob == [""]:
        return True
    if glob[0] == "**":
        return any(_matches(key[skip:], glob[1:]) for skip in range(len(key)))
    return bool(key) and fnmatch.fnmatchcase(key[0], glob[0]) and _matches(key[1:], glob[1:])


class _ObjectStream(io.RawIOBase):
    def __init__(self, name: ObjectName, connection: S3Connection) -> None:
        self._name, self._connection, self._client = name, connection, aws.client("s3", connection)
        self._body: Any = None
        self._position = 0
        self.answer: dict[str, Any] = {}
        self._fetched = io.BytesIO(self._read(_HEAD_BYTES))
        # The rest may be wanted much later, and S3 drops idle connections.
        self._hang_up()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not (count := self._fetched.readinto(buffer)) and self._position < self.answer["ContentLength"]:
            self._fetched = io.BytesIO(self._read(_FETCH_BYTES))
            count = self._fetched.readinto(buffer)
        return count

    def close(self) -> None:
        self._hang_up()
        super().close()

    def _hang_up(self) -> None:
        if self._body:
            self._body.close()
        self._body = None

    def _read(self, size: int) -> bytes:
        try:
            return aws.call(lambda: self._attempt(size), self._connection, f"read {self._name}")
        except aws.AWS_ERRORS as error:
            code = aws.error_code(error)
            if code in ("NoSuchKey", "NoSuchVersion"):
                raise VanishedError("the object no longer exists") from None
            if code == "PreconditionFailed":
                raise UnreachableError("the object was replaced while it was being read") from None
            raise (UnreachableError if aws.is_passing(error) else SourceError)(aws.explain(error)) from None

    def _attempt(self, size: int) -> bytes:
        body, self._body = self._body, None
        if not body:
            name = self._name
            request = {
                "Bucket": name.bucket,
                "Key": name.key,
                **({"VersionId": name.version} if name.version else {}),
            }
            if self._position:
                request |= {"Range": f"bytes={self._position}-", "IfMatch": self.answer["ETag"]}
            answer = self._client.get_object(**request)
            self.answer, body = self.answer if self._position else answer, answer["Body"]
        data: bytes = body.read(size)
        self._body, self._position = body, self._position + len(data)
        return data
