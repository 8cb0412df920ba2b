"""The gateway's process, given a listener on loopback in place of a sandbox's."""

import http.client
import json
import os
import socket
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from harness import DARND, free_port, needs, needs_root, wait_until
from harness.origins import with_hosts

SECRET = "made-up-secret-0123456789"


class Gateway:
    def __init__(self, prefix, spec):
        self.control, theirs = socket.socketpair()
        with theirs, socket.create_server(("127.0.0.1", 0), backlog=512) as listener:
            listener.setblocking(False)
            self.port = listener.getsockname()[1]
            socket.send_fds(self.control, [b"\0"], [listener.fileno()])
            self.process = subprocess.Popen([*prefix, DARND, "--job"], stdin=subprocess.PIPE, stdout=theirs)
        with self.process.stdin as stdin:
            stdin.write(json.dumps({"job": "gateway", **spec}).encode())
        self.greeting = self.event()

    def event(self):
        with self.control.makefile() as lines:
            return json.loads(lines.readline())

    def report(self):
        self.control.send(b"\0")
        return self.event()

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), timeout=20)

    def send(self, text):
        """All that comes back for these bytes."""
        with self.connect() as connection, connection.makefile("rb") as reply:
            connection.sendall(text.encode())
            return reply.read().decode()

    def get(self, target, method="GET", **options):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=20)
        connection.request(method, target, **options)
        return connection.getresponse()

    def stop(self):
        self.control.close()
        assert self.process.wait(20) == self.greeting.get("exit", 0)


@pytest.fixture
def gateway():
    started = []

    def start(*allow, prefix=(), **spec):
        started.append(Gateway(prefix, {"allow": allow, **spec}))
        return started[-1]

    yield start
    for each in started:
        each.stop()


@pytest.fixture
def route(scratch, origin):
    (scratch / "secret").write_bytes(f"\ufeff{SECRET}\r\n".encode())
    (scratch / "secret").chmod(0o600)
    return {"name": "model", "url": f"http://{origin.address}/v1/", "secret_file": str(scratch / "secret")}


def test_everything_is_denied_by_default_and_the_refusal_names_the_remedy(gateway, origin):
    proxy = gateway()
    plain = proxy.get(f"http://{origin.address}/")
    assert plain.status == 403 and f"use --allow {origin.address}" in plain.read().decode()
    assert proxy.send(f"CONNECT {origin.address} HTTP/1.1\r\n\r\n").startswith(
        f"HTTP/1.1 403 darn: the gateway denied {origin.address}"
    )
    [denial] = proxy.report()["denials"]
    assert (denial["host"], denial["port"], denial["count"]) == ("127.0.0.1", origin.port, 2)
    assert proxy.report()["denials"] == [] and origin.seen == []


def test_denials_are_bounded_and_all_counted(gateway, scratch):
    proxy = gateway(prefix=with_hosts(scratch))
    for number in range(50):
        assert proxy.get(f"http://host{number}.test/").status == 403
    report = proxy.report()
    assert (report["denied"], len(report["denials"])) == (50, 32)


def test_a_listed_port_opens_no_other(gateway, origin, secure_origin):
    proxy = gateway(origin.address)
    assert proxy.get(f"http://{origin.address}/").read() == b"hello\n"
    assert proxy.get(f"http://{secure_origin.address}/").status == 403


@pytest.mark.parametrize("chunked", [False, True])
def test_large_bodies_pass_whole_and_are_counted(gateway, origin, chunked):
    up, down = os.urandom(3 << 20), os.urandom(5 << 20)
    origin.pages["/a/../b%2f?c"] = down
    proxy = gateway("127.0.0.1")
    body = iter([up[:1], up[1:]]) if chunked else up
    reply = proxy.get(f"http://{origin.address}/a/../b%2f?c", "POST", body=body, headers={"Expect": "100-continue"})
    assert reply.read() == down and origin.seen[0].content == up
    report = proxy.report()
    assert 0 <= report["sent"] - len(up) < 1000 and 0 <= report["received"] - len(down) < 1000


def test_a_tunnel_carries_early_bytes_and_outlasts_a_half_close(gateway, origin):
    origin.pages["/"] = os.urandom(4 << 20)
    proxy, inner = gateway(origin.address), b"GET / HTTP/1.1\r\n\r\n"
    with proxy.connect() as connection, connection.makefile("rb") as reply:
        connection.sendall(f"CONNECT {origin.address} HTTP/1.1\r\n\r\n".encode() + inner)
        connection.shutdown(socket.SHUT_WR)
        greeting, rest = reply.read().split(b"\r\n\r\n", 1)
    assert greeting.startswith(b"HTTP/1.1 200") and rest.endswith(origin.pages["/"])
    report = proxy.report()
    assert (report["sent"], report["received"]) == (len(inner), len(rest))


@pytest.mark.parametrize(
    "framing", ["Content-Length: 2\r\n\r\nhi", "Transfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n"]
)
def test_nothing_rides_behind_an_allowed_request(gateway, origin, framing):
    first = f"POST http://{origin.address}/one HTTP/1.1\r\nHost: other.test\r\nConnection: keep-alive\r\n{framing}"
    reply = gateway(origin.address).send(first + "GET /two HTTP/1.1\r\nHost: other.test\r\n\r\n")
    assert reply.count("HTTP/1.1 ") == 1 and "Connection: close" in reply
    [seen] = origin.seen
    assert (seen.path, seen.content, seen.headers.get_all("Host")) == ("/one", b"hi", [origin.address])


def test_head_and_broken_replies_keep_their_meaning(gateway, origin):
    origin.pages["/cut"] = lambda reply: reply.wfile.write(
        b"HTTP/1.1 103 Hints\r\n\r\nHTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n"
    )
    proxy = gateway("127.0.0.1")
    assert proxy.get(f"http://{origin.address}/", "HEAD").headers["Content-Length"] == "6"
    with pytest.raises(http.client.IncompleteRead) as cut:
        proxy.get(f"http://{origin.address}/cut").read()
    assert cut.value.partial == b"hi"
    closed = proxy.get(f"http://127.0.0.1:{free_port()}/")
    assert closed.status == 502 and "Connection refused" in closed.reason


def test_malformed_and_oversized_requests_are_refused(gateway, origin):
    proxy, first = gateway(origin.address), f"POST http://{origin.address}/ HTTP/1.1\r\n"
    for rest, status in [
        ("Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n", 400),
        ("X: " + "x" * 40000, 431),
        ("X: y\r\n" * 101 + "\r\n", 431),
    ]:
        assert proxy.send(first + rest).startswith(f"HTTP/1.1 {status} ")
    assert origin.seen == []
    assert proxy.send(first + "Transfer-Encoding: chunked\r\n\r\n-1\r\n").startswith("HTTP/1.1 400 ")


def test_idle_clients_tunnels_and_servers_are_cut_off(gateway, origin):
    origin.pages["/silent"] = lambda reply: reply.rfile.read()
    proxy = gateway(origin.address, idle_usec=3_000_000)
    assert proxy.send("GET / HT").startswith("HTTP/1.1 408 ")
    assert proxy.send(f"CONNECT {origin.address} HTTP/1.1\r\n\r\n").endswith("established\r\n\r\n")
    assert proxy.get(f"http://{origin.address}/silent").status == 504


def test_connections_past_the_limit_are_turned_away_until_some_end(gateway, origin):
    proxy = gateway(origin.address)
    held = [proxy.connect() for _ in range(256)]
    with proxy.connect() as extra:
        assert extra.recv(100).startswith(b"HTTP/1.1 503 ")
    for connection in held:
        connection.close()
    wait_until(lambda: len(os.listdir(f"/proc/{proxy.process.pid}/task")) == 1)
    assert proxy.get(f"http://{origin.address}/").status == 200


def test_a_name_with_a_private_address_needs_that_address_listed(gateway, origin, scratch):
    prefix = with_hosts(scratch)
    refused = gateway("*.test", prefix=prefix).get(f"http://{origin.named}/")
    assert (
        refused.status == 403
        and f"is private or this host's own; to allow it, use --allow {origin.address}" in refused.reason
    )
    assert origin.seen == []
    proxy = gateway("*.test", origin.address, f"localhost:{origin.port}", prefix=prefix)
    assert proxy.get(f"http://{origin.named}/").status == 200 and origin.seen[0].headers["Host"] == origin.named
    assert proxy.get("http://missing.test/").status == 502
    assert gateway("localhost", prefix=prefix).get(f"http://localhost:{origin.port}/").status == 200


@needs("ip")
def test_a_public_address_needs_only_its_name_unless_it_is_the_hosts_own(gateway, scratch):
    """In a network of its own, where one documentation address is an interface's and another is only routed."""
    setup = "ip link set lo up; ip address add 198.51.100.1/32 dev lo; ip route add local 203.0.113.0/24 dev lo"
    keep_a_listener = (
        "import os, socket, sys; server = socket.create_server(('', 443)); server.set_inheritable(True);"
        "os.execv(sys.argv[1], sys.argv[1:])"
    )
    prefix = [*with_hosts(scratch, "198.51.100.1 own.test\n203.0.113.1 far.test\n"), "unshare", "--net", "sh", "-ec"]
    proxy = gateway("*.test", prefix=[*prefix, f'{setup}; exec "$@"', "sh", sys.executable, "-c", keep_a_listener])
    assert proxy.get("far.test:443", "CONNECT").status == 200
    assert proxy.get("own.test:443", "CONNECT").status == 403


@needs_root
def test_it_gives_up_root_and_shows_its_secret_to_nobody(gateway, route):
    process = Path(f"/proc/{gateway(routes=[route]).process.pid}")
    status = dict(line.split(":", 1) for line in (process / "status").read_text().splitlines())
    assert set(status["Uid"].split() + status["Gid"].split() + status["Groups"].split()) == {"65534"}
    assert int(status["CapPrm"], 16) == 0 and int(status["NoNewPrivs"]) == 1
    assert (process / "mem").stat().st_uid == 0
    assert SECRET.encode() not in (process / "cmdline").read_bytes()


def test_a_route_replaces_the_clients_credentials(gateway, origin, route):
    proxy = gateway(routes=[route, {**route, "name": "keyed", "header": "X-Token"}])
    headers = {"authorization": "mine", "X-Api-Key": "mine", "Cookie": "mine", "Anthropic-Version": "1"}
    assert proxy.get("/model/chat?a=b", "POST", body=b"{}", headers=headers).read() == b"hello\n"
    assert proxy.get("http://127.0.0.1:3128/keyed/a%2Fb", headers={"x-token": "mine"}).status == 200
    first, second = origin.seen
    assert (first.path, first.content, first.headers["Anthropic-Version"]) == ("/v1/chat?a=b", b"{}", "1")
    assert first.headers["Authorization"] == f"Bearer {SECRET}"
    assert (second.path, second.headers["X-Token"]) == ("/v1/a%2Fb", SECRET)
    assert "mine" not in f"{first.headers}{second.headers}"
    assert proxy.get(f"http://{origin.address}/v1/chat").status == 403


def test_a_route_stays_below_its_url_and_follows_no_redirect(gateway, origin, route):
    proxy = gateway(routes=[route])
    for path in ["/../x", "/%2e%2E/x", "/a%2f..%2f..%2fx", "/%252e%252e/x", "/..;/x", "/a\\..\\x", "/%00"]:
        assert proxy.get("/model" + path).status == 403
    assert proxy.get("/model/", "TRACE").status == 403 and proxy.get("/modelx/").status == 404
    assert origin.seen == []
    origin.pages["/v1/moved"] = lambda reply: reply.wfile.write(b"HTTP/1.1 302 Found\r\nLocation: /x\r\n\r\n")
    assert proxy.get("/model/moved").status == 302 and len(origin.seen) == 1


def test_a_route_streams_and_masks_an_echo_of_its_secret(gateway, origin, route):
    first_was_read = threading.Event()

    def stream(reply):
        reply.wfile.write(f"HTTP/1.1 200 OK\r\nX-Echo: {SECRET}\r\n\r\ndata: 1\n{SECRET[:9]}".encode())
        if first_was_read.wait(20):
            reply.wfile.write(f"{SECRET[9:]} {SECRET[:4]}".encode())

    origin.pages["/v1/events"] = stream
    reply = gateway(routes=[route]).get("/model/events")
    assert reply.readline() == b"data: 1\n"
    first_was_read.set()
    masked = "*" * len(SECRET)
    assert (reply.headers["X-Echo"], reply.read().decode()) == (masked, f"{masked} {SECRET[:4]}")


def test_a_route_sends_nothing_to_a_server_that_it_cannot_verify(gateway, secure_origin, route):
    reply = gateway(routes=[{**route, "url": f"https://{secure_origin.address}"}]).get("/model/")
    assert reply.status == 502 and "certificate" in reply.reason and secure_origin.seen == []


def test_a_bad_route_is_named_without_its_secret(gateway, route, scratch):
    (scratch / "lines").write_text(f"{SECRET}\nX-Other: 1\n")
    for change, cause in [
        ({"secret_file": str(scratch / "lines")}, "one line"),
        ({"secret_file": str(scratch / "missing")}, "No such file"),
        ({"url": "file:///"}, "https://"),
        ({"url": f"http://user:{SECRET}@127.0.0.1/"}, "no user"),
        ({"header": "A: b"}, "invalid header"),
    ]:
        greeting = gateway(routes=[{**route, **change}]).greeting
        assert greeting["exit"] == 2 and cause in greeting["message"] and SECRET not in greeting["message"]
