"""The arguments of WriteToS3, checked once. The command and the YAML provider derive from them."""

import dataclasses
import math
import re
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, tzinfo
from typing import Any
from zoneinfo import ZoneInfo

from .errors import ConfigError
from .options import check_types, option
from .policy import MIB, Policy
from .storage.connection import S3Connection
from .template.parse import parse_template
from .template.patterns import TimePattern
from .template.prefix import Prefix

FOLDER = "file://"
MAX_OBJECT_MB = 5 * 2**20
BARRIERS = ("auto", "none", "reshuffle", "checkpoint", "stable_input")

_TEXT_LEVELS = {"gzip": 9, "zstd": 22}
# The compressions of each format, with their highest level.
COMPRESSIONS: dict[str, dict[str, int]] = {
    **dict.fromkeys(("json", "json_array", "text", "csv"), _TEXT_LEVELS),
    "parquet": {**_TEXT_LEVELS, "snappy": 0},
    "avro": {"deflate": 9, "snappy": 0, "zstd": 22},
}
_ONLY_FOR = {
    "schema": ("csv", "parquet", "avro"),
    "row_group_mb": ("parquet",),
    "key_name": ("json_array",),
    "delimiter": ("csv",),
    "raw_cells": ("csv",),
    "extension": ("json", "json_array", "text", "csv"),
}
_ONLY_FOR_S3 = (
    *("algorithm", "key_id", "bucket_key", "storage_class", "tags", "metadata", "count_metadata_key"),
    *("acl", "expected_bucket_owner"),
)
_ALGORITHMS = {
    **dict.fromkeys(("aes-256", "aes256", "sse-s3"), "AES256"),
    **dict.fromkeys(("kms", "aws:kms", "sse-kms"), "aws:kms"),
    **dict.fromkeys(("dsse-kms", "aws:kms:dsse"), "aws:kms:dsse"),
}
_ACLS = (
    *("private", "public-read", "public-read-write", "authenticated-read", "aws-exec-read"),
    *("bucket-owner-read", "bucket-owner-full-control"),
)
_STORAGE_CLASSES = (
    *("STANDARD", "REDUCED_REDUNDANCY", "STANDARD_IA", "ONEZONE_IA", "INTELLIGENT_TIERING"),
    *("GLACIER", "GLACIER_IR", "DEEP_ARCHIVE", "EXPRESS_ONEZONE", "OUTPOSTS", "SNOW"),
)


@dataclasses.dataclass(frozen=True)
class Settings:
    """Everything that WriteToS3 takes. `0` and `""` select the default."""

    bucket: str
    prefix: str | Callable[[Any], str] = ""
    format: str = option("json (lines), json_array, text, csv, parquet or avro.", "json")
    compression: str | None = option("gzip or zstd. Parquet: also snappy. Avro: deflate, snappy or zstd.")
    compression_level: int | None = option("The default makes gzip objects as small as gzip -6 does.")
    size_mb: float = option("Most stored MiB in an object. An aim for Parquet and inferred Avro.", 64)
    max_records: int | None = option("Most records in an object.")
    rollover_secs: float | None = option("Most time an object stays open: 300, or a checkpoint for Parquet.")
    inactivity_secs: float = option("Most time an open object waits for its next record.", 60)
    timestamp_field: str | None = option("The field whose time the prefix shows. Default: arrival time.")
    timestamp_format: str | None = option("Java pattern of that field, where its spelling is ambiguous.")
    use_element_timestamp: bool = option("Show Beam's element time in the prefix.", False, flag=False)
    timezone: str | None = option("Zone of the time in the prefix, such as Europe/Paris. Default: UTC.")
    schema: Any = option("Avro schema or pyarrow.Schema; for CSV, column names. Default: inferred.")
    include_keys: Sequence[str] | None = option("Write only these top-level fields.")
    exclude_keys: Sequence[str] | None = option("Leave out these top-level fields.")
    row_group_mb: float = option("Uncompressed MiB in a Parquet row group, 1 to 512.", 128)
    key_name: str = option("The key of the array in a json_array object.", "events")
    delimiter: str = option("The character between CSV cells.", ",")
    raw_cells: bool = option("Leave CSV cells as they are, even those a spreadsheet would run.", False)
    extension: str | None = option("Ending of a text format's names, before .gz or .zst, such as ndjson.")
    allow_dropping_events: bool = option("Reject records that cannot be written, and go on.", False)
    rejected_prefix: str | None = option("Go on, and keep rejected records under this prefix.")
    max_nesting: int = option("Levels allowed inside a field, up to 100.", 64)
    algorithm: str | None = option("AES-256, KMS or DSSE-KMS. Default: the bucket's own encryption.")
    key_id: str | None = option("The KMS key.")
    bucket_key: bool | None = option("Use an S3 Bucket Key with KMS. Default: as the bucket says.")
    storage_class: str | None = option("Storage class, such as STANDARD_IA.")
    tags: Mapping[str, str] | None = option("Tags of each object.")
    metadata: Mapping[str, str] | None = option("User metadata of each object.")
    count_metadata_key: str | None = option("Metadata key that holds each object's number of records.")
    acl: str | None = option("Canned ACL, such as bucket-owner-full-control.")
    expected_bucket_owner: str | None = option("The account that must own the bucket.")
    connection: S3Connection = option("Where S3 is and who calls it.", S3Connection(), flag=False)
    num_shards: int = option("Open objects per prefix, for a prefix too busy for one worker.", 1)
    barrier: str = option("auto, none, reshuffle, checkpoint or stable_input.", "auto")
    staging_location: str | None = option("Where chunks wait. A cluster needs it for size_mb above 64.")

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self)[2:]:
            value = getattr(self, field.name)
            if type(value) in (int, float, str) and not value:
                self._set(field.name, field.default)
        if isinstance(self.connection, Mapping):
            self._set("connection", S3Connection.of(self.connection))
        check_types(self)
        self._check_target()
        self._check_format()
        self._check_limits()
        self._check_time()
        self._check_objects()
        self._choose("barrier", BARRIERS)

    @property
    def rejects(self) -> bool:
        """Whether a record that cannot be written is set aside. If not, it fails the job."""
        return self.allow_dropping_events or bool(self.rejected_prefix)

    @property
    def closes_at_checkpoints(self) -> bool:
        return self.format == "parquet" and not self.rollover_secs

    def template(self) -> Prefix:
        text = self.prefix if isinstance(self.prefix, str) else ""
        return Prefix(text, self.timestamp_field, self.timestamp_format, self._zone())

    def policy(self, checkpoint_secs: float | None = None) -> Policy:
        age, reason = self.rollover_secs or 300, "rollover"
        if self.closes_at_checkpoints:
            age, reason = checkpoint_secs or 60, "checkpoint"
        max_bytes = max(1, round(self.size_mb * MIB))
        return Policy(max_bytes, self.max_records or math.inf, age, self.inactivity_secs, reason)

    def for_rejected(self) -> "Settings":
        """The settings of the objects that keep rejected records: JSON lines, stored like the rest."""
        same = (
            *_ONLY_FOR_S3,
            "connection",
            "barrier",
            "staging_location",
            "rollover_secs",
            "inactivity_secs",
        )
        values = {name: getattr(self, name) for name in same}
        return Settings(self.bucket, self.rejected_prefix or "", max_nesting=100, **values)

    def given(self) -> dict[str, Any]:
        """The settings that differ from their defaults."""
        fields = dataclasses.fields(self)
        values = {field.name: getattr(self, field.name) for field in fields}
        return {f.name: values[f.name] for f in fields if not _same(values[f.name], f.default)}

    def _set(self, name: str, value: Any) -> None:
        object.__setattr__(self, name, value)

    def _choose(self, name: str, choices: Sequence[str], context: str = "") -> None:
        if (value := getattr(self, name)) is not None:
            found = [choice for choice in choices if choice.lower() == value.strip().lower()]
            if not found:
                raise ConfigError(f"{name} must be one of {', '.join(choices)}{context}, not {value!r}")
            self._set(name, found[0])

    def _check_target(self) -> None:
        bucket, prefix = split_target(self.bucket)
        if prefix and self.prefix:
            raise ConfigError("the prefix is given twice: put it in the s3:// address or in prefix")
        self._set("bucket", bucket)
        self._set("prefix", prefix or self.prefix)
        if bucket.startswith(FOLDER):
            for name in set(_ONLY_FOR_S3) & set(self.given()):
                raise ConfigError(f"{name} has no effect on a local folder; leave it out")
        if (self.staging_location or "").startswith("s3://"):
            split_target(self.staging_location or "")
        elif "://" in (self.staging_location or "").removeprefix(FOLDER):
            raise ConfigError("staging_location must be s3://bucket/prefix or a folder that all workers share")
        if self.rejected_prefix:
            if "://" in self.rejected_prefix:
                raise ConfigError("rejected_prefix is a prefix in the same bucket; leave out the s3://bucket/")
            if isinstance(self.prefix, str) and self.rejected_prefix.strip("/") == self.prefix.strip("/"):
                raise ConfigError("rejected_prefix must differ from prefix, or queries would read both")
            Prefix(self.rejected_prefix)

    def _check_format(self) -> None:
        self._choose("format", list(COMPRESSIONS))
        levels = COMPRESSIONS[self.format]
        aliases = {"none": None, "zstandard": "zstd", "gzip": "deflate" if self.format == "avro" else "gzip"}
        self._set("compression", aliases.get((self.compression or "none").lower(), self.compression))
        self._choose("compression", [*levels, "none"], f" for {self.format}")
        highest = levels.get(self.compression or "", 0)
        if self.compression_level and self.compression_level > highest:
            allowed = f"must be from 1 to {highest}" if highest else "has no effect"
            raise ConfigError(f"compression_level {allowed} with compression={self.compression or 'none'}")
        for name in set(_ONLY_FOR) & set(self.given()):
            if self.format not in _ONLY_FOR[name]:
                raise ConfigError(f"{name} has no effect on {self.format}; it is for {', '.join(_ONLY_FOR[name])}")
        chosen = [name for name in ("include_keys", "exclude_keys") if getattr(self, name)]
        if len(chosen) + (self.schema is not None) > 1:
            raise ConfigError("give only one of include_keys, exclude_keys and schema")
        if len(self.delimiter) != 1 or not self.delimiter.isascii() or self.delimiter in '"\r\n':
            raise ConfigError("delimiter must be one ASCII character, and not a quote or a line end")
        if self.extension and not re.fullmatch("[A-Za-z0-9]{1,16}", self.extension):
            raise ConfigError("extension must be up to 16 letters or digits, with no dot")

    def _check_limits(self) -> None:
        ranges = {"size_mb": (0, MAX_OBJECT_MB), "row_group_mb": (1, 512), "max_nesting": (1, 100)}
        ranges |= dict.fromkeys(("rollover_secs", "inactivity_secs"), (0, 366 * 86400))
        for name, (low, high) in ranges.items():
            if not low <= (getattr(self, name) or 0) <= high:
                raise ConfigError(f"{name} must be from {low} to {high}, not {getattr(self, name)}")

    def _check_time(self) -> None:
        if self.timestamp_field and self.use_element_timestamp:
            raise ConfigError("give timestamp_field or use_element_timestamp, not both")
        if self.timestamp_format and not self.timestamp_field:
            raise ConfigError("timestamp_format has no effect without timestamp_field")
        self.template()
        parts = parse_template(self.prefix) if isinstance(self.prefix, str) else []
        if not any(isinstance(part, TimePattern) for part in parts):
            for name in ("timestamp_field", "use_element_timestamp", "timezone"):
                if getattr(self, name) and (name != "timezone" or self._zone() is not UTC):
                    raise ConfigError(f"{name} has no effect unless the prefix has a #{{datetime:yyyy-MM-dd}}")

    def _zone(self) -> tzinfo:
        if not self.timezone or self.timezone.upper() in ("UTC", "Z"):
            return UTC
        try:
            if self.timezone in ("localtime", "posixrules"):  # these differ from host to host
                raise KeyError(self.timezone)
            return ZoneInfo(self.timezone)
        except (KeyError, ValueError, OSError):
            raise ConfigError(f"timezone {self.timezone!r} is unknown; use a name such as Asia/Tokyo") from None

    def _check_objects(self) -> None:
        if self.algorithm:
            if self.algorithm.lower() not in _ALGORITHMS:
                raise ConfigError(f"algorithm must be AES-256, KMS or DSSE-KMS, not {self.algorithm!r}")
            self._set("algorithm", _ALGORITHMS[self.algorithm.lower()])
        if self.key_id and "kms" not in (self.algorithm or ""):
            raise ConfigError("key_id has no effect unless algorithm is KMS or DSSE-KMS")
        if self.bucket_key is not None and self.algorithm != "aws:kms":
            raise ConfigError("bucket_key has no effect unless algorithm is KMS")
        self._choose("storage_class", _STORAGE_CLASSES)
        self._choose("acl", _ACLS)
        if self.expected_bucket_owner and not re.fullmatch("[0-9]{12}", self.expected_bucket_owner):
            raise ConfigError("expected_bucket_owner must be an account id of 12 digits")
        tags = self.tags or {}
        if len(tags) > 10 or any(not 0 < len(key) <= 128 or len(value) > 256 for key, value in tags.items()):
            raise ConfigError("tags: S3 takes 10 at most, with keys of 1 to 128 characters and values up to 256")
        if not re.fullmatch(r"[\w +=.:/@-]*", "".join([*tags, *tags.values()])):
            raise ConfigError("tags: S3 takes only letters, digits, spaces and + - = . _ : / @")
        metadata = {
            **(self.metadata or {}),
            **({self.count_metadata_key: "0" * 12} if self.count_metadata_key else {}),
        }
        for key, value in metadata.items():
            if not re.fullmatch(r"[\w.-]+", key, re.ASCII) or not re.fullmatch("[ -~]*", value):
                raise ConfigError(f"metadata {key!r} travels as a header: use printable ASCII, and no space in keys")
        if sum(len(key) + len(value) for key, value in metadata.items()) > 2048:
            raise ConfigError("metadata: S3 takes 2 KiB at most")


def split_target(target: str) -> tuple[str, str]:
    """Splits `s3://bucket/prefix`, a bare bucket, or `file:///folder/prefix` where the template starts."""
    if target.startswith(FOLDER):
        literal = re.split(r"[#$%]\{", target, maxsplit=1)[0]
        cut = len(target) if literal == target else max(literal.rfind("/"), len(FOLDER) + 1)
        return target[:cut], target[cut:].lstrip("/")
    bucket, _, prefix = target.removeprefix("s3://").partition("/")
    if not re.fullmatch(r"[\w.-]{1,255}", bucket, re.ASCII) or (prefix and not target.startswith("s3://")):
        raise ConfigError(f"bucket {target!r} must be a literal name, or s3://bucket/prefix")
    return bucket, prefix


def _same(value: Any, default: Any) -> bool:
    return value is default or (default is not None and value == default)
