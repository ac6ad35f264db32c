"""The two settings of Python itself that this package changes."""

import gc
import sys
from collections.abc import Callable

_QUICK_SWITCH_SECS = 0.0001


def make_room_for_batches() -> None:
    """Raises the garbage collector's threshold above what a batch of records holds.

    At Python's default, each batch would set it off, and every so often it would scan all of Beam's objects.
    """
    threshold, *older = gc.get_threshold()
    gc.set_threshold(threshold and max(threshold, 100_000), *older)


def switch_quickly() -> Callable[[], None]:
    """Lets threads that compress or upload have the GIL soon, and returns what undoes that.

    They need it for a moment between calls. At Python's default they wait 5 ms each time, and a core stands idle.
    It suits a process where one thread runs most of the Python.
    """
    if switches_quickly():
        return lambda: None
    before = sys.getswitchinterval()
    sys.setswitchinterval(_QUICK_SWITCH_SECS)
    return lambda: sys.setswitchinterval(before)


def switches_quickly() -> bool:
    return sys.getswitchinterval() < 2 * _QUICK_SWITCH_SECS
