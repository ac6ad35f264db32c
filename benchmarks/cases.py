"""The grid: each case is a job of ours, what it is compared with, and the ratio of speeds to reach."""

from typing import NamedTuple

from .jobs import Job


class Case(NamedTuple):
    name: str
    ours: Job
    peer_name: str = ""
    peer: Job | None = None
    goal: float | None = None


_PEERS = {
    "writing.write_to_text": "WriteToText",
    "writing.write_to_files": "WriteToFiles",
    "writing.write_to_parquet": "WriteToParquet",
    "writing.write_to_avro": "WriteToAvro",
    "writing.group_into_batches": "GroupIntoBatches, boto3",
    "commands.pyflink": "Flink SQL",
    "commands.duck": "DuckDB",
    "commands.beam_in_yaml": "Beam's own, in YAML",
    "reading.read_from_text": "ReadFromText",
    "forwarding.plain": "BatchElements, requests",
}
TEXT, FILES, TO_PARQUET, TO_AVRO, BATCHES, FLINK_SQL, DUCKDB, YAML, READ, PLAIN = _PEERS


def beside(name: str, job: Job, peer: str, goal: float | None = 2, **changes: object) -> Case:
    return Case(name, job, _PEERS[peer], job.by(peer).but(**changes), goal)


JSON = Job("writing.ours")
PARQUET = JSON.but(format="parquet", compression="snappy")
AVRO = JSON.but(records=1_000_000, format="avro", compression="deflate")
SMALLER = JSON.but(records=500_000)
STATIC = SMALLER.but(prefix="logs")
DAY = "dt=#{datetime:yyyy-MM-dd}"
BY_EVENT = (("timestamp_field", "ts"),)
BY_BOTH = SMALLER.but(prefix=f"#{{tenant}}/{DAY}", settings=BY_EVENT)
ONE_GIB = STATIC.but(records=3_090_000, compression="", settings=(("size_mb", 1024),))
STAGED, SMALL_GROUPS = (("staging_location", True),), (("row_group_mb", 16),)
COMMAND, IN_YAML = JSON.but(run="commands.ours"), JSON.but(run="commands.ours_in_yaml", records=1_000_000)
AS_PARQUET = {"format": "parquet", "compression": "snappy"}
STREAM = JSON.but(engine="streaming", records=300_000)
ON_FLINK = JSON.but(run="streams.on_flink", records=1_000_000, engine="flink-streaming")
DELAY = ON_FLINK.but(run="streams.delay_on_flink", records=30, settings=(("max_records", 1),))
NO_BARRIER = (("barrier", "none"),)
LOGS = Job("reading.ours", records=1000, prefixes=20, format="text")
HEC, SIGNALFX = (Job("forwarding.ours", 500_000, format=name) for name in ("hec", "signalfx"))
SHAPES = {
    "CloudTrail": {"shape": "cloudtrail_events", "records": 200_000},
    "GitHub": {"shape": "github_webhooks", "records": 30_000},
    "1 MB": {"shape": "large", "records": 200},
}

GRID = {
    "Formats": [
        beside("gzip JSON", JSON, TEXT, 4),
        beside("gzip JSON, both by tenant", JSON, FILES, 8),
        beside("zstd JSON", SMALLER.but(compression="zstd"), TEXT),
        beside("plain JSON", SMALLER.but(compression=""), TEXT),
        beside("gzip JSON array", SMALLER.but(format="json_array"), TEXT, format="json"),
        beside("gzip text", SMALLER.but(format="text", prefix="logs"), TEXT),
        beside("gzip CSV", SMALLER.but(format="csv"), TEXT),
        beside("Parquet, inferred", PARQUET, TO_PARQUET),
        beside("Parquet, given schema", PARQUET.but(settings=(("schema", True),)), TO_PARQUET),
        beside("Parquet from Arrow tables", PARQUET.but(run="writing.ours_from_arrow"), TO_PARQUET, 5),
        beside("Avro, inferred", AVRO, TO_AVRO),
        beside("Avro, given schema", AVRO.but(settings=(("schema", True),)), TO_AVRO),
    ],
    "Sizes and shapes": [
        *(
            beside(f"{name}, {records:,} records", job.but(records=records), peer, 2 if records > 10 else None)
            for name, job, peer in (("gzip JSON", JSON, TEXT), ("Parquet", PARQUET, TO_PARQUET))
            for records in (10, 100_000, 500_000, 5_000_000)
        ),
        *(beside(f"gzip JSON, {name} records", JSON.but(**shape), TEXT) for name, shape in SHAPES.items()),
        *(Case(f"Parquet, {name} records", PARQUET.but(**SHAPES[name])) for name in ("CloudTrail", "GitHub")),
        beside("Parquet, 1 MB records", PARQUET.but(**SHAPES["1 MB"]), TO_PARQUET),
        Case("Parquet, 5,000,000 records, row_group_mb=16", PARQUET.but(records=5_000_000, settings=SMALL_GROUPS)),
        Case("one 1 GiB object", ONE_GIB),
        Case("one 1 GiB object, staged, on Flink", ONE_GIB.but(engine="flink", settings=ONE_GIB.settings + STAGED)),
    ],
    "Prefixes": [
        Case("by field", SMALLER, "static prefix", STATIC, 0.8),
        Case("by arrival time", SMALLER.but(prefix=DAY), "static prefix", STATIC, 0.8),
        Case("by event time", SMALLER.but(prefix=DAY, settings=BY_EVENT), "static prefix", STATIC, 0.8),
        Case("by both", BY_BOTH, "static prefix", STATIC, 0.8),
        Case("Parquet, by both", BY_BOTH.but(**AS_PARQUET), "static prefix", STATIC.but(**AS_PARQUET), 0.8),
        beside("1 prefix", STATIC, TEXT),
        beside("Parquet, 1 prefix", STATIC.but(**AS_PARQUET), TO_PARQUET),
        beside("40 prefixes", JSON.but(records=100_000, prefixes=40), FILES),
        Case("1,000 prefixes", JSON.but(records=200_000, prefixes=1000)),
        Case("2,000 prefixes", JSON.but(records=100_000, prefixes=2000)),
        Case("20,000 prefixes", JSON.but(records=1_000_000, prefixes=20_000)),
        Case("Parquet, 2,000 prefixes", PARQUET.but(records=100_000, prefixes=2000)),
        Case("Parquet, 20,000 prefixes", PARQUET.but(records=1_000_000, prefixes=20_000)),
    ],
    "A store with 30 ms added to each request": [
        beside("gzip JSON, slow store", SMALLER.but(slow_store=True), TEXT),
        beside("Parquet, slow store", SMALLER.but(slow_store=True, **AS_PARQUET), TO_PARQUET),
        Case(
            "1,000 small objects",
            JSON.but(records=10_000, prefixes=1000, slow_store=True),
            "no delay",
            JSON.but(records=10_000, prefixes=1000),
            0.67,
        ),
    ],
    "The command and YAML": [
        beside("command, gzip JSON", COMMAND, FLINK_SQL, 3),
        beside("command, Parquet", COMMAND.but(**AS_PARQUET), DUCKDB, 0.33),
        Case("command, CloudTrail records to gzip JSON", COMMAND.but(**SHAPES["CloudTrail"])),
        beside(
            "command, CloudTrail records to Parquet", COMMAND.but(**SHAPES["CloudTrail"], **AS_PARQUET), DUCKDB, 0.33
        ),
        Case("command, 100,000 records", COMMAND.but(records=100_000)),
        Case("command, 10 records", COMMAND.but(records=10)),
        Case("command, --help", Job("commands.usage", records=0)),
        beside("YAML, gzip JSON", IN_YAML, YAML),
        beside("YAML, Parquet", IN_YAML.but(**AS_PARQUET), YAML),
        beside("YAML, 10 records", IN_YAML.but(records=10), YAML, None),
    ],
    "Streams": [
        beside("local stream, gzip JSON", STREAM, BATCHES, 4),
        Case("local stream, Parquet", STREAM.but(**AS_PARQUET)),
        Case("pipe, paced for 10 minutes", JSON.but(run="streams.paced", records=120_000_000)),
        beside("Flink batch, gzip JSON", JSON.but(engine="flink"), FILES, 4),
        Case("Flink stream, gzip JSON", ON_FLINK, "no barrier", ON_FLINK.but(settings=NO_BARRIER)),
        Case("Flink, full object to landing", DELAY, "no barrier", DELAY.but(settings=DELAY.settings + NO_BARRIER)),
    ],
    "Reading from a queue": [
        beside("read 1,000 small text files", LOGS.but(prefixes=1000, compression=""), READ, records=100, prefixes=100),
        beside("read large text", LOGS.but(compression=""), READ),
        beside("read gzip text", LOGS, READ),
        beside("read gzip JSON", LOGS.but(format="json"), READ),
        beside("read gzip CSV", LOGS.but(format="csv"), READ),
        beside("read gzip CSV, quotes in each row", LOGS.but(format="csv", shape="quoted"), READ),
        Case("read one 2 GB gzip", LOGS.but(records=2000, prefixes=1)),
    ],
    "Forwarding": [
        beside("Splunk HEC", HEC, PLAIN),
        beside("SignalFx", SIGNALFX, PLAIN),
        Case("Splunk HEC, ten times the records", HEC.but(records=5_000_000)),
        Case("SignalFx, ten times the records", SIGNALFX.but(records=5_000_000)),
    ],
}
