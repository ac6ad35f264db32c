"""Making users' text safe inside an object key."""

import hashlib
import re

UNKNOWN = "unknown"
MAX_SEGMENT_BYTES = 255  # the limit of MinIO and of most file systems
MAX_PREFIX_BYTES = 1024 - 100  # the rest is kept for the object's name
SHORTEST_VALUE_BYTES = 24

_NEVER_IN_KEYS = "\x00-\x1f\x7f\ud800-\udfff\ufffe\uffff"
_HIVE_ESCAPED = re.compile(f"[{_NEVER_IN_KEYS}\"#%'*/:=?\\[\\\\\\]^{{]")
_UNSAFE = re.compile(f"[{_NEVER_IN_KEYS}\\\\]")


def escape_value(text: str) -> str:
    """Escapes as Hive does, so that the value is one segment and distinct values stay distinct."""
    return _escape(text, _HIVE_ESCAPED) or UNKNOWN


def escape_segment(text: str) -> str:
    """Escapes only what no key may hold, for a prefix that the user's own function made."""
    return _escape(text, _UNSAFE)


def fits(prefix: str) -> bool:
    data = prefix.encode()
    return len(data) <= MAX_PREFIX_BYTES and max(map(len, data.split(b"/"))) <= MAX_SEGMENT_BYTES


def fill(layout: str, values: tuple[str, ...]) -> str | None:
    """Puts values into a `{}` layout, shortening the longest until the key fits. None if it cannot."""
    prefix = layout.format(*values)
    for limit in (MAX_SEGMENT_BYTES, 200, 150, 100, 70, 40, SHORTEST_VALUE_BYTES):
        if fits(prefix):
            break
        prefix = layout.format(*(_shorten(value, limit) for value in values))
    return prefix if fits(prefix) else None


def _escape(text: str, pattern: re.Pattern[str]) -> str:
    escaped = pattern.sub(lambda m: "".join(f"%{b:02X}" for b in m[0].encode(errors="surrogatepass")), text)
    return escaped.replace(".", "%2E") if escaped.strip() in (".", "..") else escaped


def _shorten(value: str, limit: int) -> str:
    data = value.encode()
    if len(data) <= limit:
        return value
    head = re.sub("%.?$", "", data[: limit - 21].decode(errors="ignore"))
    return f"{head}~{hashlib.sha256(data).hexdigest()[:20]}"
