import pytest

from ..support import receivers


@pytest.fixture(autouse=True)
def _no_destinations_from_the_environment(monkeypatch):
    names = ("SPLUNK_HEC_URL", "SPLUNK_HEC_TOKEN", "SIGNALFX_URL", "SIGNALFX_TOKEN")
    for name in (*names, "KAFKA_BOOTSTRAP_SERVERS", "EVENT_HUBS_CONNECTION_STRING"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def hec():
    with receivers.Hec() as server:
        yield server


@pytest.fixture
def signalfx():
    with receivers.SignalFx() as server:
        yield server
