"""How a large object is cut into the parts of a multipart upload."""

from ..policy import MIB

SMALLEST_PART_BYTES = 8 * MIB
PARTS_AT_ONCE = 2


def part_size(object_size: int) -> int:
    """Whole MiB that fit the object in 8,000 of S3's 10,000 parts, in case its size is an estimate."""
    return max(SMALLEST_PART_BYTES, -(-object_size // (8000 * MIB)) * MIB)
