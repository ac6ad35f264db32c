"""`beam-s3sink run`."""

import argparse
import dataclasses
from importlib import import_module
from typing import Any

from ..errors import ConfigError
from ..migrate import Plan, Step, read_configuration
from ..settings import Settings
from ..sources.settings import ReadSettings
from ..storage.connection import S3Connection
from .arguments import add_options, given_options
from .inputs import Inputs
from .terminal import say
from .write import target_address


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s CONFIG [--input INPUT...] [--to TARGET] [options] [-- Beam options]"
    parser.epilog = "An option given here replaces what the configuration says."
    parser.add_argument("config", metavar="CONFIG", help="DSP .spl2, Data Prepper .yaml, or a Collect job's .json")
    parser.add_argument(
        "--input",
        nargs="+",
        action="extend",
        metavar="INPUT",
        help="a file, folder, glob, s3:// glob, - for standard input, or an SQS queue URL",
    )
    parser.add_argument("--to", metavar="TARGET", help="a Collect job's s3://bucket/prefix-template, or a folder")
    parser.add_argument("--until-empty", action="store_true", help="end when the queue has no more messages")
    parser.add_argument("--follow", action="store_true", help="keep reading files as they grow and rotate")
    add_options(parser, "input", ReadSettings)
    add_options(parser, "objects", Settings)
    add_options(parser, "connection", S3Connection)


def run(arguments: argparse.Namespace) -> int:
    plan = planned(arguments)
    inputs = chosen_inputs(plan, arguments)
    if not inputs.names:
        raise ConfigError(f"{arguments.config} has no source; name the records with --input")
    sinks = [_sink(step) for step in plan.sinks]
    for note in plan.notes:
        say(f"note: {note}")

    from .job import run_job

    return run_job(inputs, sinks, arguments.beam_options)


def planned(arguments: argparse.Namespace) -> Plan:
    """The configuration, with its sinks changed as the command line says and then checked."""
    from ..formats import create_format

    plan, objects = read_configuration(arguments.config), given_options(arguments, Settings)
    if bool(arguments.to) == bool(plan.sinks):
        wrong = "names its own target; leave out --to" if plan.sinks else "has no target; give one with --to"
        raise ConfigError(f"{arguments.config} {wrong}")
    if arguments.to:
        plan.sinks.append(Step("WriteToS3", arguments={"bucket": target_address(arguments.to)}))
    for_all = {name: objects.pop(name) for name in ["allow_dropping_events"] if name in objects}
    if objects and all(step.transform != "WriteToS3" for step in plan.sinks):
        raise ConfigError(f"--{min(objects).replace('_', '-')} has no effect without an S3 sink")
    for step in plan.sinks:
        step.arguments |= for_all
        if step.transform in ("WriteToS3", "WriteToKinesis"):
            step.arguments["connection"] = _connection(step, arguments)
        if step.transform == "WriteToS3":
            step.arguments |= objects
            step.origins = {name: origin for name, origin in step.origins.items() if name not in objects}
            settings = step.settings()
            with step.located():
                create_format(settings)
    return plan


def chosen_inputs(plan: Plan, arguments: argparse.Namespace) -> Inputs:
    """The configuration's source. `--input` takes the place of its queue, and is read the same way."""
    source = plan.source or Step("ReadFromFiles")
    given = source.arguments
    names = arguments.input or ([given["queue_url"]] if plan.source else [])
    reading = {field.name: given[field.name] for field in dataclasses.fields(ReadSettings) if field.name in given}
    with source.located():
        settings = ReadSettings(**reading | given_options(arguments, ReadSettings))
    connection, workers = _connection(source, arguments), given.get("workers", Inputs.workers)
    inputs = Inputs(names, settings, connection, arguments.until_empty, arguments.follow, workers)
    return dataclasses.replace(inputs, until_empty=True) if inputs.queue and given.get("until_empty") else inputs


def _connection(step: Step, arguments: argparse.Namespace) -> S3Connection:
    changes = given_options(arguments, S3Connection)
    if "profile" in changes:
        changes |= {"access_key_id": None, "secret_access_key": None}
    if changes.get("role_arn") == "":
        changes = {"external_id": None, "sts_headers": None} | changes
    return dataclasses.replace(step.arguments.get("connection", S3Connection()), **changes)


def _sink(step: Step) -> Any:
    if step.transform == "WriteToS3":
        return step.settings()
    with step.located():
        return getattr(import_module("..forward", __package__), step.transform)(**step.arguments)
