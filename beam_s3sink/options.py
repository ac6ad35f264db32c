"""Declaring a setting once, so that the checks, the command and the reference all follow from it."""

import dataclasses
import difflib
import math
import types
import typing
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from .errors import ConfigError

Options = TypeVar("Options")

_WORDS = {
    str: "text",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    Mapping: "a mapping of text to text",
    Sequence: "a list of text",
}


def option(help: str, default: Any = None, *, secret: bool = False, flag: bool = True) -> Any:
    """A dataclass field. A secret stays out of reprs and messages; `flag` puts it in the command."""
    return dataclasses.field(default=default, repr=not secret, metadata={"help": help, "flag": flag})


def kinds(field: dataclasses.Field[Any]) -> list[Any]:
    """The types that a setting takes, apart from None."""
    union = typing.get_origin(field.type) in (types.UnionType, typing.Union)
    members = typing.get_args(field.type) if union else (field.type,)
    return [typing.get_origin(member) or member for member in members if member is not type(None)]


def create(kind: type[Options], values: Mapping[str, Any]) -> Options:
    """Builds a dataclass of settings, and names any that it does not have."""
    names = [field.name for field in dataclasses.fields(kind)]  # type: ignore[arg-type]
    for name in values:
        if name not in names:
            close = difflib.get_close_matches(name, names, 1)
            raise ConfigError(f"there is no setting {name!r}" + (f"; did you mean {close[0]}?" if close else ""))
    return kind(**values)


def check_types(settings: Any) -> None:
    """Refuses a value of the wrong type, and any negative or endless number."""
    for field in dataclasses.fields(settings):
        value, allowed = getattr(settings, field.name), kinds(field)
        if value is None and field.default is not dataclasses.MISSING:
            object.__setattr__(settings, field.name, field.default)
        elif Any not in allowed and not any(_is(value, kind) for kind in allowed):
            wanted = " or ".join(_WORDS.get(kind, f"a {kind.__name__}") for kind in allowed)
            raise ConfigError(f"{field.name} must be {wanted}" + (f", not {value!r}" if field.repr else ""))
        elif type(value) in (int, float) and not 0 <= value < math.inf:
            raise ConfigError(f"{field.name} must be finite and not negative, but is {value!r}")


def _is(value: Any, kind: Any) -> bool:
    if kind in (int, float):
        return isinstance(value, int | kind) and not isinstance(value, bool)
    if kind is Mapping:
        return isinstance(value, Mapping) and all(isinstance(text, str) for pair in value.items() for text in pair)
    if kind is Sequence:
        return isinstance(value, list | tuple | set | frozenset) and all(isinstance(text, str) for text in value)
    return isinstance(value, kind)
