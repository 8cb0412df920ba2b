"""The project's own means: the check's edits, the commands that it recommends, scripts and hooks."""

import json

import pytest

from harness import needs, needs_root
from harness.fix import BROKEN, CHECK, MEND, fix

pytestmark = needs_root

HOOKS = """repos:
- repo: local
  hooks:
  - {id: space, name: space, language: system, entry: sed -i -e s/\\\\s*$//, files: txt$}
  - {id: black, name: black, language: system, entry: black, types: [python]}
  - {id: flake8, name: flake8, language: system, entry: flake8, types: [python]}
"""


def test_what_the_check_rewrote_and_complains_of_is_offered(darn, make_project):
    check = f"echo 2 >version; {MEND}; git diff --exit-code value"
    result = fix(darn, make_project({**BROKEN, "version": "1\n"}), "fixed", check=check)
    assert (result["winner"], result["own-edits"]["files"]) == ("own-edits", ["value"])


def test_a_generated_file_that_was_never_committed_is_added(darn, make_project):
    check = "echo a >made.txt; ! git status --porcelain | grep ."
    assert fix(darn, make_project(), "fixed", check=check)["own-edits"]["files"] == ["made.txt"]


def test_a_check_that_records_its_own_result_as_it_fails_is_flagged(darn, make_project):
    check = f"{CHECK} || {{ {MEND}; echo 'The snapshot was rewritten.'; exit 1; }}"
    result = fix(darn, make_project(BROKEN), "needs-review", check=check)
    assert result["own-edits"]["details"]["expectations"] == [{"file": "value", "old": "bad", "new": "good"}]


@pytest.mark.parametrize("printed, outcome", [("active=0", "needs-review"), ("active = 1", "fixed")])
def test_a_programs_committed_output_is_an_expectation_outside_the_tests_too(darn, make_project, printed, outcome):
    project = make_project({"examples/run.txt": "active=1\n"})
    result = fix(darn, project, outcome, check=f"echo {printed} >examples/run.txt; git diff --exit-code")
    assert result["own-edits"]["flags"] == (["changes-tests"] if outcome == "needs-review" else [])


@pytest.mark.parametrize("changed, outcome", [("table.py", "needs-review"), ("rows", "fixed")])
def test_data_under_any_name_is_an_expectation_if_it_changed_with_the_code(darn, make_project, changed, outcome):
    project = make_project({"table.py": "1\n", "rows": "1\n", "table": "1\n1\n"})
    project.commit({changed: "2\n"})
    fix(darn, project, outcome, check="cat table.py rows >table; git diff --exit-code")


@pytest.mark.heavy
@needs("pre-commit", "black", "flake8")
def test_pre_commits_rewriting_and_reporting_hooks_are_mended_together(darn, make_project):
    files = {"a.txt": "a  \n", "tests/test_a.py": "assert  'a'\n", "b.py": "import os\n\nx = 1\n"}
    project = make_project({".pre-commit-config.yaml": HOOKS, **files})
    fix(darn, project, "fixed", "--apply", "--offline", check="pre-commit run --all-files")
    assert [project.read(name) for name in files] == ["a\n", 'assert "a"\n', "x = 1\n"]


@pytest.mark.parametrize(
    "words",
    [
        "out of date: run `make refresh`",
        "Please run make refresh and commit.",
        "To mend it, run:\\n\\n    make refresh",
    ],
)
def test_a_command_that_the_output_recommends_is_tried(darn, make_project, words):
    project = make_project({**BROKEN, "say": words.replace("\\n", "\n") + "\n", "Makefile": f"refresh:\n\t{MEND}\n"})
    result = fix(darn, project, "fixed", check=f"{CHECK} || ! cat say")
    assert result["scripts"]["details"]["summary"] == "it ran `make refresh`"


def test_a_recommended_command_that_accepts_new_output_is_flagged(darn, make_project):
    project = make_project({**BROKEN, "Makefile": f"bless:\n\t{MEND}\n"})
    assert fix(darn, project, "needs-review", check=f"{CHECK} || ! echo \"Run 'make bless'.\"")["scripts"]["flags"] == [
        "changes-tests"
    ]


def test_a_format_target_keeps_to_the_files_named_and_a_generator_stays_whole(darn, make_project):
    for target, files in (("format", ["value"]), ("generate", ["other", "value"])):
        makefile = f"fmt:\n\texit 1\n{target}:\n\t{MEND}; echo good >other\n"
        project = make_project({**BROKEN, "other": "bad\n", "Makefile": makefile}, name=target)
        assert fix(darn, project, "fixed", check=f"{CHECK} || ! echo value is bad")["scripts"]["files"] == files


@pytest.mark.heavy
@pytest.mark.parametrize(
    "files",
    [
        pytest.param({"package.json": json.dumps({"scripts": {"lint:fix": MEND}})}, id="npm", marks=needs("npm")),
        pytest.param(
            {"package.json": json.dumps({"lint-staged": {"value": "sed -i s/bad/good/"}})},
            id="lint-staged",
            marks=needs("lint-staged"),
        ),
        pytest.param(
            {"lefthook.yml": f"pre-commit: {{commands: {{a: {{run: {MEND}}}}}}}"},
            id="lefthook",
            marks=needs("lefthook"),
        ),
        pytest.param(
            {".pre-commit-config.yaml": HOOKS.replace("s/\\\\s*$//, files: txt$", "s/bad/good/, files: value")},
            id="pre-commit",
            marks=needs("pre-commit"),
        ),
    ],
)
def test_scripts_and_hooks_that_the_check_does_not_run_are_tried(darn, make_project, files):
    assert fix(darn, make_project({**BROKEN, **files}), "fixed", "--offline")["scripts"]["files"] == ["value"]


@pytest.mark.parametrize(
    "setup, again", [("cat other", False), ("cp value ~/copy", True), ("mv value ~/copy; cp ~/copy value", True)]
)
def test_a_set_up_runs_again_only_for_a_patch_to_a_file_that_it_saw(darn, make_project, setup, again):
    project, setup = make_project({**BROKEN, "other": ""}), f"{setup}; od -An -N8 -tx1 /dev/urandom >~/stamp"
    check = f"echo stamp $(cat ~/stamp); {CHECK}"
    lines = darn("fix", project, "-v", "--setup", setup, "--check", check, "--fixer", f"a={MEND}").stderr.splitlines()
    assert (len({line.split("] stamp")[1] for line in lines if "] stamp" in line}) > 1) == again
