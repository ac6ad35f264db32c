"""Kafka and Azure Event Hubs, through Beam's own Kafka connector, which runs in Java."""

import dataclasses
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

import apache_beam as beam
from apache_beam.io import kafka
from apache_beam.transforms.window import GlobalWindows

from ..errors import ConfigError, RecordError
from ..options import option
from ..policy import MIB
from ..records import Batch
from .destination import Destination
from .rows import Rows
from .stage import EncodeFn, Forward

CONNECTION_VARIABLE = "EVENT_HUBS_CONNECTION_STRING"
_FRAMING_BYTES = 87  # the most that the producer adds to a lone record when it checks the size
_FROM_ENVIRONMENT = {
    "config.providers": "env",
    "config.providers.env.class": "org.apache.kafka.common.config.provider.EnvVarConfigProvider",
}


@dataclasses.dataclass(frozen=True)
class Kafka(Destination):
    topic: str = ""
    key: Any = option("The key. Default, and where it gives none: no key, so the producer picks the partition.")
    value: Any = option("The value. Default: the whole record.")
    producer_config: Mapping[str, str] | None = option("Kafka producer properties.", secret=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not re.fullmatch(r"[\w.-]{1,249}", self.topic, re.ASCII):
            raise ConfigError(f"topic must be one name of letters, digits, '.', '_' and '-', not {self.topic!r}")
        config = self.producer_config or {}
        if not config.get("bootstrap.servers"):
            raise ConfigError("give bootstrap_servers, such as broker:9092, or set KAFKA_BOOTSTRAP_SERVERS")
        if not config.get("max.request.size", "1").isdecimal():
            raise ConfigError("max.request.size in producer_config must be a number of bytes")
        if config.get("acks") == "0":
            raise ConfigError("acks=0 in producer_config loses records without a word; use all or 1")

    def encode(self, rows: Rows) -> list[Any]:
        limit = int((self.producer_config or {}).get("max.request.size", MIB))

        def message(pair: tuple[bytes | None, bytes | None]) -> tuple[bytes | None, bytes]:
            key, value = pair
            if value is None:
                raise RecordError("value is missing")
            if (size := len(key or b"") + len(value)) + _FRAMING_BYTES > limit:
                raise RecordError(f"the record has {size:,} bytes, too many for max.request.size={limit}")
            return key or None, value

        keys = rows.data("key", b"" if self.key is None else self.key)
        return rows.convert("Kafka", message, list(zip(keys, rows.data("value", self.value), strict=True)))


class _PairsFn(EncodeFn):
    def deliver(self, items: list[Any], origin: Batch, positions: Sequence[int]) -> None:
        self._outputs += map(GlobalWindows.windowed_value, items)
        self._counts["records_sent"] += len(items)


class WriteToKafka(Forward):
    """Writes records to one Kafka topic, at least once.

    Args:
        topic: The topic's name.
        bootstrap_servers: Such as ``"broker:9092"``. Default: ``KAFKA_BOOTSTRAP_SERVERS``.
        producer_config: Producer properties. ``${env:NAME}`` in a value is read on the worker.
        expansion_service: As for Beam's ``WriteToKafka``.
        **settings: ``key``, ``value`` and ``allow_dropping_events``.
    """

    def __init__(
        self,
        topic: str,
        *,
        bootstrap_servers: str | None = None,
        producer_config: Mapping[str, Any] | None = None,
        expansion_service: Any = None,
        **settings: Any,
    ) -> None:
        config = _properties(producer_config)
        if bootstrap_servers and "bootstrap.servers" in config:
            raise ConfigError("give bootstrap_servers, or bootstrap.servers in producer_config, not both")
        servers = bootstrap_servers or os.environ.get("KAFKA_BOOTSTRAP_SERVERS", "")
        config = {"bootstrap.servers": servers, "acks": "all"} | config
        if any("${env:" in text for text in config.values()):
            config = _FROM_ENVIRONMENT | config
        super().__init__(Kafka, {"topic": topic, "producer_config": config, **settings}, _PairsFn)
        self._expansion_service = expansion_service

    def hand_on(self, items: beam.PCollection) -> None:
        items.element_type = beam.typehints.KV[beam.typehints.Optional[bytes], bytes]
        config, topic = self.settings.producer_config, self.settings.topic
        produce = kafka.WriteToKafka(config, topic, expansion_service=self._expansion_service)
        _ = items | "Produce" >> produce
        for step in produce._expanded_components.transforms.values():
            step.ClearField("display_data")  # Java shows every producer property there, passwords too


class WriteToEventHubs(WriteToKafka):
    """Writes records to an event hub over its Kafka endpoint, at least once.

    Args:
        event_hub: Its name. Default: the ``EntityPath`` of the connection string.
        connection_string: It travels in the job graph. The default, ``EVENT_HUBS_CONNECTION_STRING``,
            does not: set it where the pipeline is built and on the Java workers.
        batch_millis: How long the producer gathers events, 10 to 10,000.
        unordered: Allow several requests at once, which a retry may reorder.
        **settings: Those of `WriteToKafka`. ``producer_config`` overrides what is derived here.
    """

    def __init__(
        self,
        event_hub: str | None = None,
        *,
        connection_string: str | None = None,
        batch_millis: int = 1000,
        unordered: bool = False,
        **settings: Any,
    ) -> None:
        text = str(connection_string or os.environ.get(CONNECTION_VARIABLE, ""))
        parts = {name.strip().lower(): value for name, _, value in (part.partition("=") for part in text.split(";"))}
        host = re.fullmatch(r"sb://([\w.-]+)(:\d+)?/?", parts.get("endpoint", ""))
        if not host or re.search(r'["\\\n]', text) or not parts.keys() & {"sharedaccesskey", "sharedaccesssignature"}:
            raise ConfigError(
                f"give connection_string, or set {CONNECTION_VARIABLE}, in the form "
                "Endpoint=sb://name.servicebus.windows.net/;SharedAccessKeyName=...;SharedAccessKey=..."
            )
        entity = parts.get("entitypath")
        if not (name := event_hub or entity) or name != (entity or name):
            raise ConfigError("event_hub must name the hub, and match the connection string's EntityPath if it has one")
        if type(batch_millis) is not int or not 10 <= batch_millis <= 10_000:
            raise ConfigError(f"batch_millis must be a whole number from 10 to 10,000, not {batch_millis!r}")
        if type(unordered) is not bool:
            raise ConfigError(f"unordered must be true or false, not {unordered!r}")
        password = connection_string or f"${{env:{CONNECTION_VARIABLE}}}"
        config = {
            "bootstrap.servers": host[1] + (host[2] or ":9093"),
            "security.protocol": "SASL_SSL",
            "sasl.mechanism": "PLAIN",
            "sasl.jaas.config": "org.apache.kafka.common.security.plain.PlainLoginModule required "
            f'username="$ConnectionString" password="{password}";',
            # Azure closes a connection after a larger request, or after 240 idle seconds.
            "max.request.size": 1_000_000,
            "connections.max.idle.ms": 180_000,
            "metadata.max.age.ms": 180_000,
            "request.timeout.ms": 60_000,
            "linger.ms": batch_millis,
            "max.in.flight.requests.per.connection": 5 if unordered else 1,
        }
        super().__init__(name, producer_config=config | _properties(settings.pop("producer_config", None)), **settings)


def _properties(config: Mapping[str, Any] | None) -> dict[str, str]:
    if not isinstance(config, Mapping | None):
        raise ConfigError("producer_config must be a mapping of property names to values")
    return {name: str(value).lower() if type(value) is bool else str(value) for name, value in (config or {}).items()}
