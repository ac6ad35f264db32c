"""What a configuration becomes: transforms by name, their arguments, and the differences to tell the user."""

import contextlib
import dataclasses
import re
from collections.abc import Iterator
from typing import Any

from ..errors import ConfigError
from ..options import create
from ..settings import Settings
from .node import Node


@dataclasses.dataclass
class Step:
    """One of this package's transforms. `origins` says which option of the file gave each argument."""

    transform: str
    node: Node | None = None
    arguments: dict[str, Any] = dataclasses.field(default_factory=dict, repr=False)
    origins: dict[str, Node] = dataclasses.field(default_factory=dict, repr=False)

    def set(self, name: str, origin: Node, value: Any) -> None:
        """Gives an argument, unless there is no value for it."""
        if value not in (None, "", [], {}):
            self.arguments[name], self.origins[name] = value, origin

    def settings(self) -> Settings:
        """The checked arguments of WriteToS3."""
        with self.located():
            return create(Settings, self.arguments)

    @contextlib.contextmanager
    def located(self) -> Iterator[None]:
        """Adds the file's own option and line to a complaint about one of our arguments."""
        try:
            yield
        except ConfigError as error:
            words = re.findall(r"\w+", re.sub("^(template|time pattern)", "prefix", str(error)))
            origin = next((self.origins[word] for word in words if word in self.origins), self.node)
            raise ConfigError(str(error) if origin is None else f"{origin.place}: {error}") from None


@dataclasses.dataclass
class Plan:
    source: Step | None = None
    sinks: list[Step] = dataclasses.field(default_factory=list)
    notes: list[str] = dataclasses.field(default_factory=list)
    schedule: str | None = None  # the five time fields of a crontab line

    def note(self, text: str, about: Node | None = None) -> None:
        """Records a difference in behaviour. One about an option is left out unless that option is given."""
        if about is not None:
            text = f"line {about.line}: {about.name} {text}" if about else ""
        if text and text not in self.notes:
            self.notes.append(text)
