"""Loopback stand-ins for Splunk HEC and SignalFx, written from their protocols, with faults on request."""

import datetime
import gzip
import ipaddress
import json
import re
import ssl
import threading
from collections import defaultdict
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

TOKEN = "0f0e0d0c-test-token"
HANG_UP = "close the connection without acting"
LOSE_ANSWER = "act, then close the connection"
LOSE_BATCH = "answer with an ackId, but never index the batch"
STALL = "never answer"
BUSY = (503, {"text": "Server is busy", "code": 9})


def certificate(folder):
    """Writes a self-signed certificate for 127.0.0.1. Returns its path, and that of the key with it."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=loopback"), datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    public = builder.add_extension(address, False).sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)
    private = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    (folder / "public.pem").write_bytes(public)
    (folder / "private.pem").write_bytes(private + public)
    return str(folder / "public.pem"), str(folder / "private.pem")


@dataclass
class Request:
    path: str
    query: dict
    headers: object
    body: bytes  # after decompression


class Receiver(ThreadingHTTPServer):
    """`faults` spoil the next requests that carry records, one each: a fault above, or `(status, answer)`."""

    daemon_threads, request_queue_size = True, 128

    def __init__(self, key=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if key:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(key)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if key else 'http'}://127.0.0.1:{self.server_port}"
        self.requests, self.batches, self.accepted, self.faults = [], [], [], []
        self.on_batch, self.most_bytes = lambda: None, 2**30
        self.lock, self.closing = threading.Lock(), threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *details):
        self.closing.set()
        self.shutdown()
        super().__exit__(*details)

    def handle_error(self, request, client_address):
        """Connections break here on purpose."""


class Hec(Receiver):
    """With `acks`, a batch is indexed only when its id has been asked for `polls` times."""

    def __init__(self, acks=True, key=None):
        super().__init__(key)
        self.acks, self.polls, self.indexes = acks, 2, None
        self.keeps_events_before_a_bad_one, self.first_event_number = True, 0
        self._last_ids, self._pending = defaultdict(lambda: -1), {}

    def answer(self, request, fault):
        channel = request.headers["X-Splunk-Request-Channel"]
        if request.headers["Authorization"] != f"Splunk {TOKEN}":
            return 403, {"text": "Invalid token", "code": 4}
        if self.acks and not channel:
            return 400, {"text": "Data channel is missing", "code": 10}
        if request.path == "/services/collector/ack":
            if not self.acks:
                return 400, {"text": "ACK is disabled", "code": 14}
            return 200, {"acks": {str(n): self._is_indexed(channel, n) for n in json.loads(request.body)["acks"]}}
        if request.path != "/services/collector/event":
            return 404, {"text": "The requested URL was not found on this server.", "code": 404}
        if not request.body:
            return 400, {"text": "No data", "code": 5}
        events, refusal = self._parse(request)
        if refusal:
            self.accepted += events if self.keeps_events_before_a_bad_one else []
            return 400, refusal | {"invalid-event-number": len(events) + self.first_event_number}
        if not self.acks:
            self.accepted += events
            return 200, {"text": "Success", "code": 0}
        self._last_ids[channel] += 1
        if fault != LOSE_BATCH:
            self._pending[channel, self._last_ids[channel]] = [self.polls, events]
        return 200, {"text": "Success", "code": 0, "ackId": self._last_ids[channel]}

    def _is_indexed(self, channel, number):
        if waiting := self._pending.get((channel, number)):
            waiting[0] -= 1
            if not waiting[0]:
                self.accepted += self._pending.pop((channel, number))[1]
                return True
        return False

    def _parse(self, request):
        text, events, at = request.body.decode(), [], 0
        while start := re.compile(r"\S").search(text, at):
            try:
                event, at = json.JSONDecoder().raw_decode(text, start.start())
                event = request.query | event
            except (TypeError, ValueError):
                return events, {"text": "Invalid data format", "code": 6}
            if "event" not in event:
                return events, {"text": "Event field is required", "code": 12}
            if event["event"] in ("", None):
                return events, {"text": "Event field cannot be blank", "code": 13}
            if self.indexes and event.get("index", "main") not in self.indexes:
                return events, {"text": "Incorrect index", "code": 7}
            if any(isinstance(value, dict) for value in event.get("fields", {}).values()):
                return events, {"text": "Error in handling indexed fields", "code": 15}
            events.append(event)
        return events, None


class SignalFx(Receiver):
    refused_metric = None

    def answer(self, request, fault):
        if request.path != "/v2/datapoint":
            return 404, "Not found"
        if request.headers["X-SF-Token"] != TOKEN:
            return 401, "Unauthorized"
        body = json.loads(request.body)
        points = [point | {"type": kind} for kind, each in body.items() for point in each]
        known = body.keys() <= {"gauge", "counter", "cumulative_counter"}
        if not known or any(point["metric"] == self.refused_metric for point in points):
            return 400, "Bad request"
        self.accepted += points
        return 200, "OK"


class _Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_POST(self):
        server, url, fault = self.server, urlsplit(self.path), None
        body = self.rfile.read(int(self.headers["Content-Length"]))
        body = gzip.decompress(body) if self.headers["Content-Encoding"] == "gzip" else body
        request = Request(url.path, {k: v[0] for k, v in parse_qs(url.query).items()}, self.headers, body)
        server.requests.append(request)
        if body and not url.path.endswith("/ack"):
            with server.lock:
                server.batches.append(request)
                fault = server.faults.pop(0) if server.faults else None
            server.on_batch()
        if len(body) > server.most_bytes:
            fault = (413, "Content too large")
        if fault == STALL:
            server.closing.wait()
        elif fault != HANG_UP:
            with server.lock:
                status, answer = fault if isinstance(fault, tuple) else server.answer(request, fault)
        if fault in (STALL, HANG_UP, LOSE_ANSWER):
            self.close_connection = True
            return
        data = json.dumps(answer).encode()
        self.send_response_only(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.send_header("Set-Cookie", f"node={self.headers['X-Splunk-Request-Channel']}; Path=/")
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *arguments):
        pass
