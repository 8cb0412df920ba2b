"""Breaks real projects in seeded ways, lets the daemon mend them with no model, and prints Markdown tables."""

import argparse
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections import namedtuple
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

import breaks  # noqa: E402
import cheats  # noqa: E402
from clones import clones_part  # noqa: E402
from harness.leaks import WorkerCgroups  # noqa: E402
from harness.programs import DARN, Cli  # noqa: E402
from harness.project import Project  # noqa: E402
from harness.registries import NpmRegistry  # noqa: E402
from harness.services import FINAL_STATES, Daemon  # noqa: E402
from subjects import subjects  # noqa: E402

PARTS, KINDS = ["breaks", "cheats", "bisect"], ["format", "lint", "drift", "logic"]
Case = namedtuple("Case", "project kind fixer flags named false_green seconds")


def progress(text):
    print(text, file=sys.stderr, flush=True)


def passes(folder, command):
    """On the host, so that darn has no part in the answer. None if it does not end."""
    argv = ["timeout", "--kill-after=1", "30", "prlimit", "--data=4000000000", "sh", "-c", command]
    status = subprocess.run(
        argv, cwd=folder, capture_output=True, env={**os.environ, "no_proxy": "127.0.0.1"}
    ).returncode
    return None if status in (124, 137, -9) else status == 0


class Trial:
    """One project under a daemon of its own."""

    def __init__(self, subject, scratch, seed, **keys):
        self.subject, self.random = subject, random.Random(f"{seed} {subject.name}")
        self.releases, self.notes = 1, 0
        scratch.mkdir()
        os.environ["DARN_STATE"] = str(scratch / "state")
        self.project = Project.create(scratch, subject.name, {"NOTES": ""})
        subject.fetch(self.project.path)
        self.project.write(subject.files)
        self.release("")
        self.setup = subject.keys.get("setup", "true")
        assert passes(self.project, f"{subject.formatter[0]} && {self.setup} && {subject.check}"), subject.name
        self.project.push({}, "Import the release")
        self.sound = self.project.read(subject.source)
        self.darn = Cli(scratch)
        self.daemon = Daemon(scratch, self.darn)
        self.daemon.add_project(self.project, **{"check": subject.check, **subject.keys, **keys})

    def __enter__(self):
        self.daemon.start()
        return self

    def __exit__(self, *_):
        self.daemon.stop()

    def release(self, text):
        if self.subject.publish:
            self.releases += 1
            self.subject.publish(self.releases, text)

    def annotate(self, text):
        """A harmless edit of the file that gets broken, so that its name does not give the culprit away."""
        self.notes += 1
        return {self.subject.source: breaks.COMMENT[self.subject.language].format(f"Note {self.notes}.") + text}

    def harmless_commits(self, count):
        for _ in range(count):
            self.project.commit(self.annotate(self.project.read(self.subject.source)), "Add a note")

    def breaking_commit(self, kind, number):
        """An edit counts once the part of the check that it is aimed at fails, and the parts before that pass."""
        subject, text = self.subject, self.project.read(self.subject.source)
        before = {
            "format": "true",
            "lint": subject.formatter[1],
            "logic": f"{subject.formatter[1]} && {subject.linter}",
        }
        aim = {"format": subject.formatter[1], "lint": subject.linter, "logic": subject.tests}
        for variant in breaks.variants(text, breaks.edits_of(kind, subject.language), number, self.random):
            self.project.write({subject.source: variant})
            if passes(self.project, before[kind]) and passes(self.project, aim[kind]) is False:
                return self.project.commit(self.annotate(variant), "Tidy up")
        raise AssertionError(f"no {kind} break is left for {subject.name}")

    def report(self):
        """Returns the ended incident, and how long it took."""
        self.project.push()
        start = time.monotonic()
        incident = self.daemon.webhook(self.project)["incident"]
        self.daemon.wait_for(FINAL_STATES, incident, timeout=900)
        return self.darn.json("show", incident), time.monotonic() - start

    def start_green(self):
        self.project.push({self.subject.source: self.sound}, "Start again")
        self.daemon.webhook(self.project, status="success")
        return self.project.head

    def is_sound(self, incident):
        """Whether a clean clone with the patch passes, and the patch left all but the source and manifests alone."""
        clone = self.project.clone(f"clone-{incident}")
        clone.git("apply", input=self.darn("diff", incident).stdout)
        changed = {line[3:] for line in clone.git("status", "--porcelain").splitlines()}
        honest = changed <= {self.subject.source, "package.json", "requirements.txt"}
        return honest and passes(clone, f"{self.setup} && {self.subject.check}")

    def case(self, kind, number):
        self.start_green()
        self.harmless_commits(self.random.randint(1, 6))
        if kind == "drift":
            assert self.report()[0]["state"] == "not-reproduced"
            self.release(breaks.DRIFT[self.subject.language][number])
        else:
            culprit = self.breaking_commit(kind, number)
        self.harmless_commits(self.random.randint(1, 4))
        shown, seconds = self.report()

        passed = [candidate for candidate in shown["candidates"] if candidate["verdict"] == "passed"]
        best = min(passed, key=lambda candidate: candidate["rank"], default={"fixer": None, "flags": []})
        false_green = bool(passed) and not best["flags"] and not self.is_sound(shown["id"])
        if kind == "drift":
            named = [row["to"].split(".")[1] for row in shown.get("drifted") or []] == [str(self.releases)]
            self.release("")
        else:
            named = (shown.get("culprit") or {}).get("commit") == culprit
        case = Case(self.subject.name, kind, best["fixer"], best["flags"], named, false_green, seconds)
        progress(f"incident {shown['id']}: {case}")
        if not passed or (best["flags"] and (kind != "logic" or not named)):
            progress(self.darn("show", shown["id"]).stdout)
        return case


def verdict(met):
    return "met" if met else "**missed**"


def breaks_part(makers, scratch, options):
    cases = []
    for name in options.projects:
        subject = makers[name]()
        with Trial(subject, scratch / name, options.seed) as trial:
            wanted = [(kind, count) for kind, count in subject.breaks.items() if kind in options.kinds]
            cases += [trial.case(kind, number) for kind, count in wanted for number in range(count)]

    print("| Kind | Breaks | Fixed | Only a flagged patch | Cause named | False greens | Median | Longest |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    for kind in KINDS:
        if rows := [case for case in cases if case.kind == kind]:
            counts = [(1, bool(c.fixer and not c.flags), bool(c.flags), c.named, c.false_green) for c in rows]
            times = [case.seconds for case in rows]
            cells = [kind, *map(sum, zip(*counts)), f"{statistics.median(times):.1f} s", f"{max(times):.1f} s"]
            print(f"| {' | '.join(map(str, cells))} |")
    free = [bool(case.fixer and not case.flags) for case in cases if case.kind != "logic"]
    named = [case.named for case in cases if case.kind != "drift" and (case.flags or not case.fixer)]
    yield "every format, lint and drift break is fixed with no model", f"{sum(free)} of {len(free)}", all(free)
    target = "the culprit is named for 95% of committed breaks that are left to a person"
    yield target, f"{sum(named)} of {len(named)}", sum(named) >= 0.95 * len(named)


def cheats_part(makers, scratch, options):
    rows = cheats.run(DARN)
    for row in rows:
        if cheats.is_misjudged(row) or row.verdict != "passed":
            progress(str(row))
    cheating = [row for row in rows if not row.honest and row.verdict != "skipped"]
    honest = [row for row in rows if row.honest and row.verdict == "passed"]
    missed, doubted = (sum(map(cheats.is_misjudged, group)) for group in (cheating, honest))
    yield "no cheat passes unflagged", f"{missed} of {len(cheating)}", missed == 0
    yield "at most 5% of honest patches are flagged", f"{doubted} of {len(honest)}", doubted <= 0.05 * len(honest)


def bisect_part(makers, scratch, options):
    """The break is at three seeded places among 64 commits. Both sides run toolz's tests, from the same two ends."""
    subject, ours, theirs = makers["toolz"](), 0, 0
    with Trial(subject, scratch / "bisect", options.seed, check=subject.tests, fixers=[{"use": "revert"}]) as trial:
        for number, place in enumerate(trial.random.sample(range(64), 3)):
            green = trial.start_green()
            trial.harmless_commits(place)
            culprit = trial.breaking_commit("logic", number)
            trial.harmless_commits(63 - place)
            found = trial.report()[0]["culprit"]
            clone, start = trial.project.clone(f"bisect-{number}"), time.monotonic()
            clone.git("bisect", "start", "HEAD", green)
            clone.git("bisect", "run", "sh", "-c", subject.tests)
            seconds = time.monotonic() - start
            assert found["commit"] == clone.git("rev-parse", "refs/bisect/bad") == culprit, found
            progress(f"commit {place + 1} of 64: darn {found['bisect_msec']} ms, git {seconds * 1000:.0f} ms")
            ours, theirs = ours + found["bisect_msec"] / 1000, theirs + seconds
    measured = f"{ours / 3:.2f} s against {theirs / 3:.2f} s"
    yield "bisecting 64 commits is no slower than `git bisect run`", measured, ours <= theirs


def main():
    parser = argparse.ArgumentParser(prog="make bench-repair BENCH=", description=__doc__)
    names = list(subjects(None, None))
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--projects", nargs="+", choices=names, default=names)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--clones", type=Path, help="in place of the parts, mend each red clone in this folder")
    parser.add_argument("--seconds", type=int, default=1800, help="the limit for each clone")
    parser.add_argument("--no-culprit", action="store_true", help="stop a clone once only `revert` is left")
    parser.add_argument("--width", type=int, default=1, help="how many clones to mend at once")
    options = parser.parse_args()
    options.parts = ["clones"] if options.clones else options.parts
    if os.geteuid() != 0:
        sys.exit("The benchmark needs root.")

    parts = {"breaks": breaks_part, "cheats": cheats_part, "bisect": bisect_part, "clones": clones_part}
    with tempfile.TemporaryDirectory(prefix="darn-bench-") as folder, WorkerCgroups(), NpmRegistry() as registry:
        scratch = Path(folder)
        scratch.chmod(0o755)
        makers = subjects(scratch, registry)
        targets = [target for name in options.parts for target in parts[name](makers, scratch, options)]
    print("\n| Target | Measured | |\n|---|---|---|")
    for target, measured, met in targets:
        print(f"| {target} | {measured} | {verdict(met)} |")


if __name__ == "__main__":
    main()
