"""A job of DSP's Collect service for the Amazon S3 connector."""

import re

from ..storage.connection import S3Connection
from . import syntax
from .node import Node
from .plan import Plan, Step

_BOOKKEEPING = ("name", "id", "tenant", "createUserID", "createdAt", "lastModifiedAt", "lastUpdateUserID")
_READING = ("filetype", "json")
_CRON_FIELD = r"[\w*][\w*,/-]*"


def read(text: str, file: str) -> Plan:
    # A whole curl command will do. Its lines are kept, so that messages point at the right one.
    if command := re.match(r"(\s*curl\b.*?\s(?:-d|--data|--data-raw) ')(.*)'\s*\Z", text, re.DOTALL):
        text = "\n" * command[1].count("\n") + command[2]
    job: Node = syntax.parse(text, file, "value")
    if list(job.children()) == ["data"]:  # as the service returns a job
        job = job["data"]
    job["connectorID"].required().choice("aws-s3")
    job.options(
        *("connectorID", "parameters", "schedule", "scheduled", "scalePolicy", "eventExtraFields"),
        *(_READING + _BOOKKEEPING),
    )
    if job["eventExtraFields"]:
        job["eventExtraFields"].fail("is not supported: no field is added to records")
    parameters = job["parameters"].options("sqs_queue_url", "aws_credential", *_READING)
    source = Step("ReadFromS3Queue", job, {"queue_url": parameters["sqs_queue_url"].queue_url(), "until_empty": True})
    plan = Plan(source)
    _reading(job, source, plan)
    _credentials(parameters["aws_credential"], source, plan)
    workers = job["scalePolicy"].options("static")["static"].options("workers")["workers"]
    if workers.number() == 0:
        workers.fail("must be 1 or more")
    source.set("workers", workers, workers.number())
    plan.note("counts readers on a cluster; a local run has one, which fetches several objects at a time", workers)
    plan.note("records are written as they are; --envelope wraps each in DSP's event")
    plan.note("every member of a zip file is read, and an unreadable object fails the run instead of being ignored")
    if schedule := job["schedule"].matching(f"{_CRON_FIELD}(?: +{_CRON_FIELD}){{4}}", "five crontab fields"):
        if job["scheduled"].flag() is False:
            plan.note("is false, so there is no crontab line", job["scheduled"])
        else:
            plan.schedule = schedule[0]
            plan.note("is left to cron, in the host's time zone; convert prints the line", job["schedule"])
    return plan


def _reading(job: Node, source: Step, plan: Plan) -> None:
    """A request has these options beside `parameters`, and the service's answer has them inside."""
    for name in _READING:
        if job[name] and job["parameters"][name]:
            job[name].fail("is given twice: here and in parameters")
    filetype, json = (job[name] or job["parameters"][name] for name in _READING)
    chosen = filetype.choice("auto", "json", "csv", "text", "plaintext")
    source.set("filetype", filetype, "text" if chosen == "plaintext" else chosen)
    field = json.options("field")["field"]
    if chosen == "json":
        source.set("json_field", field, field.text())
    else:
        plan.note("is dropped, as DSP ignores it unless filetype is json", field)
    if "json_field" not in source.arguments and chosen in (None, "auto", "json"):
        plan.note("a file of JSON lines gives a record for each line, not one for the file")


def _credentials(credential: Node, source: Step, plan: Plan) -> None:
    key = credential.options("access_key")["access_key"].options("aws_access_key_id", "aws_secret_access_key")
    if key:
        name, secret = (key[part].required().text() for part in ("aws_access_key_id", "aws_secret_access_key"))
        source.set("connection", key, S3Connection(access_key_id=name, secret_access_key=secret))
        plan.note("is used for reading only; the target is written with the usual AWS credentials", key)
