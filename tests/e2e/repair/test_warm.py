"""Warm bases: they save work, and never change a verdict."""

import json

import pytest

from harness import needs, needs_root, write_files
from harness.fix import BROKEN, CHECK, MEND
from harness.repair import Repairs, job_finish

pytestmark = [needs_root, pytest.mark.usefixtures("system_path")]

INSTALL = "python3 -m venv .venv --without-pip"
INSTALLED_AT = "stat -c %y .venv/pyvenv.cfg"
FILES = {**BROKEN, ".gitignore": ".venv\nbuilt\n", "requirements.txt": "\n"}


def kept(darn):
    """The commits that the warm sandboxes hold."""
    commits = set()
    for row in darn.json("sandbox", "list"):
        darn("sandbox", "fork", row["name"], "look")
        commits.add(darn("sandbox", "exec", "look", "--", "git", "rev-parse", "HEAD").stdout.strip())
        darn("sandbox", "rm", "look")
    return commits


def test_an_install_is_reused_until_its_inputs_or_the_policy_change(daemon, make_project):
    project = make_project(FILES)
    keys = {"setup": INSTALL, "check": f"{INSTALLED_AT}; {CHECK}", "fixers": {"mend": MEND}}
    repair = Repairs(daemon, project, **keys)
    first = repair("fixed")
    project.push({"other": "1"})
    second = repair("fixed")
    assert (first["warm"], second["warm"], second["log"]) == (False, True, first["log"])

    project.push({"requirements.txt": "# none\n"})
    third = repair("fixed")
    assert third["warm"] and third["log"] != first["log"]
    repair.configure(**keys, env={"A": "b"})
    assert not repair("fixed")["warm"]


def test_a_base_does_not_outlive_the_services_defaults(daemon, scratch, make_project, monkeypatch):
    repair = Repairs(daemon, make_project(), check="true")
    assert [repair("green", expect_green=True)["warm"] for _ in range(2)] == [False, True]
    (scratch / "sandboxd.json").write_text('{"defaults": {"pids": 99}}')
    monkeypatch.setenv("DARN_SANDBOXD_CONFIG", str(scratch / "sandboxd.json"))
    assert not repair("green", expect_green=True)["warm"]


def test_setup_is_not_reused_on_a_root_file_system(daemon, scratch, make_project, monkeypatch):
    (scratch / "sandboxd.json").write_text('{"rootfs": {"own": "/"}}')
    monkeypatch.setenv("DARN_SANDBOXD_CONFIG", str(scratch / "sandboxd.json"))
    repair = Repairs(daemon, make_project(), rootfs="own", setup="echo ran", check="true")
    repair("green", expect_green=True)
    result = repair("green", expect_green=True)
    assert (result["warm"], result["logs"]["setup"]) == (True, "ran\n")


def test_a_moved_base_equals_a_fresh_one(daemon, sandboxd, make_project):
    project = make_project({"gone": "1", "file": "1", "folder/a": "1", "linked/a": "1", "mode": "1"})
    listing = "find . -path ./.git -prune -o -printf '%p %y %m %l\\n' | sort; cat file/a folder; git show-ref"
    check = f"{listing}; git describe --tags --always; git diff-index HEAD; git status --short; git fsck; false"
    repair = Repairs(daemon, project, check=check)
    repair("unfixed")
    project.git("tag", "v1")
    project.git("push", "-q", "--tags")
    project.git("rm", "-qr", "gone", "file", "folder", "linked")
    (project.path / "linked").symlink_to("file")
    (project.path / "mode").chmod(0o755)
    project.push({"file/a": "2", "folder": "3", "caf\u00e9 x": "4"})
    topic = repair.push_ref("refs/heads/topic", {"file/a": "5"})

    warm = [repair("unfixed"), repair("unfixed", topic, "refs/heads/topic")]
    assert all(result["warm"] for result in warm) and "v1-1-g" in warm[0]["log"]
    for result, arguments in zip(warm, [(), (topic, "refs/heads/topic")]):
        repair.configure(check=check, env={"A": str(arguments)})
        cold = repair("unfixed", *arguments)
        assert cold["log"] == result["log"]


def test_only_the_default_branch_writes_the_base_and_never_backwards(daemon, darn, sandboxd, make_project):
    project = make_project(FILES)
    old, tip = project.head, project.push({"other": "1"})
    repair = Repairs(daemon, project, setup=INSTALL, check=f"{INSTALLED_AT}; {CHECK}")
    pull = repair.push_ref("refs/pull/1/head", {"other": "2"})
    first = repair("unfixed", pull, "refs/pull/1/head")
    assert first["warm"] and kept(darn) == {tip}

    topic = repair.push_ref("refs/heads/topic", {"requirements.txt": "# other\n"})
    assert repair("unfixed", topic, "refs/heads/topic")["log"] != first["log"]
    repair("unfixed", topic, "refs/heads/main")
    assert repair("unfixed", old)["log"] == first["log"]
    assert kept(darn) == {tip}


def test_what_setup_built_never_outlives_its_commit(daemon, sandboxd, make_project):
    project = make_project({".gitignore": "built\n", "source": "good\n"})
    repair = Repairs(daemon, project, setup="test -e built || cp source built || true", check="grep -qx good built")
    repair("green", expect_green=True)
    for files, outcome in [
        ({"source": "bad\n"}, "unfixed"),
        ({"source": "good\n"}, "green"),
        ({"source": None}, "unfixed"),
    ]:
        project.push(files)
        assert repair(outcome, expect_green=True)["warm"]


@needs("npm")
def test_an_install_script_runs_again_for_any_change(daemon, sandboxd, make_project):
    manifest = {"name": "a", "scripts": {"postinstall": "mkdir -p node_modules && cp value node_modules/value"}}
    project = make_project({"value": "good\n", "package.json": json.dumps(manifest), ".gitignore": "node_modules\n"})
    repair = Repairs(
        daemon, project, setup="npm install --offline --no-audit", check="grep -qx good node_modules/value"
    )
    repair("green", expect_green=True)
    project.push(BROKEN)
    repair("unfixed", expect_green=True)


@pytest.mark.parametrize(
    "arguments, pins, reused",
    [
        ("-q -r requirements.txt", "lib==1  # via a/b\r\n", True),
        ("-r requirements.txt", "-r deps.txt\n", False),
        ("-r requirements.txt", "  libs/local\n", False),
        ("-r deps.txt -q", "", False),
        ("-r requirements.txt . -q", "", False),
    ],
)
def test_an_install_is_reused_only_if_all_that_it_reads_is_known(
    daemon, scratch, make_project, arguments, pins, reused
):
    tools = scratch / "tools"
    write_files(tools, {"pip3": "#!/bin/sh\nmkdir .venv && cp deps.txt .venv\n"})
    project = make_project({**FILES, "requirements.txt": pins, "deps.txt": "lib==1\n"})
    repair = Repairs(
        daemon, project, expose=tools, setup=f"{tools}/pip3 install {arguments}", check="cat .venv/deps.txt"
    )
    repair("green", expect_green=True)
    project.push({"deps.txt": "lib==2\n"})
    assert repair("green", expect_green=True)["logs"]["check"] == ("lib==1\n" if reused else "lib==2\n")


def test_a_surprise_on_the_warm_base_is_tried_cold(daemon, scratch, sandboxd, make_project):
    registry = scratch / "registry"
    registry.mkdir()
    (registry / "value").write_text("good\n")
    project = make_project({".gitignore": "value\n"})
    repair = Repairs(daemon, project, expose=registry, setup=f"cp {registry}/value .", check=CHECK)
    repair("green")
    (registry / "value").write_text("bad\n")
    sandboxd.restart()
    assert repair("green", expect_green=True)["warm"]
    result = repair("unfixed")
    assert result["drift"] and not result["warm"] and "a dependency has probably changed" in result["notes"]

    assert repair("unfixed")["warm"]
    (registry / "value").write_text("good\n")
    assert not repair("green", expect_green=True)["warm"]


def test_concurrent_jobs_each_get_their_own_commit(daemon, sandboxd, make_project):
    project = make_project(FILES)
    repair = Repairs(daemon, project, setup=INSTALL, check="cat value; git rev-parse HEAD; false")
    repair("unfixed")
    commits = {project.push({"value": f"{number}\n"}): number for number in range(4)}
    jobs = {sha: repair.start(sha) for sha in commits}
    for sha, job in jobs.items():
        result = job_finish(job)
        assert (result["warm"], result["log"]) == (True, f"{commits[sha]}\n{sha}\n")


@pytest.mark.parametrize("victim", ["job", "service"])
def test_kill_9_during_setup_leaves_a_sound_base(daemon, sandboxd, make_project, victim):
    project = make_project(FILES)
    setup = "echo half > built; if test -e hang; then echo hanging; sleep 600; fi; cp value built"
    repair = Repairs(daemon, project, setup=setup, check="cat built; ls hang 2>/dev/null; false")
    first = project.head
    repair("unfixed")
    project.push({"hang": ""})
    with repair.start() as job:
        assert any("hanging" in line for line in job.stdout)
        if victim == "service":
            sandboxd.kill()
            sandboxd.start()
        job.kill()
    result = repair("unfixed", first)
    assert (result["warm"], result["log"]) == (True, "bad\n")
