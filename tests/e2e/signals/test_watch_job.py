"""The watch job, driven as the daemon drives it."""

import json
import os
import queue
import shutil
import signal
import subprocess
import threading
import time
from pathlib import Path

import pytest

from harness import DARND, git, unavailable, wait_until, write_files
from harness.leaks import read
from harness.programs import assert_no_sanitizer_report

IDLE = 0.3


class Watch:
    def __init__(self, state, path, idle, prefix):
        self.mirror = state / "mirrors" / "shop.git"
        self.idle = idle
        self.events = queue.Queue()
        project = {"name": "shop", "watch": {"path": str(path), "idle": int(idle * 1e6)}}
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        self.process = subprocess.Popen([*prefix, DARND, "--job"], text=True, **pipes)
        self.process.stdin.write(json.dumps({"job": "watch", "state": str(state), "project": project}))
        self.process.stdin.close()
        self.reader = threading.Thread(target=lambda: [self.events.put(json.loads(x)) for x in self.process.stdout])
        self.reader.start()

    def next(self, name="tree"):
        event = self.events.get(timeout=60)
        assert event["event"] == name, event
        return event

    def files(self):
        """The files of the next signal."""
        sha = self.next()["sha"]
        names = git(self.mirror, "ls-tree", "-rz", "--name-only", sha).split("\0")[:-1]
        return {name: git(self.mirror, "show", f"{sha}:{name}") for name in names}

    def stays_quiet(self):
        with pytest.raises(queue.Empty):
            print(self.events.get(timeout=3 * self.idle))

    def watched(self):
        """The inode numbers of the watched folders."""
        lines = "".join(read(path) for path in Path(f"/proc/{self.process.pid}/fdinfo").iterdir()).splitlines()
        return {int(line.split()[2][4:], 16) for line in lines if line.startswith("inotify")}

    def stop(self):
        if self.process.stderr.closed:
            return
        self.process.kill()
        self.reader.join()
        with self.process:
            assert_no_sanitizer_report(self.process.stderr.read())


@pytest.fixture
def watch(state):
    started = []

    def start(path, idle=IDLE, first="ready", prefix=()):
        started.append(Watch(state, path, idle, prefix))
        started[-1].first = started[-1].next(first)
        return started[-1]

    yield start
    for job in started:
        job.stop()


def test_an_editor_that_saves_by_rename_gives_one_signal_after_the_idle_time(make_project, watch):
    project = make_project({"a": "0"})
    job = watch(project, idle=0.6)
    for text in "123":
        project.write({"a.tmp": text})
        saved = time.monotonic()
        (project.path / "a.tmp").rename(project.path / "a")
    event = job.next()
    assert time.monotonic() - saved >= job.idle
    assert event["ref"] == "refs/heads/main"
    assert git(job.mirror, "rev-parse", event["sha"] + "^", event["sha"] + "^{tree}").split() == [
        project.head,
        event["tree"],
    ]
    job.stays_quiet()
    git(job.mirror, "gc", "-q", "--prune=now")
    assert git(job.mirror, "show", event["sha"] + ":a") == "3"


def test_the_same_tree_is_not_signalled_and_a_detached_head_is(make_project, watch):
    project = make_project({"a": "0"})
    job = watch(project)
    project.write({"a": "0"})
    project.commit()
    job.stays_quiet()
    project.git("checkout", "-q", "--detach")
    project.write({"a": "1"})
    assert job.next()["ref"] == "HEAD"


def test_a_build_of_ignored_files_neither_signals_nor_delays(make_project, watch):
    project = make_project({"a": "0", ".gitignore": "*.o\nbuild/"})
    job = watch(project)
    project.write({f"{folder}/{i}.o": "" for folder in (".", "build") for i in range(5000)})
    job.stays_quiet()

    project.write({"a": "1"})
    written = 0

    def build_until_signalled():
        nonlocal written
        written += 1
        project.write({f"objects/{written}/x.o": "", "0.o": str(written), "build/0.o": ""})
        return not job.events.empty()

    wait_until(build_until_signalled)
    assert job.files()["a"] == "1"


def test_only_folders_that_count_are_watched(make_project, watch):
    project = make_project({"src/a": "0", "vendor/kept/b": "0"})
    project.write({".gitignore": "vendor/\nbuild/", "vendor/other/c": "", "build/deep/d": ""})
    job = watch(project)
    project.write({"vendor/kept/b": "1", "src/build/e": ""})
    assert job.files()["vendor/kept/b"] == "1"
    assert job.watched() == {(project.path / name).stat().st_ino for name in (".", "src", "vendor", "vendor/kept")}


def test_new_renamed_and_removed_folders_are_followed(make_project, watch, scratch):
    project = make_project({"a": "0"})
    job = watch(project)
    project.write({"new/deep/b": "1"})
    assert job.files() == {"a": "0", "new/deep/b": "1"}
    (project.path / "new").rename(project.path / "moved")
    assert job.files() == {"a": "0", "moved/deep/b": "1"}
    project.write({"moved/deep/b": "2"})
    assert job.files() == {"a": "0", "moved/deep/b": "2"}
    (project.path / "moved").rename(scratch / "away")
    assert job.files() == {"a": "0"}
    assert len(job.watched()) == 1
    (scratch / "away").rename(project.path / "back")
    assert job.files() == {"a": "0", "back/deep/b": "2"}
    shutil.rmtree(project.path / "back")
    assert job.files() == {"a": "0"}


def test_changed_rules_and_forced_additions_take_effect(make_project, watch):
    project = make_project({".gitignore": "out/\n*.log"})
    project.write({"out/a": "0", "x.log": "0"})
    job = watch(project)
    project.write({".gitignore": "*.log"})
    assert job.files()["out/a"] == "0"
    project.write({"out/a": "1"})
    assert job.files()["out/a"] == "1"
    project.git("add", "-f", "x.log")
    assert job.files()["x.log"] == "0"
    project.write({"x.log": "1"})
    assert job.files()["x.log"] == "1"


def test_changes_lost_in_a_queue_overflow_are_found(make_project, watch):
    limit = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
    project = make_project({"a": "0", ".gitignore": "*.o"})
    project.write({"0.o": "", "1.o": ""})
    job = watch(project)
    job.stays_quiet()
    job.process.send_signal(signal.SIGSTOP)
    for i in range(limit + 5000):
        os.utime(project.path / f"{i % 2}.o")
    project.write({"unseen/b": "1"})
    job.process.send_signal(signal.SIGCONT)
    assert job.files()["unseen/b"] == "1"
    project.write({"unseen/b": "2"})
    assert job.files()["unseen/b"] == "2"


def test_the_signal_waits_for_the_end_of_a_merge(make_project, watch):
    project = make_project({"a": "0"})
    project.commit({"a": "1"})
    project.git("checkout", "-q", "-b", "side", "HEAD^")
    project.commit({"a": "2"})
    job = watch(project)
    project.git("merge", "main", check=False)
    project.write({"a": "3"})
    job.stays_quiet()
    project.commit()
    assert job.next()["sha"] == project.head


def test_edits_made_while_nothing_watched_are_signalled_once(make_project, watch):
    project = make_project({"a": "0"})
    project.write({"a": "dirty from the start"})
    job = watch(project)
    job.stays_quiet()
    job.stop()
    project.write({"a": "1"})
    job = watch(project)
    sha = job.next()["sha"]
    assert git(job.mirror, "show", sha + ":a") == "1"
    wait_until(lambda: git(job.mirror, "rev-parse", "refs/darn/watch/seen") == sha)
    job.stop()
    watch(project).stays_quiet()


def test_a_folder_without_git_is_watched_with_its_nested_repositories(scratch, watch):
    write_files(scratch / "plain", {".gitignore": "*.o"})
    job = watch(scratch / "plain")
    git(scratch, "init", "-q", "nested")
    (scratch / "nested").rename(scratch / "plain/nested")
    write_files(scratch / "plain", {"a.o": "", "nested/b.o": "1"})
    assert job.files() == {".gitignore": "*.o", "nested/b.o": "1"}


def test_files_that_the_writer_has_in_transit_do_not_count(make_project, watch):
    project = make_project({"src/a": "1"})
    job = watch(project)
    project.write({".darn-5f-0.draft": "new", "src/.darn-5f-1.spare": "old", "src/a": "2"})
    assert job.files() == {"src/a": "2"}


def test_too_few_watches_is_an_error_that_names_the_setting(make_project, watch):
    lower = "echo 2 >/proc/sys/user/max_inotify_watches"
    namespace = ["unshare", "--user", "--map-root-user", "sh", "-c"]
    if subprocess.run([*namespace, lower]).returncode != 0:
        unavailable("a user namespace with an inotify limit of its own")
    project = make_project({"a/b/c/d": ""})
    job = watch(project, first="error", prefix=[*namespace, lower + '; exec "$@"', "sh"])
    assert "fs.inotify.max_user_watches" in job.first["message"]
    assert job.process.wait(60) == 3


def test_a_checkout_that_goes_away_is_an_error(make_project, watch, scratch):
    project = make_project()
    job = watch(project)
    project.path.rename(scratch / "elsewhere")
    assert "No such file" in job.next("error")["message"]
    assert str(project) in watch(project, first="error").first["message"]


def test_a_state_directory_inside_the_checkout_is_refused(scratch, watch):
    assert "state directory" in watch(scratch, first="error").first["message"]
