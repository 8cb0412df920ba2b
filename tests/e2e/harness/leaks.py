"""Finds what a test left behind, among whatever else runs on the host.

Each pytest worker moves into cgroups of its own, below those it was started in. Whatever is in or below them came from
its current test, however it detached. Without access to cgroups, a variable in the environment marks processes.
"""

import contextlib
import os
import signal
import subprocess
import time
from pathlib import Path

MARKER = "DARN_TEST_SCRATCH"
GRACE_SECONDS = 15
CONTROLLERS = {"", "pids", "memory", "cpu", "cpuacct", "freezer"}
# Here a sandbox service leaves the worker's cgroup for a scope of its own, so only the marker finds it.
SCOPES = os.path.exists("/run/systemd/system") and os.path.exists("/sys/fs/cgroup/cgroup.controllers")


def read(path):
    try:
        return Path(path).read_text(errors="replace")
    except OSError:
        return ""


def own_cgroups():
    """This process's folder in each hierarchy that darn may use."""
    mounts = [line.split() for line in read("/proc/self/mountinfo").splitlines()]
    for line in read("/proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        names = set(controllers.split(","))
        for mount in mounts:
            root, point, kind, options = mount[3], mount[4], mount[-3], set(mount[-1].split(","))
            matches = kind == "cgroup" and names <= options if controllers else kind == "cgroup2"
            if matches and names & CONTROLLERS and Path(group).is_relative_to(root):
                yield Path(point) / Path(group).relative_to(root)
                break


def groups_below(folder):
    return [Path(parent) / name for parent, names, _ in os.walk(folder, topdown=False) for name in names]


def remove_groups(groups):
    for group in groups:
        with contextlib.suppress(OSError):
            group.rmdir()


class WorkerCgroups:
    def __enter__(self):
        self.folders = []
        for parent in list(own_cgroups()):
            folder = parent / f"darn-test-{os.getpid()}"
            try:
                folder.mkdir(exist_ok=True)
                (folder / "cgroup.procs").write_text(str(os.getpid()))
                self.folders.append(folder)
            except OSError:
                remove_groups([folder])
        return self

    def __exit__(self, *_):
        for folder in self.folders:
            (folder.parent / "cgroup.procs").write_text(str(os.getpid()))
            remove_groups([*groups_below(folder), folder])

    def groups(self):
        return [group for folder in self.folders for group in groups_below(folder)]

    def processes(self):
        return {int(pid) for group in self.folders + self.groups() for pid in read(group / "cgroup.procs").split()}


class LeakWatch:
    """Made before a test. What exists by then belongs to wider fixtures."""

    def __init__(self, scratch, cgroups):
        self.prefix, self.cgroups = f"{scratch}/", cgroups
        self.marker = f"{MARKER}={scratch}"
        self.earlier_processes = cgroups.processes() | {os.getpid()}
        self.earlier_groups = set(cgroups.groups())

    def processes(self):
        found = self.cgroups.processes()
        if not self.cgroups.folders or SCOPES:
            pids = filter(str.isdigit, os.listdir("/proc"))
            found |= {int(pid) for pid in pids if self.marker in read(f"/proc/{pid}/environ").split("\0")}
        return sorted(found - self.earlier_processes - {0})

    def mounts(self):
        points = [line.split()[4] for line in read("/proc/self/mountinfo").splitlines()]
        return [point.replace("\\040", " ") for point in reversed(points) if point.startswith(self.prefix)]

    def loop_devices(self):
        backings = Path("/sys/block").glob("loop*")
        return [f"/dev/{path.name}" for path in backings if self.prefix in read(path / "loop/backing_file")]

    def groups(self):
        return [group for group in self.cgroups.groups() if group not in self.earlier_groups]

    def leftovers(self):
        found = [f"process {pid}: " + read(f"/proc/{pid}/cmdline").replace("\0", " ") for pid in self.processes()]
        found += [f"mount {point}" for point in self.mounts()]
        found += [f"loop device {device}" for device in self.loop_devices()]
        return found + [f"cgroup {group}" for group in self.groups()]

    def clear(self):
        for pid in self.processes():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        for point in self.mounts():
            subprocess.run(["umount", "--lazy", point])
        for device in self.loop_devices():
            subprocess.run(["losetup", "--detach", device])
        remove_groups(self.groups())

    def settle(self, seconds, step=lambda: None):
        deadline = time.monotonic() + seconds
        while (found := self.leftovers()) and time.monotonic() < deadline:
            step()
            time.sleep(0.05)
        return found

    def finish(self):
        """Gives dying things time to go, then removes and describes the rest."""
        found = self.settle(GRACE_SECONDS)
        if found:
            self.settle(5, self.clear)
        return [f"left behind: {thing}" for thing in found]
