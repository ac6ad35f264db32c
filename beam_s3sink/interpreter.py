"""The two settings of Python itself that this package changes."""

import gc
import sys


def make_room_for_batches() -> None:
    """Raises the garbage collector's threshold above what a batch of records holds.

    At Python's default, each batch would set it off, and every so often it would scan all of Beam's objects.
    """
    threshold, *older = gc.get_threshold()
    gc.set_threshold(threshold and max(threshold, 100_000), *older)


class _Switching:
    """How soon a thread that wants the GIL gets it.

    Threads that compress need it for a moment between calls. At Python's default they wait 5 ms each time, and a
    core stands idle. But where many threads run Python, as in small uploads, quick switching only wastes time.
    """

    _QUICK_SECS = 0.0001
    _usual_secs: float | None = None  # set for as long as a run has quick switching

    @property
    def is_quick(self) -> bool:
        return self._usual_secs is not None

    def begin(self) -> None:
        self._usual_secs = self._usual_secs or sys.getswitchinterval()
        self.resume()

    def pause(self) -> None:
        if usual := self._usual_secs:
            sys.setswitchinterval(usual)

    def resume(self) -> None:
        if self.is_quick:
            sys.setswitchinterval(self._QUICK_SECS)

    def end(self) -> None:
        self.pause()
        self._usual_secs = None


SWITCHING = _Switching()
