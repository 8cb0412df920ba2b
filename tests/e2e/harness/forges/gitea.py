"""A real Gitea for one test: unprivileged, on SQLite, offline. It is reached through a proxy that records requests."""

import base64
import contextlib
import http.client
import json
import os
import pwd
import shutil
import subprocess

from ..requirements import require
from ..services import free_port
from .base import BOT, OWNER, PERMISSIONS, Comment, Forge, Issue, Job, Pull, Status
from .gitea_runner import Runner, workflow
from .server import Response

PASSWORD = "made-up-password"
SETTINGS = """\
RUN_USER = {user}
WORK_PATH = {home}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = {url}/
LOCAL_ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 20000
[repository]
ROOT = {home}/repositories
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = bcrypt$4
[oauth2]
ENABLED = false
[webhook]
ALLOWED_HOST_LIST = loopback
DELIVER_TIMEOUT = 30
[queue]
TYPE = channel
[indexer]
ISSUE_INDEXER_TYPE = db
[cron.update_checker]
ENABLED = false
[git.config]
core.fsync = none
[log]
LEVEL = Warn
"""
EVENTS = "push status issues issue_comment pull_request workflow_run workflow_job".split()
HOP_HEADERS = {"connection", "content-length", "transfer-encoding", "expect"}
STATES = {"cancelled": "error"}


class Gitea(Forge):
    """ci() posts a status for each Job, as an outside CI does. With actions=["test", ...] the repository instead has
    a workflow with those jobs, and ci() plays the runner, so runs, logs and their webhooks are Gitea's own.

    darn's user is an admin of the repository, since Gitea tells nobody else what others may do.
    """

    kind = "gitea"

    def __init__(self, scratch, actions=(), **options):
        require("gitea")
        super().__init__(scratch, **options)
        self.home, self.port = self.folder / "home", free_port()
        self.log_path = self.folder / "gitea.log"
        self.actions, self.runner, self.process = actions, None, None
        self.labels, self.forks, self.known = {}, set(), []

    def start(self, files):
        return super().start({**files, **({".gitea/workflows/ci.yml": workflow(self.actions)} if self.actions else {})})

    def spawn(self, *args):
        env = {"PATH": "/usr/bin:/bin", "HOME": self.home, "USER": self.account.pw_name}
        env["DARN_TEST_SCRATCH"] = self.folder.parent
        ids = {"user": self.account.pw_uid, "group": self.account.pw_gid, "extra_groups": []}
        with open(self.log_path, "ab") as log:
            return subprocess.Popen(
                [shutil.which("gitea"), "--config", self.home / "app.ini", *args],
                env=env,
                cwd=self.home,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                **(ids if os.geteuid() == 0 else {}),
            )

    def is_ready(self):
        assert self.process.poll() is None, self.log_path.read_text()
        return self.forward("GET", "/api/healthz", None, {}).status == 200

    def launch(self):
        self.account = pwd.getpwnam("nobody") if os.geteuid() == 0 else pwd.getpwuid(os.geteuid())
        self.home.mkdir()
        settings = SETTINGS.format(user=self.account.pw_name, home=self.home, port=self.port, url=self.url)
        (self.home / "app.ini").write_text(settings)
        for path in (self.home, self.home / "app.ini"):
            os.chown(path, self.account.pw_uid, self.account.pw_gid)
        self.process = self.spawn("web")
        self.wait(self.is_ready, "Gitea to start", 180)

    def create(self):
        self.launch()
        user = f"--username root --password {PASSWORD} --email root@example.invalid --must-change-password=false"
        assert self.spawn("admin", "user", "create", "--admin", *user.split()).wait() == 0, self.log_path.read_text()
        self.add_account("maintainer")
        self.api("POST", "/orgs", username=OWNER)
        self.api("POST", f"/orgs/{OWNER}/repos", name=self.name, private=True, default_branch="main")
        for login, permission in {**PERMISSIONS, BOT: "admin"}.items():
            self.add_user(login, permission)
        self.runner = Runner(self) if self.actions else None

    def close(self):
        if self.process:
            self.process.kill()
            self.process.wait()
            errors = [line for line in self.log_path.read_text().splitlines() if " [E] " in line]
            print("--- gitea.log ---", *errors[-10:], sep="\n")
        super().close()

    def forward(self, method, target, body, headers):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)) as connection:
            try:
                connection.request(method, target, body, headers)
                reply = connection.getresponse()
                kept = {name: value for name, value in reply.getheaders() if name.lower() not in HOP_HEADERS}
                return Response(reply.status, reply.read(), kept)
            except (OSError, http.client.HTTPException):
                return Response(502)

    def respond(self, request):
        headers = {name: value for name, value in request.headers.items() if name.lower() not in HOP_HEADERS}
        return self.forward(request.method, request.target, request.body, headers)

    def api(self, method, path, user="maintainer", check=True, **body):
        """Calls the API as that user, with R standing for the repository. Without `check` a refusal gives None."""
        path = f"/repos/{self.repo}{path[1:]}" if path.startswith("R") else path
        basic = "Basic " + base64.b64encode(f"{user}:{PASSWORD}".encode()).decode()
        headers = {"Authorization": f"token {self.tokens[user]}" if user in self.tokens else basic}
        headers["Content-Type"] = "application/json"
        reply = self.forward(method, "/api/v1" + path, json.dumps(body) if method != "GET" else None, headers)
        assert reply.status < 300 or not check, f"{method} {path}: {reply}"
        if reply.status < 300:
            return json.loads(reply.body) if "json" in reply.headers.get("Content-Type", "") else reply.body or True

    def listing(self, path):
        items = []
        while page := self.api("GET", f"{path}&limit=50&page={len(items) // 50 + 1}"):
            items += page
            if len(page) < 50:
                break
        return items

    def add_account(self, login):
        if login not in self.tokens:
            account = {"username": login, "email": f"{login}@example.invalid", "password": PASSWORD}
            self.api("POST", "/admin/users", "root", must_change_password=False, **account)
            scopes = ["write:repository", "write:issue", "read:user"] if login == BOT else ["all"]
            self.tokens[login] = self.api("POST", f"/users/{login}/tokens", login, name="test", scopes=scopes)["sha1"]

    def add_user(self, login, permission):
        self.add_account(login)
        self.api("PUT" if permission else "DELETE", f"R/collaborators/{login}", permission=permission)

    def add_owner(self, login):
        """Only the organisation's owners may list a repository's runs."""
        (owners,) = self.api("GET", f"/orgs/{OWNER}/teams")
        self.api("PUT", f"/teams/{owners['id']}/members/{login}")

    def add_webhook(self, url, secret, content_type="json"):
        config = {"url": url, "secret": secret, "content_type": content_type}
        self.api("POST", "R/hooks", type="gitea", active=True, events=EVENTS, config=config)

    def bare(self, owner=OWNER):
        return self.home / f"repositories/{owner}/{self.name}.git"

    def upload(self, owner, branch, user):
        """Gitea finishes with a push in the background. This waits for that."""
        super().upload(owner, branch, user)
        sha, repository = self.project.head, f"/repos/{owner}/{self.name}"
        self.wait(lambda: not self.api("GET", repository, user)["empty"], "Gitea to see the first push")
        for pull in self.known:
            if self.locate(pull) == (owner, branch) and self.api("GET", f"R/pulls/{pull.number}")["state"] == "open":
                self.wait(lambda: self.git("rev-parse", f"refs/pull/{pull.number}/head") == sha, "the pull to follow")

    def create_fork(self, owner):
        if owner not in self.forks:
            self.api("POST", "R/forks", owner)
            self.forks.add(owner)

    def show_fork(self, owner, login):
        """The fork of a private repository is hidden from everyone but its owner."""
        self.api("PUT", f"/repos/{owner}/{self.name}/collaborators/{login}", owner, permission="read")

    def protect(self, branch):
        allowed = {"enable_push": True, "enable_push_whitelist": True, "push_whitelist_usernames": ["maintainer"]}
        self.api("POST", "R/branch_protections", rule_name=branch, **allowed)

    def create_pull(self, pull, editable):
        head = f"{pull.fork}:{pull.branch}" if pull.fork else pull.branch
        pull.number = self.api("POST", "R/pulls", pull.author, title=pull.title, head=head, base=pull.base)["number"]
        if pull.fork:
            self.api("PATCH", f"R/pulls/{pull.number}", pull.author, allow_maintainer_edit=editable)
        self.known.append(pull)
        return pull

    def pulls(self):
        def pull(it):
            owner, state = it["head"]["repo"]["owner"]["login"], "merged" if it["merged"] else it["state"]
            place = it["head"]["label"], it["base"]["ref"], None if owner == OWNER else owner
            return Pull(it["number"], *place, it["title"], it["body"], it["user"]["login"], state)

        return sorted(map(pull, self.listing("R/pulls?state=all")), key=lambda it: it.number)

    def close_pull(self, pull, user="maintainer"):
        self.api("PATCH", f"R/pulls/{pull.number}", user, state="closed")

    def merge_pull(self, pull, user="maintainer"):
        # It is refused while Gitea is still looking for conflicts.
        self.wait(lambda: self.api("POST", f"R/pulls/{pull.number}/merge", user, False, Do="merge"), "the merge")

    def open_issue(self, title, body="", author="reader"):
        return Issue(self.api("POST", "R/issues", author, title=title, body=body)["number"])

    def label(self, thread, name, user="maintainer", remove=False):
        if name not in self.labels:
            self.labels[name] = self.api("POST", "R/labels", name=name, color="#ededed")["id"]
        if remove:
            self.api("DELETE", f"R/issues/{thread.number}/labels/{self.labels[name]}", user)
        else:
            self.api("POST", f"R/issues/{thread.number}/labels", user, labels=[self.labels[name]])

    def comment(self, thread, body, user="maintainer"):
        return Comment(self.api("POST", f"R/issues/{thread.number}/comments", user, body=body)["id"], user, body)

    def delete_comment(self, comment):
        self.api("DELETE", f"R/issues/comments/{comment.id}")

    def comments(self, thread, author=None):
        found = self.api("GET", f"R/issues/{thread.number}/comments")
        found = [Comment(it["id"], it["user"]["login"], it["body"]) for it in found]
        return [it for it in found if author in (None, it.author)]

    def render(self, text):
        """The HTML that Gitea shows for a comment."""
        return self.api("POST", "/markdown", Text=text, Mode="comment", Context=f"{self.url}/{self.repo}").decode()

    def set_status(self, sha, state, name="ci", description=""):
        url = "https://ci.example.invalid/1"
        self.api("POST", f"R/statuses/{sha}", state=state, context=name, description=description, target_url=url)

    def statuses(self, sha, name=None):
        found = sorted(self.listing(f"R/statuses/{sha}?sort=oldest"), key=lambda it: it["id"])
        return [
            Status(it["context"], it["status"], it["description"], it["target_url"], (it["creator"] or {}).get("login"))
            for it in found
            if name in (None, it["context"])
        ]

    def ci(self, target, *jobs):
        sha = self.head(target)
        if not self.runner:
            return self.rerun(sha, *jobs)
        self.runner.run(sha, jobs or [Job()])

    def rerun(self, run, *jobs):
        assert run, "Gitea's API cannot run a workflow again"
        for job in jobs or [Job()]:
            self.set_status(run, STATES.get(job.conclusion, job.conclusion), job.name, job.conclusion)
        return run
