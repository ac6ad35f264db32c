"""An Athena table over the objects that a prefix template lays out."""

import re
from datetime import UTC, datetime

import pyarrow as pa

from ..settings import Settings
from ..template.patterns import TimePattern
from .types import Type

_NAMES = {
    pa.bool_(): "boolean",
    pa.int64(): "bigint",
    pa.float64(): "double",
    pa.binary(): "binary",
    pa.date32(): "date",
    pa.time64("us"): "bigint",  # Athena has no column of times
}
_STORED = {
    "parquet": "STORED AS PARQUET",
    "avro": "STORED AS AVRO",
    "json": "ROW FORMAT SERDE 'org.openx.data.jsonserde.JsonSerDe'",
}
_UNITS = ((1, "SECONDS"), (60, "MINUTES"), (3600, "HOURS"))


def create_table(name: str, type: Type, settings: Settings) -> str:
    """Hive's `name=value` segments become partitions to load. Any other layout is projected."""
    template = settings.template()
    # A private-use character stands for each placeholder, so that the layout can be cut into segments.
    layout = "/".join(filter(None, "".join(p if isinstance(p, str) else "\ue000" for p in template.parts).split("/")))
    root = layout[: layout.rfind("/", 0, layout.index("\ue000")) + 1] if template.slots else layout and f"{layout}/"
    before = layout[len(root) :].split("\ue000")
    columns = {field.name.lower() for field in type.fields}
    partitions: list[str] = []
    for text, slot in zip(before, template.slots, strict=False):
        named = re.search(r"(?:^|/)(\w+)=$", text, re.ASCII)
        wanted = named[1] if named else "dt" if isinstance(slot, TimePattern) else "_".join(slot)
        partition = re.sub("[^a-z0-9_]", "_", wanted.lower())
        # A table cannot have a name twice. A column may give way only to a partition of its own values.
        while partition in partitions or (partition in columns and not named and slot != (wanted,)):
            partition += "_"
        partitions.append(partition)
    slashed = any(isinstance(slot, TimePattern) and "/" in slot.text for slot in template.slots)
    hive = not slashed and layout[len(root) :].lower() == "/".join(f"{p}=\ue000" for p in partitions)

    fields = [field for field in type.fields if field.name.lower() not in partitions]
    lines = [f"CREATE EXTERNAL TABLE {_name(name)} ("]
    lines += [",\n".join(f"  {_name(field.name)} {_spell(field.type)}" for field in fields), ")"]
    if partitions:
        lines.append(f"PARTITIONED BY ({', '.join(f'{_name(partition)} string' for partition in partitions)})")
    location = f"s3://{settings.bucket}/{root}"
    lines += [_STORED[settings.format], f"LOCATION {_text(location)}"]
    if partitions and not hive:
        filled = "".join(f"{text}${{{partition}}}" for text, partition in zip(before, partitions, strict=False))
        properties = {
            "projection.enabled": "true",
            "storage.location.template": f"{location}{filled}{before[-1]}/",
        }
        for partition, slot in zip(partitions, template.slots, strict=True):
            properties |= {f"projection.{partition}.{key}": value for key, value in _projection(slot).items()}
        lines += [
            "TBLPROPERTIES (",
            ",\n".join(f"  {_text(k)} = {_text(v)}" for k, v in properties.items()),
            ")",
        ]
    load = f"\n-- Then, and after new prefixes appear: MSCK REPAIR TABLE {_name(name)}" if partitions and hive else ""
    return "\n".join(lines) + ";" + load


def _projection(slot: object) -> dict[str, str]:
    if not isinstance(slot, TimePattern) or "yyyy" not in slot.text:
        return {"type": "injected"}  # queries must then name its value
    calendar = "DAYS" if re.search("[dD]", slot.text) else "MONTHS" if "M" in slot.text else "YEARS"
    unit = next((unit for seconds, unit in _UNITS if slot.step_secs <= seconds), calendar)
    first = slot.format(datetime(2015, 1, 1, tzinfo=UTC))
    return {
        "type": "date",
        "format": slot.text,
        "range": f"{first},NOW",
        "interval": "1",
        "interval.unit": unit,
    }


def _spell(type: Type) -> str:
    if type.kind == "struct":
        return f"struct<{', '.join(f'{_name(field.name)}:{_spell(field.type)}' for field in type.fields)}>"
    if type.kind == "list":
        return f"array<{_spell(type.fields[0].type)}>"
    if pa.types.is_decimal(type.arrow):
        return f"decimal({type.arrow.precision},{type.arrow.scale})"
    return "timestamp" if pa.types.is_timestamp(type.arrow) else _NAMES.get(type.arrow, "string")


def _name(name: str) -> str:
    visible = "".join(char if char.isprintable() else "_" for char in name)
    return "`" + visible.replace("`", "``") + "`"


def _text(text: str) -> str:
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"
