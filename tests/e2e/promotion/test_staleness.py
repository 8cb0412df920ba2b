"""Upstream moves while a fix is on its way."""

import json

import pytest

from harness.project import write_files
from harness.shop import BROKEN, CHECK, GOOD, Barrier, fixer


@pytest.fixture
def waiting(shop):
    """Starts the shop, and gives an incident that waits for staging."""

    def start(*earlier, **keys):
        shop.stages["staging"]["approve"] = True
        shop.start(*earlier, "staging", **keys)
        id = shop.report()
        shop.reach("waiting", id, "staging")
        return id

    return start


def test_lines_pushed_meanwhile_survive_and_are_verified_with_the_fix(shop, darn, waiting):
    id = waiting()
    shop.upstream.push({"notes.txt": "theirs\n"})
    shop.upstream.push({"shop.conf": BROKEN + "theirs\n"})
    darn("approve", id)
    staleness = shop.reach("promoted", id)["staleness"]
    assert (staleness["commits_behind"], staleness["overlap"]) == (2, ["shop.conf"])
    assert shop.live() == BROKEN.replace("broken", "11") + "theirs\n"
    assert shop.events(id, "verified again")


def test_a_waiting_fix_is_kept_fresh(shop, darn, waiting):
    id = waiting(poll="1s")
    shop.upstream.push({"notes.txt": "theirs\n"})
    shop.until(lambda: shop.events(id, "verified again"), "a refresh", id)
    incident = shop.daemon.incident(id)
    assert incident["state"] == "waiting"
    assert (incident["staleness"]["commits_behind"], incident["staleness"]["stale"]) == (1, False)
    darn("approve", id)
    shop.reach("promoted", id)
    assert shop.events(id, "verified again") == 1


def test_a_failed_second_verification_voids_the_pass_and_its_approval(shop, darn, waiting):
    id = waiting(check=f"{CHECK} && ! grep -qsf forbidden shop.conf")
    shop.upstream.push({"forbidden": "price=11\n"})
    darn("approve", id)
    shop.reach("unfixed", id)
    assert shop.live() == GOOD


def test_a_conflict_races_again_and_needs_a_new_approval(shop, darn, waiting):
    id = waiting("dev")
    digest = shop.daemon.incident(id)["digest"]
    darn("pause")
    shop.upstream.push({"shop.conf": BROKEN.replace("broken", "worse")})
    del shop.daemon.config["projects"]["shop"]["pipelines"]["branch"][2]
    shop.daemon.restart()
    darn("approve", id)
    darn("resume")
    shop.until(lambda: shop.daemon.incident(id)["digest"] not in (digest, None), "a new patch", id)
    shop.reach("waiting", id, "staging")
    assert (shop.dev.read("shop.conf"), shop.live()) == (BROKEN, GOOD)


def test_three_conflicts_need_a_person(shop, darn, waiting):
    id = waiting()
    for number in range(3):
        shop.reach("waiting", id)
        shop.upstream.push({"shop.conf": BROKEN.replace("broken", f"worse{number}")})
        darn("approve", id)
    assert "3 times" in shop.reach("needs-human", id)["reason"]
    assert shop.live() == GOOD


def test_a_tip_that_passes_supersedes_and_undoes_nothing(shop, waiting):
    id = waiting("dev")
    shop.dev.push({}, "Take darn's fix")
    shop.report(shop.dev.head, status="success")
    assert "stays in dev" in shop.reach("superseded", id)["reason"]
    assert shop.dev.git("status", "--porcelain") == "" and shop.live() == GOOD
    assert "still in place" in shop.darn("retry", id, exit=1).stderr


def test_a_success_that_darn_cannot_confirm_supersedes_nothing(shop, darn, waiting):
    id = waiting()
    shop.report(shop.upstream.push({"notes.txt": "still broken\n"}), status="success")
    darn("approve", id)
    shop.reach("promoted", id)


def test_after_a_force_push_only_the_new_history_lands(shop, darn):
    shop.upstream.push({"withdrawn.txt": "oops\n"})
    shop.stages["staging"]["approve"] = True
    shop.start("staging")
    id = shop.report()
    shop.reach("waiting", id)
    shop.upstream.git("reset", "-q", "--hard", "HEAD~1")
    shop.upstream.push(force=True)
    darn("approve", id)
    shop.reach("promoted", id)
    assert not (shop.staging / "current/withdrawn.txt").exists()
    assert shop.upstream.git("ls-remote", "origin", "main").startswith(shop.broken)


def test_a_deleted_branch_stops_the_promotion(shop, waiting):
    id = waiting(poll="1s")
    shop.upstream.git("--git-dir", shop.upstream.origin, "update-ref", "-d", "refs/heads/main")
    assert "gone" in shop.reach("needs-human", id)["reason"]
    assert shop.live() == GOOD


def test_nothing_lands_while_upstream_cannot_be_asked(shop, darn, waiting):
    id = waiting(poll="1s")
    away = shop.upstream.origin.rename(shop.scratch / "away")
    darn("approve", id)
    assert "cannot verify" in shop.reach("waiting", id)["reason"]
    assert shop.live() == GOOD
    away.rename(shop.upstream.origin)
    shop.reach("promoted", id)


def test_commits_that_arrive_after_staging_pass_it_before_production(shop):
    barrier = Barrier(shop.scratch)
    shop.stages["staging"].update(build=barrier.command, health="test ! -e bomb")
    shop.add_production(approve=False)
    shop.start("staging", "production", fixers=[fixer("mend", 11)])
    before = shop.targets()
    id = shop.report()
    barrier.wait()
    shop.upstream.push({"bomb": ""})
    barrier.release()
    shop.reach("rolled-back", id)
    assert shop.live(folder=shop.production) == GOOD and shop.targets() == before


@pytest.mark.parametrize("kind", ["release", "command"])
def test_a_fix_that_was_refreshed_all_day_can_still_be_withdrawn(shop, darn, kind):
    stack = shop.scratch / "stack"
    stack.mkdir()
    commands = {"deploy": f"touch {stack}/$DARN_COMMIT", "rollback": f"rm -f {stack}/$DARN_COMMIT"}
    if kind == "command":
        shop.stages["staging"] = {"type": "command", "approve": False, **commands}
    else:
        shop.stages["staging"]["keep"] = 2
    shop.add_production()
    shop.start("staging", "production", poll="1s")
    before = shop.targets()
    id = shop.report()
    for passes in range(1, 5):
        shop.until(lambda: shop.events(id, "staging passed") == passes, "staging to pass", id)
        shop.reach("waiting", id, "production")
        if passes < 4:
            shop.upstream.push({"notes.txt": f"{passes}\n"})
    assert darn.json("reject", id)["state"] == "rejected"
    assert shop.targets() == before and not list(stack.iterdir())


def test_a_push_during_the_second_verification_is_noticed(shop, darn, waiting):
    """The remote gains a commit that passes right after the gate has fetched the one before it."""
    push = f"git --git-dir {shop.upstream.origin} update-ref refs/heads/main refs/heads/aside"
    wrapper = f'#!/bin/sh\n/usr/bin/git "$@" || exit\ncase "$*" in *" fetch "*) test -e ~/armed && {push};; esac; true'
    write_files(shop.scratch, {"bin/git": wrapper})
    shop.daemon.env["PATH"] = f"{shop.scratch}/bin:/usr/bin:/bin:/usr/sbin:/sbin"
    id = waiting()
    shop.upstream.push({"notes.txt": "still broken\n"})
    shop.upstream.commit({"shop.conf": GOOD})
    shop.upstream.git("push", "-q", "origin", "HEAD:refs/heads/aside")
    write_files(shop.scratch, {"home/armed": ""})
    darn("approve", id)
    shop.reach("superseded", id)
    assert shop.live() == GOOD


@pytest.mark.parametrize(
    "pushes, rebased",
    [([{"notes.txt": "1"}], False), ([{"notes.txt": "1"}] * 3, True), ([{"shop.conf": BROKEN + "x\n"}], True)],
    ids=["within", "too-many", "overlap"],
)
def test_thresholds_decide_when_to_verify_again(shop, darn, waiting, pushes, rebased):
    id = waiting(stale={"commits": 2})
    for files in pushes:
        shop.upstream.push(files)
    darn("approve", id)
    assert shop.reach("promoted", id)["staleness"]["commits_behind"] == len(pushes)
    assert shop.events(id, "verified again") == rebased
    assert ((shop.live("notes.txt"), shop.live().endswith("x\n")) != ("notes\n", False)) == rebased


def test_an_old_verification_is_repeated(shop, waiting):
    id = waiting(poll="1s")
    shop.daemon.config["projects"]["shop"]["stale"] = {"age": "1s"}
    shop.reload()
    shop.until(lambda: shop.events(id, "verified again"), "another verification", id)
    assert any(entry["stale"] and not entry["commits_behind"] for entry in shop.show(id)["staleness_history"])


def test_a_changed_check_is_a_changed_environment(shop, darn, waiting):
    id = waiting()
    shop.daemon.config["projects"]["shop"]["check"] = f"{CHECK} && ! grep -q price=11 shop.conf"
    shop.reload()
    shop.reach("unfixed", id)
    assert any(entry["environment_changed"] for entry in shop.show(id)["staleness_history"])


def test_a_threshold_never_lets_an_older_commit_replace_a_newer_release(shop):
    shop.start("staging", stale={"commits": 5})
    shop.reach("promoted", shop.report(shop.upstream.push({"notes.txt": "newer\n"})))
    shop.reach("promoted", shop.report(shop.broken))
    assert shop.live("notes.txt") == "newer\n"


TAP = f"echo 1..2; echo 'not ok 1 - ancient'; {CHECK} && echo 'ok 2 - price' || echo 'not ok 2 - price'; exit 1"
LENIENT = {"checks": [{"name": "tap", "run": TAP, "only_tests": True}], "known_failures": ["ancient"]}
PATIENT = {"environment": False, "commits": 10}


@pytest.mark.parametrize(
    "keys, tightened",
    [
        ({"check": None, **LENIENT}, {"known_failures": []}),
        ({"check": f"{CHECK} && test -z $STRICT"}, {"env": {"STRICT": "1"}}),
        ({}, {"protect": ["shop.conf"]}),
    ],
    ids=["known_failures", "env", "protect"],
)
def test_an_approved_fix_does_not_land_under_tightened_rules(shop, darn, waiting, keys, tightened):
    id = waiting(stale=PATIENT, **keys)
    darn("pause")
    darn("approve", id)
    shop.daemon.stop()
    shop.daemon.config["projects"]["shop"].update(tightened)
    shop.daemon.start()
    darn("resume")
    shop.reach("unfixed", id)
    assert shop.live() == GOOD


@pytest.mark.parametrize("source", ["pull_request", "files"])
def test_rules_tightened_on_the_default_branch_hold_for_every_waiting_fix(shop, darn, source):
    shop.upstream.push({".darn.yaml": json.dumps(LENIENT)})
    shop.stages["staging"]["approve"] = True
    watch = {"path": shop.dev.path, "idle": "100ms"}
    shop.start(check=None, stale=PATIENT, watch=watch, pipelines={source: ["sandbox", "verify", "staging"]})
    if source == "files":
        shop.dev.write({"notes.txt": "an edit\n"})
    else:
        shop.upstream.git("push", "-q", "origin", "HEAD:refs/heads/feature")
        shop.report(ref="feature")
    shop.reach("waiting", 1)
    shop.upstream.push({".darn.yaml": json.dumps({**LENIENT, "known_failures": []})})
    darn("approve", 1)
    shop.reach("unfixed", 1)
    assert shop.live() == GOOD


def test_only_keys_that_bear_on_a_verdict_repeat_it_and_the_approval_holds(shop, darn):
    shop.stages["dev"]["approve"] = shop.stages["staging"]["approve"] = True
    shop.start("dev", "staging", stale=PATIENT)
    id = shop.report()
    for stage, keys, repeats in (("dev", {"daily": {"incidents": 9}}, 0), ("staging", {"repeat": 3}, 1)):
        shop.reach("waiting", id, stage)
        darn("pause")
        darn("approve", id)
        shop.daemon.config["projects"]["shop"].update(keys)
        shop.reload()
        darn("resume")
        shop.until(lambda: shop.events(id, f"{stage} passed"), "the stage", id)
        assert shop.events(id, "verified again") == repeats
