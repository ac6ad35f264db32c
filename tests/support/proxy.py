"""A loopback proxy that records requests, and spoils those that a test picks."""

import http.client
import socket
import struct
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

RESET = "reset the connection before the store sees the request"
LOSE_ANSWER = "let the store act, then reset the connection"
CUT_ANSWER = "send half of the answer, then reset the connection"
FAIL_AFTER = "let the store act, then answer 500"
SLOW_DOWN, INTERNAL_ERROR = (503, "SlowDown"), (500, "InternalError")
CONFLICT, DENIED = (409, "ConditionalRequestConflict"), (403, "AccessDenied")


@dataclass
class Request:
    method: str
    path: str
    headers: http.client.HTTPMessage
    body: bytes
    time: float

    @property
    def operation(self):
        query = parse_qs(urlsplit(self.path).query, keep_blank_values=True)
        if "uploadId" in query:
            return {"PUT": "part", "POST": "complete", "DELETE": "abort"}[self.method]
        if "X-Amz-Target" in self.headers:
            return self.headers["X-Amz-Target"].rpartition(".")[2]
        return "create" if "uploads" in query else self.method.lower()


class Proxy(ThreadingHTTPServer):
    """`rule(request)` returns None, a fault above, `(status, code)`, or `(status, code, whole body)`."""

    daemon_threads, request_queue_size = True, 128

    def __init__(self, upstream):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.upstream, self.endpoint = urlsplit(upstream).netloc, f"http://127.0.0.1:{self.server_port}"
        self.requests, self.rule = [], lambda request: None
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *details):
        self.shutdown()
        super().__exit__(*details)

    def handle_error(self, request, client_address):
        """Connections break here on purpose."""

    def fail(self, operation, *faults):
        """Spoils the next requests of one operation, one fault for each."""
        left = list(faults)
        self.rule = lambda request: left.pop(0) if left and request.operation == operation else None

    def seen(self, operation):
        return [request for request in self.requests if request.operation == operation]


class _Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, self.path, self.headers, body, time.monotonic())
        self.server.requests.append(request)
        fault = self.server.rule(request)
        if fault is None or fault in (LOSE_ANSWER, CUT_ANSWER, FAIL_AFTER):
            status, headers, answer = self._forward(request)
        if fault in (RESET, LOSE_ANSWER):
            return self._reset()
        if fault == FAIL_AFTER or isinstance(fault, tuple):
            status, code, *whole = INTERNAL_ERROR if fault == FAIL_AFTER else fault
            headers = []
            answer = whole[0] if whole else f"<Error><Code>{code}</Code><Message>{code}</Message></Error>".encode()
        self.send_response_only(status)
        for name, value in headers:
            if name.lower() not in ("content-length", "transfer-encoding", "connection"):
                self.send_header(name, value)
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer[: len(answer) // 2] if fault == CUT_ANSWER else answer)
        self.close_connection = fault == CUT_ANSWER

    do_PUT = do_POST = do_DELETE = do_HEAD = do_GET

    def log_message(self, *arguments):
        pass

    def _forward(self, request):
        connection = http.client.HTTPConnection(self.server.upstream)
        try:
            headers = {name: value for name, value in request.headers.items() if name.lower() != "expect"}
            connection.request(request.method, request.path, request.body, headers)
            answer = connection.getresponse()
            return answer.status, answer.getheaders(), answer.read()
        finally:
            connection.close()

    def _reset(self):
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.connection.close()
        self.close_connection = True
