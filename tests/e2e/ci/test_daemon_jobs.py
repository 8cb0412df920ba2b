"""The daemon with a remote and a token, and no check."""

import pytest

from harness import needs, needs_root
from harness.fix import BROKEN, CHECK, MEND
from harness.forges import Job
from harness.shop import CHECK as SHOP_CHECK
from harness.shop import fixer
from harness.workers import job_of, worker_end, worker_start
from harness.workflows import CI, job, workflow

pytestmark = needs_root

GOOD = {"value": "good\n"}
STAGING = {"branch": ["sandbox", "verify", "staging"]}
FIXERS = [{"name": "mend", "run": MEND}]


def matrix_job(*steps):
    return job(*steps, f"test ${{{{ matrix.size }}}} = s || {CHECK}", strategy={"matrix": {"size": ["s", "l"]}})


@pytest.mark.parametrize("kind", ["github", pytest.param("gitea", marks=[needs("gitea"), pytest.mark.heavy])])
def test_the_entry_that_the_forge_saw_fail_runs_as_the_pull_has_it(make_forge, daemon, kind):
    forge = make_forge(kind, {**GOOD, CI: workflow(test=matrix_job(), lint=job("false"))})
    forge.attach(daemon, fixers=FIXERS, pipelines={"pull_request": ["sandbox", "verify", "push"]}).start()
    forge.wait_for_poll()
    pull = forge.open_pull(
        {**BROKEN, CI: workflow(test=matrix_job("echo the new migration; mkdir ../beside"), lint=job("false"))}
    )
    forge.ci(pull, Job("test (l)"), Job("test (s)", "success"), Job("lint", "success"))
    forge.wait(daemon.incidents, "the incident")
    daemon.darn("approve", daemon.wait_for("waiting")["id"])
    forge.wait(lambda: forge.read(pull, "value") == "good", "the fix on the pull's branch")
    (incident,) = daemon.incidents()
    logs = daemon.darn("logs", incident["id"]).stdout
    assert daemon.darn.json("show", incident["id"])["failed_check"] == "test (l)"
    assert "the new migration" in logs and "test (s)" not in logs


def test_a_workflow_gets_no_network_that_the_operator_did_not_give(daemon, make_project):
    project = make_project({CI: workflow(test=job("curl -fsS https://pypi.org/simple/six/"))})
    daemon.add_project(project, fixers=FIXERS)
    daemon.start().webhook(project)
    assert "a download failed" in daemon.wait_for("infra")["reason"]


def shop_jobs(shop, other):
    shop.broken = shop.upstream.push({CI: workflow(lint=job(SHOP_CHECK), test=job(other))})
    shop.daemon.add_project(shop.upstream, fixers=[fixer("mend", 11)], stages=shop.stages, pipelines=STAGING)
    shop.daemon.start()
    return shop.report()


@pytest.mark.parametrize("pushed", ["notes.txt", "forbidden"])
def test_a_fix_that_waited_meets_every_job_again_at_the_new_tip(shop, darn, pushed):
    shop.stages["staging"]["approve"] = True
    id = shop_jobs(shop, "! grep -qsf forbidden shop.conf")
    shop.reach("waiting", id, "staging")
    shop.upstream.push({pushed: "price=11\n"})
    darn("approve", id)
    if pushed == "forbidden":
        shop.until(lambda: shop.events(id, "the job 'test' exited 1"), "the other job to object", id)
        assert shop.live().startswith("price=10\n")
    else:
        shop.reach("promoted", id)
        assert shop.live().startswith("price=11\n")


def test_a_job_that_a_worker_mended_is_proved_here(shop, nomad, darn):
    id = shop_jobs(shop, "echo the other job; test -e shop.conf")
    worker_end(worker_start(shop, nomad.payload(job_of(shop, id))))
    shop.reach("promoted", id)
    assert darn("logs", id).stdout.count("] the other job") == 2


def test_a_shell_has_the_job_that_failed(shop, darn):
    shop.stages["staging"]["approve"] = True
    id = shop_jobs(shop, "true")
    shop.reach("waiting", id, "staging")
    assert "ci.yml" in darn("shell", id, "--", "/tmp/.darn-ci/runner", "check", exit=1).stderr
