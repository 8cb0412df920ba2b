"""What `retention:` removes, and what it keeps."""

from harness.shop import GOOD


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
