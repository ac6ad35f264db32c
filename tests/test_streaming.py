"""Timers, on the local streaming runner's test clock."""

import apache_beam as beam
import pytest
from apache_beam.testing.test_stream import TestStream as Stream
from apache_beam.transforms import trigger, window

from beam_s3sink import WriteToS3

from .support.running import collect, files, ids, json_lines, pipeline, write


def at_seconds(arrivals, until, step=5):
    stream = Stream()
    for now in range(0, until, step):
        if now in arrivals:
            stream.add_elements([{"id": now}])
        stream.advance_processing_time(step)
    return stream


def test_c06_a_quiet_stream_flushes_on_time(tmp_path):
    with pipeline("bundle-streaming") as job:
        records = job | at_seconds([0, *range(1000, 1201, 25)], until=1300)
        result = records | WriteToS3(f"file://{tmp_path}", rollover_secs=120, inactivity_secs=60)
        stamped = beam.Map(lambda each, at=beam.DoFn.TimestampParam: (float(at), each.records, each.closed_by))
        closed = collect(result.objects | stamped)
    assert closed == [(60, 1, "inactivity"), (1120, 5, "rollover"), (1245, 4, "rollover")]


def test_c02_the_count_starts_again_after_a_quiet_spell_but_no_key_does(tmp_path):
    outcome = write(at_seconds([0, 5, 200], until=300), tmp_path, engine="bundle-streaming", max_records=1)
    assert [written.key[-7:] for written in outcome.objects] == ["-0.json", "-1.json", "-0.json"]
    assert ids(json_lines(files(tmp_path))) == [0, 5, 200]


def test_parquet_closes_each_minute_where_there_are_no_checkpoints(tmp_path):
    outcome = write(at_seconds(range(0, 130, 10), until=130), tmp_path, engine="bundle-streaming", format="parquet")
    assert [each[2::2] for each in outcome.objects] == [(6, "checkpoint"), (6, "checkpoint"), (1, "end")]


def test_an_object_closes_by_size_as_soon_as_it_is_full(tmp_path):
    with pipeline("bundle-streaming") as job:
        result = job | at_seconds(range(100, 200, 5), until=400) | WriteToS3(f"file://{tmp_path}", size_mb=60 / 2**20)
        closed = collect(result.objects)
    assert [each[2:] for each in closed] == [(5, 55, "size")] * 3 + [(5, 55, "inactivity")]


def test_quiet_prefixes_leave_no_state(tmp_path):
    job = pipeline("bundle-streaming")
    stream = Stream().add_elements([{"t": n} for n in range(50)]).advance_processing_time(61)
    written = collect((job | stream | WriteToS3(f"file://{tmp_path}", "#{t}")).objects)
    result = job.run()
    result.wait_until_finish()
    states = result._evaluation_context._transform_keyed_states
    assert [each.closed_by for each in written] == ["inactivity"] * 50
    assert [keys for step, keys in states.items() if step.full_label.endswith("Roll")] == [{}]


def test_metrics_count_every_bundle(tmp_path):
    outcome = write(at_seconds([0, 100, 200], until=300), tmp_path, engine="bundle-streaming")
    assert outcome.counters["objects_closed_by_inactivity"] == outcome.counters["records_written"] == 3


@pytest.mark.parametrize(
    ("windowing", "copies"),
    [
        (beam.WindowInto(window.GlobalWindows()), 1),
        (beam.WindowInto(window.FixedWindows(60)), 1),
        (beam.WindowInto(window.Sessions(45)), 1),
        (beam.WindowInto(window.SlidingWindows(90, 30)), 3),
        (beam.WindowInto(window.GlobalWindows(), trigger.AfterCount(1), trigger.AccumulationMode.DISCARDING), 1),
    ],
)
def test_c09_any_window_and_late_records(tmp_path, windowing, copies):
    stream = Stream()
    for number in range(1, 7):
        stream.advance_watermark_to(number * 30).add_elements([window.TimestampedValue({"id": number}, number * 30)])
    stream.advance_watermark_to(10_000).add_elements([window.TimestampedValue({"id": 7}, 1)])
    with pipeline("bundle-streaming") as job:
        result = job | stream | windowing | WriteToS3(f"file://{tmp_path}")
    assert ids(json_lines(files(tmp_path))) == sorted([*range(1, 8)] * copies)
    assert result.objects.windowing.is_default() and result.rejected.windowing.is_default()


def test_a_stream_under_the_plain_name_direct_runner(tmp_path):
    with beam.Pipeline("DirectRunner", argv=["--streaming"]) as job:
        job | beam.Create([{"id": 1}, {"id": 2}]) | WriteToS3(f"file://{tmp_path}")
    assert ids(json_lines(files(tmp_path))) == [1, 2]
