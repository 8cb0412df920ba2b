"""A small shop whose check fails, with a checkout and a staging folder to promote fixes to."""

import datetime
import os
import signal

from .tree import snapshot
from .waiting import wait_until

LINES = "".join(f"line {number}\n" for number in range(10))
GOOD, BROKEN = "price=10\n" + LINES, "price=broken\n" + LINES
CHECK = "grep -q '^price=[0-9]' shop.conf"


def fixer(name, price, also=""):
    return {"name": name, "run": f"sed -i 's/^price=.*/price={price}/' shop.conf{also and '; ' + also}"}


class Shop:
    def __init__(self, daemon, project):
        self.daemon, self.darn, self.scratch = daemon, daemon.darn, daemon.scratch
        self.upstream = project
        self.broken = project.push({"shop.conf": BROKEN}, "Break the price")
        self.dev = project.clone("dév checkout")
        self.staging = self.live_folder("staging")
        self.stages = {
            "dev": {"type": "worktree", "path": self.dev.path, "approve": False},
            "staging": {"type": "release", "path": self.staging, "health": CHECK, "approve": False},
        }

    def live_folder(self, name):
        path = self.scratch / name
        (path / "releases/first").mkdir(parents=True)
        (path / "releases/first/shop.conf").write_text(GOOD)
        (path / "current").symlink_to("releases/first")
        return path

    def add_production(self, **keys):
        self.production = self.live_folder("production")
        self.stages["production"] = {"type": "release", "path": self.production, "health": CHECK, **keys}

    def start(self, *pipeline, fixers=None, **keys):
        keys.setdefault("pipelines", {"branch": ["sandbox", "verify", *pipeline]})
        keys.setdefault("check", CHECK)
        self.daemon.add_project(self.upstream, fixers=fixers or [fixer("mend", 11)], stages=self.stages, **keys)
        self.daemon.start()

    def report(self, sha=None, **keys):
        return self.daemon.webhook(self.upstream, sha, **keys)["incident"]

    def reach(self, state, id, stage=None):
        return self.daemon.wait_for(state, id, stage)

    def wait_for_reason(self, id, text):
        self.until(lambda: text in self.daemon.incident(id)["reason"], f"the reason '{text}'", id)

    def show(self, id):
        return self.darn.json("show", id)

    def events(self, id, text):
        """How many lines of the incident's history hold the text."""
        return sum(text in event["text"] for event in self.show(id)["events"])

    def reload(self, write=True):
        """Sends SIGHUP, and returns the daemon's answer."""
        seen = len(self.daemon.log)
        if write:
            self.daemon.write_config()
        self.daemon.process.send_signal(signal.SIGHUP)

        def answer():
            return [line for line in self.daemon.log[seen:].splitlines() if "reloaded" in line or "keeping" in line]

        return self.until(answer, "the reload")[0]

    def set_clock(self, seconds_before_three):
        """Gives the daemon a time zone in which 03:00 is that far away, and returns the date there."""
        now = datetime.datetime.now(datetime.timezone.utc)
        behind = (now.hour * 3600 + now.minute * 60 + now.second + seconds_before_three - 3 * 3600) % 86400
        self.daemon.env["TZ"] = f"TEST{behind // 3600}:{behind // 60 % 60}:{behind % 60}"
        return (now - datetime.timedelta(seconds=behind)).date()

    def until(self, condition, what, id=None):
        return wait_until(condition, what, 90, lambda: self.daemon.explain(id))

    def live(self, name="shop.conf", folder=None):
        return ((folder or self.staging) / "current" / name).read_text()

    def targets(self):
        """Every byte of the checkout, its .git included, and of the staging folder."""
        return snapshot(self.dev.path), snapshot(self.staging)


class Barrier:
    """A host command that stops whoever runs it first, until the test lets it go on."""

    def __init__(self, scratch, name="barrier"):
        self.armed, self.pipe = scratch / f"{name}.armed", scratch / f"{name}.pipe"
        self.armed.touch()
        os.mkfifo(self.pipe)
        self.command = f"if rm {self.armed} 2>/dev/null; then cat {self.pipe}; fi"

    def wait(self):
        wait_until(lambda: not self.armed.exists(), "the command to reach the barrier", 90)

    def release(self):
        self.pipe.write_text("")
