"""The HTTP side of a test forge: it records each request, injects faults, and speaks TLS if asked."""

import contextlib
import json
import re
import socket
import ssl
import subprocess
import threading
import traceback
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit


@dataclass
class Response(Exception):
    """Returned or raised. A body that is not bytes is sent as JSON."""

    status: int
    body: object = b""
    headers: dict = field(default_factory=dict)


@dataclass
class Request:
    method: str
    target: str
    headers: object
    body: bytes
    status: int = None  # Of the reply, once there is one.
    user: str = None

    @property
    def path(self):
        """Still percent-encoded."""
        return urlsplit(self.target).path

    @property
    def query(self):
        return parse_qs(urlsplit(self.target).query, keep_blank_values=True)

    def get(self, name, default=None):
        return self.query.get(name, [default])[-1]

    @property
    def json(self):
        return json.loads(self.body.decode())

    def matches(self, pattern):
        """Searches "METHOD /path?query" with a regular expression."""
        return re.search(pattern, f"{self.method} {self.target}") is not None


@dataclass
class Fault:
    pattern: str
    action: object
    stored: bool
    times: float
    reached: threading.Event = field(default_factory=threading.Event)
    released: threading.Event = field(default_factory=threading.Event)

    def wait(self, timeout=60):
        assert self.reached.wait(timeout), f"no request matched {self.pattern}"

    def release(self):
        """Ends the fault, and lets a hanging request go on."""
        self.times = 0
        self.released.set()


def make_authority(folder):
    """Writes ca.pem, and server.pem and server.key for 127.0.0.1."""
    new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2".split()
    server = "-CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE".split()
    for name, options in (("ca", []), ("server", server)):
        files = ["-subj", f"/CN=test {name}", "-keyout", f"{name}.key", "-out", f"{name}.pem"]
        subprocess.run([*new, *files, *options], cwd=folder, check=True, capture_output=True)
    return folder / "ca.pem"


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with contextlib.suppress(OSError):
            super().handle()

    def read_body(self):
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def send(self, response):
        body, headers = response.body, dict(response.headers)
        if not isinstance(body, bytes):
            body = json.dumps(body, ensure_ascii=False).encode()
            headers.setdefault("Content-Type", "application/json; charset=utf-8")
        self.send_response_only(response.status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def serve(self):
        request = Request(self.command, self.path, self.headers, self.read_body())
        try:
            if response := self.server.answer(request):
                request.status = response.status
                self.send(response)
            else:
                self.close_connection = True
        finally:
            self.server.guarded(self.server.after)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = serve


class Server(ThreadingHTTPServer):
    """Calls respond(request) for each request, and after() once the reply has gone."""

    request_queue_size = 128

    def __init__(self, respond, certificates=None, after=lambda: None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.respond, self.after = respond, after
        self.requests, self.faults, self.crashes = [], [], []
        self.lock = threading.Lock()
        self.closed = False
        self.tls = None
        if certificates:
            self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            self.tls.load_cert_chain(certificates / "server.pem", certificates / "server.key")
        self.url = f"{'https' if self.tls else 'http'}://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.accept_all, daemon=True).start()

    def accept_all(self):
        with contextlib.suppress(OSError):
            while True:
                self.process_request(*self.socket.accept())

    def finish_request(self, connection, address):
        with contextlib.suppress(OSError):
            if self.tls:
                connection = self.tls.wrap_socket(connection, server_side=True)
            with connection:
                Handler(connection, address, self)

    def guarded(self, function, *args):
        try:
            return function(*args)
        except Response as response:
            return response
        except Exception:
            self.crashes.append(traceback.format_exc())
            return Response(500, {"message": "The test forge crashed."})

    def take_fault(self, request):
        with self.lock:
            self.requests.append(request)
            for fault in self.faults:
                if fault.times > 0 and not request.headers.get("X-Test") and request.matches(fault.pattern):
                    fault.times -= 1
                    return fault

    def answer(self, request):
        """None drops the connection."""
        fault = self.take_fault(request)
        if not fault:
            return self.guarded(self.respond, request)
        response = self.guarded(self.respond, request) if fault.stored else None
        fault.reached.set()
        if fault.action == "hang":
            fault.released.wait()
            return None if self.closed else response or self.guarded(self.respond, request)
        if isinstance(fault.action, int):
            return Response(fault.action, b"<html><h1>Something went wrong</h1></html>", {"Content-Type": "text/html"})
        return None if fault.action == "drop" else fault.action

    def close(self):
        self.closed = True
        for fault in self.faults:
            fault.release()
        self.socket.shutdown(socket.SHUT_RDWR)
        self.server_close()
        assert not self.crashes, "\n".join(self.crashes)
