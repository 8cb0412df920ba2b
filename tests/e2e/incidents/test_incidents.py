"""From each kind of signal to an incident's end, and what the daemon does with bad ones."""

import datetime

import pytest

from harness import write_files
from harness.shop import BROKEN, GOOD, Barrier, fixer


def test_a_webhook_leads_to_a_verified_fix(shop, darn):
    shop.start()
    id = shop.report(log="price test failed\x1b[2J")
    assert [incident["id"] for incident in darn.json("incidents")] == [id]

    incident = shop.reach("verified", id)
    assert (incident["project"], incident["ref"], incident["sha"]) == ("shop", "refs/heads/main", shop.broken)
    assert incident["staleness"]["commits_behind"] == 0
    assert incident["usage"]["cpu_seconds"] > 0 and incident["usage"]["peak_memory"] > 0
    logs = darn("logs", id).stdout
    assert "price test failed" in logs and "\x1b" not in logs
    shop.upstream.git("apply", input=darn("diff", id).stdout)
    assert shop.upstream.read("shop.conf") == BROKEN.replace("broken", "11")

    shop.dev.write({"shop.conf": BROKEN + "mine\n"})
    darn("apply", id, "-C", shop.dev)
    assert shop.dev.read("shop.conf") == BROKEN.replace("broken", "11") + "mine\n"


def test_a_duplicate_never_reopens_an_incident_but_retry_does(shop, darn):
    shop.start(fixers=[{"name": "idle", "run": "true"}])
    id = shop.report()
    shop.reach("unfixed", id)
    receipt = shop.daemon.webhook(shop.upstream, ref="refs/heads/main")
    assert (receipt["result"], receipt["incident"]) == ("duplicate", id)
    assert shop.daemon.incident(id)["state"] == "unfixed"
    assert "no verified patch" in darn("diff", id, exit=1).stderr

    shop.daemon.stop()
    shop.start()
    darn("retry", id)
    shop.reach("verified", id)


def test_success_opens_nothing_and_a_green_commit_is_not_reproduced(shop):
    green = shop.upstream.push({"shop.conf": GOOD})
    shop.start()
    assert shop.daemon.webhook(shop.upstream, status="success")["result"] == "ignored"
    assert shop.daemon.incidents() == []
    shop.reach("not-reproduced", shop.report(green))


def test_an_unknown_commit_and_an_unreachable_remote_end_as_infra(shop, darn):
    shop.start()
    assert "deadbeef" in shop.reach("infra", shop.report("deadbeef" * 5))["reason"]

    away = shop.upstream.origin.rename(shop.scratch / "away")
    id = shop.report()
    assert "shop.git" in shop.reach("infra", id)["reason"]
    assert "shop.git" in darn("trigger", "shop", exit=3).stderr

    away.rename(shop.upstream.origin)
    assert darn.json("trigger", "shop")["id"] == id
    shop.reach("verified", id)


def test_wrong_requests_name_their_cause(shop, darn):
    shop.start()
    assert "nearest is shop" in darn("trigger", "shpo", exit=2).stderr
    assert "nowhere" in darn("trigger", "shop", "nowhere", exit=1).stderr
    assert "no incident 9" in darn.json("show", 9, exit=1)["error"]
    id = shop.report()
    shop.reach("verified", id)
    assert "only a waiting incident" in darn("approve", id, exit=1).stderr


def test_acknowledged_signals_survive_kill_9(shop):
    commits = [shop.upstream.push({"notes.txt": f"{number}\n"}) for number in range(5)]
    shop.start()
    ids = [shop.report(commit) for commit in commits]
    shop.daemon.kill()
    shop.daemon.start()
    assert [shop.reach("verified", id)["sha"] for id in ids] == commits
    assert [incident["staleness"]["commits_behind"] for incident in shop.daemon.incidents()] == [4, 3, 2, 1, 0]


def test_concurrency_bounds_the_incidents_at_work(shop):
    barrier = Barrier(shop.scratch)
    shop.stages["staging"]["build"] = barrier.command
    shop.daemon.config["concurrency"] = 1
    shop.start("staging")
    first = shop.report()
    barrier.wait()
    second = shop.report(shop.upstream.push({"notes.txt": "more\n"}))
    assert [(row["id"], row["state"]) for row in shop.darn.json("queue")] == [(first, "promoting"), (second, "queued")]
    barrier.release()
    shop.reach("promoted", second)


def test_polling_alone_finds_a_broken_tip_once(shop):
    shop.start(hooks=None, poll="500ms")
    assert shop.daemon.wait_for("verified")["source"] == "poll"
    green = shop.upstream.push({"shop.conf": GOOD})
    shop.daemon.wait_for("not-reproduced")
    assert [incident["sha"] for incident in shop.daemon.incidents()] == [shop.broken, green]


def test_the_nightly_check_runs_at_its_local_time(shop, state):
    yesterday = shop.set_clock(5) - datetime.timedelta(days=1)
    write_files(state, {"nightly/shop": f"{yesterday} 03:00\n"})
    shop.start(nightly="03:00")
    assert shop.daemon.wait_for("verified")["source"] == "nightly"


def test_a_file_event_is_fixed_in_place_and_darn_ignores_its_own_write(shop):
    shop.upstream.push({"shop.conf": GOOD})
    shop.dev.git("pull", "-q")
    shop.start(watch={"path": shop.dev.path, "idle": "200ms"}, pipelines={"files": ["sandbox", "verify", "dev"]})
    shop.dev.write({"shop.conf": BROKEN + "unfinished\n"})
    assert shop.daemon.wait_for("promoted")["source"] == "files"
    assert shop.dev.read("shop.conf") == BROKEN.replace("broken", "11") + "unfinished\n"

    shop.dev.write({"notes.txt": "a later edit\n"})
    shop.daemon.wait_for("not-reproduced")
    assert len(shop.daemon.incidents()) == 2


def test_a_file_event_that_its_owner_mends_is_superseded(shop, darn):
    shop.stages["dev"]["approve"] = True
    shop.start(watch={"path": shop.dev.path, "idle": "200ms"}, pipelines={"files": ["sandbox", "verify", "dev"]})
    shop.dev.write({"notes.txt": "an edit\n"})
    id = shop.daemon.wait_for("waiting")["id"]
    darn("pause")
    shop.dev.write({"shop.conf": BROKEN + "price=5\n"})
    darn("approve", id)
    darn("resume")
    shop.reach("superseded", id)
    assert shop.dev.read("shop.conf") == BROKEN + "price=5\n"


def test_each_broken_save_replaces_the_fix_that_waits_for_the_last(shop):
    shop.stages["dev"]["approve"] = True
    shop.start(watch={"path": shop.dev.path, "idle": "100ms"}, pipelines={"files": ["sandbox", "verify", "dev"]})
    for id in (1, 2):
        shop.dev.write({"notes.txt": f"save {id}\n"})
        shop.reach("waiting", id)
    assert [incident["state"] for incident in shop.daemon.incidents()] == ["superseded", "waiting"]


def test_a_repository_cannot_pass_its_own_fixer_off_as_a_built_in(shop):
    shop.upstream.push({".darn.yaml": "check: 'false'\nfixers: [{name: format, run: 'touch x'}]\n"})
    shop.daemon.add_project(shop.upstream).start()
    assert "built-in fixer" in shop.reach("infra", shop.report())["reason"]


@pytest.mark.parametrize("ref", ["refs/heads/feature", "refs/pull/7/head"])
def test_only_the_projects_branch_takes_the_branch_pipeline(shop, ref):
    sha = shop.upstream.commit({"notes.txt": "feature\n"})
    shop.upstream.git("push", "-q", "origin", f"HEAD:{ref}")
    pipelines = {"branch": ["sandbox", "verify", "staging"]}
    if "pull" in ref:
        pipelines["pull_request"] = pipelines["branch"]
    shop.start(pipelines=pipelines)
    before = shop.targets()
    shop.reach("verified", shop.report(sha, ref=ref))
    assert shop.targets() == before


def test_the_recipe_comes_from_the_default_branch_alone(shop):
    recipe = "check: grep -q '^price=[0-9]' shop.conf\nfixers:\n  - {{name: {name}, run: \"{run}\"}}\n"
    shop.upstream.push({".darn.yaml": recipe.format(**fixer("trusted", 11))})
    shop.upstream.git("checkout", "-q", "-b", "feature")
    sha = shop.upstream.push({".darn.yaml": recipe.format(**fixer("planted", 12))})
    shop.daemon.add_project(shop.upstream).start()
    assert shop.reach("verified", shop.report(sha, ref="feature"))["fixer"] == "trusted"
