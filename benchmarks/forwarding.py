"""HEC and SignalFx to a loopback receiver, beside plain `BatchElements` with `json` and `requests`.

Each pair sends the same events or points. Acknowledgement is off, since the plain version has none.
"""

import contextlib
import json
import sys
import threading
from collections.abc import Callable, Iterator
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import apache_beam as beam
import requests

from beam_s3sink.forward import WriteToSignalFx, WriteToSplunkHec
from tests.support import servers, tools

from . import writing
from .jobs import Job, Place, Result

_TOKEN = "benchmark"
_PLAIN_BATCH = 2000


@contextlib.contextmanager
def serve() -> Iterator[str]:
    """Runs the receiver in a process of its own, and yields its URL."""
    port = servers.free_port()
    command = [sys.executable, "-m", "benchmarks.forwarding", str(port)]
    with servers.serving(command, port, PYTHONPATH=str(tools.ROOT)):
        yield f"http://127.0.0.1:{port}"


def received(url: str) -> int:
    """The events and points counted so far."""
    return int(requests.get(url, timeout=30).text)


def ours(job: Job, place: Place) -> Result:
    return _timed(job, place, hec if job.format == "hec" else signalfx)


def plain(job: Job, place: Place) -> Result:
    return _timed(job, place, plain_hec if job.format == "hec" else plain_signalfx)


def _timed(job: Job, place: Place, send: Callable[[Any, str], Any]) -> Result:
    with serve() as url:
        return Result(writing.timed(job, place, lambda records: send(records, url)).seconds, received(url))


def hec(records: beam.PCollection, url: str) -> Any:
    return records | WriteToSplunkHec(url, token=_TOKEN, index="#{tenant}", time="#{ts}", ack=False)


def signalfx(records: beam.PCollection, url: str) -> Any:
    return records | WriteToSignalFx(
        url,
        token=_TOKEN,
        metric_name="http.ms",
        metric_value="#{http.ms}",
        metric_timestamp="#{ts}",
        metric_dimensions={"tenant": "#{tenant}", "host": "#{host}"},
    )


def plain_hec(records: beam.PCollection, url: str) -> Any:
    return _plain(records, f"{url}/services/collector/event", {"Authorization": f"Splunk {_TOKEN}"}, _events)


def plain_signalfx(records: beam.PCollection, url: str) -> Any:
    return _plain(records, f"{url}/v2/datapoint", {"X-SF-Token": _TOKEN}, _points)


def _plain(records: beam.PCollection, url: str, headers: dict[str, str], encode: Callable[[Any], str]) -> Any:
    batches = records | beam.BatchElements(_PLAIN_BATCH, _PLAIN_BATCH)
    return batches | beam.ParDo(_Post(url, headers, encode))


class _Post(beam.DoFn):
    def __init__(self, url: str, headers: dict[str, str], encode: Callable[[Any], str]) -> None:
        self.url, self.headers, self.encode = url, headers, encode

    def setup(self) -> None:
        self.session = requests.Session()

    def process(self, batch: Any) -> None:
        self.session.post(self.url, self.encode(batch).encode(), headers=self.headers, timeout=60).raise_for_status()


def _seconds(record: dict[str, Any]) -> float:
    return datetime.fromisoformat(record["ts"]).timestamp()


def _events(batch: list[dict[str, Any]]) -> str:
    events = ({"event": r, "host": r["host"], "index": r["tenant"], "time": f"{_seconds(r):.3f}"} for r in batch)
    return "\n".join(map(json.dumps, events))


def _points(batch: list[dict[str, Any]]) -> str:
    points = [
        {
            "metric": "http.ms",
            "value": record["http"]["ms"],
            "timestamp": round(_seconds(record) * 1000),
            "dimensions": {"tenant": record["tenant"], "host": record["host"]},
        }
        for record in batch
    ]
    return json.dumps({"gauge": points})


class _Receiver(BaseHTTPRequestHandler):
    """Counts without parsing, so that it leaves the cores to the sender."""

    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True
    count, lock = 0, threading.Lock()

    def do_GET(self) -> None:
        self._answer(200, b"%d" % _Receiver.count)

    def do_POST(self) -> None:
        body, points = self.rfile.read(int(self.headers["Content-Length"])), self.path == "/v2/datapoint"
        if not body:
            return self._answer(400, b'{"text":"No data","code":5}')
        with self.lock:
            _Receiver.count += body.count(b'"metric":') if points else body.count(b"\n") + 1
        self._answer(200, b'"OK"' if points else b'{"text":"Success","code":0}')

    def _answer(self, status: int, body: bytes) -> None:
        self.send_response_only(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), _Receiver).serve_forever()
