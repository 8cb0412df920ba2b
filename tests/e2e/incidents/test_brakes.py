"""Pauses, active hours, daily caps, and approvals that expire."""


from harness.shop import BROKEN, GOOD


def test_a_pause_outlasts_a_restart_and_loses_no_signal(shop, darn):
    shop.start("staging")
    darn("pause")
    id = shop.report()
    shop.daemon.restart()
    shop.wait_for_reason(id, "paused by")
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
    shop.wait_for_reason(id, "paused by")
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
    shop.wait_for_reason(shop.report(shop.broken), "outside the hours of shop")
    shop.dev.git("pull", "-q")
    id = darn.json("trigger", "shop")["id"]
    assert "outside the hours of shop" in shop.reach("waiting", id, "dev")["reason"]
    darn("approve", id)
    shop.reach("waiting", id, "staging")
    darn("approve", id)
    shop.wait_for_reason(id, "approval has expired")
    assert shop.live() == GOOD


def test_daily_caps_hold_back_incidents_and_promotions(shop, darn):
    shop.start("staging", daily={"incidents": 2, "promotions": 1})
    shop.reach("promoted", shop.report())
    second = shop.report(shop.upstream.push({"notes.txt": "2"}))
    assert "daily cap of 1 on promotions" in shop.reach("waiting", second)["reason"]
    third = shop.report(shop.upstream.push({"notes.txt": "3"}))
    shop.wait_for_reason(third, "daily cap of 2 on incidents")
    darn("approve", second)
    shop.reach("promoted", second)
    assert shop.daemon.incident(third)["state"] == "queued"
