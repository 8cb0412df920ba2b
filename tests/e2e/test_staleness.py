"""Upstream moves while a fix is on its way."""

import pytest
from promoting import BROKEN, CHECK, GOOD, Barrier, fixer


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
    assert any("verified again" in event["text"] for event in shop.show(id)["events"])


def test_a_waiting_fix_is_kept_fresh(shop, darn, waiting):
    id = waiting(poll="100ms")
    shop.upstream.push({"notes.txt": "theirs\n"})
    shop.until(lambda: any("verified again" in event["text"] for event in shop.show(id)["events"]), "a refresh", id)
    incident = shop.daemon.incident(id)
    assert incident["state"] == "waiting"
    assert (incident["staleness"]["commits_behind"], incident["staleness"]["stale"]) == (1, False)
    darn("approve", id)
    shop.reach("promoted", id)
    assert sum("verified again" in event["text"] for event in shop.show(id)["events"]) == 1


def test_a_failed_second_verification_voids_the_pass_and_its_approval(shop, darn, waiting):
    id = waiting(check=f"{CHECK} && ! grep -qsf forbidden shop.conf")
    shop.upstream.push({"forbidden": "price=11\n"})
    darn("approve", id)
    shop.reach("unfixed", id)
    assert shop.live() == GOOD


def test_a_conflict_races_again_and_needs_a_new_approval(shop, darn, waiting):
    id = waiting("dev")
    digest = shop.daemon.incident(id)["digest"]
    shop.upstream.push({"shop.conf": BROKEN.replace("broken", "worse")})
    del shop.daemon.config["projects"]["shop"]["pipelines"]["branch"][2]
    shop.daemon.restart()
    darn("approve", id)
    assert shop.reach("waiting", id, "staging")["digest"] != digest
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
    id = waiting(poll="100ms")
    shop.upstream.git("--git-dir", shop.upstream.origin, "update-ref", "-d", "refs/heads/main")
    assert "gone" in shop.reach("needs-human", id)["reason"]
    assert shop.live() == GOOD


def test_nothing_lands_while_upstream_cannot_be_asked(shop, darn, waiting):
    id = waiting(poll="200ms")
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
