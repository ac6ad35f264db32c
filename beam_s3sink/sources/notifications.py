"""Which objects an SQS message announces."""

import json
from typing import Any
from urllib.parse import unquote_plus

from .objects import ObjectName


def announced(body: str) -> list[ObjectName] | None:
    """The new objects in a notification, which may be none. None if it is not a notification."""
    try:
        return [name for name in _names(json.loads(body)) if not name.key.endswith("/")]
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None


def _names(message: Any) -> list[ObjectName]:
    if isinstance(message.get("Message"), str):  # inside SNS
        return _names(json.loads(message["Message"]))
    if message.get("Event") == "s3:TestEvent":
        return []
    if message.get("source") == "aws.s3":  # EventBridge, whose documents do not say whether keys are encoded
        if message["detail-type"] != "Object Created":
            return []
        detail = message["detail"]
        raw = detail["object"]["key"]
        decoded = unquote_plus(raw)
        version = detail["object"].get("version-id")
        return [_name(detail["bucket"]["name"], decoded, version, raw if raw != decoded else None)]
    created = [r["s3"] for r in message["Records"] if r["eventName"].removeprefix("s3:").startswith("ObjectCreated")]
    return [
        _name(s3["bucket"]["name"], unquote_plus(s3["object"]["key"]), s3["object"].get("versionId"), None)
        for s3 in created
    ]


def _name(bucket: Any, key: str, version: Any, other_key: str | None) -> ObjectName:
    if not isinstance(bucket, str) or not bucket or not key:
        raise ValueError("no bucket or key")
    return ObjectName(bucket, key, str(version) if version not in (None, "", "null") else None, other_key)
