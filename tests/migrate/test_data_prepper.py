import pytest

from beam_s3sink import S3Connection

from .samples import QUEUE, ROLE, SECRET, nested_prepper, prepper

PLAIN = {"bucket": "logs", "format": "json", "extension": "ndjson", "size_mb": 50}


def test_both_layouts_agree(read):
    flat = f"""\
        aws: {{region: us-east-1, sts_role_arn: "{ROLE}"}}
        max_retries: 3  # a comment
        object_key:
          path_prefix: web/%{{yyyy}}/${{/tenant}}/
        threshold: {{event_count: 2, maximum_size: 8192kb, event_collect_timeout: PT1M30S}}
    """
    expected = PLAIN | {
        **{"prefix": "web/%{yyyy}/${/tenant}/", "max_records": 2, "size_mb": 8, "rollover_secs": 90},
        **{"inactivity_secs": 90, "connection": S3Connection("us-east-1", role_arn=ROLE, max_retries=3)},
    }
    assert read("a.yaml", 'version: "2"\n' + prepper(flat, bucket="s3://logs")).sinks[0].arguments == expected
    assert read("A.YML", "\ufeff" + nested_prepper("logs").replace("\n", "\r\n")).sinks[0].arguments == expected


@pytest.mark.parametrize(
    ("options", "arguments"),
    [
        ("threshold: {event_count: 0, maximum_size: 1.5gb}", {"size_mb": 1536}),
        ("threshold: {event_collect_timeout: 1500ms}", {"rollover_secs": 1.5, "inactivity_secs": 1.5}),
        ("compression: none", {}),
        ("compression: gzip", {"compression": "gzip"}),
        ("include_keys: [no, 010]", {"include_keys": ["no", "010"]}),
        ("exclude_keys: [pin]", {"exclude_keys": ["pin"]}),
        ("server_side_encryption: {type: S3}", {"algorithm": "AES-256"}),
        ("server_side_encryption: {type: kms, kms_key_id: k}", {"algorithm": "KMS", "key_id": "k", "bucket_key": True}),
        ("server_side_encryption: {type: kms, bucket_key_enabled: false}", {"algorithm": "KMS", "bucket_key": False}),
        ("server_side_encryption: {type: kms_dsse}", {"algorithm": "DSSE-KMS"}),
        ("default_bucket_owner: 000123456701", {"expected_bucket_owner": "000123456701"}),
        (
            "bucket_owners: {logs: 111111111111}\ndefault_bucket_owner: 222222222222",
            {"expected_bucket_owner": "111111111111"},
        ),
        (
            f"bucket_owners: {{other: 111111111111}}\naws: {{sts_role_arn: '{ROLE}'}}",
            {"expected_bucket_owner": "210987654321", "connection": S3Connection(role_arn=ROLE)},
        ),
        ("object_metadata: {number_of_events_key: n}", {"count_metadata_key": "n"}),
        ("predefined_object_metadata: {number_of_objects: n}", {"count_metadata_key": "n"}),
        ("<<: {compression: gzip, bucket: other}", {"compression": "gzip"}),
    ],
)
def test_options(read, options, arguments):
    assert read("a.yaml", prepper(options)).sinks[0].arguments == PLAIN | arguments


@pytest.mark.parametrize("kind", ["in_memory", "local_file", "multipart"])
def test_buffer_types_are_reported_as_unnecessary(read, kind):
    plan = read("a.yaml", prepper(f"buffer_type: {kind}"))
    assert plan.sinks[0].arguments == PLAIN
    assert plan.notes[0].startswith("line 7: buffer_type is unnecessary")


def test_an_sqs_source_becomes_the_input(read):
    source = f"""\
        source:
          s3:
            notification_type: sqs
            sqs: {{queue_url: "{QUEUE}", visibility_timeout: 60s}}
            codec: {{json: {{key_name: Records}}}}
            aws: {{region: eu-west-1}}
    """.rstrip(" ")
    plan = read("a.yaml", prepper(before=source))
    reading = {"filetype": "json", "json_field": "Records", "connection": S3Connection("eu-west-1")}
    assert plan.source.arguments == {"queue_url": QUEUE, **reading}
    assert "line 5: visibility_timeout is unnecessary" in plan.notes[0]


BOMB = "a0: &a0 [x, x, x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}, *a{n}]\n" for n in range(25))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        *(
            (prepper(f"{name}: x"), f"line 7: {name} is not supported")
            for name in ("default_bucket", "bucket_selector", "tags_target_key", "routes", "treshold")
        ),
        (prepper("object_key: {name_pattern_prefix: x}"), "line 7: name_pattern_prefix is not supported"),
        (prepper("compression: snappy"), "line 7: compression: compression must be one of gzip"),
        (prepper("threshold: {maximum_size: 50}"), "maximum_size must be a size"),
        (prepper("threshold: {maximum_size: 0mb}"), "more than zero"),
        (prepper("threshold: {event_collect_timeout: 15m}"), "event_collect_timeout must be a duration"),
        (prepper("buffer_type: tape"), "buffer_type must be in_memory or"),
        (prepper("include_keys: [a]\nexclude_keys: [b]"), "line 7: include_keys: give only one"),
        (prepper("include_keys: [a/b]"), "top-level names"),
        (prepper("bucket: again"), "line 7: bucket is given twice"),
        (prepper("bucket_owners: {other: 111111111111}"), "does not list this bucket"),
        (prepper("aws:\n  sts_role_arn: admin"), "line 8: sts_role_arn: role_arn must look like"),
        (prepper("aws: {region: '${{aws_secrets:a:b}}'}"), "secret store"),
        (prepper(bucket="logs-${/tenant}"), "line 4: bucket must be the literal name"),
        (prepper(codec="event_json:"), "line 6: event_json is not supported"),
        (prepper(codec="avro:"), "needs either schema or auto_schema"),
        (prepper(codec="csv: {header_file_location: x}"), "header_file_location is not supported"),
        (prepper(before="processor:\n  - grok:\n  - date:\n"), "line 2: processor cannot be run (grok, date)"),
        (prepper(before="route: [x]\n"), "line 2: route is not supported"),
        (prepper(before="source:\n  http:\n"), "line 3: http is not supported"),
        (prepper(before="source: {s3: {scan: {}}}\n"), "scan is not supported"),
        (prepper() + "    - opensearch:\n", "opensearch is not supported"),
        (prepper() + "second:\n  sink:\n", "second is not supported beside archive"),
        ("", "holds no pipeline"),
        ("- a", "must be a mapping"),
        ("a: \0", "control character"),
        ("a: !!python/object/apply:os.getcwd []", "YAML tag"),
        ("a: " + "[" * 5000, "nested deeper than 32"),
        ("a: &a [*a]", "nested deeper than 32"),
        (BOMB, "more than 10,000 values"),
        ("#" * 300_000, "256 KiB at most"),
        (b"a: \xff", "not UTF-8"),
    ],
    ids=lambda value: repr(value[-30:]),
)
def test_refusals_name_the_cause(refusal, text, said):
    assert said in refusal("a.yaml", text)


@pytest.mark.parametrize(
    "aws",
    [
        f"{{sts_external_id: {SECRET}}}",
        f"{{sts_external_id: [{SECRET}]}}",
        f"{{sts_external_id:{SECRET}}}",
        f"{{sts_external_id: *{SECRET}}}",
        f"{{sts_external_id: !{SECRET} x}}",
        f"{{sts_external_id: '{SECRET}}}",
        f"{{secret_key: {SECRET}}}",
        f"{{sts_role_arn: '{ROLE}', sts_header_overrides: {{x-pass:{SECRET}}}}}",
    ],
)
def test_errors_show_no_secret(refusal, aws):
    assert "hunter2" not in refusal("a.yaml", prepper(f"aws: {aws}"))
