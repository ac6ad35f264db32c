"""Turns the configurations of DSP and Data Prepper into this package's arguments. No Beam in it."""

import codecs
import os
from importlib import import_module
from pathlib import Path

from ..errors import ConfigError
from .plan import Plan, Step

__all__ = ["Plan", "Step", "read_configuration"]

MAX_FILE_BYTES = 256 * 1024

# Each reader is imported when it is needed, so that a file pays only for its own parser.
_READERS = {".spl2": ".dsp", ".spl": ".dsp", ".yaml": ".data_prepper", ".yml": ".data_prepper", ".json": ".collect"}


def read_configuration(path: str | os.PathLike[str]) -> Plan:
    """Reads an SPL2 call, a Data Prepper pipeline or a Collect job, as the file's extension says.

    Raises:
        ConfigError: With the name and line of what is wrong or cannot be honoured.
    """
    path = Path(path)
    if path.suffix.lower() not in _READERS:
        raise ConfigError(f"{path}: the name must end in .spl2 (DSP), .yaml (Data Prepper) or .json (Collect job)")
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise ConfigError(f"{path}: a configuration may be {MAX_FILE_BYTES // 1024} KiB at most")
        text = data.decode("utf-16" if data[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) else "utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise ConfigError(f"{path}: {getattr(error, 'strerror', None) or 'it is not UTF-8 text'}") from None
    reader = import_module(_READERS[path.suffix.lower()], __name__)
    plan: Plan = reader.read(text.replace("\r\n", "\n").replace("\r", "\n"), str(path))
    for step in plan.sinks:
        if step.transform == "WriteToS3":
            step.settings()
    return plan
