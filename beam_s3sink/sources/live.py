"""Input that is still being written: a pipe, or a log that grows and rotates. Both end when told to."""

import io
import logging
import os
import select
import threading
import time
from typing import Any

from ..errors import SourceError
from . import BLOCK_BYTES, MAX_RECORD_CHARS
from .parse import Opened

_LOG = logging.getLogger(__name__)
_POLL_SECS, _GRACE_SECS = 0.1, 1.0


def open_stdin(stop: threading.Event) -> Opened:
    return Opened("standard input", io.BufferedReader(_Pipe(0, stop), BLOCK_BYTES), "application/json", live=True)


def open_followed(path: str, stop: threading.Event) -> Opened:
    try:
        return Opened(path, io.BufferedReader(_Followed(path, stop), BLOCK_BYTES), live=True)
    except OSError as error:
        raise SourceError(f"{path}: {error.strerror}") from None


class _Pipe(io.RawIOBase):
    def __init__(self, descriptor: int, stop: threading.Event) -> None:
        self._descriptor, self._stop = descriptor, stop
        self._deadline: float | None = None
        self._mid_line = False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size = len(buffer)
        while not self._stop.is_set() and not self._ready(_POLL_SECS):
            pass
        if self._stop.is_set():
            # Take what is in the pipe, then go on a byte at a time to the end of the line.
            if self._deadline is None and self._ready(0):
                self._deadline = time.monotonic() + _GRACE_SECS
            else:
                self._deadline, size = self._deadline or time.monotonic() + _GRACE_SECS, 1
                if not self._mid_line or not self._ready(max(self._deadline - time.monotonic(), 0)):
                    return 0
        view, count = memoryview(buffer)[:size], 0
        # A pipe gives 64 KiB at a time, and larger blocks are quicker to parse.
        while read := os.readv(self._descriptor, [view[count:]]):
            count += read
            self._mid_line = view[count - 1] != ord("\n")
            if count == size or not self._ready(0.002):
                break
        return count

    def _ready(self, seconds: float) -> bool:
        return bool(select.select([self._descriptor], [], [], seconds)[0])


class _Followed(io.RawIOBase):
    """Reads a file from its start, through renames and truncation, and passes on only whole lines."""

    def __init__(self, path: str, stop: threading.Event) -> None:
        self._path, self._stop = path, stop
        self._file = open(path, "rb", 0)  # noqa: SIM115
        self._start = b""  # the file's first bytes, which change when it is truncated and written again
        self._unfinished = bytearray()
        self._lines = io.BytesIO()
        self._last_size: int | None = None

    def readable(self) -> bool:
        return True

    def close(self) -> None:
        self._file.close()
        super().close()

    def readinto(self, buffer: Any) -> int:
        while not (count := self._lines.readinto(buffer)):
            stopping = self._stop.is_set()
            if not self._advance(stopping):
                if stopping:
                    if self._unfinished:
                        _LOG.warning("%s: its last line is not finished, and was left out", self._path)
                        self._unfinished.clear()
                    return 0
                self._stop.wait(_POLL_SECS)
        return count

    def _advance(self, stopping: bool) -> bool:
        """Reads on, or moves to the file that took this one's place. Returns False if there is nothing new."""
        descriptor = self._file.fileno()
        start, size = os.pread(descriptor, 256, 0), os.fstat(descriptor).st_size
        if size < self._file.tell() or not start.startswith(self._start):
            self._file.seek(0)
            return self._begin_again()
        self._start, replaced = start, self._is_replaced()
        if stopping and self._last_size is None:
            self._last_size = size  # a busy writer must not keep us from stopping
        if self._file.tell() < (size if self._last_size is None else self._last_size):
            self._take(self._file.read(BLOCK_BYTES))
            return True
        if replaced and os.fstat(descriptor).st_size == self._file.tell():
            self._file.close()
            self._file = open(self._path, "rb", 0)  # noqa: SIM115
            return self._begin_again()
        return False

    def _is_replaced(self) -> bool:
        """A writer goes on with the renamed file until it opens the new one, so an empty one does not count."""
        try:
            now = os.stat(self._path)
        except FileNotFoundError:
            return False
        return now.st_size > 0 and not os.path.samestat(now, os.fstat(self._file.fileno()))

    def _begin_again(self) -> bool:
        self._start, self._last_size = b"", None
        self._take(b"\n" if self._unfinished else b"")
        return True

    def _take(self, data: bytes) -> None:
        self._unfinished += data
        # The parser refuses a line that is too long, so such a one need not be held back.
        overlong = len(self._unfinished) > MAX_RECORD_CHARS
        cut = len(self._unfinished) if overlong else self._unfinished.rfind(b"\n") + 1
        self._lines = io.BytesIO(self._unfinished[:cut])
        del self._unfinished[:cut]
