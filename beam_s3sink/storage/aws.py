"""AWS clients: one for each connection in a process, with our own retries."""

import os
import threading
from collections.abc import Callable
from typing import Any, TypeVar

import botocore.session
from botocore import credentials, exceptions
from botocore.config import Config

from ..errors import BusyError, StoreError
from ..retry import retry
from .connection import S3Connection

Result = TypeVar("Result")

AWS_ERRORS = (exceptions.ClientError, exceptions.BotoCoreError)
_PASSING_ERRORS = (
    exceptions.ConnectionError,
    exceptions.HTTPClientError,
    exceptions.IncompleteReadError,
    exceptions.CredentialRetrievalError,
    botocore.parsers.ResponseParserError,
)
_PASSING_CODES = {
    *("RequestTimeout", "BadDigest", "IncompleteBody", "XAmzContentSHA256Mismatch", "OperationAborted"),
    *("SlowDown", "ProvisionedThroughputExceededException", "LimitExceededException", "InternalError"),
}
_HINTS = {
    "NoSuchBucket": "the bucket does not exist",
    "InvalidAccessKeyId": "the access key is not known there",
    "SignatureDoesNotMatch": "the secret key is wrong",
}

_clients: dict[Any, Any] = {}
_lock = threading.Lock()


def client(service: str, connection: S3Connection, endpoint: str | None = None) -> Any:
    """The process's client for a connection. Runners set up a DoFn far more often than one is needed."""
    environment = sorted(item for item in os.environ.items() if item[0].startswith("AWS_"))
    key = (service, endpoint, os.getpid(), repr(vars(connection)), repr(environment))
    with _lock:
        if key not in _clients:
            try:
                _clients[key] = _create(service, connection, endpoint)
            except (*AWS_ERRORS, ValueError) as error:
                raise failure(f"cannot connect to {service}", error) from None
        return _clients[key]


def call(request: Callable[[], Result], connection: S3Connection, doing: str) -> Result:
    """Makes a request, again after passing faults. botocore's own retries have a budget that an outage drains."""
    return retry(request, is_passing, connection.retries, doing)


def is_passing(error: Exception) -> bool:
    if isinstance(error, exceptions.ClientError):
        code = error_code(error)
        return status(error) in (408, 429, 500, 502, 503, 504) or code in _PASSING_CODES or "Throttl" in code
    return isinstance(error, _PASSING_ERRORS) and "CERTIFICATE_VERIFY_FAILED" not in str(error)


def must_restart(error: Exception) -> bool:
    """NoSuchUpload may mean completed or aborted. Without read permission, only uploading again tells."""
    return status(error) == 409 or error_code(error) == "NoSuchUpload"


def error_code(error: Exception) -> str:
    return str((getattr(error, "response", None) or {}).get("Error", {}).get("Code", ""))


def status(error: Exception) -> int:
    return int((getattr(error, "response", None) or {}).get("ResponseMetadata", {}).get("HTTPStatusCode", 0))


def failure(doing: str, error: Exception) -> StoreError:
    """Our error for a request that was given up."""
    return (BusyError if is_passing(error) or must_restart(error) else StoreError)(f"{doing}: {explain(error)}")


def explain(error: Exception) -> str:
    """The cause of a failed request, in one line."""
    if isinstance(error, exceptions.NoCredentialsError):
        return "no AWS credentials found; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or name a profile"
    if isinstance(error, exceptions.ClientError):
        code = error_code(error)
        return f"{_HINTS.get(code) or error.response['Error'].get('Message')} ({code} on {error.operation_name})"
    return " ".join(str(error).split())


def uses_trailers(connection: S3Connection) -> bool:
    """Some S3-compatible stores save a checksum trailer as content, so only AWS gets one by default."""
    if connection.trailing_checksums is not None:
        return connection.trailing_checksums
    return ".amazonaws.com" in client("s3", connection).meta.endpoint_url


def _create(service: str, connection: S3Connection, endpoint: str | None) -> Any:
    session = botocore.session.Session(profile=connection.profile or None)
    if connection.access_key_id:
        session.set_credentials(connection.access_key_id, connection.secret_access_key, connection.session_token)
    region = connection.region or os.environ.get("AWS_REGION") or session.get_config_variable("region")
    place = {
        "region_name": region,
        "endpoint_url": connection.endpoint_url or None,
        "verify": connection.verify,
    }
    if connection.role_arn:
        session = _assume_role(session, connection, dict(place))
    config = Config(
        retries={"mode": "standard", "total_max_attempts": 1},
        max_pool_connections=64,
        connect_timeout=10,
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
    )
    if endpoint:
        place |= {"endpoint_url": endpoint, "region_name": region or "us-east-1"}
    return session.create_client(service, config=config, **place)


def _assume_role(source: Any, connection: S3Connection, place: dict[str, Any]) -> Any:
    """A session whose credentials come from the role, and are fetched again before they expire."""

    def add_headers(request: Any, **_: Any) -> None:
        for name, value in (connection.sts_headers or {}).items():
            request.headers[name] = value

    def create_sts(service: str, **keys: Any) -> Any:
        # An S3-compatible store answers STS calls itself, unless STS has an address of its own.
        own = os.environ.get("AWS_ENDPOINT_URL_STS") or ".amazonaws.com" in (place["endpoint_url"] or "")
        sts = source.create_client(service, **keys, **(place | {"endpoint_url": None} if own else place))
        sts.meta.events.register("before-sign.sts.AssumeRole", add_headers)
        return sts

    if source.get_credentials() is None:
        raise exceptions.NoCredentialsError
    # botocore refreshes 15 minutes before expiry, so a shorter session would be fetched for every request.
    arguments = {"RoleSessionName": "beam-s3sink", "DurationSeconds": 3600}
    if connection.external_id:
        arguments["ExternalId"] = connection.external_id
    fetcher = credentials.AssumeRoleCredentialFetcher(
        create_sts, source.get_credentials(), connection.role_arn, extra_args=arguments
    )

    class Provider(credentials.CredentialProvider):
        def load(self) -> Any:
            return credentials.DeferredRefreshableCredentials(fetcher.fetch_credentials, "assume-role")

    session = botocore.session.Session(profile=connection.profile or None)
    session.register_component("credential_provider", credentials.CredentialResolver([Provider()]))
    return session
