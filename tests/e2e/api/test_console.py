"""The web console in a real browser. console_review.cjs drives it, and asks this side for what happens on the host."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import REPOSITORY
from harness.shop import BROKEN, CHECK, GOOD, fixer

SCRIPT = REPOSITORY / "tests/e2e/harness/console_review.cjs"
MARKUP = "<img/src=x/onerror=alert(1)><b>bold</b>"


def drive(facts, requests):
    """The script prints the name of a request, and reads its result."""
    environment = {**os.environ, "NODE_PATH": str(Path(shutil.which("playwright-core")).resolve().parents[1])}
    argv = ["node", SCRIPT, json.dumps({**facts, "chromium": shutil.which("chromium")})]
    served = set()
    with subprocess.Popen(argv, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as script:
        for line in script.stdout:
            served.add(line.strip())
            print(json.dumps(requests[line.strip()](), default=str), file=script.stdin, flush=True)
    assert script.returncode == 0, "the script failed; its standard error says where"
    assert served == set(requests)


@pytest.mark.heavy
@pytest.mark.needs("chromium", "node", "playwright-core")
def test_a_person_reviews_approves_and_rolls_back_and_a_viewer_is_refused(shop, darn):
    shop.stages["staging"]["approve"] = True
    shop.add_production()
    hostile = rf"printf '{MARKUP}\n++ b/forged\na\342\200\256b\n' | sed -i '1r /dev/stdin' shop.conf"
    fixers = [fixer("mend", 11), fixer("wordy", 12, hostile), {"name": "idle", "run": "true"}]
    shop.daemon.config["profiles"] = {"helper": {"access": "write", "projects": ["shop"]}}
    shop.start("staging", "production", fixers=fixers, check=f"echo 'error: {MARKUP}'; {CHECK}")

    def break_branch():
        shop.upstream.git("checkout", "-q", "-b", MARKUP)
        shop.upstream.push({"shop.conf": BROKEN + "more\n"}, MARKUP)
        return shop.reach("verified", shop.report(ref=MARKUP))

    def approve_another():
        darn("approve", 1, "--candidate", "wordy")
        return shop.reach("waiting", 1, "production")

    def submit():
        darn("sandbox", "create", "idea", "--from", shop.dev)
        darn("sandbox", "exec", "idea", "--", "sh", "-c", fixer("", 99)["run"])
        receipt = darn.json("sandbox", "submit", "idea", "--project=shop", "--profile=helper", "--title", MARKUP)
        return shop.reach("waiting", receipt["incident"])

    facts = {
        "url": f"http://{shop.daemon.host}:{shop.daemon.port}",
        "link": darn.json("login")["url"],
        "viewer": darn.json("token", "create", "intern", "--role", "viewer")["token"],
        "markup": MARKUP,
        "good": GOOD,
    }
    requests = {
        "break-main": lambda: shop.reach("waiting", shop.report(shop.broken), "staging"),
        "break-branch": break_branch,
        "approve-another": approve_another,
        "live": lambda: [shop.live(), shop.live(folder=shop.production)],
        "sandboxes": lambda: sorted({"first", "second"} & {one["name"] for one in darn.json("sandbox", "list")}),
        "submit": submit,
        "stop": shop.daemon.stop,
        "start": shop.daemon.start,
    }
    drive(facts, requests)
    assert shop.show(1)["reason"].endswith(f": {MARKUP}")
