"""How to reach AWS. Only these values are pickled; clients are made on the worker."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from ..errors import ConfigError
from ..options import check_types, create, option

DEFAULT_RETRIES = 20


@dataclasses.dataclass(frozen=True)
class S3Connection:
    """Where S3 is and who calls it. What is left unset follows the AWS default chain on each worker."""

    region: str | None = option("AWS region.")
    endpoint_url: str | None = option("Address of an S3-compatible store.")
    profile: str | None = option("Named profile in the workers' AWS configuration.")
    role_arn: str | None = option("Role to assume. It is refreshed before it expires.")
    external_id: str | None = option("External id for the role.", secret=True)
    sts_headers: Mapping[str, str] | None = option("Headers added to the AssumeRole call.", secret=True)
    max_retries: int | None = option(f"Retries of a request. The default of {DEFAULT_RETRIES} lasts 2 minutes.")
    verify: bool | str | None = option("Path of a CA bundle, or false to trust any certificate.")
    conditional_writes: bool = option("Send If-None-Match, so that no upload replaces an object.", True)
    trailing_checksums: bool | None = option("Send CRC32 trailers, not Content-MD5. Default: only to AWS.")
    access_key_id: str | None = option("Fixed key. It travels in the job graph.", secret=True, flag=False)
    secret_access_key: str | None = option("The fixed key's secret.", secret=True, flag=False)
    session_token: str | None = option("The fixed key's session token.", secret=True, flag=False)

    def __post_init__(self) -> None:
        check_types(self)
        if self.endpoint_url:
            url = urlsplit(self.endpoint_url)
            if url.scheme not in ("http", "https") or not url.netloc or "@" in url.netloc:
                raise ConfigError("endpoint_url must look like https://host:port, with no user or password")
        if self.role_arn and not re.fullmatch(r"arn:[^:]+:iam:[^:]*:[^:]*:role/.+", self.role_arn):
            raise ConfigError("role_arn must look like arn:aws:iam::123456789012:role/name")
        for name in ("external_id", "sts_headers"):
            if getattr(self, name) and not self.role_arn:
                raise ConfigError(f"{name} has no effect without role_arn")
        if bool(self.access_key_id) != bool(self.secret_access_key):
            raise ConfigError("give both access_key_id and secret_access_key, or neither")
        if self.access_key_id and self.profile:
            raise ConfigError("give a profile or a fixed key, not both")
        if self.session_token and not self.access_key_id:
            raise ConfigError("session_token has no effect without access_key_id")

    @classmethod
    def of(cls, given: "S3Connection | Mapping[str, Any] | None") -> "S3Connection":
        return given if isinstance(given, S3Connection) else create(cls, given or {})

    @property
    def retries(self) -> int:
        return DEFAULT_RETRIES if self.max_retries is None else self.max_retries

    def with_beam_options(self, options: Mapping[str, Any]) -> "S3Connection":
        """Fills what is unset here from Beam's `--s3_*` pipeline options."""
        found = {"region": options.get("s3_region_name"), "endpoint_url": options.get("s3_endpoint_url")}
        if (verify := options.get("s3_verify")) is not None:
            found["verify"] = {"false": False, "true": True}.get(str(verify).lower(), verify)
        if not self.access_key_id and not self.profile:
            for name in ("access_key_id", "secret_access_key", "session_token"):
                found[name] = options.get(f"s3_{name}")
        unset: dict[str, Any] = {name: value for name, value in found.items() if getattr(self, name) in (None, "")}
        return dataclasses.replace(self, **unset)
