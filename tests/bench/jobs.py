"""What it costs to run a workflow's jobs, beside act and a plain shell. The steps do next to nothing."""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

from harness.programs import DARN, Cli  # noqa: E402
from harness.project import Project  # noqa: E402
from harness.services import Daemon, SandboxService  # noqa: E402
from harness.workflows import CI, job, workflow  # noqa: E402

STEP = "test -e src/0"
SIZES = [(1, 3, 10), (20, 10, 10), (20, 10, 20000)]


def median_seconds(work, runs):
    def once():
        start = time.monotonic()
        work()
        return time.monotonic() - start

    return statistics.median(once() for _ in range(runs))


def row(scratch, jobs, steps, files, runs):
    matrix = {"matrix": {"n": list(range(jobs))}}
    tree = {f"src/{number}": str(number) for number in range(files)}
    project = Project.create(scratch, "shop", {**tree, CI: workflow(test=job(*[STEP] * steps, strategy=matrix))})
    daemon = Daemon(scratch, Cli(scratch))
    daemon.add_project(project)

    def command(*argv):
        return lambda: subprocess.run(argv, cwd=project, check=True, capture_output=True)

    def incident():
        project.push({"notes": str(time.time())})
        daemon.wait_for("not-reproduced", daemon.webhook(project)["incident"], timeout=900)

    one = f"git worktree add -q ../w; (cd ../w; {'; '.join([f'bash -ec {STEP!r}'] * steps)}); git worktree remove ../w"
    peers = {"fix": command(DARN, "fix"), "script": command("sh", "-ec", "; ".join([one] * jobs)), "daemon": incident}
    if shutil.which("act"):
        peers["act"] = command("act", "push", "--platform", "ubuntu-latest=-self-hosted", "--no-cache-server")
    service = SandboxService(scratch).start()
    try:
        daemon.start()
        times = {name: median_seconds(work, runs) for name, work in peers.items()}
    finally:
        daemon.stop()
        service.stop()
    cells = [
        f"{times[name]:.2f} s" if name in times else "not installed" for name in ("fix", "daemon", "act", "script")
    ]
    ratio = f"{times['act'] / times['fix']:.1f}" if "act" in times else "-"
    return f"| {jobs} of {steps} steps | {files:,} | {' | '.join(cells)} | {ratio} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3)
    runs = parser.parse_args().runs
    print("| Jobs | Files | `darn fix` | `darnd` | act | A worktree for each | act / `darn fix` |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for size in SIZES:
        with tempfile.TemporaryDirectory(prefix="darn-bench-") as folder:
            os.chmod(folder, 0o755)
            os.environ |= {"DARN_STATE": f"{folder}/state", "HOME": f"{folder}/home"}
            os.mkdir(os.environ["HOME"])
            print(row(Path(folder), *size, runs), flush=True)


if __name__ == "__main__":
    main()
