"""`beam-s3sink schema`."""

import argparse
import json
import threading
from collections import Counter
from itertools import chain

from ..errors import ConfigError
from ..settings import Settings
from ..sources.settings import ReadSettings
from ..storage.connection import S3Connection
from .arguments import given_options
from .inputs import Inputs


def run(arguments: argparse.Namespace) -> int:
    if arguments.beam_options or (arguments.format and not arguments.athena):
        raise ConfigError("--format has no effect without --athena, and schema takes no Beam options")
    if arguments.athena and not arguments.athena.startswith("s3://"):
        raise ConfigError("--athena takes the target that you write to: s3://bucket/prefix-template")
    arguments.format = arguments.format or "parquet"
    settings = Settings(arguments.athena or "unused", **given_options(arguments, Settings))
    connection = S3Connection(**given_options(arguments, S3Connection))
    inputs = Inputs(arguments.inputs, ReadSettings(**given_options(arguments, ReadSettings)), connection)
    if inputs.queue:
        raise ConfigError("schema reads files, objects and standard input, but no queue")

    from ..columns.athena import create_table
    from ..columns.avro_schema import to_avro
    from ..columns.gather import Gatherer
    from ..columns.inference import Shape
    from ..errors import RecordError
    from ..records import select_keys
    from ..sources.files import find_files, read_files
    from ..sources.live import open_stdin
    from ..sources.parse import read_batches

    counts: Counter[str] = Counter()
    batches = read_files(find_files(inputs.patterns, connection), inputs.settings, connection, counts)
    piped = read_batches(open_stdin(threading.Event()), inputs.settings, counts) if inputs.is_live else ()
    shape, gatherer = Shape(), Gatherer(settings.max_nesting)
    for batch in chain(batches, piped):
        array, faults = gatherer.gather(select_keys(batch.records, settings.include_keys, settings.exclude_keys), 1)
        for reason in chain(
            (line.reason for line in batch.unreadable), (batch.locate(at) + faults[at] for at in faults)
        ):
            raise RecordError(reason)
        shape.add_array(array)
    if not shape.kinds:
        raise RecordError("the input holds no records to infer a schema from")
    if arguments.athena:
        print(create_table(arguments.table, shape.resolve(legal=settings.format == "avro"), settings))
    else:
        print(json.dumps(to_avro(shape.resolve(legal=True)), indent=2))
    return 0
