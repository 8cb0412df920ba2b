"""The HTTP listener of a running darnd, as senders see it."""

import contextlib
import http.client
import json
import os
import select
import socket
import subprocess
import time

import pytest

from harness import REPOSITORY, free_port, needs, sign, unavailable

MIB = 1024 * 1024
HOOK = "/hooks/shop/generic"


@pytest.fixture
def project(make_project):
    return make_project()


@pytest.fixture
def hooked(daemon, project):
    return daemon.add_project(project, check="true").start()


@pytest.fixture
def success(project):
    """A valid body that starts no repair."""
    return {"ref": "main", "sha": project.head, "status": "success"}


@pytest.fixture
def connect(hooked):
    """Opens a raw connection and sends its first bytes."""
    with contextlib.ExitStack() as stack:

        def open_connection(data=b""):
            client = stack.enter_context(socket.create_connection((hooked.host, hooked.port), timeout=30))
            client.sendall(data)
            return client

        yield open_connection


def head(*headers):
    return "\r\n".join([f"POST {HOOK} HTTP/1.1", "Host: darn", *headers, "", ""]).encode()


def reply_on(client):
    reply = http.client.HTTPResponse(client)
    reply.begin()
    return reply.status, json.loads(reply.read()).get("error"), reply.headers


def assert_refused(reply, status, cause):
    assert (reply.status, reply.headers["Content-Type"]) == (status, "application/json"), reply
    assert cause in reply.json["error"]


def test_a_failure_is_listed_before_it_is_acknowledged_and_only_once(hooked, project):
    first = hooked.webhook(project, sha=project.head.upper())
    [incident] = hooked.incidents()
    assert (first["result"], first["incident"]) == ("stored", incident["id"])
    assert (incident["project"], incident["ref"], incident["sha"]) == ("shop", "refs/heads/main", project.head)

    again = hooked.webhook(project, ref="refs/heads/main")
    assert (again["result"], again["incident"]) == ("duplicate", incident["id"])
    assert len(hooked.incidents()) == 1


def test_a_bad_signature_is_refused_before_the_body_is_parsed(hooked, success):
    body = json.dumps({**success, "status": "failure"}).encode()
    good = sign(hooked.secret, body)
    assert_refused(hooked.request("POST", HOOK, body), 401, "X-Darn-Signature is missing")
    for signature in (good[7:], good[:-1], good + "0", good[:-1] + "g", good.replace("256", "1", 1), "x"):
        assert_refused(hooked.request("POST", HOOK, body, {"X-Darn-Signature": signature}), 401, "64 hex digits")
    assert_refused(hooked.request("POST", HOOK, body + b" ", {"X-Darn-Signature": good}), 401, "does not match")
    assert_refused(hooked.post("shop", body, secret=hooked.secret + "\n"), 401, "does not match")
    assert_refused(hooked.post("shop", b"not json", secret="other"), 401, "does not match")
    assert hooked.incidents() == []
    assert "does not match" in hooked.log and hooked.secret not in hooked.log


def test_a_malformed_body_is_refused_with_its_cause(hooked, success):
    failure = {**success, "status": "failure"}
    for body, cause in [
        (b"", "not valid JSON"),
        (b'{"ref": "main"', "not valid JSON"),
        (b'{"ref": "a", "ref": "b"}', "duplicate"),
        (b"[" * 100_000, "depth"),
        (b'{"log": "\xff"}', "not valid JSON"),
        ([failure], "must be a JSON object"),
        ({"sha": failure["sha"], "status": "failure"}, "'ref' is missing"),
        ({**failure, "ref": 7}, "'ref' must be a string"),
        ({**failure, "ref": "main\0x"}, "NUL"),
        ({**failure, "ref": ""}, "not a branch"),
        ({**failure, "ref": "../main"}, "not a branch"),
        ({**failure, "ref": "--force"}, "not a branch"),
        ({**failure, "ref": "a" * 300}, "255 bytes"),
        ({**failure, "sha": failure["sha"][:12]}, "40 hex digits"),
        ({**failure, "sha": "z" * 40}, "40 hex digits"),
        ({**failure, "status": "failed"}, "'status' must be"),
        ({**failure, "log": ["line"]}, "'log' must be a string"),
    ]:
        assert_refused(hooked.post("shop", body), 400, cause)
    assert hooked.incidents() == []


def test_bodies_are_taken_as_senders_write_them(hooked, success):
    plain = json.dumps(success).encode()
    for body in [
        {**success, "run": {"id": 10**30, "tags": [None]}},
        {**success, "log": "a\0b \x1b[31mé😀"},
        {**success, "log": None},
        b"\xef\xbb\xbf" + json.dumps(success, indent=2).replace("\n", "\r\n").encode() + b"\r\n",
        plain.ljust(MIB),
    ]:
        assert hooked.post("shop", body).status == 202

    upper = "sha256=" + sign(hooked.secret, plain)[7:].upper()
    chunked = hooked.request("POST", HOOK + "?attempt=2", iter([plain[:9], plain[9:]]), {"X-Darn-Signature": upper})
    assert chunked.status == 202


def test_only_configured_routes_exist(daemon, project, make_project):
    daemon.add_project(project, check="true").add_project(make_project(name="quiet"), check="true", hooks=None).start()
    assert daemon.request("GET", "/healthz")[:2] == (200, {"status": "ok"})
    assert daemon.request("HEAD", "/healthz").status == 200
    assert_refused(daemon.post("shoe", {}), 404, "no project 'shoe'")
    assert_refused(daemon.post("quiet", {}), 404, "no hook 'generic'")
    for path in ("/", "/hooks/", "/hooks/shop", "/hooks/shop/github", HOOK + "/more", "/hooks/%ff/generic"):
        assert daemon.request("POST", path, b"{}").status == 404

    wrong_method = daemon.request("GET", HOOK)
    assert (wrong_method.status, wrong_method.headers["Allow"]) == (405, "POST")
    assert daemon.request("POST", "/healthz").status == 405


def test_an_oversize_body_is_refused_without_waiting_for_it(hooked, connect):
    for expectation in ([], ["Expect: 100-continue"]):
        status, error, _ = reply_on(connect(head(f"Content-Length: {MIB + 1}", *expectation)))
        assert status == 413 and str(MIB) in error

    unfinished = head("Transfer-Encoding: chunked") + b"%x\r\n" % (9 * MIB) + bytes(MIB + 1)
    assert reply_on(connect(unfinished))[0] == 413


def test_a_sender_that_reads_only_after_sending_everything_still_learns_why(hooked, success):
    assert_refused(hooked.post("shop", bytes(30 * MIB)), 413, "too large")
    assert_refused(hooked.request("POST", HOOK, (bytes(MIB) for _ in range(30))), 413, "too large")
    assert hooked.post("shop", success).status == 202


def test_buffering_is_bounded_across_connections(hooked, connect, success):
    clients = [connect(head(f"Content-Length: {MIB}") + bytes(MIB - 1)) for _ in range(40)]
    refused = select.select(clients, [], [], 30)[0]
    status, _, headers = reply_on(refused[0])
    assert status == 503 and int(headers["Retry-After"]) > 0

    for client in clients:
        if client is not refused[0]:
            client.sendall(b"\0")
            assert reply_on(client)[0] in (401, 503)
    assert hooked.post("shop", json.dumps(success).encode().ljust(MIB)).status == 202


def test_clients_past_the_connection_limit_wait_their_turn(hooked, connect):
    idle = [connect() for _ in range(256)]
    late = connect(b"GET /healthz HTTP/1.1\r\nHost: darn\r\n\r\n")
    assert hooked.incidents() == []
    assert not select.select([late], [], [], 0.2)[0]
    idle[0].close()
    late.settimeout(5)
    assert reply_on(late)[0] == 200


def test_silent_and_trickling_clients_are_dropped_and_delay_nobody(hooked, connect, success):
    silent, trickling = connect(), connect(head("Content-Length: 1000"))
    assert hooked.post("shop", success).status == 202

    deadline = time.monotonic() + 30
    with contextlib.suppress(ConnectionError):
        while not select.select([trickling], [], [], 0.5)[0]:
            assert time.monotonic() < deadline
            trickling.sendall(b" ")
        assert trickling.recv(1) == b""
    assert silent.recv(1) == b""


def test_one_connection_carries_many_requests_and_a_broken_one_stores_nothing(hooked, connect, success):
    def request(fields):
        body = json.dumps(fields).encode()
        return head(f"Content-Length: {len(body)}", f"X-Darn-Signature: {sign(hooked.secret, body)}") + body

    connect(request({**success, "status": "failure"})[:-1]).close()
    connect(b"\x16\x03\x01 not HTTP\r\n\r\n").close()
    client = connect()
    for fields, status in [(success, 202), ({}, 400), (success, 202)]:
        client.sendall(request(fields))
        assert reply_on(client)[0] == status
    assert hooked.incidents() == []


def test_the_secret_can_be_replaced_while_the_daemon_runs(hooked, success):
    hooked.secret_path.write_bytes(b"second\r\n")
    assert hooked.post("shop", success).status == 401
    assert hooked.post("shop", success, secret="second").status == 202

    hooked.secret_path.write_bytes(b"")
    reply = hooked.request("POST", HOOK, b"{}", {"X-Darn-Signature": sign("", b"{}")})
    assert_refused(reply, 503, "cannot read this hook's secret")
    assert str(hooked.secret_path) in hooked.log and str(hooked.secret_path) not in reply.json["error"]


def test_refusals_cannot_flood_or_forge_the_log(hooked):
    for _ in range(100):
        hooked.request("GET", "/%0Adarnd:%20forged")
    assert hooked.log.count("404") <= 31 and "are not logged" in hooked.log
    assert "\ndarnd: forged" not in hooked.log


def test_it_listens_on_ipv6(daemon):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        unavailable("needs IPv6 on the loopback interface")
    daemon.host, daemon.port = "::1", free_port("::1")
    daemon.config["listen"] = f"[::1]:{daemon.port}"
    assert daemon.start().request("GET", "/healthz").status == 200


@needs("curl", "openssl")
def test_the_manuals_shell_recipe_is_accepted(hooked, project):
    manual = (REPOSITORY / "docs/configuration.md").read_text()
    [recipe] = [block for block in manual.split("```") if "X-Darn-Signature" in block and "curl" in block]
    variables = {"DARN_URL": f"http://{hooked.host}:{hooked.port}", "DARN_SECRET": hooked.secret, "no_proxy": "*"}
    subprocess.run(["sh", "-ec", recipe.removeprefix("sh")], cwd=project, env={**os.environ, **variables}, check=True)
    assert hooked.incident()["sha"] == project.head
