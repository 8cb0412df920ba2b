"""Live forks and hibernation, with the real CRIU. Only its absence, its old version and a stall are made up."""

import json
import os
import shutil
import warnings
from pathlib import Path

import pytest

from harness import needs, needs_root, postgres, wait_until, write_files
from harness.sandboxes import Sandboxes
from harness.services import SandboxService, inner_pid

pytestmark = [needs_root, needs("criu", "ip"), pytest.mark.heavy]

# The count lives only in memory. A second thread keeps a number in memory and in a file in step, and prints all the
# while; it ends the server if the two ever differ.
COUNTER = """
import itertools, os, socket, threading, time

def tick():
    fd = os.open("ticks", os.O_RDWR | os.O_CREAT)
    for ticks in itertools.count():
        if int(os.pread(fd, 12, 0) or 0) != ticks:
            os._exit(1)
        os.pwrite(fd, b"%12d" % (ticks + 1), 0)
        print(ticks, flush=True)
        time.sleep(float(os.environ.get("PAUSE", 0.005)))

threading.Thread(target=tick, daemon=True).start()
server = socket.create_server(("127.0.0.1", 8000))
for count in itertools.count(1):
    with server.accept()[0] as client:
        client.sendall(b"%d" % count)
"""
ASK = "bash -c 'cat </dev/tcp/127.0.0.1/8000'"
TWO_TICKS = (
    "for i in 1 2; do t=$(cat ticks); while pgrep -f [c]ounter.py >&2 && [ $t = $(cat ticks) ]; do :; done; done"
)

ISOLATION = """
grep -E '^(Cap|Seccomp|NoNewPrivs|Uid|Gid|Groups)' /proc/self/status /proc/1/status
cat /proc/self/uid_map /proc/self/gid_map /proc/self/cgroup; hostname; ls /sys/class/net /dev
cut -d' ' -f5,6 /proc/self/mountinfo | sort
for try in 'unshare -U true' 'cat /etc/shadow' 'readlink /proc/1/fd/0' 'touch /new' 'mount -t tmpfs none /mnt'; do
    $try >/dev/null 2>&1 && echo "allowed: $try"
done; true
"""
NAMESPACES = "cd /proc/self/ns; readlink user mnt net pid ipc uts cgroup"

# CRIU dumps this and cannot restore it: an orphan whose session has lost its leader, adopted by another than process 1.
UNRESTORABLE = """
import ctypes, os, signal
ctypes.CDLL(None).prctl(36, 1)
os.system("setsid sh -c 'sleep 1000 &'; touch ready")
signal.pause()
"""
# CRIU cannot dump a process that another traces.
UNDUMPABLE = """
import ctypes, os, signal
if os.fork() == 0:
    ctypes.CDLL(None).ptrace(0, 0, 0, 0)
    open("ready", "w").close()
signal.pause()
"""


class Live(Sandboxes):
    def __init__(self, darn, scratch):
        super().__init__(darn)
        self.service = SandboxService(scratch)
        self.project = scratch / "café shop"
        write_files(self.project, {"counter.py": COUNTER, "unrestorable.py": UNRESTORABLE, "undumpable.py": UNDUMPABLE})

        # The service's CRIU is a script that the test can rewrite.
        self.criu = scratch / "criu"
        self.real_criu = shutil.which("criu", path=os.environ["PATH"] + ":/usr/sbin")
        self.criu_is()
        self.settings = scratch / "sandboxd.json"
        self.configure()
        self.service.env = self.env = {"DARN_SANDBOXD_CONFIG": str(self.settings)}

    def configure(self, **keys):
        self.settings.write_text(json.dumps({"criu": str(self.criu), **keys}))

    def kernel_misreports(self):
        """Some kernels, such as 6.18.44, give a mapped file the path that it has in the lower of two overlays."""
        self("create", "probe")
        maps = self.sh("probe", "/usr/bin/head -n1 /proc/self/maps")
        self("rm", "probe")
        return "/usr/bin/head" not in maps

    def criu_is(self, script=""):
        self.criu.write_text(f'#!/bin/sh\n{script}\nexec {self.real_criu} "$@"\n')
        self.criu.chmod(0o755)

    def counter(self, name, *options, before=""):
        self("create", name, "--from", self.project, *options)
        self.sh(name, f"{before} /usr/bin/python3 counter.py & until {ASK}; do sleep 0.02; done")

    def ask(self, *names):
        return [int(self.sh(name, ASK)) for name in names]

    def states(self):
        return {name: row["state"] for name, row in self.listed().items()}

    def images(self):
        return list(Path(f"/proc/{inner_pid(self.service.process)}/cwd/data/volumes").glob("*/darn-mounts"))


@pytest.fixture
def box(darn, scratch):
    live = Live(darn, scratch)
    try:
        live.service.start()
        if live.kernel_misreports():
            warnings.warn("NOT TESTED: live forks beside system packages, which this kernel rules out")
            live.configure(system_packages=False)
            live.service.stop()
            live.service.start()
        yield live
    finally:
        live.service.close()


def test_the_default_settings_hibernate_or_name_the_kernel_and_the_remedy(box, darn):
    box.configure()
    box.service.stop()
    box.service.start()
    box.counter("dev")
    result = darn("sandbox", "hibernate", "dev", exit=3 if box.kernel_misreports() else 0)
    assert ('"system_packages": false' in result.stderr) == (result.returncode == 3)
    first, second = box.ask("dev", "dev")
    assert second == first + 1


def test_a_counter_in_memory_goes_on_separately_in_each_live_fork(box, origin):
    box.counter("dev", "--allow", origin.address, before="echo kept >/dev/shm/note;")
    assert box.ask("dev") == [2]
    assert box.json("fork", "dev", "left", "--live")["live"] is True
    assert box.ask("dev", "dev", "left") == [3, 4, 3]
    assert "with its processes" in box("fork", "dev", "right", "--live", "--offline", "--memory", "64M").stdout
    box("fork", "left", "leaf", "--live")
    assert box.ask("leaf", "leaf", "left", "right", "dev") == [4, 5, 4, 5, 5]
    assert box.images() == []

    # The server is still there once it has compared its memory with its file.
    for name in ("dev", "right", "leaf"):
        assert (
            box.sh(name, f"{TWO_TICKS}; {ASK}; cat /dev/shm/note; echo {name} | tee /dev/shm/note >mine") == "6kept\n"
        )
    assert box.json("diff", "left")["files"] == ["ticks"]

    for user in ([], ["--user", "root"]):
        fresh, restored = (box("exec", name, *user, "--", "sh", "-c", ISOLATION).stdout for name in ("dev", "leaf"))
        assert restored == fresh and "Seccomp:\t2" in fresh and "allowed" not in fresh
    namespaces = [line for name in ("dev", "left", "leaf") for line in box.sh(name, NAMESPACES).split()]
    assert len(set(namespaces) - {os.readlink(path) for path in Path("/proc/self/ns").iterdir()}) == 3 * 7

    fetch = ["--", "curl", "-fsS", "--noproxy", "", f"http://{origin.address}/"]
    assert box("exec", "leaf", *fetch).stdout == box("exec", "dev", *fetch).stdout == "hello\n"
    assert [denial["host"] for denial in box.json("exec", "right", *fetch, exit=22)["denials"]] == ["127.0.0.1"]
    assert box.json("exec", "right", "--", "/usr/bin/python3", "-c", "b'x' * 99**4", exit=None)["verdict"] == "oom"
    box("rm", "dev", "left")
    assert box.ask("leaf") == [7]


def test_a_service_in_the_background_is_carried_and_can_still_be_stopped(box):
    box("create", "dev", "--from", box.project, "--service", "web:8000=PAUSE=1000 /usr/bin/python3 counter.py &")
    [count] = box.ask("dev")
    box("fork", "dev", "twin", "--live")
    box("hibernate", "dev")
    assert box.ask("twin", "dev") == [count + 1, count + 1]
    box("services", "twin", "--stop")
    box("exec", "twin", "--no-services", "--", "pgrep", "python", exit=1)


def test_hibernation_outlasts_the_service_and_ends_with_the_next_command(box, scratch):
    tool = scratch / "tools" / "data"
    write_files(tool.parent, {"data": "one"})
    box.counter("dev", "--expose", tool.parent, before=f"exec 7<{tool};")
    assert box.json("hibernate", "dev")["state"] == "hibernated"
    box("snapshot", "dev", "asleep")
    box.service.restart()
    box("fork", "dev", "plain")
    box("fork", "dev", "twin", "--live")
    assert box.states() == {"dev": "hibernated", "plain": "stopped", "twin": "running"}
    assert "hibernated" in box("list").stdout and "nothing to hibernate" in box("hibernate", "plain").stdout
    assert box.ask("twin", "twin") == [2, 3]

    # A file that changed on the host stops the wake, and loses nothing.
    tool.write_text("longer")
    error = box("exec", "dev", "--", "true", exit=125).stderr
    assert "cannot wake" in error and "CRIU says" in error and "tools/data" in error and "--discard" in error
    tool.write_text("one")
    box("hibernate", "twin")
    box.service.kill()
    box.service.start()
    assert box.sh("dev", f"{TWO_TICKS}; {ASK}") == "2" and len(box.images()) == 1

    # Images are used once: they no longer match the files.
    box.service.kill()
    box.service.start()
    assert box.states() == {"dev": "stopped", "plain": "stopped", "twin": "hibernated"}
    for name, ending in [
        ("a", ["hibernate", "a", "--discard"]),
        ("b", ["rollback", "b", "source"]),
        ("c", ["rm", "c"]),
    ]:
        box("fork", "twin", name, "--live")
        box("hibernate", name)
        box(*ending)
        wait_until(lambda: len(box.images()) == 1, "the images to go")
    assert box.sh("a", "ls ticks; pgrep python; true") == "ticks\n" and box.states()["b"] == "stopped"
    assert box.ask("twin") == [4]


def test_only_an_idle_sandbox_hibernates_by_itself(box):
    box("create", "busy", "--hibernate", "1s", "--cpus", "0.1")
    box.sh("busy", "while :; do :; done &")
    box("create", "stuck", "--from", box.project, "--hibernate", "1s")
    box.sh("stuck", "/usr/bin/python3 undumpable.py & until [ -e ready ]; do sleep 0.02; done")
    box.counter("idle", "--hibernate", "1s", before="PAUSE=1000")

    for count in (2, 3):
        wait_until(lambda: box.states()["idle"] == "hibernated", "hibernation", explain=lambda: box("list").stdout)
        assert box.ask("idle") == [count]
    rows = box.listed()
    assert (rows["busy"]["state"], rows["busy"]["awake_why"], rows["busy"]["hibernate_seconds"]) == ("running", None, 1)
    assert rows["stuck"]["state"] == "running" and "CRIU says" in rows["stuck"]["awake_why"]
    assert "stuck is idle but cannot hibernate: CRIU says" in box("list").stdout


def test_refusals_say_why_and_leave_the_parent_running(box, darn):
    def refused(*args, exit=3):
        error = box.json(*args, exit=exit)["error"]
        assert box.states() == {"dev": "running"} and box.images() == []
        return error

    def doctor():
        findings = darn.json("doctor", env=box.env, exit=None)
        return next(row for row in findings["checks"] if row["name"] == "criu")

    box.counter("dev", before="PAUSE=1000")
    fork = ["fork", "dev", "new", "--live"]
    assert doctor()["ok"]
    box.criu.unlink()
    assert "CRIU 4 is missing" in refused(*fork)
    box.criu_is("echo 'Version: 3.17.1'; exit")
    assert "version 3.17.1" in refused("hibernate", "dev")
    assert "version 3.17.1" in doctor()["detail"] and "install CRIU 4" in doctor()["remedy"]
    plain = box.json(*fork, "--fallback")
    assert (plain["live"], plain["state"]) == (False, "stopped") and "version 3.17.1" in plain["not_live_why"]
    assert "without its processes: CRIU is version" in box("fork", "dev", "other", "--live", "--fallback").stdout
    box("rm", "new", "other")
    box.criu_is()

    assert "goes with --live" in refused("fork", "dev", "new", "--fallback", exit=2)
    if shutil.which("runsc"):
        assert "under runsc" in refused(*fork, "--runtime", "runsc")
    command = darn.start("sandbox", "exec", "dev", "--", "sh", "-c", "echo; until [ -e stop ]; do sleep 0.05; done")
    command.stdout.readline()
    assert "a command or an upload is running" in refused(*fork, exit=1)
    box.sh("dev", "touch stop")
    assert command.wait() == 0

    for program, args, words in [
        ("undumpable", fork, "CRIU says"),
        ("unrestorable", ["hibernate", "dev"], "it would not wake: CRIU says: Requested sid"),
    ]:
        box.sh("dev", f"/usr/bin/python3 {program}.py & until rm ready; do sleep 0.02; done")
        assert words in refused(*args)
        box.sh("dev", "pkill -KILL -f '^/usr/bin/python3 un'; true")
    box.sh("dev", "head -c 30M /dev/urandom >/dev/shm/big")
    assert "memory limit of 16M" in refused(*fork, "--memory", "16M")
    assert box.ask("dev") == [2]


@needs("simple quotas")
def test_images_must_fit_the_disk_limit_and_a_crash_in_a_dump_leaves_none(box, darn, scratch):
    box.counter("dev", "--disk", "8M", before="head -c 16M /dev/urandom >/dev/shm/big;")
    assert "disk limit" in box("hibernate", "dev", exit=1).stderr
    assert box.ask("dev") == [2] and box.images() == []

    stall = scratch / "stall"
    stall.write_text(f'#!/bin/sh\n[ "$CRTOOLS_SCRIPT_ACTION" != post-dump ] || {{ touch {stall}ed; sleep 1000; }}\n')
    stall.chmod(0o755)
    box.criu_is(f'[ "$1" != dump ] || set -- --action-script {stall} "$@" --action-script {stall}')
    box.sh("dev", "rm /dev/shm/big; echo kept >file")
    client = darn.start("sandbox", "hibernate", "dev")
    wait_until((scratch / "stalled").exists, "the dump")
    box.service.kill()
    assert client.wait() != 0
    box.service.start()
    assert box.states() == {"dev": "stopped"} and box.images() == []
    assert box.sh("dev", "cat file") == "kept\n"


@needs(str(postgres.BIN / "postgres"))
def test_postgresql_goes_on_in_a_fork_and_after_a_wake_without_a_restart(box, darn, make_project):
    box("create", "db", "--from", make_project(postgres.project_files(100)))
    started = postgres.query(darn, "db", "SELECT pg_postmaster_start_time()")
    box("snapshot", "db", "paused-once")
    twin = box.json("fork", "db", "twin", "--live")
    assert [service["state"] for service in twin["services"]] == ["running"]
    postgres.query(darn, "twin", "DELETE FROM orders WHERE id > 10")
    assert [service["state"] for service in box.json("hibernate", "twin")["services"]] == ["hibernated"]
    for name, rows in [("twin", 10), ("db", 100)]:
        state = postgres.query(darn, name, "SELECT count(*), pg_postmaster_start_time() FROM orders")
        assert state == f"{rows}|{started}"
