"""What the GitHub and GitLab mocks share: their state, git over HTTP, routing, paging and webhook delivery."""

import contextlib
import http.client
import itertools
import json
import re
import threading
import time
import uuid
from dataclasses import dataclass, field, replace
from datetime import datetime, timezone
from types import SimpleNamespace as Record
from urllib.parse import unquote, urlencode, urlsplit

from ..project import git
from . import githttp
from .base import OWNER, PERMISSIONS, Comment, Forge, Issue, Job, Pull, Status
from .server import Response, Server

ZEROS = "0" * 40


@dataclass
class Delivery:
    event: str
    payload: dict
    id: str = field(default_factory=lambda: str(uuid.uuid4()))
    status: int = None  # Of the last reply; None if there was none.
    reply: dict = None


def route(pattern):
    """Marks a method as the handler of "METHOD /path". It gets the request and the pattern's groups, decoded."""

    def mark(function):
        function.routes = [*getattr(function, "routes", []), pattern]
        return function

    return mark


def stamp(seconds, form="%Y-%m-%dT%H:%M:%SZ"):
    return seconds and datetime.fromtimestamp(seconds, timezone.utc).strftime(form)


def parse_time(text):
    return datetime.fromisoformat(text).timestamp()


class MockForge(Forge):
    """Beyond Forge:

    `deliveries`  every webhook so far. The test's own actions return once theirs are answered.
    `on_push`     if set, is called with the Pull or branch that darn pushed to, as in `lambda it: forge.ci(it)`.
    `page_limit`  lowers the size of a page, to test paging with few items.
    `storage`     the second origin, to which logs redirect. It refuses requests that carry credentials.
    """

    default_page = None
    refusal = None

    def __init__(self, scratch, **options):
        super().__init__(scratch, **options)
        self.lock, self.sending = threading.RLock(), threading.RLock()
        self.ids = itertools.count(14_030_131_450)
        self.users, self.repositories, self.tips = {}, {}, {}
        self.threads, self.notes, self.runs, self.commit_statuses = [], [], [], []
        self.protected = set()
        self.hook = self.holding = self.on_push = None
        self.deliveries, self.due, self.pushed = [], [], []
        self.page_limit, self.limited_until = 100, 0
        self.blobs = {}
        self.storage = Server(self.serve_blob, self.folder if self.ca_file else None)
        methods = [getattr(type(self), name) for name in dir(type(self))]
        self.routes = [(pattern, method) for method in methods for pattern in getattr(method, "routes", [])]

    def create(self):
        for login, permission in {**PERMISSIONS, OWNER: None}.items():
            self.add_user(login, permission)
        self.create_fork(OWNER)

    def close(self):
        self.hook = None
        with contextlib.closing(self.storage):
            super().close()

    @contextlib.contextmanager
    def acting(self):
        with self.lock:
            yield
        self.flush()

    # Webhooks

    def add_webhook(self, url, secret):
        self.hook = Record(url=urlsplit(url), secret=secret)

    def emit(self, event, payload):
        (self.due if self.holding is None else self.holding).append(Delivery(event, payload))

    @contextlib.contextmanager
    def held(self):
        """Gives a list that takes the webhooks of the block instead. Lose them, or deliver() them in any order."""
        self.holding = []
        try:
            yield self.holding
        finally:
            self.holding = None

    def flush(self):
        with self.sending:
            while self.due:
                self.deliver(self.due.pop(0))
            while self.pushed and self.on_push:
                self.on_push(self.pushed.pop(0))

    def deliver(self, *deliveries):
        """Sends each once, or once more under the same id. Nothing is retried."""
        for delivery in deliveries if (hook := self.hook) else ():
            body = json.dumps(delivery.payload, ensure_ascii=False, separators=(",", ":")).encode()
            headers = {"Content-Type": "application/json", **self.hook_headers(delivery, body, hook.secret)}
            connection = http.client.HTTPConnection(hook.url.netloc, timeout=30)
            with contextlib.closing(connection), contextlib.suppress(OSError, http.client.HTTPException):
                connection.request("POST", hook.url.path, body, headers)
                reply = connection.getresponse()
                delivery.status, delivery.reply = reply.status, json.loads(reply.read() or "null")
            self.deliveries.append(delivery)

    # HTTP

    def respond(self, request):
        with self.lock:
            if match := re.fullmatch(rf"/(.+)/{re.escape(self.name)}\.git/(.+)", request.path):
                return self.serve_git(request, *match.groups())
            return self.serve_api(request)

    def dispatch(self, request, path):
        for pattern, method in self.routes:
            if match := re.fullmatch(pattern, f"{request.method} {path}"):
                result = method(self, request, *(group and unquote(group) for group in match.groups()))
                return result if isinstance(result, Response) else Response(200, result)
        raise self.not_found()

    def one(self, items):
        for item in items:
            return item
        raise self.not_found()

    def paginate(self, request, items, shape=lambda item: item):
        """Returns the page's items, its number, its size and the Link header."""
        size = min(int(request.get("per_page", self.default_page)), self.page_limit)
        page, last = int(request.get("page", 1)), max(1, -(-len(items) // size))
        pages = {"prev": page - 1, "next": page + 1, "first": 1, "last": last}
        links = [
            f'<{self.url}{request.path}?{urlencode({**request.query, "page": number}, doseq=True)}>; rel="{name}"'
            for name, number in pages.items()
            if 1 <= number <= last and number != page
        ]
        return [shape(item) for item in items[(page - 1) * size : page * size]], page, size, ", ".join(links)

    def rate_limit(self, seconds):
        """Refuses every API call for that long, with the forge's status and headers."""
        self.limited_until = time.time() + seconds

    def redirect_to_blob(self, data):
        target = f"/logs/{uuid.uuid4()}?sig=a%2Fb%3D&se=60"
        self.blobs[target] = (data, time.time() + 60)
        return Response(302, b"", {"Location": self.storage.url + target})

    def serve_blob(self, request):
        data, expiry = self.blobs.get(request.target, (None, 0))
        if any(name in request.headers for name in ("Authorization", "PRIVATE-TOKEN")) or time.time() > expiry:
            return Response(403, b"<Error><Code>AuthenticationFailed</Code></Error>")
        return Response(200, data, {"Content-Type": "text/plain"})

    # Users and git

    def add_user(self, login, permission):
        user = self.users.setdefault(login, Record(id=next(self.ids), login=login))
        user.permission = permission
        self.tokens.setdefault(login, self.token_prefix + uuid.uuid4().hex + "0000")

    def user_of(self, token):
        return next((login for login, known in self.tokens.items() if known == token), None)

    def can_write(self, login):
        return self.users[login].permission in ("admin", "write")

    def bare(self, owner=OWNER):
        return self.folder / f"{owner}.git"

    def create_fork(self, owner):
        if owner not in self.repositories:
            githttp.create(self.bare(owner))
            self.repositories[owner], self.tips[owner] = next(self.ids), {}

    def protect(self, branch):
        self.protected.add(branch)

    def writable_refs(self, owner, login):
        if login == owner or (owner == OWNER and self.can_write(login)):
            return ["*"]
        pulls = [it for it in self.open_pulls() if it.fork == owner and it.editable and self.can_write(login)]
        return [f"refs/heads/{pull.branch}" for pull in pulls]

    def serve_git(self, request, owner, rest):
        request.user = self.user_of(githttp.credentials(request)[1])
        if not request.user:
            return Response(401, b"Invalid username or token.\n", {"WWW-Authenticate": 'Basic realm="git"'})
        if owner not in self.repositories or not (self.users[request.user].permission or request.user == owner):
            return Response(404, b"Repository not found.\n")
        writable = self.writable_refs(owner, request.user)
        if "git-receive-pack" in request.target and not writable:
            return Response(403, b"Write access to repository not granted.\n", {"Content-Type": "text/plain"})
        guarded = owner == OWNER and request.user != "maintainer"
        protected = [f"refs/heads/{branch}" for branch in self.protected if guarded]
        response = githttp.serve(self.bare(owner), rest, request, writable, protected, self.refusal)
        if rest == "git-receive-pack":
            self.notice_push(owner, request.user)
        return response

    def upload(self, owner, branch, user):
        with self.acting():
            self.project.git(
                "push",
                "-q",
                "--force",
                "--receive-pack=WRITABLE=* git receive-pack",
                self.bare(owner),
                f"HEAD:refs/heads/{branch}",
            )
            self.notice_push(owner, user)

    def notice_push(self, owner, user):
        old, new = self.tips[owner], githttp.branches(self.bare(owner))
        self.tips[owner] = new
        for branch in [name for name in {**old, **new} if old.get(name) != new.get(name)]:
            if owner == OWNER:
                self.emit_push(branch, old.get(branch, ZEROS), new.get(branch, ZEROS), user)
            pulls = [it for it in self.open_pulls() if (it.fork or OWNER, it.branch) == (owner, branch)]
            for pull in pulls:
                if branch in new:
                    before = pull.sha
                    self.update_refs(pull)
                    self.change(pull, "synchronize", user, before=before)
                else:
                    self.end_pull(pull, "closed", user)
            for pull in self.open_pulls():
                if owner == OWNER and pull.base == branch and branch in new:
                    self.update_merge(pull)
            if user == self.bot and branch in new and self.on_push:
                self.pushed.append(self.handle(pulls[0]) if pulls else branch)

    def has_commit(self, sha):
        return self.git("cat-file", "-t", sha, check=False) == "commit"

    def update_refs(self, pull):
        pull.sha, pull.base_sha = self.tips[pull.fork or OWNER][pull.branch], self.tips[OWNER][pull.base]
        pull.updated = time.time()
        source, ref = self.bare(pull.fork or OWNER), f"{self.pull_refs}/{pull.number}/head"
        self.git(*(["fetch", "-q", source, f"+{pull.sha}:{ref}"] if pull.fork else ["update-ref", ref, pull.sha]))
        self.update_merge(pull)

    def update_merge(self, pull):
        """A pull that conflicts has no trial merge."""
        base, ref = self.tips[OWNER][pull.base], f"{self.pull_refs}/{pull.number}/merge"
        tree, *conflicts = self.git("merge-tree", "--write-tree", base, pull.sha, check=False).splitlines()
        message = f"Merge {pull.sha} into {base}"
        pull.merge = None if conflicts else self.git("commit-tree", tree, "-p", base, "-p", pull.sha, "-m", message)
        self.git("update-ref", *([ref, pull.merge] if pull.merge else ["-d", ref]))

    def commit_of(self, sha):
        shown = self.git("show", "-s", "--format=%H%n%T%n%P%n%an%n%ae%n%aI%n%B", sha).split("\n", 6)
        id, tree, parents, name, email, date, message = shown
        author = {"name": name, "email": email}
        return Record(id=id, tree=tree, parents=parents.split(), author=author, date=date, message=message)

    # Pulls, issues and comments

    def new_thread(self, is_pull, title, body, author, **more):
        now = time.time()
        thread = Record(id=next(self.ids), number=self.next_number(is_pull), is_pull=is_pull, state="open", **more)
        vars(thread).update(title=title, body=body, author=author, labels=[], events=[], created=now, updated=now)
        self.threads.append(thread)
        return thread

    def thread(self, number, is_pull=None):
        return self.one(it for it in self.threads if it.number == int(number) and is_pull in (None, it.is_pull))

    def record(self, thread):
        return self.thread(thread.number, isinstance(thread, Pull))

    def handle(self, it):
        return Pull(it.number, it.branch, it.base, it.fork, it.title, it.body, it.author, it.state)

    def open_pulls(self):
        return [it for it in self.threads if it.is_pull and it.state == "open"]

    def pulls(self):
        return [self.handle(it) for it in self.threads if it.is_pull]

    def add_pull(self, pull, editable=False, draft=False):
        place = {"branch": pull.branch, "base": pull.base, "fork": pull.fork}
        added = self.new_thread(True, pull.title, pull.body, pull.author, editable=editable, draft=draft, **place)
        self.update_refs(added)
        self.change(added, "opened", pull.author)
        return added

    def create_pull(self, pull, editable):
        with self.acting():
            return self.handle(self.add_pull(pull, editable and bool(pull.fork)))

    def end_pull(self, pull, state, user):
        pull.state, pull.updated = state, time.time()
        self.change(pull, state, user)

    def close_pull(self, pull, user="maintainer"):
        with self.acting():
            self.end_pull(self.record(pull), "closed", user)

    def merge_pull(self, pull, user="maintainer"):
        with self.acting():
            pull = self.record(pull)
            git(self.bare(), "update-ref", f"refs/heads/{pull.base}", pull.merge)
            self.end_pull(pull, "merged", user)
            self.notice_push(OWNER, user)

    def open_issue(self, title, body="", author="reader"):
        with self.acting():
            issue = self.new_thread(False, title, body, author)
            self.change(issue, "opened", author)
            return Issue(issue.number)

    def label(self, thread, name, user="maintainer", remove=False):
        with self.acting():
            thread, action = self.record(thread), "unlabeled" if remove else "labeled"
            before, thread.updated = thread.labels, time.time()
            thread.labels = [it for it in before if it != name] + ([] if remove else [name])
            thread.events.append(Record(id=next(self.ids), action=action, label=name, user=user, time=thread.updated))
            self.change(thread, action, user, label=name, before=before)

    def add_note(self, thread, body, user, system=False):
        now = thread.updated = time.time()
        note = Record(id=next(self.ids), thread=thread, body=body, author=user, system=system, created=now, updated=now)
        self.notes.append(note)
        if not system:
            self.emit_note(note, "created")
        return note

    def edit_note(self, note, body):
        note.body = body
        note.updated = note.thread.updated = time.time()
        self.emit_note(note, "edited")
        return note

    def comment(self, thread, body, user="maintainer"):
        with self.acting():
            return Comment(self.add_note(self.record(thread), body, user).id, user, body)

    def delete_comment(self, comment):
        with self.acting():
            self.notes = [note for note in self.notes if note.id != comment.id]

    def comments(self, thread, author=None):
        notes = [note for note in self.notes if note.thread is self.record(thread) and not note.system]
        return [Comment(note.id, note.author, note.body) for note in notes if author in (None, note.author)]

    # CI

    def add_status(self, sha, status):
        added = Record(id=next(self.ids), sha=sha, time=time.time(), **status._asdict())
        self.commit_statuses.append(added)
        self.emit_status(added)
        return added

    def set_status(self, sha, state, name="ci", description=""):
        with self.acting():
            self.add_status(sha, Status(name, state, description, "https://ci.example.invalid/1", "maintainer"))

    def statuses(self, sha, name=None):
        found = [it for it in self.commit_statuses if it.sha == sha and name in (None, it.name)]
        return [Status(it.name, it.state, it.description, it.url, it.author) for it in found]

    def ci(self, target, *jobs, merge=None, event=None, workflow="CI", parent=None):
        """`merge` tests a pull's trial merge instead of its head, which is the default on GitHub alone.

        `event` is what started the run, in the forge's words. On GitLab, `parent` makes it a child of that run.
        """
        with self.acting():
            pull = None if isinstance(target, str) else self.record(target)
            run = Record(id=next(self.ids), pull=pull, workflow=workflow, parent=parent, attempts=[], times=[])
            run.branch = pull.branch if pull else target
            run.sha = pull.sha if pull else self.tips[OWNER][target]
            run.actor = pull.author if pull else "maintainer"
            run.base_sha = pull and self.tips[OWNER][pull.base]
            self.prepare_run(run, merge, event)
            self.runs.append(run)
            self.add_attempt(run, jobs or [Job()])
            return run

    def rerun(self, run, *jobs):
        with self.acting():
            self.add_attempt(run, jobs or [Job()])
            return run

    def add_attempt(self, run, jobs):
        kept = [job for job in run.attempts[-1] if job.name not in {it.name for it in jobs}] if run.attempts else []
        new = [replace(job, id=next(self.ids)) for job in jobs]
        run.attempts.append(self.carry_over(kept) + new)
        run.times.append(time.time())
        self.emit_run(run, new)

    def find_job(self, id):
        """The run, the number of the attempt, and the Job."""
        attempts = [(run, number, jobs) for run in self.runs for number, jobs in enumerate(run.attempts, 1)]
        return self.one((run, number, job) for run, number, jobs in attempts for job in jobs if job.id == int(id))


def log_lines(job):
    return (job.log if isinstance(job.log, bytes) else job.log.encode()).splitlines()
