"""Workers that a test runs in place of a Nomad client: the real one, and one that says whatever the test likes."""

import functools
import json
import secrets
import subprocess

from .api import Api
from .programs import DARND
from .shop import fixer


class Latch:
    """A fixer that waits in its sandbox until the test lets it go on."""

    def __init__(self, scratch):
        self.folder = scratch / "latch"
        self.folder.mkdir()
        self.command = f"until ls {self.folder} | grep -q open; do sleep 0.1; done"
        mend = fixer("mend", 11)
        run = f"echo at the latch; {self.command}; {mend['run']}"
        self.keys = {"expose": [self.folder], "fixers": [{**mend, "run": run}]}

    def wait(self, shop, id):
        log = shop.scratch / f"state/logs/{id}.log"
        shop.until(lambda: log.exists() and "at the latch\n" in log.read_text(), "the fixer to start", id)

    def open(self):
        (self.folder / "open").touch()


def job_of(shop, id, besides=()):
    """Waits until the incident has a job in Nomad."""

    def found():
        job = (shop.daemon.call("show", id=id)["worker"] or {}).get("job")
        return job not in besides and job

    return shop.until(found, "a dispatch", id)


def worker_start(shop, payload, *options):
    path = shop.scratch / f"payload-{payload['assignment']}.json"
    path.write_text(json.dumps(payload))
    argv = [DARND, "--worker", path, "--state", shop.scratch / "node", *options]
    return subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def worker_end(process, status=0):
    output, _ = process.communicate(timeout=90)
    assert process.returncode == status, output
    return output


@functools.cache
def version():
    return subprocess.check_output([DARND, "--version"], text=True).split()[1]


class Puppet:
    def __init__(self, shop, payload):
        self.shop, self.assignment = shop, payload["assignment"]
        self.api = Api(shop.daemon, payload["token"])
        self.api.headers["Darn-Claim"] = secrets.token_hex(16)
        self.version = version()

    def call(self, verb, body=None, status=200):
        method = "GET" if body is None else "POST"
        return self.api.request(method, f"/worker/{self.assignment}/{verb}", body, status).json

    def claim(self):
        body = {"version": self.version, "node": "puppet"}
        self.shop.until(lambda: self.call("claim", body)["ready"], "the brief")
        return self

    def deliver(self, report):
        data = report if isinstance(report, bytes) else json.dumps(report).encode()
        self.call("report/0", data)
        self.call("deliver", {"size": len(data)})

    def assert_refused(self, status):
        calls = {"claim": {"version": self.version}, "brief/0": None, "pack/0": None, "report/0": b"{}"}
        for verb, body in {**calls, "events": {"from": 0, "events": []}, "deliver": {"size": 2}}.items():
            self.call(verb, body, status)
