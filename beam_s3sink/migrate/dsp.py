"""DSP's `into …(…)` calls, and the S3 sink among them."""

import dataclasses
import re

from ..settings import MAX_OBJECT_MB
from ..storage.connection import S3Connection
from . import dsp_forward, syntax
from .node import Node, mapping
from .plan import Plan, Step

_S3_ARGUMENTS = (
    "connection_id bucket prefix size_mb rollover_secs format"
    " inactivity_secs algorithm key_id compression row_group_mb allow_dropping_events parameters"
)


def read(text: str, file: str) -> Plan:
    stages: list[Node] = syntax.parse(text, file, "pipeline")
    if others := [stage for stage in stages if not stage.function]:
        names = ", ".join(dict.fromkeys(stage.name for stage in others[:20]))
        problem = "cannot be run: only an into call can. Remove other stages, and give their output as --input"
        Node(None, file, others[0].line, names).fail(problem)
    if not stages:
        Node(None, file, 1).fail("holds no call such as into s3(...)")
    plan, functions = Plan(), {"s3": (_S3_ARGUMENTS, _s3), **dsp_forward.FUNCTIONS}
    for call in stages:
        if call.function not in functions:
            call.fail(f"is not a known sink; there are {', '.join(functions)}")
        names, translate = functions[call.function]
        plan.sinks.append(translate(_bind(call, names.split()), plan))
    return plan


def _bind(call: Node, names: list[str]) -> Node:
    """The call's arguments as a mapping. Names are compared without case, and `-` equals `_`."""
    pairs, named = [], False
    for position, argument in enumerate(call.value):
        if isinstance(argument, tuple):
            key, value = argument
            named, name = True, (key.value or "").lower().replace("-", "_")
            pairs.append((dataclasses.replace(key, value=name), value))
        elif named:
            dataclasses.replace(argument, name=call.name).fail("has an unnamed argument after a named one")
        elif position >= len(names):
            call.fail(f"takes at most {len(names)} arguments")
        else:
            pairs.append((Node(names[position], call.file, argument.line), argument))
    return Node(mapping(pairs), call.file, call.line, call.name).options(*names)


def _s3(call: Node, plan: Plan) -> Step:
    step, format = Step("WriteToS3", call), call["format"].required().choice("json", "parquet")
    call["bucket"].required()
    if call["parameters"]:
        call["parameters"].fail("must be empty")
    if call["prefix"].bare and call["prefix"]:
        call["prefix"].fail('must be in quotes; write a field as "#{name}"')
    if re.search(r"[$%]\{", call["prefix"].text() or ""):
        call["prefix"].fail("holds ${ or %{, which DSP kept as text but which would start a placeholder here")
    for name in ("bucket", "prefix", "format", "compression", "algorithm", "key_id"):
        step.set(name, call[name], format if name == "format" else call[name].text())
    if profile := call["connection_id"].text():
        step.set("connection", call["connection_id"], S3Connection(profile=profile))
        plan.note("names an AWS profile; --profile gives another, and --profile '' none", call["connection_id"])
    (_parquet if format == "parquet" else _json)(call, step, plan)
    if "#{" in step.arguments.get("prefix", ""):
        plan.note("shows each record's arrival time in UTC, and escapes a / in a field's value", call["prefix"])
    return step


def _json(call: Node, step: Step, plan: Plan) -> None:
    step.set("size_mb", call["size_mb"], min(call["size_mb"].number() or 0, MAX_OBJECT_MB) or None)
    if step.arguments.get("size_mb", 0) > 64:
        plan.note("is above 64, so a cluster needs --staging-location", call["size_mb"])
    if seconds := call["rollover_secs"].number():
        rounded = max(1, (seconds + 30) // 60) * 60
        step.set("rollover_secs", call["rollover_secs"], rounded)
        if rounded != seconds:
            plan.note(f"is rounded to {rounded}, as DSP counts whole minutes", call["rollover_secs"])
    step.set("inactivity_secs", call["inactivity_secs"], call["inactivity_secs"].number() or None)
    for name, value in (("row_group_mb", Node.number), ("allow_dropping_events", Node.flag)):
        if value(call[name]):
            plan.note("is dropped, as DSP ignores it for JSON", call[name])


def _parquet(call: Node, step: Step, plan: Plan) -> None:
    for name in ("size_mb", "rollover_secs", "inactivity_secs"):
        if call[name].number():
            plan.note("is dropped, as DSP ignores it for Parquet", call[name])
    step.set("row_group_mb", call["row_group_mb"], call["row_group_mb"].number() or None)
    step.set("allow_dropping_events", call["allow_dropping_events"], call["allow_dropping_events"].flag() or None)
    plan.note("Parquet objects close at each checkpoint as in DSP, and also near 64 MiB")
    plan.note("Parquet fields may nest deeper than three levels; --max-nesting 3 restores DSP's check")
