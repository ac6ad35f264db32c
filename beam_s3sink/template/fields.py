"""Paths to the fields of a record."""

import re
from typing import Any

from ..errors import ConfigError
from ..records import as_dict

Path = tuple[str, ...]


def parse_path(text: str) -> Path:
    """Reads `a.b`, or the JSON pointer `/a/b`, which also reaches keys that hold a dot."""
    text = text.strip()
    if text.startswith("/"):
        path = tuple(step.replace("~1", "/").replace("~0", "~") for step in text[1:].split("/"))
    else:
        path = tuple(step.strip() for step in text.split("."))
    if not all(path):
        raise ConfigError(f"{text!r} is not a field; write one such as a.b or /a/b")
    return path


def pluck(records: list[Any], path: Path) -> list[Any]:
    """The value at a path in each record, or None where there is none."""
    values = records
    for step in path:
        try:
            values = [value.get(step) for value in values]
        except (AttributeError, TypeError):
            values = [_step(as_dict(value), step) for value in values]
    return values


def _step(value: Any, step: str) -> Any:
    if type(value) is dict:
        return value.get(step)
    if type(value) is list and re.fullmatch("[0-9]+", step) and int(step) < len(value):
        return value[int(step)]
    return None
