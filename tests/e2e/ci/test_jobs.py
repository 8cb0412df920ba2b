"""`darn fix` with no check: which of CI's jobs run, and what their verdicts come to."""

import pytest

from harness import needs_root
from harness.fix import BROKEN, CHECK, MEND, fix
from harness.workflows import CI, fix_jobs, job, uses, workflow

pytestmark = needs_root

CHANGED = {"id": "it", "uses": "tj-actions/changed-files@v45"}


def test_the_cheap_red_job_is_mended_and_one_entry_of_each_other_proves_the_patch(darn, make_project):
    tests = job("make test", strategy={"matrix": {"size": ["s", "l"]}})
    others = {"win": job("false", **{"runs-on": "windows-latest"}), "ship": job("npm publish")}
    files = {**BROKEN, "Makefile": "test:\n\ttrue\n", CI: workflow(test=tests, lint=job(CHECK), **others)}
    project = make_project(files)
    result = fix_jobs(darn, project, "fixed", "--apply", mend=MEND)
    assert result["check"] == "lint" and project.read("value") == "good\n"
    assert [(name, row["state"], row.get("with_patch")) for name, row in result["rows"].items()] == [
        ("lint", "failed", "passed"),
        ("test (s)", "not-run", "passed"),
        ("test (l)", "not-run", None),
        ("win", "left-out", None),
        ("ship", "left-out", None),
    ]
    assert fix_jobs(darn, project, "green")["reason"] == "all 3 jobs pass"


def test_a_patch_that_breaks_another_job_loses_to_one_that_does_not(darn, make_project):
    project = make_project({**BROKEN, "kept": "", CI: workflow(lint=job(CHECK), test=job("test ! -e litter"))})
    fixers = {"small": f"{MEND}; touch litter", "large": f"{MEND}; seq 9 >kept"}
    result = fix_jobs(darn, project, "fixed", **fixers)
    assert result["winner"] == "large" and "the job 'test' exited 1" in result["small"]["reason"]
    fix_jobs(darn, project, "unfixed", small=fixers["small"])


def test_a_patch_is_partial_while_another_job_stays_red_unless_only_its_own_was_asked_for(darn, make_project):
    project = make_project({**BROKEN, CI: workflow(lint=job(CHECK), test=job("false"))})
    assert "'test' stays red" in fix_jobs(darn, project, "partial", mend=MEND)["reason"]
    assert fix_jobs(darn, project, "fixed", "--job", "lint", mend=MEND)["states"]["test"] == "not-run"
    assert "did you mean 'lint'" in darn("fix", project, "--job", "lnt", exit=2).stderr


def test_jobs_share_an_equal_set_up_and_never_each_others_edits(darn, make_project):
    setup = {"name": "Install", "run": "od -An -N8 -tx1 /dev/urandom >~/stamp"}
    own = "mkdir build && grep -qx bad value && sed -i s/bad/worse/ value && echo stamp $(cat ~/stamp)"
    other = {**setup, "run": setup["run"] + "; true"}
    project = make_project({**BROKEN, CI: workflow(a=job(setup, own), b=job(setup, own), c=job(other, own))})
    lines = darn("fix", project, "--verbose").stderr.splitlines()
    a, b, c = (line for line in lines if line.startswith("[check] stamp"))
    assert a == b != c


def test_a_job_starts_from_a_fresh_checkout_with_the_uncommitted_work(darn, make_project):
    project = make_project({".gitignore": "built\n", CI: workflow(a=job("test ! -e built && test -e draft"))})
    project.write({"built": "", "draft": ""})
    fix_jobs(darn, project, "green")


def test_an_autofix_job_is_a_fixer(darn, make_project):
    autofix = workflow(tidy=job("make tidy", uses("autofix-ci/action@v1")))
    files = {**BROKEN, "Makefile": f"tidy:\n\t{MEND}\n", ".github/workflows/a.yml": autofix}
    assert fix_jobs(darn, make_project({**files, CI: workflow(test=job(CHECK))}), "fixed")["winner"] == "job-tidy"


@pytest.mark.parametrize(
    "odd, words",
    [
        (workflow(a=job(uses("some/thing@v1"), "true")), "odd.yml:10: darn does not know the action some/thing@v1"),
        (workflow(a=job("make --version", "test -e value", uses("some/thing@v1"))), "odd.yml:12: darn does not know"),
        ("on: push\njobs: [", "odd.yml:"),
        (workflow(a=job("echo ${{ 1 + }}")), "odd.yml:10"),
        (workflow(a=job(CHANGED, {"if": "steps.it.outputs.novel", "run": "false"})), "the action's output 'novel'"),
        (workflow(a=job("docker compose up")), "container engine"),
        (workflow(a=job("true", container="127.0.0.1:1/none")), "odd.yml:6: "),
        (workflow(a=job("curl -fsS https://elsewhere.test/tool")), "a download failed"),
        (workflow(a=job("pip install ./absent", "true")), "setup exited 1 at .github/workflows/odd.yml:10"),
        (workflow(a=job({"run": 'test "$KEY"', "env": {"KEY": "${{ secrets.KEY }}"}})), "needs a secret"),
        (workflow(a=job("sh -c 'no-such-maker' || exit 1")), "something that CI's machines have"),
        (workflow(a=job("no-such-linter .")), "odd.yml:10: the check needs 'no-such-linter'"),
    ],
    ids="action late-action yaml expression output engine image download install secret hidden-tool tool".split(),
)
def test_a_job_without_a_verdict_is_named_and_neither_passes_nor_blocks(darn, make_project, odd, words):
    project = make_project({**BROKEN, ".github/workflows/odd.yml": odd, CI: workflow(lint=job(CHECK))})
    fix_jobs(darn, project, "fixed", "--apply", mend=MEND)
    result = fix_jobs(darn, project, "infra")
    assert words in result["reason"] and result["states"]["lint"] == "passed"


def test_flags_and_the_recipe_win_and_detection_is_the_fallback(darn, make_project):
    project = make_project({"Makefile": "test:\n\ttrue\n", CI: workflow(a=job("false"))})
    assert "jobs" not in fix(darn, project, "green", check="true")
    assert fix(darn, project, "green", "--setup", "", check=None)["detected"]["tool"] == "make"
    project.write({".darn.yaml": "check: 'true'"})
    assert "jobs" not in fix(darn, project, "green", check=None)
    fix_jobs(darn, project, "unfixed", "--job", "a", none="true")
    project.write({".darn.yaml": None, CI: workflow(ship=job("npm publish"))})
    assert fix(darn, project, "green", check=None)["detected"]["tool"] == "make"


@pytest.mark.parametrize(
    "check, name",
    [
        ("python3 -m no_such_linter", "no_such_linter"),
        ("echo 'make: lint: No such file or directory'; echo 'make: *** [Makefile:2: a] Fehler 127'; exit 2", "lint"),
    ],
)
def test_a_missing_tool_is_no_failure_of_the_project(darn, make_project, check, name):
    assert f"needs '{name}'" in fix(darn, make_project(), "infra", check=check)["reason"]


def test_a_detected_check_that_passes_beside_an_unread_ci_file_is_no_verdict(darn, make_project):
    project = make_project({**BROKEN, "Makefile": f"test:\n\t{CHECK}\n", ".travis.yml": "script: make doctest\n"})
    fix(darn, project, "fixed", "--apply", check=None, mend=MEND)
    assert ".travis.yml:1: darn does not read" in fix(darn, project, "infra", check=None)["reason"]
    fix(darn, project, "green", check="make test")


def test_a_job_fetches_the_branches_that_the_checkout_knows(darn, make_project):
    fetch = "git fetch --unshallow && git fetch origin stable && git cat-file -e FETCH_HEAD:first && git show -s HEAD~"
    project = make_project({"first": ""})
    project.git("remote", "set-url", "origin", "https://elsewhere.test/shop")
    project.git("update-ref", "refs/remotes/origin/stable", "HEAD")
    project.commit({"first": None, CI: workflow(a=job("sudo sysctl -w vm.mmap_rnd_bits=28", f"{fetch} && test -e ."))})
    assert "tunes the kernel" in fix_jobs(darn, project, "green")["rows"]["a"]["notes"][0]
