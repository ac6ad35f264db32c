"""Destinations other than S3. Each delivers at least once."""

from .hec import WriteToSplunkHec
from .kafka import WriteToEventHubs, WriteToKafka
from .kinesis import WriteToKinesis
from .signalfx import WriteToSignalFx
from .stage import ForwardResult, WriteToNull

__all__ = [
    "ForwardResult",
    "WriteToEventHubs",
    "WriteToKafka",
    "WriteToKinesis",
    "WriteToNull",
    "WriteToSignalFx",
    "WriteToSplunkHec",
]
