from decimal import Decimal

import numpy as np
import pytest

from beam_s3sink import ConfigError, StoreError
from beam_s3sink.forward import WriteToSignalFx

from ..support.receivers import TOKEN
from .running import forward

FIELDS = {f"metric_{name}": f"#{{{name}}}" for name in ("name", "value", "type", "timestamp", "dimensions")}
GOOD = {"name": "cpu", "value": 1, "type": "GAUGE"}


def to(server, **settings):
    return WriteToSignalFx(server.url, **{"token": TOKEN, **FIELDS} | settings)


def test_the_catalogue_example(signalfx, monkeypatch):
    monkeypatch.setenv("SIGNALFX_URL", signalfx.url)
    monkeypatch.setenv("SIGNALFX_TOKEN", TOKEN)
    point = {"metric_name": "m", "metric_value": 0.33, "metric_type": "COUNTER", "metric_timestamp": 1583864717233}
    forward([{}], WriteToSignalFx(**point, metric_dimensions={"my_dimension": "1"}, gzip=True))
    assert signalfx.accepted == [
        {"metric": "m", "value": 0.33, "type": "counter", "timestamp": 1583864717233}
        | {"dimensions": {"my_dimension": "1"}}
    ]


def test_points_from_fields(signalfx):
    records = [
        GOOD | {"value": np.int64(0), "dimensions": {"code": 200, "none": None}},
        GOOD | {"value": Decimal("1.5"), "type": "CUMULATIVE_COUNTER", "timestamp": "2024-01-01T00:00:00.007Z"},
    ]
    forward(records, to(signalfx))
    assert signalfx.accepted == [
        {"metric": "cpu", "value": 0, "type": "gauge", "dimensions": {"code": "200"}},
        {"metric": "cpu", "value": 1.5, "type": "cumulative_counter", "timestamp": 1704067200007},
    ]


def test_each_dimension_is_an_argument(signalfx):
    sink = to(signalfx, metric_dimensions={"host": "#{h}", "two": lambda _: 2}, allow_dropping_events=True)
    outcome = forward([GOOD | {"h": "a"}, GOOD, GOOD | {"h": "x" * 257}], sink)
    assert [point["dimensions"] for point in signalfx.accepted] == [{"host": "a", "two": "2"}, {"two": "2"}]
    assert "'host' has over 256" in outcome.rejected[0].reason


@pytest.mark.parametrize(
    ("field", "values"),
    [
        ("name", [None, "", "x" * 257]),
        ("value", [None, "1", True, float("nan"), float("inf"), 2**63]),
        ("value", [float("nan")]),
        ("type", [None, "gauge", []]),
        ("timestamp", ["soon", 1e30]),
        ("dimensions", ["text", {"_a": "b"}, {"a" * 129: "b"}, {f"d{n}": "x" for n in range(37)}]),
    ],
)
def test_bad_points_are_rejected_before_they_are_sent(signalfx, field, values):
    outcome = forward([GOOD, *(GOOD | {field: value} for value in values)], to(signalfx, allow_dropping_events=True))
    assert len(signalfx.accepted) == 1
    assert [rejected.reason.split(":")[0] for rejected in outcome.rejected] == [f"metric_{field}"] * len(values)


def test_batches_faults_and_a_refused_point(signalfx, delays):
    signalfx.faults, signalfx.refused_metric = [(429, ""), (503, "")], "bad"
    records = [GOOD | {"value": n, "name": "bad" if n == 60 else "cpu"} for n in range(120)]
    outcome = forward(records, to(signalfx, batch_size=50, allow_dropping_events=True))
    assert sorted(point["value"] for point in signalfx.accepted) == [n for n in range(120) if n != 60]
    assert max(batch.body.count(b'"metric"') for batch in signalfx.batches) == 50
    assert ([rejected.record for rejected in outcome.rejected], len(delays)) == ([records[60]], 2)


def test_a_wrong_token_stops_the_job_at_once(signalfx):
    with pytest.raises(StoreError, match="check the token"):
        forward([GOOD], to(signalfx, token="wrong"))
    assert len(signalfx.requests) == 1


def test_an_answer_from_something_else_fails_the_job(signalfx):
    signalfx.faults = [(200, "<html>Log in</html>")]
    with pytest.raises(StoreError, match="ingest address"):
        forward([GOOD], to(signalfx))


@pytest.mark.parametrize(
    "setting",
    [
        {"metric_name": None},
        {"metric_value": None},
        {"metric_value": "latency"},
        {"metric_type": "gauge"},
        {"metric_timestamp": "ts"},
        {"metric_dimensions": {"1st": "#{a}"}},
        {"metric_dimensions": {"a": "#{"}},
        {"batch_size": 49},
        {"batch_size": 10_001},
        {"batch_millis": 100_001},
    ],
)
def test_wrong_settings(setting):
    with pytest.raises(ConfigError, match=next(iter(setting))):
        WriteToSignalFx(**FIELDS | setting)
