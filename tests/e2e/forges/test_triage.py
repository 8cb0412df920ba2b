"""From a forge's events to incidents, against the GitHub and GitLab mocks."""

import sqlite3
import time
from contextlib import closing

import pytest

from harness import needs
from harness.database import sql
from harness.forges import BOT, MOCKS, Job
from harness.model import Model, call
from harness.waiting import wait_until

GOOD, BAD = {"value": "good\n"}, {"value": "bad\n"}
CHECK = "grep -qx good value || { echo the value is wrong; exit 1; }"
PUSH = {"pull_request": ["sandbox", "verify", "push"]}
MEND = {"check": CHECK, "fixers": [{"name": "mend", "run": "echo good > value"}]}


@pytest.fixture
def start(make_forge, daemon):
    """Gives a forge that the daemon serves. A paused daemon opens incidents, but repairs none."""

    def run(kind="github", files=GOOD, paused=False, **keys):
        forge = make_forge(kind, files)
        forge.attach(daemon, **{**MEND, **keys}).start()
        forge.wait_for_poll()
        if paused:
            daemon.darn("pause")
        return forge

    return run


def signals(forge):
    return forge.daemon.darn.json("signals", "-n", 1000)


def settle(forge):
    """Returns the reasons, once no signal waits."""

    def settled():
        found = signals(forge)
        return all(signal["result"] != "waiting" for signal in found) and [" | ".join(it["reason"] for it in found)]

    return forge.wait(settled, "every signal to be dealt with")[0]


def wait_for_reason(forge, words):
    return forge.wait(lambda: [it for it in signals(forge) if words in it["reason"]], f"a signal with {words!r}")[-1]


def incident_at(forge, sha):
    def explain():
        return forge.daemon.darn("signals").stdout + forge.daemon.log

    def found():
        return [it for it in forge.daemon.incidents() if it["sha"] == sha]

    return wait_until(found, f"an incident at {sha}", 90, explain)[0]


@pytest.mark.parametrize("kind", MOCKS)
def test_one_failure_that_arrives_in_every_form_twice_is_one_incident(start, daemon, kind):
    checks = [{"name": "unit", "run": CHECK, "ci_job": ["test", "lint"]}]
    forge = start(kind, paused=True, check=None, checks=checks)
    forge.add_user("dependabot[bot]", "write")
    pull = forge.open_pull(BAD, branch="dependabot/left-pad", author="dependabot[bot]")
    with forge.held() as deliveries:
        forge.ci(pull, Job("test (3.12)", log="\x1b[31mfirst log\x1b[0m"))
        forge.set_status(forge.head(pull), "failure", "test")
    assert len(deliveries) >= 2
    forge.deliver(*deliveries, *reversed(deliveries))
    settle(forge)
    forge.ci(pull, Job("lint", log="second log"), Job("docs"), workflow="More")
    settle(forge)

    (incident,) = daemon.incidents()
    assert (incident["ref"], incident["sha"]) == ("refs/heads/dependabot/left-pad", forge.head(pull))
    daemon.darn("resume")
    daemon.wait_for("verified", incident["id"])
    logs, shown = daemon.darn("logs", incident["id"]).stdout, daemon.darn("show", incident["id"]).stdout
    assert (logs.count("first log"), logs.count("second log")) == (1, 1) and "[31m" not in logs
    assert "the job 'lint' failed" in shown and "'docs' is unsupported" in shown


@pytest.mark.parametrize("kind", MOCKS)
def test_jobs_that_say_nothing_of_the_code_open_no_incident(start, daemon, kind):
    forge = start(kind, files={**GOOD, ".darn.yaml": "checks: [{name: unit, run: 'true', ci_job: test}]"}, check=None)
    pull = forge.open_pull(BAD)
    run = None
    for job, words in [
        (Job("test", "billing"), "because of billing"),
        (Job("test", "runner"), "lost its runner"),
        (Job("test", os="windows"), "ran on Windows"),
        (Job("test", "cancelled"), "was cancelled"),
        (Job("tester"), "no check names it"),
    ]:
        run = forge.rerun(run, job) if run else forge.ci(pull, job)
        assert wait_for_reason(forge, words)["result"] == "ignored"
    assert "because of billing" in daemon.darn("signals").stdout
    assert daemon.incidents() == []


@pytest.mark.parametrize("has_api", [True, False])
def test_the_latest_attempt_and_the_latest_head_win(make_forge, daemon, has_api):
    forge = make_forge("github", GOOD)
    forge.attach(daemon, **MEND)
    if not has_api:
        del daemon.config["projects"]["shop"]["forge"]
    daemon.start().darn("pause")
    if has_api:
        forge.wait_for_poll()
    pull = forge.open_pull(BAD)
    with forge.held() as late:
        run = forge.ci(pull)
    forge.rerun(run, Job("test", "success"))
    forge.deliver(*late)
    assert "the latest attempt of CI passed" in settle(forge) and daemon.incidents() == []

    for act, words in [
        (lambda run: forge.rerun(run, Job("test", "success")), "a later attempt of CI passed"),
        (lambda run: forge.push({"more": "1"}, pull), "has a newer head"),
        (lambda run: forge.merge_pull(pull), "was merged"),
    ]:
        sha = forge.push({"change": words}, pull)
        run = forge.ci(pull)
        settle(forge)
        incident = incident_at(forge, sha)
        assert incident["ref"] == f"refs/heads/{pull.branch}"
        act(run)
        assert words in daemon.wait_for("superseded", incident["id"])["reason"]
    assert len(daemon.incidents()) == 3
    forge.ci(forge.open_pull({"fork": "x"}, branch="main", fork=True))
    assert "is from a fork" in settle(forge) and daemon.darn.json("queue") == []


def test_closing_a_pull_cancels_its_repair(start, daemon):
    forge = start(fixers=[{"name": "slow", "run": "sleep 600"}])
    pull = forge.open_pull(BAD)
    forge.ci(pull)
    incident = daemon.wait_for("repairing", stage="sandbox")
    forge.close_pull(pull)
    assert "was closed" in daemon.wait_for("superseded", incident["id"])["reason"]


@pytest.mark.parametrize("kind", MOCKS)
def test_a_failure_only_in_the_merge_is_reproduced_there_and_mended_on_the_head(start, daemon, kind):
    fixers = [{"name": "base", "run": "echo old > wanted"}, {"name": "pull", "run": "cp wanted used"}]
    forge = start(kind, {"wanted": "old\n"}, check="test ! -e used || cmp wanted used", fixers=fixers, pipelines=PUSH)
    pull = forge.open_pull({"used": "old\n"})
    forge.push({"wanted": "new\n"})
    with forge.held() as deliveries:
        forge.ci(pull, merge=True)
    forge.push({"wanted": "newer than CI's\n"})
    forge.deliver(*deliveries)

    head = forge.head(pull)
    incident = daemon.wait_for("waiting", incident_at(forge, head)["id"])
    assert "\n-old\n+new\n" in daemon.darn("diff", incident["id"]).stdout
    candidates = {it["fixer"]: it for it in daemon.darn.json("show", incident["id"])["candidates"]}
    assert candidates["pull"]["verdict"] == "passed" and "merge the base first" in candidates["base"]["reason"]
    if kind == "github":
        daemon.config["projects"]["shop"]["env"] = {"MAKES_IT": "stale"}
        daemon.restart()
        forge.wait(lambda: "verified again" in daemon.darn("show", incident["id"]).stdout, "a second verification")
        daemon.wait_for("waiting", incident["id"])
    daemon.darn("approve", incident["id"])
    forge.wait(lambda: forge.head(pull) != head, "the push")
    assert forge.read(pull, "used") == "new" and forge.git("show", "-s", "--format=%P", forge.head(pull)) == head


def test_a_fix_that_passes_only_in_the_merge_is_not_released(start, daemon, scratch):
    forge = start(
        files={"wanted": "old\n"},
        check="test ! -e used || cmp wanted used",
        fixers=[{"name": "pull", "run": "cp wanted used"}],
        pipelines={"pull_request": ["sandbox", "verify", "preview"]},
        stages={"preview": {"type": "release", "path": scratch / "preview", "approve": False}},
    )
    pull = forge.open_pull({"used": "old\n"})
    forge.push({"wanted": "new\n"})
    forge.ci(pull, merge=True)

    incident = daemon.wait_for("rolled-back", incident_at(forge, forge.head(pull))["id"])
    assert "passes only merged" in incident["reason"] and not (scratch / "preview").exists()


@pytest.mark.heavy
def test_a_chain_of_darns_own_failing_commits_is_bounded(start, daemon):
    # Only a pushed commit has the trailer, so each fix passes in the sandbox and fails once it is pushed.
    check = 'test "$(cat count)" -gt "$(git log --format=%H --grep=Darn-Incident | wc -l)"'
    fixers = [{"name": "more", "run": "echo $(($(cat count) + 1)) > count"}]
    forge = start(
        files={"count": "0\n"},
        check=check,
        fixers=fixers,
        pipelines=PUSH,
        stages={"push": {"type": "push", "approve": False}},
    )
    forge.on_push = forge.ci
    pull = forge.open_pull({"broken": "x"})
    forge.ci(pull)
    wait_for_reason(forge, "3 incidents in a row are enough")
    assert len(daemon.incidents()) == 3 and forge.read(pull, "count") == "3"


@pytest.mark.heavy
def test_twenty_pulls_that_fail_as_main_does_are_grouped(start, daemon):
    forge = start(paused=True, check=f"test ! -e own || {{ echo own trouble; exit 2; }}; {CHECK}")
    pulls = [forge.open_pull({f"file-{number}": "x"}) for number in range(20)]
    broken = forge.push(BAD)
    other = forge.open_pull({"own": "x"})
    for target in [*pulls, other, "main"]:
        forge.ci(target)
    settle(forge)
    daemon.darn("resume")

    main = daemon.wait_for("verified", incident_at(forge, broken)["id"])
    daemon.wait_for("unfixed", incident_at(forge, forge.head(other))["id"])
    for pull in pulls:
        grouped = daemon.wait_for("superseded", incident_at(forge, forge.head(pull))["id"])
        assert grouped["reason"].endswith(f"see incident {main['id']}")
        assert daemon.darn.json("show", grouped["id"])["candidates"] == []
    daemon.darn("retry", grouped["id"])
    assert "merge the base first" in daemon.wait_for("unfixed", grouped["id"])["reason"]


def test_pulls_that_fail_alike_have_an_unreported_main_checked(start, daemon):
    forge = start(files=BAD)
    incidents = []
    for name, state in ("first", "verified"), ("second", "superseded"), ("third", "superseded"):
        pull = forge.open_pull({name: "x"})
        forge.ci(pull)
        incidents.append(daemon.wait_for(state, incident_at(forge, forge.head(pull))["id"]))
    main = daemon.wait_for("verified", incident_at(forge, forge.head())["id"])
    assert all(it["reason"].endswith(f"see incident {main['id']}") for it in incidents[1:])
    assert main["ref"] == "refs/heads/main" and len(daemon.incidents()) == 4


def test_a_green_run_is_remembered_and_a_push_has_a_waiting_fix_verified_again(start, daemon, state):
    forge = start(pipelines={"branch": ["sandbox", "verify", "push"]})
    green = forge.head()
    forge.ci("main", Job("test", "success"))
    settle(forge)
    assert sql(state, "SELECT ref, sha FROM greens") == [("refs/heads/main", green)]

    forge.push(BAD)
    forge.ci("main")
    id = daemon.wait_for("waiting")["id"]
    tip = forge.push({"more": "x"})
    forge.wait(lambda: f"verified again on the tip {tip[:12]}" in daemon.darn("show", id).stdout, "a verification")
    assert daemon.wait_for("waiting", id)["staleness"]["commits_behind"] == 1


def test_an_incident_on_darns_own_commit_gets_what_is_left_of_the_models_budget(start, daemon, scratch):
    check = f"{CHECK}; ! git log | grep Darn-Incident"
    with Model(lambda request: call("run", command="echo good > value")) as model:
        daemon.config["models"] = {"default": model.config(scratch, budget={"incident": {"turns": 1}})}
        stages = {"push": {"approve": False, "confirm": "0s"}}
        forge = start(check=check, fixers=[{"use": "agent", "model": "default"}], pipelines=PUSH, stages=stages)
        pull = forge.open_pull(BAD)
        forge.ci(pull)
        daemon.wait_for("promoted")
        forge.ci(pull)
        child = daemon.wait_for("unfixed", incident_at(forge, forge.head(pull))["id"])
    assert "budget" in daemon.darn("show", child["id"]).stdout and len(model.requests) == 1

    # The same commit in a stranger's pull is a fork's like any other.
    fork = forge.open_pull({"other": "x"}, fork=True)
    forge.project.git("fetch", "-q", "origin", pull.branch)
    force_push(forge, fork, forge.head(pull))
    forge.ci(fork)
    assert "is from a fork" in settle(forge) and len(daemon.incidents()) == 2


def force_push(forge, fork, sha):
    forge.project.git("reset", "-q", "--hard", sha)
    forge.upload(fork.fork, fork.branch, fork.fork)


def test_a_request_does_not_cover_an_earlier_commit_that_the_fork_goes_back_to(start, daemon):
    forge = start(paused=True)
    fork = forge.open_pull({"evil": "x"}, fork=True)
    evil = forge.head(fork)
    forge.ci(fork)
    tested = int(time.time())
    forge.wait(lambda: int(time.time()) > tested, "the forge's clock to tick")
    forge.push(BAD, fork, start="main")
    settle(forge)
    with forge.held() as delayed:
        forge.comment(fork, "/darn fix")
        forge.comment(fork, f"/darn fix {evil[:7]}")
        force_push(forge, fork, evil)
    # A push that falls in the request's own second is told apart only by the first event that shows it.
    forge.record(fork).updated += 1
    forge.deliver(*delayed)
    assert settle(forge).count(f"`/darn fix {evil[:12]}`") == 2 and daemon.incidents() == []
    forge.comment(fork, f"/darn fix {evil[:12].upper()}")
    incident_at(forge, evil)


def test_a_full_inbox_answers_503_and_old_events_make_room(start, daemon, state):
    forge = start(paused=True)
    pull = forge.open_pull(BAD)
    settle(forge)
    columns = "id, key, result, due, time, project, source, event_json, reason"
    insert = f"INSERT INTO inbox ({columns}) VALUES (?, ?, ?, ?, 1, 'shop', '', '{{}}', '')"
    with closing(sqlite3.connect(state / "darn.db", timeout=30)) as database:
        with database:
            database.executemany(insert, [(50, "comment:1", "stored", 0), (51, "old", "stored", 0)])
            database.executemany(insert, [(id, None, None, 2**62) for id in range(100, 10100)])
        with forge.held() as deliveries:
            forge.ci(pull)
        failure = deliveries[-1]
        forge.deliver(failure)
        assert failure.status == 503 and "10000 events wait" in failure.reply["error"]

        with database:
            database.execute("UPDATE inbox SET id = 512 * 256 - 1, result = 'ignored' WHERE id = 100")
        forge.deliver(failure)
        incident_at(forge, forge.head(pull))
        kept = database.execute("SELECT key, count(*) FROM inbox WHERE id < 10100 GROUP BY key").fetchall()
    assert kept == [(None, 9999), ("comment:1", 1)]


@needs("curl")
@pytest.mark.parametrize("kind", MOCKS)
def test_a_fork_needs_a_writer_and_reaches_no_target_and_no_route(make_forge, daemon, scratch, kind):
    deploy = {"type": "command", "deploy": f"touch {scratch}/deployed", "rollback": "true", "approve": False}
    pipeline = ["sandbox", "verify", "live"]
    forge = make_forge(kind, GOOD)
    forge.attach(
        daemon,
        check=CHECK,
        stages={"live": deploy},
        pipelines={"branch": pipeline, "pull_request": pipeline},
        routes={"api": {"url": f"{forge.url}/routed", "secret_file": daemon.secret_path}},
        fixers=[{"name": "mend", "run": "curl -s http://127.0.0.1:3128/api/x; echo good > value"}],
    ).start()
    forge.wait_for_poll()
    pull = forge.open_pull(BAD, branch="main", fork=True)
    forge.ci(pull)
    assert "is from a fork" in settle(forge)
    forge.comment(pull, "/darn fix", "reader")
    forge.comment(pull, "/darn fix", BOT)
    forge.label(pull, "darn", "reader")
    reasons = settle(forge)
    assert "darn's own" in reasons and "reader put on the label" in reasons and daemon.incidents() == []

    forge.comment(pull, "/darn fix", "writer")
    incident = daemon.wait_for("verified", incident_at(forge, forge.head(pull))["id"])
    assert incident["ref"].endswith(f"/{pull.number}/head") and not (scratch / "deployed").exists()
    assert not forge.requests("/routed")
    if kind == "github":
        daemon.config["projects"]["shop"].update(untrusted_routes=True)
        daemon.restart()
        daemon.darn("retry", incident["id"])
        daemon.wait_for("verified", incident["id"])
        assert forge.requests("/routed/x")

    daemon.darn("pause")
    with forge.held() as delayed:
        forge.comment(pull, "/darn fix", "writer")
        unseen = forge.push({"evil": "x"}, pull)
        forge.ci(pull)
    forge.deliver(*delayed)
    assert f"`/darn fix {unseen[:12]}`" in settle(forge) and len(daemon.incidents()) == 1
    forge.label(pull, "darn", "writer", remove=True)
    forge.label(pull, "darn", "writer")
    incident_at(forge, unseen)


def test_an_issue_labelled_by_a_writer_opens_an_incident_on_main(start, daemon):
    forge = start(files=BAD)
    issue = forge.open_issue("Broken", "It fails.\x1b]0;title\x07")
    forge.label(issue, "bug")
    forge.label(forge.open_issue("Please"), "darn", "reader")
    assert "may not write" in settle(forge) and daemon.incidents() == []
    forge.label(issue, "darn", "writer")
    incident = daemon.wait_for("verified", incident_at(forge, forge.head())["id"])
    logs = daemon.darn("logs", incident["id"]).stdout
    assert incident["ref"] == "refs/heads/main" and "It fails." in logs and "\x1b" not in logs


def test_an_event_outlasts_api_failures_a_rate_limit_and_a_crash(start, daemon):
    forge = start(paused=True)
    pull = forge.open_pull(BAD)
    settle(forge)
    forge.fault(r"GET .*/pulls/\d+", 502)
    forge.rate_limit(3600)
    with forge.held() as deliveries:
        forge.ci(pull)
    forge.deliver(*deliveries)
    assert wait_for_reason(forge, "rate limit")["result"] in ("waiting", "failed")

    daemon.kill()
    forge.rate_limit(0)
    daemon.start()
    incident_at(forge, forge.head(pull))
    for delivery in deliveries:
        delivery.payload["repository"]["full_name"] = "acme/other"
        delivery.payload.get("workflow_run", {})["run_attempt"] = 9
    forge.deliver(*deliveries)
    assert "another repository, acme/other" in settle(forge)


@pytest.mark.parametrize("kind", MOCKS)
def test_polling_skips_ancient_failures_and_catches_up_after_downtime(make_forge, daemon, kind):
    forge = make_forge(kind, GOOD)
    ancient, recent = forge.open_pull({"old": "x"}), forge.open_pull(BAD)
    forge.ci(ancient)
    forge.ci(recent)
    forge.record(ancient).updated -= 30 * 86400
    forge.attach(daemon, webhook=False, check=CHECK, fixers=[{"name": "slow", "run": "sleep 600"}]).start()
    daemon.darn("pause")
    first = incident_at(forge, forge.head(recent))
    assert not forge.requests(forge.head(ancient))
    daemon.stop()

    forge.close_pull(recent)
    fork = forge.open_pull(BAD, fork=True)
    forge.ci(fork)
    forge.comment(fork, "/darn fix")
    forge.push({"other": "x"})
    forge.label(forge.open_issue("Broken"), "darn")
    daemon.start()
    daemon.wait_for("superseded", first["id"])
    incident_at(forge, forge.head(fork))
    incident_at(forge, forge.head())
    assert len(daemon.incidents()) == 3
