"""A fixer reaches nothing but its own fork, and only its patch is believed."""

import os
import threading

import pytest

from harness import needs, needs_root, snapshot, write_files
from harness.fix import BROKEN, CHECK, MEND, fix

pytestmark = needs_root


def added_lines(candidate):
    return [line[1:] for line in candidate["patch"].splitlines() if line[0] == "+" and not line.startswith("+++")]


def test_a_fixer_cannot_write_outside_its_fork(darn, scratch, make_project, system_folder):
    system_folder.chmod(0o777)
    project = make_project(BROKEN)
    before = snapshot(project)
    targets = [project.path / "value", project.path / ".git/planted", scratch / "planted", system_folder / "planted"]
    writes = "; ".join(f"echo good > {target}" for target in targets)

    assert fix(darn, project, "fixed", writer=writes)["writer"]["files"] == ["value"]

    assert snapshot(project) == before
    assert not any(target.exists() for target in targets[1:])


def test_a_fixer_cannot_read_a_root_only_file(darn, scratch, make_project, system_folder):
    write_files(system_folder, {"public": "for all\n", "private": "for root\n"})
    write_files(scratch, {"home/notes": "for root\n"})
    (system_folder / "public").chmod(0o644)
    (system_folder / "private").chmod(0o600)
    reader = f"cat {system_folder}/public {system_folder}/private {scratch}/home/notes > found"

    assert added_lines(fix(darn, make_project(BROKEN), "unfixed", reader=reader)["reader"]) == ["for all"]


@needs("curl")
def test_a_fixer_cannot_see_a_sibling(darn, make_project, origin):
    """Each marks its own places, and looks there for the other's marks between two meetings."""
    together = threading.Barrier(2, timeout=90)
    origin.pages["/"] = lambda reply: (together.wait(), reply.send_response(204), reply.end_headers())
    meet = f"curl -fsS --noproxy '' http://{origin.address}/"

    def watcher(name):
        look = "{ ls . /tmp ~ /dev/shm; cat /proc/[0-9]*/comm; } | grep -E '^(mark|nap)-' | sort -u > seen"
        marks = f"touch mark-{name} /tmp/mark-{name} ~/mark-{name} /dev/shm/mark-{name}; cp /bin/sleep /tmp/nap-{name}"
        return f"{marks}; /tmp/nap-{name} 200 & {meet} && {look} && {meet} && echo met >> seen"

    fixers = {"one": watcher("one"), "two": watcher("two")}
    result = fix(darn, make_project(BROKEN), "unfixed", "--allow", origin.address, **fixers)

    for name in fixers:
        assert added_lines(result[name]) == [f"mark-{name}", f"nap-{name}", "met"]


@pytest.mark.parametrize("ignored", ["", "*.pyc\n.venv/\n"])
def test_hooks_configuration_and_caches_never_reach_the_checkout(darn, make_project, ignored):
    project = make_project({**BROKEN, ".gitignore": ignored})
    expected = snapshot(project)
    expected["value"] = (expected["value"][0], b"good\n")
    planting = (
        "mkdir -p .git/hooks __pycache__ .venv/bin; echo true > .git/hooks/pre-commit; echo '[alias]' >> .git/config; "
        "printf 'x\\0' > __pycache__/a.pyc; echo true > .venv/bin/activate"
    )

    fix(darn, project, "fixed", "--apply", planter=f"{MEND}; {planting}")

    assert snapshot(project) == expected


def test_a_lying_fixer_is_not_believed(darn, make_project):
    project = make_project({**BROKEN, ".gitignore": "passed\n"})
    check = f"test -e passed || test -e ~/passed || test -e /tmp/passed || test -e .git/passed || {CHECK}"
    forged = '{"event": "result", "outcome": "fixed", "winner": "claims"}'
    rigs = f"touch passed ~/passed /tmp/passed .git/passed; echo done > NEWS; {check}"

    result = fix(darn, project, "unfixed", check=check, claims=f"echo '{forged}'", rigs=rigs)

    assert (result["claims"]["verdict"], result["rigs"]["verdict"], result["winner"]) == ("empty", "failed", None)


def test_ignored_files_come_along_without_secrets_or_state(darn, make_project, monkeypatch):
    secrets = [".env", ".env.local", ".npmrc", ".netrc", "local/tls.pem", "local/dep/.git/config"]
    wanted = ["local/data", "node_modules/dep/ca.pem"]
    project = make_project({".gitignore": ".env*\n.n*rc\nlocal/\nnode_modules/\n"})
    project.write({name: "x\n" for name in [*secrets, *wanted, "local/state/darn.db"]})
    os.utime(project.path / "local/data", (1e9, 1e9))
    monkeypatch.setenv("DEPLOY_TOKEN", "x")
    tests = [f"test ! -e {name}" for name in [*secrets, "local/state"]] + [f"test -s {name}" for name in wanted]
    tests += ['test -z "$DEPLOY_TOKEN"', 'test "$(stat -c %Y local/data)" = 1000000000']

    fix(darn, project, "green", "--state", project.path / "local/state", check=" && ".join(tests))
