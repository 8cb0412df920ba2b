"""darn's comment, its outbox and the /darn commands, against the GitHub and GitLab mocks."""

import re
import time

import pytest

from harness import needs_root
from harness.forges import BOT, MOCKS, Job
from harness.forges.mock import stamp
from harness.forges.outbox import outbox, settle

pytestmark = needs_root

GOOD, BAD = {"a.txt": "good\n```\n"}, {"a.txt": "bad\n```\n"}
CHECK = "grep -q good a.txt || { cat a.txt; exit 1; }"
MEND = [{"name": "mend", "run": "sed -i s/bad/good/ a.txt"}]
CREATE, EDIT = r"^POST .*/(comments|notes)$", r"^(PATCH|PUT) .*/(comments|notes)/\d+$"
NO_WAIT = {"push": {"type": "push", "confirm": "0s"}}


def start(forge, daemon, /, **keys):
    pipelines = {"pull_request": ["sandbox", "verify", "push"]}
    keys = {"check": CHECK, "fixers": MEND, "pipelines": pipelines, "stages": NO_WAIT, **keys}
    forge.attach(daemon, **keys).start()
    forge.wait_for_poll()


def history(daemon, text):
    events = daemon.darn.json("show", daemon.incident()["id"])["events"]
    return [event["text"] for event in events if text in event["text"]]


def from_people(deliveries):
    return [delivery for delivery in deliveries if delivery.payload["sender"]["login"] != BOT]


def test_a_comment_masks_even_a_short_secret(make_forge, daemon):
    forge = make_forge("github", GOOD)
    (daemon.scratch / "pin").write_text("q7Zx\n")
    routes = {"r": {"url": "http://127.0.0.1:1", "secret_file": daemon.scratch / "pin"}}
    start(forge, daemon, check="grep -q good a.txt || { cat noise.txt; exit 1; }", routes=routes)
    pull = forge.open_pull({**BAD, "noise.txt": "error: the pin q7Zx was refused\n"})
    forge.ci(pull)
    body = forge.wait_for_comment(pull, "waiting for approval").body
    assert "the pin *** was refused" in body and "q7Zx" not in body


@pytest.mark.parametrize("kind", MOCKS)
def test_one_comment_follows_a_pull_from_failure_to_push(make_forge, daemon, kind):
    forge = make_forge(kind, GOOD)
    noise = f"@maintainer\n/close\n/darn approve\n<img src=x>\n{forge.token}\n{daemon.secret}\n"
    start(forge, daemon, check="grep -q good a.txt || { cat noise.txt; exit 1; }")
    pull = forge.open_pull({**BAD, "noise.txt": noise})
    forgery = forge.comment(pull, f"<!-- darn:{b'shop'.hex()} -->\nNot darn's", user="reader")
    forge.ci(pull)

    first = forge.wait_for_comment(pull, "waiting for approval")
    print(first.body)
    digest = daemon.incident()["digest"]
    assert f"`/darn approve {digest[:12]}`" in first.body and "CI job `test` failed" in first.body
    assert f"([log]({forge.url}/" in first.body
    assert "\n /close\n" in first.body and forge.token not in first.body and daemon.secret not in first.body
    forge.project.git("apply", "--check", input=re.search(r"(?ms)^````diff\n(.*?)^````$", first.body)[1])
    settle(forge, daemon)
    states = [status.state for status in forge.statuses(forge.head(pull), "darn")]
    assert states == {"github": ["success"], "gitlab": []}[kind]

    forge.comment(pull, "/darn approve", user="reader")
    forge.comment(pull, "/darn approve 0123456789ab")
    body = forge.wait_for_comment(pull, f"the patch is now {digest[:12]}").body
    assert "reader" not in body and history(daemon, f"from {kind}:reader: the forge does not confirm write")

    # A comment that a person deleted comes back once there is news.
    forge.delete_comment(first)
    forge.comment(pull, "/darn reject not `this` way", user="writer")
    second = forge.wait_for_comment(pull, "The fix was rejected")
    assert f"rejected by {kind}:writer: not `this` way" in second.body and "Not done" not in second.body

    sha = forge.push({"a.txt": "bad again\n"}, pull)
    forge.ci(pull)
    body = forge.wait_for_comment(pull, "waiting for approval").body
    assert sha[:12] in body and "+good again" in body
    forge.comment(pull, f"/darn approve {daemon.incident()['digest'][:7]}")
    forge.wait_for_comment(pull, "12 or more digits")
    forge.comment(pull, f"/darn approve {daemon.incident()['digest'][:12].upper()}")
    last = forge.wait_for_comment(pull, "The fix is pushed, but is unconfirmed")
    assert forge.read(pull, "a.txt") == "good again" and forge.head(pull)[:12] in last.body
    assert history(daemon, f"{kind}:maintainer approved patch")
    audited = [(entry["actor"], entry["action"]) for entry in daemon.darn.json("audit") if entry["via"] == "forge"]
    assert audited == [(f"{kind}:writer", "reject"), (f"{kind}:maintainer", "approve")]
    assert [comment.id for comment in forge.comments(pull, BOT)] == [second.id] and forgery in forge.comments(pull)
    assert forge.pulls()[0].state == "open"


@pytest.mark.parametrize("kind", MOCKS)
def test_a_lost_reply_and_a_kill_never_post_twice(make_forge, daemon, kind):
    forge = make_forge(kind, GOOD)
    start(forge, daemon)
    lost, killed = forge.open_pull(BAD), forge.open_pull({"a.txt": "bad too\n"})

    forge.fault(CREATE, "drop", stored=True)
    forge.ci(lost)
    forge.wait_for_comment(lost, "waiting for approval")
    settle(forge, daemon)

    # Killed first before the forge has the comment, and then after.
    for fault in forge.fault(r"^GET .*/(comments|notes)\?", "hang"), forge.fault(CREATE, "hang", stored=True):
        if not daemon.incident(2):
            forge.ci(killed)
        fault.wait()
        daemon.kill()
        fault.release()
        daemon.start()
    settle(forge, daemon)
    assert [len(forge.comments(pull, BOT)) for pull in (lost, killed)] == [1, 1]
    assert len(forge.requests(CREATE)) == 2 and not forge.requests(EDIT)


def test_errors_and_rate_limits_are_shown_and_edits_coalesce(make_forge, daemon):
    forge = make_forge("github", GOOD)
    start(forge, daemon)
    pull = forge.open_pull(BAD)
    forge.fault("^POST .*/statuses/", 403, times=99)
    forge.ci(pull)
    forge.wait_for_comment(pull, "waiting for approval")
    settle(forge, daemon)
    assert "cannot set the commit status" in daemon.darn("show", 1).stdout

    outage = forge.fault(EDIT, 502, times=99)
    daemon.darn("reject", 1)
    forge.wait(lambda: "502" in outbox(daemon)["error"], "the error")
    assert re.search("Outbox +cannot post the comment.*trying again at", daemon.darn("show", 1).stdout)
    daemon.darn("retry", 1)
    daemon.wait_for("unfixed", 1)
    forge.wait(
        lambda: any(it.status == 502 and b"No fix was found" in it.body for it in forge.requests(EDIT)), "an edit"
    )
    outage.release()
    forge.wait_for_comment(pull, "No fix was found")
    settle(forge, daemon)
    assert [request.status for request in forge.requests(EDIT)].count(200) == 1

    forge.rate_limit(600)
    # A retry that ended before the next edit would leave the comment as it is, and nothing to ask the forge for.
    daemon.darn("pause")
    daemon.darn("retry", 1)
    forge.wait(lambda: "rate limit" in outbox(daemon)["error"], "the rate limit")
    asked = len(forge.requests("/api/"))
    daemon.darn("resume")
    assert outbox(daemon)["next_try"] > time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(time.time() + 300))
    daemon.wait_for("unfixed", 1)
    assert outbox(daemon)["pending"] and len(forge.requests("/api/")) == asked


def test_an_approval_is_for_the_patch_and_the_stages_that_were_offered(make_forge, daemon, scratch):
    forge = make_forge("github", GOOD)
    stages = {**NO_WAIT, "preview": {"type": "release", "path": scratch / "preview"}}
    start(forge, daemon, stages=stages, pipelines={"pull_request": ["sandbox", "verify", "push", "preview"]})
    pull = forge.open_pull(BAD)

    daemon.darn("pause")
    forge.ci(pull)
    daemon.wait_for("queued")
    with forge.held() as early:
        forge.comment(pull, "/darn approve")
    daemon.darn("resume")
    forge.wait_for_comment(pull, "waiting for approval")
    forge.deliver(*early)
    forge.wait_for_comment(pull, "was not showing the whole of this patch")

    for age, refusal in (3600, "before incident 1 began"), (8 * 86400, "more than 7d old"):
        with forge.held() as old:
            forge.comment(pull, "/darn reject")
        [command] = from_people(old)
        command.payload["comment"].update(created_at=stamp(time.time() - age), updated_at=stamp(time.time() - age))
        forge.deliver(*old)
        forge.wait(lambda: history(daemon, refusal), refusal)

    with forge.held() as late:
        forge.comment(pull, "/darn reject")
    with forge.acting():
        forge.edit_note(forge.notes[0], "/darn reject")
    forge.comment(pull, "/darn approve")
    assert "`darn approve 1 --patch" in forge.wait_for_comment(pull, "cannot be approved by a comment").body
    forge.deliver(*late, *early)
    approve = f"/darn approve {daemon.incident()['digest']}"
    forge.comment(pull, approve)
    forge.wait_for_comment(pull, "only if forge.comment_stages lists it")
    assert history(daemon, "`/darn reject` from github:maintainer: this command, or a later one, was handled")
    assert daemon.incident()["state"] == "waiting" and not (scratch / "preview/current").exists()

    daemon.config["projects"]["shop"]["forge"]["comment_stages"] = ["preview"]
    daemon.restart()
    forge.wait_for_comment(pull, "let it enter `preview`")
    forge.comment(pull, approve)
    daemon.wait_for("promoted", 1)
    assert (scratch / "preview/current/a.txt").read_text() == GOOD["a.txt"]


def test_an_approval_that_was_written_twice_opens_one_stage(make_forge, daemon, scratch):
    forge = make_forge("github", GOOD)
    stages = {**NO_WAIT, "preview": {"type": "release", "path": scratch / "preview"}}
    pipelines = {"pull_request": ["sandbox", "verify", "push", "preview"]}
    start(forge, daemon, stages=stages, pipelines=pipelines, forge={"comment_stages": ["preview"]})
    pull = forge.open_pull(BAD)
    forge.ci(pull)
    approve = f"/darn approve {daemon.wait_for('waiting')['digest']}"
    with forge.held() as both:
        forge.comment(pull, approve)
        forge.comment(pull, approve, user="writer")
    first, second = from_people(both)
    forge.deliver(first)
    daemon.wait_for("waiting", 1, "preview")
    forge.deliver(second)
    forge.wait_for_comment(pull, "written before the patch waited for preview")
    assert not (scratch / "preview/current").exists()


def test_the_comment_tells_cis_failure_from_the_one_that_darn_saw(make_forge, daemon):
    forge = make_forge("github", GOOD)
    start(
        forge,
        daemon,
        check=None,
        checks=[{"name": "unit", "run": "true", "ci_job": "test"}, {"name": "words", "run": CHECK}],
    )
    pull = forge.open_pull({"b.txt": "b\n"})
    forge.ci(pull, Job(log=f"error: only CI sees this, with {daemon.secret}"))
    daemon.wait_for("not-reproduced")
    forge.comment(pull, "/darn fix")
    body = forge.wait_for_comment(pull, "did not reproduce").body
    assert "stands for the check `unit`" in body and "only CI sees this" in body and daemon.secret not in body

    forge.push(BAD, pull)
    forge.ci(pull)
    body = forge.wait_for_comment(pull, "waiting for approval").body
    assert "`words` failed in darn's sandbox. **No failed job stands for it" in body and "CI's log" not in body


def test_darn_is_silent_until_it_has_a_finding_or_is_asked(make_forge, daemon):
    forge = make_forge("gitlab", GOOD)
    start(forge, daemon, pipelines=None, stages=None)
    fork = forge.open_pull({"a.txt": "bad in a fork\n"}, fork=True)
    lost, asked = forge.open_pull(BAD), forge.open_pull({"b.txt": "b\n"})
    forge.ci(fork)
    forge.comment(fork, "/darn fix", user="reader")
    forge.ci(lost, Job(conclusion="runner"))
    forge.comment(asked, "/darn dance")
    forge.wait_for_comment(asked, "the commands are fix, approve")

    forge.push(BAD)
    issue = forge.open_issue("It is broken")
    forge.label(issue, "darn")
    assert "git apply fix.patch" in forge.wait_for_comment(issue, "ready to apply").body
    assert not forge.comments(fork, BOT) and not forge.comments(lost, BOT)

    forge.comment(fork, "/darn fix")
    assert "+good in a fork" in forge.wait_for_comment(fork, "ready to apply").body
    forge.comment(fork, "/darn retry", user="writer")
    forge.wait(lambda: history(daemon, "retried by gitlab:writer"), "the retry")


def test_a_pull_that_shares_the_failure_of_its_base_says_so(make_forge, daemon):
    forge = make_forge("github", BAD)
    start(forge, daemon, fixers=[{"name": "idle", "run": "true"}])
    forge.ci("main")
    daemon.wait_for("unfixed")
    pull = forge.open_pull({"b.txt": "b\n"})
    forge.ci(pull)
    body = forge.wait_for_comment(pull, "The base branch fails in the same way").body
    assert "on `main`, as incident 1, which is now `unfixed`" in body
    assert re.search("Group +incident 1", daemon.darn("show", 2).stdout)
