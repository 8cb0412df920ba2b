"""The `hooks` row: darnd beside Debian's `webhook`, under the same burst of signed GitHub events.

Each event is a passed `workflow_run` of its own run and commit, so each is verified, parsed and stored as a new row.
Failures would measure the 503 of a full queue within a second. `webhook` checks the same signature, answers, and runs
`true` afterwards; it stores nothing.
"""

import collections
import contextlib
import hashlib
import hmac
import json
import os
import shutil
import socket
import sqlite3
import subprocess
from pathlib import Path

from harness import BUILD, Project, free_port, wait_until
from harness.programs import Cli
from harness.services import Daemon

CONNECTIONS, SECONDS, MOST_EVENTS = 32, 10, 90_000  # The inbox keeps 100,000.
PATH, HOLE = "/hooks/shop/github", b"\x01"
Result = collections.namedtuple("Result", "accepted rate p99 memory cpu load_share")


def make_event():
    """Shaped like GitHub's: a few wanted values among people, copies of the repository, and their many links."""

    def links(path, count):
        return {f"link_{number}_url": f"https://api.forge.example/{path}/links/{number}" for number in range(count)}

    person = {"id": 7, "login": "acme", "type": "User", "site_admin": False, **links("users/acme", 13)}
    repository = {"id": 1, "full_name": "acme/shop", "default_branch": "main", "private": False, "owner": person}
    repository |= links("repos/acme/shop", 54)
    run = {"name": "CI", "event": "push", "status": "completed", "conclusion": "success", "run_attempt": 1}
    run |= {"head_branch": "main", "updated_at": "2025-01-01T00:00:00Z", "html_url": "https://forge.example/runs"}
    run |= {"head_commit": {"message": "Round prices\n\nOnce, and at the end."}, "pull_requests": []}
    run |= {"actor": person, "triggering_actor": person, "repository": repository, "head_repository": repository}
    # What varies comes last, so that signing them all is quick.
    run |= {**links("repos/acme/shop/actions/runs", 28), "id": "RUN_ID", "head_sha": "HEAD_SHA"}
    workflow = {"name": "CI", **links("repos/acme/shop/actions/workflows", 8)}
    return {
        "action": "completed",
        "sender": person,
        "repository": repository,
        "workflow": workflow,
        "workflow_run": run,
    }


def write_requests(scratch, secret):
    """The template and fillings of load.c."""
    start, end = json.dumps(make_event(), indent=2).encode().split(b'"RUN_ID"')
    end = b"%b" + end.replace(b"HEAD_SHA", b"%b")
    body = start + end % (HOLE * 10, HOLE * 40)
    head = f"POST {PATH} HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
    head += "\r\nX-GitHub-Event: workflow_run\r\nX-Hub-Signature-256: sha256="
    (scratch / "template").write_bytes(head.encode() + HOLE * 64 + b"\r\n\r\n" + body)

    signed_start = hmac.new(secret.encode(), start, "sha256")
    with open(scratch / "fillings", "wb") as fillings:
        for number in range(10**9, 10**9 + MOST_EVENTS):
            run_id = b"%d" % number
            sha, signature = hashlib.sha1(run_id).hexdigest().encode(), signed_start.copy()
            signature.update(end % (run_id, sha))
            fillings.write(signature.hexdigest().encode() + run_id + sha)
        fillings.flush()
        os.fsync(fillings.fileno())
    return len(body)


def family(pid):
    yield pid
    with contextlib.suppress(OSError):
        for task in Path(f"/proc/{pid}/task").iterdir():
            for child in (task / "children").read_text().split():
                yield from family(int(child))


def users_of(state):
    """darnd, and the private sandbox service that it starts and that leaves its family."""
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            if os.fsencode(state) in path.read_bytes().split(b"\0"):
                yield int(path.parent.name)


def peak_memory(pids):
    """The sum of their peaks, in which shared pages count once for each."""
    total = 0
    for pid in pids:
        with contextlib.suppress(OSError, IndexError):
            total += 1024 * int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0])
    return total


def cpu_seconds(pid):
    """With that of its ended children."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")


def burst(scratch, port, pid, status, members):
    """`members` lists the processes whose memory counts."""
    argv = [BUILD / "bench-load", port, CONNECTIONS, SECONDS, scratch / "template", scratch / "fillings"]
    cpu_before, times_before, memory = cpu_seconds(pid), os.times(), 0
    with open(scratch / "replies", "wb") as output, subprocess.Popen(list(map(str, argv)), stdout=output) as load:
        while load.returncode is None:
            with contextlib.suppress(subprocess.TimeoutExpired):
                load.wait(0.05)
            memory = max(memory, peak_memory(members()))
    cpu, load_cpu = cpu_seconds(pid) - cpu_before, sum(os.times()[2:4]) - sum(times_before[2:4])
    assert load.returncode == 0, "the load generator failed"

    outcome = json.loads((scratch / "replies").read_text())
    statuses = collections.Counter(reply[0] for reply in outcome["replies"])
    assert set(statuses) == {status}, f"not every reply was {status}: {dict(statuses)}"
    waits, seconds = sorted(reply[1] / 1e6 for reply in outcome["replies"]), outcome["usec"] / 1e6
    count = len(waits)
    return Result(count, count / seconds, waits[count * 99 // 100], memory, cpu / count, load_cpu / seconds)


def measure_darn(scratch, daemon):
    project = Project.create(scratch, "shop", {"README": "shop\n"})
    daemon.add_project(project, check="true", hooks={"github": {"secret_file": daemon.secret_path}}).start()
    try:
        roots = {daemon.process.pid, *users_of(scratch / "state")}
        result = burst(scratch, daemon.port, daemon.process.pid, 202, lambda: {p for r in roots for p in family(r)})
    finally:
        daemon.stop()
    with contextlib.closing(sqlite3.connect(scratch / "state/darn.db")) as db:
        [(rows,)] = db.execute("SELECT count(DISTINCT sha) FROM inbox WHERE event_json ->> 'kind' = 'success'")
    assert rows == result.accepted, f"darnd acknowledged {result.accepted} events and stored {rows}"
    return result


def measure_peer(scratch, secret):
    def listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    header = {"source": "header", "name": "X-Hub-Signature-256"}
    hook = {
        "id": PATH.removeprefix("/hooks/"),
        "execute-command": shutil.which("true"),
        "trigger-rule": {"match": {"type": "payload-hmac-sha256", "secret": secret, "parameter": header}},
        "trigger-rule-mismatch-http-response-code": 401,
    }
    (scratch / "hooks.json").write_text(json.dumps([hook]))
    port = free_port()
    with subprocess.Popen(
        ["webhook", "-hooks", scratch / "hooks.json", "-ip", "127.0.0.1", "-port", str(port)]
    ) as peer:
        try:
            wait_until(listening, "webhook to listen")
            return burst(scratch, port, peer.pid, 200, lambda: [peer.pid])
        finally:
            peer.kill()


def report(scratch):
    daemon = Daemon(scratch, Cli(scratch))
    size = write_requests(scratch, daemon.secret)
    ours = measure_darn(scratch, daemon)
    theirs = measure_peer(scratch, daemon.secret) if shutil.which("webhook") else None

    print(f"Signed events of {size:,} bytes on {CONNECTIONS} connections, for {SECONDS} s or {MOST_EVENTS:,} events.")
    print(f"darnd stored all {ours.accepted:,} that it acknowledged.\n")
    print("| Measure | darn | `webhook` | darn's lead | Target |\n|---|--:|--:|--:|---|")
    for label, field, show, target in [
        ("requests per second", "rate", lambda value: f"{value:,.0f}", 2),
        ("peak memory", "memory", lambda value: f"{value / 1e6:.1f} MB", 10),
        ("p99", "p99", lambda value: f"{value * 1e3:.1f} ms", 4),
        ("CPU per request", "cpu", lambda value: f"{value * 1e3:.3f} ms", None),
    ]:
        mine = getattr(ours, field)
        if not theirs:
            print(f"| {label} | {show(mine)} | not installed | | not measured |")
            continue
        other = getattr(theirs, field)
        lead = mine / other if field == "rate" else other / mine
        verdict = f"{target}, {'met' if lead >= target else '**missed**'}" if target else ""
        print(f"| {label} | {show(mine)} | {show(other)} | {lead:.1f} | {verdict} |")
    print(f"\nAgainst darnd, the load generator used {ours.load_share:.0%} of one core.\n")
