"""`beam-s3sink convert`."""

import argparse
import dataclasses
import os
import sys
from typing import Any

from ..errors import ConfigError
from ..migrate import Step
from . import run as run_command
from .inputs import Inputs
from .terminal import printable, say

_STAND_IN = "events.jsonl"
_NOT_FOR_RUN = ("command", "config", "only", "beam_options")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    run_command.add_arguments(parser)
    parser.usage = "%(prog)s CONFIG [--only python|yaml|crontab] [--input INPUT...] [--to TARGET] [options]"
    parser.add_argument("--only", choices=("python", "yaml", "crontab"), help="print just this, ready to save")


def run(arguments: argparse.Namespace) -> int:
    from ..migrate import read_configuration, render

    stand_in = not arguments.to and not read_configuration(arguments.config).sinks
    if stand_in:
        arguments.to = "s3://your-bucket/your-prefix"
    plan = run_command.planned(arguments)
    inputs = run_command.chosen_inputs(plan, arguments)
    plan.source = _source(inputs)
    if stand_in:
        plan.note(f"a Collect job has no target, so {arguments.to} stands in; --to names yours")
    if not inputs.names:
        plan.note(f"the file has no source, so {_STAND_IN} stands in; --input names yours")
    if names := render.variables(plan):
        plan.note(f"the Python and the YAML read these environment variables: {', '.join(names)}")
    if arguments.beam_options:
        if not plan.schedule:
            raise ConfigError("Beam options have no effect here; give them when you run what convert prints")
        plan.note("the Beam options are in the crontab line only")
    parts = {"python": render.as_python(plan), "yaml": render.as_yaml(plan)}
    if plan.schedule and arguments.only in (None, "crontab"):
        parts["crontab"] = render.as_crontab(plan.schedule, os.getcwd(), _command(arguments))

    if not arguments.only:
        titles = {"python": "Python", "yaml": "Beam YAML", "crontab": "Crontab"}
        sections = [f"# {titles[name]}\n{text}" for name, text in parts.items()]
        notes = "".join(f"- {printable(note)}\n" for note in plan.notes)
        print(*sections, "# Differences\n" + (notes or "none\n"), sep="\n", end="")
    elif arguments.only in parts:
        print(parts[arguments.only], end="")
        for note in plan.notes:
            say(f"note: {note}")
    else:
        raise ConfigError(f"{arguments.config} has no schedule in force, so there is no crontab line")
    return 0


def _source(inputs: Inputs) -> Step:
    if inputs.is_live:
        raise ConfigError("standard input and --follow are for beam-s3sink run; name files or a queue")
    settings = inputs.settings
    changed = (field.name for field in dataclasses.fields(settings) if getattr(settings, field.name) != field.default)
    reading: dict[str, Any] = {name: getattr(settings, name) for name in changed} | {"connection": inputs.connection}
    if not inputs.queue:
        return Step("ReadFromFiles", arguments={"patterns": inputs.patterns or [_STAND_IN], **reading})
    queue = {"queue_url": inputs.queue, "until_empty": inputs.until_empty, "envelope": settings.envelope}
    return Step("ReadFromS3Queue", arguments={**queue, "workers": inputs.workers, **reading})


def _command(arguments: argparse.Namespace) -> list[str]:
    """The `run` command with the same options."""
    words = [sys.executable, "-m", "beam_s3sink", "run", os.path.abspath(arguments.config)]
    for name, value in vars(arguments).items():
        flag = name.replace("_", "-")
        if name in _NOT_FOR_RUN or value is None or (value is False and name in ("until_empty", "follow")):
            continue
        if isinstance(value, bool):
            words.append(f"--{flag}" if value else f"--no-{flag}")
        else:
            words += [f"--{flag}={each}" for each in (value if isinstance(value, list) else [value])]
    return [*words, "--", *arguments.beam_options] if arguments.beam_options else words
