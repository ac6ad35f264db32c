"""A plan as Python, as Beam YAML and as a crontab line. Secrets become environment variables."""

import dataclasses
import re
import shlex
from collections.abc import Sequence
from typing import Any

import yaml

from ..errors import ConfigError
from ..storage.connection import S3Connection
from .plan import Plan, Step

_MODULES = dict.fromkeys(("WriteToS3", "ReadFromS3Queue", "ReadFromFiles"), "beam_s3sink")
_JINJA = re.compile(r"\{(?=[{%#])")  # Beam runs a YAML file through Jinja before it reads it
# Kafka's plug-ins name their secrets as they like, so only these kinds of property are ever shown.
_OPEN_PROPERTY = re.compile(r"acks|retries|.*\.(ms|bytes|size|memory|type|protocol|mechanism|servers|idempotence)")


@dataclasses.dataclass(frozen=True)
class Variable:
    """Stands for a secret, which the printed pipeline reads from the environment."""

    name: str


def variables(plan: Plan) -> list[str]:
    """The environment variables that the printed pipelines read."""

    def find(value: Any) -> list[str]:
        if isinstance(value, dict):
            return [name for inner in value.values() for name in find(inner)]
        return [value.name] if isinstance(value, Variable) else []

    return list(dict.fromkeys(name for step in _steps(plan) for name in find(step.arguments)))


def as_python(plan: Plan) -> str:
    source, *sinks = steps = _steps(plan)
    lines = ["import os", ""] if variables(plan) else []
    lines += ["import apache_beam as beam", "from apache_beam.options.pipeline_options import PipelineOptions", ""]
    imports: dict[str, set[str]] = {}
    for step in steps:
        imports.setdefault(_MODULES.get(step.transform, "beam_s3sink.forward"), set()).add(step.transform)
        if "connection" in step.arguments:
            imports.setdefault("beam_s3sink", set()).add("S3Connection")
    lines += [f"from {module} import {', '.join(sorted(names))}" for module, names in sorted(imports.items())]
    lines += ["", f"with beam.Pipeline(options=PipelineOptions({'streaming=True' * _streams(source)})) as pipeline:"]
    lines += _call("records = pipeline |", source)
    for number, sink in enumerate(sinks, 1):
        lines += _call(f"records | 'Sink {number}' >>", sink)
    return "\n".join(lines) + "\n"


def as_yaml(plan: Plan) -> str:
    source, *sinks = steps = _steps(plan)
    transforms = [{"type": source.transform, "name": "Read", "config": source.arguments}]
    for number, sink in enumerate(sinks, 1):
        transforms.append({"type": sink.transform, "name": f"Sink {number}", "input": "Read", "config": sink.arguments})
    provided = {step.transform: f"beam_s3sink.provider.{step.transform}" for step in steps}
    document = {
        "pipeline": {"transforms": transforms},
        **({"options": {"streaming": True}} if _streams(source) else {}),
        "providers": [{"type": "python", "config": {}, "transforms": provided}],
    }
    return _JINJA.sub(r"\\x7b", yaml.dump(document, Dumper=_Dumper, sort_keys=False, width=2**30))


def as_crontab(schedule: str, folder: str, command: Sequence[str]) -> str:
    line = f"cd {shlex.quote(folder)} && {shlex.join(command)}"
    if not line.isprintable() or "\\" in line:
        raise ConfigError("a crontab line cannot hold a backslash or a control character; change the path or option")
    return f"{schedule} " + line.replace("%", "\\%") + "\n"  # cron reads a bare % as a line break


def _streams(source: Step) -> bool:
    return source.transform == "ReadFromS3Queue" and not source.arguments.get("until_empty")


def _steps(plan: Plan) -> list[Step]:
    """The source, then the sinks, each with its connection as a dict that holds no secret."""
    steps = []
    for number, step in enumerate(filter(None, [plan.source, *plan.sinks])):
        arguments = dict(step.arguments) if number else {**step.arguments, "batched": True}
        owner = f"SINK_{number}" if number else "SOURCE"
        if shown := _without_secrets(arguments.pop("connection", S3Connection()), owner):
            arguments["connection"] = shown
        if properties := arguments.get("producer_config"):
            arguments["producer_config"] = {
                key: value if _OPEN_PROPERTY.fullmatch(key) else Variable(re.sub(r"\W", "_", f"{owner}_{key}").upper())
                for key, value in properties.items()
            }
        steps.append(Step(step.transform, arguments=arguments))
    return steps


def _without_secrets(connection: S3Connection, owner: str) -> dict[str, Any]:
    shown: dict[str, Any] = {}
    for field in dataclasses.fields(connection):
        value, name = getattr(connection, field.name), f"{owner}_{field.name.upper()}"
        if value in (field.default, ""):
            continue
        if isinstance(value, dict):
            shown[field.name] = {key: Variable(f"{name}_{number}") for number, key in enumerate(value, 1)}
        else:
            shown[field.name] = value if field.repr else Variable(name)
    return shown


def _call(start: str, step: Step) -> list[str]:
    lines = [f"    {start} {step.transform}("]
    for name, value in step.arguments.items():
        if name == "connection":
            inner = [f"            {key}={_literal(each)}," for key, each in value.items()]
            lines += ["        connection=S3Connection(", *inner, "        ),"]
        else:
            lines.append(f"        {name}={_literal(value)},")
    return [*lines, "    )"]


def _literal(value: Any) -> str:
    if isinstance(value, Variable):
        return f"os.environ[{value.name!r}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key!r}: {_literal(inner)}" for key, inner in value.items()) + "}"
    return repr(value)


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        escaped = _JINJA.search(text) or not text.isprintable()
        return self.represent_scalar("tag:yaml.org,2002:str", text, '"' if escaped else None)


_Dumper.add_representer(str, _Dumper.represent_text)
_Dumper.add_representer(Variable, lambda dumper, variable: dumper.represent_dict({"from_env": variable.name}))
