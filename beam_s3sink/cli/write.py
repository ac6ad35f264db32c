"""`beam-s3sink write`."""

import argparse
import os
import re

from ..errors import ConfigError
from ..settings import FOLDER, Settings
from ..sources.settings import ReadSettings
from ..storage.connection import S3Connection
from ..template.patterns import TimePattern
from .arguments import given_options
from .inputs import Inputs


def run(arguments: argparse.Namespace) -> int:
    connection = S3Connection(**given_options(arguments, S3Connection))
    settings = Settings(target_address(arguments.target), connection=connection, **given_options(arguments, Settings))
    reading = given_options(arguments, ReadSettings)
    if settings.format == "text" and not _needs_fields(settings) and not reading.keys() & {"json_field", "replay"}:
        reading.setdefault("filetype", "text")  # lines go out as they came
    inputs = Inputs(arguments.inputs, ReadSettings(**reading), connection, arguments.until_empty, arguments.follow)

    from .job import run_job

    return run_job(inputs, [settings], arguments.beam_options)


def target_address(target: str) -> str:
    if re.match("s3[an]?://", target, re.IGNORECASE):
        return "s3://" + target.partition("://")[2]
    path = target.removeprefix(FOLDER)
    if "://" in path or path in ("", "-"):
        raise ConfigError(f"TARGET must be s3://bucket/prefix or a local folder, not {target!r}")
    if os.path.isfile(path):
        raise ConfigError(f"TARGET {target} is a file; the last argument must be s3://bucket/prefix or a folder")
    return FOLDER + os.path.join(os.getcwd(), path)


def _needs_fields(settings: Settings) -> bool:
    shows_fields = not all(isinstance(slot, TimePattern) for slot in settings.template().slots)
    return bool(shows_fields or settings.timestamp_field or settings.include_keys or settings.exclude_keys)
