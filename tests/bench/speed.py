"""What a repair costs, in units of one cold run of the project's check on the host. The breaks are seeded."""

import json
import os
import re
import subprocess
import time
from collections import namedtuple
from pathlib import Path

import trees
from harness.programs import DARN, Cli
from harness.project import Project
from harness.services import FINAL_STATES, Daemon
from subjects import PYTEST, debian, npm, pypi

ROWS = ["daemon", "first", "revert", "bisect", "drift", "second", "large"]
# 'logic' and 'spacing' are a text of the source and what replaces it.
Subject = namedtuple("Subject", "cost fetch source comment format formatted tests logic spacing files")
SUBJECTS = {
    "cmark": Subject(
        "building",
        debian("cmark"),
        "src/html.c",
        "/* {} */\n",
        "clang-format -i src/html.c",
        "clang-format --dry-run --Werror src/html.c",
        "cmake -S . -B build -DCMAKE_BUILD_TYPE=Release && cmake --build build && cd build && ctest",
        ('"<hr"', '"<br"'),
        ('(html, "<hr"', '(html,   "<hr"'),
        {".gitignore": "build\n"},
    ),
    "uuid": Subject(
        "building",
        debian("golang-github-google-uuid"),
        "uuid.go",
        "\n// {}\n",
        "gofmt -w uuid.go",
        'test -z "$(gofmt -l uuid.go)"',
        "go test -run 'TestUUID|TestFromBytes|TestConstants|TestCoding|TestVariant' .",
        ("uuid[6] >> 4", "uuid[6] >> 3"),
        ("uuid[6] >> 4", "uuid[6]  >> 4"),
        {},
    ),
    "more-itertools": Subject(
        "tests",
        pypi("more-itertools==10.8.0"),
        "more_itertools/recipes.py",
        "\n\n# {}\n",
        "ruff format -n more_itertools/recipes.py",
        "ruff format -n --check more_itertools/recipes.py",
        PYTEST.format(python="/usr/bin/python3") + " tests",
        ("sum(map(pred, iterable))", "sum(map(pred, iterable)) + 1"),
        ("sum(map(pred, iterable))", "sum(map(pred,  iterable))"),
        {},
    ),
    "zod": Subject(
        "tests",
        npm("zod@3.25.76"),
        "v3/types.js",
        "// {}\n",
        "prettier --write v3/types.js",
        "prettier --check v3/types.js",
        "vitest run src/v3",
        ("(valInt % stepInt)", "(valInt % (stepInt + 1))"),
        ("(valInt % stepInt)", "(valInt  % stepInt)"),
        {".gitignore": "node_modules\n"},
    ),
}


def host(command, folder, caches):
    """Seconds, with no cache but those in 'caches'."""
    began = time.monotonic()
    env = {**os.environ, "GOCACHE": str(caches), "CI": "true"}
    subprocess.run(command, shell=isinstance(command, str), cwd=folder, env=env, check=True, capture_output=True)
    return time.monotonic() - began


def fix(folder, outcome, *options):
    began = time.monotonic()
    done = subprocess.run([DARN, "--json", "fix", folder, *options], stdin=subprocess.DEVNULL, capture_output=True)
    seconds, result = time.monotonic() - began, json.loads(done.stdout)
    assert result.get("outcome") == outcome, {**result, "log": None, "excerpt": None}
    return seconds, result


def line(work, name, seconds, unit, target, result=None):
    parts = ((result or {}).get("time") or {}).get("parts", [])
    shares = ", ".join(f"{p['name']} {p['seconds'] / unit:.2f}" for p in parts if p["seconds"] >= 0.05 * unit)
    verdict = "met" if seconds / unit <= target else "**missed**"
    print(f"| {work} | {name} | {unit:.1f} s | {seconds / unit:.2f} | {target}, {verdict} | {shares} |", flush=True)


class Trial:
    def __init__(self, name, scratch):
        self.name, self.subject, self.scratch, self.notes = name, SUBJECTS[name], scratch / name, 0
        self.scratch.mkdir()
        os.environ["DARN_STATE"] = str(self.scratch / "state")
        self.project = Project.create(self.scratch, name, {"NOTES": ""})
        self.subject.fetch(self.project.path)
        self.project.write(self.subject.files)
        host(self.subject.format, self.project, self.scratch / "caches")
        self.green = self.project.push({}, "Import the release")
        self.check = f"{self.subject.formatted} && {self.subject.tests}"
        self.unit = host(self.check, self.project.clone("cold"), self.scratch / "caches")

    def history(self, edit, count=1, place=0):
        """Each commit also adds a comment to the source, so that its name does not give the culprit away."""
        self.project.git("reset", "-q", "--hard", self.green)
        text, commits = self.project.read(self.subject.source), []
        for number in range(count):
            self.notes += 1
            text = (text.replace(*edit, 1) if number == place else text) + self.subject.comment.format(self.notes)
            commits.append(self.project.commit({self.subject.source: text}, f"Change {number}"))
        return commits[place]

    def incident(self, fixer, warms):
        darn = Cli(self.scratch)
        daemon = Daemon(self.scratch, darn).add_project(self.project, check=self.check, fixers=[fixer])
        daemon.start()
        try:
            daemon.webhook(self.project, self.green, status="success")
            while warms and "the warm base of" not in daemon.log:
                time.sleep(0.2)
            self.project.push(force=True)
            began = time.monotonic()
            number = daemon.webhook(self.project)["incident"]
            while daemon.incident(number)["state"] not in FINAL_STATES:
                time.sleep(0.02)
            return time.monotonic() - began, darn.json("show", number)
        finally:
            daemon.stop()

    def daemon(self):
        old, new = self.subject.logic
        self.history(self.subject.logic)
        undo = f"import sys; p = sys.argv[1]; t = open(p).read(); open(p, 'w').write(t.replace({new!r}, {old!r}))"
        seconds, shown = self.incident(
            {"name": "known", "run": f"python3 - {self.subject.source} <<'E'\n{undo}\nE"}, True
        )
        assert shown["state"] == "verified", shown
        target = 1.0 if self.subject.cost == "building" else 1.3
        line("daemon, warm, a known fix of a failed test", self.name, seconds, self.unit, target, shown)

    def first(self):
        self.history(self.subject.spacing)
        seconds, result = fix(self.project, "fixed", "--check", self.check)
        line("`darn fix`, formatting", self.name, seconds, self.unit, 2.3, result)

    def revert(self):
        culprit = self.history(self.subject.logic, 32, 11)
        seconds, result = fix(self.project, "needs-review", "--check", self.check)
        assert result["culprit"]["commit"] == culprit, result["culprit"]
        line("`darn fix`, a revert among 32 commits", self.name, seconds, self.unit, 3, result)

    def bisect(self):
        """git's unit is its own time, in a tree that is already built."""
        culprit = self.history(self.subject.logic, 64, 41)
        found = self.incident({"use": "revert"}, False)[1]["culprit"]
        built = self.project.clone("bisect")
        subprocess.run(self.check, shell=True, cwd=built, capture_output=True, env=self.environment())
        built.git("bisect", "start", "HEAD", self.green)
        theirs = host(["git", "bisect", "run", "sh", "-c", f"({self.check}) || exit 1"], built, self.scratch / "caches")
        assert found["commit"] == built.git("rev-parse", "refs/bisect/bad") == culprit, found
        target = 0.5 if self.subject.cost == "tests" else 1
        line("bisecting 64 commits, against `git bisect run`", self.name, found["bisect_msec"] / 1000, theirs, target)

    def environment(self):
        return {**os.environ, "GOCACHE": str(self.scratch / "caches")}


def drift(scratch):
    """Jinja2 2.11 imports a name that MarkupSafe 2.1 dropped. The unit is one installation."""
    project = Project.create(scratch, "drift", {".gitignore": ".venv\n", "requirements.txt": "MarkupSafe>=0.23\n"})
    pypi("Jinja2==2.11.3")(project.path)
    os.environ.update(GIT_COMMITTER_DATE="2021-02-01T00:00:00Z")
    project.git("add", "-A")
    subprocess.run(
        ["git", "-C", project, "-c", "user.name=Bench", "-c", "user.email=bench@example.invalid"]
        + ["commit", "-q", "--amend", "-m", "Import the release"],
        check=True,
    )
    del os.environ["GIT_COMMITTER_DATE"]
    setup = "/usr/bin/python3 -m venv .venv && .venv/bin/pip install -q -r requirements.txt"
    unit = host(f"export PIP_NO_CACHE_DIR=1; {setup}", project, scratch / "caches")
    project.git("clean", "-qfdx")
    check = "PYTHONPATH=src .venv/bin/python -c 'import jinja2'"
    seconds, result = fix(project, "needs-review", "--setup", setup, "--check", check)
    line("drift with no green run, against an installation", "Jinja2", seconds, unit, 4, result)


def second(scratch):
    project = Project.create(scratch, "many", {})
    project.git("update-ref", "-d", "refs/heads/main")
    trees.generate(project.path, 100000)
    project.commit({trees.STATE_FILE: "bad\n"})
    options = ["--check", f"grep -q good {trees.STATE_FILE}", "--fixer", f"mend=echo good >{trees.STATE_FILE}"]
    first = fix(project, "fixed", *options)[0]
    project.commit({trees.STATE_FILE: "worse\n"})
    seconds, result = fix(project, "fixed", *options)
    line("a second `darn fix`, against the first", "100,000 files", seconds, first, 0.25, result)
    line("the same, in seconds", "100,000 files", seconds, 1, 2, result)


def largest_below(pid):
    try:
        own = int(re.search(r"RssAnon:\s*(\d+)|$", Path(f"/proc/{pid}/status").read_text())[1] or 0)
        children = [
            child for path in Path(f"/proc/{pid}/task").glob("*/children") for child in path.read_text().split()
        ]
    except OSError:
        return 0
    return max([own, *map(largest_below, children)])


def large(scratch):
    """The most memory of its own that any of darn's processes has, leaving out the files that git maps."""
    project = Project.create(scratch, "large", {})
    for name in ("committed", "untracked"):
        project.commit()
        host(f"head -c 300000000 /dev/urandom >{name}", project, scratch)
    project.git("repack", "-adq")
    kib = 0
    with subprocess.Popen([DARN, "--json", "fix", project.path, "--check", "true"], stdout=subprocess.DEVNULL) as darn:
        while darn.poll() is None:
            kib = max(kib, largest_below(darn.pid))
            time.sleep(0.01)
    assert darn.returncode == 0
    print(f"| peak memory with two files of 300 MB | | | {kib / 1000:.0f} MB | | |", flush=True)


def report(scratch, chosen, names):
    scratch.chmod(0o755)
    print("| Work | Project | Unit | Units | Target | Where the time went |\n|---|---|--:|--:|---|---|")
    for name in names if set(chosen) & set(ROWS[:4]) else []:
        trial = Trial(name, scratch)
        for row in ROWS[:4]:
            if row in chosen:
                getattr(trial, row)()
    os.environ["DARN_STATE"] = str(scratch / "state")
    for row in (drift, second, large):
        if row.__name__ in chosen:
            row(scratch)
    print()
