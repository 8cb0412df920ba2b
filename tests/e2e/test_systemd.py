"""The installed units, set up as docs/install.md says, under a real systemd in a container on the host's /usr."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from harness import BUILD, FINAL_STATES, REPOSITORY, leaks, needs, sign, wait_until, write_files

pytestmark = needs("root", "systemd-nspawn", "dbus-daemon", "pkaction", "nsenter", "mkfs.btrfs", "curl", "make")

SECRET = "a secret"
PATH = "PATH=/usr/local/bin:/usr/sbin:/usr/bin"

CONFIG = """
projects:
  shop:
    remote: /srv/shop.git
    hooks: {generic: {secret_file: shop.secret}}
    check: grep -q mended page
    fixers:
      - {name: crashes, run: echo mended badly > page}
      - {name: works, run: echo mended well > page}
    pipelines:
      branch: [sandbox, verify, staging]
    stages:
      staging: {type: release, path: /srv/shop, unit: shop.service, startup: 1s, approve: false}
"""

# It reads the page once, so what it serves changes only with a restart.
SHOP_UNIT = """
[Service]
Type=exec
WorkingDirectory=/srv/shop/current
RuntimeDirectory=shop
ExecStartPre=/bin/sh -c '! grep badly page && cp page /run/shop/served'
ExecStart=/bin/sleep infinity
"""


class Machine:
    def __init__(self, scratch):
        self.root, self.local, self.image = scratch / "root", scratch / "installed/usr/local", scratch / "state.img"
        self.state, self.console = scratch / "state", scratch / "console.log"
        self.process = self.init = None
        self.groups = []

    def install(self):
        """`make install`, into a root that has only what systemd needs to boot."""
        destination = self.local.parents[1]
        make = ["make", "-s", "-C", REPOSITORY, "-o", "all", "install", f"BUILD={BUILD}", f"DESTDIR={destination}"]
        subprocess.run(make, check=True)
        write_files(
            self.root, {"etc/os-release": Path("/etc/os-release").read_text(), "etc/machine-id": "d" * 32 + "\n"}
        )
        (destination / "etc/darn").rename(self.root / "etc/darn")
        for name in ("usr", "opt", "var/lib/darn", "var/log/journal"):
            (self.root / name).mkdir(parents=True)
        for name in ("bin", "sbin", "lib", "lib64"):
            (self.root / name).symlink_to(f"usr/{name}")

    def make_groups(self):
        """systemd-nspawn takes over the group that it starts in, and on a hybrid host its twin in name=systemd."""
        own = re.search(r"^0::/(.*)$", Path("/proc/self/cgroup").read_text(), re.M)[1]
        top = Path("/sys/fs/cgroup")
        for hierarchy in [top] if (top / "cgroup.controllers").exists() else [top / "unified", top / "systemd"]:
            group = hierarchy / own / "machine"
            self.groups += [folder for folder in (group, *group.parents) if not folder.exists()]
            group.mkdir(parents=True)
            yield group

    def boot(self):
        # A container has no loop devices, so it is given a state directory that is on btrfs already.
        with open(self.image, "wb") as image:
            image.truncate(2 << 30)
        subprocess.run(["mkfs.btrfs", "-q", self.image], check=True, capture_output=True)
        enter = "".join(f"echo $$ > '{group}/cgroup.procs'; " for group in self.make_groups())
        script = f'{enter} mount -o loop "$1" "$2"; shift 2; exec "$@"'
        nspawn = ["systemd-nspawn", "--boot", "--register=no", "--keep-unit", "--private-network", "--console=pipe"]
        nspawn += ["--link-journal=no", "--system-call-filter=@keyring", f"--machine=darn-test-{os.getpid()}"]
        nspawn += ["--bind-ro=/usr", f"--bind-ro={self.local}:/usr/local", f"--bind={self.state}:/var/lib/darn"]
        nspawn += [f"--directory={self.root}", "--", "systemd.unit=basic.target", "systemd.firstboot=off"]
        with open(self.console, "wb") as console:
            self.process = subprocess.Popen(
                ["unshare", "--mount", "sh", "-ec", script, "sh", self.image, self.state, *nspawn],
                stdin=subprocess.DEVNULL,
                stdout=console,
                stderr=console,
            )
        wait_until(self.booted, "systemd to boot", 60, self.console.read_text)

    def booted(self):
        pid = self.process.pid
        assert self.process.poll() is None, self.console.read_text()
        for child in leaks.read(f"/proc/{pid}/task/{pid}/children").split():
            if leaks.read(f"/proc/{child}/comm") == "systemd\n":
                self.init = child
        return self.init and self.run("systemctl is-active basic.target", check=False) == "active"

    def run(self, script, check=True):
        command = ["nsenter", "--all", "--target", self.init, "env", "-i", PATH, "sh", "-ec", script]
        result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=60)
        assert not check or result.returncode == 0, f"{script}\n{result.stdout}{result.stderr}"
        return result.stdout.strip()

    def close(self):
        try:
            if self.process and self.process.poll() is None:
                if self.init:
                    print(self.run("journalctl -u darnd -u darn-sandboxd -u shop -u polkit -u dbus", check=False))
                self.process.terminate()
                self.process.wait(60)
        finally:
            for group in self.groups:
                leaks.remove_groups([*leaks.groups_below(group), group])


@pytest.fixture
def machine(scratch):
    machine = Machine(scratch)
    try:
        machine.install()
        yield machine
    finally:
        machine.close()


def documented_polkit_rule():
    return re.search(r"```js\n(.*?)```", (REPOSITORY / "docs/install.md").read_text(), re.S)[1]


def report_failure(machine, sha):
    body = json.dumps({"ref": "main", "sha": sha, "status": "failure"})
    header = f"X-Darn-Signature: {sign(SECRET, body.encode())}"
    machine.run(f"curl -sS --fail-with-body -H '{header}' -d '{body}' http://127.0.0.1:7420/hooks/shop/generic")


def ended(machine):
    [incident] = json.loads(machine.run("darn incidents --json"))
    return incident if incident["state"] in FINAL_STATES else None


def test_the_installed_services_restart_a_staging_unit_and_roll_it_back(machine, make_project):
    project = make_project({"page": "broken\n"})
    files = {
        "etc/darn/darn.yaml": CONFIG,
        "etc/darn/shop.secret": SECRET,
        "etc/polkit-1/rules.d/50-darn.rules": documented_polkit_rule(),
        "etc/systemd/system/shop.service": SHOP_UNIT,
        "srv/shop/releases/first/page": "first\n",
    }
    write_files(machine.root, files)
    (machine.root / "srv/shop/current").symlink_to("releases/first")
    project.origin.rename(machine.root / "srv/shop.git")
    machine.boot()
    machine.run("systemd-sysusers darn.conf; systemd-tmpfiles --create darn.conf; chown -R darn: /srv/*")
    machine.run("systemctl start dbus shop; systemctl enable --now darnd")

    report_failure(machine, project.head)
    incident = wait_until(lambda: ended(machine), "the incident to end", 90)

    assert incident["state"] == "promoted", incident["reason"]
    assert "staging failed with the fix by crashes: cannot restart shop.service" in machine.run("darn show 1")
    assert machine.run("cat /run/shop/served") == "mended well"
    assert machine.run("stat -c %U /srv/shop/current/page") == "darn"

    machine.run("darn rollback 1")

    assert machine.run("readlink /srv/shop/current; cat /run/shop/served") == "releases/first\nfirst"
    machine.run("systemctl stop darnd darn-sandboxd")
    assert machine.run("systemctl show --value -p Result darnd darn-sandboxd").split() == ["success", "success"]
