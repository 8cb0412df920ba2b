"""Runs `darn fix` with no flags in each red clone of a folder. NAME.patch beside the clone NAME is its own fix."""

import json
import re
import signal
import subprocess
import time
from collections import Counter, namedtuple
from concurrent.futures import ThreadPoolExecutor

from harness.programs import DARN

Row = namedtuple("Row", "name outcome winner flags likeness seconds")
REPRODUCED = ("fixed", "partial", "needs-review", "unfixed", "not mended")


def changed_lines(diff):
    lines, path = Counter(), None
    for line in diff.splitlines():
        if header := re.match(r"diff --git a/.* b/(.*)", line):
            path = header[1]
        elif re.match(r"(?!\+\+\+ |--- )[-+]", line):
            lines[path, line] += 1
    return lines


def likeness(patch, own_fix):
    if not patch or not own_fix.exists():
        return "-"
    ours, theirs = changed_lines(patch), changed_lines(own_fix.read_text(errors="replace"))
    if ours == theirs:
        return "the same"
    return "a part of it" if ours <= theirs else f"{(ours & theirs).total()} of {ours.total()} lines are in it"


def mend(clone, options, results):
    start, document, outcome = time.monotonic(), results / f"{clone.name}.json", None
    argv = ["timeout", "--foreground", "--signal=INT", str(options.seconds), DARN, "fix", "--json", "--verbose", clone]
    with open(results / f"{clone.name}.log", "wb", buffering=0) as log, open(document, "w") as output:
        with subprocess.Popen(argv, stdout=output, stderr=subprocess.PIPE) as darn:
            for line in darn.stderr:
                log.write(b"%4d %s" % (time.monotonic() - start, line))
                # `revert` comes last, and is never a fix.
                if options.no_culprit and line == b"revert: fixing\n":
                    outcome = "not mended"
                    darn.send_signal(signal.SIGINT)
    result = json.loads(document.read_text() or "{}")
    outcome = result.get("outcome") or outcome or ("out of time" if darn.returncode == 124 else "error")
    best = next((one for one in result.get("candidates", []) if one["fixer"] == result["winner"]), {})
    compared = likeness(best.get("patch"), clone.with_name(clone.name + ".patch"))
    return Row(clone.name, outcome, best.get("fixer", "-"), best.get("flags", []), compared, time.monotonic() - start)


def clones_part(makers, scratch, options):
    results = options.clones / ".results"
    results.mkdir(exist_ok=True)
    clones = sorted(path.parent for path in options.clones.glob("*/.git"))
    rows = []
    print("| Clone | Outcome | Fixer | Flags | Against the project's own fix | Time |\n|---|---|---|---|---|--:|")
    with ThreadPoolExecutor(options.width) as pool:
        for row in pool.map(lambda clone: mend(clone, options, results), clones):
            cells = [*row[:3], ", ".join(row.flags) or "-", row.likeness, f"{row.seconds:.0f} s"]
            print(f"| {' | '.join(cells)} |", flush=True)
            rows.append(row)
    outcomes = Counter(row.outcome for row in rows)
    # One that ran out of time may have been reproduced, so it counts as not mended.
    tried = sum(outcomes[outcome] for outcome in (*REPRODUCED, "out of time"))
    measured = f"{outcomes['fixed']} of {tried}, and {outcomes['partial']} in part"
    yield "40% of the real failures that are reproduced are fixed", measured, 0 < 0.4 * tried <= outcomes["fixed"]
