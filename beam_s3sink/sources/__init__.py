"""Where records come from: files, standard input, S3 and SQS. One parser serves them all."""

from ..policy import MIB

BLOCK_BYTES = MIB // 2
MAX_RECORD_CHARS = 64 * MIB
"""The longest line, CSV row or JSON document. An array that holds the records may be any length."""
