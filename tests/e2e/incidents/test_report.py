"""The report, notifications and metrics, with real repairs and a local receiver."""

import datetime
import json
import re
import subprocess
import threading
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from harness import needs, sign, wait_until
from harness.database import sql
from harness.model import Model, failure
from harness.shop import BROKEN, Barrier

RUDE = "<!channel> @here `a` [b](http://c.invalid) & \x1b]0;d\x07"


class Receiver(ThreadingHTTPServer):
    """Answers with the statuses in `script[path]`, and then with 200. `taken[path]` has what got a 200."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            status = (self.server.script.get(self.path) or [200]).pop(0)
            if status == 200:
                self.server.taken.setdefault(self.path, []).append((body, self.headers))
            self.send_response(status)
            if status == 429:
                self.send_header("Retry-After", "3000")
            self.end_headers()

        def log_message(self, *args):
            pass

    def __init__(self, scratch):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.scratch, self.script, self.taken = scratch, {}, {}
        self.url = f"http://127.0.0.1:{self.server_port}"

    def slack(self, path, **keys):
        (self.scratch / f"{path}.url").write_text(f"\ufeff{self.url}/{path}\r\n")
        return {"type": "slack", "url_file": f"{path}.url", **keys}

    def webhook(self, path, **keys):
        return {"type": "webhook", "url": f"{self.url}/{path}", "secret_file": "hook.secret", **keys}

    def wait(self, path, count):
        wait_until(lambda: len(self.taken.get(f"/{path}", [])) >= count, f"{count} messages at {path}", 60)
        return [json.loads(body) for body, _ in self.taken[f"/{path}"]]


@pytest.fixture
def receiver(scratch):
    with Receiver(scratch) as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        yield server
        server.shutdown()


def metrics(daemon):
    token = daemon.darn.json("token", "create", f"scraper-{daemon.process.pid}", "--role", "viewer")["token"]
    request = urllib.request.Request(f"http://{daemon.host}:{daemon.port}/metrics")
    request.add_header("Authorization", f"Bearer {token}")
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
        return reply.read().decode()


def channel(darn, name):
    return next(row for row in darn.json("notify", "list") if row["name"] == name)


def test_a_night_is_announced_reported_and_counted(shop, daemon, darn, receiver, scratch, state):
    stuck = Barrier(scratch)
    daemon.config["public_url"] = "http://darn.example.invalid"
    daemon.config["notify"] = {
        "chat": receiver.slack("chat"),
        "pager": receiver.webhook("pager"),
        "log": {"type": "command", "run": f"{stuck.command}; cat >> {scratch}/log", "timeout": "5m"},
        "picky": receiver.webhook("picky", events="rolled-back"),
        "elsewhere": receiver.webhook("elsewhere", projects="other"),
    }
    daemon.config["projects"]["other"] = {"remote": shop.upstream.origin, "check": "true"}
    shop.stages["staging"]["approve"] = True
    shop.start("staging", check="grep -q '^price=[0-9]' shop.conf && ! test -e hopeless")
    assert "No incident ended, and none is open." in darn("report").stdout

    first = shop.report()
    [asked] = receiver.wait("pager", 1)
    approval = f"darn approve {first} --stage staging --patch {asked['incident']['digest'][:12]}"
    assert asked["event"] == "waiting" and approval in asked["text"] and approval in darn("report").stdout
    assert f"<http://darn.example.invalid/#/incidents/{first}|Incident 1>" in receiver.wait("chat", 1)[0]["text"]

    # Upstream's move makes it wait anew, for the same answer. A channel that hangs holds nothing up.
    shop.upstream.push({"notes.txt": "more\n"})
    darn(*approval.split()[1:])
    shop.reach("promoted", first)
    darn("rollback", first)
    shop.upstream.git("checkout", "-q", "-b", "x<b>_@all_", shop.broken + "~")
    shop.upstream.push({"hopeless": BROKEN}, RUDE)
    shop.reach("unfixed", shop.report(ref="x<b>_@all_"))
    stuck.wait()
    stuck.release()

    events = ["waiting", "promoted", "rolled-back", "unfixed"]
    assert [message["event"] for message in receiver.wait("pager", 4)] == events
    assert all(headers["X-Darn-Signature"] == sign(daemon.secret, body) for body, headers in receiver.taken["/pager"])
    wait_until(lambda: not any(row["pending"] for row in darn.json("notify", "list")), "every channel to catch up")
    assert [json.loads(line)["event"] for line in (scratch / "log").read_text().splitlines()] == events
    assert len(receiver.taken["/picky"]) == 1 and "/elsewhere" not in receiver.taken
    foreign = receiver.wait("chat", 4)[3]["text"].split("|Incident 2>")[1]
    assert "&lt;!channel&gt;" in foreign and not re.search(r"[<>\x1b]|@\w|://|]\(", foreign)

    report = darn.json("report")
    assert report["outcomes"] == {"rolled-back": 1, "unfixed": 1} and report["usage"]["cpu_seconds"] > 0
    assert [(hold["stage"], hold["incident"]) for hold in report["holds"]] == [("staging", first)]
    assert report["unfixed"][0]["culprit"]["commit"] == shop.upstream.head
    text, markdown = darn("report").stdout, darn("report", "--markdown").stdout
    assert "1 rolled back, 1 not fixed." in text and "@here" in text and "\x1b" not in text
    assert "@here" in markdown and not re.search(r"@|<b>|c\.invalid", re.sub(r"(`+).*?\1", "", markdown))
    assert (
        darn.json("report", "--project", "other")["outcomes"] == darn.json("report", "--since", "0")["outcomes"] == {}
    )

    daemon.stop()
    sql(state, "UPDATE incidents SET updated = 1")
    daemon.start()
    wait_until(lambda: len(daemon.incidents()) == 1, "retention to remove an incident")
    samples = dict(line.rsplit(" ", 1) for line in metrics(daemon).splitlines())
    assert samples['darn_incidents{project="shop",state="rolled-back"}'] == "0"
    assert samples['darn_incidents_ended_total{project="shop",state="rolled-back"}'] == "1"
    assert samples['darn_steps_total{project="shop",stage="staging",result="undone"}'] == "1"
    assert samples['darn_notifications_total{channel="pager",result="sent"}'] == "4"
    assert samples['darn_incidents_opened_total{project="other"}'] == "0"


def test_an_open_breaker_is_announced_across_failures_and_a_crash(shop, daemon, darn, receiver, scratch):
    receiver.script = {"/secret-path": [500] * 100, "/strict": [400], "/busy": [429]}
    daemon.config["notify"] = {
        "chat": receiver.slack("secret-path"),
        "strict": receiver.webhook("strict", events="unfixed"),
        "busy": receiver.webhook("busy", events="unfixed"),
        "pager": receiver.webhook("pager", events="alert"),
    }
    with Model(lambda request: failure(402, "No credit is left.")) as model:
        daemon.config["models"] = {"default": model.config(scratch)}
        shop.start(fixers=[{"use": "agent"}])
        shop.reach("unfixed", shop.report())

    alerts = {(message["alert"]["kind"], message["alert"]["subject"]) for message in receiver.wait("pager", 3)}
    assert alerts == {("breaker", "default"), ("notify", "strict"), ("notify", "chat")}
    assert "notifications to 'chat' have failed" in darn("queue").stdout and "status 500" in darn("report").stdout
    assert "status 500" in darn("notify", "test", "chat", exit=1).stderr
    assert [(entry["action"], entry["detail"]) for entry in darn.json("audit")][-1] == ("notify-test", "chat")
    assert "secret-path" not in daemon.log + darn("notify", "list").stdout
    assert channel(darn, "strict")["dropped"] == 1

    daemon.kill()
    receiver.script.clear()
    daemon.start()
    texts = [message["text"] for message in receiver.wait("secret-path", 3)]
    assert "breaker is open" in "".join(texts) and "could not be fixed" in "".join(texts)
    wait_until(lambda: "'chat'" not in darn("queue").stdout, "the alert to close")
    assert channel(darn, "busy")["pending"] == 1
    darn("notify", "test", "busy")
    assert [message["event"] for message in receiver.wait("busy", 2)] == ["test", "unfixed"]


def test_the_morning_report_comes_once_and_makes_up_for_downtime(shop, daemon, darn, receiver, state):
    daemon.config["notify"] = {"pager": receiver.webhook("pager", report="03:00", events=[])}
    shop.set_clock(7200)
    shop.start()
    darn("notify", "test", "pager")
    daemon.stop()
    [(last,)] = sql(state, "UPDATE channels SET reported = reported - 2 * 86400000000 RETURNING reported")
    daemon.start()
    since = datetime.datetime.fromisoformat(receiver.wait("pager", 2)[1]["report"]["since"])
    assert since.timestamp() == last // 10**6
    wait_until(lambda: not channel(darn, "pager")["pending"], "the delivery to be stored")
    daemon.stop()

    sql(state, "UPDATE channels SET reported = reported - 60000000")
    shop.set_clock(2)
    daemon.start()
    receiver.wait("pager", 3)
    wait_until(lambda: not channel(darn, "pager")["pending"], "the delivery to be stored")
    daemon.restart()
    darn("notify", "test", "pager")
    assert [message["event"] for message in receiver.wait("pager", 4)] == ["test", "report", "report", "test"]


def test_a_flood_is_bounded_and_bad_input_is_named(daemon, darn, state, scratch):
    daemon.config["notify"] = {"log": {"type": "command", "run": "echo no mail today >&2; exit 7"}}
    daemon.env["TZ"] = "TEST-2"
    daemon.start().stop()
    sql(
        state,
        "WITH n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1010) INSERT INTO alerts"
        " (time, kind, subject, text, closed) SELECT unixepoch() * 1000000, 'breaker', i, '', 9e18 FROM n",
    )
    daemon.start()
    row = wait_until(lambda: (row := channel(darn, "log"))["dropped"] == 10 and row["error"] and row, "the flood")
    assert (row["pending"], row["error"]) == (1000, "the command exited with 7: no mail today")

    assert "no channel 'lag'" in darn("notify", "test", "lag", exit=2).stderr
    assert "no project 'none'" in darn("report", "--project", "none", exit=2).stderr
    for since in ("yesterday", "2025-02-30", "12", "2025-03-01 25:00"):
        assert "is not a time" in darn("report", "--since", since, exit=2).stderr
    assert "after its end" in darn("report", "--since", "1h", "--until", "2h", exit=2).stderr
    assert darn.json("report", "--until", "2025-03-01 08:00")["since"] == "2025-02-28T16:00:00Z"
    assert darn.json("report", "--since", "2025-03-01T08:00:00+05:30")["since"] == "2025-03-01T02:30:00Z"

    (scratch / "bad.url").write_text("hooks.example.invalid/secret-path\n")
    for keys, words in [
        ({"type": "slak"}, "the nearest is 'slack'"),
        ({"type": "slack", "url_file": "bad.url"}, "must hold an http:// or https:// address"),
        ({"type": "webhook", "secret_file": "hook.secret"}, "either 'url' or 'url_file'"),
        ({"type": "command", "run": "true", "events": ["rolledback"]}, "the nearest is 'rolled-back'"),
        ({"type": "command", "run": "true", "projects": ["shop"]}, "unknown project 'shop'"),
        ({"type": "command", "run": "true", "report": "7am"}, "report"),
    ]:
        daemon.config["notify"] = {"bad": keys}
        refusal = darn("check-config", daemon.write_config(), exit=2).stderr
        assert words in refusal and "secret-path" not in refusal


@needs("promtool")
def test_promtool_accepts_the_metrics(daemon, make_project, state):
    daemon.add_project(make_project(), check="true").start().stop()
    sql(state, "INSERT INTO alerts (time, kind, subject, text) VALUES (1, 'breaker', ?, '')", 'a"b\\c\né')
    sql(state, "INSERT INTO tally VALUES ('model_cost_total', 'shop', 'default', '', 1020)")
    text = metrics(daemon.start())
    assert r'darn_alerts{kind="breaker",subject="a\"b\\c\né"} 1' in text
    assert 'darn_model_cost_total{project="shop",model="default"} 0.001020' in text
    subprocess.run(["promtool", "check", "metrics"], input=text.encode(), check=True)
