"""The measurements. Each row yields (work, darn's figure, peer's name, peer's figure), in seconds or bytes."""

import contextlib
import itertools
import os
import shutil
import signal
import statistics
import subprocess
import time
from pathlib import Path

from harness import BUILD
from harness.leaks import WorkerCgroups, groups_below, own_cgroups, remove_groups
from harness.services import FINAL_STATES
from trees import STATE_FILE, run

LIVE = 100
WRITER = "while dd if=/dev/zero of=busy bs=1M count=64 conv=fsync status=none; do :; done"
CHECK, FIXER = f"grep -q good {STATE_FILE}", f"echo good >{STATE_FILE}"
# The least that does the same work: one worktree, used again to verify, and never removed.
SCRIPT = f"""git worktree add -q --detach "$0" HEAD; cd "$0"
if {CHECK}; then exit 1; fi
{FIXER}; git diff -- {STATE_FILE} >"$0.patch"
git checkout -q -- {STATE_FILE}; git apply "$0.patch"; {CHECK}"""
FORK, WORKTREE, SPARE, DIFF = "fork, `true`, destroy", "`git worktree add`", "`true` in a spare", "fork, edit, diff"
MEMORY, WEBHOOK, NSPAWN = f"memory of each of {LIVE}", "webhook to verified patch", "`systemd-nspawn --ephemeral`"
CLI = "`darn sandbox fork` and `exec`"
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
numbers = itertools.count()


def timed(argv, **options):
    """From the start of the program to its first line of output, or to its end if it prints nothing."""
    began = time.perf_counter()
    with subprocess.Popen(list(map(str, argv)), **PIPES, **options) as process:
        if not process.stdout.readline():
            process.wait()
        seconds = time.perf_counter() - began
    if process.returncode != 0:
        raise subprocess.CalledProcessError(process.returncode, argv)
    return seconds


def median(sample, seconds=1.5, most=41):
    """A first run under a second only warms up. A slower one counts, and may be the only one."""
    deadline, first = time.monotonic() + seconds, sample()
    samples = [first] if first > 1 else [sample() for _ in range(3)]
    while len(samples) < most and time.monotonic() < deadline:
        samples.append(sample())
    return statistics.median(samples)


def memory_used():
    """By this program and all that it started, the kernel's share included; failing that, by the whole host."""
    for folder in own_cgroups():
        for counter in (folder / "memory.usage_in_bytes", folder / "memory.current"):
            if counter.exists():
                return int(counter.read_text())
    return -1024 * int(Path("/proc/meminfo").read_text().split("MemAvailable:")[1].split()[0])


@contextlib.contextmanager
def background(argv, **options):
    """Runs a program that prints a line once it has started."""
    with subprocess.Popen(list(map(str, argv)), start_new_session=True, **PIPES, **options) as process:
        try:
            assert process.stdout.readline(), f"{argv} did not start"
            yield
            assert process.poll() is None, f"{argv} ended early"
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@contextlib.contextmanager
def twin_groups_removed():
    """On a hybrid host systemd-nspawn copies the benchmark's cgroup into name=systemd, and leaves the copy there."""
    own = Path("/proc/self/cgroup").read_text().partition("0::/")[2].strip()
    twin = Path("/sys/fs/cgroup/systemd", own)
    made = [folder for folder in (twin, *twin.parents) if not folder.exists()]
    try:
        yield
    finally:
        if made:
            remove_groups([*groups_below(twin), *made])


def has_bwrap():
    return shutil.which("bwrap") and b"--tmp-overlay" in run("bwrap", "--help")


class Rows:
    def __init__(self, service, daemon, tree, busy):
        self.service, self.daemon, self.tree, self.busy = service, daemon, tree, busy

    def driver(self, *words):
        return [BUILD / "bench-driver", self.service.scratch / "state", *words]

    def darn(self, sample, **options):
        """The writer shares a file system with whichever side is being measured."""
        with background(self.driver("shell", "base", WRITER)) if self.busy else contextlib.nullcontext():
            return median(sample, **options)

    def peer(self, sample, **options):
        writer = background(["sh", "-c", "echo; " + WRITER], cwd=self.tree.disk)
        with writer if self.busy else contextlib.nullcontext():
            seconds = median(sample, **options)
        self.tree.settle()
        return seconds

    def fresh_path(self):
        return self.tree.disk / f"copy-{next(numbers)}"

    def bwrap(self, *argv):
        overlay = ["--overlay-src", self.tree.path, "--tmp-overlay", "/srv"]
        return ["bwrap", "--unshare-all", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", *overlay, *argv]

    def fork(self):
        ours = self.darn(lambda: timed(self.driver("fork", "base")))
        nspawn = ["systemd-nspawn", "-q", "--ephemeral", "--register=no", "--keep-unit", "--console=pipe"]
        nspawn += ["-D", self.tree.root, shutil.which("true")]
        with twin_groups_removed():
            theirs = self.peer(lambda: timed(nspawn)) if shutil.which(nspawn[0]) else None
        yield FORK, ours, NSPAWN, theirs
        worktree = ["git", "-C", self.tree.path, "worktree", "add", "-q", "--detach"]
        yield FORK, ours, WORKTREE, self.peer(lambda: timed([*worktree, self.fresh_path()]), most=5)

    def cli(self):
        """As a person or an agent forks: again and again, with a moment in between."""

        def sample():
            name = f"fork-{next(numbers)}"
            time.sleep(0.3)
            script = '"$0" sandbox fork base "$1" >/dev/null && exec "$0" sandbox exec "$1" -- true'
            seconds = timed(["sh", "-c", script, BUILD / "darn", name])
            run(BUILD / "darn", "sandbox", "rm", name)
            return seconds

        theirs = self.peer(lambda: timed(self.bwrap("true"))) if has_bwrap() else None
        yield CLI, self.darn(sample, seconds=3), "`bwrap --tmp-overlay`", theirs
        run(*self.driver("spares", "base", 0))

    def spare(self):
        def sample():
            run(*self.driver("spares", "base", 1))
            return timed(self.driver("spare", "base"))

        ours = self.darn(sample)
        run(*self.driver("spares", "base", 0))
        yield SPARE, ours, "`bwrap --tmp-overlay`", self.peer(
            lambda: timed(self.bwrap("true"))
        ) if has_bwrap() else None

    def diff(self):
        script = f'btrfs -q subvolume snapshot "$0" "$1"; cd "$1/src"; echo edited >>{STATE_FILE}; git diff >../patch'
        ours = self.darn(lambda: timed(self.driver("diff", "base", STATE_FILE)), seconds=2.5)
        peer = self.peer(lambda: timed(["sh", "-ec", script, self.tree.root, self.fresh_path()]), most=5)
        yield DIFF, ours, "btrfs snapshot and `git diff`", peer

    def live_memory(self):
        """The driver fails unless every sandbox answers again. Memory is read before the writer starts."""
        before = memory_used()
        with subprocess.Popen(list(map(str, self.driver("live", "base", LIVE))), bufsize=0, **PIPES) as driver:
            assert driver.stdout.readline(), "the sandboxes did not all start"
            ours = (memory_used() - before) / LIVE
            with background(self.driver("shell", "base", WRITER)) if self.busy else contextlib.nullcontext():
                driver.stdin.write(b"\n")
                assert driver.stdout.readline(), "the sandboxes did not all answer"
            driver.communicate()
        return ours

    def live(self):
        """Each side gets a new cgroup, so that memory which earlier work is still giving back does not flatter it."""
        self.service.stop()
        with WorkerCgroups():
            self.service.start()
            try:
                ours = self.live_memory()
            finally:
                self.service.stop()
        self.service.start()
        with WorkerCgroups(), contextlib.ExitStack() as stack:
            peer, before = None, memory_used()
            for _ in range(LIVE if has_bwrap() else 0):
                stack.enter_context(background(self.bwrap("sh", "-c", "echo; read line")))
                peer = (memory_used() - before) / LIVE
        yield MEMORY, ours, "`bwrap --tmp-overlay`", peer

    def incident(self):
        """A new failing commit each time, on top of the one that the warm base holds."""
        self.tree.commit_state(f"bad {next(numbers)}")
        sha, began = self.tree.project.head, time.perf_counter()
        number = self.daemon.webhook(self.tree.project, sha)["incident"]
        while (state := self.daemon.incident(number)["state"]) not in FINAL_STATES:
            time.sleep(0.02)
        assert state == "verified", self.daemon.explain(number)
        return time.perf_counter() - began

    def webhook(self):
        if not self.daemon.running:
            self.daemon.add_project(self.tree.project, check=CHECK, fixers=[{"name": "mend", "run": FIXER}]).start()
            self.incident()
            self.incident()
        ours = self.darn(self.incident, seconds=5, most=3)
        peer = self.peer(lambda: timed(["sh", "-ec", SCRIPT, self.fresh_path()], cwd=self.tree.path), most=3)
        yield WEBHOOK, ours, "a script with `git worktree`", peer
