"""DSP's sinks other than S3. Their addresses and secrets come from the environment."""

import dataclasses
import re
from collections.abc import Callable
from typing import Any

from .node import Node
from .plan import Plan, Step

_CONNECTIONS = {
    "WriteToSplunkHec": "SPLUNK_HEC_URL and SPLUNK_HEC_TOKEN",
    "WriteToSignalFx": "SIGNALFX_URL and SIGNALFX_TOKEN",
    "WriteToKinesis": "the usual AWS variables",
    "WriteToKafka": "KAFKA_BOOTSTRAP_SERVERS",
    "WriteToEventHubs": "EVENT_HUBS_CONNECTION_STRING",
}
_HEC_FLAGS = {"hec-token-validation": "check_token", "hec-enable-ack": "ack", "hec-gzip-compression": "gzip"}
_HEC_ASYNC = {"async-max-retries": "max_retries", "async-capacity": "max_in_flight", "async-timeout-ms": "timeout_secs"}
_NUMBER = re.compile(r"(-?\d{1,19})L?|(-?\d{1,19}(?:\.\d+)?(?:E-?\d{1,2})?)[FD]?", re.IGNORECASE | re.ASCII)


def _indexes(call: Node, plan: Plan) -> Step:
    step = _hec(call, plan, "index", "default_index")
    step.set("batch_size", call["batch_size"], call["batch_size"].text())
    step.set("batch_millis", call["batch_millis"], call["batch_millis"].number() or None)
    return step


def _hec(call: Node, plan: Plan, *expressions: str) -> Step:
    step = _start("WriteToSplunkHec", call, plan, *expressions)
    parameters = call["parameters"].options(*_HEC_FLAGS, "async", *_HEC_ASYNC)
    for theirs, ours in _HEC_FLAGS.items():
        step.set(ours, parameters[theirs], parameters[theirs].flag())
    plan.note("is unnecessary: several requests run at once, and each is waited for", parameters["async"])
    concurrent = parameters["async"].flag()
    for theirs, ours in _HEC_ASYNC.items():
        if not concurrent:
            plan.note("is dropped, as DSP ignores it unless async is true", parameters[theirs])
        elif (number := parameters[theirs].number()) is not None:
            step.set(ours, parameters[theirs], number / 1000 if ours == "timeout_secs" else number)
    return step


def _write_index(call: Node, plan: Plan) -> Step:
    if call["module"]:
        call["module"].fail('must be ""')
    step = _start("WriteToSplunkHec", call, plan)
    step.set("index", call["dataset"], _expression(call["dataset"]) or "main")
    return step


def _kafka(call: Node, plan: Plan) -> Step:
    step, properties = _start("WriteToKafka", call, plan, "key", "value"), call["producer_properties"]
    step.set("topic", call["topic"], call["topic"].required().text())
    step.set("producer_config", properties, properties.texts())
    return step


def _kinesis(call: Node, plan: Plan) -> Step:
    step = _start("WriteToKinesis", call, plan, "body", "partition_key")
    step.set("stream", call["stream_name"], call["stream_name"].required().text())
    return step


def _signalfx(call: Node, plan: Plan) -> Step:
    required = [call[name].required().name for name in ("metric_name", "metric_value", "metric_type")]
    step = _start("WriteToSignalFx", call, plan, *required, "metric_timestamp", "metric_dimensions")
    parameters = call["parameters"].options("batch_size", "batch_interval_msecs")
    for theirs, ours in (("batch_size", "batch_size"), ("batch_interval_msecs", "batch_millis")):
        step.set(ours, parameters[theirs], parameters[theirs].number())
    return step


def _event_hubs(call: Node, plan: Plan) -> Step:
    step = _start("WriteToEventHubs", call, plan, "value", "key")
    step.set("event_hub", call["event_hub_name"], call["event_hub_name"].required().text())
    parameters = call["parameters"].options("batch_window", "unordered")
    step.set("batch_millis", parameters["batch_window"], parameters["batch_window"].number())
    step.set("unordered", parameters["unordered"], parameters["unordered"].flag())
    return step


def _start(transform: str, call: Node, plan: Plan, *expressions: str) -> Step:
    """A step with those of its arguments that DSP works out for each record."""
    step, connection, variables = Step(transform, call), call["connection_id"], _CONNECTIONS[transform]
    for other in plan.sinks:
        if other.transform == transform and other.node and other.node["connection_id"].text() != connection.text():
            connection.fail(f"differs from an earlier call's, but both would connect through {variables}")
    plan.note(f"{call.name} connects through {variables}, whatever its connection in DSP")
    for name in expressions:
        is_data = name in ("value", "body", "payload")
        value = _expression(call[name].required() if is_data and name != "payload" else call[name])
        step.set(name, call[name], value)
        if is_data and value is not None and "#{" not in str(value):
            plan.note("is a constant, so every record sends the same; a field goes without quotes", call[name])
    return step


def _expression(node: Node) -> Any:
    """A literal as itself, and a reference to a field as a template."""
    if isinstance(node.value, dict):
        return {key: _expression(value) for key, value in node.value.items()}
    if node.function in ("cast", "to_bytes"):  # these change the type, and the senders take any
        return _expression(_operands(node, 2 if node.function == "cast" else 1)[0])
    if node.bare and (number := _NUMBER.fullmatch(node.value or "")):
        return int(number[1]) if number[1] else float(number[2])
    if node.function or (node.bare and node):
        return "#{/" + "/".join(step.replace("~", "~0").replace("/", "~1") for step in _path(node)) + "}"
    if re.search(r"[#$%]\{", node.text() or ""):
        node.fail("holds #{, ${ or %{, which DSP kept as text but which would start a placeholder here")
    return node.text()


def _path(node: Node) -> list[str]:
    if node.function == "map_get":
        parent, key = _operands(node, 2)
        if key.bare:
            key.fail("must give map_get its key in quotes")
        steps = [*_path(parent), key.text() or ""]
    elif node.function == "get":
        steps = [_operands(node, 1)[0].text() or ""]
    elif node.function:
        node.fail(f"uses {node.function}(), which is not supported; give a literal or a field")
    else:
        name = node.value if node.bare and node else ""
        steps = [name[1:-1]] if name.startswith("'") else name.split(".")
    if not all(re.fullmatch(r"[^{}]*[^{}\s]", step) for step in steps):
        node.fail("must be a literal or the name of a field")
    return steps


def _operands(node: Node, count: int) -> list[Node]:
    if len(node.value) != count or not all(isinstance(operand, Node) for operand in node.value):
        node.fail(f"must give {node.function} {count} unnamed argument{'s' * (count > 1)}")
    return [dataclasses.replace(operand, name=node.name) for operand in node.value]


# Each function's arguments in their order, and its translation.
FUNCTIONS: dict[str, tuple[str, Callable[[Node, Plan], Step]]] = {
    "splunk_enterprise_indexes": ("connection_id index default_index parameters batch_size batch_millis", _indexes),
    "splunk_enterprise": (
        "connection_id index payload parameters",
        lambda call, plan: _hec(call, plan, "index", "payload"),
    ),
    "write_index": ("module dataset", _write_index),
    "write_kafka": ("connection_id topic key value producer_properties", _kafka),
    "write_kinesis": ("connection_id stream_name body partition_key", _kinesis),
    "write_null": ("", lambda call, _: Step("WriteToNull", call)),
    "signalfx": (
        "connection_id metric_name metric_value metric_type metric_timestamp metric_dimensions parameters",
        _signalfx,
    ),
    "event_hubs": ("connection_id event_hub_name value key parameters", _event_hubs),
}
