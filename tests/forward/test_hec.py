import json
import threading
from datetime import UTC, datetime

import pytest

from beam_s3sink import ConfigError, RecordError, StoreError
from beam_s3sink.forward import WriteToSplunkHec
from beam_s3sink.records import Batch

from ..support import receivers
from ..support.receivers import BUSY, TOKEN
from .running import forward, graph


def to(server, **settings):
    return WriteToSplunkHec(server.url, **{"token": TOKEN} | settings)


def numbered(count):
    return [{"id": n} for n in range(count)]


def ids(server):
    return sorted(event["event"]["id"] for event in server.accepted)


def test_the_catalogue_example(hec):
    records = [
        {"body": f"my data {n}", "source_type": f"type{n}", "id": f"id{n}", "source": "mysource", "host": f"myhost{n}"}
        | {"timestamp": 1234567890010 + n}
        for n in (1, 2, 3)
    ]
    records[0]["attributes"], records[1]["attributes"] = {"attr1": "val1", "index": "index1"}, {"index": "index2"}
    forward(records, to(hec, index="#{attributes.index}", default_index="events_idx_2", gzip=True, batch_size="100B"))
    assert sorted(hec.accepted, key=lambda event: event["time"]) == [
        {"event": f"my data {n}", "sourcetype": f"type{n}", "source": "mysource", "host": f"myhost{n}"}
        | {"index": index, "time": f"1234567890.01{n}"}
        for n, index in enumerate(("index1", "index2", "events_idx_2"), 1)
    ]
    assert [batch.headers["Content-Encoding"] for batch in hec.batches] == ["gzip"] * 3


@pytest.mark.parametrize(
    ("record", "settings", "event"),
    [
        ("a line", {}, {"event": "a line"}),
        ({"body": "é".encode(), "timestamp": -1}, {}, {"event": "é"}),
        ({"body": 0, "sourcetype": "a", "source_type": "b"}, {}, {"event": 0, "sourcetype": "a"}),
        ({"body": "x", "sourcetype": "", "source_type": "b"}, {}, {"event": "x", "sourcetype": "b"}),
        ({"body": "x", "n": {"a": 1}, "_own": 1}, {}, {"event": "x", "fields": {"n": '{"a":1}'}}),
        ({"body": "x", "attributes": {"a": 1}}, {"keep_attributes": True}, {"event": "x", "fields": {"a": "1"}}),
        ({"body": None, "n": 1}, {}, {"event": {"body": None, "n": 1}}),
        ({"host": "h", "n": 2**70}, {}, {"event": {"host": "h", "n": 2**70}, "host": "h"}),
        ({"body": "x", "timestamp": datetime(2024, 1, 1, tzinfo=UTC)}, {}, {"event": "x", "time": "1704067200.000"}),
        (
            {"m": [1], "at": "2024-01-01T00:00:00.123Z", "app": "a/b:c"},
            {"event": "#{m}", "time": "#{at}", "source": "#{app}|${/none}", "host": lambda record: len(record)},
            {"event": [1], "time": "1704067200.123", "source": "a/b:c|unknown", "host": "3"},
        ),
    ],
)
def test_event_mapping(hec, record, settings, event):
    forward([record], to(hec, **settings))
    assert hec.accepted == [event]


def test_records_that_make_no_event_are_rejected(hec):
    bad = [{"body": ""}, {"body": True}, {"body": b"\xff"}, {"x": object()}, {"x": "\ud800"}, {}, None]
    outcome = forward([{"id": 0}, Batch(bad), {"id": 1}], to(hec, allow_dropping_events=True))
    assert ids(hec) == [0, 1]
    assert len(outcome.rejected) == outcome.counters["records_rejected"] == len(bad)


def test_an_unreadable_time_is_counted_by_default_and_rejected_when_asked_for(hec):
    records = [{"body": "x", "timestamp": "soon"}]
    assert forward(records, to(hec)).counters["times_left_out"] == 1
    with pytest.raises(RecordError, match="time: not a time"):
        forward(records, to(hec, time="#{timestamp}"))


def test_ready_made_payloads_go_as_they_are(hec):
    payloads = [b'{"event": "a"}{"event": "b", "index": "own"}', b"not JSON", '{"event":"c"}', b""]
    hec.keeps_events_before_a_bad_one = False
    sink = to(hec, payload="#{json}", index="given", allow_dropping_events=True)
    outcome = forward([{"json": payload} for payload in payloads], sink)
    assert [(event["event"], event["index"]) for event in hec.accepted] == [
        ("a", "given"),
        ("b", "own"),
        ("c", "given"),
    ]
    assert {rejected.record["json"] for rejected in outcome.rejected} == {b"", b"not JSON"}


def test_batches_fill_up_to_their_size(hec):
    forward(numbered(2000), to(hec, batch_size="2KB"))
    sizes = sorted(len(batch.body) for batch in hec.batches)
    assert ids(hec) == list(range(2000))
    assert 2048 - 25 < sizes[1] <= sizes[-1] <= 2048


def test_requests_overlap_up_to_their_limit(hec):
    together, arrived = threading.Barrier(3, timeout=20), []

    def wait():
        together.wait()
        arrived.append(len(hec.batches))

    hec.on_batch = wait
    forward(numbered(6), to(hec, batch_size=1, max_in_flight=3))
    assert ids(hec) == list(range(6))
    assert len(arrived) == 6
    assert len({batch.headers["X-Splunk-Request-Channel"] for batch in hec.batches}) == 3


def test_passing_faults_are_retried_with_growing_delays(hec, delays):
    hec.faults = [BUSY, (429, ""), receivers.HANG_UP, receivers.LOSE_ANSWER, (500, {"code": 8}), receivers.STALL]
    outcome = forward(numbered(5), to(hec, timeout_secs=1))
    assert ids(hec) == list(range(5))
    assert outcome.counters["records_sent"] == 5
    assert len(delays) == 6
    assert delays == sorted(delays)


def test_a_server_that_stays_busy_fails_the_job(hec, delays):
    hec.faults = [BUSY] * 9
    with pytest.raises(StoreError, match=r"503.*Server is busy"):
        forward(numbered(1), to(hec, max_retries=2, allow_dropping_events=True))
    assert len(hec.batches) == 3


def test_a_batch_that_is_never_acknowledged_is_sent_again(hec, delays):
    hec.faults = [receivers.LOSE_BATCH]
    forward(numbered(3), to(hec, ack_timeout_secs=1))
    assert (ids(hec), len(hec.batches)) == ([0, 1, 2], 2)
    poll = hec.requests[-1].headers
    assert poll["Cookie"] == f"node={poll['X-Splunk-Request-Channel']}"  # as a load balancer needs


@pytest.mark.parametrize("check_token", [True, False])
def test_a_token_without_acknowledgement_needs_ack_off(check_token):
    with receivers.Hec(acks=False) as hec:
        forward(numbered(2), to(hec, ack=False, check_token=check_token))
        assert ids(hec) == [0, 1]
        with pytest.raises(StoreError, match="ack=False"):
            forward(numbered(2), to(hec, check_token=check_token))
        assert len(hec.batches) == (1 if check_token else 2)


@pytest.mark.parametrize("check_token", [True, False])
def test_a_wrong_token_stops_the_job_at_once(hec, delays, check_token):
    with pytest.raises(StoreError, match="check the token") as failure:
        forward(numbered(2), to(hec, token="wrong-secret", check_token=check_token, allow_dropping_events=True))
    assert (len(hec.requests), len(hec.batches), delays) == (1, 0 if check_token else 1, [])
    assert "wrong-secret" not in str(failure.value)


def test_no_token_is_shown_even_if_the_server_repeats_it(hec, delays, caplog):
    hec.faults, sink = [(503, f"busy, {TOKEN}")] * 9, to(hec, max_retries=8)
    with pytest.raises(StoreError, match="busy") as failure:
        forward(numbered(1), sink)
    assert "still trying" in caplog.text
    assert TOKEN not in repr((failure.value, caplog.text, sink, sink.settings, sink.display_data()))


def test_url_and_token_from_the_environment(hec, monkeypatch):
    monkeypatch.setenv("SPLUNK_HEC_URL", f"{hec.url}/services/collector/")
    monkeypatch.setenv("SPLUNK_HEC_TOKEN", TOKEN)
    forward(["x"], WriteToSplunkHec(index="main"))
    assert hec.accepted == [{"event": "x", "index": "main"}]
    assert TOKEN.encode() not in graph(WriteToSplunkHec())
    assert TOKEN.encode() in graph(to(hec))


@pytest.mark.parametrize("keeps", [True, False])
@pytest.mark.parametrize("first_event_number", [0, 1])
def test_only_the_refused_events_are_rejected(hec, keeps, first_event_number):
    hec.indexes, hec.keeps_events_before_a_bad_one, hec.first_event_number = {"main"}, keeps, first_event_number
    bad = {0, 17, 18, 299}
    records = [{"id": n, "to": "gone" if n in bad else "main"} for n in range(300)]
    outcome = forward(records, to(hec, index="#{to}", allow_dropping_events=True))
    assert set(ids(hec)) == set(range(300)) - bad
    assert [rejected.record for rejected in outcome.rejected] == [records[n] for n in sorted(bad)]
    assert all("Incorrect index" in rejected.reason for rejected in outcome.rejected)
    assert outcome.counters["records_sent"] == 296


def test_a_refused_event_fails_the_job_with_its_place(hec):
    hec.indexes = {"main"}
    batch = Batch([{"to": "main"}, {"to": "gone"}], "events.json", [4, 9])
    with pytest.raises(RecordError, match=r"events.json, line 9: .*Incorrect index"):
        forward([batch], to(hec, index="#{to}"))


def test_a_request_that_is_too_large_is_split(hec):
    hec.most_bytes, large = 300, {"id": -1, "text": "x" * 300}
    outcome = forward([*numbered(50), large], to(hec, allow_dropping_events=True))
    assert ids(hec) == list(range(50))
    assert [rejected.record for rejected in outcome.rejected] == [large]


@pytest.mark.parametrize("answer", [(200, "<html>Log in</html>"), (302, ""), (404, ""), (400, {"code": 10})])
def test_an_answer_that_is_not_about_the_events_fails_the_job(hec, answer):
    hec.faults = [answer]
    with pytest.raises(StoreError, match=f"answered {answer[0]}"):
        forward(numbered(2), to(hec, allow_dropping_events=True))


@pytest.mark.filterwarnings("ignore:Unverified HTTPS")
def test_tls_is_verified(tmp_path, delays):
    ca, key = receivers.certificate(tmp_path)
    with receivers.Hec(key=key) as hec:
        with pytest.raises(StoreError, match="not trusted"):
            forward(numbered(1), to(hec))
        assert (hec.requests, delays) == ([], [])
        forward(numbered(1), to(hec, verify=ca))
        forward(numbered(1), to(hec, verify=False))
        assert [json.loads(batch.body) for batch in hec.batches] == [{"event": {"id": 0}}] * 2


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"url": None}, "SPLUNK_HEC_URL"),
        ({"token": None}, "SPLUNK_HEC_TOKEN"),
        ({"url": "http://user:hidden@127.0.0.1:1"}, "url must look like"),
        ({"token": "Splunk hidden"}, "token must be"),
        ({"token": b"hidden"}, "token must be text"),
        ({"batch_size": "101MB"}, "batch_size must be from"),
        ({"batch_size": "large"}, "such as 2MB"),
        ({"max_in_flight": 0}, "max_in_flight"),
        ({"verify": "/no/such.pem"}, "CA bundle"),
        ({"index": "#{"}, "index: template"),
        ({"indx": "a"}, "did you mean index"),
        ({"payload": "#{a}", "host": "h"}, "host has no effect"),
        ({"payload": "#{a}", "index": "#{b}"}, "must be constants"),
        ({"event": "#{a}", "keep_attributes": True}, "keep_attributes has no effect"),
        ({"ack": False, "ack_timeout_secs": 5}, "no effect"),
    ],
)
def test_wrong_settings(settings, message):
    with pytest.raises(ConfigError, match=message) as failure:
        graph(WriteToSplunkHec(**{"url": "http://127.0.0.1:1", "token": TOKEN} | settings))
    assert "hidden" not in str(failure.value)
