"""One module for each format. Plain Python: no Beam, no boto3."""

from ..settings import Settings
from .base import Format


def create_format(settings: Settings, spooled: bool = False) -> Format:
    """Builds the format that the settings name. Raises ConfigError if its schema is wrong.

    `spooled` says that its chunks wait only on this machine's disk.
    """
    if settings.format == "parquet":
        from .parquet import Parquet

        return Parquet(settings, spooled)
    if settings.format == "avro":
        from .avro import GivenAvro, InferredAvro

        return InferredAvro(settings, spooled) if settings.schema is None else GivenAvro(settings)
    from .csv import Csv
    from .lines import JsonArray, JsonLines, Text

    return {"json": JsonLines, "json_array": JsonArray, "text": Text, "csv": Csv}[settings.format](settings)
