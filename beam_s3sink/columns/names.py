"""Column names that every engine can tell apart."""

import re
import zlib
from collections.abc import Collection

LEGAL = re.compile("[A-Za-z_][A-Za-z0-9_]*")


def column_names(keys: Collection[str], legal: bool) -> dict[str, str]:
    """A name for each key, distinct without case. It depends on other keys only where they collide."""
    wanted = {key: (_legal(key) if legal else key.replace("\0", "_x00")) or "_" for key in keys}
    names, taken = {}, set()
    # Keys that need no change keep their names, and lower case goes before upper.
    for key in sorted(keys, key=lambda key: (wanted[key] != key, key.swapcase(), key)):
        name = wanted[key]
        while name.lower() in taken:
            name += f"_{zlib.crc32(key.encode()) % 0x10000:04x}"
        taken.add(name.lower())
        names[key] = name
    return names


def _legal(key: str) -> str:
    escaped = re.sub("[^A-Za-z0-9_]", lambda match: f"_x{ord(match[0]):02X}", key)
    return f"_{escaped}" if escaped[:1].isdigit() else escaped
