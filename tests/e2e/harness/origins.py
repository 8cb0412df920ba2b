"""Servers on loopback for the gateway's tests, and a private view of host names."""

import copy
import http.server
import json
import ssl
import threading

import pytest

from .requirements import require
from .serving import certificate


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def body(self):
        if "Transfer-Encoding" not in self.headers:
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = b""
        while size := int(self.rfile.readline() or b"0", 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def answer(self):
        self.content = self.body()
        self.server.seen.append(copy.copy(self))
        page = self.server.pages.get(self.path, b"hello\n")
        if callable(page):
            self.close_connection = True
            return page(self)
        kind = "text/html" if self.path.endswith("/") else "application/octet-stream"
        page = json.dumps(page).encode() if isinstance(page, dict) else page
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", len(page))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else page)

    do_GET = do_HEAD = do_POST = do_PUT = do_TRACE = answer

    def log_message(self, *args):
        pass


class Origin(http.server.ThreadingHTTPServer):
    """`pages` maps a path to bytes, to JSON, or to a function that writes the reply. `seen` lists the requests."""

    request_queue_size = 512

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.pages, self.seen, self.port = {}, [], self.server_address[1]
        self.address = f"127.0.0.1:{self.port}"
        self.named = f"registry.test:{self.port}"
        if tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(tls["cert_file"], tls["key_file"])
            self.socket = context.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, request, address):
        pass

    def __exit__(self, *args):
        self.shutdown()
        self.server_close()


@pytest.fixture
def origin():
    with Origin() as server:
        yield server


@pytest.fixture
def secure_origin(scratch):
    """Serves TLS as registry.test, with the self-signed `certificate`."""
    require("openssl")
    tls = certificate(scratch, "origin", "DNS:registry.test")
    with Origin(tls) as server:
        server.certificate = tls["cert_file"]
        yield server


def with_hosts(scratch, hosts="127.0.0.1 localhost registry.test\n"):
    """A command prefix under which these are the only names that resolve."""
    require("root", "unshare", "mount")
    for name, text in {"hosts": hosts, "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files\n"}.items():
        (scratch / name).write_text(text)
        (scratch / name).chmod(0o644)
    script = 'for f in hosts nsswitch.conf; do mount --bind "$0/$f" /etc/$f || exit; done; exec "$@"'
    return ["unshare", "--mount", "sh", "-c", script, str(scratch)]
