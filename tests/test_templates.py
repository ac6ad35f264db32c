import random
from collections import Counter
from datetime import UTC, date, datetime
from decimal import Decimal
from functools import partial
from zoneinfo import ZoneInfo

import pytest

from beam_s3sink import ConfigError
from beam_s3sink.template.fields import pluck
from beam_s3sink.template.prefix import Prefix, call_prefix
from beam_s3sink.template.times import TimeReader

from .support.running import files, query, write


def render(text, *records, counts=None, **options):
    prefixes, faults = Prefix(text, **options).render(
        partial(pluck, list(records)), len(records), [], Counter() if counts is None else counts
    )
    return [faults.get(position, prefix) for position, prefix in enumerate(prefixes)]


def shown(value, pattern="yyyy-MM-dd HH:mm:ss", **options):
    return render(f"#{{datetime:{pattern}}}", {"t": value}, time_field="t", **options)[0]


def test_c13_a_missing_field_is_unknown_but_zero_and_false_are_values():
    records = [{}, {"a": None}, {"a": "x"}, {"a": {"b": None}}, {"a": {"b": ""}}, {"a.b": "flat"}]
    assert set(render("a=#{ a.b }", *records)) == {"a=unknown"}
    values = (0, False, 1, True, 1.0, "1")
    assert render("#{a.b}", *({"a": {"b": value}} for value in values)) == ["0", "false", "1", "true", "1.0", "1"]


def test_pointers_reach_dotted_keys_and_list_items():
    record = {"a.b": "flat", "c/d": {"e": ["x", "y"]}}
    assert render("${/a.b}/${/c~1d/e/1}/${a.b}", record) == ["flat/y/flat"]


def test_c14_values_stay_one_segment_and_duckdb_reads_them_back(tmp_path):
    values = ["a/b", "a_b", "EUR=", "50%", "x y", "é", "l1\nl2", "#{k}", "{0}", "a%2Fb", ".", "..", "\\"]
    write([{"k": value, "original": value} for value in values], tmp_path, "k=#{k}", exclude_keys=["k"])
    assert {key.count("/") for key in files(tmp_path)} == {1}
    rows = query(f"FROM read_json('{tmp_path}/*/*.json', hive_partitioning=true)")
    assert {row["k"]: row["original"] for row in rows} == {value: value for value in values}


@pytest.mark.parametrize("value", [".", "..", " .. "])
def test_a_value_is_never_a_dot_segment(value):
    assert "." not in render("#{k}", {"k": value})[0]


@pytest.mark.parametrize("letter", ["x", "é", "/", "😀"])
def test_long_values_are_shortened_but_stay_distinct(letter):
    first, second = render("p=#{k}/#{k}-#{k}/#{k}/#{k}/#{k}", {"k": letter * 2000}, {"k": letter * 2000 + "!"})
    assert first != second
    assert len(first.encode()) < 950
    assert [len(segment.encode()) <= 255 for segment in first.split("/")] == [True] * 5


@pytest.mark.parametrize(
    ("prefix", "start"),
    [(None, "part-"), ("", "part-"), ("logs", "logs/part-"), ("logs/", "logs/part-"), ("/logs//", "logs/part-")],
)
def test_c15_slashes_are_tidied(bucket, prefix, start):
    write([{"id": 1}], bucket, prefix)
    [key] = bucket.keys()
    assert key.startswith(start)


@pytest.mark.parametrize(
    "value",
    [
        *(1700000000, 1700000000.9, 1700000000999, 1700000000999999, 1700000000999999999, Decimal("1700000000.5")),
        *("1700000000", " 1700000000000 ", "20231114221320"),
        *(
            "2023-11-15T07:13:20+09:00",
            "2023-11-14T22:13:20.123456789Z",
            "2023-11-14 22:13:20",
            "2023-11-14 22:13:20 UTC",
        ),
        *("2023/11/14 22:13:20.55", "2023.11.14 22:13:20", "14/Nov/2023:15:13:20 -0700", "14.11.2023 22:13:20"),
        *("Tue, 14 Nov 2023 22:13:20 GMT", "Nov 14, 2023 10:13:20 PM", "11/14/2023 22:13:20"),
        "Tue Nov 14 2023 23:13:20 GMT+0100 (Central European Standard Time)",
        *(datetime(2023, 11, 14, 22, 13, 20), datetime(2023, 11, 14, 23, 13, 20, tzinfo=ZoneInfo("Europe/Paris"))),
    ],
)
def test_c11_spellings_of_one_time(value, monkeypatch):
    assert shown(value) == "2023-11-14 22:13:20"


@pytest.mark.parametrize(
    "value",
    ["soon", None, True, 0, 12, -5, 1e30, float("nan"), [], {}, "", "22:13:20", "Nov 14 22:13:20", "2023-13-45"],
)
def test_c11_what_is_no_time_is_unknown_and_counted(value):
    counts = Counter()
    assert shown(value, counts=counts) == "unknown"
    assert counts == {"unknown_times": 1}


@pytest.mark.parametrize("value", ["01/02/2024", "01.02.2024 10:00", "24/02/25", "2024-02-01 10:00 CST"])
def test_an_ambiguous_time_is_a_fault_that_names_the_fix(value):
    assert "field 't'" in shown(value) and "ambiguous" in shown(value)


def test_a_pattern_settles_day_and_month():
    assert shown("01/02/2024 10:00", time_format="dd/MM/yyyy HH:mm") == "2024-02-01 10:00:00"
    assert shown("01/02/2024 10:00", time_format="MM/dd/yyyy HH:mm") == "2024-01-02 10:00:00"


def test_c10_each_record_goes_under_its_own_day():
    times = ("2024-03-09T23:59:59.999Z", "2024-03-10T00:00:00Z", 1710028799999999999, date(2024, 3, 10))
    prefixes = render("%{yyyy}/%{MM/dd}", *({"t": time} for time in times), time_field="t")
    assert prefixes == ["2024/03/09", "2024/03/10"] * 2


@pytest.mark.parametrize(
    ("zone", "time", "expected"),
    [
        ("Asia/Kathmandu", "2024-03-09T18:15:00Z", "2024-03-10 00:00 +05:45"),
        ("America/New_York", "2024-11-03T05:59:00Z", "2024-11-03 01:59 -04:00"),
        ("America/New_York", "2024-11-03T06:00:00Z", "2024-11-03 01:00 -05:00"),
        ("Africa/Monrovia", "1971-01-01T00:44:40Z", "1971-01-01 00:00 -00:44"),
    ],
)
def test_zones(zone, time, expected):
    assert shown(time, "yyyy-MM-dd HH:mm XXX", zone=ZoneInfo(zone)) == expected


def test_c12_java_letters():
    time = datetime(2024, 12, 30, 15, 5, 7, 89000, UTC)
    assert shown(time, "yyyy-MM-dd'T'HH") == "2024-12-30T15"
    assert shown(time, "YYYY-'W'ww") == "2025-W01"
    assert shown(time, "EEE d MMMM yy h:mm:ss.SSS a 'o''clock' X") == "Mon 30 December 24 3:05:07.089 PM o'clock Z"
    assert shown(time, "yyyy/DDD/'Q'Q") == "2024/365/Q4"


@pytest.mark.parametrize(
    ("template", "hint"),
    [
        ("%{YYYY}/%{MM}/%{dd}", "use yyyy"),
        ("#{datetime:YYYY-MM-dd}", "use yyyy"),
        ("#{datetime:yyyy-mm-dd}", "use MM"),
        ("%{yyyy}/%{mm}/%{dd}", "use MM"),
        ("#{datetime:yyyy-MM-DD}", "use dd"),
        ("%{yyyy}/%{MM}/%{DD}", "use dd"),
        ("#{datetime:yyyy-ww}", "use YYYY"),
        ("#{datetime:HH:MM}", "use mm"),
        ("#{datetime:yyyy/hh}", "use HH"),
        ("#{datetime:%Y-%m}", "strftime"),
        ("#{datetime:yyyy-bb}", "not supported"),
        ("#{datetime:'open}", "never closed"),
        ("#{datetime:}", "shows no time"),
        ("#{ts:yyyy-MM}", "timestamp_field"),
        ("#{}", "empty"),
        ("#{a..b}", "not a field"),
        ("#{a", "not closed"),
        ('${getMetadata("x")}', "no expression"),
        ("a/../b", "segment"),
        ("x" * 300, "too long"),
    ],
)
def test_c12_traps_are_refused_with_the_fix(template, hint):
    with pytest.raises(ConfigError, match=hint):
        Prefix(template)


def test_letters_in_other_placeholders_make_a_pattern_right():
    assert render("%{YYYY}/%{ww}/%{HH}/%{mm}", {"t": "2024-12-30T10:05Z"}, time_field="t") == ["2025/01/10/05"]


def test_a_prefix_function_cannot_leave_its_place():
    assert call_prefix(lambda record: record, "/a//../b=1\n/") == "a/%2E%2E/b=1%0A"


@pytest.mark.parametrize("seed", range(5))
def test_the_quick_way_through_times_gives_what_the_usual_one_does(seed):
    chance, reader = random.Random(seed), TimeReader()
    parts = [
        ["2025-03-01", "1969-12-31", "2024-02-29", "2023-02-29", "0000-01-01", "0001-01-01", "9999-12-31", "20250301"],
        ["T", " "],
        ["00", "23:59", "12:34:56", "23:59:60", "24:00:00", "23:59:59.9", "01:02:03.999999", "01:02:03.999999999"],
        ["Z", "+00:00", "-05:30", "+0545", "-11", "+23:59", "+24:00", ""],
    ]
    for text in ("".join(map(chance.choice, parts)) for _ in range(100)):
        assert reader.read_all([text, text]) == [reader.read(text)] * 2, text
