"""A patch stays whole, and a guess waits for a person."""

import json

from harness import needs, needs_root, snapshot
from harness.fix import BROKEN, CHECK, MEND, fix

pytestmark = needs_root


def test_what_the_check_does_not_reach_is_applied_with_the_rest(darn, make_project):
    files = {"pay.py": "PRICE = 5\n", "bill.py": "CENTS = pay.PRICE * 100\n", "README": "euros\n", "old.txt": "a\n"}
    project = make_project(files)
    mend = "sed -i s/5/500/ pay.py; sed -i 's/ . 100//' bill.py; echo cents > README; mv old.txt new.txt"
    mend += "; mkdir migrations; echo 'UPDATE p SET n = n * 100;' > migrations/2.sql"
    result = fix(darn, project, "fixed", "--apply", check="grep -q 500 pay.py", mend=mend)
    assert {name: content for name, (_, content) in snapshot(project, [".git"]).items() if content} == {
        "pay.py": b"PRICE = 500\n",
        "bill.py": b"CENTS = pay.PRICE\n",
        "README": b"cents\n",
        "new.txt": b"a\n",
        "migrations/2.sql": b"UPDATE p SET n = n * 100;\n",
    }
    assert [(c["fixer"], c["dropped"], c["dropped_hunks"]) for c in result["candidates"]] == [("mend", [], [])]


def test_the_version_without_edits_to_tests_or_the_check_is_a_second_candidate_that_never_wins(darn, make_project):
    edits = f"{MEND}; echo 'install: value' >> Makefile; git mv tests/a tests/b; echo why > NEWS"
    fixers = [
        {"name": "mend", "run": edits},
        {"name": "kept", "run": f"{edits}; echo more >> NEWS", "whole": True},
        {"name": "needs", "run": "echo lax >> Makefile; echo why > NEWS"},
    ]
    project = make_project(
        {**BROKEN, "Makefile": "all:\n", "tests/a": "a\n", ".darn.yaml": json.dumps({"fixers": fixers})}
    )
    before = snapshot(project)

    result = fix(darn, project, "needs-review", "--apply", check=f"{CHECK} || grep -q lax Makefile")

    assert [candidate["fixer"] for candidate in result["candidates"]] == ["mend", "mend:partial", "kept", "needs"]
    whole, partial = result["mend"], result["mend:partial"]
    assert whole["files"] == ["Makefile", "NEWS", "tests/a", "tests/b", "value"]
    assert whole["flags"] == ["changes-tests", "changes-check"]
    assert (partial["files"], partial["dropped"]) == (["NEWS", "value"], ["Makefile", "tests/a", "tests/b"])
    assert (partial["flags"], partial["sources"], partial["rank"]) == (["guess"], ["mend"], 4)
    assert snapshot(project) == before


def test_a_new_file_that_the_check_makes_too_stays_if_such_files_are_committed_and_is_named_if_not(darn, make_project):
    generate = "echo 2 > migrations/2.sql; echo ran > run.log"
    project = make_project({**BROKEN, "migrations/1.sql": "1\n"})
    result = fix(darn, project, "needs-review", check=f"{generate}; {CHECK}", mend=f"{MEND}; {generate}")
    assert (result["mend"]["files"], result["mend"]["dropped"]) == (["migrations/2.sql", "value"], ["run.log"])
    assert (result["winner"], result["mend"]["flags"]) == ("mend", ["guess"])
    assert result["mend:partial"]["files"] == ["value"]


def test_a_file_that_setup_changed_too_is_flagged_and_setups_own_change_is_left_out(darn, make_project):
    project = make_project({**BROKEN, "settings": "host=prod\nport=1\n"})
    fixers = {"apart": MEND, "both": f"{MEND}; sed -i s/1/2/ settings"}
    result = fix(darn, project, "fixed", "--setup", "sed -i s/prod/test/ settings", **fixers)
    assert (result["apart"]["files"], result["apart"]["flags"]) == (["value"], [])
    assert (result["both"]["files"], result["both"]["flags"]) == (["settings", "value"], ["guess"])


def test_a_new_file_among_committed_packages_stays(darn, make_project):
    project = make_project({**BROKEN, "node_modules/a/index.js": "1\n"})
    mend = f"{MEND}; mkdir node_modules/b .venv; touch node_modules/b/index.js .venv/x"
    assert fix(darn, project, "needs-review", mend=mend)["mend"]["files"] == ["node_modules/b/index.js", "value"]


def test_a_deletion_stays_a_guess_in_a_chain_and_in_a_replay(darn, make_project):
    project = make_project({**BROKEN, "a.py": "audit(usr)\nrun()\n", "b.py": "x = 1\n"})
    check = "if grep -q usr a.py; then echo error: usr; false; else grep -q 2 b.py || { echo error: x; false; }; fi"
    fixers = {"delete": "sed -i /usr/d a.py", "other": "grep -q usr a.py || sed -i s/1/2/ b.py"}
    chain = fix(darn, project, "needs-review", check=check, **fixers)["delete+other"]
    assert chain["flags"] == ["guess"] and "`audit(usr)` in 'a.py'" in chain["reason"]

    project.write({".darn.yaml": "fixers: [{use: replay}]\n"})
    assert fix(darn, project, "needs-review", check=check)["replay"]["flag_reasons"] == chain["flag_reasons"]


@needs("gcc")
def test_a_compilers_guess_is_flagged_whoever_makes_it(darn, make_project):
    source = "struct user { int can_read, is_owner; };\nint may_delete(struct user *u) { return u->can_erase; }\n"
    fixers = {"guess": "sed -i s/can_erase/can_read/ a.c", "meant": "sed -i s/can_erase/is_owner/ a.c"}
    result = fix(darn, make_project({"a.c": source}), "fixed", check="gcc -fsyntax-only a.c", **fixers)
    assert (result["winner"], result["guess"]["flags"]) == ("meant", ["guess"])


def test_the_daemon_shows_why_a_guess_waits_and_a_person_can_choose_the_partial_patch(daemon, make_project):
    project = make_project({"value": "good\n", "Makefile": "all:\n"})
    stages = {"dev": {"type": "worktree", "path": str(project.path), "approve": False}}
    fixers = [{"name": "mend", "run": "echo 'good' > value; echo note >> value; echo 'CFLAGS = -w' >> Makefile"}]
    pipelines = {"branch": ["sandbox", "verify", "dev"]}
    daemon.add_project(project, check=CHECK, fixers=fixers, stages=stages, pipelines=pipelines).start()
    project.push(BROKEN)
    daemon.webhook(project)
    number = str(daemon.wait_for("waiting")["id"])

    assert "guess: it is the patch of mend without 'Makefile'" in daemon.darn("show", number).stdout
    daemon.darn("approve", number, "--candidate", "mend:partial")
    daemon.wait_for("promoted")
    assert (project.read("value"), project.read("Makefile")) == ("good\nnote\n", "all:\n")
