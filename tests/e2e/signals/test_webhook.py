"""The HTTP listener of a running darnd, as senders see it."""

import contextlib
import http.client
import itertools
import json
import os
import select
import signal
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import FINAL_STATES, REPOSITORY, free_port, needs, needs_root, sign, unavailable, wait_until
from harness.database import database, sql
from harness.faults import FaultPlan

MIB = 1024 * 1024
HOOK, GITHUB = "/hooks/shop/generic", "/hooks/shop/github"
FORGES = ["github", "gitlab", "gitea", "forgejo", "alertmanager"]


@pytest.fixture
def project(make_project):
    return make_project()


@pytest.fixture
def hooked(daemon, project):
    hooks = {source: {"secret_file": daemon.secret_path} for source in ["generic", *FORGES]}
    return daemon.add_project(project, check="true", hooks=hooks).start()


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


def head(*headers, path=HOOK):
    return "\r\n".join([f"POST {path} HTTP/1.1", "Host: darn", *headers, "", ""]).encode()


def generic(daemon, fields):
    body = json.dumps(fields).encode()
    return head(f"Content-Length: {len(body)}", f"X-Darn-Signature: {sign(daemon.secret, body)}") + body


def push_event(daemon, number, size=0):
    """A whole request, of a GitHub event that differs with its number."""
    body = json.dumps({"ref": "refs/heads/topic", "after": f"{number:040x}"}).encode().ljust(size)
    signature = f"X-Hub-Signature-256: {sign(daemon.secret, body)}"
    return head(f"Content-Length: {len(body)}", "X-GitHub-Event: push", signature, path=GITHUB) + body


def stored_numbers(daemon):
    return {int(sha, 16) for (sha,) in sql(daemon.scratch / "state", "SELECT sha FROM inbox")}


@contextlib.contextmanager
def paused(daemon):
    """What is sent meanwhile arrives together."""
    daemon.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        daemon.process.send_signal(signal.SIGCONT)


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


def test_every_forge_may_send_25_mib_and_no_more(hooked, connect):
    assert reply_on(connect(push_event(hooked, 1, 25 * MIB)))[0] == 202
    for source in FORGES:
        path = f"/hooks/shop/{source}"
        for expectation in ([], ["Expect: 100-continue"]):
            refused = connect(head(f"Content-Length: {25 * MIB + 1}", *expectation, path=path))
            assert refused.recv(12) == b"HTTP/1.1 413"
        invited = connect(head(f"Content-Length: {25 * MIB}", "Expect: 100-continue", path=path))
        assert invited.recv(12) == b"HTTP/1.1 100"

    unfinished = head("Transfer-Encoding: chunked", path=GITHUB) + b"%x\r\n" % (99 * MIB) + bytes(25 * MIB + 1)
    assert reply_on(connect(unfinished))[0] == 413
    assert stored_numbers(hooked) == {1}


def test_large_bodies_share_bounded_memory_and_leave_room_for_small_ones(hooked, connect):
    def no_room():
        with connect(head(f"Content-Length: {MIB}", "Expect: 100-continue")) as client:
            return client.recv(12) == b"HTTP/1.1 503"

    early = connect(head(f"Content-Length: {MIB}", "Expect: 100-continue"))
    assert early.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
    large = [connect(push_event(hooked, number, 25 * MIB)[:-1]) for number in (1, 2)]
    wait_until(no_room, "the memory for large bodies to be taken")
    assert reply_on(connect(push_event(hooked, 3, 128 * 1024)))[0] == 202
    early.sendall(bytes(MIB))
    status, error, headers = reply_on(early)
    assert status == 503 and "too many large" in error and int(headers["Retry-After"]) > 0

    large[0].close()
    large[1].sendall(b" ")
    assert reply_on(large[1])[0] == 202
    assert reply_on(connect(push_event(hooked, 4, 25 * MIB)))[0] == 202
    assert stored_numbers(hooked) == {2, 3, 4}


def test_a_burst_holds_up_no_repair_and_a_kill_loses_nothing_acknowledged(hooked, connect, project):
    numbers, acknowledged = itertools.count(1), set()

    def send(client):
        with contextlib.suppress(ConnectionError, http.client.HTTPException):
            for number in numbers:
                client.sendall(push_event(hooked, number, 22_000))
                assert reply_on(client)[0] == 202
                acknowledged.add(number)

    with ThreadPoolExecutor(32) as pool:
        senders = [pool.submit(send, connect()) for _ in range(32)]
        try:
            wait_until(lambda: len(acknowledged) >= 200, "the burst to be under way")
            hooked.wait_for(FINAL_STATES, hooked.webhook(project)["incident"])
            assert not any(sender.done() for sender in senders)
        finally:
            hooked.kill()
        for sender in senders:
            sender.result()
    hooked.start()
    assert acknowledged <= stored_numbers(hooked)
    again = http.client.HTTPResponse(connect(push_event(hooked, max(acknowledged))))
    again.begin()
    assert json.load(again)["result"] == "duplicate"


def test_a_failed_commit_refuses_its_whole_batch(hooked, connect):
    hooked.stop()
    plan = FaultPlan(hooked.scratch)
    plan.attach(hooked)
    hooked.start()

    def batch():
        with paused(hooked):
            clients = [connect(push_event(hooked, number)) for number in (1, 2, 2, 3)]
        return [(status, "Retry-After" in headers) for status, _, headers in map(reply_on, clients)]

    plan.arm("full-disk", 0, hooked.process.pid)
    assert batch() == [(503, True)] * 4
    plan.disarm()
    assert stored_numbers(hooked) == set()
    assert batch() == [(202, False)] * 4
    assert stored_numbers(hooked) == {1, 2, 3}


@needs_root
def test_a_full_queue_refuses_only_what_would_add_to_it(daemon, project, success):
    daemon.config["concurrency"] = 1
    daemon.add_project(project, check="sleep infinity").start()
    daemon.wait_for("repairing", daemon.webhook(project)["incident"])
    with database(daemon.scratch / "state") as db:
        columns = "project, ref, sha, base, source, pipeline, created, updated"
        copy = f"INSERT INTO incidents ({columns}, identity, state) SELECT {columns}, ?, 'queued' FROM incidents"
        db.executemany(copy + " WHERE id = 1", [(str(number),) for number in range(999)])

    failure = {**success, "status": "failure"}
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(socket.create_connection((daemon.host, daemon.port), 30)) for _ in range(3)]
        with paused(daemon):
            for client, fields in zip(clients, [failure, {**failure, "sha": "1" * 40}, success]):
                client.sendall(generic(daemon, fields))
        repeated, new, passed = map(reply_on, clients)
    assert (repeated[0], new[0], passed[0]) == (202, 503, 202)
    assert "the queue is full" in new[1] and int(new[2]["Retry-After"]) > 0


def test_a_request_outlives_a_reload_and_its_senders_hanging_up(hooked, connect):
    request = push_event(hooked, 1)
    client = connect(request[:-1])
    assert hooked.request("GET", "/healthz").status == 200
    hooked.process.send_signal(signal.SIGHUP)
    wait_until(lambda: "reloaded" in hooked.log, "the reload")
    with paused(hooked):
        client.sendall(request[-1:])
        client.shutdown(socket.SHUT_WR)
        connect(push_event(hooked, 2)).close()
    assert reply_on(client)[0] == 202
    wait_until(lambda: stored_numbers(hooked) == {1, 2}, "both events")


def test_clients_past_the_connection_limit_wait_their_turn(hooked, connect):
    idle = [connect() for _ in range(256)]
    late = connect(b"GET /healthz HTTP/1.1\r\nHost: darn\r\n\r\n")
    assert hooked.incidents() == []
    assert not select.select([late], [], [], 0.2)[0]
    idle[0].close()
    late.settimeout(8)
    assert reply_on(late)[0] == 200


def test_silent_and_trickling_clients_are_dropped_and_delay_nobody(hooked, connect, success):
    silent, trickling = connect(), connect(head("Content-Length: 1000"))
    stalled = connect(push_event(hooked, 1, 8 * MIB)[:-1])
    assert hooked.post("shop", success).status == 202

    deadline = time.monotonic() + 30
    with contextlib.suppress(ConnectionError):
        while not select.select([trickling], [], [], 0.5)[0]:
            assert time.monotonic() < deadline
            trickling.sendall(b" ")
        assert trickling.recv(1) == b""
    assert silent.recv(1) == stalled.recv(1) == b""


def test_one_connection_carries_many_requests_and_a_broken_one_stores_nothing(hooked, connect, success):
    connect(generic(hooked, {**success, "status": "failure"})[:-1]).close()
    connect(b"\x16\x03\x01 not HTTP\r\n\r\n").close()
    client = connect()
    for fields, status in [(success, 202), ({}, 400), (success, 202)]:
        client.sendall(generic(hooked, fields))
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
    manual = (REPOSITORY / "docs/reference/webhooks.md").read_text()
    [recipe] = [block for block in manual.split("```") if "X-Darn-Signature" in block and "curl" in block]
    variables = {"DARN_URL": f"http://{hooked.host}:{hooked.port}", "DARN_SECRET": hooked.secret, "no_proxy": "*"}
    subprocess.run(["sh", "-ec", recipe.removeprefix("sh")], cwd=project, env={**os.environ, **variables}, check=True)
    assert hooked.incident()["sha"] == project.head
