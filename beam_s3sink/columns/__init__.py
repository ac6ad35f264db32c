"""One type system for Parquet, Avro and CSV: types, their inference, and checked conversion to Arrow."""

MAX_COLUMNS = 4096
RECORD_COLUMN = "_record"  # the whole record as JSON, when its top level alone is over the cap
EMPTY_COLUMN = "_empty"  # stands in when no record has a value, since a file needs a column
