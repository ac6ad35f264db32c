"""Uploads to S3 that are safe to repeat, and need no permission but s3:PutObject."""

import base64
import contextlib
import hashlib
from typing import Any
from urllib.parse import quote, urlencode

from ..errors import StoreError
from ..retry import retry
from ..settings import Settings
from ..threads import InFlight
from . import aws
from .parts import PARTS_AT_ONCE, part_size
from .store import Content

_without_conditions: set[str] = set()  # endpoints that answered If-None-Match with 501


def check(settings: Settings, own_credentials: bool) -> None:
    """Aborts an upload that never was. That changes nothing, and its refusal shows what is wrong."""
    try:
        client = aws.client("s3", settings.connection)
        client.abort_multipart_upload(Bucket=settings.bucket, Key="beam-s3sink", UploadId="none")
    except (StoreError, *aws.AWS_ERRORS) as error:
        code = aws.error_code(error)
        unusable = code in ("InvalidAccessKeyId", "SignatureDoesNotMatch") or not (code or aws.is_passing(error))
        if code == "NoSuchBucket" or (own_credentials and unusable):
            raise StoreError(f"cannot write to s3://{settings.bucket}: {aws.explain(error)}") from None


class Bucket:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._connection = settings, settings.connection
        self._client = aws.client("s3", self._connection)
        self._trailers = aws.uses_trailers(self._connection)

    def put(self, key: str, content: Content, size_hint: int, content_type: str, records: int = 0) -> int:
        def attempt() -> int:
            upload = _Upload(self, key, part_size(size_hint), self._attributes(content_type, records))
            try:
                content(upload.write)
                upload.finish()
            finally:
                upload.discard()
            return upload.size

        try:
            return retry(attempt, aws.must_restart, self._connection.retries, f"write {self._url(key)}")
        except aws.AWS_ERRORS as error:
            raise aws.failure(f"could not write {self._url(key)}", error) from None

    def get(self, key: str, offset: int, size: int) -> bytes:
        def read() -> bytes:
            answer = self._client.get_object(**self._address(key), Range=f"bytes={offset}-{offset + size - 1}")
            return bytes(answer["Body"].read())

        try:
            return aws.call(read, self._connection, f"read {self._url(key)}")
        except aws.AWS_ERRORS as error:
            raise aws.failure(f"could not read {self._url(key)}", error) from None

    def request(self, operation: str, key: str, **arguments: Any) -> Any:
        method = getattr(self._client, operation)
        doing = f"write {self._url(key)}"
        return aws.call(lambda: method(**self._address(key), **arguments), self._connection, doing)

    def publish(self, operation: str, key: str, **arguments: Any) -> bool:
        """Makes the request that creates the object. Returns False if it was there already."""
        endpoint = self._client.meta.endpoint_url
        conditional = self._connection.conditional_writes and endpoint not in _without_conditions
        try:
            self.request(operation, key, **arguments, **({"IfNoneMatch": "*"} if conditional else {}))
        except aws.AWS_ERRORS as error:
            # Key and content were fixed together, so an object under this key is this object.
            if aws.status(error) == 412:
                return False
            if aws.status(error) != 501 or not conditional:
                raise
            self.request(operation, key, **arguments)
            _without_conditions.add(endpoint)
        return True

    def abort(self, key: str, upload_id: str) -> None:
        with contextlib.suppress(*aws.AWS_ERRORS):  # the role may lack the permission
            self._client.abort_multipart_upload(**self._address(key), UploadId=upload_id)

    def body(self, data: bytes) -> dict[str, Any]:
        """The arguments that send bytes with a checksum."""
        if self._trailers:
            return {"Body": data, "ChecksumAlgorithm": "CRC32"}
        digest = hashlib.md5(data, usedforsecurity=False).digest()
        return {"Body": data, "ContentMD5": base64.b64encode(digest).decode()}

    def begin(self, key: str, attributes: dict[str, Any]) -> str:
        checksum = {"ChecksumAlgorithm": "CRC32"} if self._trailers else {}
        return str(self.request("create_multipart_upload", key, **attributes, **checksum)["UploadId"])

    def _url(self, key: str) -> str:
        return f"s3://{self._settings.bucket}/{key}"

    def _address(self, key: str) -> dict[str, str]:
        owner = self._settings.expected_bucket_owner
        return {
            "Bucket": self._settings.bucket,
            "Key": key,
            **({"ExpectedBucketOwner": owner} if owner else {}),
        }

    def _attributes(self, content_type: str, records: int) -> dict[str, Any]:
        settings = self._settings
        metadata = dict(settings.metadata or {})
        if settings.count_metadata_key:
            metadata[settings.count_metadata_key] = str(records)
        attributes = {
            "ContentType": content_type,
            "ServerSideEncryption": settings.algorithm,
            "SSEKMSKeyId": settings.key_id,
            "BucketKeyEnabled": settings.bucket_key,
            "StorageClass": settings.storage_class,
            "Tagging": urlencode(settings.tags or {}, quote_via=quote) or None,
            "Metadata": metadata or None,
            "ACL": settings.acl,
        }
        return {name: value for name, value in attributes.items() if value is not None}


class _Upload:
    """One attempt at an object: a single PUT, or equal parts once it outgrows one."""

    def __init__(self, bucket: Bucket, key: str, part_bytes: int, attributes: dict[str, Any]) -> None:
        self._bucket, self._key, self._part_bytes, self._attributes = bucket, key, part_bytes, attributes
        self._pieces: list[bytes | memoryview] = []
        self._sending: InFlight[dict[str, Any]] = InFlight(PARTS_AT_ONCE, PARTS_AT_ONCE)
        self._sent: list[dict[str, Any]] = []
        self._id, self._parts, self.size = "", 0, 0

    def write(self, data: bytes) -> None:
        self._pieces.append(bytes(data))
        self.size += len(data)
        while (beyond := self.size - (self._parts + 1) * self._part_bytes) > 0:
            last = memoryview(self._pieces.pop())
            self._pieces.append(last[: len(last) - beyond])
            self._send_part()
            self._pieces.append(last[len(last) - beyond :])

    def finish(self) -> None:
        if not self._id:
            body = self._bucket.body(self._take())
            self._bucket.publish("put_object", self._key, **self._attributes, **body)
            return
        self._send_part()
        parts = {"Parts": self._sent + self._sending.finish()}
        if self._bucket.publish("complete_multipart_upload", self._key, UploadId=self._id, MultipartUpload=parts):
            self._id = ""

    def discard(self) -> None:
        """Aborts the multipart upload, unless it became the object."""
        self._sending.close()
        if self._id:
            self._bucket.abort(self._key, self._id)

    def _take(self) -> bytes:
        pieces, self._pieces = self._pieces, []
        return b"".join(pieces)

    def _send_part(self) -> None:
        self._id = self._id or self._bucket.begin(self._key, self._attributes)
        self._parts += 1
        self._sent += self._sending.submit(self._put_part, self._parts, self._take(), weight=1)

    def _put_part(self, number: int, data: bytes) -> dict[str, Any]:
        body = self._bucket.body(data)
        answer = self._bucket.request("upload_part", self._key, UploadId=self._id, PartNumber=number, **body)
        names = ("ETag", "ChecksumCRC32") if "ChecksumAlgorithm" in body else ("ETag",)
        return {"PartNumber": number, **{name: answer[name] for name in names if name in answer}}
