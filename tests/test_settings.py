import dataclasses
import pickle

import apache_beam as beam
import pytest
from apache_beam.transforms.display import DisplayData

from beam_s3sink import ConfigError, S3Connection, WriteToS3
from beam_s3sink.settings import Settings
from beam_s3sink.sources.settings import ReadSettings

from .support.running import pipeline, source
from .support.tools import ROOT


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"size_md": 1}, "did you mean size_mb"),
        ({"format": "orc"}, "format must be one of"),
        ({"compression": "snappy"}, "compression must be one of gzip, zstd, none for json"),
        ({"compression_level": 3}, "compression_level has no effect"),
        ({"compression": "gzip", "compression_level": 10}, "from 1 to 9"),
        ({"size_mb": -1}, "size_mb must be finite and not negative"),
        ({"size_mb": float("nan")}, "size_mb must be finite"),
        ({"size_mb": "64"}, "size_mb must be a number"),
        ({"max_records": 1.5}, "max_records must be a whole number"),
        ({"max_records": True}, "max_records must be a whole number"),
        ({"allow_dropping_events": "false"}, "must be true or false"),
        ({"include_keys": "id"}, "include_keys must be a list"),
        ({"include_keys": ["a"], "exclude_keys": ["b"]}, "only one of"),
        ({"format": "csv", "schema": ["a"], "exclude_keys": ["b"]}, "only one of"),
        ({"schema": ["a"]}, "schema has no effect on json"),
        ({"row_group_mb": 64}, "row_group_mb has no effect on json"),
        ({"format": "parquet", "row_group_mb": 513}, "from 1 to 512"),
        ({"timestamp_field": "t"}, "timestamp_field has no effect"),
        ({"timezone": "Asia/Tokyo"}, "timezone has no effect"),
        ({"prefix": "%{yyyy}", "timezone": "Mars/Base"}, "is unknown"),
        ({"prefix": "%{yyyy}", "timestamp_field": "t", "use_element_timestamp": True}, "not both"),
        ({"key_id": "k"}, "key_id has no effect"),
        ({"algorithm": "AES-256", "key_id": "k"}, "key_id has no effect"),
        ({"algorithm": "rot13"}, "algorithm must be"),
        ({"storage_class": "COLD"}, "storage_class must be"),
        ({"metadata": {"a": "x\r\nEvil: 1"}}, "printable ASCII"),
        ({"expected_bucket_owner": "me"}, "12 digits"),
        ({"bucket": "#{tenant}"}, "literal name"),
        ({"bucket": "b/prefix"}, "literal name"),
        ({"bucket": "s3://b/one", "prefix": "two"}, "given twice"),
        ({"bucket": "file:///out", "algorithm": "KMS"}, "no effect on a local folder"),
        ({"prefix": "a", "rejected_prefix": "a/"}, "must differ"),
        ({"staging_location": "gs://b"}, "staging_location must be"),
        ({"connection": {"external_id": "x"}}, "no effect without role_arn"),
        ({"connection": {"endpoint_url": "localhost:9000"}}, "endpoint_url must look like"),
    ],
)
def test_a_wrong_setting_fails_when_the_transform_is_built(settings, message):
    with pytest.raises(ConfigError, match=message):
        WriteToS3(**{"bucket": "b"} | settings)


def test_zero_and_empty_text_select_the_default():
    placeholders = dict.fromkeys(("size_mb", "rollover_secs", "inactivity_secs", "row_group_mb", "max_records"), 0)
    placeholders |= dict.fromkeys(("format", "compression", "algorithm", "key_id", "timezone"), "")
    assert WriteToS3("b", **placeholders).settings == WriteToS3("b").settings


def test_spellings():
    settings = WriteToS3("s3://b/logs/#{a}", format="AVRO", compression="Gzip", algorithm="aes-256").settings
    assert (settings.bucket, settings.prefix) == ("b", "logs/#{a}")
    assert (settings.format, settings.compression, settings.algorithm) == ("avro", "deflate", "AES256")


def test_display_data_shows_settings_and_no_secret():
    connection = S3Connection(
        role_arn="arn:aws:iam::123456789012:role/writer",
        external_id="SECRET1",
        sts_headers={"x": "SECRET2"},
        access_key_id="SECRET3",
        secret_access_key="SECRET4",
        session_token="SECRET5",
    )
    sink = WriteToS3("b", "#{a}", compression="gzip", connection=connection, metadata={"token": "SECRET6"})
    shown = {item.key: item.value for item in DisplayData.create_from(sink).items}
    assert {"bucket": "b", "prefix": "#{a}", "format": "json", "compression": "gzip"}.items() <= shown.items()
    assert "SECRET" not in repr(shown) + repr(connection)
    assert pickle.loads(pickle.dumps(connection)) == connection


def test_beams_own_s3_options_work_with_no_argument(minio_bucket, monkeypatch):
    flags = [f"--s3_endpoint_url={minio_bucket.endpoint}", "--s3_access_key_id=test-access-key"]
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:1")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    with pipeline("fn", *flags, "--s3_secret_access_key=test-secret-key") as job:
        source(job, [{"id": 1}]) | WriteToS3(minio_bucket.name, connection=S3Connection(max_retries=0))
    assert len(minio_bucket.keys()) == 1


@pytest.mark.parametrize(
    ("flags", "settings", "message"),
    [
        (["--runner=PortableRunner"], {}, "barrier cannot be chosen for PortableRunner"),
        (["--runner=FlinkRunner", "--streaming"], {}, "needs --checkpointing_interval"),
        (["--runner=FlinkRunner"], {"size_mb": 65}, "needs a staging_location"),
        (["--runner=DirectRunner"], {"barrier": "stable_input"}, "only for a stream on Flink"),
    ],
)
def test_what_a_runner_cannot_do_is_refused_when_the_pipeline_is_built(flags, settings, message):
    with pytest.raises(ConfigError, match=message):
        beam.Pipeline(argv=flags) | beam.Create([{}]) | WriteToS3("b", **settings)


@pytest.mark.parametrize(
    ("kind", "page"), [(Settings, "reference"), (S3Connection, "reference"), (ReadSettings, "reading")]
)
def test_the_docs_describe_every_setting(kind, page):
    text = (ROOT / "docs" / f"{page}.md").read_text()
    assert [field.name for field in dataclasses.fields(kind) if f"`{field.name}`" not in text] == []
