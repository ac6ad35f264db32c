"""A parsed value that knows its name and line. Messages name options and never show their values."""

import dataclasses
import re
from collections.abc import Iterable
from typing import Any, NoReturn

from ..errors import ConfigError

MAX_DEPTH = 32
TOO_DEEP = f"is nested deeper than {MAX_DEPTH} levels"


@dataclasses.dataclass(repr=False)
class Node:
    """`value` is None, a scalar's text, a list of nodes or a dict of them. An absent option is a node of None."""

    value: Any
    file: str
    line: int
    name: str = "the file"
    bare: bool = False  # SPL2: a word without quotes
    function: str = ""  # SPL2: a call, whose arguments are the value
    depth: int = 0

    def __bool__(self) -> bool:
        return self.value not in (None, "", [], {}) or bool(self.function)

    @property
    def place(self) -> str:
        return f"{self.file}, line {self.line}: {self.name}"

    def fail(self, problem: str) -> NoReturn:
        raise ConfigError(f"{self.place} {problem}") from None

    def options(self, *known: str) -> "Node":
        """Refuses a mapping that holds anything but these options."""
        for key, child in self.children().items():
            if key not in known:
                child.fail(f"is not supported; {self.name} takes {', '.join(known) or 'no options'}")
        return self

    def children(self) -> dict[str, "Node"]:
        if self.value is not None and not isinstance(self.value, dict):
            self.fail("must be a mapping")
        return self.value or {}

    def __getitem__(self, key: str) -> "Node":
        return self.children().get(key, Node(None, self.file, self.line, key))

    def required(self) -> "Node":
        return self if self else self.fail("is missing")

    def only(self, *choices: str) -> "Node":
        """The one entry of a mapping such as `codec: {ndjson: }`. The bare name will do too."""
        if self.value in choices:
            return Node(None, self.file, self.line, self.value)
        if len(self.options(*choices).children()) != 1:
            self.fail(f"must hold exactly one of {', '.join(choices)}")
        return next(iter(self.children().values()))

    def items(self) -> list["Node"]:
        if self.function or (self.value is not None and not isinstance(self.value, list)):
            self.fail("must be a list")
        return [dataclasses.replace(item, name=self.name) for item in self.value or []]

    def text(self) -> str | None:
        if self.function:
            self.fail(f"must be a literal; the function {self.function} is not supported here")
        if self.value is not None and not isinstance(self.value, str):
            self.fail("must be a single value")
        if self.bare and (self.value or "").startswith("'"):
            self.fail("must be in double quotes; single ones name a field")
        if "${{" in (self.value or ""):
            self.fail("refers to a secret store with ${{...}}, which is not supported")
        return self.value or None

    def texts(self) -> dict[str, str]:
        """A mapping of plain names, such as headers, to text."""
        for key, child in self.children().items():
            if key != child.name:
                child.fail("must be a name of up to 60 letters, digits, dots and dashes, with its value after a colon")
        return {key: child.text() or "" for key, child in self.children().items()}

    def matching(self, pattern: str, wanted: str) -> re.Match[str] | None:
        if (text := self.text()) is None:
            return None
        return re.fullmatch(pattern, text.strip(), re.IGNORECASE | re.ASCII) or self.fail(f"must be {wanted}")

    def choice(self, *choices: str) -> str | None:
        found = self.matching("|".join(map(re.escape, choices)), " or ".join(choices))
        return found[0].lower() if found else None

    def flag(self) -> bool | None:
        return self.choice("true", "false") == "true" if self else None

    def number(self) -> int | None:
        found = self.matching(r"(\d{1,18})L?", "a whole number, and not negative")
        return int(found[1]) if found else None

    def byte_count(self) -> float | None:
        found = self.matching(r"(\d{1,15}(?:\.\d{1,15})?) ?(b|kb|mb|gb)", "a size in b, kb, mb or gb, such as 50mb")
        if found and not float(found[1]):
            self.fail("must be more than zero")
        return float(found[1]) * 1024 ** "bkmg".index(found[2][0].lower()) if found else None

    def queue_url(self) -> str | None:
        self.required().matching(r"https?://[\w.:\[\]-]+/[\w./-]+", "the address of an SQS queue")
        return str(self.value).strip()


def mapping(pairs: Iterable[tuple[Node, Node]]) -> dict[str, Node]:
    """Gives each value the name and line of its key."""
    found: dict[str, Node] = {}
    for key, value in pairs:
        text = key.text() or ""
        # A slip such as `secret:abc` puts a value into the key, so only the leading name is ever shown.
        name = re.split(r"[^\w.-]", text, maxsplit=1)[0][:60] or "an option"
        named = dataclasses.replace(value, name=name, line=key.line)
        if text in found:
            named.fail("is given twice")
        found[text] = named
    return found
