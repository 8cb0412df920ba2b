"""Several checks or jobs are red at once."""

import json
from pathlib import Path

import pytest

from harness import needs, needs_root
from harness.fix import BROKEN, CHECK, fix
from harness.forges import Job
from harness.workflows import CI, fix_jobs, job, workflow

pytestmark = [needs_root, needs("ruff")]

STYLE, UGLY = "ruff format --check --no-cache .", {"a.py": "x=2\n"}
ORDERS = pytest.mark.parametrize("names", [("style", "unit"), ("unit", "style")])


def checks(names, unit=CHECK):
    return [{"name": name, "run": {"style": STYLE, "unit": unit}[name]} for name in names]


def recipe(*words, **keys):
    return {".darn.yaml": json.dumps({"checks": checks(*words, **keys)})}


@ORDERS
def test_the_check_that_can_be_mended_is_offered_ahead_of_a_revert(darn, make_project, names):
    project = make_project({"value": "good\n", "a.py": "x = 1\n", **recipe(names)})
    project.commit({**BROKEN, **UGLY})
    result = fix(darn, project, "partial", "--apply", check=None)
    assert result["winner"] == "format" and result["format"]["details"]["left"] == [{"name": "unit"}]
    assert result.get("revert", {}).get("rank") == (2 if names[0] == "unit" else None)
    assert "x = 2" in Path(result["patch_file"]).read_text()
    assert not result["applied"] and "Still red with it: unit" in darn("fix", project, exit=1).stdout


def test_a_patch_that_makes_the_other_check_worse_is_not_offered(darn, make_project):
    unit = "echo 1..2; echo not ok 1 - sum; grep -q x=2 a.py || printf 'not '; echo ok 2 - spelling; false"
    result = fix(darn, make_project({**UGLY, **recipe(("style", "unit"), unit=unit)}), "unfixed", check=None)
    assert "makes 'unit' worse" in result["format"]["reason"]


def test_two_red_jobs_are_mended_one_on_top_of_the_other(darn, make_project):
    jobs = workflow(lint=job("ruff check --no-cache --select F401"), style=job(STYLE))
    project = make_project({"a.py": "import os\nx=2\n", CI: jobs})
    result = fix_jobs(darn, project, "fixed", "--apply")
    assert result["winner"] == "lint+format" and project.read("a.py") == "x = 2\n"


def test_a_later_job_is_mended_though_the_first_cannot_be(darn, make_project):
    result = fix_jobs(
        darn, make_project({**BROKEN, **UGLY, CI: workflow(lint=job(CHECK), style=job(STYLE))}), "partial"
    )
    assert [(row["state"], row["with_patch"]) for row in result["jobs"]] == [("failed", "failed"), ("failed", "passed")]


def test_a_step_is_mended_though_a_later_one_fails_either_way(darn, make_project):
    result = fix_jobs(darn, make_project({**BROKEN, **UGLY, CI: workflow(a=job(STYLE, CHECK))}), "partial")
    assert f"'a, from {CI}:11' stays red" in result["reason"] and result["rows"]["a"]["with_patch"] == "failed"
    fix_jobs(darn, make_project({**UGLY, CI: workflow(a=job(STYLE, "grep x=2 a.py"))}, name="worse"), "unfixed")


def test_a_partial_fix_never_enters_a_release(daemon, darn, make_project, scratch):
    project, stages = make_project({**BROKEN, **UGLY}), {"live": {"type": "release", "path": str(scratch / "live")}}
    stages["live"]["approve"] = False
    pipelines = {"branch": ["sandbox", "verify", "push", "live"]}
    daemon.add_project(project, checks=checks(("style", "unit")), stages=stages, pipelines=pipelines).start()
    incident = daemon.wait_for("unfixed", daemon.webhook(project)["incident"])
    assert "'unit' stays red" in incident["reason"] and not (scratch / "live/current").exists()
    assert "+x = 2" in darn("diff", incident["id"]).stdout


def test_a_partial_fix_that_waited_is_pushed_to_its_pull_and_the_comment_names_the_rest(make_forge, daemon):
    forge = make_forge("github", {"value": "good\n"})
    keys = {"checks": checks(("unit", "style")), "pipelines": {"pull_request": ["sandbox", "verify", "push"]}}
    forge.attach(daemon, **keys, stale={"age": "1s"}).start()
    forge.wait_for_poll()
    pull = forge.open_pull({**BROKEN, **UGLY})
    forge.ci(pull, Job("unit"), Job("style"))
    forge.wait(daemon.incidents, "the incident")
    id = daemon.wait_for("waiting")["id"]
    comment = forge.wait(lambda: [it for it in forge.comments(pull) if "A partial fix is" in it.body], "the comment")
    assert "**Still red with the patch:** `unit`" in comment[0].body
    forge.wait(lambda: daemon.darn.json("show", id)["age_seconds"] > 4, "the fix to go stale")
    daemon.darn("approve", id)
    forge.wait(lambda: forge.read(pull, "a.py") == "x = 2", "the push")


def test_a_revert_is_called_a_diagnosis(darn, make_project):
    project = make_project({"value": "good\n"})
    project.commit(BROKEN)
    assert fix(darn, project, "needs-review")["reason"].startswith("no fix was found, only the lines")
    assert "needs-review: no fix was found" in darn("fix", project, "--check", CHECK, exit=1).stdout
