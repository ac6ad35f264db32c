"""The errors this package raises, split by what the caller does next."""


class S3SinkError(Exception):
    """Base of every error raised on purpose."""

    passing = False  # whether the same work may succeed later


class ConfigError(S3SinkError, ValueError):
    """A setting is wrong: fix the call."""


class RecordError(S3SinkError):
    """A record cannot be written: fix it or let the sink reject it."""


class StoreError(S3SinkError):
    """A destination refused a request or stayed out of reach."""


class BusyError(StoreError):
    """The same request may pass later."""

    passing = True


class SourceError(S3SinkError):
    """An input cannot be read."""


class UnreachableError(SourceError):
    """An input could not be reached. Trying again may help."""

    passing = True
