import pytest

from beam_s3sink import S3Connection

CALL = '...| into s3("prod", "logs", "a/#{host}", 32, 180, "json", 45, "", "", "gzip");'
EXPECTED = {
    **{"bucket": "logs", "prefix": "a/#{host}", "format": "json", "compression": "gzip", "size_mb": 32},
    **{"rollover_secs": 180, "inactivity_secs": 45, "connection": S3Connection(profile="prod")},
}
NAMED = 'compression: "gzip", format: "JSON", inactivity_secs: 45, rollover_secs: 180L, size_mb=32'


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.spl2", CALL),
        ("a.spl2", f'| into s3({NAMED}, bucket: "logs", prefix: "a/#{{host}}", connection_id: "prod")'),
        ("a.spl2", f'INTO S3("prod", "logs", "a/#{{host}}", {NAMED})'),
        ("A.SPL2", "\ufeff// archive\r\n/* of | all; */\r\n" + CALL.replace(", ", ",\r\n\t") + " // end"),
        ("a.spl", CALL.encode("utf-16")),
    ],
)
def test_spellings_of_one_call_agree(read, name, text):
    assert [sink.arguments for sink in read(name, text).sinks] == [EXPECTED]


@pytest.mark.parametrize(("given", "used"), [(0, None), (1, 60), (89, 60), (90, 120), (120, 120), (149, 120)])
def test_rollover_is_the_nearest_minute(read, given, used):
    plan = read("a.spl2", f'into s3("c", "b", "p", 1, {given}, "json")')
    assert plan.sinks[0].settings().rollover_secs == used
    assert any("rounded" in note for note in plan.notes) == (given not in (0, used))


def test_parquet_drops_limits_and_says_so(read):
    plan = read("a.spl2", 'into s3("", "b", "", 900, 600, "Parquet", 5, "KMS", "key-1", "snappy", 64, true)')
    settings = plan.sinks[0].settings()
    assert settings.closes_at_checkpoints
    assert settings.given() == {
        **{"bucket": "b", "format": "parquet", "compression": "snappy", "row_group_mb": 64},
        **{"allow_dropping_events": True, "algorithm": "aws:kms", "key_id": "key-1"},
    }
    assert [note.split()[2] for note in plan.notes if "dropped" in note] == [
        "size_mb",
        "rollover_secs",
        "inactivity_secs",
    ]


def test_json_drops_parquet_arguments_and_says_so(read):
    plan = read("a.spl2", 'into s3("", "b", "", 0, 0, "json", 0, "", "", "", 256, true, {})')
    assert plan.sinks[0].settings().given() == {"bucket": "b"}
    assert len(plan.notes) == 2


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (f'| from tap()\n| eval x="a|b;"\n| where x > 1\n| {CALL[4:]}', "line 1: from tap, eval, where cannot be run"),
        (f"{CALL}\n| stats count()", "line 2: stats cannot be run"),
        ("$all = from tap();", "from tap cannot be run"),
        ("// nothing", "holds no call"),
        ("into lake()", "lake is not a known sink"),
        ('into s3("c",\n"b"', "ends too soon"),
        ('into s3("c",\n,)', "line 2: the file has a syntax error"),
        ('into s3("c", "b",\n colour: "red")', "line 2: colour is not supported"),
        ('into s3("c", "b", bucket: "b")', "bucket is given twice"),
        ('into s3(bucket: "b", "c")', "unnamed argument after a named one"),
        ("into s3(" + "0," * 13 + "0)", "at most 13 arguments"),
        ('into s3("c", "b")', "format is missing"),
        ('into s3("c", "", format: "json")', "bucket is missing"),
        ('into s3(\'c\', "b", format: "json")', "connection_id must be in double quotes"),
        ('into s3("c", "b", format: "orc")', "format must be json or parquet"),
        ('into s3("c", "b", "p", -1, 0, "json")', "size_mb must be a whole number"),
        ('into s3("c", "b", host, 1, 0, "json")', "prefix must be in quotes"),
        ('into s3("c", lower("B"), format: "json")', "the function lower is not supported"),
        ('into s3("c", "b",\n"#{}", 1, 0, "json")', "line 2: prefix: template"),
        ('into s3("c", "b", "${x}", 1, 0, "json")', "DSP kept as text"),
        ('into s3("c", "b", "\\q", 1, 0, "json")', "wrong escape"),
        ('into s3("c", "b", format: "json",\n\ncompression: "snappy")', "line 3: compression: compression must"),
        ('into s3("c", "b", format: "json", parameters: {"a": "b"})', "parameters must be empty"),
        ("into s3(" + "[" * 5000 + "]" * 5000 + ")", "nested deeper than 32"),
        ('into write_index("", concat("a", host))', "dataset uses concat()"),
        ('into write_index("", map_get(attributes, key))', "key in quotes"),
        ('into splunk_enterprise("c", "i", null, {\n"hec-turbo": "true"})', "line 2: hec-turbo is not supported"),
        ('into write_kafka("a", "t", null, v); into write_kafka("b", "t", null, v)', "differs from an earlier"),
        ('into write_kinesis("a", "s")', "body is missing"),
    ],
    ids=lambda value: value[:30],
)
def test_refusals_name_the_cause(refusal, text, said):
    assert said in refusal("a.spl2", text)


@pytest.mark.parametrize(
    ("call", "transform", "arguments"),
    [
        (
            'splunk_enterprise_indexes("c", cast(map_get(attributes, "a/b"), "string"), "spare", {"async": "true",'
            ' "async-timeout-ms": 2500, "async-capacity": "4", "hec-enable-ack": "false"}, "1MB", 500)',
            "WriteToSplunkHec",
            {"index": "#{/attributes/a~1b}", "default_index": "spare", "ack": False, "timeout_secs": 2.5}
            | {"max_in_flight": 4, "batch_size": "1MB", "batch_millis": 500},
        ),
        (
            'splunk_enterprise("c", "web", packed, {"async-capacity": "4", "hec-gzip-compression": true})',
            "WriteToSplunkHec",
            {"index": "web", "payload": "#{/packed}", "gzip": True},
        ),
        ('write_index("", "")', "WriteToSplunkHec", {"index": "main"}),
        (
            'write_kafka(12ab-34cd, clicks, to_bytes(""), to_bytes(\'the body\'), {"linger.ms": 5})',
            "WriteToKafka",
            {"topic": "clicks", "value": "#{/the body}", "producer_config": {"linger.ms": "5"}},
        ),
        (
            'write_kinesis("c", body: get("raw"), stream-Name: "s", partition-key: user.id)',
            "WriteToKinesis",
            {"stream": "s", "body": "#{/raw}", "partition_key": "#{/user/id}"},
        ),
        (
            'signalfx("c", "load", 0.5, "GAUGE", 1700000000000L, {"on": host}, {"batch_interval_msecs": "90"})',
            "WriteToSignalFx",
            {"metric_name": "load", "metric_value": 0.5, "metric_type": "GAUGE", "batch_millis": 90}
            | {"metric_timestamp": 1700000000000, "metric_dimensions": {"on": "#{/host}"}},
        ),
        (
            'event_hubs("c", "hub", value, "k", {"batch_window": "20", "unordered": "true"})',
            "WriteToEventHubs",
            {"event_hub": "hub", "value": "#{/value}", "key": "k", "batch_millis": 20, "unordered": True},
        ),
        ("write_null()", "WriteToNull", {}),
    ],
)
def test_other_sinks_become_arguments_that_the_transforms_take(read, monkeypatch, call, transform, arguments):
    from beam_s3sink import forward

    monkeypatch.setenv("KAFKA_BOOTSTRAP_SERVERS", "127.0.0.1:1")
    monkeypatch.setenv("EVENT_HUBS_CONNECTION_STRING", "Endpoint=sb://127.0.0.1:1/;SharedAccessKey=k")
    (sink,) = read("a.spl2", f"...| into {call};").sinks
    assert (sink.transform, sink.arguments) == (transform, arguments)
    assert not getattr(forward, transform)(**arguments).rejects
