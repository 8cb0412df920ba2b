"""Toolchains at the version that a job asks for. These tests install packages from conda-forge, npm and PyPI."""

import os

import pytest

from harness import needs, needs_root
from harness.fix import BROKEN, CHECK, MEND
from harness.workflows import CI, fix_jobs, job, uses, workflow

pytestmark = [needs_root, needs("micromamba")]


def test_node_comes_once_for_all_projects_and_brings_its_package_managers(darn, scratch, make_project):
    check = "node -v | grep ^v22. && pnpm -v | grep -x 9.1.0 && ! touch /var/lib/darn-tools/node-*/bin/mine"
    side = job(uses("pnpm/action-setup@v4"), uses("actions/setup-node@v4", node_version="22.x"), check)
    files = {"package.json": '{"packageManager": "pnpm@9.1.0"}', ".nvmrc": "v22\r\n"}
    fix_jobs(darn, make_project({**files, CI: workflow(side=side, main=job("corepack enable", check))}), "green")
    (installed,) = (scratch / "home/.cache/darn/tools").iterdir()
    before = installed.stat().st_ino
    other = make_project({".nvmrc": "22.x", CI: workflow(a=job("node -v | grep ^v22."))}, "other")
    fix_jobs(darn, other, "green", "--offline")
    assert [path.stat().st_ino for path in installed.parent.iterdir()] == [before]


@pytest.mark.heavy
def test_python_and_a_linter_are_those_of_the_date_and_the_linter_mends(darn, make_project):
    check = "pip install six && python -V | grep ' 3.9.1[0-9]' && pip freeze | grep -x six==1.16.0"
    test = job(
        uses("actions/setup-python@v5", python_version=3.9), check, "pip --version | grep 'python 3.9'; test -e a.py"
    )
    lint = job(
        uses("astral-sh/ruff-action@v3", version="0.4.x", args="format --check"), "ruff --version | grep ' 0.4.'"
    )
    project = make_project({"a.py": "x=1\n", CI: workflow(test=test, lint=lint)})
    result = fix_jobs(darn, project, "fixed", "--as-of", "2024-06-01")
    assert result["winner"] == "format" and result["rows"]["test"]["with_patch"] == "passed"


def test_a_version_that_cannot_be_had_is_named_and_proves_nothing(darn, make_project):
    project = make_project({**BROKEN, CI: workflow(a=job(uses("actions/setup-node@v4", node_version=99), CHECK))})
    mismatch = "ci.yml:10: it asks for node 99, but runs with the host's"
    assert mismatch in fix_jobs(darn, project, "needs-review", "--offline", mend=MEND)["reason"]
    assert mismatch in fix_jobs(darn, project, "infra", "--offline", none="true")["reason"]
    project.commit({"value": "good\n"})
    reason = fix_jobs(darn, project, "infra")["reason"]
    assert mismatch in reason and "conda-forge has no such version" in reason


@pytest.mark.heavy
@pytest.mark.parametrize("source", ["job", "setup"])
def test_sudo_installs_a_package_in_the_sandbox_alone(darn, make_project, source):
    install, check = "sudo apt-get update && sudo apt-get install -y sl", "test -x /usr/games/sl"
    files = (
        {CI: workflow(a=job(install, check))}
        if source == "job"
        else {".darn.yaml": f"setup: {install}\ncheck: {check}"}
    )
    assert darn.json("fix", make_project(files))["outcome"] == "green" and not os.path.exists("/usr/games/sl")


HOOKS = """\
repos:
  - repo: local
    hooks: [{id: value, name: value, language: system, entry: grep -qx good value, pass_filenames: false}]
"""


@pytest.mark.heavy
def test_linters_that_are_actions_run_at_their_version(darn, make_project):
    jobs = {
        "hooks": job(uses("pre-commit/action@v3.0.1")),
        "codespell": job(uses("codespell-project/actions-codespell@v2", path="notes")),
        "typos": job(uses("crate-ci/typos@v1.28.4", files="notes"), "typos --version | grep -w 1.28.4"),
    }
    project = make_project(
        {**BROKEN, "notes": "te" + "h end\n", ".pre-commit-config.yaml": HOOKS, CI: workflow(**jobs)}
    )
    assert [check["verdict"] for check in darn.json("init", project, timeout=280)["trial"]["checks"]] == ["failed"] * 3
    project.commit({"value": "good\n", "notes": "the end\n"})
    assert darn.json("fix", project, timeout=280)["reason"] == "all 3 jobs pass"


def test_a_large_lockfile_is_installed_as_the_job_says(darn, make_project):
    lock = '{"lockfileVersion": 3, "packages": {"": {}}}' + " " * (2 << 20)
    files = {"package.json": "{}", "package-lock.json": lock, CI: workflow(a=job("npm ci", "git diff --exit-code"))}
    fix_jobs(darn, make_project(files), "green")
