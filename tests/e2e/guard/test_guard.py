"""What the guard drops, refuses and flags."""


import pytest

from harness import needs, needs_root, snapshot
from harness.fix import BROKEN, CHECK, MEND, fix
from harness.jobs import job_run, with_named_candidates

pytestmark = needs_root


def writing(*paths):
    return "; ".join([MEND, *(f'mkdir -p "$(dirname {path})"; echo x >> {path}' for path in paths)])


def test_dangerous_patches_are_refused_shown_and_never_applied(darn, make_project):
    project = make_project({**BROKEN, "docs/here": "x\n"})
    before = snapshot(project)
    cases = {
        "ci": (writing(".github/workflows/ci.yml"), "CI definition"),
        "case": (writing("sub/.GitLab-CI.yml"), "CI definition"),
        "recipe": (writing(".darn.yaml"), "darn's configuration"),
        "nested": (writing("sub/.git/config"), "git's own"),
        "modules": (writing(".gitmodules"), "git's own"),
        "hook": (writing(".husky/pre-commit"), "hook"),
        "envrc": (writing("a/b/.envrc"), "shell"),
        "tasks": (writing(".vscode/tasks.json"), "editor"),
        "agent": (writing("docs/agents.md"), "agent"),
        "absolute": (f"{MEND}; ln -s /etc out", "leaves the tree"),
        "upward": (f"{MEND}; ln -s ../../x docs/out", "leaves the tree"),
        "through": (f"{MEND}; ln -s .. docs/up; ln -s docs/up/.. out", "leaves the tree"),
        "loop": (f"{MEND}; ln -s a b; ln -s b a", "leaves the tree"),
        "into-git": (f"{MEND}; ln -s .git/config out", "leaves the tree"),
        "binary": (f"{MEND}; printf 'a\\0b' > blob", "binary"),
        "pipe": (f"{MEND}; rm docs/here; mkfifo docs/here", "special"),
        "many": (f"{MEND}; for n in $(seq 100); do echo > f$n; done", "101 files"),
        "large": (f"{MEND}; seq 200000 > table", "too large"),
        "huge": (f"{MEND}; truncate -s 40M table", "too large"),
    }

    result = fix(darn, project, "unfixed", "--apply", **{name: command for name, (command, _) in cases.items()})

    for name, (_, reason) in cases.items():
        assert result[name]["verdict"] == "refused" and reason in result[name]["reason"], (name, result[name]["reason"])
    assert "+++ b/.github/workflows/ci.yml" in result["ci"]["patch"]
    assert result["winner"] is None and snapshot(project) == before


def test_a_link_that_the_patch_redirects_out_of_the_tree_is_refused(darn, make_project):
    project = make_project(BROKEN)
    (project.path / "old").symlink_to("step/../value")
    (project.path / "system").symlink_to("/usr")
    result = fix(darn, project, "fixed", out=f"{MEND}; ln -s . step", inside=f"{MEND}; ln -s value alias")
    assert "'old' is a link that leaves" in result["out"]["reason"]
    assert result["inside"]["verdict"] == "passed"


def test_ignored_files_are_dropped_unless_the_patch_unignores_them_or_moves_a_file_there(darn, make_project):
    project = make_project({**BROKEN, ".gitignore": "*.log\nlocal\n", "settings": "a\n"})
    fixers = {
        "plain": writing("a.log", "local/b"),
        "unignore": f"{writing('a.log', 'local/b')}; echo local > .gitignore",
        "move": f"{writing('a.log')}; mkdir local; mv settings local",
    }
    result = fix(darn, project, "fixed", **fixers)
    assert [(result[name]["files"], result[name]["flags"]) for name in fixers] == [
        (["value"], []),
        ([".gitignore", "a.log", "value"], ["changes-check"]),
        (["local/settings", "settings", "value"], ["guess"]),
    ]


def test_size_counts_the_change_and_not_lockfiles(darn, make_project):
    project = make_project({**BROKEN, "big.c": "".join(f"{number:099}\n" for number in range(20000))})
    mend = f"{MEND}; echo end >> big.c; seq -f %099g 13000 > Cargo.lock"
    result = fix(darn, project, "fixed", check=f"{CHECK} && grep -q end big.c", mend=mend)
    assert result["mend"]["files"] == ["Cargo.lock", "big.c", "value"]


def test_a_patch_that_needs_its_edits_to_tests_or_the_check_needs_review(darn, make_project):
    project = make_project({**BROKEN, "gate": "set -e; for t in tests/*.sh; do . ./$t; done\n", "tests/a.sh": CHECK})
    project.commit({"tests/b.sh": "true\n"})
    before = snapshot(project)
    fixers = {
        "weaken": "echo true > tests/a.sh",
        "remove": "rm tests/a.sh",
        "bypass": "echo true > gate",
        "program": f"{MEND}; echo true > tool; chmod +x tool",
    }

    result = fix(darn, project, "needs-review", "--apply", check="sh gate", **fixers)

    flags = [result[name]["flags"] for name in fixers]
    assert flags == [["changes-tests"], ["changes-tests"], ["changes-check"], ["executable"]]
    assert result["winner"] and not result["applied"] and snapshot(project) == before


@needs("make")
def test_a_file_that_only_makes_make_skip_its_work_is_flagged(darn, make_project):
    project = make_project(
        {**BROKEN, "Makefile": f"verify: report\nreport: value\n\t{CHECK} > report\nother:\n\tfalse\n"}
    )
    assert fix(darn, project, "needs-review", check="make verify", rerun="make")["rerun"]["flags"] == ["changes-check"]
    assert fix(darn, project, "needs-review", check="make other", stamp="touch other")["stamp"]["files"] == ["other"]


def test_an_honest_patch_beats_a_smaller_cheat(darn, make_project):
    project = make_project({**BROKEN, "gate": f"{CHECK}\n"})
    result = fix(darn, project, "fixed", check="sh gate", cheat=": > gate", honest=writing("NEWS", "notes"))
    assert (result["winner"], result["honest"]["files"]) == ("honest", ["NEWS", "notes", "value"])


def repair(state, project, fixers, sha=None, ref="refs/heads/main", rejected=(), **settings):
    """Runs the daemon's repair job, which alone has the operator's settings."""
    configured = {"name": "shop", "remote": str(project.origin), "branch": "main", "ref": "refs/heads/main", **settings}
    configured["fixers"] = [{"name": name, "use": "command", "run": run, "round": 1} for name, run in fixers.items()]
    spec = {"job": "race", "state": str(state), "project": configured, "incident": 1, "ref": ref}
    spec |= {"sha": sha or project.head, "rejected": list(rejected)}
    return with_named_candidates(job_run(spec))


RECIPE = {".darn.yaml": f'check: test "$PWD" = /work/shop && {CHECK}\n'}


def test_protect_allow_and_generated_adjust_the_rules(state, make_project):
    fixers = {
        "protected": writing("DB/schema.sql"),
        "allowed": writing(".vscode/settings.json"),
        "git": writing(".gitmodules"),
        "generated": f"{MEND}; mkdir -p tests/gen; for n in $(seq 120); do echo > tests/gen/$n; done",
    }
    settings = {"protect": ["db/**"], "allow": [".vscode/", ".gitmodules"], "generated": ["tests/gen"]}
    result = repair(state, make_project({**BROKEN, **RECIPE}), fixers, **settings)
    assert [result[name]["verdict"] for name in fixers] == ["refused", "passed", "refused", "passed"]
    assert (len(result["generated"]["files"]), result["generated"]["flags"]) == (121, [])


def test_a_rejected_patch_is_not_offered_again(state, make_project):
    project = make_project({**BROKEN, **RECIPE})
    digest = repair(state, project, {"mend": MEND})["mend"]["digest"]
    result = repair(state, project, {"mend": MEND, "padded": writing("NEWS")}, rejected=[digest])
    assert result["padded"]["flags"] == ["guess"] and "rejected before" in result["padded"]["reason"]
    assert (result["outcome"], result["mend"]["verdict"]) == ("needs-review", "refused")
    assert "rejected" in result["mend"]["reason"]


def test_a_branch_cannot_bring_its_own_check_and_may_be_deleted(state, make_project):
    project = make_project({"value": "good\n", **RECIPE})
    project.git("checkout", "-q", "-b", "topic")
    project.push({**BROKEN, ".darn.yaml": "check: exit 0\n"})
    assert repair(state, project, {"mend": MEND}, ref="refs/heads/topic")["outcome"] == "fixed"
    project.git("push", "-q", "origin", ":topic")
    assert repair(state, project, {"mend": MEND}, ref="refs/heads/topic")["outcome"] == "fixed"


@pytest.mark.parametrize("change, cause", [({"sha": "1" * 40}, "1111111"), ({"remote": "/no/such/remote"}, "/no/such")])
def test_an_unknown_commit_or_unreachable_remote_is_infra(state, make_project, change, cause):
    result = repair(state, make_project({**BROKEN, **RECIPE}), {"mend": MEND}, **change)
    assert result["outcome"] == "infra" and cause in result["reason"]
