"""A Data Prepper pipeline: its `s3` sinks, and an `s3` source that SQS feeds."""

import dataclasses

from ..storage.connection import S3Connection
from . import data_prepper_sink, yaml_nodes
from .node import Node
from .plan import Plan, Step

_UNNECESSARY = "is unnecessary: the runner and the source manage this themselves"
_SOURCE_TUNING = ("acknowledgments", "buffer_timeout", "records_to_accumulate")
_SQS_TUNING = (
    *("maximum_messages", "visibility_timeout", "wait_time", "poll_delay"),
    *("visibility_duplication_protection", "visibility_duplicate_protection_timeout"),
)


def read(text: str, file: str) -> Plan:
    root = yaml_nodes.parse(text, file)
    root["version"].choice("2", "2.0")
    pipelines = [node for name, node in root.children().items() if name != "version"]
    if not pipelines:
        root.fail("holds no pipeline")
    if len(pipelines) > 1:
        pipelines[1].fail(f"is not supported beside {pipelines[0].name}: a file holds one pipeline and nothing else")
    pipeline, plan = pipelines[0], Plan()
    if processors := pipeline["processor"].items():
        names = (child.name for processor in processors[:20] for child in processor.children().values())
        pipeline["processor"].fail(f"cannot be run ({', '.join(names)}): only an s3 source and s3 sinks can")
    pipeline.options("source", "sink", "workers", "delay", "buffer", "processor")
    pipeline["buffer"].options("bounded_blocking")
    for name in ("workers", "delay", "buffer"):
        plan.note(_UNNECESSARY, pipeline[name])
    if pipeline["source"]:
        plan.source = _source(pipeline["source"].only("s3"), plan)
    for item in pipeline["sink"].required().items():
        sink = item.only("s3")
        step = data_prepper_sink.translate(sink, plan)
        _connect(step, sink["aws"], sink["max_retries"])
        plan.sinks.append(step)
    return plan


def _connect(step: Step, aws: Node, retries: Node) -> None:
    aws.options("region", "sts_role_arn", "sts_external_id", "sts_header_overrides")
    found, headers = Step("S3Connection", aws), aws["sts_header_overrides"]
    for ours, theirs in (("region", "region"), ("role_arn", "sts_role_arn"), ("external_id", "sts_external_id")):
        found.set(ours, aws[theirs], aws[theirs].text())
    found.set("sts_headers", headers, headers.texts())
    found.set("max_retries", retries, retries.number())
    with found.located():
        step.set("connection", aws, S3Connection(**found.arguments) if found.arguments else None)


def _source(source: Node, plan: Plan) -> Step:
    source.options(
        *("notification_type", "notification_source", "sqs", "codec", "compression", "aws", "workers", "on_error"),
        *("disable_bucket_ownership_validation", *_SOURCE_TUNING),
    )
    source["notification_type"].choice("sqs")
    source["notification_source"].choice("s3", "eventbridge")
    source["compression"].choice("none", "gzip", "automatic")
    source["on_error"].choice("retain_messages")
    sqs = source["sqs"].options("queue_url", *_SQS_TUNING)
    step = Step("ReadFromS3Queue", source, {"queue_url": sqs["queue_url"].queue_url()})
    _source_codec(source["codec"].only("newline", "ndjson", "json", "csv", "parquet", "avro"), step)
    step.set("workers", source["workers"], source["workers"].number() or None)
    _connect(step, source["aws"], dataclasses.replace(source, value=None))
    for option in [*(source[name] for name in _SOURCE_TUNING), *(sqs[name] for name in _SQS_TUNING)]:
        plan.note(_UNNECESSARY, option)
    plan.note("is unnecessary for reading: it is found from each object's first bytes", source["compression"])
    if source["disable_bucket_ownership_validation"].flag() is False:
        source["disable_bucket_ownership_validation"].fail("must be true: the source does not check owners")
    plan.note("the source adds no s3 field to records, and does not check who owns the buckets it reads")
    return step


def _source_codec(codec: Node, step: Step) -> None:
    step.set("filetype", codec, {"newline": "text", "ndjson": "json"}.get(codec.name, codec.name))
    if codec.name == "json":
        if not codec.options("key_name")["key_name"]:
            codec.fail("needs key_name, the top-level array that holds the records, such as Records")
        step.set("json_field", codec["key_name"], codec["key_name"].text())
    elif codec.name == "csv":
        codec.options("delimiter", "detect_header", "quote_character")
        codec["detect_header"].choice("true")
        codec["quote_character"].choice('"')
        step.set("input_delimiter", codec["delimiter"], codec["delimiter"].text() or ",")
    else:
        codec.options()
