"""`make soak`: many promoted incidents in a row must leave memory, descriptors and disk flat."""

import os
import re
from pathlib import Path

import pytest

INCIDENTS = int(os.environ.get("DARN_SOAK_INCIDENTS", 1000))
WARM_UP = 50


def kilobytes(*roots):
    return sum(path.lstat().st_blocks for root in roots for path in [root, *root.rglob("*")]) // 2


def family(pid):
    children = " ".join(path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children"))
    return [pid, *(descendant for child in children.split() for descendant in family(int(child)))]


def measure(shop, sandboxd, state):
    shop.until(lambda: len(shop.daemon.incidents()) == 1 and not list(state.glob("logs/*")), "retention")
    figures = {}
    for name, pids in (("darnd", [shop.daemon.process.pid]), ("darn-sandboxd", family(sandboxd.process.pid)[:2])):
        status = "".join(Path(f"/proc/{pid}/status").read_text() for pid in pids)
        figures[f"{name} memory, KiB"] = sum(map(int, re.findall(r"VmRSS:\s+(\d+)", status)))
        figures[f"{name} descriptors"] = sum(len(os.listdir(f"/proc/{pid}/fd")) for pid in pids)
    figures["database, logs and journals, KiB"] = kilobytes(*state.glob("darn.db*"), state / "logs", state / "journal")
    figures["pool, KiB"] = kilobytes(state / "pool")
    figures["staging, KiB"] = kilobytes(shop.staging)
    figures["mirror, KiB"] = kilobytes(state / "mirrors")
    return figures


@pytest.mark.timeout(0)
def test_nothing_grows(sandboxd, shop, state, capsys):
    shop.daemon.config["retention"] = {"logs": "3s", "incidents": "3s"}
    shop.start("staging")
    for number in range(WARM_UP + INCIDENTS):
        if number == WARM_UP:
            start = measure(shop, sandboxd, state)
        shop.reach("promoted", shop.report(shop.upstream.push({"notes.txt": f"{number}\n"})))
    end = measure(shop, sandboxd, state)

    with capsys.disabled():
        print(f"\n| After {WARM_UP} incidents, and {INCIDENTS} more | Start | End |\n|---|---|---|")
        print("\n".join(f"| {name} | {start[name]} | {end[name]} |" for name in start))
    # The mirror holds upstream's history, which has gained a commit for each incident.
    allowance = {"mirror, KiB": 8 * 1024 + 2 * INCIDENTS, "darnd descriptors": 4, "darn-sandboxd descriptors": 8}
    grown = [name for name in start if end[name] > start[name] + allowance.get(name, start[name] // 10)]
    assert not grown
