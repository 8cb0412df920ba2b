"""A real Nomad on loopback, with ACLs and mutual TLS: one server, and clients that each have a darn-sandboxd.

It contacts nothing else: update checks, cloud fingerprinters, Consul, Vault and every driver but raw_exec are off.
A client would make cgroups at the top of /sys/fs/cgroup, and mounts in its data folder. So each agent gets a mount
namespace without /sys/fs/cgroup, where Nomad runs tasks with no cgroups: they stay in the test's, and have no limits.
The Docker driver calls its socket even when it is off, so that is one that does not exist, and /run is hidden too.
"""

import base64
import contextlib
import http.client
import json
import os
import re
import signal
import ssl
import subprocess
from pathlib import Path

from .leaks import read
from .programs import DARND, REPOSITORY
from .services import SandboxService, free_port
from .waiting import wait_until

JOB_FILE = REPOSITORY / "config/darn-repair.nomad.hcl"
HIDE_HOST = 'umount -nRl /sys/fs/cgroup; mount -nt tmpfs none /run; exec "$@"'
CONFINED = ["unshare", "--mount", "--propagation=private", "sh", "-ec", HIDE_HOST, "-"]
FINGERPRINTERS = {
    "fingerprint.allowlist": "arch,cpu,host,memory,network,nomad,signal,storage",
    "fingerprint.denylist": "env_aws,env_gce,env_azure,env_digitalocean,consul,vault",
}


def environment(folder):
    foreign = ("NOMAD_", "CONSUL_", "VAULT_", "DOCKER_")
    ours = {name: value for name, value in os.environ.items() if not name.startswith(foreign)}
    return {**ours, "CHECKPOINT_DISABLE": "1", "TMPDIR": str(folder), "DOCKER_HOST": f"unix://{folder}/no-docker"}


def descendants(pid):
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    children = [int(child) for path in lists for child in read(path).split()]
    return children + [below for child in children for below in descendants(child)]


class Agent:
    def __init__(self, folder, role, **keys):
        folder.mkdir(exist_ok=True)
        self.folder, self.process = folder, None
        self.ports = {name: free_port() for name in ("http", "rpc", "serf")}
        config = {
            "name": folder.name,
            "data_dir": str(folder / "data"),
            "bind_addr": "127.0.0.1",
            "ports": self.ports,
            "advertise": {name: f"127.0.0.1:{port}" for name, port in self.ports.items()},
            "disable_update_check": True,
            "disable_anonymous_signature": True,
            "consul": {
                "address": f"unix://{folder}/no-consul",
                "auto_advertise": False,
                "server_auto_join": False,
                "client_auto_join": False,
            },
            "vault": {"enabled": False},
            "acl": {"enabled": True},
            "tls": {
                "http": True,
                "rpc": True,
                "verify_server_hostname": True,
                "verify_https_client": True,
                "ca_file": str(folder.parent / "nomad-agent-ca.pem"),
                "cert_file": str(folder.parent / f"global-{role}-nomad.pem"),
                "key_file": str(folder.parent / f"global-{role}-nomad-key.pem"),
            },
            **keys,
        }
        (folder / "agent.json").write_text(json.dumps(config))

    @property
    def log(self):
        return read(self.folder / "agent.log")

    def start(self):
        argv = [*CONFINED, "nomad", "agent", "-config", self.folder / "agent.json"]
        with open(self.folder / "agent.log", "ab") as log:
            env = environment(self.folder)
            self.process = subprocess.Popen(argv, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def kill(self):
        """kill -9 of the agent and of all below it, as when its machine loses power."""
        process, self.process = self.process, None
        if not process:
            return
        doomed = []
        while found := [pid for pid in [process.pid, *descendants(process.pid)] if pid not in doomed]:
            doomed += found
            send(found, signal.SIGSTOP)
        send(doomed, signal.SIGKILL)
        process.wait()


def send(pids, number):
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)


class Node(Agent):
    def __init__(self, folder, server):
        client = {
            "enabled": True,
            "servers": [f"127.0.0.1:{server.ports['rpc']}"],
            "network_interface": "lo",
            "cpu_total_compute": 8000,
            "memory_total_mb": 8192,
            "gc_disk_usage_threshold": 100,
            "meta": {"darn_state": str(folder / "state")},
            "options": {**FINGERPRINTERS, "driver.allowlist": "raw_exec"},
        }
        super().__init__(folder, "client", client=client, plugin={"raw_exec": {"config": {"enabled": True}}})
        (folder / "state").mkdir()
        self.sandboxd = SandboxService(folder)


class Nomad:
    def __init__(self, scratch):
        self.folder = scratch / "nomad"
        self.folder.mkdir()
        beats = {"min_heartbeat_ttl": "2s", "heartbeat_grace": "10s"}
        self.server = Agent(self.folder / "server", "server", server={"enabled": True, "bootstrap_expect": 1, **beats})
        self.address, self.secret, self.nodes = f"https://127.0.0.1:{self.server.ports['http']}", "", {}
        self.cli("tls", "ca", "create")
        for role in ("server", "client", "cli"):
            self.cli("tls", "cert", "create", f"-{role}")
        self.files = {
            "ca_file": self.folder / "nomad-agent-ca.pem",
            "cert_file": self.folder / "global-cli-nomad.pem",
            "key_file": self.folder / "global-cli-nomad-key.pem",
        }
        self.tls = ssl.create_default_context(cafile=self.files["ca_file"])
        self.tls.load_cert_chain(self.files["cert_file"], self.files["key_file"])

    def cli(self, *args):
        env = {**environment(self.folder), "NOMAD_ADDR": self.address, "NOMAD_TOKEN": self.secret}
        if self.secret:
            env.update(zip(("NOMAD_CACERT", "NOMAD_CLIENT_CERT", "NOMAD_CLIENT_KEY"), map(str, self.files.values())))
        result = subprocess.run(["nomad", *args], env=env, cwd=self.folder, capture_output=True, text=True, timeout=60)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout + result.stderr

    def api(self, method, path, body=None):
        connection = http.client.HTTPSConnection("127.0.0.1", self.server.ports["http"], timeout=30, context=self.tls)
        with contextlib.closing(connection):
            connection.request(method, "/v1/" + path, body and json.dumps(body), {"X-Nomad-Token": self.secret})
            reply = connection.getresponse()
            text = reply.read()
        if reply.status != 200:
            raise ConnectionError(f"{method} {path}: {reply.status} {text}")
        return json.loads(text or "null")

    def start(self):
        """Starts the server, for the first time or again."""

        def answer():
            with contextlib.suppress(OSError):
                return self.api("GET", "acl/token/self") if self.secret else self.api("POST", "acl/bootstrap")

        self.server.start()
        self.secret = wait_until(answer, "Nomad to have a leader", 60, lambda: self.server.log)["SecretID"]

    def options(self):
        """darnd's `nomad:`, with a token that has the policy from the manual and no more."""
        rules = re.search(r"(?s)```hcl\s+(namespace .*?)```", (REPOSITORY / "docs/reference/workers.md").read_text())[1]
        self.api("POST", "acl/policy/darn", {"Name": "darn", "Rules": rules})
        token = self.api("POST", "acl/token", {"Type": "client", "Policies": ["darn"]})["SecretID"]
        (self.folder / "darn.token").write_text(token + "\n")
        return {"address": self.address, "poll": "500ms", "token_file": self.folder / "darn.token", **self.files}

    def register(self, **variables):
        """Registers the job file that darn ships, and returns what Nomad said."""
        variables = {"darnd": DARND, "user": "root", "delay": "5s", **variables}
        return self.cli(
            "job", "run", "-detach", *(f"-var={name}={value}" for name, value in variables.items()), JOB_FILE
        )

    def add_nodes(self, *names):
        def ready():
            nodes = [node for node in self.api("GET", "nodes") if node["Status"] == "ready"]
            return set(names) <= {node["Name"] for node in nodes if node["Drivers"].get("raw_exec", {}).get("Healthy")}

        for name in names:
            self.nodes[name] = Node(self.folder / name, self.server)
            self.nodes[name].sandboxd.start()
            self.nodes[name].start()
        wait_until(ready, "the nodes to be ready", 60, lambda: self.nodes[names[0]].log)

    def dispatched(self):
        return [job for job in self.api("GET", "jobs") if job["ParentID"]]

    def payload(self, job):
        return json.loads(base64.b64decode(self.api("GET", f"job/{job}")["Payload"]))

    def close(self):
        with contextlib.ExitStack() as stack:
            for node in self.nodes.values():
                stack.callback(node.sandboxd.close)
            for agent in [*self.nodes.values(), self.server]:
                agent.kill()
                print(f"--- nomad {agent.folder.name} ---\n{agent.log[-2000:]}")
