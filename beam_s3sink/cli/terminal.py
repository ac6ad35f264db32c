"""Writing to the user's terminal."""

import logging
import sys


def printable(text: str) -> str:
    """Keeps users' text from acting as terminal commands, and keeps it on one line."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def say(message: str) -> None:
    print(f"beam-s3sink: {printable(message)}", file=sys.stderr, flush=True)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 'es' if noun.endswith('x') else 's'}"


def size(number: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if number < 1024 or unit == "GiB":
            break
        number /= 1024
    return f"{number:,.{0 if unit == 'B' else 1}f} {unit}"


class OneLine(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())
