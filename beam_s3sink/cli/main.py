"""Parses the command line, runs the command, and turns a mistake into one line."""

import atexit
import logging
import os
import re
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from ..errors import ConfigError, S3SinkError
from ..interpreter import make_room_for_batches
from ..settings import Settings
from ..sources.settings import ReadSettings
from ..storage.connection import S3Connection
from .arguments import Parser, add_options
from .terminal import OneLine, say

FAILED, WRONG_USE, INTERRUPTED = 1, 2, 130

_INPUT = "a file, folder, glob, s3:// glob, - for standard input, or an SQS queue URL"


def build_parser() -> Parser:
    parser = Parser(prog="beam-s3sink", description="Lands streams of records in Amazon S3.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    write = commands.add_parser(
        "write",
        help="write records to S3 or a local folder",
        usage="%(prog)s INPUT... TARGET [options] [-- Beam options]",
        epilog="Exit status: 0 every record was written, 1 failure, 2 wrong use, 3 some records were rejected.",
    )
    write.add_argument("inputs", nargs="+", metavar="INPUT", help=_INPUT)
    write.add_argument("target", metavar="TARGET", help="s3://bucket/prefix-template, or a folder with a template")
    _add_input_options(write, live=True)
    add_options(write, "objects", Settings)
    add_options(write, "connection", S3Connection)

    schema = commands.add_parser("schema", help="print the inferred schema, as Avro or an Athena table")
    schema.add_argument("inputs", nargs="+", metavar="INPUT", help="a file, folder, glob, s3:// glob, or -")
    schema.add_argument("--athena", metavar="TARGET", help="print CREATE TABLE for this s3://bucket/prefix-template")
    schema.add_argument("--table", default="events", help="the table's name. Default: events")
    schema.add_argument("--format", choices=("parquet", "avro", "json"), help="the table's format. Default: parquet")
    _add_input_options(schema, live=False)
    add_options(schema, "records", Settings, only=("include_keys", "exclude_keys", "max_nesting"))
    add_options(schema, "connection", S3Connection)

    for name, purpose in (
        ("run", "run a DSP or Data Prepper configuration"),
        ("convert", "print the Python and Beam YAML that equal such a configuration"),
    ):
        import_module(f".{name}", __package__).add_arguments(commands.add_parser(name, help=purpose))
    return parser


def _add_input_options(parser: Parser, live: bool) -> None:
    add_options(parser, "input", ReadSettings)
    if live:
        parser.add_argument("--until-empty", action="store_true", help="end when the queue has no more messages")
        parser.add_argument("--follow", action="store_true", help="keep reading files as they grow and rotate")


def run(argv: Sequence[str]) -> int:
    """Runs a command line and returns its exit status."""
    cut = argv.index("--") if "--" in argv else len(argv)
    try:
        arguments = build_parser().parse_args(argv[:cut])
        arguments.beam_options = list(argv[cut + 1 :])
        return int(import_module(f".{arguments.command}", __package__).run(arguments))
    except KeyboardInterrupt:
        say("interrupted; what was not listed as written may be missing")
        return INTERRUPTED
    except Exception as error:
        if (found := _our_error(error)) is None:
            raise
        say(found[0])
        return found[1]


def _our_error(error: BaseException | None) -> tuple[str, int] | None:
    """Finds our own error in what the runner made of it: a cause, or a traceback as text."""
    while error:
        text = re.sub(r" \[while running '.*", "", str(error), flags=re.DOTALL)
        if isinstance(error, S3SinkError):
            return text, WRONG_USE if isinstance(error, ConfigError) else FAILED
        if quoted := re.findall(r"beam_s3sink\.errors\.\w+: (.*?)(?: \[while running|$)", str(error), re.MULTILINE):
            return quoted[-1], FAILED
        error = error.__cause__ or error.__context__
    return None


def main() -> NoReturn:
    # Only our own log lines are for the user. Beam's would bury the one line that matters.
    logging.getLogger().addHandler(logging.NullHandler())
    logging.captureWarnings(True)
    logging.getLogger("beam_s3sink").addHandler(OneLine())
    make_room_for_batches()  # already now, since importing Beam would set off the collector again and again
    status = run(sys.argv[1:])
    # After a failure, threads may still be waiting to retry. Nothing they could do is wanted.
    atexit._run_exitfuncs()
    sys.stdout.flush()
    os._exit(status)
