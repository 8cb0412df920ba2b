"""Pauses, hours, caps, expiry, the operator's commands, reloading, retention and undo."""

import json

from harness.shop import BROKEN, CHECK, GOOD, fixer
from harness.tree import snapshot


def reason_of(shop, id, text):
    return shop.until(lambda: text in shop.daemon.incident(id)["reason"], f"the reason '{text}'", id)


def test_a_pause_outlasts_a_restart_and_loses_no_signal(shop, darn):
    shop.start("staging")
    darn("pause")
    id = shop.report()
    shop.daemon.restart()
    reason_of(shop, id, "paused by")
    assert shop.daemon.incident(id)["state"] == "queued"
    assert "all projects" in darn("resume", "shop", exit=1).stderr
    darn("resume")
    shop.reach("promoted", id)


def test_a_pause_stops_an_approved_stage_but_no_rollback(shop, darn):
    shop.stages["staging"]["approve"] = True
    shop.start("dev", "staging")
    id = shop.report()
    shop.reach("waiting", id)
    darn("pause", "shop")
    darn("approve", id)
    reason_of(shop, id, "paused by")
    darn("rollback", id)
    assert (shop.dev.read("shop.conf"), shop.live()) == (BROKEN, GOOD)


def test_work_starts_when_the_active_hours_do(shop):
    shop.set_clock(4)
    shop.start("staging", active="03:00 - 01:00")
    id = shop.report()
    shop.reach("promoted", id)
    started = next(event["time"] for event in shop.show(id)["events"] if event["text"] == "repairing")
    hours, minutes, seconds = map(int, started[11:19].split(":"))
    zone = [int(part) for part in shop.daemon.env["TZ"][4:].split(":")]
    local = ((hours - zone[0]) * 3600 + (minutes - zone[1]) * 60 + seconds - zone[2]) % 86400
    assert 3 * 3600 <= local < 4 * 3600


def test_a_person_overrides_the_active_hours_but_not_a_stages_own(shop, darn):
    shop.set_clock(3600)
    shop.stages["staging"].update(hours="03:00-04:00", approval_ttl="1s", approve=True)
    shop.start("dev", "staging", active="03:00-04:00")
    shop.upstream.push({"notes.txt": "x"})
    reason_of(shop, shop.report(shop.broken), "outside the hours of shop")
    shop.dev.git("pull", "-q")
    id = darn.json("trigger", "shop")["id"]
    assert "outside the hours of shop" in shop.reach("waiting", id, "dev")["reason"]
    darn("approve", id)
    shop.reach("waiting", id, "staging")
    darn("approve", id)
    reason_of(shop, id, "approval has expired")
    assert shop.live() == GOOD


def test_daily_caps_hold_back_incidents_and_promotions(shop, darn):
    shop.start("staging", daily={"incidents": 2, "promotions": 1})
    shop.reach("promoted", shop.report())
    second = shop.report(shop.upstream.push({"notes.txt": "2"}))
    assert "daily cap of 1 on promotions" in shop.reach("waiting", second)["reason"]
    third = shop.report(shop.upstream.push({"notes.txt": "3"}))
    reason_of(shop, third, "daily cap of 2 on incidents")
    darn("approve", second)
    shop.reach("promoted", second)
    assert shop.daemon.incident(third)["state"] == "queued"


def test_commands_run_before_and_after_a_stage(shop):
    trace, freeze = shop.scratch / "trace", shop.scratch / "freeze"
    freeze.touch()
    shop.stages["staging"].update(
        health="! grep -q price=11 shop.conf",
        before=f"test ! -e {freeze} || {{ echo frozen; exit 1; }}; echo before $(cat) >> {trace}",
        after=f"echo $DARN_RESULT $(cat) >> {trace}; false",
    )
    shop.start("staging", fixers=[fixer("first", 11), fixer("second", 12)], poll="200ms")
    id = shop.report()
    assert "frozen" in shop.reach("waiting", id)["reason"]
    shop.until(lambda: shop.daemon.log.count("waiting: the before command") >= 3, "more tries", id)
    assert shop.events(id, "waiting: the before command") == 1
    freeze.unlink()
    shop.reach("promoted", id)
    calls = [line.split(" ", 1) for line in trace.read_text().splitlines()]
    told = [(word, json.loads(incident)["fixer"]) for word, incident in calls]
    assert told == [("before", "first"), ("undone", "first"), ("before", "second"), ("passed", "second")]
    assert shop.events(id, "the after command exited") == 2


def test_sighup_takes_a_good_configuration_and_keeps_the_old_over_a_bad_one(shop):
    shop.stages["staging"]["approve"] = True
    shop.start("staging")
    shop.daemon.config_path.write_text("projects:\n  shop:\n    remoet: x\n")
    assert "darn.yaml:3" in shop.reload(write=False)
    id = shop.report()
    shop.reach("waiting", id)

    shop.stages["staging"]["approve"] = False
    assert "reloaded" in shop.reload()
    shop.reach("promoted", id)


def test_a_stage_is_undone_even_after_its_project_left_the_configuration(shop, darn):
    shop.start("dev", "staging")
    before = shop.targets()
    id = shop.report()
    shop.reach("promoted", id)
    shop.daemon.config["projects"] = {}
    shop.reload()
    darn("rollback", id)
    assert shop.targets() == before


def test_retention_removes_old_incidents_but_keeps_what_is_live(shop, darn, state):
    shop.daemon.config["retention"] = {"logs": "1s", "incidents": "1s"}
    shop.start("staging")
    for number in range(2):
        shop.reach("promoted", shop.report(shop.upstream.push({"notes.txt": f"{number}\n"})))
    shop.reach("not-reproduced", shop.report(shop.upstream.push({"shop.conf": GOOD})))

    def left():
        pins = shop.upstream.git("--git-dir", state / "mirrors/shop.git", "for-each-ref", "refs/darn/candidates")
        return [len(list((state / name).iterdir())) for name in ("logs", "journal")] + [len(pins.splitlines())]

    shop.until(lambda: left() == [0, 1, 2], "the sweep to leave one failing commit and its fix")
    assert [incident["id"] for incident in shop.daemon.incidents()] == [2, 3]
    darn("rollback", 2)
    assert shop.live("notes.txt") == "0\n"


def test_undo_reverses_applies_latest_first_and_never_an_edit(shop, darn):
    moved = "test -e 'd/né w' && test ! -e notes.txt"
    shop.start(check=f"{CHECK} && {moved}", fixers=[fixer("mend", 11, "mkdir d && mv notes.txt 'd/né w'")])
    id = shop.report()
    shop.reach("verified", id)
    shop.dev.write({"shop.conf": BROKEN + "mine\n"})
    before = snapshot(shop.dev.path)
    assert "no apply to undo" in darn("undo", "-C", shop.dev, exit=1).stderr
    darn("apply", id, "-C", shop.dev)
    applied = shop.dev.read("shop.conf")

    shop.dev.write({"shop.conf": applied + "later\n"})
    assert "shop.conf" in darn("undo", "-C", shop.dev, exit=1).stderr
    assert shop.dev.read("shop.conf") == applied + "later\n"
    shop.dev.write({"shop.conf": applied})
    assert darn.json("undo", "-C", shop.dev)["files"] == ["d/né w", "notes.txt", "shop.conf"]
    assert snapshot(shop.dev.path) == before
    darn("undo", "-C", shop.dev, exit=1)
