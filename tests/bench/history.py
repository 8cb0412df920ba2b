"""The `queue` and `idle` rows: darnd with a short history and with a long one.

Real repairs in 23 projects leave 20 incidents waiting, and one each promoted, rolled back and not fixed. Those three
are then copied, with all their rows, until there are 1,000 or 100,000 incidents from the last 170 days.
"""

import array
import contextlib
import http.client
import json
import mmap
import os
import shutil
import sqlite3
import statistics
import sys
import threading
import time
from pathlib import Path

from harness import Project, wait_until
from harness.programs import Cli
from harness.services import Daemon
from harness.shop import BROKEN, CHECK, GOOD, fixer

SIZES, WAITING, ROUNDS, IDLE_SECONDS = (1_000, 100_000), 20, 40, 30
SPAN = 170 * 86400 * 10**6
CHILDREN = ["signals", "candidates", "steps", "staleness", "events", "approvals", "charges", "spending", "audit"]
PAGE = ["session", "projects", "events", "queue", "alerts", "incidents?state=needs-human&limit=10"]
PAGE += ["incidents?limit=20"]


def make_incidents(daemon):
    """Returns the ids of the three that ended."""
    shop = Project.create(daemon.scratch, "shop", {"shop.conf": GOOD})
    shop.push({"shop.conf": BROKEN}, "Break the price")
    names = ["promoted", "undone", "hopeless", *(f"shop-{number}" for number in range(WAITING))]
    projects = [Project(name, shop.path, shop.origin) for name in names]
    for project in projects:
        price = "none" if project.name == "hopeless" else 11
        fixers = [fixer("mend", price), fixer("miss", "wrong"), fixer("idle", "broken")]
        stages = {"staging": {"type": "release", "path": daemon.scratch / f"live-{project.name}"}}
        pipelines = {"branch": ["sandbox", "verify", "staging"]}
        daemon.add_project(project, check=CHECK, fixers=fixers, stages=stages, pipelines=pipelines)
    daemon.start()

    ids = [daemon.webhook(project)["incident"] for project in projects]
    for name, id in zip(names, ids):
        daemon.wait_for("unfixed" if name == "hopeless" else "waiting", id)
    for id in ids[:2]:
        daemon.darn("approve", id)
        daemon.wait_for("promoted", id)
    daemon.darn("rollback", ids[1])
    return ids[:3]


def copy_rows(db, table, owner, templates, **changed):
    names = [row[1] for row in db.execute(f"PRAGMA table_info({table})") if row[1] != "id" or "id" in changed]
    values = [changed.get(name, "n.time" if name == "time" else f't."{name}"') for name in names]
    db.execute(
        f"""INSERT INTO {table} ("{'", "'.join(names)}") SELECT {', '.join(values)}
        FROM copies n CROSS JOIN {templates} t ON t.{owner} = n.template ORDER BY n.id, t.rowid"""
    )


def grow(path, templates, size):
    with contextlib.closing(sqlite3.connect(path)) as db, db:
        db.execute("PRAGMA synchronous = OFF")
        first = db.execute("SELECT max(id) + 1 FROM incidents").fetchone()[0]
        start = time.time_ns() // 1000 - SPAN
        db.execute("CREATE TEMP TABLE copies (id INTEGER PRIMARY KEY, template, time)")
        rows = ((id, templates[id % len(templates)], start + SPAN * id // size) for id in range(first, size + 1))
        db.executemany("INSERT INTO copies VALUES (?, ?, ?)", rows)
        for table in ["incidents", *CHILDREN]:
            db.execute(f"CREATE TEMP TABLE real_{table} AS SELECT * FROM {table}")
        commit = "printf('%040x', n.id)"
        times = {"created": "n.time", "updated": "n.time"}
        copy_rows(db, "incidents", "id", "real_incidents", id="n.id", sha=commit, identity=commit, **times)
        for table in CHILDREN:
            copy_rows(db, table, "incident", f"real_{table}", incident="n.id")
        db.execute("INSERT INTO charges SELECT id, 'default', time, 9000, 40000, 3 FROM copies")
        db.execute(
            "UPDATE incidents SET candidate = (SELECT id FROM candidates WHERE incident = incidents.id AND rank = 1)"
            " WHERE id >= ?",
            [first],
        )


def descendants(pid):
    children = [path.read_text().split() for path in Path(f"/proc/{pid}/task").glob("*/children")]
    return [pid, *(below for group in children for child in group for below in descendants(int(child)))]


def family(daemon):
    """darnd, its jobs, and the private sandbox service that it starts, which detaches itself."""
    pids, state = descendants(daemon.process.pid), os.fsencode(daemon.scratch / "state")
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            if {b"--private", state} <= set(path.read_bytes().split(b"\0")):
                pids += descendants(int(path.parent.name))
    return list(dict.fromkeys(pids))


def total(paths, *fields):
    lines = (line.split() for path in paths for line in path.read_text().splitlines())
    return sum(int(words[1]) for words in lines if words[0].rstrip(":") in fields)


def distinct_pages(pids):
    """Resident bytes, with a page that the processes share counted once."""
    frames = set()
    for pid in pids:
        with open(f"/proc/{pid}/pagemap", "rb", buffering=0) as pagemap:
            for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
                start, end = (int(address, 16) // mmap.PAGESIZE for address in line.split()[0].split("-"))
                entries = array.array("Q", os.pread(pagemap.fileno(), (end - start) * 8, start * 8))
                frames.update(entry & (2**55 - 1) for entry in entries if entry >> 63)
    assert len(frames) > 1, "this host hides page frames"
    return len(frames) * mmap.PAGESIZE


def has_jobs(daemon):
    try:
        return any(b"--job" in Path(f"/proc/{pid}/cmdline").read_bytes() for pid in descendants(daemon.process.pid))
    except OSError:
        return True


def settle(daemon):
    """Waits for the work that follows a start."""
    quiet = 0
    while quiet < 10:
        time.sleep(0.1)
        quiet = 0 if has_jobs(daemon) else quiet + 1
        wait_until(lambda: not has_jobs(daemon), "the jobs to end", 300)


class Browser:
    def __init__(self, daemon, token):
        self.connection = http.client.HTTPConnection(daemon.host, daemon.port, timeout=60)
        self.headers = {"Authorization": f"Bearer {token}"}

    def get(self, path):
        self.connection.request("GET", path if path[0] == "/" else f"/api/v1/{path}", headers=self.headers)
        reply = self.connection.getresponse()
        body = reply.read()
        assert reply.status == 200, (path, body)
        return json.loads(body) if path[0] != "/" else body

    def queue_page(self):
        queue = {path: self.get(path) for path in PAGE}["queue"]
        assert [row["state"] for row in queue] == ["waiting"] * WAITING
        for row in queue:
            self.get(f"incidents/{row['id']}")

    def watch(self):
        """The console's long poll, until darnd stops."""
        with contextlib.suppress(OSError, AssertionError, http.client.HTTPException):
            cursor = ""
            while True:
                cursor = self.get(f"events?wait=25{cursor and '&after=' + cursor}")["cursor"]


def timed(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def measure_queue(daemons, token):
    """The sizes take turns, so that other load on the host falls on both alike."""
    print(f"| Median of {ROUNDS} | {SIZES[0]:,} | {SIZES[1]:,} | Growth | Target |\n|---|--:|--:|--:|---|")
    for label, work, bound in [
        ("the queue page's API calls", lambda daemon, browser: browser.queue_page(), 2),
        ("`darn queue`", lambda daemon, _: daemon.darn("queue", "--state", daemon.scratch / "state"), 2),
        ("`/metrics`", lambda _, browser: browser.get("/metrics"), None),
        ("the targets", lambda _, browser: browser.get("targets"), None),
        ("the night's report", lambda _, browser: browser.get("report"), None),
    ]:
        sides = [(daemon, Browser(daemon, token)) for daemon in daemons]
        rounds = [[timed(lambda: work(*side)) for side in sides] for _ in range(ROUNDS)]
        small, large = (statistics.median(times) for times in zip(*rounds))
        verdict = f"{bound}, {'met' if large <= bound * small else '**missed**'}" if bound else ""
        print(f"| {label} | {small * 1e3:.1f} ms | {large * 1e3:.1f} ms | {large / small:.2f} | {verdict} |")
        for _, browser in sides:
            browser.connection.close()
    print()


def wakeups(daemons):
    """For each daemon, over a window in which no thread came or went: a thread's count ends with it."""

    def sample(daemon):
        threads = [path for pid in family(daemon) for path in Path(f"/proc/{pid}").glob("task/*/status")]
        return set(threads), total(threads, "voluntary_ctxt_switches")

    for _ in range(3):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            before = [sample(daemon) for daemon in daemons]
            time.sleep(IDLE_SECONDS)
            pairs = list(zip(before, map(sample, daemons)))
            if all(first[0] == last[0] for first, last in pairs):
                return [last[1] - first[1] for first, last in pairs]
        print("A process started or ended, so the window is repeated.", file=sys.stderr)
    raise AssertionError("darnd keeps starting processes while it should be idle")


def measure_idle(daemons, token):
    print(f"| Idle for {IDLE_SECONDS} s | Incidents | Wake-ups | darnd's RSS | Others' RSS | Together | Under 20 MB |")
    print("|---|--:|--:|--:|--:|--:|---|")
    for label in ("alone", "with a console"):
        for daemon in daemons if label != "alone" else []:
            browser = Browser(daemon, token)
            browser.queue_page()
            threading.Thread(target=browser.watch, daemon=True).start()
        time.sleep(1)
        for size, daemon, woken in zip(SIZES, daemons, wakeups(daemons)):
            pids = family(daemon)
            own, *children = (total([Path(f"/proc/{pid}/smaps_rollup")], "Rss") * 1024 for pid in pids)
            together = distinct_pages(pids)
            cells = [label, f"{size:,}", woken, *(f"{n / 1e6:.1f} MB" for n in (own, sum(children), together))]
            cells.append("met" if together < 20e6 else "**missed**")
            print(f"| {' | '.join(map(str, cells))} |")
    print()


def report(scratch, rows):
    original = Daemon(scratch, Cli(scratch))
    try:
        templates = make_incidents(original)
        token = original.darn.json("token", "create", "bench", "--role", "viewer")["token"]
    finally:
        if original.running:
            original.stop()

    with contextlib.ExitStack() as stack:
        daemons = []
        for size in SIZES:
            folder = scratch / f"history-{size}"
            shutil.copytree(scratch / "state", folder / "state", ignore=shutil.ignore_patterns("pool*", "*.sock"))
            grow(folder / "state/darn.db", templates, size)
            daemon = Daemon(folder, Cli(folder))
            daemon.config["projects"] = original.config["projects"]
            seconds = timed(lambda: daemon.start(timeout=300))
            stack.callback(daemon.stop)
            settle(daemon)
            megabytes = (folder / "state/darn.db").stat().st_size / 1e6
            print(f"With {size:,} incidents the database has {megabytes:,.0f} MB, and darnd starts in {seconds:.2f} s.")
            daemons.append(daemon)
        print()
        if "idle" in rows:
            measure_idle(daemons, token)
        if "queue" in rows:
            measure_queue(daemons, token)
