"""The syntax of templates: literal text, `#{a.b}`, `${/a/b}`, `#{datetime:…}` and `%{…}`."""

import re

from ..errors import ConfigError
from .fields import Path, parse_path
from .patterns import TimePattern, refuse_traps

Part = str | Path | TimePattern

_PLACEHOLDER = re.compile(r"([#$%])\{([^{}]*)\}")


def parse_template(text: str) -> list[Part]:
    """Splits a template into literal text, field paths and time patterns."""
    parts: list[Part] = []
    pieces = _PLACEHOLDER.split(text)
    for index in range(0, len(pieces), 3):
        if re.search(r"[#$%]\{", pieces[index]):
            raise ConfigError(f"template {text!r} has a placeholder that is not closed with }}")
        parts.append(pieces[index])
        if index + 1 < len(pieces):
            parts.append(_placeholder(pieces[index + 1], pieces[index + 2].strip(), text))
    refuse_traps([part for part in parts if isinstance(part, TimePattern)])
    return [part for part in parts if part != ""]


def _placeholder(sign: str, inside: str, text: str) -> Path | TimePattern:
    if not inside:
        raise ConfigError(f"template {text!r} has an empty {sign}{{}}; name a field or a time pattern in it")
    if sign == "%":
        return TimePattern(inside)
    if sign == "$":
        if re.search(r"[()\"]|\s[-+=<>!]", inside):
            raise ConfigError(f"template {text!r}: only a field such as ${{/a/b}} is supported, no expression")
        return parse_path(inside if inside.startswith("/") else f"/{inside}")
    name, colon, pattern = inside.partition(":")
    if colon and name.strip().lower() == "datetime":
        return TimePattern(pattern.strip())
    if colon and "yy" in pattern.lower():
        raise ConfigError(f"template {text!r}: write #{{datetime:{pattern}}}, and name the field in timestamp_field")
    return parse_path(inside)
