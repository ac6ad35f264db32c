"""Splunk's HTTP Event Collector."""

import dataclasses
import re
from time import monotonic, sleep
from typing import Any
from urllib.parse import urlencode

import requests

from ..errors import BusyError, ConfigError, StoreError
from ..options import option
from ..policy import MIB, Policy
from .events import EventMapping
from .http import HttpSender, Line, RefusedError
from .rows import Rows, is_constant
from .stage import Forward

_EVENTS, _ACKS = "/services/collector/event", "/services/collector/ack"
# The codes in HEC's answers.
_SUCCESS, _NO_DATA = 0, 5
_BAD_EVENT = (_NO_DATA, 6, 7, 12, 13, 15)
_BUSY = (8, 9)
_ACK_DISABLED = 14
_NO_ACKS = "this HEC token has no indexer acknowledgement; turn it on in Splunk, or set ack=False"

_checked: set[tuple[Any, ...]] = set()


@dataclasses.dataclass(frozen=True)
class Hec(HttpSender, EventMapping):
    service, variables, path = "Splunk HEC", "SPLUNK_HEC", re.compile(r"/services/collector(/event)?(/1\.0)?$")

    payload: Any = option("Ready-made HEC JSON, sent as it is in place of the event mapping.")
    batch_size: int | str = option("Most bytes in a request before compression, or a size such as 2MB.", 10 * MIB)
    ack: bool = option("Wait until the indexers confirm each batch.", True)
    ack_timeout_secs: float | None = option("Time after which a batch that is not confirmed is sent again: 120.")
    check_token: bool = option("Try the token before the first batch.", True)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._read_size("batch_size", 100 * MIB)
        if self.ack_timeout_secs is not None:
            self._within("ack_timeout_secs", 0.001)
            if not self.ack:
                raise ConfigError("ack_timeout_secs has no effect with ack=False")
        if self.payload is not None:
            for name in ("event", "time", "host", "source", "sourcetype", "keep_attributes"):
                if getattr(self, name):
                    raise ConfigError(f"{name} has no effect with payload, which is sent as it is")
            if not (is_constant(self.index) and is_constant(self.default_index)):
                raise ConfigError("with payload, index and default_index must be constants; put others in the payload")

    def policy(self) -> Policy:
        return Policy(int(self.batch_size), max_age_secs=self.batch_millis / 1000)

    def encode(self, rows: Rows) -> list[Any]:
        if self.payload is None:
            return rows.json(self.events(rows))
        payloads = rows.data("payload", self.payload)
        rows.require(payloads, "payload: it is missing or empty")
        return payloads

    def sizes(self, items: list[Any]) -> list[int]:
        return [len(item) + 1 for item in items]

    def headers(self, line: Line) -> dict[str, str]:
        # A channel has one batch open at most. So after Splunk restarts and numbers its
        # acknowledgements anew, that of a later batch cannot pass for a lost one's.
        return {"Authorization": f"Splunk {self.secret()}", "X-Splunk-Request-Channel": line.id}

    def check(self) -> None:
        if self.check_token and (key := (self.url, self.secret(), self.ack)) not in _checked:
            self.patiently(self._try_token)
            _checked.add(key)

    def deliver(self, line: Line, items: list[Any]) -> None:
        index = self.payload is not None and (self.index or self.default_index)
        path = f"{_EVENTS}?{urlencode({'index': index})}" if index else _EVENTS
        answer = self.post(line, path, b"\n".join(items), self.gzip)
        said = self._read(answer)
        if answer.status_code == 413 or said.get("code") in _BAD_EVENT:
            # A payload may hold many events, so there the number says nothing about items.
            suspect = said.get("invalid-event-number") if self.payload is None else None
            raise RefusedError(self.describe(answer), suspect if type(suspect) is int else None)
        if answer.status_code != 200 or said.get("code") != _SUCCESS:
            raise StoreError(self.describe(answer))
        if self.ack:
            if "ackId" not in said:
                raise StoreError(_NO_ACKS)
            self._await(line, said["ackId"])

    def _try_token(self, line: Line) -> None:
        answer = self.post(line, _EVENTS, b"")
        if self._read(answer).get("code") not in (_SUCCESS, _NO_DATA):
            raise StoreError(self.describe(answer))
        if self.ack:
            self._read(self.post(line, _ACKS, b'{"acks":[0]}'))

    def _await(self, line: Line, number: int) -> None:
        patience = self.ack_timeout_secs or 120
        deadline, pause = monotonic() + patience, 0.01
        while monotonic() < deadline:
            try:
                answer = self.post(line, _ACKS, b'{"acks":[%d]}' % int(number))
                if not isinstance(acks := self._read(answer).get("acks"), dict):
                    raise StoreError(self.describe(answer))
                if acks.get(str(number)) is True:
                    return
            except BusyError:
                pass  # asking again costs less than sending again, and makes no duplicate
            sleep(pause)
            pause = min(2 * pause, 2)
        raise BusyError(f"Splunk did not acknowledge a batch within {patience:g} s")

    def _read(self, answer: requests.Response) -> dict[str, Any]:
        try:
            said = dict(answer.json())
        except (TypeError, ValueError):
            return {}
        if said.get("code") in _BUSY:
            raise BusyError(self.describe(answer))
        if said.get("code") == _ACK_DISABLED:
            raise StoreError(_NO_ACKS)
        return said


class WriteToSplunkHec(Forward):
    """Sends records to Splunk as events, at least once.

    Args:
        url: Such as ``"https://splunk.example.com:8088"``. Default: ``SPLUNK_HEC_URL``.
        **settings: The fields of `Hec`, listed in docs/forwarding.md. The token defaults to
            ``SPLUNK_HEC_TOKEN`` on each worker.
    """

    def __init__(self, url: str | None = None, **settings: Any) -> None:
        super().__init__(Hec, {"url": url, **settings})
