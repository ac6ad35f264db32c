"""Java date-time patterns such as ``yyyy-MM-dd'T'HH``, with English names whatever the locale."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from ..errors import ConfigError

MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
_DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_TOKEN = re.compile(r"'((?:[^']|'')*)'|([A-Za-z])\2*|[^A-Za-z']")

_NUMBERS: dict[str, Callable[[datetime], int]] = {
    "y": lambda t: t.year,
    "u": lambda t: t.year,
    "Y": lambda t: t.isocalendar().year,
    "Q": lambda t: (t.month + 2) // 3,
    "M": lambda t: t.month,
    "L": lambda t: t.month,
    "w": lambda t: t.isocalendar().week,
    "D": lambda t: t.timetuple().tm_yday,
    "d": lambda t: t.day,
    "H": lambda t: t.hour,
    "k": lambda t: t.hour or 24,
    "K": lambda t: t.hour % 12,
    "h": lambda t: t.hour % 12 or 12,
    "m": lambda t: t.minute,
    "s": lambda t: t.second,
}
_MOST_LETTERS = dict.fromkeys("yuYMLE", 4) | dict.fromkeys("DXxZ", 3) | {"S": 9, "a": 1}
_STEP_SECS = {"S": 1e-6, "s": 1, "m": 60} | dict.fromkeys("HkKha", 3600)

# Letters present, letters beside them (or None), letters that make it right, and the fix.
_TRAPS = (
    ("Y", None, "w", "YYYY is the year of the week, which is wrong around New Year; use yyyy"),
    ("Y", "MLdD", "", "YYYY is the year of the week, which is wrong around New Year; use yyyy"),
    ("w", "yu", "YMLdD", "ww counts within the year of the week; use YYYY beside it"),
    ("m", "yuYdD", "HkKh", "mm is minutes; use MM for the month"),
    ("D", "ML", "d", "DD is the day of the year; use dd for the day of the month"),
    ("hK", None, "aHk", "hh is the hour from 1 to 12; use HH, or add a for AM and PM"),
    ("S", None, "s", "SS is fractions of a second; use ss for seconds"),
)
_STRPTIME = {"y": "%Y", "u": "%Y", "M": "%m", "L": "%m", "d": "%d", "D": "%j", "H": "%H", "h": "%I"} | {
    "m": "%M", "s": "%S", "S": "%f", "a": "%p", "X": "%z", "x": "%z", "Z": "%z", "E": "%a",
    "yy": "%y", "uu": "%y", "MMM": "%b", "MMMM": "%B", "EEEE": "%A",
}  # fmt: skip


class TimePattern:
    """A checked pattern, which writes times and reads them."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._tokens = _tokenize(text)
        self.letters = {token[0] for token, literal in self._tokens if not literal}
        if not self.letters:
            raise ConfigError(f"time pattern {text!r} shows no time; write one such as yyyy-MM-dd")
        if re.search("[Hh]:?MM(?!M)", "".join(token for token, _ in self._tokens)):
            raise ConfigError(f"time pattern {text!r}: MM is the month; use mm for minutes")
        self.step_secs = min(_STEP_SECS.get(letter, 86400) for letter in self.letters)

    def format(self, moment: datetime) -> str:
        return "".join(token if literal else _format(token, moment) for token, literal in self._tokens)

    def for_strptime(self) -> str:
        """The pattern in the notation of `datetime.strptime`."""
        refuse_traps([self])
        try:
            directives = "".join(
                token.replace("%", "%%") if literal else _STRPTIME.get(token) or _STRPTIME[token[0]]
                for token, literal in self._tokens
            )
            if not re.search("%[Yy]", directives):
                raise ValueError("it has no year")
            datetime.strptime(datetime(2001, 2, 3, tzinfo=UTC).strftime(directives), directives)
        except (KeyError, ValueError, re.error) as error:
            raise ConfigError(f"time pattern {self.text!r} cannot read times: {error}") from None
        return directives


def refuse_traps(patterns: list[TimePattern]) -> None:
    """Refuses letters that are seldom meant together. A date may be spread over several patterns."""
    letters = {letter for pattern in patterns for letter in pattern.letters}
    for present, beside, unless, fix in _TRAPS:
        if letters & set(present) and (not beside or letters & set(beside)) and not letters & set(unless):
            raise ConfigError(f"time pattern {' '.join(pattern.text for pattern in patterns)!r}: {fix}")


def _tokenize(text: str) -> list[tuple[str, bool]]:
    """Splits a pattern into runs of one letter, and literal text."""
    tokens, position = [], 0
    while position < len(text):
        match = _TOKEN.match(text, position)
        if not match:
            raise ConfigError(f"time pattern {text!r} has a quote that is never closed")
        position = match.end()
        if letter := match[2]:
            known = letter in _NUMBERS or letter in _MOST_LETTERS
            if not known or len(match[0]) > _MOST_LETTERS.get(letter, 2):
                raise ConfigError(
                    f"time pattern {text!r}: {match[0]} is not supported; "
                    "use Java letters such as yyyy-MM-dd, and put other text in single quotes"
                )
            tokens.append((match[0], False))
        elif match[0] == "%":
            raise ConfigError(f"time pattern {text!r} looks like strftime; use Java letters: yyyy-MM-dd")
        else:
            tokens.append((match[0] if match[1] is None else match[1].replace("''", "'") or "'", True))
    return tokens


def _format(token: str, moment: datetime) -> str:
    letter, width = token[0], len(token)
    if letter == "E" or (letter in "ML" and width > 2):
        name = _DAYS[moment.weekday()] if letter == "E" else MONTHS[moment.month - 1]
        return name if width == 4 else name[:3]
    if letter == "a":
        return "AM" if moment.hour < 12 else "PM"
    if letter == "S":
        return f"{moment.microsecond:06}000"[:width]
    if letter in "XxZ":
        return _offset(letter, width, moment.utcoffset() or timedelta())
    number = _NUMBERS[letter](moment)
    return f"{number % 100 if letter in 'yuY' and width == 2 else number:0{width}}"


def _offset(letter: str, width: int, offset: timedelta) -> str:
    if letter == "X" and not offset:
        return "Z"
    hours, minutes = divmod(abs(offset) // timedelta(minutes=1), 60)
    start = f"{'-' if offset < timedelta() else '+'}{hours:02}"
    if letter != "Z" and width == 1 and not minutes:
        return start
    return f"{start}{':' if letter != 'Z' and width == 3 else ''}{minutes:02}"
