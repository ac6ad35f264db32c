"""What the HTTP destinations share: the address, the token, TLS, retries, and finding a refused item."""

import contextlib
import dataclasses
import os
import re
import uuid
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, ClassVar, Self

import requests
from zlib_ng import gzip_ng

from ..errors import BusyError, ConfigError, StoreError
from ..options import option
from ..retry import retry
from ..stages.runners import Runner
from ..storage.connection import DEFAULT_RETRIES
from .destination import Refusals, Sender

_URL = re.compile(r"https?://([\w.-]+|\[[0-9a-fA-F:]+\])(:\d{1,5})?(/[^\s?#]*)?")
_TOKEN = re.compile(r"[!-~]+")


class RefusedError(Exception):
    """Something in the request can never be accepted. `suspect` is the item that the server blames."""

    def __init__(self, reason: str, suspect: int | None = None) -> None:
        super().__init__(reason)
        self.suspect = suspect


class Line(requests.Session):
    """A connection with its own cookies and id, which carries one batch at a time."""

    def __init__(self, url: str, verify: bool | str) -> None:
        super().__init__()
        self.id = str(uuid.uuid4())
        # Proxies and the CA bundle come from the environment once. Left to itself, requests reads them for each
        # request, and also a .netrc file, which would replace the token.
        found = self.merge_environment_settings(url, {}, None, verify, None)
        self.proxies, self.verify, self.trust_env = found["proxies"], found["verify"], False


# Runners set up a DoFn far more often than a connection is needed, so these belong to the process.
_idle: dict[tuple[Any, ...], list[Line]] = defaultdict(list)


@dataclasses.dataclass(frozen=True)
class HttpSender(Sender):
    service: ClassVar[str]
    variables: ClassVar[str]  # how the names of its environment variables start
    path: ClassVar[re.Pattern[str]]  # the ending that a URL may be given with

    url: str | None = option("Address of the service. Default: from the environment.")
    token: str | None = option("It travels in the job graph. Default: from each worker's environment.", secret=True)
    gzip: bool = option("Compress requests.", False)
    max_retries: int = option("Retries of a request. The default lasts 2 minutes.", DEFAULT_RETRIES)
    timeout_secs: float = option("Most time to wait for a connection or an answer.", 60)
    verify: bool | str = option("Path of a CA bundle, or false to trust any certificate.", True)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._within("timeout_secs", 0.001)
        if self.url and not _URL.fullmatch(self.url):
            raise ConfigError("url must look like https://host:port, with no user, password or query")
        if self.token is not None and not _TOKEN.fullmatch(self.token):
            raise ConfigError("token must be the token alone: ASCII, with no space or line break")
        if self.verify == "":
            raise ConfigError("verify must be true, false or the path of a CA bundle, but is empty")

    def on(self, runner: Runner) -> Self:
        if not (url := self.url or os.environ.get(f"{self.variables}_URL")):
            raise ConfigError(f"give url, or set {self.variables}_URL")
        if runner.local:  # elsewhere only the workers can tell
            self.secret()
            if isinstance(self.verify, str) and not os.path.exists(self.verify):
                raise ConfigError(f"verify must be the path of a CA bundle, but there is no {self.verify}")
        return dataclasses.replace(self, url=self.path.sub("", url.rstrip("/")))

    def secret(self) -> str:
        token = self.token or os.environ.get(f"{self.variables}_TOKEN", "").strip()
        if not _TOKEN.fullmatch(token):
            raise ConfigError(f"give token, or set {self.variables}_TOKEN to the token alone where the workers run")
        return token

    def headers(self, line: Line) -> dict[str, str]:
        raise NotImplementedError

    def deliver(self, line: Line, items: list[Any]) -> None:
        """Makes one attempt. Raises BusyError, RefusedError or StoreError."""
        raise NotImplementedError

    def send(self, items: list[Any]) -> Refusals:
        # Only an item refused on its own is given up, and nothing in a refused request counts as accepted.
        spans = [(0, len(items))]
        while spans:
            start, stop = spans.pop()
            try:
                self.patiently(self.deliver, items[start:stop])
            except RefusedError as refusal:
                if stop - start == 1:
                    yield start, str(refusal)
                    continue
                cuts = [start]
                if refusal.suspect is not None:
                    suspect = min(start + max(refusal.suspect, 0), stop - 1)
                    cuts += [suspect, suspect + 1]
                cuts += [(cuts[-1] + stop) // 2, stop]
                spans += [(cuts[n - 1], cuts[n]) for n in range(len(cuts) - 1, 0, -1) if cuts[n - 1] < cuts[n]]

    def patiently(self, attempt: Any, *arguments: Any) -> None:
        """Calls `attempt` with a line, again after each busy answer."""
        with self._line() as line:
            doing = f"send to {self.service}"
            retry(
                lambda: attempt(line, *arguments), lambda error: isinstance(error, BusyError), self.max_retries, doing
            )

    def post(self, line: Line, path: str, body: bytes, packed: bool = False) -> requests.Response:
        """Returns any answer that is about the body: a success, 400 or 413."""
        headers = {"Content-Type": "application/json", **self.headers(line)}
        if packed:
            body, headers["Content-Encoding"] = gzip_ng.compress(body, 2), "gzip"
        try:
            # No redirects: the token goes to one address only.
            request = requests.Request("POST", f"{self.url}{path}", headers, data=body, cookies=line.cookies)
            answer = line.send(request.prepare(), timeout=self.timeout_secs, allow_redirects=False)
        except OSError as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise StoreError(f"the certificate of {self.url} is not trusted; give its CA in verify") from None
            passing = isinstance(error, requests.RequestException) and not isinstance(error, ValueError)
            passing &= "WRONG_VERSION_NUMBER" not in str(error)  # the port does not speak TLS
            raise (BusyError if passing else StoreError)(f"cannot reach {self.url}: {self._clean(error)}") from None
        status = answer.status_code
        if status in (401, 403):
            raise StoreError(f"{self.describe(answer)}; check the token")
        if status not in (200, 400, 413):
            raise (BusyError if status in (408, 429) or status >= 500 else StoreError)(self.describe(answer))
        return answer

    def describe(self, answer: requests.Response) -> str:
        return f"{self.service} at {self.url} answered {answer.status_code} {self._clean(answer.text)}"

    def _clean(self, said: Any) -> str:
        return " ".join(str(said).replace(self.secret(), "[token]").split())[:300]

    @contextlib.contextmanager
    def _line(self) -> Iterator[Line]:
        idle = _idle[os.getpid(), self.url, self.secret(), self.verify]
        try:
            line = idle.pop()
        except IndexError:
            line = Line(str(self.url), self.verify)
        try:
            yield line
        finally:
            idle.append(line)
