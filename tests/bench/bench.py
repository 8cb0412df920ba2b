"""Measures darn beside its peers, and prints Markdown tables. Needs root and about 15 GB of disk."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import namedtuple
from pathlib import Path
from unittest.mock import patch

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

import database  # noqa: E402
import history  # noqa: E402
import hooks  # noqa: E402
import rows  # noqa: E402
import speed  # noqa: E402
import trees  # noqa: E402
from harness.leaks import WorkerCgroups  # noqa: E402
from harness.programs import Cli  # noqa: E402
from harness.services import Daemon, SandboxService  # noqa: E402

TREE_ROWS, LOADS = ["fork", "cli", "spare", "diff", "live", "webhook"], ["idle", "busy"]
ROWS = [*TREE_ROWS, "hooks", "queue", "idle", "postgres", *speed.ROWS]
TREES = ["1000", "10000", "100000", "linux"]
LARGE, SMALL = "100,000", "1,000"
Figure = namedtuple("Figure", "tree load work ours peer theirs")
began = time.monotonic()


def progress(text):
    print(f"[{time.monotonic() - began:4.0f} s] {text}", file=sys.stderr, flush=True)


def amount(work, value):
    if value is None:
        return "not installed"
    if work == rows.MEMORY:
        return f"{value / 1e6:.2f} MB"
    return f"{value:.2f} s" if value >= 1 else f"{value * 1000:.1f} ms"


def line(figure):
    ratio = f"{figure.theirs / figure.ours:.1f}" if figure.theirs else ""
    ours, theirs = amount(figure.work, figure.ours), amount(figure.work, figure.theirs)
    return f"| {figure.work} | {figure.tree} | {figure.load} | {ours} | {figure.peer} | {theirs} | {ratio} |"


def targets(figures):
    """Yields each target, its measure on every tree that it names, and whether the worst must be above the bound."""

    def ratios(work, peer=None, tree=None):
        chosen = [f for f in figures if f.work == work and peer in (None, f.peer) and tree in (None, f.tree)]
        return [f.theirs / f.ours for f in chosen if f.theirs]

    diffs = {f.tree: f.ours for f in figures if f.work == rows.DIFF}
    growth = [diffs[LARGE] / diffs[SMALL]] if LARGE in diffs and SMALL in diffs else []
    yield f"fork: 3 times faster than {rows.NSPAWN}", ratios(rows.FORK, rows.NSPAWN), 3, True
    yield f"fork: 100 times faster than {rows.WORKTREE} at {LARGE}", ratios(rows.FORK, rows.WORKTREE, LARGE), 100, True
    yield "cli: at most twice the time of `bwrap --tmp-overlay`", ratios(rows.CLI), 0.5, True
    yield "spare: at least as fast as `bwrap --tmp-overlay`", ratios(rows.SPARE), 1, True
    yield f"diff: at {LARGE} files, at most 1.5 times the cost at {SMALL}", growth, 1.5, False
    yield "live: all answer, under 3 MB each", [f.ours / 1e6 for f in figures if f.work == rows.MEMORY], 3, False
    yield f"webhook: level with the script at {SMALL}", ratios(rows.WEBHOOK, tree=SMALL), 1, True
    yield f"webhook: 10 times faster than the script at {LARGE}", ratios(rows.WEBHOOK, tree=LARGE), 10, True


def verdict(_, values, bound, above):
    if not values:
        return "not measured"
    worst = min(values) if above else max(values)
    return f"{worst:.2f}, {'met' if (worst >= bound if above else worst <= bound) else '**missed**'}"


def report(figures, info):
    print(f"Linux {os.uname().release}, {os.cpu_count()} cores, the {info['backend']} back end.")
    for item in info["unenforced"]:
        print(f"The {item['limit']} limit was not enforced: {item['why']}.")
    print("\n| Target | Idle, worst tree | Beside a busy writer |\n|---|---|---|")
    for pair in zip(*(targets([f for f in figures if f.load == load]) for load in LOADS)):
        print(f"| {pair[0][0]} | {verdict(*pair[0])} | {verdict(*pair[1])} |")
    print("\n| Work | Files | Load | darn | Peer | Peer's figure | Peer / darn |\n|---|---|---|--:|---|--:|--:|")
    order = list(dict.fromkeys((f.work, f.peer) for f in figures))
    for figure in sorted(figures, key=lambda f: order.index((f.work, f.peer))):
        print(line(figure))


def measure_tree(name, options, scratch, figures):
    """Each tree gets a new service and pool. Returns what the service says of itself."""
    progress(f"making the tree '{name}'")
    service, daemon = SandboxService(scratch), Daemon(scratch, Cli(scratch))
    with trees.made(name, scratch) as tree:
        try:
            service.start()
            driver = rows.Rows(service, daemon, tree, False).driver
            progress(f"uploaded in {rows.timed(driver('create', 'base', tree.path)):.1f} s")
            trees.run(*driver("fork", "base"))
            os.sync()
            for row in options.rows:
                if row == "webhook" and name not in options.webhook_trees:
                    continue
                for load in options.loads:
                    for result in getattr(rows.Rows(service, daemon, tree, load == "busy"), row)():
                        figures.append(Figure(tree.label, load, *result))
                        progress(line(figures[-1]))
            return json.loads(trees.run(*driver("info", "base")))
        finally:
            for program in (daemon, service):
                if program.running:
                    program.stop()
            shutil.rmtree(scratch / "state")


def parse():
    def choices(known, numbers=False):
        def split(text):
            for word in text.split(","):
                if word not in known and not (numbers and word.isdecimal() and 1 < int(word) <= 1000000):
                    raise argparse.ArgumentTypeError(f"'{word}' is not one of {', '.join(known)}")
            return text.split(",")

        return split

    parser = argparse.ArgumentParser(prog="make bench BENCH=", description=__doc__)
    parser.add_argument("--rows", type=choices(ROWS), default=ROWS, help=",".join(ROWS))
    parser.add_argument("--trees", type=choices(TREES, True), default=TREES, help="numbers of files, or linux")
    parser.add_argument("--webhook-trees", type=choices(TREES, True), default=TREES[:3], help="those for that row")
    parser.add_argument("--loads", type=choices(LOADS), default=LOADS, help=",".join(LOADS))
    names = list(speed.SUBJECTS)
    parser.add_argument("--projects", type=choices(names), default=names, help="those for the rows of repairs")
    return parser.parse_args()


def main():
    options = parse()
    if os.geteuid() != 0:
        sys.exit("The benchmark needs root.")
    if not os.environ.get("DARN_BENCH_NAMESPACE"):
        # However the run ends, its mounts end with it.
        environment = {**os.environ, "DARN_BENCH_NAMESPACE": "1"}
        os.execvpe("unshare", ["unshare", "--mount", sys.executable, "-B", *sys.argv], environment)
    trees.run("mount", "-t", "tmpfs", "tmpfs", "/run")  # systemd-nspawn needs one.
    chosen, options.rows = options.rows, [row for row in options.rows if row in TREE_ROWS]
    if not options.rows:
        options.trees = []
    if "linux" in options.trees and not trees.LINUX.exists():
        progress("NOT MEASURED: the Linux tree needs the package linux-source-6.1")
        options.trees = [name for name in options.trees if name != "linux"]

    figures, info = [], None
    with tempfile.TemporaryDirectory(prefix="darn-bench-", dir=os.environ.get("TMPDIR", "/var/tmp")) as folder:
        os.environ["DARN_STATE"] = f"{folder}/state"
        with WorkerCgroups():
            try:
                if "hooks" in chosen:
                    hooks.report(Path(folder))
                    shutil.rmtree(os.environ["DARN_STATE"])
                if "queue" in chosen or "idle" in chosen:
                    with tempfile.TemporaryDirectory(dir=folder) as own, patch.dict(
                        os.environ, DARN_STATE=f"{own}/state"
                    ):
                        history.report(Path(own), chosen)
                if "postgres" in chosen:
                    with tempfile.TemporaryDirectory(dir=os.path.dirname(folder)) as own, patch.dict(
                        os.environ, DARN_STATE=f"{own}/state"
                    ):
                        database.report(Path(own))
                if set(chosen) & set(speed.ROWS):
                    with tempfile.TemporaryDirectory(dir=os.path.dirname(folder)) as own, patch.dict(os.environ):
                        speed.report(Path(own), chosen, options.projects)
                for name in options.trees:
                    info = measure_tree(name, options, Path(folder), figures)
            except (AssertionError, subprocess.CalledProcessError) as error:
                sys.exit(f"The benchmark failed: {error}")
            finally:
                if info:
                    report(figures, info)
    progress("done")


if __name__ == "__main__":
    main()
