"""Third-party projects, broken by one commit and judged by their own test suites."""

import subprocess
from dataclasses import dataclass

import pytest

from harness import needs, needs_root, snapshot
from harness.debian import unpack_upstream

pytestmark = [needs_root, pytest.mark.heavy]


@dataclass
class Case:
    package: str
    file: str
    sound: str
    broken: str
    check: str
    failure: str  # What the check prints on the broken commit,
    success: str  # and on the mended one.
    fixers: dict  # The one named "mend" works.
    release: dict
    guessed: bool = False  # The fix is flagged, and so waits for a person at every stage.


CJSON = Case(
    package="cjson",
    file="cJSON.c",
    sound="return (int)size;",
    broken="return (int)sizes;",
    # The options spare each run a probe of the compiler for some thirty warning flags, and a process for each message.
    check="cmake -S . -B /tmp/build -DENABLE_CUSTOM_COMPILER_FLAGS=Off -DCMAKE_RULE_MESSAGES=Off"
    " -DCMAKE_TARGET_MESSAGES=Off && cd /tmp/build && make -j2 && ctest",
    failure="undeclared",
    success="100% tests passed",
    fixers={
        "wrong": "sed -i 's/(int)sizes/(int)length/' cJSON.c",
        # The compiler's own suggestion.
        "mend": "gcc -fsyntax-only -fdiagnostics-generate-patch cJSON.c 2>&1 | patch -p0",
    },
    release={"build": "make cJSON_test", "health": "./cJSON_test"},
    guessed=True,
)

TOOLZ = Case(
    package="toolz",
    file="toolz/itertoolz.py",
    sound="d[item] += 1",
    broken="d[item] += 2",
    # The test left out imports every module that it can find, which takes longer than all the others together.
    check="PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 /usr/bin/python3 -m pytest toolz -k 'not introspect_builtin_modules'",
    failure="FAILED toolz/tests/test_itertoolz.py::test_frequencies",
    success=" passed, 1 deselected",
    fixers={
        "wrong": r"sed -i 's/d\[item\] += 2/d[item] += 3/' toolz/itertoolz.py",
        "mend": r"sed -i 's/d\[item\] += 2/d[item] += 1/' toolz/itertoolz.py",
    },
    release={"health": "/usr/bin/python3 -B -c \"import toolz; assert toolz.frequencies('aa') == {'a': 2}\""},
)


@pytest.fixture(
    params=[pytest.param(CJSON, marks=needs("cmake", "gcc", "make", "patch")), TOOLZ], ids=lambda case: case.package
)
def case(request):
    return request.param


@pytest.fixture
def project(case, make_project):
    """The release under git, and on top of it the commit that breaks it."""
    project = make_project(name=case.package)
    unpack_upstream(case.package, project.path)
    project.push({"README": None}, "Import the release")
    text = project.read(case.file)
    assert text.count(case.sound) == 1
    project.push({case.file: text.replace(case.sound, case.broken)}, "Tidy up")
    return project


def assert_mended(project, case):
    """The checkout is the release again, and nothing else in it has changed."""
    assert project.git("diff", "HEAD^") == ""
    assert project.git("status", "--porcelain", "--ignored") == f" M {case.file}"


def verdicts(result):
    return {candidate["fixer"]: candidate["verdict"] for candidate in result["candidates"]}


def test_a_breaking_commit_travels_from_webhook_to_dev_and_staging(case, project, daemon, darn, scratch):
    current = scratch / "staging/current"
    daemon.add_project(
        project,
        check=case.check,
        fixers=[{"name": name, "run": command} for name, command in case.fixers.items()],
        pipelines={"branch": ["sandbox", "verify", "dev", "staging"]},
        stages={
            "dev": {"type": "worktree", "path": project, "approve": False},
            "staging": {"type": "release", "path": current.parent, **case.release},
        },
    ).start()

    incident = daemon.webhook(project)["incident"]
    if case.guessed:
        assert "flagged guess" in daemon.wait_for("waiting", incident, "dev", timeout=240)["reason"]
        assert project.git("status", "--porcelain") == ""
        darn("approve", incident)
    daemon.wait_for("waiting", incident, "staging", timeout=240)

    assert_mended(project, case)
    assert not current.parent.exists()
    assert verdicts(darn.json("show", incident)) == {"wrong": "failed", "mend": "passed"}
    assert f"darn approve {incident}" in darn("queue").stdout
    project.git("apply", "--check", "--reverse", input=darn("diff", incident).stdout)
    log = darn("logs", incident).stdout
    assert case.failure in log and case.success in log

    darn("approve", incident)
    daemon.wait_for("promoted", incident)

    assert current.is_symlink()
    assert (current / case.file).read_bytes() == (project.path / case.file).read_bytes()
    subprocess.run(case.release["health"], shell=True, cwd=current, check=True, stdout=subprocess.DEVNULL)


def test_darn_fix_mends_the_same_commit_with_no_daemon(case, project, darn):
    before = snapshot(project.path)

    options = ("--check", case.check, "--fixer", f"mend={case.fixers['mend']}")
    result = darn.json("fix", project, *options, exit=int(case.guessed), timeout=240)

    assert (result["outcome"], result["winner"]) == ("needs-review" if case.guessed else "fixed", "mend")
    assert case.failure in result["log"]
    assert snapshot(project.path) == before
    subprocess.run(result["apply_command"], shell=True, check=True)
    assert_mended(project, case)
