"""What the command was asked to read."""

import dataclasses
from collections.abc import Sequence

from ..errors import ConfigError
from ..sources.settings import ReadSettings
from ..storage.connection import S3Connection


@dataclasses.dataclass(frozen=True)
class Inputs:
    names: Sequence[str]
    settings: ReadSettings
    connection: S3Connection
    until_empty: bool = False
    follow: bool = False
    workers: int = 2

    def __post_init__(self) -> None:
        if self.queue and len(self.names) > 1:
            raise ConfigError("a queue must be the only input")
        if self.until_empty and not self.queue:
            raise ConfigError("--until-empty has no effect unless the input is an SQS queue URL")
        if self.follow and any(name == "-" or "://" in name for name in self.names):
            raise ConfigError("--follow is for local files")
        if list(self.names).count("-") > 1:
            raise ConfigError("standard input is named twice")

    @property
    def queue(self) -> str | None:
        return next((name for name in self.names if name.startswith(("https://", "http://"))), None)

    @property
    def patterns(self) -> list[str]:
        return [name for name in self.names if name != "-"]

    @property
    def is_live(self) -> bool:
        """Whether it is a pipe or a growing file, which a rerun cannot pick up where it stopped."""
        return self.follow or "-" in self.names
