"""Command-line options, derived from the dataclasses of settings."""

import argparse
import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

from ..errors import ConfigError
from ..options import kinds


class Parser(argparse.ArgumentParser):
    """Reports a mistake in one line, and takes no abbreviations, which a later option could change."""

    def __init__(self, **arguments: Any) -> None:
        super().__init__(allow_abbrev=False, **arguments)

    def error(self, message: str) -> NoReturn:
        raise ConfigError(f"{message} (see {self.prog} --help)")


def add_options(parser: argparse.ArgumentParser, title: str, settings: type, only: Sequence[str] = ()) -> None:
    group = parser.add_argument_group(title)
    for field in _fields(settings):
        if only and field.name not in only:
            continue
        kind, shown = kinds(field), field.metadata["help"]
        if field.default not in (None, False):
            shown += f" Default: {field.default}"
        details: dict[str, Any] = {"metavar": "N" if kind[0] in (int, float) else "TEXT"}
        if kind == [bool]:
            details = {"action": "store_true" if field.default is False else argparse.BooleanOptionalAction}
        elif kind == [Mapping]:
            details = {"action": "append", "metavar": "KEY=VALUE"}
        elif kind == [Sequence]:
            details = {"action": "append", "metavar": "A,B"}
        elif kind[0] in (int, float):
            details["type"] = kind[0]
        flag = "--" + field.name.replace("_", "-")
        group.add_argument(flag, default=None, help=shown.replace("%", "%%"), **details)


def given_options(arguments: argparse.Namespace, settings: type) -> dict[str, Any]:
    """The options that were given, as the settings take them."""
    found = ((field, getattr(arguments, field.name, None)) for field in _fields(settings))
    return {field.name: _convert(field, value) for field, value in found if value is not None}


def _fields(settings: type) -> list[dataclasses.Field[Any]]:
    return [field for field in dataclasses.fields(settings) if field.metadata.get("flag")]


def _convert(field: dataclasses.Field[Any], value: Any) -> Any:
    kind = kinds(field)
    if kind == [Mapping]:
        if not all("=" in pair for pair in value):
            raise ConfigError(f"--{field.name.replace('_', '-')} takes KEY=VALUE")
        return dict(pair.split("=", 1) for pair in value)
    if kind == [Sequence]:
        return [name.strip() for names in value for name in names.split(",") if name.strip()]
    if kind == [bool, str]:
        return {"true": True, "false": False}.get(value.lower(), value)
    if field.name.endswith("delimiter") and value in ("\\t", "tab"):
        return "\t"
    if field.name == "schema" and not value.lstrip().startswith(("{", "[")) and ("." in value or "/" in value):
        return _schema_file(value)
    return value


def _schema_file(value: str) -> str:
    try:
        return Path(value).read_text("utf-8-sig")
    except (OSError, UnicodeError) as error:
        if "," in value:  # the names of CSV columns
            return value
        raise ConfigError(f"--schema {value}: {getattr(error, 'strerror', None) or 'it is not UTF-8 text'}") from None
