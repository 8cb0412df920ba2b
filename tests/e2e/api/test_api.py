"""The JSON API: reviewing fixes, keeping to one's projects, waiting for news, and the audit log."""

import contextlib
import re
import select
import sqlite3

import pytest

from harness.api import DESCRIPTION, OPERATIONS, Api
from harness.programs import REPOSITORY
from harness.requirements import needs_root
from harness.shop import fixer


def test_the_description_has_each_route_and_its_fields():
    table = (REPOSITORY / "daemon/web/api.c").read_text()
    routes = {
        (method, path): set(re.findall(r'"([\w!]+)#?"', rest))
        for method, path, rest in re.findall(r'\{"([A-Z]+)", "(/[^"]*)", [^"]*"[\w-]+"(.*)', table)
    }

    def fields(operation):
        body = operation.get("requestBody", {}).get("content", {}).get("application/json", {}).get("schema", {})
        query = {parameter["name"] for parameter in operation.get("parameters", []) if parameter["in"] == "query"}
        return query | {name + "!" * (name in body.get("required", [])) for name in body.get("properties", [])}

    assert routes == {route: fields(operation) for route, operation in OPERATIONS.items()}


@needs_root
def test_a_fix_is_reviewed_approved_rolled_back_and_audited(shop, darn, state):
    shop.stages["staging"]["approve"] = True
    checks = [{"name": "first", "run": "true"}, {"name": "price", "run": "grep '^price=[0-9]' shop.conf"}]
    checks.append({"name": "last", "run": "true"})
    shop.start("dev", "staging", fixers=[fixer("mend", 11)], check=None, checks=checks)
    viewer, approver = Api.holding(shop.daemon, "eyes", "viewer"), Api.holding(shop.daemon, "ops", "shop:approver")
    id = shop.report()
    digest = shop.reach("waiting", id, "staging")["digest"]
    url = f"incidents/{id}"

    (queued,) = viewer.get("queue")
    assert queued["digest"] == digest and str(shop.staging) in queued["next"]
    assert [stage["state"] for stage in queued["pipeline"]] == ["passed", "passed", "passed", "waiting"]
    assert [(project["name"], project["waiting"]) for project in viewer.get("projects")] == [("shop", 1)]
    assert viewer.get(url)["actions"] == [] and approver.get(url)["actions"] == ["approve", "reject", "rollback"]
    assert "+price=11" in viewer.get(f"{url}/diff?candidate=mend")["patch"]
    results = viewer.get(f"{url}/checks")
    assert [check["result"] for check in results["before"]] == ["passed", "failed", "not-run"]
    assert [after["verdict"] for after in results["after"]] == ["passed"] and results["gates"][0]["stage"] == "dev"
    log = viewer.get(f"{url}/logs")
    assert "fixer mend" in log["log"] and viewer.get(f"{url}/logs?offset={log['offset']}")["log"] == ""
    assert [(bool(target["live"]), target["waiting"]) for target in viewer.get("targets")] == [
        (True, []),
        (False, [id]),
    ]

    assert "lacks the role approver" in viewer.post(f"{url}/approve", 403, stage="staging", patch=digest)["error"]
    for action in ("reject", "rollback", "retry"):
        viewer.post(f"{url}/{action}", 403)
    assert "'patch' is required" in approver.post(f"{url}/approve", 400, stage="staging")["error"]
    assert "'stage' is required" in approver.post(f"{url}/approve", 400, stage="", patch=digest)["error"]
    approver.post(f"{url}/approve", 409, stage="dev", patch=digest)
    approver.post(f"{url}/approve", 409, stage="staging", patch="0" * 12)
    approver.post(f"{url}/approve", 409, stage="staging", patch="none")
    for action in ("reject", "rollback", "retry"):
        for patch in ("0" * 12, "none"):
            assert f"the patch is {digest[:12]}" in approver.post(f"{url}/{action}", 409, patch=patch)["error"]
        assert "waiting, not queued" in approver.post(f"{url}/{action}", 409, state="queued")["error"]
        assert "the patch is" in darn(action, id, "--patch", "0" * 12, exit=1).stderr
    approver.post(f"{url}/reject", 400, state="lost")
    assert "price=10" in shop.live()

    tail = viewer.begin("GET", f"{url}/logs?offset={log['offset']}&wait=50")
    approver.post(f"{url}/approve", stage="staging", patch=digest)
    news = tail().json
    assert news["log"] or not news["open"]
    shop.reach("promoted", id)
    assert "price=11" in shop.live() and viewer.get("targets")[1]["live"]["digest"] == digest

    console = Api(shop.daemon)
    console.log_in(darn("login").stdout.strip().split("#")[1])
    assert console.post(f"{url}/rollback", patch=digest, state="promoted")["state"] == "rolled-back"
    assert "price=10" in shop.live()
    assert [(it["hold"]["incident"], it["hold"]["stuck"]) for it in viewer.get("targets")] == [(id, False)] * 2
    assert f"on hold since incident {id}" in darn("targets").stdout
    darn("pause")
    assert approver.post(f"{url}/retry")["state"] == "queued"
    darn("reject", id, "--reason", "\x1b[2Jno")

    entries = darn.json("audit", id)
    assert [(entry["actor"], entry["via"], entry["action"], entry["stage"]) for entry in entries[:6]] == [
        ("darn", "darn", "promote", "dev"),
        ("token:ops", "api", "approve", "staging"),
        ("darn", "darn", "promote", "staging"),
        ("root", "console", "rollback", "staging"),
        ("darn", "darn", "undo", "staging"),
        ("darn", "darn", "undo", "dev"),
    ]
    assert [(entry["via"], entry["action"]) for entry in entries[6:]] == [("api", "retry"), ("cli", "reject")]
    assert {entry["digest"] for entry in entries[:7]} == {digest}
    assert entries[0]["detail"].endswith("unattended") and entries[2]["detail"].endswith("approved by token:ops")
    assert "\x1b" not in darn("audit").stdout
    assert viewer.get(f"audit?incident={id}")["entries"] == entries[::-1]

    with contextlib.closing(sqlite3.connect(state / "darn.db", isolation_level=None)) as db:
        for sql in ("UPDATE audit SET actor = 'x'", "DELETE FROM audit", "REPLACE INTO audit SELECT * FROM audit"):
            with pytest.raises(sqlite3.IntegrityError, match="append-only"):
                db.execute(sql)
        db.executescript("PRAGMA foreign_keys = ON; DELETE FROM incidents")
        assert darn.json("audit", id) == entries
        db.execute("CREATE TRIGGER broken BEFORE INSERT ON audit BEGIN SELECT RAISE(ABORT, 'no room'); END")
        darn("resume", exit=3)
        assert viewer.get("projects")[0]["paused"]


@pytest.fixture
def pair(daemon, make_project):
    """Two projects, paused, so that their incidents stay queued."""
    shop, bank = make_project(), make_project(name="bank")
    daemon.add_project(shop, check="true").add_project(bank, check="true").start()
    daemon.darn("pause")
    return shop, bank


def test_a_caller_sees_and_changes_only_its_own_projects(daemon, darn, pair):
    shop, bank = pair
    mine, everything = Api.holding(daemon, "mine", "shop:admin"), Api.holding(daemon, "all", "viewer")
    ids = [daemon.webhook(shop, f"{number:040x}")["incident"] for number in range(1, 6)]
    for id in ids[:2]:
        mine.post(f"incidents/{id}/reject", reason="no", patch="none")
    cursor = mine.get("events")["cursor"]
    theirs = daemon.webhook(bank)["incident"]
    darn("pause", "bank")

    assert mine.get(f"events?after={cursor}&wait=0") == {"cursor": cursor, "changed": False}
    for path in ("projects", "queue", "incidents", "incidents?state=queued", "audit", "report", "/metrics"):
        assert "bank" in str(everything.get(path)) and "shop" in str(mine.get(path)), path
        assert "bank" not in str(mine.get(path)), path
    for path in ("", "/diff", "/checks", "/logs"):
        assert mine.get(f"incidents/{theirs}{path}", 404) == {"error": f"there is no incident {theirs}"}
    mine.post(f"incidents/{theirs}/reject", 404)
    assert mine.get(f"audit?incident={theirs}")["entries"] == []
    for project in ("bank", "absent"):
        mine.get(f"incidents?project={project}", 403)
        mine.get(f"report?project={project}", 403)
        mine.post("trigger", 403, project=project)
        mine.post("sandboxes", 403, project=project, name="box")
    mine.post("resume", 403)
    assert mine.post("pause", project="shop")["paused"]
    assert "token-create" in str(darn.json("audit")) and "token-create" not in str(everything.get("audit"))

    pages, path = [], "incidents?limit=2"
    while path:
        page = mine.get(path)
        pages.append([incident["id"] for incident in page["incidents"]])
        path = page["next"] and f"incidents?limit=2&before={page['next']}"
    assert pages == [ids[:2:-1], ids[2:0:-1], ids[:1]]
    assert [row["id"] for row in everything.get("incidents?state=rejected&project=shop")["incidents"]] == ids[1::-1]
    assert everything.get("openapi.json") == DESCRIPTION and everything.get("alerts") == []

    for query in ("limit=0", "limit=501", "limit=-1", "before=" + "9" * 30, "state=lost", "colour=%ff"):
        mine.get(f"incidents?{query}", 400)
    for body in ("{", "[]", '{"project": 1}', '{"projcet": "shop"}'):
        mine.request("POST", "pause", body, 400)
    mine.request("POST", "pause?project=shop", status=400)
    mine.request("POST", "pause", "project=shop", 415, {"Content-Type": "text/plain"})
    mine.request("POST", "pause", " " * 70000, 413)
    assert mine.request("PUT", "session", status=405).headers["Allow"] == "GET, POST, DELETE"
    mine.get("incidents/one", 404)


def test_waiting_for_news_ends_with_news_a_revocation_a_crowd_or_the_daemon(daemon, darn, pair):
    shop, bank = pair
    mine = Api.holding(daemon, "mine", "shop:viewer")

    def listen(api=mine, seconds=50):
        return api.begin("GET", f"events?after={api.get('events')['cursor']}&wait={seconds}")

    quiet = listen(seconds=1)
    daemon.webhook(bank)
    assert not quiet().json["changed"]
    waiting = listen()
    daemon.webhook(shop)
    assert waiting().json["changed"]

    daemon.webhook(bank, "1" * 40)
    crowd = [listen() for _ in range(25)]
    (answered,) = select.select([member.socket for member in crowd], [], [], 30)[0]
    darn("token", "revoke", "mine")
    assert [member(None).status for member in crowd] == [429 if m.socket is answered else 401 for m in crowd]

    other = Api.holding(daemon, "other", "viewer")
    waiting = listen(other)
    other.get("session")
    daemon.stop()
    waiting(503)


@needs_root
def test_sandboxes_are_made_from_a_project_forked_and_removed(daemon, darn, make_project):
    shop = make_project({"a.txt": "text\n"})
    daemon.add_project(shop, check="true", setup="echo ready > made").add_project(make_project(name="bank")).start()
    admin, viewer = Api.holding(daemon, "admin", "shop:admin"), Api.holding(daemon, "eyes", "viewer")
    stranger = Api.holding(daemon, "stranger", "bank:admin")

    made = admin.post("sandboxes", name="box", project="shop", ttl="1h")
    assert (made["project"], made["commit"]) == ("shop", shop.head) and 0 < made["seconds_left"] <= 3600
    assert admin.post("sandboxes/box/fork", name="twin")["project"] == "shop"
    assert darn("sandbox", "exec", "twin", "--", "cat", "a.txt", "made").stdout == "text\nready\n"
    admin.post("sandboxes", 409, name="box", project="shop")
    for name in ("../up", "warm-shop"):
        admin.post("sandboxes/box/fork", 400, name=name)
    assert stranger.get("sandboxes") == []
    stranger.request("DELETE", "sandboxes/box", status=404)
    viewer.request("DELETE", "sandboxes/box", status=403)
    admin.request("DELETE", "sandboxes/box")
    assert [sandbox["name"] for sandbox in viewer.get("sandboxes")] == ["twin"]
    assert [entry["detail"] for entry in admin.get("audit")["entries"]] == ["box", "box", "box as twin", "box"]
    assert admin.post("trigger", project="shop")["project"] == "shop"
