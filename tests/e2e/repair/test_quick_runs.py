"""Quick runs steer the search, and never decide. A check gets them once it takes two seconds, hence the sleeps."""

import pytest

from harness import needs, needs_root
from harness.fix import MEND, fix
from harness.repair import Repairs
from harness.workflows import CI, fix_jobs, job, workflow

pytestmark = [needs_root, needs("make", "cc")]

# main.o lacks its dependency on the header.
BUILD = {
    ".gitignore": "*.o\nslow\napp\n",
    "Makefile": "test: app\n\t./app\napp: slow main.o part.o\n\tcc -o app main.o part.o\n"
    "slow:\n\tsleep 2; touch slow\n",
    "main.c": '#include "limit.h"\nint part(void);\nint main(void) { return part() != LIMIT; }\n',
    "part.c": "int part(void) { return 1; }\n",
    "limit.h": "#define LIMIT 1\n",
}
PART = "sed -i s/2/1/ part.c"


def runs(result):
    return {part["name"]: part["runs"] for part in result["time"]["parts"]}


def slow_runs(result):
    return [part for part, log in result["logs"].items() for _ in range(log.count("sleep 2"))]


def test_only_the_first_run_and_the_winners_proof_build_from_nothing(daemon, make_project):
    project = make_project({**BUILD, "part.c": "int part(void) { return 2; }\n"})
    result = Repairs(daemon, project, check="make", fixers={"idle": "echo >>part.c", "mend": PART})("fixed")
    assert result["winner"] == "mend" and result["idle"]["verdict"] == "failed"
    assert slow_runs(result) == ["check", "verify mend"]
    # Three runs with the patch, and three more without that build its file again.
    assert (runs(result)["search"], runs(result)["confirmation"]) == (2, 4)
    assert result["logs"]["control mend"].count("part.c") == 3
    assert sum(part["seconds"] for part in result["time"]["parts"]) == pytest.approx(result["time"]["seconds"], abs=0.1)


def test_a_fix_that_a_missing_dependency_hides_from_make_is_found_by_the_proof(daemon, make_project):
    project = make_project({**BUILD, "limit.h": "#define LIMIT 2\n"})
    result = Repairs(daemon, project, check="make", fixers={"mend": "sed -i s/2/1/ limit.h"})("fixed")
    assert "contradicts its quick form" in result["notes"]
    assert slow_runs(result).count("control mend") == 3


def test_a_patch_that_passes_only_on_stale_output_fails(daemon, make_project):
    project = make_project({**BUILD, "part.c": "int part(void) { return 2; }\n"})
    result = Repairs(daemon, project, check="make", fixers={"both": f"{PART}; sed -i s/1/3/ limit.h"})("unfixed")
    assert "Error" not in result["logs"]["try both"] and result["both"]["verdict"] == "failed"


@pytest.mark.parametrize("path, text", [("part.c", "int part(void) { return 2; }\n"), ("limit.h", "#define LIMIT 2\n")])
def test_the_culprit_is_right_whether_or_not_make_sees_its_change(darn, make_project, path, text):
    project = make_project(BUILD)
    project.commit({"a": ""})
    culprit = project.commit({path: text})
    project.commit({"b": ""})
    result = fix(darn, project, "needs-review", "--fixer", "revert", check="make")
    assert (result["culprit"]["commit"], result["culprit"]["files"]) == (culprit, [path])
    assert path != "part.c" or runs(result)["proof"] == 1


def test_a_check_that_cannot_run_twice_in_one_place_is_repeated_in_full(daemon, make_project):
    check = "mkdir out || exit 0; touch out/a; sleep 2; grep -qx good value"
    result = Repairs(daemon, make_project({"value": "bad\n"}), check=check, fixers={"mend": MEND})("fixed")
    assert "try mend" not in result["logs"] and runs(result)["reruns"] == 4


@pytest.mark.parametrize("install, setups", [("-e .", 2), (".", 3)])
def test_only_an_editable_installation_is_kept_for_quick_runs(daemon, make_project, install, setups):
    project = make_project({**BUILD, "part.c": "int part(void) { return 2; }\n"})
    setup = f": pip install {install}; cat part.c"
    result = Repairs(daemon, project, setup=setup, check="make", fixers={"mend": PART})("fixed")
    assert ("try mend" in result["logs"]) == (install == "-e .") and min(runs(result)["setup"], 3) == setups


def test_a_quick_run_of_a_job_ends_with_the_step_that_failed(darn, make_project):
    steps = job("make test", "echo later step")
    project = make_project({**BUILD, "part.c": "int part(void) { return 2; }\n", CI: workflow(test=steps)})
    said = darn("fix", project, "--verbose", "--fixer", f"mend={PART}").stderr.splitlines()
    assert "[try mend] ./app" in said
    assert [line for line in said if line.endswith("later step")] == ["[verify mend] later step"]
    assert fix_jobs(darn, project, "fixed", mend=PART)["rows"]["test"]["with_patch"] == "passed"


PYTHON = """import time, unittest
class Shop(unittest.TestCase):
    def test_slow(self):
        time.sleep(3)
    def test_value(self):
        self.assertEqual(open("value").read(), "good\\n")
"""
JAVASCRIPT = {
    "test/slow.test.js": 'it("slow", () => new Promise((done) => setTimeout(done, 4500)));\n',
    "test/value.test.js": 'it("has (a) value", () =>'
    ' require("assert").ok(/good/.test(require("fs").readFileSync("value"))));\n',
    "package.json": "{}",
}
GO = """package shop
import ("os"; "testing"; "time")
func TestSlow(t *testing.T) { time.Sleep(3 * time.Second) }
func TestValue(t *testing.T) { t.Run("two", func(t *testing.T) {
    if b, _ := os.ReadFile("value"); b[0] != 'g' { t.Fail() } }) }
"""
RUST = """#[test] fn slow() { std::thread::sleep(std::time::Duration::from_secs(3)) }
#[test] fn value() { assert_eq!(std::fs::read_to_string("value").unwrap(), "good\\n") }
"""
CMAKE = """cmake_minimum_required(VERSION 3.10)\nproject(shop NONE)\nenable_testing()
add_test(NAME slow COMMAND sleep 3)\nadd_test(NAME value COMMAND grep -q good ${CMAKE_SOURCE_DIR}/value)
"""
RUNNERS = {
    "pytest": (
        "/usr/bin/python3",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 /usr/bin/python3 -m pytest .",
        {"test_a.py": PYTHON},
    ),
    "unittest": ("python3", "python3 -m unittest", {"test_a.py": PYTHON}),
    "jest": ("jest", "jest test", JAVASCRIPT),
    "vitest": ("vitest", "vitest run --globals test", JAVASCRIPT),
    "mocha": ("mocha", "NODE_PATH=/usr/share/nodejs mocha --timeout 9000", JAVASCRIPT),
    "go": ("go", "go test ./...", {"go.mod": "module example.com/shop\n", "a_test.go": GO}),
    "cargo": (
        "cargo",
        "cargo test --offline -- --test-threads 1",
        {
            "Cargo.toml": '[package]\nname = "shop"\nversion = "0.1.0"\n',
            "src/lib.rs": RUST,
            ".gitignore": "target\n*.lock\n",
        },
    ),
    "ctest": ("ctest", "cmake -B /tmp/b && cd /tmp/b && ctest", {"CMakeLists.txt": CMAKE}),
}


@pytest.mark.heavy
@pytest.mark.parametrize("name", [pytest.param(name, marks=needs(row[0])) for name, row in RUNNERS.items()])
def test_a_runner_below_a_script_runs_only_the_test_that_failed(darn, make_project, name):
    _, command, files = RUNNERS[name]
    project = make_project({"value": "bad\n", "check.sh": command, **files})
    said = darn("fix", project, "--verbose", "--offline", "--check", "sh check.sh", "--fixer", f"mend={MEND}").stderr
    quick = "\n".join(line for line in said.splitlines() if line.startswith("[rerun 2]"))
    signs = {"pytest": "1 failed, 1 deselected", "unittest": "Ran 1 test", "jest": "1 failed, 1 total"}
    signs |= {
        "vitest": "1 failed (1)",
        "mocha": "0 passing",
        "cargo": "1 filtered out",
        "ctest": "1 tests failed out of 1",
    }
    assert signs.get(name, "FAIL\texample.com/shop\t0.") in quick, said
