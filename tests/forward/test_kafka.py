import json

import pytest

from beam_s3sink import ConfigError
from beam_s3sink.forward import WriteToEventHubs, WriteToKafka
from beam_s3sink.records import Batch

from ..conftest import need
from ..support import kafka, tools
from .running import forward, graph

pytestmark = pytest.mark.xdist_group("kafka")

AZURE = "Endpoint=sb://ns.servicebus.windows.net/;SharedAccessKeyName=send;SharedAccessKey=c2VjcmV0="


@pytest.fixture(scope="module")
def broker():
    need(lambda: tools.jars(kafka.KAFKA), "Kafka")
    with kafka.broker() as running:
        yield running


@pytest.fixture(scope="module")
def java(broker):
    need(kafka.connector, "Beam's Kafka connector")
    with kafka.expansion_service(EVENT_HUBS_CONNECTION_STRING=broker.connection_string) as address:
        yield address


def hub(broker, java, **settings):
    trust = {"ssl.truststore.type": "PEM", "ssl.truststore.location": broker.ca}
    return WriteToEventHubs("hub", producer_config=trust, expansion_service=java, batch_millis=10, **settings)


def test_keys_and_values_reach_the_topic(broker, java):
    good = [{"k": "é", "v": b"\xff\x00"}, {"v": "text"}, {"k": 7, "v": {"a": 1}}]
    largest, bad = {"v": b"x" * (2000 - 87)}, [{"k": "no value"}, {"v": b"x" * (2000 - 86)}]
    sink = WriteToKafka(
        "events",
        bootstrap_servers=broker.address,
        key="#{k}",
        value="#{v}",
        producer_config={"max.request.size": 2000},
        expansion_service=java,
        allow_dropping_events=True,
    )
    outcome = forward([*good, Batch([largest, *bad])], sink)
    expected = [("é".encode(), b"\xff\x00"), (None, b"text"), (b"7", b'{"a":1}'), (None, largest["v"])]
    assert broker.read("events") == expected
    assert [rejected.record for rejected in outcome.rejected] == bad
    assert (outcome.counters["records_sent"], outcome.counters["records_rejected"]) == (4, 2)


def test_event_hubs_settings_log_in_with_a_secret_that_stays_out_of_the_graph(broker, java, monkeypatch):
    monkeypatch.setenv("EVENT_HUBS_CONNECTION_STRING", broker.connection_string)
    records = [{"id": n} for n in range(300)]
    forward(records, hub(broker, java, key="#{id}"))
    assert [(int(key), json.loads(value)) for key, value in broker.read("hub")] == list(enumerate(records))
    assert b"SharedAccessKey" not in graph(hub(broker, java))


def test_a_wrong_connection_string_fails_the_job(broker, java):
    wrong = broker.connection_string.replace("dGVzdC1rZXk=", "d3Jvbmc=")
    with pytest.raises(Exception, match="Authentication failed") as failure:
        forward([{"id": 1}], hub(broker, java, connection_string=wrong))
    assert "d3Jvbmc" not in str(failure.value)


def test_a_given_connection_string_stays_out_of_display_data(broker, java):
    from ..support import running

    job = running.pipeline()
    _ = running.source(job, []) | hub(broker, java, connection_string=broker.connection_string)
    steps = job.to_runner_api().components.transforms.values()
    assert not [item for step in steps for item in step.display_data if b"SharedAccessKey" in item.payload]


def test_event_hubs_settings_come_from_the_connection_string():
    sink = WriteToEventHubs(connection_string=f"{AZURE};EntityPath=logs", batch_millis=5000)
    config = sink.settings.producer_config
    assert (sink.settings.topic, config["bootstrap.servers"]) == ("logs", "ns.servicebus.windows.net:9093")
    assert (config["linger.ms"], config["max.in.flight.requests.per.connection"]) == ("5000", "1")
    assert int(config["max.request.size"]) < 1_046_528
    unordered = WriteToEventHubs("logs", connection_string=AZURE, unordered=True)
    assert unordered.settings.producer_config["max.in.flight.requests.per.connection"] == "5"
    assert "c2VjcmV0" not in repr((sink, sink.settings, sink.display_data()))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: WriteToKafka("events"), "bootstrap_servers"),
        (lambda: WriteToKafka("#{topic}", bootstrap_servers="b:1"), "topic must be one name"),
        (lambda: WriteToKafka("t", bootstrap_servers="b:1", producer_config={"acks": 0}), "loses records"),
        (lambda: WriteToKafka("t", bootstrap_servers="b:1", producer_config={"bootstrap.servers": "c"}), "not both"),
        (lambda: WriteToEventHubs("hub"), "EVENT_HUBS_CONNECTION_STRING"),
        (lambda: WriteToEventHubs("hub", connection_string="SharedAccessKey=c2VjcmV0"), "Endpoint="),
        (lambda: WriteToEventHubs(connection_string=AZURE), "event_hub"),
        (lambda: WriteToEventHubs("a", connection_string=f"{AZURE};EntityPath=b"), "EntityPath"),
        (lambda: WriteToEventHubs("a", connection_string=AZURE, batch_millis=5), "batch_millis"),
    ],
)
def test_wrong_settings(build, message):
    with pytest.raises(ConfigError, match=message) as failure:
        build()
    assert "c2VjcmV0" not in str(failure.value)
