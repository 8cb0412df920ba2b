"""darn-sandboxd holds a bound user to the profile, whatever program that user runs."""

import json
import os
import pwd
import shutil
import socket
import struct
import subprocess
from pathlib import Path

import pytest

from harness import DARN, needs, needs_root, wait_until
from harness.programs import DARND
from harness.services import SandboxService

pytestmark = needs_root

DARN_GROUP = 54321
NOBODY = pwd.getpwnam("nobody").pw_uid
BURN = "while read used _ </proc/$$/schedstat && [ $used -lt {} ]; do :; done"


class Host:
    """Both services as they are installed, and an agent that runs as nobody, in the group darn."""

    def __init__(self, shop, darn, scratch):
        self.shop, self.darn, self.state = shop, darn, scratch / "state"
        (scratch / "group").write_text(f"{Path('/etc/group').read_text()}\n".replace("\ndarn:", "\nold-darn:"))
        with open(scratch / "group", "a") as groups:
            print(f"darn:x:{DARN_GROUP}:", file=groups)
        self.service = SandboxService(scratch)
        script = 'mount --bind group /etc/group; exec "$@"'
        self.service.argv = ("unshare", "--mount", "sh", "-ec", script, "sh", *self.service.argv)
        os.chown(self.state, 0, DARN_GROUP)
        self.state.chmod(0o1770)
        self.home = scratch / "agent"
        (self.home / "project").mkdir(parents=True)
        (self.home / "project/notes").write_text("notes\n")
        self.program = shutil.copy(DARN, self.home)
        shutil.copy(DARND, self.home)
        subprocess.run(["chown", "-R", "nobody", self.home], check=True)

    def start(self, **keys):
        self.profile = {"access": "write", "projects": ["shop"], "bound": ["nobody"], **keys}
        self.shop.daemon.config["profiles"] = {"helper": self.profile}
        self.service.start()
        self.shop.start(network=["npm"], limits={"memory": "1G"})
        (self.state / "darnd.sock").chmod(0o666)
        return self

    def change(self, **keys):
        self.profile.update(keys)
        assert "reloaded" in self.shop.reload()

    def options(self):
        env = {"HOME": str(self.home), "PATH": "/usr/bin:/bin"}
        return {"executable": self.program, "user": NOBODY, "group": DARN_GROUP, "extra_groups": [], "env": env}

    def __call__(self, *args, **options):
        return self.darn(*args, cwd=self.home / "project", **self.options(), **options)

    def json(self, *args, **options):
        return json.loads(self("--json", *args, **options).stdout)

    def shell(self, name, script, **options):
        return self("sandbox", "exec", name, "--", "sh", "-ec", script, **options)

    def refused(self, *args):
        result = self(*args, exit=None)
        assert result.returncode != 0
        return result.stderr

    def ask(self, **request):
        """One request on the service's socket, as the agent. Returns the reply and its descriptors."""
        with socket.socket(socket.AF_UNIX) as wire:
            os.setegid(DARN_GROUP)
            os.seteuid(NOBODY)
            try:
                wire.connect(str(self.state / "sandboxd.sock"))
            finally:
                os.seteuid(0)
                os.setegid(0)
            wire.recv(1)
            body = json.dumps(request).encode()
            wire.sendall(struct.pack("II", 0, len(body)) + body)
            for _ in ("greeting", "reply"):
                head, fds, *_ = socket.recv_fds(wire, 1, 1)
                head += wire.recv(7, socket.MSG_WAITALL)
                reply = json.loads(wire.recv(struct.unpack("II", head)[1], socket.MSG_WAITALL))
            return reply, fds

    def mcp(self, tool, **arguments):
        server = self.darn.start("mcp", stdin=subprocess.PIPE, **self.options())
        call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": arguments}}
        print(json.dumps(call), file=server.stdin, flush=True)
        result = json.loads(server.stdout.readline())["result"]
        server.communicate()
        assert not result["isError"], result
        return result["structuredContent"]

    def cpu_today(self):
        return self.darn.json("profiles")[0]["today"]["cpu_seconds"]


@pytest.fixture
def agent(shop, darn, scratch):
    host = Host(shop, darn, scratch)
    yield host
    host.service.close()


def test_every_command_gets_the_profiles_limits(agent, scratch):
    agent.start(limits={"memory": "64M", "pids": 64}, ttl="1h", folders=[agent.home / "project"])

    for option in (["--memory", "65M"], ["--pids", "65"]):
        assert "above the limit of the profile 'helper'" in agent.refused("sandbox", "create", "box", *option)
    assert "which is 1h" in agent.refused("sandbox", "create", "box", "--ttl", "2h")
    assert "not within the `folders`" in agent.ask(op="create", root="/srv/other")[0]["error"]
    made = agent.json("sandbox", "create", "box", "--from", ".")
    assert (made["limits"]["memory"], made["limits"]["pids"]) == (64 << 20, 64) and 0 < made["seconds_left"] <= 3600
    hog = "head -c 200M /dev/zero | tail"
    assert agent.json("try", hog, exit=1)["candidates"][0]["verdict"] == "oom"
    assert "out of memory" in agent("fix", "--check", hog, "--fixer", "idle=true", exit=None).stdout

    agent.change(sandboxes=2)
    agent("sandbox", "create", "second")
    assert "may have 2 sandboxes" in agent.refused("sandbox", "fork", "box", "third")
    assert "may have 2 sandboxes" in agent.ask(op="create", root="/work")[0]["error"]
    assert "keeps no spares" in agent.ask(op="spares", name="box", count=1)[0]["error"]
    assert agent.darn.json("sandbox", "create", "roots", "--memory", "1G")["seconds_left"] is None


def test_a_race_that_lacks_sandboxes_is_not_called_unfixed(agent):
    agent.start(sandboxes=2)
    fixers = [word for name in "abc" for word in ("--fixer", f"{name}=sleep 2; exit 1")]
    report = agent.json("fix", "--check", "false", *fixers, exit=3)
    assert {candidate["verdict"] for candidate in report["candidates"]} == {"error", "empty"}
    assert report["outcome"] == "infra" and "may have 2 sandboxes" in report["reason"]


@needs("runsc")
def test_the_runtime_is_the_profiles_also_in_an_older_sandbox(agent):
    agent.start()
    agent("sandbox", "create", "old")
    agent.shell("old", "echo kept >file")
    agent.change(runtime="runsc")
    assert "isolates less" in agent.refused("sandbox", "create", "box", "--runtime", "crun")
    assert agent.json("sandbox", "create", "box")["runtime"] == "runsc"
    assert agent.shell("old", "grep -q kept file; uname -r").stdout.strip() != os.uname().release


@needs("curl")
def test_the_network_is_the_profiles_and_follows_reloads(agent, origin, scratch):
    key = scratch / "tracker.key"
    key.write_text("made-up-secret\n")
    key.chmod(0o600)
    agent.start(bound=[], routes={"tracker": {"url": f"http://{origin.address}/api", "secret_file": key}})
    fetch = f"curl -fsS --noproxy '' -x 127.0.0.1:3128 http://{origin.address}/"
    agent("sandbox", "create", "old", "--allow", origin.address)
    assert agent.shell("old", fetch).stdout == "hello\n"
    with socket.socket(fileno=agent.ask(op="listen", name="old")[1][0]) as listener:
        agent.change(bound=["nobody"], limits={"memory": "64M"})
        assert "denied" in agent.shell("old", fetch, exit=22).stderr
        with pytest.raises(OSError, match="Invalid argument"):
            listener.setblocking(True)
            listener.accept()
    assert agent.json("sandbox", "exec", "old", "--", "tail", "/dev/zero", exit=None)["verdict"] == "oom"
    assert f"does not allow '{origin.address}'" in agent.refused("sandbox", "create", "box", "--allow", origin.address)

    agent.change(network=[origin.address])
    agent("sandbox", "create", "box", "--allow", origin.address)
    assert agent.shell("box", fetch).stdout == "hello\n"
    reply, fds = agent.ask(op="listen", name="box")
    assert "the service runs the gateway" in reply["error"] and not fds

    agent.mcp("create", name="dev", project="shop")
    routed = agent.mcp("exec", sandbox="dev", command="curl -fsS http://127.0.0.1:3128/tracker/issues")
    assert routed["stdout"] == "hello\n" and origin.seen[-1].headers["Authorization"] == "Bearer made-up-secret"

    agent.change(access="read")
    assert "may only read" in agent.shell("box", "true", exit=125).stderr


def test_cpu_time_is_charged_once_and_ends_at_the_budget(agent):
    agent.start(daily={"cpu": "1h"})
    agent.mcp("create", name="dev", project="shop")
    agent("sandbox", "create", "box")
    before = agent.cpu_today()
    agent.mcp("exec", sandbox="dev", command=BURN.format(500_000_000))
    agent.shell("box", BURN.format(500_000_000))
    assert 1 <= agent.cpu_today() - before < 1.5

    agent.change(daily={"cpu": f"{int(agent.cpu_today()) + 2}s"})
    agent.shop.daemon.stop()
    agent.shell("helper.dev", "while :; do sleep 1; done >/dev/null 2>&1 &")
    assert "has used its daily" in agent.shell("box", "while :; do :; done", exit=125).stderr
    wait_until(lambda: not any(one["running"] for one in agent.json("sandbox", "list")), "the processes to end")

    agent.service.kill()
    agent.service.start()
    assert "has used its daily" in agent.refused("try", "true")
    agent("sandbox", "rm", "box")
    agent.shop.daemon.start()
    assert agent.darn.json("profiles")[0]["exhausted"]


def test_the_binding_holds_while_either_service_is_down(agent):
    agent.start(bound=[])
    agent.service.stop()
    agent.state.chmod(0o770)
    agent.change(bound=["nobody"], limits={"pids": 64})
    agent.shop.daemon.kill()
    agent.service.start()
    assert agent.json("sandbox", "create", "box")["limits"]["pids"] == 64
    assert "darnd is not running" in agent.refused("mcp")

    # Terms that are gone or are the agent's own change nothing, and damaged ones admit no ordinary user.
    terms = agent.state / "terms.json"
    terms.unlink()
    agent.service.restart()
    assert "above the limit" in agent.refused("sandbox", "create", "more", "--pids", "65")
    terms.write_text('{"profiles": []}')
    os.chown(terms, NOBODY, -1)
    assert "above the limit" in agent.refused("sandbox", "create", "more", "--pids", "65")
    terms.write_text("{")
    os.chown(terms, 0, -1)
    assert "cannot tell who is bound" in agent.refused("sandbox", "list")

    agent.profile["bound"] = []
    agent.shop.daemon.start()
    agent("sandbox", "create", "more", "--pids", "65")
