"""darnd and darn-sandboxd, run in the foreground as their units run them."""

import hashlib
import hmac
import http.client
import itertools
import json
import os
import random
import select
import socket
import subprocess
import time
from collections import namedtuple
from pathlib import Path

import pytest
import yaml

from .programs import DARND, SANDBOXD, assert_no_sanitizer_report
from .waiting import wait_until

FINAL_STATES = set(
    "verified promoted unfixed flaky not-reproduced infra superseded rejected rolled-back needs-human".split()
)

Reply = namedtuple("Reply", "status json headers")


def own_ports():
    """Each pytest worker goes round a range of its own, since a port is chosen long before it is bound."""
    first = 10000 + int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:]) % 11 * 2000
    return (first + number % 2000 for number in itertools.count(random.SystemRandom().randrange(2000)))


PORTS = own_ports()


def free_port(host="127.0.0.1"):
    """From below the kernel's range for outgoing connections, so none of those takes it before it is bound."""
    for port in PORTS:
        with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as probe:
            if probe.connect_ex((host, port)) != 0:
                return port


def sign(secret, body):
    return "sha256=" + hmac.new(secret.encode(), body, hashlib.sha256).hexdigest()


def inner_pid(process):
    """Of darn-sandboxd's one child, which serves, and in whose mount namespace the pool is."""
    return int(Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text())


class Service:
    def __init__(self, scratch, *argv):
        self.scratch, self.argv = scratch, argv
        self.name = argv[0].name
        self.log_path = scratch / f"{self.name}.log"
        self.env = {}
        self.process = None

    @property
    def log(self):
        """Standard output and error of every run so far."""
        return self.log_path.read_text(errors="replace") if self.log_path.exists() else ""

    @property
    def running(self):
        return self.process is not None and self.process.poll() is None

    def start(self, timeout=60, **options):
        """Returns once the service has sent READY=1. Options go to subprocess.Popen."""
        assert not self.running
        address = f"{os.getpid()}-{self.scratch.name}-{self.name}"
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notify, open(self.log_path, "ab") as log:
            notify.bind("\0" + address)
            env = {**os.environ, **self.env, "NOTIFY_SOCKET": "@" + address}
            self.process = subprocess.Popen(
                self.argv, env=env, cwd=self.scratch, stdin=subprocess.DEVNULL, stdout=log, stderr=log, **options
            )
            deadline = time.monotonic() + timeout
            while self.running and time.monotonic() < deadline:
                if select.select([notify], [], [], 0.1)[0] and b"READY=1" in notify.recv(4096).split(b"\n"):
                    return self
        status = self.kill()
        pytest.fail(f"{self.name} did not become ready (status {status}):\n{self.log}")

    def stop(self, timeout=60):
        """SIGTERM, which must end it with status 0."""
        self.process.terminate()
        try:
            self.process.wait(timeout)
        finally:
            status = self.kill()
        assert status == 0, f"{self.name} ended with status {status}:\n{self.log}"

    def kill(self):
        """kill -9, of this one process."""
        process, self.process = self.process, None
        process.kill()
        return process.wait()

    def restart(self):
        if self.process:
            self.stop()
        return self.start()

    def close(self):
        try:
            if self.process:
                self.stop()
        finally:
            print(f"--- {self.name} ---\n{self.log}")
        assert_no_sanitizer_report(self.log)


class SandboxService(Service):
    def __init__(self, scratch):
        super().__init__(scratch, SANDBOXD, "--state", scratch / "state")


class Daemon(Service):
    """`config` is written as YAML at each start."""

    def __init__(self, scratch, darn):
        self.config_path = scratch / "darn.yaml"
        super().__init__(scratch, DARND, "--state", scratch / "state", "--config", self.config_path)
        self.darn = darn
        self.host, self.port = "127.0.0.1", free_port()
        self.secret = "secret-of-" + scratch.name
        self.secret_path = scratch / "hook.secret"
        self.secret_path.write_text(self.secret + "\n")
        self.config = {"listen": f"{self.host}:{self.port}", "projects": {}}

    def add_project(self, project, **keys):
        """Configures the project with a generic hook and these keys. A key set to None is left out."""
        keys = {"remote": project.origin, "hooks": {"generic": {"secret_file": self.secret_path}}, **keys}
        self.config["projects"][project.name] = {key: value for key, value in keys.items() if value is not None}
        return self

    def write_config(self):
        plain = json.loads(json.dumps(self.config, default=os.fspath))
        self.config_path.write_text(yaml.safe_dump(plain, sort_keys=False))
        return self.config_path

    def start(self, **options):
        self.write_config()
        return super().start(**options)

    def refusal(self):
        """Runs another darnd on the configuration as last written. It must refuse to start; returns what it said."""
        result = subprocess.run([DARND, "--config", self.config_path], capture_output=True, text=True, timeout=60)
        assert result.returncode == 3, result.stderr
        return result.stderr

    def request(self, method, path, body=None, headers=None):
        connection = http.client.HTTPConnection(self.host, self.port, timeout=30)
        try:
            connection.request(method, path, body, headers or {})
            reply = connection.getresponse()
            return Reply(reply.status, json.loads(reply.read() or "null"), reply.headers)
        finally:
            connection.close()

    def post(self, project, body, secret=None):
        """Posts bytes, or a value as JSON, to the generic hook of the project of that name, signed."""
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        headers = {"X-Darn-Signature": sign(secret or self.secret, body), "Content-Type": "application/json"}
        return self.request("POST", f"/hooks/{project}/generic", body, headers)

    def webhook(self, project, sha=None, ref="main", status="failure", log=""):
        """Reports on a commit, by default the checkout's. Returns the receipt: "result", "reason" and "incident"."""
        reply = self.post(project.name, {"ref": ref, "sha": sha or project.head, "status": status, "log": log})
        assert reply.status == 202, f"{reply}\n{self.log}"
        return reply.json

    def incidents(self):
        return self.darn.json("incidents")

    def call(self, name, **fields):
        """Over the control socket. It starts no program, so tests can poll with it."""
        with socket.socket(socket.AF_UNIX) as control:
            control.connect(str(self.scratch / "state/darnd.sock"))
            control.sendall(json.dumps({"call": name, **fields}).encode() + b"\n")
            with control.makefile("rb") as reply:
                return json.load(reply)["result"]

    def incident(self, id=None):
        """That incident, or the newest; None if there is none."""
        found = self.call("incidents", limit=1, **({"before": id + 1} if id else {}))["incidents"]
        return found[0] if found and id in (None, found[0]["id"]) else None

    def explain(self, id=None):
        incident = self.incident(id) if self.running else None
        shown = [self.darn(name, incident["id"], exit=None).stdout for name in ("show", "logs") if incident]
        return "\n".join(text[-6000:] for text in [*shown, self.log])

    def wait_for(self, state, id=None, stage=None, timeout=90):
        """Returns that incident, or the newest, once it is in the state or one of the states (and at the stage).

        With an id, ending in any other final state fails at once.
        """
        states = {state} if isinstance(state, str) else set(state)

        def reached():
            assert self.running, f"darnd has ended:\n{self.log}"
            incident = self.incident(id)
            if incident and incident["state"] in states and stage in (None, incident["stage"]):
                return incident
            if id and incident and incident["state"] in FINAL_STATES:
                pytest.fail(f"incident {id} ended {incident['state']}, not {state}\n{self.explain(id)}")

        return wait_until(reached, f"an incident to be {state}", timeout, lambda: self.explain(id))
