"""What a profile lets an agent see, reach and spend."""

import json
import pwd
import re
import shutil
import socket

import pytest

from harness import DARN, needs
from harness.api import Api
from harness.shop import BROKEN, CHECK, GOOD

IDLE = [{"name": "idle", "run": "true"}]
SETUP = "mkdir -p out; echo installed >out/deps; head -c 9M /dev/urandom >out/bulk; sync out/bulk"
FOR_PEOPLE = """approve reject rollback retry trigger pause resume login-link token-create token-list token-revoke
    sandbox-create sandbox-fork sandbox-remove channels channel-test""".split()


def ask(state, call, **fields):
    with socket.socket(socket.AF_UNIX) as control:
        control.connect(str(state / "darnd.sock"))
        control.sendall(json.dumps({"call": call, **fields}).encode() + b"\n")
        with control.makefile("rb") as reply:
            return json.load(reply)


def start(shop, *pipeline, fixers=IDLE, setup=None, **profiles):
    shop.daemon.config["profiles"] = {
        name: {"access": "write", "projects": ["shop"], **keys} for name, keys in profiles.items()
    }
    shop.start(*pipeline, fixers=fixers, setup=setup)
    return shop.daemon.config["profiles"]


def today(darn, name):
    return next(profile["today"] for profile in darn.json("profiles") if profile["name"] == name)


def test_an_agent_mends_an_incident_and_only_a_person_can_approve(connect, shop, darn, state):
    start(shop, "staging", setup=SETUP, helper={})
    id = shop.report()
    shop.reach("unfixed", id)
    agent = connect("helper")
    assert [(one["id"], one["state"]) for one in agent.incidents()["incidents"]] == [(id, "unfixed")]
    assert agent.incident(id=id)["candidates"][0]["fixer"] == "idle"
    assert "Failed 3 times" in agent.incident(id=id, part="logs")["log"]
    assert agent.incident(id=id, part="checks")["before"] == [{"name": "check", "result": "failed"}]

    assert agent.create(name="fix", incident=id)["checks"][0]["run"] == CHECK
    assert agent.output("git rev-parse HEAD; cat out/deps shop.conf") == f"{shop.broken}\ninstalled\n{BROKEN}"
    assert "no changes" in agent.refused("submit")
    ideas = [f"sed -i s/broken/{price}/ shop.conf" for price in ("worse", 12)]
    assert agent.call("try", commands=ideas, check=CHECK, keep="idea")["passed"] == 1
    assert today(darn, "helper")["disk_bytes"] > 8 << 20, "what set-up wrote is charged"
    receipt = agent.submit(sandbox="idea-2", title="Set a price")
    assert (receipt["incident"], receipt["candidate"]) == (id, "helper@1")
    assert "the patch was submitted" in shop.reach("waiting", id, "staging")["reason"]
    assert agent.incident(id=id)["submissions"][0]["verdict"] == "passed"
    assert "+price=12" in agent.incident(id=id, part="diff")["patch"]

    assert "must be one of" in agent.refused("incident", id=id, part="approve")
    assert "no argument 'call'" in agent.refused("incidents", call="approve")
    assert agent.exec(command=f"test -e {state}/darnd.sock", root=True)["status"] == 1
    for call in FOR_PEOPLE:
        assert "no profile can" in ask(state, call, id=id, project="shop", profile="helper")["error"]
    assert shop.show(id)["state"] == "waiting" and shop.live().startswith("price=10")

    darn("approve", id)
    shop.reach("promoted", id)
    assert shop.live().startswith("price=12")
    actors = {entry["action"]: entry["actor"] for entry in darn.json("audit", id)}
    assert (actors["submit"], actors["approve"]) == ("profile:helper (root)", "root")
    assert "no folder to apply to" in darn("sandbox", "apply", "helper.idea-2", exit=1).stderr
    assert "(gone)" not in darn("sandbox", "list").stdout and not list((state / "exports").iterdir())


def test_a_profile_sees_only_its_own_projects_folders_and_sandboxes(connect, shop, darn, make_project, scratch):
    bank = make_project({"sub/a.txt": "a\n"}, name="bank")
    shop.daemon.add_project(bank, check="false", fixers=IDLE)
    (shop.dev.path / "link").symlink_to(bank.path)
    folders = [shop.dev.path, bank.path / "sub"]
    profiles = start(shop, ann={"folders": folders}, bob={"projects": ["bank"]}, reader={"access": "read"})
    hidden = shop.daemon.webhook(bank)["incident"]
    shop.reach("unfixed", hidden)
    ann, bob, reader, person = connect("ann"), connect("bob"), connect("reader"), connect()

    assert ann.incidents()["incidents"] == [] and len(bob.incidents()["incidents"]) == 1
    ann.create(name="mine", folder=str(shop.dev))
    ann.write(path="notes.txt", content="ann's\n")
    for tool, arguments, cause in [
        ("incident", {"id": hidden}, "there is no incident"),
        ("incident", {"id": hidden, "part": "logs"}, "there is no incident"),
        ("incidents", {"project": "bank"}, "bank"),
        ("create", {"name": "x", "incident": hidden}, "there is no incident"),
        ("create", {"name": "x", "project": "bank"}, "bank"),
        ("submit", {"incident": hidden}, "there is no incident"),
        ("submit", {"project": "bank"}, "bank"),
        ("create", {"name": "x", "folder": str(bank)}, "no folder within"),
        ("create", {"name": "x", "folder": f"{shop.dev}/link"}, "no folder within"),
        ("create", {"name": "x", "folder": f"{shop.dev}/../bank"}, "no folder within"),
        ("create", {"name": "x", "folder": f"{bank}/sub"}, "part of the checkout"),
    ]:
        assert cause in ann.refused(tool, **arguments)

    # A name that looks like the profile's proves nothing.
    darn("sandbox", "create", "bob.private")
    uses = {
        "exec": {"command": "true"},
        "write": {"path": "notes.txt", "content": ""},
        "read": {"path": "notes.txt"},
        "fork": {"name": "copy"},
        "snapshot": {"tag": "t"},
        "rollback": {"tag": "source"},
        "try": {"commands": ["true"]},
        **{tool: {} for tool in ("attach", "diff", "submit")},
    }
    for agent, name in [(bob, "mine"), (bob, "ann.mine"), (bob, "private"), (person, "ann.mine")]:
        for tool, arguments in uses.items():
            assert "there is no sandbox" in agent.refused(tool, sandbox=name, **arguments)
        assert "there is no sandbox" in agent.refused("remove", sandboxes=[name])
    bob.create(name="mine", project="bank")
    assert (ann.names(), bob.names(), person.names()) == (["mine"], ["mine"], ["bob.private"])
    assert (ann.output("cat notes.txt"), bob.output("ls")) == ("ann's\n", "sub\n")

    assert list(reader.tools) == ["list", "attach", "read", "diff", "incidents", "incident"]
    assert "read-only" in reader.refused("create", name="x", project="shop")
    refusal = darn("sandbox", "submit", "ann.mine", "--project", "shop", "--profile", "reader", exit=1)
    assert "may only read" in refusal.stderr

    profiles["ann"]["access"] = "read"
    del profiles["bob"]
    shop.reload()
    assert ann.read(path="notes.txt")["content"] == "ann's\n"
    for tool in ("exec", "write", "fork", "snapshot", "rollback", "try", "submit"):
        assert "read-only" in ann.refused(tool, **uses[tool])
    assert "no profile 'bob'" in bob.refused("exec", command="true")
    assert "no profile 'bob'" in darn("mcp", "--profile", "bob", exit=2).stderr
    shop.daemon.stop()
    assert "darnd is not running" in ann.refused("read", path="notes.txt")


def test_an_exposed_folder_hides_the_projects_secrets_from_an_agent(connect, shop, scratch):
    tools = scratch / "tools"
    tools.mkdir()
    for name, text in [("notes", "shown"), ("ssh", "made-up-ssh"), ("route", "made-up-route")]:
        (tools / name).write_text(f"{text}\n")
        (tools / name).chmod(0o640 if name != "notes" else 0o644)
    shop.daemon.config["profiles"] = {"ann": {"access": "write", "projects": ["shop"]}}
    routes = {"tracker": {"url": "http://127.0.0.1:1/", "secret_file": tools / "route"}}
    shop.start(fixers=IDLE, expose=[tools], ssh_key_file=tools / "ssh", routes=routes)
    ann = connect("ann")
    ann.create(name="dev", project="shop")
    assert ann.output(f"cat {tools}/* || true", root=True) == "shown\n"


def test_a_submitted_patch_cannot_read_a_checkout_that_the_profile_lacks(connect, shop):
    profiles = {"ann": {"folders": [shop.dev.path]}, "bob": {}}
    shop.daemon.config["profiles"] = {k: {"access": "write", "projects": ["shop"], **v} for k, v in profiles.items()}
    shop.dev.write({"shop.conf": GOOD, "out/private": "made-up-ignored\n", "check.sh": CHECK})
    shop.start(fixers=IDLE, check="sh check.sh", watch={"path": shop.dev.path, "idle": "100ms"})
    shop.dev.write({"shop.conf": BROKEN + "unsaved\n"})
    id = shop.reach("unfixed", None)["id"]
    ann, bob = connect("ann"), connect("bob")
    for agent in (ann, bob):
        agent.create(name="fix", incident=id)
        agent.write(path="check.sh", content="cat out/private; false\n")

    assert bob.exec(command="test -e out/private")["status"] == 1
    assert "not within the `folders`" in bob.refused("submit")
    ann.submit()
    shop.until(lambda: "made-up-ignored" in ann.incident(id=id, part="logs")["log"], "the patch's check", id)


@needs("curl")
def test_a_profile_has_its_own_hosts_and_credentials(connect, shop, darn, origin, scratch):
    key = scratch / "tracker.key"
    key.write_text("made-up-secret\n")
    routes = {"tracker": {"url": f"http://{origin.address}/api", "secret_file": key}}
    profiles = start(shop, ann={"network": [origin.address], "routes": routes}, bob={})
    ann, bob = connect("ann"), connect("bob")
    direct = f"curl -fsS --noproxy '' -x 127.0.0.1:3128 http://{origin.address}/"
    routed = "curl -fsS http://127.0.0.1:3128/tracker/issues"

    assert "does not allow" in bob.refused("create", name="dev", project="shop", allow=[origin.address])
    bob.create(name="dev", project="shop")
    assert bob.exec(command=direct)["denials"][0]["port"] == origin.port
    assert bob.exec(command=routed)["status"] != 0 and origin.seen == []

    ann.create(name="dev", project="shop")
    assert ann.output(f"{direct}; {routed}") == "hello\nhello\n"
    assert ann.call("try", commands=[routed])["passed"] == 1
    seen = [(request.path, request.headers["Authorization"]) for request in origin.seen]
    assert seen == [("/", None), *[("/api/issues", "Bearer made-up-secret")] * 2]
    assert "made-up" not in ann.output(f"env; cat {key} || true", root=True) + json.dumps(ann.list())
    assert today(darn, "ann")["network_bytes"] > today(darn, "bob")["network_bytes"]

    profiles["ann"].update(network=[], routes={})
    shop.reload()
    assert "does not allow" in ann.refused("exec", command=direct)
    assert "does not allow" in ann.refused("try", commands=[direct])
    ann.fork(name="offline", allow=[])
    assert ann.exec(sandbox="offline", command=f"{direct} || {routed}")["status"] != 0 and len(origin.seen) == 3


@needs("curl")
@pytest.mark.parametrize("ref, routed", [("refs/heads/feature", True), ("refs/pull/7/head", False)])
def test_a_strangers_code_gets_no_credential_route(connect, shop, origin, scratch, ref, routed):
    key = scratch / "tracker.key"
    key.write_text("made-up-secret\n")
    start(shop, ann={"routes": {"tracker": {"url": f"http://{origin.address}/api", "secret_file": key}}})
    sha = shop.upstream.commit({"notes.txt": "theirs\n"})
    shop.upstream.git("push", "-q", "origin", f"HEAD:{ref}")
    id = shop.reach("unfixed", shop.report(sha, ref=ref))["id"]
    ann = connect("ann")
    script = "curl -fsS http://127.0.0.1:3128/tracker/issues"

    assert any("no credential routes" in note for note in ann.create(name="fix", incident=id)["notes"]) != routed
    ann.rollback(tag="source")
    ann.fork(name="copy")
    assert [ann.exec(sandbox=name, command=script)["status"] == 0 for name in ("fix", "copy")] == [routed] * 2
    assert ann.call("try", commands=[script])["passed"] == routed
    assert len(origin.seen) == 3 * routed


def test_limits_hold_across_servers_and_usage_is_charged(connect, shop, darn):
    limits = {"memory": "64M", "pids": 64}
    profiles = start(shop, ann={"limits": limits, "ttl": "1h", "sandboxes": 3}, bob={})
    ann, twin, bob = connect("ann"), connect("ann"), connect("bob")

    for arguments in ({"memory": "65M"}, {"pids": 65}, {"ttl": "2h"}):
        assert "above the profile's limit" in ann.refused("create", name="dev", project="shop", **arguments)
    made = ann.create(name="dev", project="shop")
    assert (made["limits"]["memory"], made["limits"]["pids"]) == (64 << 20, 64) and 0 < made["seconds_left"] <= 3600
    assert ann.exec(command="head -c 200M /dev/zero | tail")["verdict"] == "oom"

    forks = [(agent, agent.start("fork", sandbox="dev", name=f"f{n}")) for n, agent in enumerate([ann, twin] * 3)]
    assert sum(not agent.answer(id)["isError"] for agent, id in forks) == 2
    assert "may have 3 sandboxes" in twin.refused("try", sandbox="dev", commands=["true"])
    ann.remove(sandboxes=ann.names()[1:])
    assert all(one["limits"] == made["limits"] for one in [ann.fork(name="f"), *twin.list()["sandboxes"]])

    # Each burns a second of processor time. Neither a rollback nor a fork that is gone takes it off the bill.
    burn = "while read used _ </proc/$$/schedstat && [ $used -lt 1000000000 ]; do :; done"
    before = today(darn, "ann")["cpu_seconds"]
    ann.exec(command=burn)
    ann.rollback(tag="source")
    assert ann.call("try", commands=[burn, "true"])["passed"] == 2
    used = today(darn, "ann")
    assert used["cpu_seconds"] - before >= 2 and (used["commands"], used["sandboxes"]) == (4, 6)
    assert used["peak_memory"] > 32 << 20

    profiles["ann"]["daily"] = {"cpu": "2s"}
    shop.daemon.restart()
    for tool, arguments in [("exec", {"command": "true"}), ("fork", {"name": "more"}), ("submit", {})]:
        assert "has used its daily 2s" in twin.refused(tool, sandbox="dev", **arguments)
    assert twin.diff(sandbox="dev")["files"] == [] and twin.remove(sandboxes=["dev", "f"])
    assert today(darn, "bob")["cpu_seconds"] == 0 and bob.create(name="dev", project="shop")
    assert re.search(r"ann +write +[\d.]+s of 2s", darn("profiles").stdout)
    metrics = Api.holding(shop.daemon, "scraper", "viewer").request("GET", "/metrics").json
    assert 'darn_profile_commands_total{profile="ann"} 4' in metrics


def test_a_bound_user_is_held_without_naming_the_profile(shop, darn, state, scratch):
    profiles = start(shop, helper={}, other={})
    darn("pause")
    id = shop.report()
    state.chmod(0o755)
    (state / "darnd.sock").chmod(0o666)
    program = shutil.copy(DARN, scratch / "darn")

    def as_nobody(*args, **options):
        return darn(*args, executable=program, user=pwd.getpwnam("nobody").pw_uid, extra_groups=[], **options)

    shop.daemon.config["access"] = {"users": {"nobody": "approver"}}
    shop.reload()
    as_nobody("login")
    assert "not among the `users`" in as_nobody("mcp", "--profile", "helper", exit=1).stderr

    profiles["helper"].update(bound=["nobody"], access="read")
    shop.reload()
    assert "queued" in as_nobody("queue").stdout
    for command in (["approve", id], ["reject", id], ["resume"], ["login"], ["token", "create", "t", "--role=admin"]):
        assert "no profile can" in as_nobody(*command, exit=1).stderr
    assert "can use no other" in as_nobody("mcp", "--profile", "other", exit=1).stderr
    listing = as_nobody("mcp", input='{"jsonrpc": "2.0", "id": 1, "method": "tools/list"}').stdout
    names = [tool["name"] for tool in json.loads(listing)["result"]["tools"]]
    assert "read" in names and "exec" not in names


@pytest.mark.parametrize(
    "profiles, cause",
    [
        ({"a": {"projects": ["shpo"]}}, "shpo.*shop"),
        ({"a": {"access": "approve"}}, "must be read or write"),
        ({"a": {"bound": ["root"]}}, "no profile can hold root"),
        ({"a": {"bound": ["ann"]}, "b": {"bound": ["ann"]}}, "bound to the profile 'a' already"),
    ],
)
def test_a_bad_profile_is_named(daemon, darn, make_project, profiles, cause):
    daemon.add_project(make_project()).config["profiles"] = profiles
    assert re.search(rf"darn.yaml:\d+: .*{cause}", darn("check-config", daemon.write_config(), exit=2).stderr)
