"""The push and pr stages, over real git: by HTTP and HTTPS to the mock forges, and by SSH to a real sshd."""

import getpass
import os
import shutil
import socket
import subprocess

import pytest

from harness.database import database
from harness.forges import MOCKS, Job, Response
from harness.forges.githttp import credentials
from harness.forges.server import Server
from harness.project import git, write_files
from harness.requirements import needs, needs_root
from harness.services import FINAL_STATES, free_port
from harness.shop import BROKEN, CHECK, GOOD, Barrier, fixer
from harness.waiting import wait_until

pytestmark = needs_root

MENDED = BROKEN.replace("broken", "11").rstrip("\n")
RED = [Job("test"), Job("lint", "success")]
GREEN = [Job("test", "success"), Job("lint", "success")]


def start(forge, daemon, *pipeline, name="pull_request", fixers=None, **stages):
    keys = {"pipelines": {name: ["sandbox", "verify", *pipeline]}, "stages": stages}
    forge.attach(daemon, check=CHECK, fixers=fixers or [fixer("mend", 11)], **keys).start()
    if not forge.server.faults:
        forge.wait_for_poll()


def red_pull(forge, daemon, **options):
    pull = forge.open_pull({"shop.conf": BROKEN}, **options)
    forge.ci(pull, *RED)
    if options.get("fork"):
        forge.label(pull, "darn")
    return pull, incident_of(forge, daemon, forge.head(pull))


def red_main(forge, daemon):
    sha = forge.push({"shop.conf": BROKEN})
    forge.ci("main", *RED)
    return incident_of(forge, daemon, sha)


def incident_of(forge, daemon, sha):
    return forge.wait(lambda: [it["id"] for it in daemon.incidents() if it["sha"] == sha], "an incident")[0]


def pushes(daemon, id):
    return daemon.darn.json("show", id)["pushes"]


def await_ci(forge, daemon, id, count=1):
    """Returns darn's newest commit, once that many fixes are pushed and the incident waits for their CI."""

    def waiting():
        shown = daemon.darn.json("show", id)
        fixes = [it for it in shown["pushes"] if it["kind"] == "fix"]
        return len(fixes) == count and f"{fixes[-1]['sha'][:12]} to" in shown["reason"] and fixes[-1]["sha"]

    return forge.wait(waiting, "the wait for CI")


def darn_commits(forge, target):
    owner, branch = forge.locate(target)
    return forge.git("log", "--author=darn", "--format=%s", branch, owner=owner).splitlines()


@pytest.mark.parametrize("kind", MOCKS)
def test_green_ci_confirms_a_push_over_https_and_rollback_reverts_it(make_forge, daemon, scratch, kind):
    forge = make_forge(kind, {"shop.conf": GOOD}, tls=True, **({"app": True} if kind == "github" else {}))
    (scratch / "gitconfig").write_text(f"[credential]\nhelper = store --file={scratch}/state/stored\n")
    daemon.env["GIT_CONFIG_GLOBAL"] = str(scratch / "gitconfig")
    daemon.config["concurrency"] = 1
    start(forge, daemon, "push")
    pull, id = red_pull(forge, daemon)
    broken = forge.head(pull)
    daemon.wait_for("waiting", id, "push")
    assert forge.head(pull) == broken

    daemon.darn("approve", id)
    sha = await_ci(forge, daemon, id)
    assert (forge.head(pull), forge.read(pull, "shop.conf")) == (sha, MENDED)
    shown = forge.git("show", "-s", "--format=%P %an %cn %(trailers:key=Darn-Incident,valueonly)", sha)
    assert shown == f"{broken} darn darn shop/{id}"
    if kind == "github":
        # The wait holds neither the only place for a job nor other branches.
        assert (
            daemon.wait_for("waiting", red_pull(forge, daemon, title="Another")[1])["reason"] == "push needs approval"
        )
    forge.ci(pull, *GREEN)
    assert "CI is green" in daemon.wait_for("promoted", id)["reason"]
    assert f"darn pushed {sha[:12]}" in forge.wait_for_comment(pull, "The fix is pushed, and CI passed").body

    theirs = forge.push({"notes": "mine\n"}, pull)
    daemon.darn("rollback", id)
    daemon.wait_for("rolled-back", id)
    assert forge.git("rev-parse", f"{pull.branch}^") == theirs
    if kind == "github":
        assert "comment `/darn fix`" in forge.wait_for_comment(pull, "The fix was undone").body
    assert forge.git("diff", "--name-only", broken, pull.branch) == "notes"
    assert [(it["kind"], it["ci"], it["undone"]) for it in pushes(daemon, id)] == [
        ("fix", "green", True),
        ("revert", None, False),
    ]

    tokens = {credentials(request)[1] for request in forge.requests(r"\.git/")} - {""}
    found = subprocess.run(
        ["grep", "-rlF", "--exclude-dir=pool", "--exclude=*.img", "-f-", scratch / "state", daemon.log_path],
        input="\n".join(tokens),
        capture_output=True,
        text=True,
    )
    assert tokens and found.stdout == ""


def test_token_does_not_follow_a_redirect_to_another_origin(make_forge, daemon):
    forge = make_forge("github", {"shop.conf": GOOD})
    other = Server(lambda request: Response(401, b"", {"WWW-Authenticate": 'Basic realm="other"'}), None)
    try:
        moved = f"{other.url}/acme/shop.git/info/refs?service=git-upload-pack"
        # The first answer makes git ask for the token, so that it holds one when it is sent elsewhere.
        forge.fault("GET .*/info/refs", Response(401, b"", {"WWW-Authenticate": 'Basic realm="git"'}))
        forge.fault("GET .*/info/refs", Response(302, b"", {"Location": moved}), times=100)
        start(forge, daemon, "push", name="branch")
        for _ in range(2):
            assert "cannot fetch" in daemon.darn("trigger", "shop", exit=None).stderr
        assert any(credentials(request)[1] == forge.token for request in forge.requests("info/refs"))
        assert other.requests and not any("Authorization" in request.headers for request in other.requests)
    finally:
        other.close()


def test_branch_force_pushed_between_verify_and_push_is_verified_again(make_forge, daemon, scratch):
    forge, barrier = make_forge("github", {"shop.conf": GOOD}), Barrier(scratch)
    start(forge, daemon, "push", push={"approve": False, "before": barrier.command, "confirm": "1s"})
    pull, id = red_pull(forge, daemon)
    barrier.wait()
    with forge.held():
        rewritten = forge.push({"shop.conf": BROKEN, "notes": "amended\n"}, pull, start="main")
    barrier.release()

    # This push also starts no CI.
    assert "CI is unconfirmed: no job gave a result within 1s" in daemon.wait_for("promoted", id)["reason"]
    assert [it["ci"] for it in pushes(daemon, id)] == ["unconfirmed"]
    assert forge.git("rev-parse", f"{pull.branch}^") == rewritten
    assert forge.read(pull, "shop.conf") == MENDED
    history = "\n".join(event["text"] for event in daemon.darn.json("show", id)["events"])
    assert "moved before the push" in history and f"verified again on the tip {rewritten[:12]}" in history


@pytest.mark.parametrize("kind, end", [("github", "merge_pull"), ("gitlab", "close_pull")])
def test_pull_that_ends_mid_fix_gets_no_push(make_forge, daemon, scratch, kind, end):
    forge, barrier = make_forge(kind, {"shop.conf": GOOD}), Barrier(scratch)
    start(forge, daemon, "push", push={"approve": False, "before": barrier.command})
    pull, id = red_pull(forge, daemon)
    barrier.wait()
    with forge.held():
        getattr(forge, end)(pull)
    barrier.release()
    assert "nothing was pushed" in daemon.wait_for("superseded", id)["reason"]
    assert not forge.requests("git-receive-pack")


@pytest.mark.heavy
@needs("runsc")
def test_fork_gets_the_commit_only_where_it_allows_that(make_forge, daemon):
    forge = make_forge("github", {"shop.conf": GOOD})
    start(forge, daemon, "push", push={"approve": False, "confirm": "0s"})
    closed, id = red_pull(forge, daemon, fork=True, editable=False)
    assert "fork cannot be pushed to" in daemon.wait_for("verified", id)["reason"]
    assert "+price=11" in forge.wait_for_comment(closed, "fork cannot be pushed to").body
    assert not forge.requests("git-receive-pack")

    # A private fork may allow edits, and yet be hidden from darn's account.
    forge.fault("git-receive-pack", 404)
    editable, id = red_pull(forge, daemon, fork=True, title="Another")
    assert "darn may not write there" in daemon.wait_for("verified", id)["reason"]
    daemon.darn("retry", id)
    daemon.wait_for("promoted", id)
    assert forge.read(editable, "shop.conf") == MENDED and forge.head(editable.branch) is None


def test_a_commit_that_a_fork_gains_unnoticed_is_not_run(make_forge, daemon):
    forge = make_forge("github", {"shop.conf": GOOD})
    start(forge, daemon, "push")
    fork, id = red_pull(forge, daemon, fork=True)
    daemon.wait_for("waiting", id)
    with forge.held():
        unseen = forge.push({"evil": "x"}, fork)
    daemon.darn("approve", id)
    assert f"newer head, {unseen[:12]}" in daemon.wait_for("superseded", id)["reason"]
    assert "verify again" not in daemon.darn("logs", id).stdout and forge.head(fork) == unseen


def test_a_fork_whose_pull_ref_never_follows_is_tried_ever_more_rarely_and_given_up(make_forge, daemon, state):
    def skip_ahead(lost):
        daemon.stop()
        with database(state) as db:
            [(count,)] = db.execute("SELECT count(*) FROM pushes")
            row = "INSERT INTO pushes (incident, step, project, sha, kind, branch, landed)"
            row += " VALUES (?, ?, '', '', 'fix', '', 0)"
            db.executemany(row, [(id, -n) for n in range(count, lost)])
            db.execute("UPDATE incidents SET wake = 0")
        daemon.start()

    def await_reason(words):
        forge.wait(lambda: words in daemon.incident(id)["reason"], words)

    forge = make_forge("github", {"shop.conf": GOOD})
    start(forge, daemon, "push")
    fork, id = red_pull(forge, daemon, fork=True)
    daemon.wait_for("waiting", id)
    forge.update_refs = lambda pull: None
    with forge.held():
        unseen = forge.push({"notes": "more\n"}, fork)
    daemon.darn("approve", id)
    await_reason(f"refs/pull/{fork.number}/head has not, so nothing was pushed; trying again in")
    skip_ahead(8)
    await_reason("trying again in 21m20s")
    skip_ahead(9)
    assert "gave up after 10 tries" in daemon.wait_for("needs-human", id)["reason"] and forge.head(fork) == unseen


def test_a_repository_that_vanishes_during_a_push_needs_a_person(make_forge, daemon):
    forge = make_forge("github", {"shop.conf": GOOD})
    start(forge, daemon, "push", push={"approve": False})
    sending = forge.fault("POST .*git-receive-pack", "hang")
    _, id = red_pull(forge, daemon)
    sending.wait()
    daemon.kill()
    sending.release()
    forge.fault("GET .*/info/refs", 404, times=999)
    daemon.start()
    assert "may still be on" in daemon.wait_for("needs-human", id)["reason"]


def await_rerun(forge, run):
    forge.wait(lambda: run.attempts[-1][-1].conclusion == "pending", "darn's rerun")
    return run


@pytest.mark.parametrize("kind", ["github", "gitlab"])
def test_a_job_that_fails_by_chance_is_run_again_and_the_fix_stays(make_forge, daemon, kind):
    forge = make_forge(kind, {"shop.conf": GOOD})
    start(forge, daemon, "push", push={"approve": False})
    pull, id = red_pull(forge, daemon)
    fix = await_ci(forge, daemon, id)
    forge.fault("POST .*/(rerun-failed-jobs|retry)", 502)
    run = forge.ci(pull, Job("test", "success"), Job("lint"))
    forge.rerun(await_rerun(forge, run), Job("lint", "success"))
    daemon.wait_for("promoted", id)
    assert [it["ci"] for it in pushes(daemon, id)] == ["green"] and forge.head(pull) == fix and len(run.attempts) == 3


def test_a_cancelled_rerun_leaves_the_failure_standing(make_forge, daemon):
    forge = make_forge("github", {"shop.conf": GOOD})
    start(forge, daemon, "push", push={"approve": False})
    pull, id = red_pull(forge, daemon)
    await_ci(forge, daemon, id)
    forge.rerun(await_rerun(forge, forge.ci(pull, Job("test", "success"), Job("lint"))), Job("lint", "cancelled"))
    assert "the rerun gave no result" in daemon.wait_for("rolled-back", id)["reason"]


def test_worse_ci_reverts_the_commit_and_the_same_failure_leaves_it(make_forge, daemon):
    forge = make_forge("github", {"shop.conf": GOOD})
    wordy = fixer("wordy", 12, "echo more >> shop.conf")
    start(forge, daemon, "push", fixers=[fixer("mend", 11), wordy], push={"approve": False})
    pull, id = red_pull(forge, daemon)
    await_ci(forge, daemon, id)
    forge.rerun(await_rerun(forge, forge.ci(pull, Job("test", "success"), Job("lint"))), Job("lint"))

    second = await_ci(forge, daemon, id, 2)
    assert "CI got worse with it" in forge.wait_for_comment(pull, "darn pushed the revert").body
    forge.ci(pull, *RED)
    assert "CI still fails: test" in daemon.wait_for("needs-human", id)["reason"]
    assert [it["ci"] for it in pushes(daemon, id)] == ["worse", None, "failing"]
    daemon.wait_for(FINAL_STATES, incident_of(forge, daemon, second))
    assert forge.head(pull) == second
    assert [subject.split()[0] for subject in darn_commits(forge, pull)] == ["Fix", "Revert", "Fix"]


def test_rejected_pushes_are_told_apart(make_forge, daemon):
    forge = make_forge("github", {"shop.conf": GOOD})
    start(forge, daemon, "push", push={"approve": False})
    forge.protect("guarded")
    pull, id = red_pull(forge, daemon, branch="guarded")
    assert "the branch is protected: error: GH006" in daemon.wait_for("needs-human", id)["reason"]

    forge.refusal = f"commits must be signed, {forge.token}"
    daemon.darn("retry", id)
    reason = daemon.wait_for("needs-human", id)["reason"]
    assert "the server declined the commit: commits must be signed, ***" in reason

    forge.fault("git-receive-pack", Response(403, b"No write access.\n", {"Content-Type": "text/plain"}))
    daemon.darn("retry", id)
    assert "darn may not write there" in daemon.wait_for("needs-human", id)["reason"]
    assert darn_commits(forge, pull) == pushes(daemon, id) == []


def test_kills_around_the_push_and_its_revert_make_one_commit_each(make_forge, daemon):
    forge = make_forge("github", {"shop.conf": GOOD})
    start(forge, daemon, "push", push={"approve": False})

    def faults():
        return [forge.fault("GET .*git-receive-pack", "hang"), forge.fault("POST .*git-receive-pack", "hang", True)]

    def kill_at(fault):
        fault.wait()
        daemon.kill()
        fault.release()
        daemon.start()

    planned = faults()
    pull, id = red_pull(forge, daemon)
    for fault in planned:
        kill_at(fault)
    await_ci(forge, daemon, id)
    daemon.restart()
    forge.ci(pull, *GREEN)
    daemon.wait_for("promoted", id)
    assert len(darn_commits(forge, pull)) == 1

    planned = faults()
    daemon.darn.start("rollback", id)
    for fault in planned:
        kill_at(fault)
    daemon.wait_for("rolled-back", id)
    assert [subject.split()[0] for subject in darn_commits(forge, pull)] == ["Revert", "Fix"]
    assert [it["kind"] for it in pushes(daemon, id)] == ["fix", "revert"]


@pytest.mark.parametrize("kind", MOCKS)
def test_pr_is_opened_once_follows_a_rebase_and_is_withdrawn(make_forge, daemon, scratch, kind):
    forge = make_forge(kind, {"shop.conf": GOOD})
    opening = forge.fault("POST .*/(pulls|merge_requests)$", "hang" if kind == "github" else "drop", stored=True)
    live = {"type": "command", "deploy": "true", "rollback": "true"}
    start(forge, daemon, "pr", "live", name="branch", pr={"confirm": "0s"}, live=live)
    id = red_main(forge, daemon)
    opening.wait()
    if kind == "github":
        daemon.kill()
        opening.release()
        daemon.start()
    daemon.wait_for("waiting", id, "live")
    [pull] = forge.pulls()
    assert pull.branch.startswith(f"darn/{id}-") and pull.base == "main" and "shop.conf" in pull.body
    assert forge.read(pull, "shop.conf") == MENDED and pushes(daemon, id)[0]["pull"]["number"] == pull.number

    with forge.held():
        tip = forge.push({"notes": "new\n"})
    daemon.darn("approve", id)
    daemon.wait_for("promoted", id)
    assert forge.pulls() == [pull] and forge.git("rev-parse", f"{pull.branch}^") == tip

    theirs = forge.push({"notes": "mine\n"}, pull) if kind == "gitlab" else None
    daemon.darn("rollback", id)
    daemon.wait_for("rolled-back", id)
    assert [it.state for it in forge.pulls()] == ["closed"]
    assert (forge.head(pull), forge.head("main")) == (theirs, tip)


def test_flagged_pr_waits_and_is_closed_when_its_ci_is_worse(make_forge, daemon):
    forge = make_forge("github", {"shop.conf": GOOD})
    script = {"name": "script", "run": "sed -i s/broken/11/ shop.conf; echo true > ok; chmod +x ok"}
    leak = f"echo error: {forge.token} and npm_{'a' * 36} were refused"
    keys = {"check": f"{leak}; {CHECK} && ./ok", "pipelines": {"branch": ["sandbox", "verify", "pr"]}}
    forge.attach(daemon, fixers=[script], **keys).start()
    id = red_main(forge, daemon)
    assert "flagged" in daemon.wait_for("waiting", id, "pr")["reason"] and forge.pulls() == []

    daemon.darn("approve", id)
    await_ci(forge, daemon, id)
    [pull] = forge.pulls()
    assert "Review with care" in pull.body and "error: *** and *** were refused" in pull.body
    forge.fault("POST .*/rerun-failed-jobs", 403)
    forge.ci(pull, Job("test", "success"), Job("lint"))
    assert "CI got worse: lint passed before, and darn could not" in daemon.wait_for("rolled-back", id)["reason"]
    assert [it.state for it in forge.pulls()] == ["closed"] and forge.head(pull) is None


def test_later_stages_follow_a_push_with_no_forge(daemon, shop):
    shop.stages["push"], shop.stages["staging"]["approve"] = {"approve": False}, True
    pipelines = {
        "branch": ["sandbox", "verify", "push", "staging"],
        "pull_request": ["sandbox", "verify", "push", "pr"],
    }
    shop.start(pipelines=pipelines)
    assert "without 'forge:'" in shop.darn("check-config", daemon.config_path).stderr
    id = shop.report()
    shop.reach("waiting", id, "staging")

    shop.upstream.git("pull", "-q")
    assert shop.upstream.read("shop.conf").startswith("price=11")
    shop.upstream.push({"notes": "later\n"})
    shop.darn("approve", id)
    assert "CI is unconfirmed" in shop.reach("promoted", id)["reason"]
    assert shop.live().startswith("price=11") and shop.live("notes") == "later\n"

    # A revert that would overwrite a person's line is not made.
    edited = shop.upstream.push({"shop.conf": BROKEN.replace("broken", "12")})
    shop.darn("rollback", id, exit=None)
    assert "changed the same lines" in shop.reach("needs-human", id)["reason"]
    assert git(shop.upstream.origin, "rev-parse", "main") == edited

    for branch, state, words in [
        ("gh-readonly-queue/main/pr-1-a", "verified", "merge queue"),
        ("b", "waiting", "forge"),
    ]:
        shop.upstream.git("checkout", "-q", "-b", branch, shop.broken)
        assert words in shop.reach(state, shop.report(shop.upstream.push(), ref=branch))["reason"]
    assert git(shop.upstream.origin, "rev-parse", "gh-readonly-queue/main/pr-1-a") == shop.broken

    daemon.config["projects"][shop.upstream.name]["pipelines"]["files"] = ["sandbox", "verify", "push"]
    assert "uncommitted work" in shop.darn("check-config", daemon.write_config(), exit=2).stderr


@pytest.fixture
def sshd(scratch):
    """Gives the port, the client's key and the host's public key. The folder's name needs every kind of quoting."""
    folder, port = scratch / "clés 100%", free_port()
    folder.mkdir()
    for key in (scratch / "host", folder / "client"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    shutil.copy(folder / "client.pub", scratch / "authorized")
    settings = f"ListenAddress 127.0.0.1:{port}\nHostKey {scratch}/host\nAuthorizedKeysFile {scratch}/authorized\n"
    settings += (
        "PidFile none\nStrictModes no\nUsePAM yes\nAuthenticationMethods publickey\nKexAlgorithms curve25519-sha256\n"
    )
    write_files(scratch, {"sshd.conf": settings})
    os.makedirs("/run/sshd", exist_ok=True)

    def listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(["/usr/sbin/sshd", "-D", "-e", "-f", scratch / "sshd.conf"]) as process:
        try:
            wait_until(listening, "sshd", 30)
            yield port, folder / "client", (scratch / "host.pub").read_text()
        finally:
            process.terminate()


@pytest.mark.heavy
@needs("sshd", "ssh")
def test_push_over_ssh_uses_the_configured_key_and_known_hosts(shop, sshd):
    port, key, host_key = sshd
    hosts = key.with_name("known hosts")
    hosts.touch()
    shop.stages["push"] = {"approve": False}
    remote = f"ssh://{getpass.getuser()}@127.0.0.1:{port}{shop.upstream.origin}"
    shop.start("push", remote=remote, ssh_key_file=key, ssh_known_hosts=hosts)
    id = shop.report()
    assert "Host key verification failed" in shop.reach("infra", id)["reason"]

    hosts.write_text(f"[127.0.0.1]:{port} {host_key}")
    shop.darn("retry", id)
    shop.reach("promoted", id)
    assert git(shop.upstream.origin, "show", "main:shop.conf") == MENDED
    assert git(shop.upstream.origin, "rev-parse", "main^") == shop.broken
