"""Whether lines of valid JSON may be stored as they came, judged without parsing them.

The answer errs towards no, which only costs speed.
"""

import numpy as np

_MIX = 0x5851F42D4C957F2D
_SPACE, _COLON = b" :"


def may_stay_unchanged(data: bytes, max_nesting: int) -> bool:
    """False if a line may nest deeper than this, or repeat a key, for which engines refuse the whole file."""
    text = np.frombuffer(data + bytes(8), np.uint8)
    ends = np.flatnonzero(text == ord("\n"))
    openers = np.flatnonzero(text | 32 == ord("{"))  # and [
    return np.diff(openers.searchsorted(ends), prepend=0).max() <= max_nesting + 1 and _keys_differ(text, ends)


def _keys_differ(text: np.ndarray, ends: np.ndarray) -> bool:
    quotes = np.flatnonzero(text == ord('"'))
    after = text[1:].take(quotes)
    after_a_space = text[quotes[after <= _SPACE] + 2]
    if ((after_a_space <= _SPACE) | (after_a_space == _COLON)).any():  # a key that the next step would miss
        return False
    closing = np.flatnonzero(after == _COLON)
    starts, stops = quotes.take(closing - 1), quotes.take(closing)
    # Each key gets a mark from its line, its length, and its first and last bytes. Equal keys get equal marks.
    words, spare_bits = np.ndarray(len(text) - 7, "<i8", text, strides=1), 8 * np.maximum(8 - stops + starts, 0)
    marks = (words[starts] << spare_bits) * _MIX + (words[np.maximum(stops - 8, starts)] << spare_bits)
    lines = np.repeat(np.arange(len(ends)), np.diff(stops.searchsorted(ends), prepend=0))
    return bool(np.diff(np.sort((marks * _MIX + stops - starts) * _MIX + lines)).all())
