"""Data Prepper's `s3` sink, with the bucket as a name or, as it once was, a mapping."""

from ..policy import MIB
from .node import Node
from .plan import Plan, Step

_OPTIONS = (
    *("aws", "max_retries", "bucket", "object_key", "threshold", "aggregate_threshold", "codec", "compression"),
    *("include_keys", "exclude_keys", "server_side_encryption", "bucket_owners", "default_bucket_owner"),
    *("object_metadata", "predefined_object_metadata", "buffer_type", "client"),
)
_FORMATS = {"ndjson": "json", "json": "json_array", "newline": "text"} | {f: f for f in ("csv", "avro", "parquet")}
_ALGORITHMS = {"s3": "AES-256", "kms": "KMS", "kms_dsse": "DSSE-KMS"}
_NUMBER = r"(\d{1,9}(?:\.\d{1,9})?)"
_DURATION = f"P(?:{_NUMBER}D)?(?:T(?:{_NUMBER}H)?(?:{_NUMBER}M)?(?:{_NUMBER}S)?)?|{_NUMBER} ?s|{_NUMBER} ?ms"
_UNIT_SECS = (86400, 3600, 60, 1, 1, 0.001)


def translate(sink: Node, plan: Plan) -> Step:
    step = Step("WriteToS3", sink.options(*_OPTIONS))
    _target(sink, step, plan)
    for name in ("include_keys", "exclude_keys"):
        keys = sink[name].items()
        for key in keys:
            key.required().matching("[^/]+", "top-level names, with no /")
        step.set(name, sink[name], [key.text() for key in keys])
    _codec(sink["codec"].only(*_FORMATS), step, plan)
    _compression(sink["compression"], step, plan)
    _threshold(sink["threshold"], step, plan)
    _encryption(sink["server_side_encryption"], step)
    _owner(sink, step)
    older = sink["predefined_object_metadata"].options("number_of_objects")["number_of_objects"]
    count = sink["object_metadata"].options("number_of_events_key")["number_of_events_key"]
    if older and count:
        older.fail("cannot be combined with object_metadata")
    step.set("count_metadata_key", count or older, (count or older).text())
    sink["buffer_type"].choice("in_memory", "local_file", "multipart")
    sink["aggregate_threshold"].options("maximum_size", "flush_capacity_ratio")
    sink["client"].options("max_connections", "acquire_timeout")
    for name in ("buffer_type", "aggregate_threshold", "client"):
        plan.note("is unnecessary: the sink caps its own memory and connections, and uploads in parts", sink[name])
    plan.note("objects are named part-<uuid>-<n>, not events-<time>-<uuid>")
    plan.note("a record that cannot be written fails the job; --rejected-prefix keeps it and goes on")
    return step


def _target(sink: Node, step: Step, plan: Plan) -> None:
    bucket, key = sink["bucket"].required(), sink["object_key"]
    if isinstance(bucket.value, dict):
        if key and bucket["object_key"]:
            key.fail("is given twice: here and in bucket")
        bucket, key = bucket.options("name", "object_key")["name"].required(), key or bucket["object_key"]
    name = bucket.matching(r"(?:s3://)?([\w.-]+)/?", "the literal name of a bucket, with no ${...}")
    step.set("bucket", bucket, name and name[1])
    prefix = key.options("path_prefix")["path_prefix"]
    text = prefix.text() or ""
    if "#{" in text:
        prefix.fail("holds #{, which Data Prepper kept as text but which would start a placeholder here")
    step.set("prefix", prefix, text)
    if "${" in text:
        plan.note("shows unknown for a missing field, not nothing, and escapes a / in a value", prefix)
    if "%{" in text:
        plan.note("shows each record's arrival time, not that of the object's first record", prefix)


def _codec(codec: Node, step: Step, plan: Plan) -> None:
    step.set("format", codec, _FORMATS[codec.name])
    if codec.name == "ndjson":
        extension = codec.options("extension")["extension"]
        step.set("extension", extension, extension.choice("ndjson", "jsonl") or "ndjson")
    elif codec.name == "json":
        step.set("key_name", codec["key_name"], codec.options("key_name")["key_name"].text())
    elif codec.name == "csv":
        step.set("delimiter", codec["delimiter"], codec.options("delimiter", "header")["delimiter"].text())
        step.set("schema", codec["header"], [name.required().text() for name in codec["header"].items()])
        plan.note("CSV cells follow the header and are not JSON; one that a spreadsheet would run gets a leading '")
    elif codec.name == "newline":
        codec.options("include_empty_objects")["include_empty_objects"].choice("false")
        for name in {"include_keys", "exclude_keys"} & step.origins.keys():
            step.origins[name].fail("has no effect with the newline codec, which writes the message field")
        step.set("include_keys", codec, ["message"])
        plan.note("with the newline codec, a record without a one-line message cannot be written")
    else:
        schema = codec.options("schema", "auto_schema")["schema"]
        if bool(schema) == bool(codec["auto_schema"].flag()):
            codec.fail("needs either schema or auto_schema: true")
        step.set("schema", schema, schema.text())
        if not schema:
            plan.note("looks at every record of an object, so one with a new field is kept", codec["auto_schema"])


def _compression(option: Node, step: Step, plan: Plan) -> None:
    compression = option.choice("none", "gzip", "snappy")
    if compression not in (None, "none"):
        step.set("compression", option, compression)
        if step.arguments["format"] == "avro":
            plan.note("is applied inside the Avro file, so names end in .avro and any Avro reader opens them", option)


def _threshold(threshold: Node, step: Step, plan: Plan) -> None:
    threshold.options("event_count", "maximum_size", "event_collect_timeout")
    step.set("max_records", threshold["event_count"], threshold["event_count"].number() or None)
    size = threshold["maximum_size"]
    step.set("size_mb", size, _tidy((size.byte_count() or 50 * MIB) / MIB))
    plan.note("is a limit on stored bytes: an object closes before it passes it, not after", size)
    if step.arguments["size_mb"] > 64:
        plan.note("is above 64mb, so a cluster needs --staging-location", size)
    timeout = threshold["event_collect_timeout"]
    if found := timeout.matching(_DURATION, "a duration such as 15s, 1500ms or PT15M"):
        seconds = sum(float(amount or 0) * unit for amount, unit in zip(found.groups(), _UNIT_SECS, strict=True))
        if not seconds:
            timeout.fail("must be more than zero")
        # Data Prepper has no idle limit. One as long as the age limit never comes first.
        for name in ("rollover_secs", "inactivity_secs"):
            step.set(name, timeout, _tidy(seconds))


def _encryption(encryption: Node, step: Step) -> None:
    if encryption.options("type", "kms_key_id", "bucket_key_enabled"):
        kind = encryption["type"].choice(*_ALGORITHMS) or "s3"
        step.set("algorithm", encryption["type"], _ALGORITHMS[kind])
        step.set("key_id", encryption["kms_key_id"], encryption["kms_key_id"].text())
        enabled = encryption["bucket_key_enabled"]
        step.set("bucket_key", enabled, enabled.flag() is not False if kind == "kms" else enabled.flag() or None)


def _owner(sink: Node, step: Step) -> None:
    owners = sink["bucket_owners"]
    owner = owners[step.arguments["bucket"]] or sink["default_bucket_owner"]
    if owners and not owner:  # Data Prepper then expects the role's own account
        role = sink["aws"]["sts_role_arn"].matching(r"arn:[^:]+:iam::(\d{12}):.+", "the ARN of a role")
        if not role:
            owners.fail("does not list this bucket; add it, or give default_bucket_owner")
        step.set("expected_bucket_owner", owners, role[1])
    step.set("expected_bucket_owner", owner, owner.text())


def _tidy(number: float) -> float:
    return int(number) if number == int(number) else number
