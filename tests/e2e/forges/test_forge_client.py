"""The forge client, through forges/driver.c and `darn check-config`. GitHub and GitLab are mocks; Gitea is real."""

import json
import subprocess
import time

import pytest

from harness.forges import BOT, MOCKS, Job, Response
from harness.programs import BUILD, assert_no_sanitizer_report


def write_config(folder, project):
    path = folder / "client.yaml"
    path.write_text(json.dumps({"projects": {"shop": {"check": "true", **project}}}, default=str))
    return path


class Client:
    """client.pull(3) is forge_pull(); client.fails("pull", 3) gives the error."""

    def __init__(self, forge, **keys):
        argv = [BUILD / "forge-driver", write_config(forge.folder, forge.config(**keys)), "shop"]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        self.process = subprocess.Popen(argv, text=True, **pipes)

    def ask(self, *call):
        print(json.dumps(call), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline() or pytest.fail(self.process.stderr.read()))

    def fails(self, error, *call):
        reply = self.ask(*call)
        assert reply.get("error") == error, reply
        return reply

    def __getattr__(self, name):
        def call(*arguments):
            reply = self.ask(name, *arguments)
            assert "value" in reply, reply
            return reply["value"]

        return call

    def jobs(self, *arguments):
        jobs = self.ci(*arguments)["jobs"]
        assert len({job["name"] for job in jobs}) == len(jobs), jobs
        return {job["name"]: job for job in jobs}


@pytest.fixture
def connect(scratch):
    clients = []
    yield lambda forge, **keys: clients.append(Client(forge, **keys)) or clients[-1]
    for client in clients:
        assert_no_sanitizer_report(client.process.communicate(timeout=30)[1])
        assert client.process.returncode == 0


def holds(found, **wanted):
    assert {key: found.get(key) for key in wanted} == wanted


def check_pulls(forge, client):
    ours, fork = forge.open_pull({"a": "1"}), forge.open_pull({"b": "1"}, fork=True, branch="feature/é#1")
    found = client.pull(ours.number)
    holds(found, origin="branch", can_push=True, head_sha=forge.head(ours), head_ref=ours.branch, base_ref="main")
    holds(found, state="open", base_sha=forge.head(), head_url=forge.remote)
    assert forge.git("rev-parse", found["fetch_ref"]) == forge.head(ours)
    (found,) = client.pulls_of_commit(forge.head(fork))
    holds(found, number=fork.number, origin="fork", can_push=True, head_url=f"{forge.url}/reader/shop.git")
    assert client.pull_of_branch(fork.branch) is None

    forge.push({"c": "1"}, "darn/fix")
    opened = client.pull_open("darn/fix", "main", "é" * 300, "Why", True)
    assert client.pull_open("darn/fix", "main", "Again", "")["number"] == opened["number"] and opened["draft"]
    assert {it["number"] for it in client.pulls()} == {ours.number, fork.number, opened["number"]}
    client.pull_close(opened["number"])
    client.pull_close(opened["number"])
    holds(client.pull_of_branch("darn/fix"), number=opened["number"], state="closed", can_push=False)
    client.fails("ENOENT", "pull", 999)
    return ours


def check_threads(forge, client, pull):
    start = int(time.time() * 1e6)
    issue = forge.open_issue("Broken", "It is.")
    for user in ("maintainer", "writer", "reader"):
        forge.comment(pull, "<!-- mark --> /darn approve", user)
    forge.comment(issue, "Hello")
    assert client.comment_find("pull", pull.number, "<!-- mark -->") is None
    own = client.comment_write("pull", pull.number, 0, "<!-- mark -->")
    client.comment_write("pull", pull.number, own["id"], "<!-- mark -->\n/merge\n" + "é" * 600_000)
    found = client.comment_find("pull", pull.number, "<!-- mark -->")
    assert found["id"] == own["id"] and found["body"].endswith("é…") and found["author"]["login"] == BOT

    recent = client.comments_since(start)
    assert sorted((it["pull"], it["number"]) for it in recent) == [(False, issue.number)] + [(True, pull.number)] * 4
    assert client.comments_since(start + 3600 * 10**6) == []
    users = {it["author"]["login"]: it["author"] for it in recent}
    assert [client.can_write(users[name]) for name in ("maintainer", "writer", "reader")] == [True, True, False]
    assert not client.can_write({"login": "writer", "id": users["reader"]["id"]})
    assert not client.can_write({"login": "no/one", "id": 987654})

    assert client.issues("fix me") == []
    forge.label(issue, "fix me", "writer")
    forge.label(pull, "fix me")
    assert [(it["number"], it["body"]) for it in client.issues("fix me")] == [(issue.number, "It is.")]
    assert client.labelling("issue", issue.number, "fix me")["actor"] == users["writer"]
    assert client.pull(pull.number)["labels"] == client.issue(issue.number)["labels"] == ["fix me"]
    forge.label(pull, "fix me", remove=True)
    assert client.labelling("pull", pull.number, "fix me") is None
    return users


def check_statuses(forge, client, sha):
    assert client.ci(sha)["state"] == "none"
    for _ in range(2):
        client.status_set(sha, "pending", "🧵 " + "é" * 300)
    assert client.ci(sha) == {"state": "none", "complete": True, "jobs": []}
    forge.set_status(sha, "failure", "outside")
    assert client.ci(sha)["state"] == "failure"
    forge.set_status(sha, "success", "outside")
    client.status_set(sha, "failure", "No fix")
    assert client.ci(sha)["state"] == "success" and forge.statuses(sha, "darn")[-1].state == "failure"


@pytest.mark.parametrize("kind", MOCKS)
def test_pulls_comments_and_statuses_are_alike_on_every_forge(make_forge, connect, kind):
    forge = make_forge(kind)
    forge.page_limit = 2
    client = connect(forge)
    pull = check_pulls(forge, client)
    check_threads(forge, client, pull)
    check_statuses(forge, client, forge.head())
    locked = forge.open_pull({"d": "1"}, fork=True, editable=False)
    assert not client.pull(locked.number)["can_push"]
    forge.merge_pull(pull)
    assert client.pull(pull.number)["state"] == "merged"


@pytest.mark.heavy
def test_a_real_gitea_serves_a_token_that_is_no_administrator(make_forge, connect):
    forge = make_forge("gitea", actions=["test", "lint"])
    forge.add_user(BOT, "write")
    client = connect(forge)
    pull = check_pulls(forge, client)
    users = check_threads(forge, client, pull)
    check_statuses(forge, client, forge.push({"e": "1"}, "quiet"))

    forge.ci(pull, Job("test", log="expected 2"), Job("lint", "success"))
    statuses = client.jobs(forge.head(pull))
    holds(statuses["test"], conclusion="failure", workflow="CI", has_log=False)
    (forge.folder / "owner").write_text(forge.tokens["maintainer"])
    jobs = connect(forge, token_file=forge.folder / "owner").jobs(forge.head(pull))
    holds(jobs["test"], conclusion="failure", reason=None, tested="head", os="linux", pull=pull.number)
    assert set(jobs) == {"test", "lint"} and client.job_log(jobs["test"], 999)["text"] == "Run test\nexpected 2\n"
    client.run_hint(jobs["test"]["run"])
    assert client.jobs(forge.head(pull)) == jobs and statuses["test"]["url"] == jobs["test"]["url"]

    assert {request.status for request in forge.requests("/permission")} == {403}
    team = forge.api("POST", "/orgs/acme/teams", name="readers", permission="read", units=["repo.code", "repo.pulls"])
    forge.api("PUT", f"/teams/{team['id']}/members/reader")
    forge.api("PUT", f"/teams/{team['id']}/repos/acme/shop")
    assert "administrator" in client.fails("EACCES", "can_write", users["reader"])["message"]

    forge.api("PUT", f"/repos/reader/shop/collaborators/{BOT}", "reader", permission="write")
    forge.api("PUT", "/repos/reader/shop/collaborators/writer", "reader", permission="read")
    personal = connect(forge, repo="reader/shop")
    assert [personal.can_write(users[name]) for name in ("reader", "writer")] == [True, False]


@pytest.mark.parametrize("kind", MOCKS)
def test_ci_gives_the_latest_attempt_and_why_each_job_failed(make_forge, connect, kind):
    forge = make_forge(kind, tls=True)
    forge.archived = True
    client, pull = connect(forge), forge.open_pull({"a": "1"})
    sha, found = forge.head(pull), client.pull(pull.number)
    noise = ("x" * 999 + "\n") * 5000
    odd = [Job(name, name) for name in ("cancelled", "billing", "runner", "timed_out")]
    failed = [Job("test", log=f"{noise}with {forge.token}\nexpected 2"), Job("win", os="windows")]
    run = forge.ci(pull, *failed, *odd, merge=True)

    jobs = client.jobs(sha, found)
    reasons = {name: job["reason"] for name, job in jobs.items() if job.get("reason")}
    assert reasons == {name: name for name in ("cancelled", "billing", "runner")}
    holds(jobs["test"], conclusion="failure", tested="merge", run=run.id, pull=pull.number)
    assert jobs["win"]["os"] == "windows" and jobs["timed_out"]["timed_out"] and jobs["test"]["id"] > 2**32

    log = client.job_log(jobs["test"], 500)
    assert log["cut"] and log["text"].startswith("with ***\nexpected 2\n") and forge.storage.requests[-1].status == 200
    merge = forge.git("rev-parse", found["merge_ref"])
    if kind == "github":
        assert log["merge"] == {"sha": merge, "head": sha, "base": forge.head()} and jobs["test"]["step"] == "Run test"
    else:
        holds(jobs["test"], tested_sha=merge, base_sha=forge.head())
    assert [it["number"] for it in client.pulls_of_commit(merge)] == [pull.number]

    forge.rerun(run, *(Job(name, "pending") for name in jobs))
    holds(client.ci(sha, found), state="pending", complete=False)
    forge.rerun(run, *(Job(name, "success") for name in jobs))
    holds(client.ci(sha, found), state="success", complete=True)
    forge.ci("main")
    forge.ci("main", Job("test", "success"))
    assert client.ci(forge.head())["state"] == "success"
    assert "ca_file" in connect(forge, ca_file=None).fails("EKEYREJECTED", "self")["message"]


def test_a_gitlab_job_that_is_retried_between_two_requests_is_no_outside_status(make_forge, connect):
    forge = make_forge("gitlab")
    run = forge.ci("main", Job("test", "runner"))
    statuses = [
        {"id": id, "name": name, "status": "failed", "pipeline_id": run.id}
        for id, name in [(1, "test"), (2, "outside")]
    ]
    forge.fault(r"GET .*/commits/\w+/statuses", Response(200, statuses))
    jobs = connect(forge).ci(forge.head(), None)["jobs"]
    assert sorted((job["name"], job.get("reason")) for job in jobs) == [("outside", None), ("test", "runner")]


def test_gitlab_has_child_pipelines_and_obeys_no_line_of_ours(make_forge, connect):
    forge = make_forge("gitlab")
    client = connect(forge)
    parent = forge.ci("main", Job("flaky", optional=True), Job("build", "success"))
    assert client.ci(forge.head())["state"] == "success"
    forge.ci("main", Job("child"), parent=parent)
    assert set(client.jobs(forge.head())) == {"flaky", "build", "child"}
    assert client.ci(forge.head())["state"] == "failure"

    issue = forge.open_issue("Broken")
    written = client.comment_write("issue", issue.number, 0, "/close\n\r/merge\n")
    assert forge.quick_actions == [] and written["body"] == "&#8203; /close\n /merge"


@pytest.mark.parametrize("kind, options", [("github", {}), ("github", {"secondary": True}), ("gitlab", {})])
def test_a_rate_limit_says_how_long_to_wait_and_stops_requests(make_forge, connect, kind, options):
    forge = make_forge(kind)
    client = connect(forge)
    forge.rate_limit(900, **options)
    assert 600e6 < client.fails("EAGAIN", "pulls")["wait"] <= 901e6
    client.fails("EAGAIN", "self")
    assert len(forge.requests()) == 1


def test_odd_replies_give_clear_errors_and_the_token_goes_nowhere_else(make_forge, connect):
    forge = make_forge("github")
    client, pull = connect(forge), forge.open_pull({"a": "1"})
    forge.fault("/pulls", Response(200, [], {"Link": f'<{forge.storage.url}/x?state=open&page=1>; rel="next"'}))
    assert len(client.pulls()) == 1
    forge.fault("/pulls", Response(302, b"", {"Location": forge.storage.url}))
    assert "another server" in client.fails("EPROTO", "pulls")["message"]
    assert forge.storage.requests == []

    forge.fault("/pulls/7", Response(301, b"", {"Location": f"{pull.number}"}))
    assert "not the pull request" in client.fails("EPROTO", "pull", 7)["message"]
    forge.fault("/pulls", Response(302, b"", {"Location": "pulls"}), times=6)
    assert "redirects" in client.fails("EPROTO", "pulls")["message"]
    forge.fault("/pulls", Response(200, [], {"Link": '<?page=2>; rel="next"'}), times=40)
    client.fails("E2BIG", "pulls")
    forge.fault("/pulls", Response(200, b"<html>Sign in</html>"))
    assert "check 'url'" in client.fails("EPROTO", "pulls")["message"]
    forge.fault("/pulls", Response(403, {"message": f"No use for {forge.token}\x1b[2J"}))
    assert "(HTTP 403: No use for ***" in client.fails("EACCES", "pulls")["message"]
    client.fails("EINVAL", "ci", "../../user")

    for action in (502, "drop"):
        forge.fault("POST .*/comments", action, stored=True)
        client.fails("EHOSTUNREACH", "comment_write", "pull", pull.number, 0, "Once")
    forge.comment(pull, "a\0b")
    assert [it["body"] for it in client.comments("pull", pull.number)] == ["Once", "Once", "a\ufffdb"]


def test_an_app_signs_in_once_and_again_when_its_token_ends(make_forge, connect):
    forge = make_forge("github", app=True)
    client = connect(forge)
    holds(client.self(), login="darn-app[bot]", bot=True)
    assert client.git_credentials() == ["x-access-token", *forge.app.tokens]
    assert forge.requests("access_tokens")[0].json == {"repositories": ["shop"]}
    forge.app.expire()
    issue = forge.open_issue("Broken")
    client.comment_write("issue", issue.number, 0, "Hello")
    assert len(forge.app.tokens) == 2 and len(forge.comments(issue)) == 1

    forge.fault("/installation$", 404)
    assert "not installed on acme/shop" in connect(forge).fails("EACCES", "pulls")["message"]
    message = connect(forge, app_key_file=forge.token_file).fails("EACCES", "pulls")["message"]
    assert "not an RSA private key" in message and forge.token not in message


@pytest.mark.parametrize("kind", MOCKS)
def test_check_config_tries_the_token(make_forge, darn, kind):
    forge = make_forge(kind)
    forge.token_file.write_bytes(f"\ufeff {forge.token}\r\n\r\n".encode())
    path = write_config(forge.folder, forge.config(url=None, token_file="credential:token"))
    env = {"CREDENTIALS_DIRECTORY": str(forge.folder)}
    darn("check-config", path, env=env)
    assert forge.requests() == []
    shown = darn("check-config", "--online", path, env=env).stdout
    assert f"shop: darn is {BOT} at {forge.url}/acme/shop, with write access" in shown
    forge.add_user(BOT, "read")
    assert darn.json("check-config", "--online", path, env=env)["forges"][0]["can_push"] is False
    forge.token_file.write_text("a-wrong-token")
    shown = darn("check-config", "--online", path, env=env, exit=1).stdout
    assert "does not accept darn's credentials" in shown and "a-wrong-token" not in shown


def test_the_remote_gives_the_forge_its_defaults(darn, scratch):
    (scratch / "token").write_text("made-up")

    def config(remote, hooks=None, **keys):
        return write_config(scratch, {"remote": remote, "hooks": hooks, "forge": {"token_file": "token", **keys}})

    def load(*args, **keys):
        forge = darn.json("check-config", config(*args, **keys))["config"]["projects"]["shop"]["forge"]
        return " ".join(forge[key] for key in ("type", "api_url", "repo"))

    assert load("git@github.com:acme/shop.git") == "github https://api.github.com acme/shop"
    assert load("https://u:p@gitlab.com/a/b/c.git/") == "gitlab https://gitlab.com/api/v4 a/b/c"
    assert load("ssh://git@h.test:2222/a/b.git", type="forgejo") == "forgejo https://h.test/api/v1 a/b"
    assert load("https://h.test:3000/git/a/b", type="gitea") == "gitea https://h.test:3000/git/api/v1 a/b"
    assert load("https://h.test/lab/a/b", type="gitlab", url="https://h.test/lab/api/v4/").endswith("/lab/api/v4 a/b")
    assert load("https://h.test/a/b", hooks={"gitea": {"secret_file": "token"}}).startswith("gitea ")
    assert "without encryption" in darn("check-config", config("http://h.test/a/b", type="gitea")).stderr
    for remote, keys, message in [
        ("https://h.test/a/b", {}, "needs 'type'"),
        ("https://h.test/a/b", {"type": "githb"}, "'github'"),
        ("/srv/shop", {"type": "gitea"}, "needs 'url' and 'repo'"),
        ("https://github.com/a/b", {"repo": "../b"}, "OWNER/NAME"),
        ("https://github.com/a/b", {"app_id": 1}, "either 'token_file'"),
        ("https://gitlab.com/a/b", {"app_id": 1}, "only GitHub"),
    ]:
        assert message in darn("check-config", config(remote, **keys), exit=2).stderr
