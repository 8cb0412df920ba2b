"""`darn sandbox`, as a person or an agent uses it."""

import os
import shutil
import signal

import pytest

from harness import git, needs, needs_root, snapshot, wait_until, write_files
from harness.sandboxes import Sandboxes
from harness.terminal import Terminal

pytestmark = needs_root

LINES = "".join(f"line {number}\n" for number in range(1, 21))


@pytest.fixture
def box(darn, sandboxd):
    return Sandboxes(darn)


@pytest.fixture
def project(make_project, box):
    """A checkout, and the sandbox "dev" made from it."""
    project = make_project({"a.txt": LINES, "b.txt": "b\n", ".gitignore": "build/\n"}, name="café shop")
    box("create", "dev", "--from", project)
    return project


def sources(state):
    return list(state.glob("sources/*/*"))


def test_forks_of_forks_and_rollbacks_diff_against_the_source_across_restarts(box, project, sandboxd, state):
    before = snapshot(project.path)
    box.sh("dev", "echo one > one; echo tool > ~/tool")
    box("snapshot", "dev", "first")
    box("fork", "dev", "child")
    box.sh("child", "echo two > two; git add -A; git commit -qm Hidden")
    box("fork", "child", "grandchild")
    box.sh("grandchild", "rm b.txt; mkdir build __pycache__; touch build/out __pycache__/a.pyc .git/hooks-too")
    box.sh("dev", "echo three > three; rm ~/tool")
    box("snapshot", "dev", "second")
    box("rm", "child")
    sandboxd.restart()

    assert box.json("diff", "grandchild")["files"] == ["b.txt", "one", "two"]
    assert box.json("rollback", "dev", "first")["tags"] == ["source", "first", "second"]
    assert box.json("diff", "dev")["files"] == ["one"]
    assert box.sh("dev", "cat ~/tool") == "tool\n"
    box("rollback", "dev", "second")
    sandboxd.kill()
    sandboxd.start()
    assert box.json("diff", "dev")["files"] == ["one", "three"]
    box("rollback", "dev", "source")
    assert box("diff", "dev").stdout == ""
    assert snapshot(project.path) == before

    box("rm", "dev")
    assert box.json("apply", "grandchild")["written"] == ["b.txt", "one", "two"]
    assert len(sources(state)) == 1
    box("rm", "grandchild")
    assert sources(state) == [] and box.listed() == {}


def test_named_sandboxes_outlive_a_private_service(darn, scratch):
    box = Sandboxes(darn)
    write_files(scratch / "plain", {"dos.txt": b"a\r\nb\r\n"})
    box("create", "dev", "--from", scratch / "plain")
    box.sh("dev", r"printf 'c\377\r\n' >> dos.txt")
    assert b"+c\xff\r\n" in box("diff", "dev", text=False).stdout
    box("apply", "dev")
    assert (scratch / "plain/dos.txt").read_bytes() == b"a\r\nb\r\nc\xff\r\n"
    box("rm", "dev")


def test_apply_merges_with_the_persons_edits_and_can_be_repeated(box, project):
    project.write({"a.txt": LINES.replace("line 20", "mine")})
    box.sh("dev", "sed -i 's/^line 1$/first/' a.txt; echo on > debug")
    box("apply", "dev")
    assert "already" in box("apply", "dev").stdout
    box("fork", "dev", "rival")
    box.sh("dev", "sed -i 's/^first$/second/' a.txt; rm debug")
    box("apply", "dev")
    assert not (project.path / "debug").exists()
    assert project.read("a.txt") == LINES.replace("line 20", "mine").replace("line 1\n", "second\n")
    assert project.git("diff", "--cached") == ""

    project.git("checkout", "a.txt")
    assert box.json("apply", "dev")["written"] == ["a.txt"]

    box.sh("rival", "sed -i 's/^first$/third/' a.txt; echo new > new")
    before = snapshot(project.path)
    assert "a.txt" in box.json("apply", "rival", exit=1)["error"]
    assert snapshot(project.path) == before

    box("rollback", "dev", "source")
    box.sh("dev", "echo more >> b.txt")
    assert box.json("apply", "dev")["written"] == ["b.txt"]


def test_snapshots_stay_out_of_a_state_directory_that_is_someone_elses(box, make_project, scratch, state):
    os.chown(state, 65534, 65534)
    own = scratch / "home/.local/state/darn"
    box("create", "dev", "--from", make_project())
    assert len(sources(own)) == 1 and sources(state) == []
    box.sh("dev", "echo new > new")
    assert box.json("diff", "dev", env={"HOME": str(scratch)})["files"] == ["new"]
    box("rm", "dev")
    assert sources(own) == []


def test_apply_refuses_a_checkout_in_mid_rebase(box, project):
    box.sh("dev", "echo new > new")
    project.commit({"b.txt": "c\n"})
    project.git("rebase", "--exec", "false", "HEAD~", check=False)
    assert "rebase" in box("apply", "dev", exit=1).stderr
    assert not (project.path / "new").exists()


def test_a_refused_patch_is_shown_and_not_applied(box, project):
    before = snapshot(project.path)
    for script, reason in [
        ("mkdir -p .github/workflows; echo run > .github/workflows/ci.yml", "ci.yml"),
        ("ln -s ../elsewhere link", "leaves the tree"),
        ("truncate -s 33M big", "larger than"),
    ]:
        box("rollback", "dev", "source")
        box.sh("dev", f"echo fine >> b.txt; {script}")
        for shown in box("diff", "dev"), box("apply", "dev", exit=1):
            assert "+fine" in shown.stdout and reason in shown.stderr
    assert box.json("apply", "dev", exit=1)["applied"] is False
    assert snapshot(project.path) == before


def test_the_guard_knows_the_links_of_the_source(box, make_project):
    project = make_project({"settings": "quiet\n"})
    (project.path / ".envrc").symlink_to("settings")
    box("create", "dev", "--from", project)
    box.sh("dev", "echo loud > settings")
    assert ".envrc" in box.json("diff", "dev")["refused"]


def test_the_snapshot_holds_uncommitted_work_and_outlives_the_checkout(box, make_project):
    project = make_project({"app/main": "old\n", "app/kept": "kept\n", "other": "x\n"})
    project.git("tag", "v1")
    project.write({"app/main": "dirty\n"})
    box("create", "dev", "--from", project.path / "app")
    assert box.sh("dev", "pwd; cat main; git describe --tags --abbrev=0") == f"{project.path}/app\ndirty\nv1\n"
    project.commit({"other": "y\n"})
    project.commit({"other": "z\n"})
    assert box.listed()["dev"]["source"]["commits_behind"] == 2
    assert "2 commits behind" in box("list").stdout

    shutil.rmtree(project.path)
    box.sh("dev", "echo new > main; rm kept")
    patch = box("diff", "dev").stdout
    assert "-dirty\n+new\n" in patch and "-kept\n" in patch
    assert box.listed()["dev"]["source"]["missing"]
    assert "gone" in box("apply", "dev", exit=1).stderr


def test_a_linked_worktree_of_a_shallow_clone_with_a_submodule_is_a_source(box, make_project, scratch):
    library, project = make_project({"code": "old\n"}, name="library"), make_project()
    project.git("submodule", "add", "-q", library.origin, "lib")
    project.push({}, "Add a submodule")
    git(scratch, "clone", "-q", "--depth=1", f"file://{project.origin}", "shallow")
    git(scratch / "shallow", "worktree", "add", "-q", scratch / "linked")
    git(scratch / "linked", "submodule", "update", "-q", "--init")
    box("create", "dev", "--from", scratch / "linked")
    box.sh("dev", "echo new >> lib/code")
    box("apply", "dev")
    assert (scratch / "linked/lib/code").read_text() == "old\nnew\n"


def test_exec_passes_streams_and_status_through(box, scratch):
    write_files(scratch, {"data/table": "shown\n"})
    box("create", "empty", "--env", "COLOUR=red", "--env", "MINE", "--expose", scratch / "data", env={"MINE": "1 2"})
    data = os.urandom(3 << 20)
    result = box("exec", "empty", "--", "sh", "-c", "cat; echo oops >&2; exit 7", input=data, text=False, exit=7)
    assert (result.stdout, result.stderr) == (data, b"oops\n")
    assert box.sh("empty", f"pwd; echo $COLOUR $MINE; cat {scratch}/data/table") == "/work\nred 1 2\nshown\n"
    assert box("exec", "empty", "--user", "root", "--", "id", "-u").stdout == "0\n"
    assert box("exec", "empty", input="echo shell").stdout == "shell\n"
    document = box.json("exec", "empty", "-e", "COLOUR=blue", "--", "sh", "-c", "echo $COLOUR; exit 3", exit=3)
    assert (document["status"], document["stdout"], document["verdict"]) == (3, "blue\n", "failed")
    box("exec", "empty", "--", "no-such-program", exit=127)
    assert "no sandbox 'nobody'" in box("exec", "nobody", "--", "true", exit=125).stderr
    assert "without --from" in box("diff", "empty", exit=1).stderr


def test_exec_answers_before_its_input_ends_and_takes_its_command_along(box, darn):
    box("create", "dev")
    reader, writer = os.pipe()
    process = darn.start("sandbox", "exec", "dev", "--", "flock", "lock", "cat", stdin=reader)
    os.write(writer, b"ping\n")
    assert process.stdout.readline() == "ping\n"
    process.terminate()
    box("exec", "dev", "--", "flock", "--wait", "20", "lock", "true")
    os.close(reader)
    os.close(writer)


def test_a_terminal_gets_a_shell_that_resizes_and_interrupts(box, darn):
    box("create", "dev")
    with Terminal(darn, "sandbox", "exec", "dev", size=(30, 100)) as terminal:
        terminal.type("stty size\n")
        terminal.expect("30 100")
        terminal.resize(40, 132)
        terminal.type("until stty size | grep 132; do sleep 0.01; done\n")
        terminal.expect("40 132")
        terminal.type("sh -c 'echo $((6 * 7))!; exec sleep 600'\n")
        terminal.expect("42!")
        terminal.type("\x03")
        terminal.expect("^C")
        terminal.type("exit $(($? + 1))\n")
        assert terminal.process.wait(30) == 131
        assert terminal.settings == terminal.original_settings

    with Terminal(darn, "sandbox", "exec", "dev", "--", "sh", "-c", "echo ready; sleep 600") as terminal:
        terminal.expect("ready")
        assert terminal.settings != terminal.original_settings
        terminal.process.terminate()
        assert terminal.process.wait(30) == -signal.SIGTERM
        assert terminal.settings == terminal.original_settings


def test_exec_names_the_limit_that_was_hit(box):
    limits = ["--memory", "64M", "--disk", "16M", "--pids", "20", "--cpus", "1.5", "--output", "1M"]
    created = box.json("create", "small", *limits, "--ttl", "1h")
    assert created["limits"] == {"memory": 64 << 20, "disk": 16 << 20, "pids": 20, "cpus": 1.5, "output": 1 << 20}
    assert 3500 < created["seconds_left"] <= 3600
    for options, script, words in [
        ([], "tail /dev/zero", "memory limit of 64"),
        ([], "yes", "output limit of 1"),
        (["--timeout", "100ms"], "sleep 600", "timed out"),
        ([], "for i in $(seq 40); do sleep 600 & done", "limit of 20 processes"),
    ]:
        result = box("exec", "small", *options, "--", "sh", "-c", script, exit=None)
        assert result.returncode not in (0, 125) and words in result.stderr, result.stderr
    assert box.listed()["small"]["usage"]["peak_memory"] > 32 << 20


@needs("simple quotas")
def test_exec_names_the_disk_limit(box):
    box("create", "small", "--disk", "16M")
    result = box("exec", "small", "--", "sh", "-c", "head -c 64M /dev/urandom > big", exit=None)
    assert result.returncode not in (0, 125) and "disk limit of 16" in result.stderr, result.stderr


def test_an_expired_sandbox_takes_its_source_along(box, make_project, state):
    made = box("create", "brief", "--from", make_project(), "--ttl", "500ms", exit=None)
    assert made.returncode == 0 or "time to live ran out" in made.stderr, made.stderr
    wait_until(lambda: not box.listed() and not sources(state), "the sandbox to expire")


@needs("curl")
def test_only_allowed_hosts_are_reached_and_a_fork_can_only_narrow(box, origin):
    host = origin.address
    box("create", "open", "--allow", host, "--memory", "256M")
    box("fork", "open", "shut", "--offline", "--memory", "128M")
    fetch = ["--", "curl", "-fsS", "--noproxy", "", f"http://{host}/"]
    assert box("exec", "open", *fetch).stdout == "hello\n"
    assert [denial["host"] for denial in box.json("exec", "shut", *fetch, exit=22)["denials"]] == ["127.0.0.1"]
    assert "network" in box("fork", "shut", "wider", "--allow", host, exit=2).stderr
    assert "memory" in box("fork", "shut", "wider", "--memory", "256M", exit=2).stderr
    box("fork", "open", "fresh")
    traffic = {name: row["usage"]["network_bytes"] > 0 for name, row in box.listed().items()}
    assert traffic["open"] and not traffic["fresh"] and "wider" not in traffic


def test_mistakes_are_named_and_change_nothing(box, project, state):
    box("snapshot", "dev", "tag")
    for args, status, words in [
        (["create", "dev", "--from", project], 1, "already"),
        (["create", "a/b"], 2, "cannot name a sandbox"),
        (["create", "new", "--from", "nowhere"], 2, "nowhere"),
        (["create", "new", "--memory", "lots"], 2, "--memory"),
        (["create", "new", "--cpus", "nan"], 2, "--cpus"),
        (["create", "new", "--allow", "https://x/y"], 2, "--allow"),
        (["create", "new", "--env", "UNSET_HERE"], 2, "not set"),
        (["create", "new", "--from", project, "--rootfs", "unknown"], None, "unknown"),
        (["fork", "dev", "dev"], 1, "dev"),
        (["snapshot", "dev", "tag"], 1, "tag"),
        (["snapshot", "dev", "source", "--delete"], 2, "kept"),
        (["rollback", "dev", "never"], 1, "never"),
        (["rm", "dev", "typo"], 1, "typo"),
    ]:
        assert words in box.json(*args, exit=status)["error"]
    assert list(box.listed()) == ["dev"] and len(sources(state)) == 1
