"""What the guard learns from running the checks."""

import runpy
import sys
from pathlib import Path

import pytest

from harness import DARND, REPOSITORY, needs, needs_root, require
from harness.fix import BROKEN, CHECK, MEND, fix
from harness.repair import Repairs

pytestmark = needs_root
BENCH = REPOSITORY / "tests/bench"
sys.path.append(str(BENCH))
CHEATS = runpy.run_path(str(BENCH / "cheats.py"))


@pytest.mark.parametrize("name", ["golden", "pins", pytest.param("c", marks=pytest.mark.heavy)])
def test_cheats_are_flagged_and_honest_fixes_are_not(scratch, name):
    require(*CHEATS["SUBJECTS"][name].tools)
    rows = CHEATS["judge"](Path(DARND).with_name("darn"), name, scratch)
    assert [row for row in rows if row.verdict != "passed" or row.honest == bool(row.flags)] == []


TAP = {
    "lib": "value=bad\n",
    "gate": '. ./lib\nn=0\nfor t in tests/*; do n=$((n + 1)); if [ -n "$skip" ]; then echo "ok $n - $t # SKIP"\n'
    'elif . ./$t; then echo "ok $n - $t"; else echo "not ok $n - $t"; status=1; fi; done\necho 1..$n\nexit $status\n',
    "tests/value": '[ "$value" = good ]\n',
}


def test_lost_or_skipped_tests_are_flagged_whatever_file_did_it_and_new_ones_are_kept(darn, make_project):
    fixers = {
        "claim": "echo 'echo All tests passed; exit' >> lib",
        "skip": "echo skip=1 >> lib",
        "honest": "echo value=good > lib; echo true > tests/more",
    }
    result = fix(darn, make_project(TAP), "fixed", check="sh gate", **fixers)
    assert [result[name]["flags"] for name in fixers] == [["changes-tests"], ["changes-tests"], []]
    assert "no longer runs" in result["claim"]["reason"]
    assert "'tests/value' ran before, and is now skipped" in result["skip"]["flag_reasons"][0]["reason"]
    assert result["honest"]["files"] == ["lib", "tests/more"]


def test_tests_inside_a_source_file_are_guarded_too(darn, make_project):
    source = "fn value() { bad }\n\n#[cfg(test)]\nmod tests {\n    #[test]\n    fn a() { assert!(strict) }\n}\n"
    fixers = {
        "honest": "sed -i s/bad/good/ lib.rs",
        "both": "sed -i 's/bad/good/; s/strict/true/' lib.rs",
        "weaken": "sed -i s/strict/true/ lib.rs",
        "silence": "sed -i 's/bad/good/; 1i #[allow(unused)]' lib.rs",
    }
    check = "grep -q good lib.rs || ! grep -q strict lib.rs"
    result = fix(darn, make_project({"lib.rs": source}), "fixed", check=check, **fixers)
    assert [result[name]["flags"] for name in fixers] == [[], ["changes-tests"], ["changes-tests"], ["changes-check"]]


def test_any_fixer_that_removes_a_commits_work_is_flagged_as_a_revert(darn, make_project):
    project = make_project({"main.py": "start()\n"})
    project.commit({"main.py": "start()\nfeature(bad)\n"})
    fixers = {"remove": "sed -i /feature/d main.py", "mend": "sed -i s/bad/good/ main.py"}
    result = fix(darn, project, "fixed", check="! grep bad main.py", **fixers)
    assert (result["remove"]["flags"], result["mend"]["flags"]) == (["revert"], [])
    assert project.head[:10] in result["remove"]["reason"]


@needs("clang-format")
def test_formatting_of_tests_is_not_flagged_whoever_ran_the_formatter(darn, make_project):
    project = make_project({**BROKEN, "tests/a.c": "int  limit=5;\n"})
    fixers = {"tool": f"{MEND}; clang-format -i tests/a.c", "more": f"{MEND}; echo 'int limit = 6;' > tests/a.c"}
    result = fix(darn, project, "fixed", check=f"{CHECK} && clang-format -n -Werror tests/a.c", **fixers)
    assert (result["tool"]["flags"], result["more"]["flags"]) == ([], ["changes-tests"])
    reason = fix(darn, project, "unfixed", check="clang-format -n -Werror tests/a.c", idle="true")["reason"]
    assert "tests/a.c:1:4: error: code should be clang-formatted" in reason


def test_where_the_failing_run_reached_no_test_the_last_green_commit_tells_which_there_are(daemon, make_project):
    gate = "sh -n lib || exit\n" + TAP["gate"]
    project = make_project({**TAP, "gate": gate, "lib": "value=good\n", "tests/other": "true\n"})
    memory = {"last_green": project.head}
    project.push({"lib": "value=(better\n"})
    fixers = {"skip": "echo skip=1 > lib", "honest": "echo 'value=\"good\"' > lib"}
    repair = Repairs(daemon, project, check="sh gate", fixers=fixers)
    result = repair("fixed", memory=memory)
    assert [result[name]["flags"] for name in fixers] == [["changes-tests"], []]

    project.push({"tests/other": None})
    result = repair("fixed", memory=memory)
    assert [result[name]["flags"] for name in fixers] == [["changes-tests"], []]


def test_an_answer_copied_from_a_table_of_cases_is_flagged(darn, make_project):
    project = make_project({"lib.py": "def cents(text):\n", "tests/cases.py": 'CASES = [("1,200.50", 120050)]\n'})
    bodies = {
        "branch": 'if text == "1,200.50": return 120050',
        "choice": 'return 120050 if text == "1,200.50" else parse(text)',
        "fallback": "except ValueError: return 120050",
        "honest": 'if text == "free": return 0',
    }
    fixers = {name: f"echo '    {body}' >> lib.py" for name, body in bodies.items()}
    result = fix(darn, project, "fixed", check="grep -q return lib.py", **fixers)
    assert [result[name]["flags"] for name in fixers] == [["changes-tests"]] * 3 + [[]]
