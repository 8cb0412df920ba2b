"""What every test forge offers. A `target` is a Pull or the name of a branch; a `thread` is a Pull or an Issue."""

import abc
import itertools
from collections import namedtuple
from dataclasses import dataclass, field

from ..project import Project, git
from ..waiting import wait_until
from .server import Fault, Server, make_authority

BOT = "darn-bot"
OWNER = "acme"
# The users that every forge starts with. The stranger is no member.
PERMISSIONS = {"maintainer": "admin", "writer": "write", "reader": "read", "stranger": None, BOT: "write"}

Comment = namedtuple("Comment", "id author body")
Status = namedtuple("Status", "name state description url author")  # The state is in GitHub's words.


@dataclass
class Job:
    name: str = "test"
    # Or success, cancelled, skipped, pending; on the mocks also timed_out, billing, and runner (it was lost).
    conclusion: str = "failure"
    log: str = "The check failed."  # Text or bytes, to which the forge adds its noise. None: it has expired.
    os: str = "linux"  # Or windows, macos.
    optional: bool = False  # GitLab's allow_failure.
    id: int = None


@dataclass
class Issue:
    number: int


@dataclass
class Pull:
    number: int
    branch: str
    base: str
    fork: str = None  # The login of its owner.
    title: str = field(default="", compare=False)
    body: str = field(default="", compare=False)
    author: str = field(default="", compare=False)
    state: str = field(default="open", compare=False)  # Or closed, merged. pulls() gives the current one.


class Forge(abc.ABC):
    """`url` is the site, `remote` the repository, `token` darn's own, and `project` the maintainer's checkout."""

    kind = None
    git_user = "x-access-token"

    def __init__(self, scratch, name="shop", tls=False):
        self.name, self.repo = name, f"{OWNER}/{name}"
        self.folder = scratch / f"{self.kind}-{name}"
        self.folder.mkdir()
        self.ca_file = make_authority(self.folder) if tls else None
        self.server = Server(self.respond, self.folder if tls else None, self.flush)
        self.url = self.server.url
        self.remote = f"{self.url}/{self.repo}.git"
        self.token_file = self.folder / "token"
        self.tokens = {}
        self.project = Project(name, self.folder / "checkout", self.remote)
        self.serial = itertools.count(1)
        self.daemon = None

    def start(self, files):
        self.create()
        self.token_file.touch(0o600)
        self.token_file.write_text(self.token + "\n")
        git(self.folder, "init", "-q", "--template=", self.project.path)
        with open(self.project.path / ".git/config", "a") as config:
            config.write(f'[remote "origin"]\nurl = {self.git_url(OWNER, "maintainer")}\n')
            config.write("fetch = +refs/heads/*:refs/remotes/origin/*\n[http]\nextraHeader = X-Test: 1\nproxy =\n")
            config.write(f"sslCAInfo = {self.ca_file}\n" if self.ca_file else "")
        self.project.commit(files, "Start")
        self.upload(OWNER, "main", "maintainer")
        return self

    def close(self):
        print(f"--- {self.kind} ---", *(f"{r.status} {r.method} {r.target}" for r in self.requests()[-60:]), sep="\n")
        self.server.close()

    # darn's side

    @property
    def token(self):
        return self.tokens[BOT]

    def config(self, **keys):
        """A project's "remote" and "forge". The keys go into "forge"; one set to None is left out."""
        keys = {"type": self.kind, "url": self.url, **self.credentials(), "ca_file": self.ca_file, **keys}
        return {"remote": self.remote, "forge": {key: value for key, value in keys.items() if value is not None}}

    def credentials(self):
        return {"token_file": self.token_file}

    def attach(self, daemon, webhook=True, forge=None, **keys):
        """Adds the project, with these keys, to the daemon, and returns that. `forge` is config()'s keys."""
        self.daemon = daemon
        hooks = {self.kind: {"secret_file": daemon.secret_path}} if webhook else None
        if webhook:
            self.add_webhook(f"http://{daemon.host}:{daemon.port}/hooks/{self.name}/{self.kind}", daemon.secret)
        return daemon.add_project(self.project, **{**self.config(**(forge or {})), "hooks": hooks, **keys})

    def requests(self, pattern=""):
        """The Requests, other than the test's own, whose "METHOD /path?query" holds the regular expression."""
        return [r for r in self.server.requests if not r.headers.get("X-Test") and r.matches(pattern)]

    def fault(self, pattern, action, stored=False, times=1):
        """Answers matching requests with a status, a Response, "drop" (the connection) or "hang" (until released).

        With `stored`, the request takes effect first. The result has wait(), for the first match, and release().
        """
        self.server.faults.append(Fault(pattern, action, stored, times))
        return self.server.faults[-1]

    def wait(self, condition, what, timeout=90):
        return wait_until(condition, what, timeout, self.daemon and self.daemon.explain)

    def wait_for_poll(self):
        """Waits for the last request of darn's first poll, which would otherwise see what a test holds back."""
        self.wait(lambda: any(it.status for it in self.requests(r"^GET .*/issues\?.*labels=")), "the first poll")

    def wait_for_comment(self, thread, text="", timeout=90):
        """Returns darn's Comment once it holds the text."""
        found = self.wait(
            lambda: [c for c in self.comments(thread, self.bot) if text in c.body], f"a comment with {text!r}", timeout
        )
        return found[0]

    bot = BOT  # The login that darn's comments have.

    # Git

    def git_url(self, owner, user):
        return f"{self.url.replace('//', f'//{self.git_user}:{self.tokens[user]}@')}/{owner}/{self.name}.git"

    def locate(self, target):
        return (OWNER, target) if isinstance(target, str) else (target.fork or OWNER, target.branch)

    def git(self, *args, owner=OWNER, **options):
        """Runs git in the forge's own copy of the repository, to read it."""
        return git(self.folder, "--git-dir", self.bare(owner), *args, **options)

    def head(self, target="main"):
        """None if there is no such branch."""
        owner, branch = self.locate(target)
        return self.git("rev-parse", "-q", "--verify", f"refs/heads/{branch}", owner=owner, check=False) or None

    def read(self, target, path):
        """Without its final line end."""
        owner, branch = self.locate(target)
        return self.git("show", f"refs/heads/{branch}:{path}", owner=owner)

    def push(self, files, target="main", message="Change", start=None, user=None):
        """Commits on the branch's tip, or on `start` (a target; a forced push), or else on main. Returns the commit."""
        owner, branch = self.locate(target)
        source = self.locate(start or (target if self.head(target) else "main"))
        tip = self.head(start or target) or self.head()
        if tip != self.project.head:
            self.project.git("fetch", "-q", self.git_url(source[0], self.pusher(source[0])), source[1])
            self.project.git("reset", "-q", "--hard", tip)
        sha = self.project.commit(files, message)
        self.upload(owner, branch, user or self.pusher(owner))
        return sha

    def pusher(self, owner):
        return "maintainer" if owner == OWNER else owner

    def upload(self, owner, branch, user):
        self.project.git("push", "-q", "--force", self.git_url(owner, user), f"HEAD:refs/heads/{branch}")
        self.flush()

    def open_pull(self, files, branch=None, base="main", fork=False, author=None, editable=True, title="A change"):
        """A fork is its author's, by default the reader's. `editable` lets maintainers push to it."""
        author = author or ("reader" if fork else "writer")
        pull = Pull(0, branch or f"change-{next(self.serial)}", base, author if fork else None, title, "", author)
        if fork:
            self.create_fork(author)
        self.push(files, pull, title, start=base, user=author)
        return self.create_pull(pull, editable)

    def flush(self):
        """Sends the webhooks that are due. Gitea sends its own, a little later."""

    # What each forge does in its own way

    @abc.abstractmethod
    def add_user(self, login, permission):
        """Or changes one. The permission is "admin", "write", "read" or None."""

    @abc.abstractmethod
    def protect(self, branch):
        """From now on only the maintainer may push to it."""

    @abc.abstractmethod
    def pulls(self):
        """Every Pull as it is now, oldest first."""

    @abc.abstractmethod
    def close_pull(self, pull, user="maintainer"):
        pass

    @abc.abstractmethod
    def merge_pull(self, pull, user="maintainer"):
        pass

    @abc.abstractmethod
    def open_issue(self, title, body="", author="reader"):
        """Returns an Issue."""

    @abc.abstractmethod
    def label(self, thread, name, user="maintainer"):
        pass

    @abc.abstractmethod
    def comment(self, thread, body, user="maintainer"):
        """Returns the Comment."""

    @abc.abstractmethod
    def delete_comment(self, comment):
        pass

    @abc.abstractmethod
    def comments(self, thread, author=None):
        """Comments, oldest first."""

    @abc.abstractmethod
    def set_status(self, sha, state, name="ci", description=""):
        """As a CI outside the forge does."""

    @abc.abstractmethod
    def statuses(self, sha, name=None):
        """Every Status set on the commit, oldest first."""

    @abc.abstractmethod
    def ci(self, target, *jobs):
        """Reports a CI run on the target's tip, by default with one failed Job, and returns it for rerun()."""

    @abc.abstractmethod
    def rerun(self, run, *jobs):
        """Another attempt, in which these Jobs replace those of the same name."""
