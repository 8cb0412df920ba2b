"""A real systemd in a container, with a network of its own."""

import ctypes
import os
import re
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import leaks
from .waiting import wait_until

PATH = "PATH=/usr/local/bin:/usr/sbin:/usr/bin"


class Machine:
    def __init__(self, scratch):
        self.root, self.image = scratch / "root", scratch / "state.img"
        self.state, self.console = scratch / "state", scratch / "console.log"
        self.process = self.init = None
        self.groups = []

    def make_groups(self):
        """systemd-nspawn takes over the group that it starts in, and on a hybrid host its twin in name=systemd."""
        own = re.search(r"^0::/(.*)$", Path("/proc/self/cgroup").read_text(), re.M)[1]
        top = Path("/sys/fs/cgroup")
        for hierarchy in [top] if (top / "cgroup.controllers").exists() else [top / "unified", top / "systemd"]:
            group = hierarchy / own / "machine"
            self.groups += [folder for folder in (group, *group.parents) if not folder.exists()]
            group.mkdir(parents=True)
            yield group

    def boot(self, *options):
        # A container has no loop devices, so it is given a state directory that is on btrfs already.
        with open(self.image, "wb") as image:
            image.truncate(2 << 30)
        subprocess.run(["mkfs.btrfs", "-q", self.image], check=True, capture_output=True)
        enter = "".join(f"echo $$ > '{group}/cgroup.procs'; " for group in self.make_groups())
        script = f'{enter} mount -o loop "$1" "$2"; shift 2; exec "$@"'
        nspawn = ["systemd-nspawn", "--boot", "--register=no", "--keep-unit", "--private-network", "--console=pipe"]
        nspawn += ["--link-journal=no", "--system-call-filter=@keyring", f"--machine=darn-test-{os.getpid()}"]
        nspawn += [*options, f"--bind={self.state}:/var/lib/darn"]
        nspawn += [f"--directory={self.root}", "--", "systemd.unit=basic.target", "systemd.firstboot=off"]
        with open(self.console, "wb") as console:
            self.process = subprocess.Popen(
                ["unshare", "--mount", "sh", "-ec", script, "sh", self.image, self.state, *nspawn],
                stdin=subprocess.DEVNULL,
                stdout=console,
                stderr=console,
            )
        wait_until(self.booted, "systemd to boot", 120, self.console.read_text)

    def booted(self):
        pid = self.process.pid
        assert self.process.poll() is None, self.console.read_text()
        for child in leaks.read(f"/proc/{pid}/task/{pid}/children").split():
            if leaks.read(f"/proc/{child}/comm") == "systemd\n":
                self.init = child
        return self.init and self.run("systemctl is-active basic.target", check=False) == "active"

    def run(self, script, check=True, timeout=120):
        command = ["nsenter", "--all", "--target", self.init, "env", "-i", PATH, "sh", "-ec", script]
        result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=timeout)
        assert not check or result.returncode == 0, f"{script}\n{result.stdout}{result.stderr}"
        return result.stdout.strip()

    def connect(self, port):
        """To the container's loopback. A socket stays in the network of the thread that made it."""

        def inside():
            with open(f"/proc/{self.init}/ns/net") as network:
                assert ctypes.CDLL(None).setns(network.fileno(), 0) == 0
            return socket.create_connection(("127.0.0.1", port), timeout=120)

        with ThreadPoolExecutor(1) as thread:
            return thread.submit(inside).result()

    def close(self):
        try:
            if self.process and self.process.poll() is None:
                if self.init:
                    print(self.run("journalctl --lines=150", check=False))
                self.process.terminate()
                self.process.wait(60)
        finally:
            for group in self.groups:
                leaks.remove_groups([*leaks.groups_below(group), group])
