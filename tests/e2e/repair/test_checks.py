"""Named checks, their reports, known failures, and tests that fail by chance."""

import json
from http.server import BaseHTTPRequestHandler

import pytest

from harness import needs
from harness.fix import BROKEN, CHECK, MEND, fix
from harness.repair import Repairs
from harness.serving import serving

pytestmark = pytest.mark.usefixtures("system_path")

PASSING = '<testsuite><testcase classname="shop" name="totals"/></testsuite>\n'
FAILING = '<testsuite><testcase classname="shop" name="totals"><failure message="2 is not 3"/></testcase></testsuite>\n'


def recipe(**keys):
    return {".darn.yaml": json.dumps(keys)}


def test_a_check_is_judged_by_the_reports_that_it_writes(darn, make_project):
    checks = [
        {"name": "build", "run": "mkdir -p 'out é' && echo $MODE > 'out é/built'", "env": {"MODE": "fast"}},
        {"name": "unit", "run": "grep -q fast */built && sh runner", "reports": "*.xml", "ci_job": ["test (*)"]},
    ]
    runner = "cp result 'out é/junit.xml'\n"
    project = make_project({**recipe(checks=checks), ".gitignore": "out*\n", "runner": runner, "result": FAILING})
    project.write({"out é/stale.xml": FAILING.replace("totals", "stale")})
    result = fix(
        darn,
        project,
        "fixed",
        check=None,
        mend=f"echo '{PASSING}' > result",
        malformed="echo '<testsuite><testcase' > result",
        committed=f"echo true > runner; echo '{PASSING}' > report.xml",
        link="echo 'ln -s result linked.xml' > runner",
    )
    assert (result["winner"], result["check"], result["failed_tests"]) == ("mend", "unit", ["shop::totals"])
    assert "exited 0, but its report has 1 failed" in result["excerpt"] and "2 is not 3" in result["excerpt"]
    assert "'out é/junit.xml': line 1: unclosed token" in result["malformed"]["reason"]
    assert "wrote no report that matches '*.xml'" in result["committed"]["reason"]
    assert "not a regular file" in result["link"]["reason"]
    assert {result[name]["verdict"] for name in ("malformed", "committed", "link")} == {"failed"}


def test_only_the_operator_gives_a_check_a_root_file_system_of_its_own(
    darn, daemon, make_project, scratch, monkeypatch
):
    (scratch / "sandboxd.json").write_text('{"rootfs": {"own": "/"}}')
    monkeypatch.setenv("DARN_SANDBOXD_CONFIG", str(scratch / "sandboxd.json"))
    checks = [
        {"name": "here", "run": "touch /tmp/here"},
        {"name": "apart", "run": f"test ! -e /tmp/here -a -e /tmp/set-up && {CHECK}", "rootfs": "own"},
    ]
    project = make_project(BROKEN)
    repair = Repairs(daemon, project, setup="touch /tmp/set-up", checks=checks, fixers={"mend": MEND})
    assert repair("fixed")["check"] == "apart"

    project.write(recipe(checks=checks))
    assert "only the operator's file" in darn.json("fix", project, exit=2)["error"]


TESTS = """
import unittest
from shop import *

class Shop(unittest.TestCase):
    def test_old_a(self): self.fail()
    def test_old_b(self): self.fail()
    def test_old_c(self): self.fail()
    def test_price(self): self.assertEqual(PRICE, 3)
    def test_tax(self): self.assertEqual(TAX, 1)
"""
OLD = [f"test_shop.Shop.test_old_{letter}" for letter in "abc"]
UNITTEST = "python3 -B -S -m unittest"
SHOP = {"test_shop.py": TESTS, "shop.py": "PRICE = 3\nTAX = 1\n"}


def break_price(make_project):
    project = make_project(SHOP)
    memory = {"last_green": project.head}
    project.push({"shop.py": "PRICE = 2\nTAX = 1\n"})
    return project, memory


def test_tests_that_were_already_red_do_not_block_the_fix_and_are_listed(daemon, make_project):
    project, memory = break_price(make_project)
    mend = "sed -i s/2/3/ shop.py"
    fixers = {
        "mend": mend,
        "trade": "sed -i 's/2/3/; s/1/0/' shop.py",
        "skip": "sed -i 's/self.assertEqual(PRICE, 3)/self.skipTest(1)/' test_shop.py",
        "crash": f"{mend}; echo 'import atexit, os; atexit.register(os.abort)' >> shop.py",
        "later": f"{mend}; touch untidy",
    }
    checks = [{"name": "unit", "run": UNITTEST}, {"name": "tidy", "run": "test ! -e untidy"}]
    result = Repairs(daemon, project, checks=checks, fixers=fixers)("fixed", memory=memory)
    assert (result["winner"], result["known_failures"]) == ("mend", OLD)
    assert result["failed_tests"] == ["test_shop.Shop.test_price"]
    assert "test_tax' is not a known failure" in result["trade"]["reason"]
    assert "test_price' is not seen to pass" in result["skip"]["reason"]
    assert "only known failures are named, but" in result["crash"]["reason"]
    assert "check 'tidy' exited 1" in result["later"]["reason"]


@pytest.mark.parametrize("listed", [False, True])
def test_a_known_test_that_now_fails_for_another_reason_is_flagged(daemon, make_project, listed):
    tests = TESTS.replace("a(self): self.fail()", "a(self): self.assertEqual(UNIT, 'kg')")
    tests = tests.replace("b(self): self.fail()", "b(self): self.fail(__import__('random').randrange(10**8))")
    project = make_project({"test_shop.py": tests, "shop.py": "PRICE = 3\nTAX = 1\nUNIT = 'g'\n"})
    memory = {} if listed else {"last_green": project.head}
    project.push({"shop.py": "PRICE = 2\nTAX = 1\nUNIT = 'g'\n"})
    fixers = {"mend": "sed -i s/2/3/ shop.py", "worse": "sed -i 's/2/3/; s/UNIT/SIZE/' shop.py"}
    repair = Repairs(daemon, project, check=UNITTEST, fixers=fixers, known_failures=OLD if listed else [])
    result = repair("fixed", memory=memory)
    assert (result["mend"]["flags"], result["worse"]["flags"]) == ([], ["guess"])
    assert "test_old_a' now fails for another reason: NameError" in result["worse"]["reason"]


def test_old_failures_alone_are_a_failure_unless_the_operator_lists_them(daemon, make_project):
    project = make_project(SHOP)
    memory = {"last_green": project.head}
    project.push({"notes": "more\n"})
    repair = Repairs(daemon, project, check=UNITTEST, fixers={"idle": "touch idle"})
    assert repair("unfixed", memory=memory)["failed_tests"] == OLD

    repair.configure(check=UNITTEST, known_failures=OLD)
    assert repair("green")["known_failures"] == OLD
    repair.configure(check=f"{UNITTEST} && false", known_failures=OLD)
    assert "steps that a failed test keeps from running" in repair("unfixed")["reason"]


def test_known_failures_hold_when_the_fix_is_verified_again_for_promotion(daemon, make_project):
    project = make_project(SHOP)
    stages = {"dev": {"type": "worktree", "path": str(project.path), "check": UNITTEST}}
    fixers = [{"name": "mend", "run": "sed -i s/2/3/ shop.py"}]
    pipelines = {"branch": ["sandbox", "verify", "dev"]}
    daemon.add_project(project, check=UNITTEST, fixers=fixers, stages=stages, pipelines=pipelines).start()
    daemon.webhook(project, status="success")
    project.push({"shop.py": "PRICE = 2\nTAX = 1\n"})
    daemon.webhook(project)
    incident = daemon.wait_for("waiting")
    project.push({"notes": "the branch moves on\n"})
    daemon.darn("approve", str(incident["id"]))
    daemon.wait_for("promoted")
    assert project.read("shop.py") == SHOP["shop.py"]


@pytest.fixture
def dice():
    """Forks share nothing, so a check asks this server how its run ends: a list for each content of `value`."""
    throws = {}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(204 if throws[self.path[1:]].pop(0) == "pass" else 500)
            self.end_headers()

        def log_message(self, *_):
            pass

    with serving(Handler) as server:
        yield throws, server.host, f"curl -sf --noproxy '' -x $http_proxy http://{server.host}/$(cat value)"


@needs("curl")
@pytest.mark.parametrize(
    "unpatched, patched, outcome, reason",
    [
        ("fail fail fail fail", "pass pass fail", "unfixed", "it passed once, but not again"),
        ("fail fail fail pass", "pass pass pass", "flaky", None),
    ],
)
def test_no_fixer_gets_credit_for_luck(darn, make_project, dice, unpatched, patched, outcome, reason):
    throws, host, check = dice
    throws.update(bad=unpatched.split(), good=patched.split())
    result = fix(darn, make_project(BROKEN), outcome, "--allow", host, check=check, lucky=MEND)
    assert result["winner"] is None and throws == {"bad": [], "good": []}
    assert reason is None or reason in result["lucky"]["reason"]


@needs("curl")
def test_repeat_needs_every_run_to_pass_each_in_a_fresh_fork(darn, make_project, dice):
    throws, host, check = dice
    project = make_project({**BROKEN, **recipe(check=f"mkdir once && {check}", repeat=3)})
    throws["bad"] = ["pass"] * 3
    fix(darn, project, "green", "--allow", host, check=None)
    assert throws["bad"] == []
    throws["bad"] = ["pass", "pass", "fail"] + ["pass"] * 6
    assert fix(darn, project, "flaky", "--allow", host, check=None, mend=MEND)["candidates"] == []


def test_setup_runs_again_when_the_fix_changes_a_lockfile(darn, make_project):
    project = make_project({"package-lock.json": "old\n", ".gitignore": "node_modules\n"})
    setup = "mkdir node_modules && cp package-lock.json node_modules/installed"
    fixers = {"lock": "echo new > package-lock.json", "install": "echo new > node_modules/installed; touch done"}
    result = fix(darn, project, "fixed", "--setup", setup, check="grep -x new node_modules/installed", **fixers)
    assert (result["lock"]["files"], result["install"]["verdict"]) == (["package-lock.json"], "failed")


NODE_TESTS = """
const {test} = require('node:test'), assert = require('assert'), fs = require('fs');
test('old', () => assert.fail());
test('value', () => assert.equal(fs.readFileSync('value', 'utf8'), 'good\\n'));
"""
RUNNERS = [
    pytest.param(
        "/usr/bin/python3 -B -m pytest -q -pno:cacheprovider",
        {"test_a.py": "def test_old(): assert 0\ndef test_value(): assert open('value').read() == 'good\\n'\n"},
        "test_a.py::test_old",
        id="pytest",
    ),
    pytest.param(
        "npm test",
        {"package.json": '{"scripts": {"test": "node --test"}}', "a.test.js": NODE_TESTS},
        "old",
        id="npm",
        marks=needs("npm"),
    ),
]


@pytest.mark.heavy
@pytest.mark.parametrize("check, files, old", RUNNERS)
def test_real_runners_prove_that_only_known_failures_remain(darn, make_project, check, files, old):
    project = make_project({**BROKEN, **files, **recipe(known_failures=old)})
    assert fix(darn, project, "fixed", check=check, mend=MEND)["known_failures"] == [old]
